"""Colours in settings: those that name the classes of painted labels, and those that a map gives its classes."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

from hsizoo.data.labels import Colour, Legend
from hsizoo.errors import InputError, Setting

HEX = re.compile(r"#?([0-9a-f]{6})", re.IGNORECASE)
NEAR = 130  # CSS's green is 127 from a paint program's


def colour_entries(names: Mapping[Any, Any]) -> dict[Any, tuple[str, str]]:
    """The colour and the name of each entry such as red: Corn, ff0000: Corn or Corn: '#ff0000', by its key."""
    from PIL.ImageColor import colormap

    entries = {}
    for key, value in names.items():
        pairs = [(str(key), str(value)), (str(value), str(key))]
        # Hydra reads 800000 as a number, and an olive or a lime may be a class.
        for colour, name in [] if isinstance(key, int) else pairs[:: -1 if str(value).startswith("#") else 1]:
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
