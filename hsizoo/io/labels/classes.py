"""The user's settings for classes: which ids are unlabelled, which classes are ignored, and their names and colours."""

import logging
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.data.labels import Colour, Legend
from hsizoo.errors import InputError, Setting

log = logging.getLogger(__name__)

Names = Mapping[int, str] | Sequence[str]
FILL_VALUES = (255, 65535)
NO_CLASS = re.compile(r"un(class|label|defin|known|assign)|background|no.?data|none|mask|class 0", re.IGNORECASE)

HEX = re.compile(r"#?([0-9a-f]{6})", re.IGNORECASE)
NEAR = 130  # how far a painted colour may be from the one that its name stands for; CSS's green is 127 from 00ff00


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


# Colours: those that name the classes of painted labels, and those that a map gives its classes


def colour_entries(names: Mapping[Any, Any]) -> dict[Any, tuple[str, str]]:
    """The colour and the name of each entry such as red: Corn, ff0000: Corn or Corn: '#ff0000', by its key."""
    from PIL.ImageColor import colormap

    entries = {}
    for key, value in names.items():
        if isinstance(key, int):  # a class id, or a colour such as 800000, which `names_by_colour` looks for
            continue
        readings = [(str(key), str(value)), (str(value), str(key))]
        if str(value).startswith("#"):  # then the key is the class, even if it is olive or lime
            readings.reverse()
        for colour, name in readings:
            if (HEX.fullmatch(colour) or colour.lower() in colormap) and not name.lstrip("-").isdecimal():
                entries[key] = colour, name
                break
    return entries


def names_by_colour(
    path: Path, names: Mapping[Any, Any], colours: Mapping[int, Colour], strict: bool
) -> dict[int, str]:
    """The names of the ids whose colours `names` speaks of. If `strict`, a colour that no class has is refused."""
    from PIL.ImageColor import getrgb

    entries = list(colour_entries(names).values())
    hexes = {bytes(rgb).hex() for rgb in colours.values()}
    entries += [(str(key), str(name)) for key, name in names.items() if isinstance(key, int) and str(key) in hexes]
    found: dict[int, str] = {}
    for colour, name in entries:
        exact = HEX.fullmatch(colour)
        wanted = getrgb(f"#{exact[1]}" if exact else colour)
        distance = {id_: math.dist(rgb, wanted) for id_, rgb in colours.items()}
        near = [id_ for id_ in distance if not distance[id_]]
        near = near or [id_ for id_ in distance if distance[id_] < NEAR and not exact]
        if len(near) == 1 and near[0] not in found:
            found[near[0]] = name
        elif near or (strict and wanted not in ((0, 0, 0), (255, 255, 255))):  # the background may be named too
            shown = ", ".join(f"#{each}" for each in sorted(hexes)) or "not stated"
            raise InputError(
                Setting("data.names"), f" has {colour}, which is not the colour of one class of {path}: {shown}."
            )
    return found


def recoloured(legend: Legend, colours: Any, setting: str | Setting) -> Legend:
    """`colours` maps some classes' ids or names to colours, or lists a colour for each class."""
    if colours is None:
        return legend
    if isinstance(colours, list | tuple) and len(colours) == len(legend):
        colours = dict(zip(legend.ids, colours, strict=True))
    if not isinstance(colours, Mapping):
        raise InputError(setting, f" must list {len(legend)} colours, or name classes: {{wheat:gold,2:2f6fc1}}.")
    ids = {name.casefold(): id_ for id_, name in zip(legend.ids, legend.names, strict=True)}
    ids |= {str(id_): id_ for id_ in legend.ids}
    if unknown := [key for key in colours if str(key).casefold() not in ids]:
        raise InputError(setting, f" has '{unknown[0]}', but the classes are {', '.join(legend.names[:20])}.")
    chosen = {ids[str(key).casefold()]: _colour(value, setting) for key, value in colours.items()}
    return replace(legend, colours={**legend.colours, **chosen})


def _colour(value: Any, setting: str | Setting) -> Colour:
    from PIL import ImageColor

    try:
        text = "rgb({},{},{})".format(*value) if isinstance(value, list | tuple) else str(value)
        red, green, blue = bytes(ImageColor.getrgb(f"#{text[-6:]}" if HEX.fullmatch(text) else text)[:3])
    except (ValueError, IndexError):
        raise InputError(setting, f" has {value!r}. A colour is written gold, '#ffd700' or [255,215,0].") from None
    return red, green, blue


def if_distinct(colours: dict[int, Colour]) -> dict[int, Colour]:
    """The colours, or none if two are alike, as in a grey ramp or under one default style for every shape."""
    alike = any(math.dist(one, other) < 8 for one, other in combinations(colours.values(), 2))
    return {} if alike else colours


# Values on a command line


def as_list(setting: Any) -> list[Any]:
    """On a command line, one value is often given without its brackets."""
    if setting is None:
        return []
    return list(setting) if isinstance(setting, Iterable) and not isinstance(setting, str) else [setting]


def _is_id(value: Any) -> bool:
    return re.fullmatch(r"-?\d+(\.0)?", str(value)) is not None


def first_few(values: Sequence[Any], most: int = 20) -> str:
    return ", ".join(map(str, values[:most])) + (", ..." if len(values) > most else "")
