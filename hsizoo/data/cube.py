"""An image of rows x cols x bands, read by window."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hsizoo.errors import InputError

LARGEST = 1e16  # beyond this lie only fill values, such as 1e20 or -3.4e38, whether the file declares them or not

TILE_VALUES = 2**23  # the size of a tile without its margin
TILE_ROWS = 128  # of a scene too wide for tiles to span it


@dataclass(frozen=True)
class ControlPoints:
    """Ground control points, which place an image that is on no map grid."""

    points: tuple[tuple[float, ...], ...]  # column and row from the image's corner, then x, y and z
    crs: str | None  # WKT


@dataclass(frozen=True)
class Grid:
    """The pixel grid of a raster and, if it has one, its place on the ground."""

    rows: int
    cols: int
    crs: str | None = None  # WKT
    transform: tuple[float, ...] | None = None  # the six coefficients of an affine.Affine
    # A run's fingerprint holds the repr, and these two do not change what is learnt.
    gcps: ControlPoints | None = field(default=None, repr=False)
    rpcs: tuple[tuple[str, str], ...] | None = field(default=None, repr=False)  # GDAL's RPC tags

    def agrees_with(self, transform: Sequence[float]) -> bool:
        """Whether another transform puts each corner within a hundredth of a pixel of where ours does."""
        ours, theirs = np.reshape(self.transform or (), (2, 3)), np.reshape(transform[:6], (2, 3))
        corners = np.array([[0, self.cols, 0, self.cols], [0, 0, self.rows, self.rows], [1, 1, 1, 1]])
        return bool(np.abs(np.linalg.solve(ours[:, :2], (theirs - ours) @ corners)).max() < 0.01)


@dataclass(frozen=True, eq=False)
class Cube:
    grid: Grid
    bands: int
    stored: Callable[[slice, slice], np.ndarray]  # a window as the file holds it: rows x cols x bands
    nodata: float | None = None
    wavelengths: tuple[float, ...] | None = None  # band centres in nm
    bad_bands: tuple[int, ...] = ()  # counted from 0
    files: tuple[Path, ...] = ()  # everything it is read from, which no output may replace
    block: tuple[int, int] | None = None  # the rows x cols that the file decodes at once, if it has blocks
    packing: tuple[Any, Any] | None = None  # the scale and offset that turn stored numbers into values
    scale_factor: float = 1  # a divisor that the file declares, such as 10000; it is part of `packing`
    choices: Mapping[str, Any] = field(default_factory=dict)  # the array and the band axis that were taken, by setting
    is_computed: bool = False  # whether `stored` gives new float32 arrays with NaN for nodata, which need no copy

    @classmethod
    def from_array(cls, array: Any, **details: Any) -> Self:
        """Wrap a rows x cols x bands array without copying it. `details` are the other fields."""
        if isinstance(array, np.ma.MaskedArray):
            array = np.ma.filled(array.astype(np.float32), np.nan)
        values = np.asarray(array)
        if values.ndim != 3 or values.size == 0 or values.dtype.kind not in "iuf":
            raise InputError(
                f"A cube is a rows x cols x bands array of numbers, not {values.dtype} of shape {values.shape}."
            )
        rows, cols, bands = values.shape
        return cls(Grid(rows, cols), bands, lambda down, across: values[down, across], **details)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.grid.rows, self.grid.cols, self.bands

    def read(self, rows: slice = slice(None), cols: slice = slice(None)) -> np.ndarray:
        """A window as a new float32 array, with NaN for nodata and in bad bands."""
        stored = self.stored(slice(*rows.indices(self.grid.rows)), slice(*cols.indices(self.grid.cols)))
        return stored if self.is_computed and self.packing is None and not self.bad_bands else self.decode(stored)

    def decode(self, stored: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            values = stored.astype(np.float32, order="C")
            if stored.dtype.kind == "f" and not -LARGEST <= values.min(initial=0) <= values.max(initial=0) <= LARGEST:
                np.copyto(values, np.nan, where=np.abs(values) > LARGEST)
            if self.nodata is not None:
                missing = values == np.float32(self.nodata)
                missing[..., list(self.bad_bands)] = True
                # A dark band may truly read 0, so 0 marks a gap only where the whole spectrum has it.
                values[missing.all(axis=-1) if self.nodata == 0 else missing] = np.nan
            if self.packing is not None:
                values *= np.float32(self.packing[0])
                if np.any(self.packing[1]):
                    values += np.float32(self.packing[1])
        values[..., list(self.bad_bands)] = np.nan
        return values


def windows(cube: Cube, wanted: np.ndarray | None = None) -> Iterator[tuple[slice, slice]]:
    """Windows that cover the cube, or only its `wanted` pixels, row by row."""
    rows, cols, bands = cube.shape
    pixels = min(max(TILE_VALUES // bands, 1), 2**16)
    height = min(rows, TILE_ROWS, pixels) if cols * TILE_ROWS > pixels else pixels // cols
    width = pixels // height
    for top in range(0, rows, height):
        for left in range(0, cols, width):
            down, across = slice(top, min(top + height, rows)), slice(left, min(left + width, cols))
            if wanted is None:
                yield down, across
            elif (part := wanted[down, across]).any():
                yield _span(part.any(1), top), _span(part.any(0), left)


def _span(flags: ArrayLike, start: int) -> slice:
    first, last = np.flatnonzero(flags)[[0, -1]].tolist()
    return slice(start + first, start + last + 1)
