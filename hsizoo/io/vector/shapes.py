"""What every vector format is read into: shapes, and a table with a row for each."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.io.raster.variable import Colour


@dataclass(frozen=True, eq=False)
class Features:
    path: Path
    shapes: np.ndarray  # shapely geometries; None where a feature has none
    table: Mapping[str, list[Any]]  # the attributes by column; blanks are None
    crs: str = ""  # empty where the file states none
    in_pixels: bool = False  # x counts columns and y rows, from the image's top left corner
    image_size: tuple[int, int] | None = None  # the rows and columns of that image, if the file states them
    layer: str | None = None  # set where the file has several
    class_column: str | None = None  # set where the format fixes it
    colours: Mapping[int, Colour] = field(default_factory=dict)  # by feature

    def __post_init__(self) -> None:
        object.__setattr__(self, "table", {key: list(map(_cleaned, values)) for key, values in self.table.items()})

    def __len__(self) -> int:
        return len(self.shapes)


def by_column(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    return {key: [row.get(key) for row in rows] for key in dict.fromkeys(key for row in rows for key in row)}


def _cleaned(value: Any) -> Any:
    """The same text however its spaces and accents were typed."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", " ".join(value.split())) or None
    return None if isinstance(value, float) and math.isnan(value) else value
