"""The class column of a table, and the ids and names that its values stand for."""

import logging
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from hsizoo.errors import InputError

log = logging.getLogger(__name__)

CLASS_COLUMN = re.compile(r"(class|classification|label|category)[_ ]?(id|value|code|name)?", re.IGNORECASE)
NAME_COLUMN = re.compile(r"(class|label|category)[_ ]?(name)?|name|(macroclass|mc)_(name|info)", re.IGNORECASE)
# The Semi-Automatic Classification Plugin's class_id numbers the polygons. A shapefile cuts the name to ten letters.
MACROCLASS_COLUMN = re.compile(r"macroclass(_id)?|mc_id", re.IGNORECASE)
LIKE_CLASSES = re.compile(r"class|label|categ|cover|crop|species|type", re.IGNORECASE)
MANY = 12  # more features than this, each with a value of its own, are numbered and not classed


def class_column(path: Path, table: Mapping[str, list[Any]], column: str | None) -> str:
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
    doubt = _doubt(table, found[0]) if column is None and len(found) == 1 else ""
    if len(found) != 1 or doubt:
        examples = ", ".join(f"{key} (such as {str(values[0])[:30]})" for key, values in table.items())
        raise InputError(f"{doubt}Pick the class column of {path} with data.column=NAME: {examples}.")
    if column is None and (len(table) > 1 or not CLASS_COLUMN.fullmatch(found[0])):
        log.warning("Taking the classes of %s from its column %s. data.column=NAME picks another.", path, found[0])
    return found[0]


def _doubt(table: Mapping[str, list[Any]], column: str) -> str:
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
                f"The column {column} of {path} holds {odd[0]:g}, which is no class id. "
                "Pick one of whole numbers or of names with data.column=NAME."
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
