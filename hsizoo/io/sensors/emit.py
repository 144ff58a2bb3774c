"""EMIT L1B and L2A: a swath, and a geometric lookup table (GLT) that puts it on a map grid."""

from dataclasses import replace
from typing import Any

import numpy as np

from hsizoo.io.raster.metadata import Metadata
from hsizoo.io.raster.variable import Variable, Window

FILL = -9999
LINES_A_READ = 16


def complete(file: Any, variables: list[Variable]) -> list[Variable]:
    """Each cube on the map grid under its own name, and as it is stored under swath/NAME."""
    attributes = Metadata(file.attrs)
    if "location/glt_x" not in file or len(numbers := attributes.numbers("geotransform")) != 6:
        return variables
    x, a, b, y, d, e = numbers
    place: dict[str, Any] = {"transform": (a, b, x, d, e, y), "crs": attributes.raw("spatial ref") or None}
    swaths = [replace(each, band_axis=2) for each in variables if len(each.shape) == 3]
    return [
        *(replace(_on_grid(each, file["location"]), **place) for each in swaths),
        *(replace(each, name=f"swath/{each.name}") for each in swaths),
        *(each for each in variables if len(each.shape) != 3),
    ]


def _on_grid(swath: Variable, location: Any) -> Variable:
    nodata = FILL if swath.nodata is None else swath.nodata
    dtype = np.result_type(swath.dtype, np.int16)

    def read(window: Window) -> np.ndarray:
        down, across, bands = window
        # The table counts from 1, and has 0 outside the swath.
        lines, samples = (location[name][down, across] for name in ("glt_y", "glt_x"))
        values = np.full((*lines.shape, bands.stop - bands.start), nodata, dtype)
        seen = np.nonzero((lines > 0) & (samples > 0))
        lines, samples = lines[seen].astype(int) - 1, samples[seen].astype(int) - 1
        # A strip of the map crosses the swath at a slant, so the box around it may be the whole file.
        blocks = lines // LINES_A_READ
        for block in np.unique(blocks):
            wanted = blocks == block
            rows, cols = lines[wanted], samples[wanted]
            box = swath.read((slice(rows.min(), rows.max() + 1), slice(cols.min(), cols.max() + 1), bands))
            values[seen[0][wanted], seen[1][wanted]] = box[rows - rows.min(), cols - cols.min()]
        return values

    shape = (*location["glt_x"].shape, swath.shape[2])
    return replace(swath, shape=shape, dtype=dtype, read=read, chunks=None, nodata=nodata, main=True)
