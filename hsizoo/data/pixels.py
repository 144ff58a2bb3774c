"""The one way to read the pixels at samples, from cubes of any size: window by window, and only those that are needed.

Spectra, patches and a model's outputs at samples all come from `windows_at` and `stored_pixels`.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hsizoo.data.cache import CubeCache
from hsizoo.data.cube import TILE_VALUES, Cube, windows
from hsizoo.data.labels import Legend
from hsizoo.data.samples import Samples
from hsizoo.preprocessing.nodata import Cleaned
from hsizoo.text import printable

log = logging.getLogger(__name__)

LEAST_REACH = 3  # novelty looks this far around the labels in every run


class Window(NamedTuple):
    """A part of an image, with the samples that lie in it."""

    image: int
    cube: Cube
    rows: slice
    cols: slice
    numbers: np.ndarray  # the positions of those samples in their list
    centres: np.ndarray  # (n, 2): their rows and columns in the window

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.cols.stop - self.cols.start

    def mask(self) -> np.ndarray:
        """Which of its pixels are samples."""
        mask = np.zeros(self.shape, bool)
        mask[self.centres[:, 0], self.centres[:, 1]] = True
        return mask


def windows_at(cubes: Sequence[Cube], samples: Samples, *, everywhere: bool = False) -> Iterator[Window]:
    """Windows of bounded size that cover the samples or, with `everywhere`, all pixels of all cubes."""
    members = dict(samples.by_image())
    for image in range(len(cubes)) if everywhere else members:
        cube, numbers = cubes[image], members.get(image, np.empty(0, np.int64))
        numbers = numbers[np.argsort(samples.rows[numbers], kind="stable")]
        own = samples[numbers]
        for rows, cols in windows(cube, None if everywhere else own.mask(cube.shape, image)):
            inside = np.arange(*np.searchsorted(own.rows, [rows.start, rows.stop]))
            inside = inside[(own.cols[inside] >= cols.start) & (own.cols[inside] < cols.stop)]
            centres = np.stack([own.rows[inside] - rows.start, own.cols[inside] - cols.start], 1)
            yield Window(image, cube, rows, cols, numbers[inside], centres.astype(np.int64))


def stored_pixels(cube: Cube, rows: np.ndarray, cols: np.ndarray, reach: int = 0) -> np.ndarray:
    """The stored values (n, bands) of some pixels of one window, which lie within `reach` pixels of samples."""
    if isinstance(cube.stored, CachedNearLabels):
        return cube.stored.pixels(rows, cols, reach)
    down, across = (slice(int(places.min()), int(places.max()) + 1) for places in (rows, cols))
    pixels = rows - down.start, cols - across.start
    if isinstance(cube.stored, Cleaned):
        return cube.stored.some(down, across, pixels)
    return cube.stored(down, across)[pixels]


def stored_at(cubes: Sequence[Cube], samples: Samples) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Window by window, the positions of the samples that lie in it, and their stored spectra."""
    for window in windows_at(cubes, samples):
        yield window.numbers, stored_pixels(window.cube, samples.rows[window.numbers], samples.cols[window.numbers])


def spectra_at(cubes: Sequence[Cube], samples: Samples) -> np.ndarray:
    """(samples, bands), with NaN for nodata."""
    spectra = np.empty((len(samples), cubes[0].bands), np.float32)
    for numbers, stored in stored_at(cubes, samples):
        spectra[numbers] = cubes[samples.images[numbers[0]]].decode(stored)
    return spectra


def has_data(cubes: Sequence[Cube], samples: Samples, used: np.ndarray) -> np.ndarray:
    """For each sample, whether all of the `used` bands hold data."""
    flags = np.zeros(len(samples), bool)
    for numbers, stored in stored_at(cubes, samples):
        flags[numbers] = np.isfinite(cubes[samples.images[numbers[0]]].decode(stored)).all(-1, where=used)
    return flags


def report_dropped(labelled: Samples, kept: Samples, legend: Legend) -> None:
    """Say how many labels lie on pixels without data, and which classes that costs most of theirs."""
    if len(kept) < len(labelled):
        before, after = (np.bincount(each.targets, minlength=len(legend)) for each in (labelled, kept))
        losses = [
            f"{name} {old - new:,} of {old:,}"
            for name, old, new in zip(legend.names, before, after, strict=True)
            if 2 * new < old
        ]
        log.warning(
            "Left out: %s of the %s labelled pixels, which are nodata or fill, are masked, or lack too many bands.%s",
            *(f"{len(labelled) - len(kept):,}", f"{len(labelled):,}"),
            printable(f" That takes from {', '.join(losses)}.") if losses else "",
        )


class _Surroundings(NamedTuple):
    reach: int  # that has been asked for; the pixels are those of the largest reach for which there was room
    places: np.ndarray  # the pixels' positions in the flattened image, ascending
    values: np.ndarray  # (pixels, bands)


@dataclass(frozen=True, eq=False)
class CachedNearLabels:
    """Reads a large file. Every fold asks several times for the pixels around the labels, so those are cached."""

    cube: Cube
    labels: Samples
    cache: CubeCache

    def __call__(self, rows: slice, cols: slice) -> np.ndarray:
        return self.cube.stored(rows, cols)

    def pixels(self, rows: np.ndarray, cols: np.ndarray, reach: int) -> np.ndarray:
        kept = self.cache.find(self) or _Surroundings(-1, np.empty(0, np.int64), np.empty(0, np.float32))
        if kept.reach < reach:
            kept = self._widened(kept, max(reach, LEAST_REACH))
            self.cache.keep(self, kept, kept.values.nbytes)
        places = np.ravel_multi_index((rows, cols), self.cube.shape[:2])
        found = kept.places.searchsorted(places)
        if found.max() < len(kept.places) and (kept.places[found] == places).all():
            return kept.values[found]
        return stored_pixels(self.cube, rows, cols)

    def _widened(self, kept: _Surroundings, reach: int) -> _Surroundings:
        from scipy.ndimage import maximum_filter

        near = maximum_filter(self.labels.mask(self.cube.shape, self.labels.images[0]), 2 * reach + 1)
        if not self.cache.make_room(4 * self.cube.bands * int(np.count_nonzero(near)) - kept.values.nbytes):
            return kept._replace(reach=reach)
        places = np.flatnonzero(near)
        values = np.empty((len(places), self.cube.bands), np.float32)
        rows, cols = np.unravel_index(places, near.shape)
        for numbers, stored in stored_at([self.cube], Samples.at(rows, cols, np.zeros(len(places), np.int64))):
            values[numbers] = stored
        return _Surroundings(reach, places, values)


def cached_near_labels(cubes: Sequence[Cube], labels: Samples, cache: CubeCache) -> list[Cube]:
    """The cubes, of which the large files cache the pixels around their labels. The others are in memory anyway."""
    cached = list(cubes)
    for image, members in labels.by_image():
        cube = cubes[image]
        if cube.files and cube.is_computed and np.prod(cube.shape) > TILE_VALUES:
            cached[image] = replace(cube, stored=CachedNearLabels(cube, labels[members], cache))
    return cached
