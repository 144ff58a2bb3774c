"""A minimum mapping unit: each region of too few pixels joins the class with which it shares its longest border.

A region is the pixels of one class that are connected by their sides. All regions choose at once, in rounds, and a
choice depends only on regions nearby. So a map can be sieved window by window, with the same result as in one piece.
GDAL's sieve keeps every region of the map in memory, and leaves small ones where no large one is near.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from hsizoo.data.cube import Grid
from hsizoo.io.write.scratch import ScratchRaster

WINDOW = 1024
FIRST_MARGIN = 32


def sieve_map(scratch: ScratchRaster, spare: ScratchRaster, grid: Grid, nodata: float, least: int) -> None:
    """Sieve the map in `scratch`. `spare` is as large, and holds each round's result until the round is over."""
    starts = product(range(0, grid.rows, WINDOW), range(0, grid.cols, WINDOW))
    windows = [(slice(top, top + WINDOW), slice(left, left + WINDOW)) for top, left in starts]
    while windows:
        unfinished = []
        for rows, cols in windows:
            if (values := _window_after_round(scratch, grid, rows, cols, nodata, least)) is not None:
                spare.write(rows, cols, values)
                unfinished.append((rows, cols))
        for window in unfinished:
            scratch.write(*window, spare.read(*window))
        windows = unfinished


def _window_after_round(
    scratch: ScratchRaster, grid: Grid, rows: slice, cols: slice, nodata: float, least: int
) -> np.ndarray | None:
    """None if no region of the window will ever change. The margin grows until nothing beyond it can matter."""
    margin = FIRST_MARGIN
    while True:
        top, left, bottom, right = rows.start - margin, cols.start - margin, rows.stop + margin, cols.stop + margin
        top, left = max(top, 0), max(left, 0)
        regions = Regions.of(scratch.read(slice(top, bottom), slice(left, right))[..., 0], nodata)
        image = regions.image
        core = image[rows.start - top : rows.stop - top, cols.start - left : cols.stop - left]
        small = (regions.sizes < least) & (regions.values != nodata)

        # A region that the margin cuts may be larger than it looks. That reaches the choices of regions two away.
        doubtful = np.zeros_like(small)
        is_cut = top > 0, bottom < grid.rows, left > 0, right < grid.cols
        for edge, cut in zip((image[0], image[-1], image[:, 0], image[:, -1]), is_cut, strict=True):
            doubtful[edge] |= cut & small[edge]
        for _ in range(2):
            doubtful |= small & regions.touch(doubtful)
        if not doubtful[core].any():
            has_neighbours = regions.touch(np.ones_like(small))
            return regions.after_round(small)[core] if (small & has_neighbours)[core].any() else None
        margin *= 2


@dataclass(frozen=True, eq=False)
class Regions:
    image: np.ndarray  # each pixel's region
    values: np.ndarray  # each region's class
    sizes: np.ndarray
    # For each side of a pixel that parts two regions with data, and in both directions:
    here: np.ndarray
    there: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, nodata: float) -> Self:
        """Runs of equal pixels in a row are joined with the equal runs that they touch in the next."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        starts = np.ones(values.shape, bool)
        starts[:, 1:] = values[:, 1:] != values[:, :-1]
        runs = starts.cumsum(dtype=np.int32).reshape(values.shape) - 1
        alike = values[1:] == values[:-1]
        joined = alike & (starts[1:] | starts[:-1])
        links = np.ones(joined.sum(), bool), (runs[:-1][joined], runs[1:][joined])
        count, of_run = connected_components(coo_array(links, shape=(runs[-1, -1] + 1,) * 2), directed=False)
        image, classes = of_run[runs], np.empty(count, values.dtype)
        classes[of_run] = values[starts]
        before = np.concatenate([image[:, :-1][starts[:, 1:]], image[:-1][~alike]])
        after = np.concatenate([image[:, 1:][starts[:, 1:]], image[1:][~alike]])
        on_data = (classes[before] != nodata) & (classes[after] != nodata)
        before, after = before[on_data], after[on_data]
        return cls(image, classes, np.bincount(image.ravel()), np.r_[before, after], np.r_[after, before])

    def touch(self, others: np.ndarray) -> np.ndarray:
        """Which regions have one of the `others` for a neighbour."""
        touching = np.zeros_like(others)
        touching[self.here[others[self.there]]] = True
        return touching

    def after_round(self, small: np.ndarray) -> np.ndarray:
        """Each region's new class.

        Small regions join only neighbours that stay as they are, so that no two swap classes and every round leaves
        fewer regions. A small region stays if it is larger than all of its neighbours. Ties go to the lower class.
        """
        classes, ranks = np.unique(self.values, return_inverse=True)
        here, there = self.here[small[self.here]], self.there[small[self.here]]
        strength = self.sizes * len(classes) - ranks
        moves = np.zeros_like(small)
        moves[here[strength[there] > strength[here]]] = True
        open_border = moves[here] & ~moves[there]
        pairs = here[open_border].astype(np.int64) * len(classes) + ranks[there[open_border]]
        pairs, lengths = np.unique(pairs, return_counts=True)
        regions, choices = np.divmod(pairs, len(classes))
        order = np.lexsort((-lengths, regions))
        regions, longest = np.unique(regions[order], return_index=True)
        values = self.values.copy()
        values[regions] = classes[choices[order][longest]]
        return values
