"""What one label file says: its class ids, their names and colours, and which column of a table holds them.

Nothing here applies the settings `names` and `ignore`, which concern all the files of a campaign together.
"""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.data.cube import Grid
from hsizoo.data.labels import Colour, Labels
from hsizoo.errors import InputError, Setting
from hsizoo.io.labels.classes import Names, labelled_ids, name_mapping
from hsizoo.io.raster.planes import MISSING, find_plane, read_ids
from hsizoo.io.raster.variable import Variable, reading
from hsizoo.io.vector.features import read_features
from hsizoo.io.vector.shapes import Features

log = logging.getLogger(__name__)

CLASS_COLUMN = re.compile(r"(class|classification|label|category)[_ ]?(id|value|code|name)?", re.IGNORECASE)
NAME_COLUMN = re.compile(r"(class|label|category)[_ ]?(name)?|name|(macroclass|mc)_(name|info)", re.IGNORECASE)
# The Semi-Automatic Classification Plugin's class_id numbers the polygons. A shapefile cuts the name to ten letters.
MACROCLASS_COLUMN = re.compile(r"macroclass(_id)?|mc_id", re.IGNORECASE)
LIKE_CLASSES = re.compile(r"class|label|categ|cover|crop|species|type", re.IGNORECASE)
MANY = 12  # if more features than this each have a value of their own, the column probably holds their numbers


@dataclass(frozen=True, kw_only=True)
class LabelSettings:
    """The settings of `data=custom` that concern labels.

    `unlabelled` replaces the default: 0, negative ids, and a raster's 255 or 65535 far above its other ids. NaN and a
    declared nodata value other than 0 are never a class. `ignore` holds ids or names. `names` maps ids or colours to
    names, or lists them in the order of the ids; given as a mapping, it also fixes the ids of a text column.
    """

    variable: str | None = None
    column: str | None = None
    layer: str | None = None
    unlabelled: Iterable[int] | None = None
    ignore: Iterable[int | str] = ()
    names: Names | None = None

    @property
    def fixed_ids(self) -> dict[int, str]:
        return name_mapping(self.names) if isinstance(self.names, Mapping) else {}


@dataclass(frozen=True, eq=False)
class LabelFile:
    path: Path
    values: list[int]  # the ids that it holds, ascending
    classes: list[int]  # those of them that may be classes
    names: Mapping[int, str]  # by id, where the file gives them
    colours: Mapping[int, Colour] = field(default_factory=dict)
    choices: Mapping[str, Any] = field(default_factory=dict)  # among its arrays, layers and columns, by setting
    is_raster: bool = False  # so that the highest of its `classes` may yet turn out to be a fill


@dataclass(frozen=True, eq=False, kw_only=True)
class VectorLabels(LabelFile):
    features: Features
    feature_ids: list[int | None]  # each feature's class, or None if it labels nothing


def read_raster(
    path: Path, arrays: Sequence[Variable], grid: Grid, settings: LabelSettings, *, may_miss: bool
) -> tuple[LabelFile, Labels]:
    """The file's `arrays` on the pixels of `grid`. With `may_miss`, it is no error if the raster lies elsewhere."""
    _refuse_unused(path, "a raster", column=settings.column, layer=settings.layer)
    plane = find_plane(path, arrays, settings.variable, grid, Setting("data.labels_variable"))
    ids = read_ids(path, plane, grid, may_miss)
    with reading(path):
        names, colours = dict(plane.class_names()), dict(plane.class_colours())
    values = [id_ for id_ in np.unique(ids).tolist() if id_ != MISSING]
    classes = labelled_ids(values, settings.unlabelled)
    choices = {"labels_variable": plane.name} if plane.name else {}
    file = LabelFile(path, values, classes, names, colours, choices, is_raster=True)
    return file, Labels.from_ids(ids, np.isin(ids, classes))


def read_shapes(path: Path, settings: LabelSettings) -> VectorLabels:
    """A file of polygons or points, with the class of each."""
    _refuse_unused(path, "a vector file", labels_variable=settings.variable)
    features = read_features(path, settings.layer)
    column = class_column(path, features.table, settings.column or features.class_column)
    ids, names = _feature_classes(features, column, settings.fixed_ids)
    colours = {id_: colour for row, colour in features.colours.items() if (id_ := ids[row]) is not None}
    values = sorted({id_ for id_ in ids if id_ is not None})
    classes = labelled_ids(values, settings.unlabelled)
    dropped = set(values) - set(classes)
    if dropped and settings.unlabelled is None:
        log.warning(
            "Shapes of class %s count as unlabelled. Set %s=[] to keep them.",
            sorted(dropped),
            Setting("data.unlabelled"),
        )
    choices = {"column": column} if features.layer is None else {"layer": features.layer, "column": column}
    feature_ids = [None if id_ in dropped else id_ for id_ in ids]
    return VectorLabels(path, values, classes, names, colours, choices, features=features, feature_ids=feature_ids)


