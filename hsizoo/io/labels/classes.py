"""The user's settings for classes: which ids are unlabelled, what each class is called, and which are ignored."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.data.labels import Legend
from hsizoo.errors import InputError, Setting
from hsizoo.io.labels.colours import colour_entries

log = logging.getLogger(__name__)

Names = Mapping[int, str] | Sequence[str]
FILL_VALUES = (255, 65535)
NO_CLASS = re.compile(r"un(class|label|defin|known|assign)|background|no.?data|none|mask|class 0", re.IGNORECASE)


def labelled_ids(values: list[int], unlabelled: Any) -> list[int]:
    """Those of a file's `values` that the setting `unlabelled` leaves. By default they are the positive ones."""
    if unlabelled is None:
        return [id_ for id_ in values if id_ > 0]
    given = as_list(unlabelled)
    if not all(map(_is_id, given)):
        raise InputError(Setting("data.unlabelled"), f" must list whole numbers, not {given}.")
    blank = {float(each) for each in given}
    return [id_ for id_ in values if id_ not in blank]


def fill_value(path: Path, values: list[int], names: Mapping[int, str]) -> int | None:
    """The 255 or 65535 among the values of label rasters, if it seems to mean "no label". Doubts are logged."""
    classes, fill, setting = labelled_ids(values, None), None, Setting("data.unlabelled")
    named = {id_ for id_, name in names.items() if not NO_CLASS.match(name)}
    if len(classes) > 1 and classes[-1] in FILL_VALUES and classes[-1] not in named:
        *others, top = classes
        # Grey levels such as 85, 170, 255 are all classes; a fill stands far from the rest.
        if top - others[-1] > 2 * np.diff([0, *others]).max():
            classes, fill = others, top
        verdict = "unlabelled" if fill else "a class"
        log.warning("Taking %d in %s as %s. %s=[...] lists the unlabelled values.", top, path, verdict, setting)
    if 0 in values and (0 in named or len(values) > len(classes) + 1):
        log.warning("Taking 0 in %s as unlabelled. If it is a class, set %s=[...] without it.", path, setting)
    return fill


def name_classes(path: Path, legend: Legend, names: Names | None) -> dict[int, str]:
    """What each class is called: as the user says, else as the legend does."""
    given = {}
    if names is not None:
        given = name_mapping(names) if isinstance(names, Mapping) else _name_list(path, names, list(legend.ids))
    return {id_: given.get(id_) or name for id_, name in zip(legend.ids, legend.names, strict=True)}


def ignored_ids(path: Path, ignore: Any, called: Mapping[int, str], aliases: Iterable[tuple[int, str]]) -> set[int]:
    """The classes that `ignore` lists by id or by name. `aliases` are ids with the names that their files gave them."""
    ignored, known = set(), [*called.items(), *aliases]
    for entry in as_list(ignore):
        found = {id_ for id_, name in known if name.casefold() == str(entry).casefold()}
        if _is_id(entry) and not (found and isinstance(entry, str)):
            found = {int(float(entry))}
        # An id may be absent from one scene of several, but an unknown name is a slip.
        if not found:
            raise InputError(
                Setting("data.ignore"),
                f" has '{entry}', but the classes of {path} are {first_few([*called.values()])}.",
            )
        ignored |= found
    return ignored


def name_mapping(names: Mapping[Any, Any]) -> dict[int, str]:
    """The names that are given by id."""
    by_colour = colour_entries(names)
    names = {key: name for key, name in names.items() if key not in by_colour}
    if not all(map(_is_id, names)):
        raise InputError(
            "The keys of ", Setting("data.names"), f" must be class ids or colours, not {first_few(list(names))}."
        )
    return {int(float(id_)): str(name) for id_, name in names.items()}


def _name_list(path: Path, names: Sequence[str], classes: list[int]) -> dict[int, str]:
    listed = [str(name) for name in as_list(names)]
    if len(listed) != len(classes):
        raise InputError(
            Setting("data.names"),
            f" lists {len(listed)} names, but {path} has {len(classes)} classes: {first_few(classes)}. List one for "
            "each, ignored ones too, or map ids to names.",
        )
    return dict(zip(classes, listed, strict=True))


def as_list(setting: Any) -> list[Any]:
    """On a command line, one value is often given without its brackets."""
    if setting is None:
        return []
    return list(setting) if isinstance(setting, Iterable) and not isinstance(setting, str) else [setting]


def _is_id(value: Any) -> bool:
    return re.fullmatch(r"-?\d+(\.0)?", str(value)) is not None


def first_few(values: Sequence[Any], most: int = 20) -> str:
    return ", ".join(map(str, values[:most])) + (", ..." if len(values) > most else "")
