"""A stratified random sample of a map's pixels, with the map's classes as the strata."""

import math
from bisect import bisect_left

import numpy as np

from hsizoo.errors import InputError, check_range
from hsizoo.evaluation.areas.class_map import ClassMap
from hsizoo.io.write.scratch import strips

MAX_POINTS = 100_000
_AMPLE = 50  # points for a rare class, as Olofsson et al. 2014 advise


def allocate(pixels: np.ndarray, n: int, minimum: int | None) -> np.ndarray:
    """Share `n` points among classes of so many `pixels`: in proportion, but at least `minimum` for each.

    By default the minimum is half of an equal share, from 2 to 50. No class gets more points than it has pixels.
    """
    least = _least(pixels, n, minimum)
    if n < least.sum():
        raise InputError(f"n={n} is too few: {len(pixels)} classes of {least.max()} points need n={least.sum()}.")
    if n > pixels.sum():
        raise InputError(f"n={n} is more than the map's {pixels.sum():,} pixels.")
    # Classes that fall short of their minimum get it, and the others share what is left.
    is_rare = np.zeros(len(pixels), bool)
    while True:
        rate = (n - least[is_rare].sum()) / max(pixels[~is_rare].sum(), 1)
        shares = np.where(is_rare, least, rate * pixels)
        if not (short := shares < least).any():
            break
        is_rare |= short
    sizes = shares.astype(int)
    sizes[np.argsort(sizes - shares, kind="stable")[: n - sizes.sum()]] += 1
    return sizes


def _least(pixels: np.ndarray, n: int, minimum: int | None) -> np.ndarray:
    return np.minimum(pixels, minimum or min(max(n // (2 * len(pixels)), 2), _AMPLE))


def standard_error(pixels: np.ndarray, sizes: np.ndarray, accuracy: float) -> float:
    """What the overall accuracy's will be, if each class is mapped with that `accuracy` (Olofsson's Eq. 5)."""
    variances = (pixels / pixels.sum()) ** 2 * accuracy * (1 - accuracy) / sizes
    return math.sqrt(variances[sizes < pixels].sum())


def points_needed(pixels: np.ndarray, wanted: float, accuracy: float, minimum: int | None) -> int:
    """The sample size at which the overall accuracy's standard error is as low as `wanted`."""

    def is_enough(n: int) -> bool:
        if n < _least(pixels, n, minimum).sum():
            return False
        return standard_error(pixels, allocate(pixels, n, minimum), accuracy) <= wanted

    n = bisect_left(range(min(pixels.sum(), MAX_POINTS) + 1), True, key=is_enough)
    if n > MAX_POINTS:
        raise InputError(f"standard_error={wanted} would take over {MAX_POINTS:,} points.")
    return n


def plan(
    class_map: ClassMap, n: int | None, wanted: float | None, accuracy: float, minimum: int | None
) -> tuple[dict[int, int], float]:
    """How many points each value of the map gets, and the standard error that they should give."""
    if (n is None) == (wanted is None):
        raise InputError("Give either n=, the number of points, or standard_error=, such as 0.02.")
    check_range("accuracy", accuracy, above=0, below=1)
    if minimum is not None:
        check_range("minimum", minimum, at_least=2, at_most=MAX_POINTS, whole=True)
    if n is None:
        check_range("standard_error", wanted, above=0, below=0.5)
    else:
        check_range("n", n, at_least=1, at_most=MAX_POINTS, whole=True)
    ids, pixels = np.transpose(sorted(class_map.tally.pixels.items()))
    sizes = allocate(pixels, n or points_needed(pixels, wanted or 0, accuracy, minimum), minimum)
    return dict(zip(ids.tolist(), sizes.tolist(), strict=True)), standard_error(pixels, sizes, accuracy)


def draw(class_map: ClassMap, sizes: dict[int, int], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of so many pixels of each value. They come shuffled, so the first few are a sample too."""
    random, width = np.random.default_rng(seed), class_map.band.grid.cols
    # A class's pixels are numbered in reading order, counting from the strip at hand.
    numbers = {id_: random.choice(class_map.tally.pixels[id_], size, replace=False) for id_, size in sizes.items()}
    chosen = []
    for strip in strips(class_map.band.grid):
        ids = class_map.ids(strip).ravel()
        for id_, count in zip(*np.unique(ids, return_counts=True), strict=True):
            if id_ in numbers:
                if len(here := numbers[id_][numbers[id_] < count]):
                    chosen.append(np.flatnonzero(ids == id_)[here] + strip.start * width)
                numbers[id_] = numbers[id_][numbers[id_] >= count] - count
    rows, cols = np.divmod(random.permutation(np.sort(np.concatenate(chosen))), width)
    return rows, cols
