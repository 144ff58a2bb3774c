"""Points on a map: a random sample that checks it, stratified by its classes, or suggestions of where to label."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hsizoo.errors import InputError, check_range
from hsizoo.evaluation.areas.class_map import Band, ClassMap
from hsizoo.evaluation.areas.points import STRATIFIED, SUGGESTED, write_points
from hsizoo.evaluation.areas.suggest import suggest
from hsizoo.io.write.outputs import POINTS, check_writable, existing_files
from hsizoo.io.write.scratch import strips

MAX_POINTS = 100_000
_AMPLE = 50  # points for a rare class, as Olofsson et al. 2014 advise


@dataclass(frozen=True)
class SamplePlan:
    """What `sample` wrote. The dictionaries are by class id."""

    path: Path
    points: dict[int, int]
    names: dict[int, str]
    shares: dict[int, float]  # of the map's pixels
    standard_error: float | None  # that the overall accuracy should get; None for suggestions, which cannot assess


def sample(
    map: str | Path,  # noqa: A002
    output: str | Path,
    *,
    n: int | None = None,
    standard_error: float | None = None,
    accuracy: float = 0.8,
    minimum: int | None = None,
    seed: int = 0,
    confidence: str | Path | None = None,
    novelty: str | Path | None = None,
    nodata: float | None = None,
    names: Mapping[int, str] | None = None,
    variable: str | None = None,
) -> SamplePlan:
    """Write points at which to check a map, or where to label next, as `hsizoo sample` does.

    It never replaces a file, since earlier points may hold someone's field work.
    """
    check_range("seed", seed, at_least=0, whole=True)
    if not output:
        raise InputError("Give output=, such as points.gpkg.")
    path = Path(output).expanduser()
    check_writable(path, POINTS)
    if taken := existing_files(path):
        raise InputError(f"{taken[0]} already exists, and sample never replaces a file. Choose another name.")
    class_map = ClassMap.open(map, variable=variable, nodata=nodata, names=names)
    given = {"confidence": confidence, "novelty": novelty}
    layers = {setting: Band.open(file, setting) for setting, file in given.items() if file}

    if layers:
        if n is None or standard_error is not None or minimum is not None:
            raise InputError("For suggestions give n=. standard_error= and minimum= belong to a random sample.")
        rows, cols = suggest(class_map, layers, n)
        sizes, error = dict(sorted(Counter(class_map.ids_at(rows, cols).tolist()).items())), None
    else:
        sizes, error = plan(class_map, n, standard_error, accuracy, minimum)
        rows, cols = draw(class_map, sizes, seed)
    write_points(path, class_map, rows, cols, SUGGESTED if layers else STRATIFIED)

    pixels = class_map.counts.pixels
    shares = {id_: pixels[id_] / pixels.total() for id_ in sizes}
    return SamplePlan(path, sizes, {id_: class_map.name(id_) for id_ in sizes}, shares, error)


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
        short = shares < least
        if not short.any():
            break
        is_rare |= short
    sizes = shares.astype(int)
    sizes[np.argsort(sizes - shares, kind="stable")[: n - sizes.sum()]] += 1
    return sizes


def _least(pixels: np.ndarray, n: int, minimum: int | None) -> np.ndarray:
    """The fewest points that each class gets."""
    return np.minimum(pixels, minimum or min(max(n // (2 * len(pixels)), 2), _AMPLE))


def expected_error(pixels: np.ndarray, sizes: np.ndarray, accuracy: float) -> float:
    """The overall accuracy's standard error, if each class is mapped with that `accuracy` (Olofsson's Eq. 5)."""
    variances = (pixels / pixels.sum()) ** 2 * accuracy * (1 - accuracy) / sizes
    return math.sqrt(variances[sizes < pixels].sum())


def points_needed(pixels: np.ndarray, wanted: float, accuracy: float, minimum: int | None) -> int:
    """The sample size at which the overall accuracy's standard error is as low as `wanted`."""

    def is_enough(n: int) -> bool:
        if n < _least(pixels, n, minimum).sum():
            return False
        return expected_error(pixels, allocate(pixels, n, minimum), accuracy) <= wanted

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
    ids, pixels = np.transpose(sorted(class_map.counts.pixels.items()))
    sizes = allocate(pixels, n or points_needed(pixels, wanted or 0, accuracy, minimum), minimum)
    return dict(zip(ids.tolist(), sizes.tolist(), strict=True)), expected_error(pixels, sizes, accuracy)


def draw(class_map: ClassMap, sizes: dict[int, int], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of so many pixels of each value. They come shuffled, so the first few are a sample too."""
    random, width = np.random.default_rng(seed), class_map.band.grid.cols
    # A class's pixels are numbered in reading order, counting from the strip at hand.
    numbers = {id_: random.choice(class_map.counts.pixels[id_], size, replace=False) for id_, size in sizes.items()}
    chosen = []
    for strip in strips(class_map.band.grid):
        ids = class_map.ids(strip).ravel()
        for id_, count in zip(*np.unique(ids, return_counts=True), strict=True):
            if id_ in numbers:
                here = numbers[id_][numbers[id_] < count]
                if len(here):
                    chosen.append(np.flatnonzero(ids == id_)[here] + strip.start * width)
                numbers[id_] = numbers[id_][numbers[id_] >= count] - count
    rows, cols = np.divmod(random.permutation(np.sort(np.concatenate(chosen))), width)
    return rows, cols
