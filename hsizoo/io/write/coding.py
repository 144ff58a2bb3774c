"""The values, names and colours that a map gives its classes."""

from colorsys import hsv_to_rgb
from dataclasses import dataclass
from itertools import chain, count
from typing import NamedTuple, Self

import numpy as np

from hsizoo.data.labels import Colour, Legend
from hsizoo.text import one_line

NODATA = -1
UNCLASSIFIED = -2

NODATA_COLOUR = (255, 255, 255)
UNCLASSIFIED_COLOUR = (40, 40, 40)
# For ids 0 to 24, with the boldest from 1 on, since most scenes have few classes.
_COLOURS = (
    0x5F7480, 0x2F6FC1, 0xF08C1E, 0x3A9E4A, 0xD6353B, 0x8E55C4, 0xF2D33C, 0x35C2D6, 0xF08AC0,
    0x8A5530, 0xA8D64A, 0x17706E, 0xC22F8E, 0xA9C8F5, 0xFBC9A0, 0x253580, 0x8C8A1F, 0x8FE6B8,
    0x7D1838, 0xD3B0EE, 0x1F5A1F, 0xF5846E, 0xA8A39A, 0x58206E, 0xF3F0A6,
)  # fmt: skip


@dataclass(frozen=True)
class MapCoding:
    ids: tuple[int, ...]
    dtype: np.dtype
    nodata: int
    unclassified: int

    @classmethod
    def of(cls, legend: Legend) -> Self:
        """Nodata is 0 unless that is a class. Otherwise it is the highest free value up to 255, as unclassified is."""
        taken = set(legend.ids)
        spare = (value for value in chain([0], range(255, 0, -1), count(256)) if value not in taken)
        nodata, unclassified = next(spare), next(spare)
        low, high = min(0, *taken), max(unclassified, *taken)
        kinds = ("uint8", "uint16", "int16", "int32", "uint32", "int64")
        dtype = next(kind for kind in kinds if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max)
        return cls(legend.ids, np.dtype(dtype), nodata, unclassified)

    def encode(self, index: np.ndarray) -> np.ndarray:
        """Turn legend positions, NODATA and UNCLASSIFIED into the values that a map stores."""
        return np.array([*self.ids, self.unclassified, self.nodata], self.dtype)[index]


def palette(legend: Legend) -> np.ndarray:
    """K x 3 uint8 colours. Unless the user chose it, each depends on its class id alone, so maps can be compared."""
    return np.array([_colour(legend, id_) for id_ in legend.ids], np.uint8)


def _colour(legend: Legend, id_: int) -> Colour:
    if id_ in legend.colours:
        return legend.colours[id_]
    if 0 <= id_ < len(_COLOURS):
        red, green, blue = _COLOURS[id_].to_bytes(3)
    else:
        # Steps by irrational fractions spread any run of ids over hue, saturation and brightness.
        hue, saturation, value = (id_ % 1_000_003 * step % 1 for step in (0.6180340, 0.7548777, 0.5698403))
        shade = hsv_to_rgb(hue, 0.4 + 0.55 * saturation, 0.5 + 0.48 * value)
        red, green, blue = (round(255 * channel) for channel in shade)
    return red, green, blue


class Category(NamedTuple):
    value: int
    name: str
    colour: Colour


def categories(legend: Legend, thresholded: bool) -> list[Category]:
    """What a map's key lists: the classes and, under a threshold, the unclassified value."""
    classes = zip(legend.ids, legend.names, strict=True)
    listed = [Category(id_, one_line(name), _colour(legend, id_)) for id_, name in classes]
    if thresholded:
        listed.append(Category(MapCoding.of(legend).unclassified, "Unclassified", UNCLASSIFIED_COLOUR))
    return listed


def by_value(listed: list[Category], nodata: int) -> list[Category]:
    """The categories as a table with a row for every value from 0, as GDAL and ENVI index theirs."""
    known = {item.value: item for item in [*listed, Category(nodata, "No data", NODATA_COLOUR)]}
    return [known.get(value, Category(value, "", (0, 0, 0))) for value in range(max(known) + 1)]
