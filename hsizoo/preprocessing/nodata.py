"""Values that are no measurements, though the file does not say so, and pixels that lack a few bands."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hsizoo.data.cube import Cube
from hsizoo.preprocessing.statistics import CubeSample, present_bands, some_pixels

log = logging.getLogger(__name__)

ALWAYS_FILL = (-9999, -32767, -32768)  # stored values that no sensor measures
OFTEN_FILL = (0, -1, -99, -999, 255, 4095, 9999, 16383, 32767, 65535)  # or saturation, where they stand apart
FEWEST_BANDS = 8  # with fewer, a spectrum may be flat by chance, and a band's neighbours say little about it
FEWEST_PIXELS, FEWEST_REPEATS = 256, 8  # from which a fill can be inferred
FILLED_SHARE = 0.1  # of a pixel's bands, at most, are interpolated
SPIKE, IMPOSSIBLE = 100, 10_000  # times the cube's bright values: in a few bands of a pixel, and in any number


def screened(cube: Cube) -> tuple[Cube, CubeSample]:
    """The cube with NaN for undeclared fill and with small gaps in its spectra closed, and a quick sample of it."""
    pixels = some_pixels(cube)
    detector = NodataDetector.of(cube, pixels)
    for finding in detector.findings(pixels):
        log.warning(finding)

    read = Cleaned(cube, detector)
    absent = tuple(np.flatnonzero(~detector.present).tolist())
    clean = replace(cube, stored=read, nodata=None, packing=None, bad_bands=absent, scale_factor=1, is_computed=True)
    return clean, CubeSample.of_pixels(detector.clean(pixels))


@dataclass(frozen=True, eq=False)
class NodataDetector:
    """Finds undeclared fill and spikes. It is fitted once for a cube, and then treats each pixel by itself.

    So all tiles of the cube agree.
    """

    fills: dict[float, np.ndarray]  # for a stored value, what it decodes to in each band where it is fill, else NaN
    fill_spectrum: np.ndarray | None  # one that stands for no data as a whole
    flat_is_fill: bool  # whether a pixel with the same value in all bands has no data
    bright: float  # the size of the cube's larger values
    present: np.ndarray  # the bands that hold data
    centres: np.ndarray  # their wavelengths, or numbers

    @classmethod
    def of(cls, cube: Cube, pixels: np.ndarray) -> Self:
        """`pixels` are a decoded sample of the cube."""
        good = ~np.isin(np.arange(cube.bands), cube.bad_bands)
        stored = np.array([*ALWAYS_FILL, *OFTEN_FILL], np.float32)
        decoded = dict(zip(stored.tolist(), cube.decode(stored[:, None].repeat(cube.bands, 1)), strict=True))
        # A cube of nothing but flat spectra has been made up, unless they are all one.
        low, high = np.fmin.reduce(pixels, 1), np.fmax.reduce(pixels, 1)
        made_up = not (low < high).any() and len(np.unique(low)) > 1 + np.isnan(low).any()
        centres = np.array(cube.wavelengths or range(cube.bands), float)
        fills = {float(value): decoded[value] for value in ALWAYS_FILL}
        detector = cls(fills, None, good.sum() >= FEWEST_BANDS and not made_up, np.inf, good, centres)

        measured = detector._without_fill(pixels)
        detector = replace(detector, fill_spectrum=_repeated_spectrum(measured))
        measured = detector._without_fill(measured)
        extremes = np.stack([np.fmin.reduce(measured, initial=np.inf), np.fmax.reduce(measured, initial=-np.inf)])
        found = {value: _isolated(measured, extremes, decoded[value]) for value in OFTEN_FILL}
        detector = replace(detector, fills=fills | {key: row for key, row in found.items() if np.isfinite(row).any()})
        measured = detector._without_fill(measured)
        finite = np.isfinite(measured)
        if not finite.any():
            return detector
        few = np.sort(np.nan_to_num(np.abs(measured[:: len(measured) // 200 + 1, finite.any(0)])), 0)
        bright = np.quantile(few[-1 - len(few) // 20], 0.8)
        return replace(detector, bright=float(bright) or np.inf, present=present_bands(finite))

    def is_fill(self, pixels: np.ndarray) -> np.ndarray:
        """For each of the pixels x bands values."""
        flags = np.zeros(pixels.shape, bool)
        for row in self.fills.values():
            flags |= pixels == row
        if self.flat_is_fill:
            flags[_is_flat(pixels[:, self.present])] = True
        if self.fill_spectrum is not None:
            flags[((pixels == self.fill_spectrum) | np.isnan(pixels)).all(1)] = True
        return flags & ~np.isnan(pixels)

    def describe_fill(self, pixels: np.ndarray) -> str | None:
        """The fill that these pixels show, as the file stores it where that is known."""
        flags = self.is_fill(pixels)
        if not flags.any():
            return None
        named = [f"{value:g}" for value, row in self.fills.items() if (pixels == row).any()]
        for row in self.fills.values():
            flags &= pixels != row
        others = np.unique(pixels[flags])
        if len(others) > 3:
            return " and ".join([*named, "a repeated or flat spectrum"])
        return " and ".join([*named, *(f"{value:g}" for value in others)])

    def findings(self, pixels: np.ndarray) -> list[str]:
        """What `clean` does to these pixels, for the user."""
        pixels = pixels[self._candidates(pixels)]
        found, measured = [], self._without_fill(pixels)[:, self.present]
        if fill := self.describe_fill(pixels):
            found.append(f"Taking {fill} as nodata: the cube does not declare it, but it looks like fill.")
        if self._is_spike(measured).any():
            found.append("Some values lie far beyond all the others, and are taken as missing.")
        missing = np.isnan(measured).sum(1)
        if ((missing > 0) & (missing <= self._most_filled)).any():
            found.append("Some pixels lack a few bands, which are interpolated from the neighbouring bands.")
        return found

    def clean(self, values: np.ndarray) -> np.ndarray:
        """Decoded `values` (..., bands), which may be changed in place. The bands that are not present are NaN."""
        pixels = values.reshape(-1, values.shape[-1])
        candidates = self._candidates(pixels)
        for start in range(0, len(candidates), 2**14):
            which = candidates[start : start + 2**14]
            own = pixels[which]
            own[self.is_fill(own)] = np.nan
            own = own[:, self.present]
            own[self._is_spike(own)] = np.nan
            pixels[np.ix_(which, self.present)] = self._interpolated(own)
        pixels[:, ~self.present] = np.nan
        return pixels.reshape(values.shape)

    def _candidates(self, pixels: np.ndarray) -> np.ndarray:
        """The numbers of the pixels that may need cleaning. Two passes over the values clear a clean tile."""
        bands = np.flatnonzero(self.present)
        first, middle, last = (pixels[:, band] for band in bands[[0, len(bands) // 2, -1]])
        flags = (first == last) & (first == middle)
        if self.fill_spectrum is not None:
            flags |= middle == self.fill_spectrum[bands[len(bands) // 2]]
        own = pixels if self.present.all() else pixels.compress(self.present, 1)
        low, high = own.min(initial=np.inf), own.max(initial=-np.inf)
        if not max(-low, high) <= SPIKE * self.bright:  # also if any is NaN
            flags |= ~(np.abs(own) <= SPIKE * self.bright).all(1)
        for row in self.fills.values():
            if not ((row[bands] < low) | (row[bands] > high) | np.isnan(row[bands])).all():
                flags |= (own == row[bands]).any(1)
        return np.flatnonzero(flags & ~np.isnan(own).all(1) if np.isnan(low) else flags)

    def _without_fill(self, pixels: np.ndarray) -> np.ndarray:
        """Without the pixels that are all fill or nodata, and with NaN for any other fill."""
        if not len(self._candidates(pixels)) and not np.isnan(pixels[:, self.present.argmax()]).any():
            return pixels
        values = np.where(self.is_fill(pixels), np.float32(np.nan), pixels)
        return values[~np.isnan(values).all(1)]

    def _is_spike(self, pixels: np.ndarray) -> np.ndarray:
        sizes = np.abs(pixels)
        flags = sizes > SPIKE * self.bright
        # A small bright object on a black background is large in most of its bands, and a spike in few.
        flags &= (flags.sum(1, keepdims=True) <= self._most_filled) | (sizes > IMPOSSIBLE * self.bright)
        return flags

    @property
    def _most_filled(self) -> int:
        bands = self.present.sum()
        return math.ceil(FILLED_SHARE * bands) if bands >= FEWEST_BANDS else 0

    def _interpolated(self, pixels: np.ndarray) -> np.ndarray:
        """Linearly between the nearest bands on either side. A pixel that lacks too many loses all of them."""
        order = self.centres[self.present].argsort(kind="stable")
        centres, missing = self.centres[self.present][order], np.isnan(pixels).sum(1)
        pixels[missing > self._most_filled] = np.nan
        which = np.ix_((missing > 0) & (missing <= self._most_filled), order)
        values = pixels[which]
        gaps, numbers = np.isnan(values), np.arange(len(order), dtype=np.int32)
        rows, bands = np.nonzero(gaps)
        before = np.maximum.accumulate(np.where(gaps, -1, numbers), 1)[rows, bands]
        after = np.minimum.accumulate(np.where(gaps, len(order), numbers)[:, ::-1], 1)[:, ::-1][rows, bands]
        before, after = np.where(before < 0, after, before), np.where(after == len(order), before, after)
        span = centres[after] - centres[before]
        share = (centres[bands] - centres[before]) / np.where(span > 0, span, np.inf)
        values[rows, bands] = values[rows, before] * (1 - share) + values[rows, after] * share
        pixels[which] = values
        return pixels


@dataclass(frozen=True, eq=False)
class Cleaned:
    """Reads the windows of a screened cube."""

    source: Cube
    detector: NodataDetector

    def __call__(self, rows: slice, cols: slice) -> np.ndarray:
        return self.detector.clean(self.source.read(rows, cols))

    def some(self, rows: slice, cols: slice, pixels: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """Some `pixels` of a window, without the work of cleaning the others."""
        return self.detector.clean(self.source.decode(self.source.stored(rows, cols)[pixels]))


def _is_flat(pixels: np.ndarray) -> np.ndarray:
    return np.fmin.reduce(pixels, 1) == np.fmax.reduce(pixels, 1)


def _repeated_spectrum(pixels: np.ndarray) -> np.ndarray | None:
    """The commonest spectrum, if the others seldom repeat and it lies beyond them in most bands.

    That is what a fill looks like once each band has had its own gain.
    """
    some = pixels[:, :: pixels.shape[1] // 32 + 1]
    sums = np.nansum(some * np.sqrt(np.arange(some.shape[1]) + 2), 1)  # equal only for equal spectra
    values, counts = np.unique(sums, return_counts=True)
    if len(values) < FEWEST_PIXELS / 4 or counts.max() < max(FEWEST_REPEATS, 4 * np.sort(counts)[-8]):
        return None
    same = sums == values[counts.argmax()]
    spectrum, others = pixels[same.argmax()], pixels[~same]
    beyond = (spectrum < np.fmin.reduce(others)) | (spectrum > np.fmax.reduce(others))
    return spectrum.copy() if beyond.sum() > np.isfinite(spectrum).sum() / 2 else None


def _isolated(pixels: np.ndarray, extremes: np.ndarray, value: np.ndarray) -> np.ndarray:
    """`value` (bands) where it is a band's repeated extreme and the band's other values keep well clear of it.

    A dark band that is clipped at 0 comes right up to it.
    """
    found = np.full(len(value), np.nan, np.float32)
    bands = np.flatnonzero((extremes == value).any(0) & (len(pixels) >= FEWEST_PIXELS))
    for band in bands:
        distances = np.sort(np.abs(pixels[:, band] - value[band]))
        others = distances[distances > 0]
        steps = np.diff(np.unique(others))
        if len(steps) >= FEWEST_REPEATS:
            is_apart = others[0] > max(others[len(others) // 10] - others[0], 4 * steps.min())
            found[band] = value[band] if is_apart else np.nan
    return found if (pixels[:, bands] == found[bands]).sum() >= FEWEST_REPEATS else np.full_like(found, np.nan)
