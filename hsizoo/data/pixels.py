"""The spectra of single pixels, from cubes of any size.

Every fold of a run asks several times for the pixels around its labels. So those are read from a large file once, and
kept while there is room.
"""

import logging
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from hsizoo.data.cube import TILE_VALUES, Cube, windows
from hsizoo.data.labels import Legend
from hsizoo.data.samples import Samples
from hsizoo.preprocessing.nodata import Cleaned
from hsizoo.text import printable

KEPT_BYTES = 384 * 2**20  # of all a campaign's cubes
LEAST_REACH = 3  # novelty looks this far in every run

UNREAD, EMPTY, FILLED = range(3)

log = logging.getLogger(__name__)


class Surroundings:
    """The stored values of the pixels within `reach` of a cube's labels."""

    def __init__(self, labels: Samples, room: float) -> None:
        self.labels, self.room, self.reach = labels, room, -1
        self.places, self.values = np.empty(0, np.int64), np.empty((0, 0), np.float32)

    def widen(self, cube: Cube, reach: int) -> None:
        from scipy.ndimage import maximum_filter

        self.reach, labelled = reach, np.zeros(cube.shape[:2], bool)
        labelled[self.labels.rows, self.labels.cols] = True
        near = maximum_filter(labelled, 2 * reach + 1)
        if 4 * cube.bands * np.count_nonzero(near) <= self.room:
            places = np.flatnonzero(near)
            values = np.empty((len(places), cube.bands), np.float32)
            for rows, cols in windows(cube, near):
                down, across = np.nonzero(near[rows, cols])
                own = np.ravel_multi_index((down + rows.start, across + cols.start), near.shape)
                values[places.searchsorted(own)] = _read(cube, down + rows.start, across + cols.start)
            self.places, self.values = places, values

    def take(self, places: np.ndarray) -> np.ndarray | None:
        """None unless it has them all."""
        found = self.places.searchsorted(places)
        is_kept = found.max() < len(self.places) and (self.places[found] == places).all()
        return self.values[found] if is_kept else None


_KEPT = WeakKeyDictionary[Cube, Surroundings]()


def keep_surroundings(cubes: Sequence[Cube], labelled: Samples) -> None:
    """In place of any other campaign's. Small cubes and arrays are in memory as they are."""
    for other in set(_KEPT) - set(cubes):
        del _KEPT[other]
    for image, members in labelled.by_image():
        if (cube := cubes[image]).files and np.prod(cube.shape) > TILE_VALUES and cube.is_computed:
            _KEPT.setdefault(cube, Surroundings(labelled[members], KEPT_BYTES * len(members) / len(labelled)))


def stored_pixels(cube: Cube, rows: np.ndarray, cols: np.ndarray, reach: int = 0) -> np.ndarray:
    """pixels x bands, for some pixels of one window that lie within `reach` of labels."""
    if kept := _KEPT.get(cube):
        if kept.reach < reach:
            kept.widen(cube, max(reach, LEAST_REACH))
        if (values := kept.take(np.ravel_multi_index((rows, cols), cube.shape[:2]))) is not None:
            return values
    return _read(cube, rows, cols)


def _read(cube: Cube, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    down, across = (slice(int(places.min()), int(places.max()) + 1) for places in (rows, cols))
    pixels = rows - down.start, cols - across.start
    if isinstance(cube.stored, Cleaned):
        return cube.stored.some(down, across, pixels)
    return cube.stored(down, across)[pixels]


def by_window(cubes: Sequence[Cube], samples: Samples) -> Iterator[tuple[Cube, tuple[slice, slice], np.ndarray]]:
    """Each window that has samples, with their numbers."""
    for image, members in samples.by_image():
        cube, members = cubes[image], members[np.argsort(samples.rows[members], kind="stable")]
        own = samples[members]
        for rows, cols in windows(cube, own.mask(cube.shape, image)):
            inside = np.arange(*np.searchsorted(own.rows, [rows.start, rows.stop]))
            yield cube, (rows, cols), members[inside[(own.cols[inside] >= cols.start) & (own.cols[inside] < cols.stop)]]


def stored_at(cubes: Sequence[Cube], samples: Samples) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Window by window, the numbers of the samples that lie in it and their stored spectra."""
    for cube, _, members in by_window(cubes, samples):
        yield members, stored_pixels(cube, samples.rows[members], samples.cols[members])


def spectra_at(cubes: Sequence[Cube], samples: Samples) -> np.ndarray:
    """samples x bands."""
    spectra = np.empty((len(samples), cubes[0].bands), np.float32)
    for members, stored in stored_at(cubes, samples):
        spectra[members] = cubes[samples.images[members[0]]].decode(stored)
    return spectra


class DataFilter:
    """Drops the samples at which a `used` band has no data. It reads each pixel once, however often it is asked."""

    def __init__(self, cubes: Sequence[Cube], used: np.ndarray) -> None:
        self.cubes, self.used = cubes, used
        self.known: dict[int, np.ndarray] = {}

    def __call__(self, samples: Samples) -> Samples:
        kept = np.zeros(len(samples), bool)
        for image, members in samples.by_image():
            cube, own = self.cubes[image], samples[members]
            known = self.known.setdefault(image, np.full(cube.shape[:2], UNREAD, np.int8))
            unread = own[known[own.rows, own.cols] == UNREAD]
            for some, stored in stored_at(self.cubes, unread):
                has_data = np.isfinite(cube.decode(stored)).all(-1, where=self.used)
                known[unread.rows[some], unread.cols[some]] = np.where(has_data, FILLED, EMPTY)
            kept[members] = known[own.rows, own.cols] == FILLED
        return samples[kept]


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
