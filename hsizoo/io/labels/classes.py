"""From a label file's values to classes: which are unlabelled, which are ignored, and what each is called."""

import logging
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.data.cube import Grid
from hsizoo.data.labels import Labels
from hsizoo.errors import InputError
from hsizoo.io.labels.colours import colour_entries, names_by_colour
from hsizoo.io.labels.columns import class_column, class_ids
from hsizoo.io.raster.formats import existing_file, open_variables
from hsizoo.io.raster.planes import MISSING, find_plane, read_ids
from hsizoo.io.raster.variable import Colour, Variable, reading
from hsizoo.io.vector.features import is_vector, read_features
from hsizoo.io.vector.rasterize import NONE, burn
from hsizoo.io.vector.shapes import Features

log = logging.getLogger(__name__)

Names = Mapping[int, str] | Sequence[str]
FILL_VALUES = (255, 65535)
NO_CLASS = re.compile(r"un(class|label|defin|known|assign)|background|no.?data|none|mask|class 0", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class LabelFile:
    """A file's labels on one cube, and all else that it says about them."""

    labels: Labels  # their legend has only the classes that this cube shows
    classes: Mapping[int, str]  # those of the whole file, less the unlabelled and the ignored
    colours: Mapping[int, Colour]  # by class id, where the file declares them
    choices: Mapping[str, Any]  # what was chosen among its arrays, layers and columns, by the setting that says so
    features: Features | None = None  # a vector file's shapes and attributes
    feature: np.ndarray | None = None  # rows x cols: each pixel's row of `features.table`; -1 where unlabelled
    polygon: np.ndarray | None = None  # rows x cols: its connected part, numbered through the file; -1 likewise
    feature_ids: Sequence[int | None] = ()  # each feature's class as `burn` was given it, for placing on other cubes


def read_labels(path: str | Path, grid: Grid, **settings: Any) -> Labels:
    """A label raster, or polygons and points, on the pixels of `grid`. The settings are `read_label_file`'s."""
    return read_label_file(path, grid, **settings).labels


def read_label_file(
    path: str | Path,
    grid: Grid,
    *,
    variable: str | None = None,
    column: str | None = None,
    layer: str | None = None,
    unlabelled: Iterable[int] | None = None,
    ignore: Iterable[int | str] = (),
    names: Names | None = None,
    opened: Sequence[Variable] | Features | None = None,
    may_miss: bool = False,
) -> LabelFile:
    """A label raster, or polygons and points, on the pixels of `grid`.

    `unlabelled` replaces the default: 0, negative ids, and a 255 or 65535 far above the other ids. NaN
    and a declared nodata value other than 0 are never a class. `ignore` holds ids or names. `names` maps
    ids or colours to names, or lists them in the order of the ids; given as a mapping, it also fixes the ids of a
    text column. `opened` spares a caller who has the file's arrays or features from reading it twice.
    With `may_miss`, for one cube of several, labels that lie elsewhere give an empty legend and no error.
    """
    path = existing_file(path)
    known = name_mapping(names) if isinstance(names, Mapping) else {}
    features = burnt = None
    of_feature: list[int | None] = []
    if isinstance(opened, Features) or is_vector(path):
        _refuse_unused(path, "a vector file", labels_variable=variable)
        features = opened if isinstance(opened, Features) else read_features(path, layer)
        column = class_column(path, features.table, column or features.class_column)
        choices = {"layer": features.layer, "column": column}
        of_feature, in_file = _feature_classes(features, column, known)
        colours = {id_: colour for row, colour in features.colours.items() if (id_ := of_feature[row]) is not None}
        present = sorted({id_ for id_ in of_feature if id_ is not None})
        # Someone drew these shapes, so none is a fill.
        classes = labelled_ids(path, present, unlabelled, {**in_file, **known}, fills=())
        if dropped := [id_ for id_ in present if id_ not in classes and unlabelled is None]:
            log.warning("Shapes of class %s count as unlabelled. Set data.unlabelled=[] to keep them.", dropped)
        kept = set(classes)
        of_feature = [id_ if id_ in kept else None for id_ in of_feature]
        burnt = burn(features, grid, of_feature)
        if burnt.contested:
            log.warning("%d pixels lie in shapes of different classes, and are left unlabelled.", burnt.contested)
        elif classes and not may_miss and (burnt.feature == NONE).all():
            raise elsewhere(features, grid)
        if burnt.unused and not may_miss:
            log.warning("In %s, %s.", path, "; ".join(f"{count} {reason}" for reason, count in burnt.unused.items()))
        ids = np.array([MISSING if id_ is None else id_ for id_ in [*of_feature, None]], np.int32)[burnt.feature]
    else:
        _refuse_unused(path, "a raster", column=column, layer=layer)
        plane = find_plane(path, opened or open_variables(path), variable, grid, "data.labels_variable")
        choices = {"labels_variable": plane.name or None}
        ids = read_ids(path, plane, grid, may_miss)
        with reading(path):
            in_file, colours = dict(plane.class_names()), dict(plane.class_colours())
        present = [id_ for id_ in np.unique(ids).tolist() if id_ != MISSING]
        classes = labelled_ids(path, present, unlabelled, {**in_file, **known}, FILL_VALUES)
    if isinstance(names, Mapping):
        in_file |= names_by_colour(path, names, {id_: colours[id_] for id_ in classes if id_ in colours}, not may_miss)
        ids_by_name = {name.casefold(): id_ for id_, name in known.items()}
        if may_miss and any(ids_by_name.get(name.casefold(), id_) != id_ for id_, name in in_file.items()):
            names = None  # this file numbers those classes otherwise, and is joined to the others by its own names
    called = name_classes(path, classes, in_file, names, ignore)
    labelled = np.isin(ids, list(called))
    labels = Labels.from_ids(ids, labelled, called)
    if not labels.legend and not may_miss:
        raise InputError(
            f"{path} labels no pixel of the cube. Its values are {_some(present) or 'all nodata'}; "
            "check data.unlabelled and data.ignore."
        )
    if not may_miss and (lost := [name for id_, name in called.items() if id_ not in labels.legend.ids]):
        log.warning("These classes of %s have no pixel in the cube: %s.", path, _some(lost))
    return LabelFile(
        labels,
        called,
        _distinct({id_: colours[id_] for id_ in called if id_ in colours}),
        {setting: choice for setting, choice in choices.items() if choice is not None},
        features,
        None if burnt is None else np.where(labelled, burnt.feature, NONE),
        None if burnt is None else np.where(labelled, burnt.polygon, NONE),
        of_feature,
    )


def name_classes(
    path: Path, classes: list[int], in_file: Mapping[int, str], names: Names | None, ignore: Iterable[int | str]
) -> dict[int, str]:
    """What each class that is not ignored is called: as the user says, else as its file does."""
    known = {}
    if names is not None:
        known = name_mapping(names) if isinstance(names, Mapping) else _name_list(path, names, classes)
    called = {id_: known.get(id_) or in_file.get(id_) or f"class {id_}" for id_ in classes}
    ignored = _ignored(path, ignore, called, in_file)
    called = {id_: name for id_, name in called.items() if id_ not in ignored}
    if any("\ufffd" in name for name in called.values()):
        raise InputError(f"The class names of {path} are not UTF-8. Save them so, or set data.names.")
    return called


def _distinct(colours: dict[int, Colour]) -> dict[int, Colour]:
    """A grey ramp, or one default style for every shape, is nobody's choice of class colours."""
    alike = any(math.dist(one, other) < 8 for one, other in combinations(colours.values(), 2))
    return {} if alike else colours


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


def elsewhere(features: Features, grid: Grid) -> InputError:
    left, bottom, _, _ = next(filter(None, features.shapes)).bounds
    x, y = grid.transform[2::3] if grid.transform else (0, 0)
    return InputError(
        f"No shape of {features.path} covers a pixel of the cube. Check the CRS of both: the first shape is at "
        f"({left:.8g}, {bottom:.8g}) and the cube's corner at ({x:.8g}, {y:.8g})."
    )


def _refuse_unused(path: Path, kind: str, **settings: Any) -> None:
    for name, value in settings.items():
        if value is not None:
            raise InputError(f"data.{name} does not apply to {path}, which is {kind}.")


def _some(values: Sequence[Any], most: int = 20) -> str:
    return ", ".join(map(str, values[:most])) + (", ..." if len(values) > most else "")


def as_list(setting: Any) -> list[Any]:
    """On a command line, one value is often given without its brackets."""
    if setting is None:
        return []
    return list(setting) if isinstance(setting, Iterable) and not isinstance(setting, str) else [setting]


def _is_id(value: Any) -> bool:
    return re.fullmatch(r"-?\d+(\.0)?", str(value)) is not None


def labelled_ids(
    path: Path, present: list[int], unlabelled: Any, names: Mapping[int, str], fills: Sequence[int]
) -> list[int]:
    """Those of the `present` ids that stand for a class."""
    if unlabelled is not None:
        if not all(map(_is_id, given := as_list(unlabelled))):
            raise InputError(f"data.unlabelled must list whole numbers, not {given}.")
        blank = {float(each) for each in given}
        return [id_ for id_ in present if id_ not in blank]
    classes = [id_ for id_ in present if id_ > 0]
    named = {id_ for id_, name in names.items() if not NO_CLASS.match(name)}
    if len(classes) > 1 and classes[-1] in fills and classes[-1] not in named:
        *others, top = classes
        # Grey levels such as 85, 170, 255 are all classes; a fill stands far from the rest.
        if top - others[-1] > 2 * np.diff([0, *others]).max():
            classes = others
        verdict = "a class" if top in classes else "unlabelled"
        log.warning("Taking %d in %s as %s. data.unlabelled=[...] lists the unlabelled values.", top, path, verdict)
    if fills and 0 in present and (0 in named or len(present) > len(classes) + 1):
        log.warning("Taking 0 in %s as unlabelled. If it is a class, set data.unlabelled=[...] without it.", path)
    return classes


def name_mapping(names: Mapping[Any, Any]) -> dict[int, str]:
    """The names that are given by id."""
    by_colour = colour_entries(names)
    names = {key: name for key, name in names.items() if key not in by_colour}
    if not all(map(_is_id, names)):
        raise InputError(f"The keys of data.names must be class ids or colours, not {_some(list(names))}.")
    return {int(float(id_)): str(name) for id_, name in names.items()}


def _name_list(path: Path, names: Sequence[str], classes: list[int]) -> dict[int, str]:
    listed = [str(name) for name in as_list(names)]
    if len(listed) != len(classes):
        raise InputError(
            f"data.names lists {len(listed)} names, but {path} has {len(classes)} classes: {_some(classes)}. "
            "List one for each, ignored ones too, or map ids to names."
        )
    return dict(zip(classes, listed, strict=True))


def _ignored(path: Path, ignore: Any, called: Mapping[int, str], in_file: Mapping[int, str]) -> set[int]:
    ignored = set()
    for entry in as_list(ignore):
        wanted = str(entry).casefold()
        found = {id_ for id_, name in [*called.items(), *in_file.items()] if name.casefold() == wanted}
        if _is_id(entry) and not (found and isinstance(entry, str)):
            found = {int(float(entry))}
        # An id may be absent from one scene of several, but an unknown name is a slip.
        if not found:
            raise InputError(f"data.ignore has '{entry}', but the classes of {path} are {_some([*called.values()])}.")
        ignored |= found
    return ignored
