"""A raster on scratch disk, which takes tiles of any size in any order and gives them back in another."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

import numpy as np

from hsizoo.data.cube import Grid
from hsizoo.io.write.coding import Category

STRIP = 2**21  # pixels
HELD_BYTES = 2**25  # of whole rows, from which windows that lie side by side are cut


def strips(grid: Grid, multiple: int = 1) -> Iterator[slice]:
    """The grid's rows from top to bottom, in a `multiple` at a time."""
    height = multiple * max(STRIP // (grid.cols * multiple), 1)
    return (slice(top, min(top + height, grid.rows)) for top in range(0, grid.rows, height))


@dataclass(frozen=True)
class Raster:
    """All that a format says about a map or a stack of layers, apart from the pixels."""

    grid: Grid
    names: list[str]  # of its bands
    dtype: np.dtype
    nodata: float
    categories: list[Category] = field(default_factory=list)  # of a class map

    @property
    def is_paletted(self) -> bool:
        """Colour tables are indexed by value, so they cannot hold negative ids or ids above 65,535."""
        return self.dtype in (np.uint8, np.uint16)


class ScratchRaster:
    """It uses plain reads and writes. A memory map would fill the memory, and crash the process on a full disk."""

    def __init__(self, file: IO[bytes], raster: Raster) -> None:
        self._file, self._grid, self._bands, self._dtype = file, raster.grid, len(raster.names), raster.dtype
        self._held: tuple[slice, np.ndarray] | None = None
        # This also claims the space, so that a full disk shows before the work.
        blank = np.full(self._grid.cols * self._bands, raster.nodata, raster.dtype).tobytes()
        for _ in range(self._grid.rows):
            file.write(blank)
        file.flush()

    def write(self, rows: slice, cols: slice, tile: np.ndarray) -> None:
        offsets, shape = self._locate(rows, cols)
        if np.atleast_3d(tile).shape != shape:
            raise ValueError(f"A tile of shape {tile.shape} does not fit its window of {shape}.")
        self._held = None
        for offset, line in zip(offsets, np.asarray(tile, self._dtype), strict=True):
            self._file.seek(offset)
            self._file.write(line.tobytes())

    def read(self, rows: slice, cols: slice) -> np.ndarray:
        """rows x cols x bands."""
        offsets, shape = self._locate(rows, cols)
        size = len(offsets) * self._grid.cols * self._bands * self._dtype.itemsize
        if 0 < size <= HELD_BYTES:
            if not self._held or self._held[0] != rows:
                self._held = None  # which frees the earlier rows first
                self._file.seek(self._locate(rows, slice(None))[0][0])
                self._held = rows, np.frombuffer(self._file.read(size), self._dtype).reshape(shape[0], -1, shape[2])
            return self._held[1][:, cols].copy()
        tile = np.empty(shape, self._dtype)
        for offset, line in zip(offsets, tile, strict=True):
            self._file.seek(offset)
            line[:] = np.frombuffer(self._file.read(line.nbytes), self._dtype).reshape(line.shape)
        return tile

    def row(self, number: int) -> np.ndarray:
        """cols x bands."""
        return self.read(slice(number, number + 1), slice(None))[0]

    def _locate(self, rows: slice, cols: slice) -> tuple[list[int], tuple[int, int, int]]:
        down, across = range(self._grid.rows)[rows], range(self._grid.cols)[cols]
        pixel = self._bands * self._dtype.itemsize
        offsets = [(row * self._grid.cols + across.start) * pixel for row in down]
        return offsets, (len(down), len(across), self._bands)
