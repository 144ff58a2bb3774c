"""A cube of any size, reduced tile by tile and written as it goes."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from hsizoo.data.cube import Cube
from hsizoo.data.maps import write_bands
from hsizoo.errors import InputError
from hsizoo.models.base import Method


def write_codes(model: Method, cube: Cube, path: Path, *, progress: bool = False) -> tuple[int, int]:
    """Write the features of a matched cube, NaN where it has no data. Returns how many pixels and features."""
    pixels = width = 0
    with ExitStack() as files:
        for tile, codes in model.scan(cube, embed=True, progress=progress):
            if not len(codes):
                continue
            if not pixels:  # only the first features tell how many bands the file needs
                width = codes.shape[1]
                write = files.enter_context(write_bands(path, cube.grid, [f"code {n + 1}" for n in range(width)]))
            write(tile.rows, tile.cols, tile.spread(codes, np.nan))
            pixels += len(codes)
    if not pixels:
        raise InputError("No pixel of the input holds data in the bands that the model uses.")
    return pixels, width
