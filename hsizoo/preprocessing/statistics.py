"""What a cube's values are like, judged from a sample of its pixels where reading all of them would take too long."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hsizoo.data.cube import Cube
from hsizoo.hashing import digest
from hsizoo.preprocessing.radiometry import Radiometry
from hsizoo.recognition.spectra import MOST_CHECKSUMS, checksums_of

MAX_VALUES = 2**24  # a scene with more values than this is sampled
QUICK_VALUES = 2**19
STRIP = 4  # rows
ENOUGH_PIXELS = 2048  # with data; if the strips hold fewer, the rest of the cube is searched

OUTLIER_RANGES = 8  # a value is an outlier if it lies so many times a band's usual range beyond that range


class Strips(NamedTuple):
    stored: np.ndarray  # strips x rows x cols x bands, as the file holds them
    adjacent: bool  # whether its columns lie side by side in the cube
    whole: bool  # whether it is the whole cube


def even_strips(cube: Cube, quick: bool = False) -> Strips:
    """A small cube whole, or evenly spaced strips of a large one."""
    rows, cols, bands = cube.shape
    if rows * cols * bands <= MAX_VALUES:
        return Strips(cube.stored(slice(0, rows), slice(0, cols))[None], adjacent=True, whole=True)
    # Strips rather than single rows, since a compressed file decodes many rows to give one.
    count, height = max(min(rows, 32 if quick else 128) // STRIP, 1), min(rows, STRIP)
    step = math.ceil(count * height * cols * bands / MAX_VALUES)
    tops = ((np.arange(count) + 0.5) * (rows - height) / count).astype(int).tolist()
    parts = [cube.stored(slice(top, top + height), slice(0, cols))[:, ::step].copy() for top in tops]
    return Strips(np.stack(parts), adjacent=step == 1, whole=False)


def with_enough_data(cube: Cube, strips: Strips) -> Strips:
    """The `strips` as they are or, if they hold little but nodata or fill, columns with data from all over the cube."""
    if strips.whole:
        return strips
    flags = _changes(cube, strips.stored)
    if flags.sum() >= min(ENOUGH_PIXELS, flags.size / 4):
        return strips
    (rows, cols, _), height = cube.shape, strips.stored.shape[1]
    found, step = [], 1
    for top in range(0, rows, height):
        start = min(top, rows - height)
        strip = cube.stored(slice(start, start + height), slice(0, cols))
        found.append(strip[:, np.flatnonzero(_changes(cube, strip).any(0))[top // height % step :: step]])
        if sum(part.size for part in found) > MAX_VALUES:
            found, step = [np.concatenate(found, 1)[:, ::2].copy()], 2 * step
    fill = strips.stored[0, :, :64]  # so that it can still be told what it is
    return Strips(np.concatenate([fill, *found], 1)[None], adjacent=False, whole=False)


def some_pixels(cube: Cube, strips: Strips | None = None) -> np.ndarray:
    """The decoded values of a few thousand pixels, at random. Most of them hold data, if the `strips` have any."""
    stored = (strips or with_enough_data(cube, even_strips(cube, quick=True))).stored
    count, rng = max(QUICK_VALUES // cube.bands, 1024), np.random.default_rng(0)
    if (total := math.prod(stored.shape[:3])) <= 2 * count:
        return cube.decode(stored).reshape(-1, cube.bands)
    few = stored[np.unravel_index(np.sort(rng.choice(total, count, replace=False)), stored.shape[:3])]
    if _changes(cube, few).mean() < 0.5:
        places = rng.permutation(np.flatnonzero(_changes(cube, stored)))[:count]
        few = np.concatenate([few[::8], stored[np.unravel_index(places, stored.shape[:3])]])
    return cube.decode(few)


def _changes(cube: Cube, stored: np.ndarray) -> np.ndarray:
    """Which pixels differ from the one before them. Nodata and fill repeat themselves, and measurements do not."""
    good = np.setdiff1d(np.arange(cube.bands), cube.bad_bands)
    values = np.nan_to_num(stored[..., good[:: len(good) // 8 + 1]], copy=False)
    listed = values.reshape(-1, values.shape[-1])
    return (listed != np.roll(listed, 1, 0)).any(1).reshape(stored.shape[:-1])


@dataclass(frozen=True, eq=False)
class CubeSample:
    spectra: np.ndarray  # pixels x bands, finite in the present bands
    present: np.ndarray  # for each band, whether it holds data
    digest: str  # tells scenes apart, whatever their file format and nodata setting; empty in a quick sample
    whole: bool  # whether every pixel was looked at
    neighbours: np.ndarray  # 2 x pairs: the numbers of spectra that touch on the ground

    @classmethod
    def of(cls, cube: Cube, quick: bool = False) -> Self:
        """Read every pixel of a small cube, or strips of a large one. A `quick` sample has a few thousand pixels."""
        if quick:
            return cls.of_pixels(some_pixels(cube))
        even = even_strips(cube)
        strips = with_enough_data(cube, even)
        spectra = cube.decode(strips.stored).reshape(-1, cube.bands)
        present, kept = _with_data(spectra)
        neighbours = _neighbours(kept.reshape(strips.stored.shape[:3]), across=strips.adjacent)
        return cls(spectra[kept], present, _digest(cube, even, strips), strips.whole, neighbours)

    @classmethod
    def of_pixels(cls, pixels: np.ndarray) -> Self:
        """A quick sample of these pixels x bands values."""
        present, kept = _with_data(pixels)
        return cls(pixels[kept], present, "", False, np.empty((2, 0), int))

    @cached_property
    def limits(self) -> np.ndarray:
        """2 x bands: the least and the greatest value."""
        return np.stack([self.spectra.min(0, initial=np.inf), self.spectra.max(0, initial=-np.inf)])

    @cached_property
    def used(self) -> np.ndarray:
        """The bands that can tell pixels apart."""
        return self.present & (self.limits[0] < self.limits[1])

    @property
    def magnitude(self) -> float:
        """A typical size of the values, which shows their unit. Zeros are often fill, so they do not count."""
        values = np.abs(self.spectra[:: len(self.spectra) // 1000 + 1, self.present])
        return float(np.median(values[values > 0])) if values.any() else 0.0

    @cached_property
    def radiometry(self) -> Radiometry | None:
        """Of the used bands."""
        return Radiometry.fit(self.spectra[:: len(self.spectra) // 2**13 + 1, self.used])

    @cached_property
    def checksums(self) -> np.ndarray:
        """The smallest of its spectra's, so that any crop holds its share of them."""
        return checksums_of(self.spectra.compress(self.used, 1))[:MOST_CHECKSUMS]

    @cached_property
    def usual(self) -> np.ndarray:
        """2 x bands: the range that holds 95% of the values."""
        few = np.sort(self.spectra[np.random.default_rng(0).permutation(len(self.spectra))[:2048]], 0)
        return few[[len(few) // 40, -1 - len(few) // 40]]

    def without_outliers(self, typical: Callable[[], np.ndarray]) -> Self:
        """The sample without the few pixels that would dominate its statistics, such as glints and saturated ones.

        If it has any, `typical` is asked for a spectrum of each class. Those count as usual, however rare they are.
        """
        if not self._is_outlier(self.limits, self.usual).any():
            return self
        kept = ~self._is_outlier(self.spectra, np.vstack([self.usual, typical()]))
        pairs = self.neighbours[:, kept[self.neighbours].all(0)]
        cleaned = replace(self, spectra=self.spectra[kept], neighbours=(kept.cumsum() - 1)[pairs])
        return cleaned if 0.5 < kept.mean() < 1 and (cleaned.used == self.used).all() else self

    def _is_outlier(self, spectra: np.ndarray, usual: np.ndarray) -> np.ndarray:
        low, high = usual.min(0), usual.max(0)
        # A band that is nearly constant has no range to go by.
        reach = np.where(self.used & (high > low), OUTLIER_RANGES * (high - low), np.inf)
        return ((spectra < low - reach) | (spectra > high + reach)).any(1)


def digest_of(cube: Cube) -> str:
    """The digest of `CubeSample.of(cube)`, without the work of decoding the sample."""
    even = even_strips(cube)
    return _digest(cube, even, with_enough_data(cube, even))


def _digest(cube: Cube, even: Strips, found: Strips) -> str:
    # Strips of nothing but nodata would give all such scenes of one size the same digest.
    is_blank = found is not even and not np.isfinite(cube.decode(even.stored)).any()
    with np.errstate(over="ignore"):
        return digest([repr(cube.shape), np.asarray((found if is_blank else even).stored, np.float32)])


def present_bands(finite: np.ndarray) -> np.ndarray:
    """A band with many more gaps than the others is given up, so that its gaps do not cost whole pixels."""
    counts = finite.sum(0)
    return counts > 0.9 * np.median(counts[counts > 0]) if counts.any() else counts > 0


def _with_data(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The present bands, and the pixels that are finite in all of them."""
    finite = np.isfinite(pixels)
    present = present_bands(finite)
    return present, finite[:, present].all(1) & present.any()


def _neighbours(kept: np.ndarray, across: bool) -> np.ndarray:
    """Pairs of `kept` (strips, rows, cols) pixels, one above the other or, if `across`, also side by side."""
    numbers = np.where(kept, kept.cumsum().reshape(kept.shape) - 1, -1)
    sides = [(numbers[:, :-1], numbers[:, 1:]), (numbers[..., :-1], numbers[..., 1:])][: 1 + across]
    pairs = np.concatenate([np.stack(side).reshape(2, -1) for side in sides], axis=1)
    return pairs[:, (pairs >= 0).all(0)]


def pool(samples: Iterable[CubeSample], count: int) -> CubeSample:
    """`count` samples of cubes with the same bands, each thinned as it arrives. One alone stays as it is."""
    rng = np.random.default_rng(0)
    parts = [each if count == 1 else _thinned(each, MAX_VALUES // count, rng) for each in samples]
    if count == 1:
        return parts[0]
    filled = [part for part in parts if len(part.spectra)] or parts
    starts = np.cumsum([0, *(len(part.spectra) for part in filled)])
    return replace(
        parts[0],
        spectra=np.concatenate([part.spectra for part in filled]),
        present=np.all([part.present for part in filled], axis=0),
        digest=digest(part.digest for part in parts),
        whole=all(part.whole for part in parts),
        neighbours=np.hstack([part.neighbours + start for part, start in zip(filled, starts, strict=False)]),
    )


def _thinned(sample: CubeSample, values: int, rng: np.random.Generator) -> CubeSample:
    """Pixels are kept in pairs of neighbours, from which a model may estimate the noise."""
    pixels = max(values // sample.spectra.shape[1], 2)
    if len(sample.spectra) <= pixels:
        return sample
    pairs = sample.neighbours[:, rng.permutation(sample.neighbours.shape[1])[: pixels // 2]]
    kept = np.unique(pairs) if pairs.size else np.sort(rng.permutation(len(sample.spectra))[:pixels])
    return replace(sample, spectra=sample.spectra[kept], neighbours=np.searchsorted(kept, pairs))
