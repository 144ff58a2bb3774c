"""A set of labelled pixels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hsizoo.data.scene import UNLABELLED


@dataclass(frozen=True, eq=False)
class Pixels:
    rows: np.ndarray
    cols: np.ndarray
    targets: np.ndarray  # positions in the legend

    @classmethod
    def of(cls, index: np.ndarray) -> Self:
        """The labelled pixels of a raster of legend positions, row by row."""
        rows, cols = np.nonzero(index != UNLABELLED)
        return cls(rows, cols, index[rows, cols].astype(np.int64))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Any) -> Self:
        return type(self)(self.rows[which], self.cols[which], self.targets[which])

    def __add__(self, other: Self) -> Self:
        return type(self)(*np.concatenate([self.table, other.table], axis=1))

    @property
    def table(self) -> np.ndarray:
        """3 x pixels: rows, columns and targets."""
        return np.stack([self.rows, self.cols, self.targets])

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        mask = np.zeros(shape[:2], bool)
        mask[self.rows, self.cols] = True
        return mask

    def near(self, other: Self, radius: int) -> np.ndarray:
        """For each pixel, whether one of `other` is at most `radius` rows and `radius` columns away."""
        return np.isfinite(self._query(other, p=np.inf, distance_upper_bound=radius + 0.5)[0])

    def nearest(self, other: Self) -> Self:
        """For each pixel, the closest one of `other`."""
        return other[self._query(other)[1]]

    def _query(self, other: Self, **options: float) -> tuple[np.ndarray, np.ndarray]:
        from scipy.spatial import KDTree

        return KDTree(other.table[:2].T, balanced_tree=False).query(self.table[:2].T, **options)
