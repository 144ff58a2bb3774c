"""Where to label next: places that the model is unsure of, far from one another and of many classes."""

import math
from collections.abc import Mapping

import numpy as np

from hsizoo.errors import InputError, check_range
from hsizoo.evaluation.areas.class_map import Band, ClassMap
from hsizoo.io.raster.planes import MISSING
from hsizoo.io.write.scratch import strips

MAX_SUGGESTIONS = 2000
_CELLS = 2**17  # a larger map is cut into about so many squares, and each square's most doubtful pixel is a candidate
_REACH = 2  # the doubt of the pixels within this distance counts towards a pixel's own
_VARIETY = 0.15  # a class that has k suggestions has its doubt divided by (1 + k) to this power


def suggest(class_map: ClassMap, layers: Mapping[str, Band], n: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns, the most useful first. `layers` holds the "confidence", the "novelty" or both."""
    check_range("n", n, at_least=1, at_most=MAX_SUGGESTIONS, whole=True)
    grid = class_map.band.grid
    side = math.ceil(math.sqrt(grid.rows * grid.cols / _CELLS))
    found = [_candidates(class_map, layer, kind, side) for kind, layer in layers.items()]
    places, ids, doubt = (np.concatenate(each) for each in zip(*found, strict=True))
    cells = max(len(each) for _, _, each in found)
    if n > cells:
        raise InputError(f"n={n} is too many: the map has only {cells:,} separate places with data.")

    spacing = side * math.sqrt(cells / n)  # of suggestions that lie evenly over the map
    _, classes = np.unique(ids, return_inverse=True)
    remoteness, taken, chosen = np.ones(len(doubt)), np.zeros(classes.max() + 1), []
    for _ in range(n):
        best = np.argmax(doubt * remoteness * ((1 + taken) ** -_VARIETY)[classes])
        chosen.append(best)
        taken[classes[best]] += 1
        remoteness = np.minimum(remoteness, np.abs(places - places[best]) / spacing)
    return places[chosen].real.astype(int), places[chosen].imag.astype(int)


def _candidates(class_map: ClassMap, layer: Band, kind: str, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of each square's most doubtful pixel: its place as row + column * 1j, its class, and its doubt up to 1."""
    ours, theirs = class_map.band.grid, layer.grid
    placed = not (ours.transform and theirs.transform) or ours.agrees_with(theirs.transform)
    if (ours.rows, ours.cols) != (theirs.rows, theirs.cols) or not placed:
        raise InputError(f"{layer.path} is not on the grid of {class_map.band.path}. Write both with one predict.")
    found = []
    for strip in strips(ours, side):
        ids, doubt = class_map.ids(strip), _doubt(layer, kind, strip)
        doubt[(ids == MISSING) | np.isnan(doubt)] = -1
        doubt = np.pad(doubt, [(0, -size % side) for size in doubt.shape], constant_values=-1)
        height, width = np.array(doubt.shape) // side
        squares = doubt.reshape(height, side, width, side).swapaxes(1, 2).reshape(height, width, -1)
        down, across = np.nonzero(squares.max(2) >= 0)
        rows, cols = np.divmod(squares.argmax(2)[down, across], side) + side * np.array([down, across])
        found.append((strip.start + rows + cols * 1j, ids[rows, cols], doubt[rows, cols]))
    places, ids, doubt = (np.concatenate(each) for each in zip(*found, strict=True))
    if not len(doubt):
        raise InputError(f"{layer.path} has no data where the map has.")
    # A few extreme pixels must not draw every suggestion, and where nothing is doubtful distance alone decides.
    return places, ids, (doubt / (np.quantile(doubt, 0.99) or 1)).clip(1e-9, 1)


def _doubt(layer: Band, kind: str, strip: slice) -> np.ndarray:
    """The geometric mean of a pixel's doubt and its surroundings'. A label teaches little in a lone doubtful pixel."""
    from scipy.ndimage import uniform_filter

    top = max(strip.start - _REACH, 0)
    values = layer.numbers(slice(top, min(strip.stop + _REACH, layer.grid.rows)))
    doubt = 1 - values if kind == "confidence" else np.log1p(values.clip(0))  # a cloud's novelty is in the thousands
    wrong = (values < 0) | (doubt < -1e-6)
    if wrong.any():
        bounds = "from 0 to 1" if kind == "confidence" else "of 0 or more"
        raise InputError(f"{kind}= takes values {bounds}, but {layer.path} holds {values[wrong][0]:g}.")
    known, width = np.isfinite(doubt), 2 * _REACH + 1
    around = uniform_filter(np.where(known, doubt, 0), width) / uniform_filter(known, width, np.float32).clip(1e-6)
    return np.sqrt(doubt.clip(0) * around.clip(0))[strip.start - top : strip.stop - top]
