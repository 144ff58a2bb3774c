"""Labelled pixels, from one image or from several."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hsizoo.data.labels import UNLABELLED
from hsizoo.data.mosaics import Mosaics, components

_COLUMNS = "rows", "cols", "targets", "images", "groups"
_FAR = 2**32  # pixels; no raster is as large, so images that are set this far apart never come near each other


@dataclass(frozen=True, eq=False)
class Samples:
    """Which image each sample comes from, where it lies in that image, its group and its target.

    A list of bare spectra is held as an image of one row. Its samples are not `located`: their columns only say
    where they stand in the list, so they have no neighbours.
    """

    rows: np.ndarray
    cols: np.ndarray
    targets: np.ndarray  # positions in the legend
    images: np.ndarray  # counted from 0
    groups: np.ndarray  # equal for the samples of one polygon, region, image or specimen
    located: bool = True
    mosaics: Mosaics | None = None  # set where some of the images overlap or adjoin

    @classmethod
    def at(cls, rows: np.ndarray, cols: np.ndarray, targets: np.ndarray) -> Self:
        """Pixels of one image, each in a group of its own."""
        return cls(rows, cols, targets, np.zeros(len(rows), np.int64), np.arange(len(rows)))

    @classmethod
    def of(cls, index: np.ndarray) -> Self:
        """The labelled pixels of a raster of legend positions, row by row. A group is a connected region of a class."""
        rows, cols = np.nonzero(index != UNLABELLED)
        pixels = cls.at(rows, cols, index[rows, cols].astype(np.int64))
        return replace(pixels, groups=pixels.regions())

    @classmethod
    def of_spectra(cls, targets: np.ndarray) -> Self:
        """A list of spectra without positions."""
        return replace(cls.at(np.zeros(len(targets), np.int64), np.arange(len(targets)), targets), located=False)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns: Any = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS}
        mosaics = next((part.mosaics for part in parts if part.mosaics), None)
        return replace(parts[0], **columns, located=all(part.located for part in parts), mosaics=mosaics)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Any) -> Self:
        return replace(self, **{name: getattr(self, name)[which] for name in _COLUMNS})

    def __add__(self, other: Self) -> Self:
        return self.joined([self, other])

    @property
    def independent(self) -> float:
        """How many independent samples these are worth: more than their groups, and fewer than their number."""
        return math.sqrt(len(np.unique(self.groups)) * len(self))

    @property
    def table(self) -> np.ndarray:
        """3 x samples: rows, columns and targets."""
        return np.stack([self.rows, self.cols, self.targets])

    def mask(self, shape: tuple[int, ...], image: int = 0) -> np.ndarray:
        """Which pixels of one image are samples."""
        mask, inside = np.zeros(shape[:2], bool), self.images == image
        mask[self.rows[inside], self.cols[inside]] = True
        return mask

    def by_image(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each image that has samples, with their ascending positions in this list."""
        order = np.argsort(self.images, kind="stable")
        images, starts = np.unique(self.images[order], return_index=True)
        return zip(images.tolist(), np.split(order, starts[1:]), strict=False)

    def in_mosaics(self) -> Self:
        """The samples as if images that overlap or adjoin were one mosaic."""
        if self.mosaics is None:
            return self
        sites, rows, cols = self.mosaics.place(self.images, self.rows, self.cols)
        return replace(self, images=sites, rows=rows, cols=cols, mosaics=None)

    def places(self) -> np.ndarray:
        """A number for each sample, which is equal for samples at the same location."""
        return _flattened(self.in_mosaics())[0]

    def regions(self) -> np.ndarray:
        """Number the regions of samples that share a class and touch on the ground, at a side or a corner."""
        places, stride = _flattened(self.in_mosaics())
        classes = self.targets.max(initial=0) + 1
        cells, cell_of = np.unique(places * classes + self.targets, return_inverse=True)
        pairs = []
        for offset in np.array([1, stride - 1, stride, stride + 1]) * classes:
            found = np.searchsorted(cells, cells + offset).clip(max=len(cells) - 1)
            touching = np.flatnonzero(cells[found] == cells + offset)
            pairs.append([touching, found[touching]])
        return components(len(cells), *np.concatenate(pairs, axis=1))[cell_of]

    def among(self, other: Self) -> np.ndarray:
        """For each sample, whether `other` has the very same pixel of the same image."""
        places = _flattened(self + other)[0]
        return np.isin(places[: len(self)], places[len(self) :])

    def near(self, other: Self, radius: int) -> np.ndarray:
        """For each sample, whether one of `other` is at most `radius` rows and columns away.

        That may be in its own image, or at the same location in another.
        """
        reach = radius if self.located and other.located else 0
        found = _within(self, other, reach)
        if self.mosaics and other.mosaics:
            found[~found] = _within(self[~found].in_mosaics(), other.in_mosaics(), reach)
        return found

    def nearest(self, other: Self) -> Self:
        """For each sample, the closest one of `other`: from its own image or mosaic, if `other` has any there."""
        pair = (self.in_mosaics(), other.in_mosaics()) if self.mosaics and other.mosaics else (self, other)
        return other[_query(*pair)[1]]


def _within(ours: Samples, theirs: Samples, reach: int) -> np.ndarray:
    if reach:
        return np.isfinite(_query(ours, theirs, p=np.inf, distance_upper_bound=reach + 0.5)[0])
    return ours.among(theirs)


def _query(ours: Samples, theirs: Samples, **options: float) -> tuple[np.ndarray, np.ndarray]:
    from scipy.spatial import KDTree

    asked, known = (np.stack([each.rows + _FAR * each.images, each.cols], 1) for each in (ours, theirs))
    return KDTree(known, balanced_tree=False).query(asked, **options)


def _flattened(samples: Samples) -> tuple[np.ndarray, int]:
    """Positions as one number each, and the step from one row to the next."""
    rows, cols = (values - values.min(initial=0) for values in (samples.rows, samples.cols))
    # The spare row and column keep an end from touching the start of the next row or image.
    height, stride = int(rows.max(initial=0)) + 2, int(cols.max(initial=0)) + 2
    return (samples.images * height + rows) * stride + cols, stride
