"""Small pictures of a scene, kept with each run so that a report needs no access to the scene itself."""

from dataclasses import replace
from math import ceil
from pathlib import Path

import numpy as np

from hsizoo.data.campaign import Scene
from hsizoo.data.cube import Cube
from hsizoo.io.write import palette
from hsizoo.io.write.coding import NODATA_COLOUR

FALSE_COLOUR, GROUND_TRUTH = "false_colour.png", "ground_truth.png"
_LONGEST = 1024  # pixels; a longer scene is thinned
_WINDOW_VALUES = 2**23
_INFRARED_RED_GREEN = (840, 650, 550)  # nm


def write_preview(folder: Path, scene: Scene) -> None:
    from PIL import Image

    step = thinning(*scene.cube.shape[:2])
    pictures = {
        FALSE_COLOUR: false_colour(scene.cube, scene.rgb, step),
        GROUND_TRUTH: paint(scene.labels.index[::step, ::step], palette(scene.labels.legend))[..., :3],
    }
    for name, pixels in pictures.items():
        Image.fromarray(pixels).save(folder / name, compress_level=3)


def false_colour(cube: Cube, rgb: tuple[int, int, int] | None, step: int) -> np.ndarray:
    return _stretch(_thinned(cube, list(rgb or _three_bands(cube)), step))


def thinning(rows: int, cols: int) -> int:
    return ceil(max(rows, cols) / _LONGEST)


def paint(index: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Positions in a table of colours as RGBA pixels. -1 is a transparent white."""
    return np.vstack([np.insert(colours, 3, 255, axis=1), (*NODATA_COLOUR, 0)]).astype(np.uint8)[index]


def _three_bands(cube: Cube) -> np.ndarray:
    """Colour infrared if the cube has those wavelengths, else three bands from its long end to its short."""
    good = np.setdiff1d(np.arange(cube.bands), cube.bad_bands)
    if cube.wavelengths:
        distance = np.abs(np.array(cube.wavelengths)[good, None] - _INFRARED_RED_GREEN)
        if (distance.min(0) < 60).all():
            return good[distance.argmin(0)]
    return good[(np.array([0.8, 0.4, 0.15]) * len(good)).astype(int)]


def _thinned(cube: Cube, bands: list[int], step: int) -> np.ndarray:
    """Every `step`-th pixel of some bands, read in bounded windows that follow the file's blocks."""

    def stored(down: slice, across: slice) -> np.ndarray:
        return cube.stored(down, across)[::step, ::step, bands]

    few = replace(cube, stored=stored, bad_bands=(), packing=None)  # the stretch would undo any packing
    rows = np.arange(0, cube.grid.rows, step)
    height = min(cube.block[0], 512) if cube.block else 1
    if step <= height:  # no block can be skipped, so read as many at once as a window holds
        height *= max(_WINDOW_VALUES // (height * cube.grid.cols * cube.bands), 1)
    width = step * max(_WINDOW_VALUES // (height * cube.bands * step), 1)
    lefts = range(0, cube.grid.cols, width)
    strips = np.split(rows, np.flatnonzero(np.diff(rows // height)) + 1)
    return np.vstack(
        [np.hstack([few.read(slice(s[0], s[-1] + 1), slice(left, left + width)) for left in lefts]) for s in strips]
    )


def _stretch(values: np.ndarray) -> np.ndarray:
    """Each band from its 2nd to its 98th percentile. A pixel with no data in any of them is white."""
    known = np.isfinite(values)
    picture = np.zeros(values.shape, np.uint8)
    for band in np.flatnonzero(known.any((0, 1))):
        present = values[..., band][known[..., band]].astype(np.float64)
        low, high = np.percentile(present, (2, 98))
        picture[..., band][known[..., band]] = ((present - low) / (high - low or 1)).clip(0, 1) * 255
    picture[~known.any(-1)] = NODATA_COLOUR
    return picture