def _feature_classes(
    features: Features, column: str, known: Mapping[int, str]
) -> tuple[list[int | None], dict[int, str]]:
    """Each feature's class id, or None if it lacks a shape or a class, and the classes' names."""
    path = features.path
    drawn = [row for row, value in enumerate(features.table[column]) if value is not None and features.shapes[row]]
    if not drawn:
        raise InputError(f"No feature of {path} has both a shape and a value in its column {column}.")
    if skipped := len(features) - len(drawn):
        log.warning("Skipping %d features of %s that have no shape or no %s.", skipped, path, column)
    table = {key: [values[row] for row in drawn] for key, values in features.table.items()}
    ids, names = class_ids(path, table, column, known)
    by_row = dict(zip(drawn, ids, strict=True))
    return [by_row.get(row) for row in range(len(features))], names


def _refuse_unused(path: Path, kind: str, **settings: Any) -> None:
    for name, value in settings.items():
        if value is not None:
            raise InputError(Setting(f"data.{name}"), f" does not apply to {path}, which is {kind}.")


# The class column of a table


def class_column(path: Path, table: Mapping[str, list[Any]], column: str | None) -> str:
    """The column that the user has named, or else the only one whose heading suggests classes."""
    if not table:
        raise InputError(f"{path} has no columns. Add one that holds each feature's class.")
    if column is not None:
        found = [key for key in table if key == str(column)]
        found = found or [key for key in table if key.lower() == str(column).lower()]
    else:
        found = [key for key in table if CLASS_COLUMN.fullmatch(key)]
        if {key.lower() for key in found} <= {"class_id", "class_name"}:
            found = [key for key in table if MACROCLASS_COLUMN.fullmatch(key)] or found or list(table)
        # An id column and a name column that say the same are one reading.
        if len(found) == 2 and _one_to_one(table[found[0]], table[found[1]]):
            numbered = [key for key in found if CLASS_COLUMN.fullmatch(key) and _numbers(table[key])]
            found = numbered or found
    doubt = _why_not_classes(table, found[0]) if column is None and len(found) == 1 else ""
    if len(found) != 1 or doubt:
        examples = ", ".join(f"{key} (such as {str(values[0])[:30]})" for key, values in table.items())
        raise InputError(f"{doubt}Pick the class column of {path} with ", Setting("data.column"), f"=NAME: {examples}.")
    if column is None and (len(table) > 1 or not CLASS_COLUMN.fullmatch(found[0])):
        log.warning(
            "Taking the classes of %s from its column %s. %s=NAME picks another.",
            path,
            found[0],
            Setting("data.column"),
        )
    return found[0]


def _why_not_classes(table: Mapping[str, list[Any]], column: str) -> str:
    """Why this column probably names the features and not their classes; empty if there is no such sign."""
    values = [str(value) for value in table[column] if value is not None]
    if len(set(values)) < len(values):
        return ""
    stems = {value.rstrip("0123456789 _-#") for value in values}
    coarser = [key for key in table if LIKE_CLASSES.search(key) and 1 < len(set(map(str, table[key]))) < len(values)]
    if (
        (len(values) > MANY and not LIKE_CLASSES.search(column) and (len(stems) == 1 or column.lower() != "name"))
        or 1 < len(stems) < len(values) / 1.5  # Corn 1, Corn 2, Soy 1, Soy 2
        or (coarser and column.lower().endswith("id"))
    ):
        return f"The column {column} has another value for every feature, so it may not hold their classes. "
    return ""


def _numbers(values: Sequence[Any]) -> list[float]:
    """Empty unless every value is a number or spells one."""
    try:
        return [float(value) for value in values if value is not None]
    except (TypeError, ValueError):
        return []


def holds_text(values: Sequence[Any]) -> bool:
    return any(value is not None for value in values) and not _numbers(values)


def _one_to_one(first: Sequence[Any], second: Sequence[Any]) -> bool:
    pairs = {(str(one), str(other)) for one, other in zip(first, second, strict=True)}
    return len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values()))


def class_ids(
    path: Path, table: Mapping[str, list[Any]], column: str, known: Mapping[int, str]
) -> tuple[list[int], dict[int, str]]:
    """Each row's class id, and the classes' names. Text that is `known` keeps its id there."""
    if numbers := _numbers(table[column]):
        if odd := [each for each in numbers if not each.is_integer() or abs(each) >= 2**31]:
            raise InputError(
                f"The column {column} of {path} holds {odd[0]:g}, which is no class id. Pick one of whole numbers or "
                "of names with ",
                Setting("data.column"),
                "=NAME.",
            )
        ids = [int(each) for each in numbers]
        for key, values in table.items():
            if NAME_COLUMN.fullmatch(key) and all(values) and not _numbers(values) and _one_to_one(ids, values):
                return ids, dict(zip(ids, map(str, values), strict=True))
        return ids, {}
    texts = [str(value) for value in table[column]]
    distinct = sorted(set(texts), key=lambda text: (text.casefold(), text))
    for one, other in pairwise(distinct):
        if one.casefold() == other.casefold():
            raise InputError(f"The column {column} of {path} has both '{one}' and '{other}'. Spell them alike.")
    id_of = {name: id_ for id_, name in known.items() if name in distinct}
    first_free = max(0, *known) + 1 if id_of else 1
    id_of |= {text: id_ for id_, text in enumerate((each for each in distinct if each not in id_of), first_free)}
    return [id_of[text] for text in texts], {id_: text for text, id_ in id_of.items()}
