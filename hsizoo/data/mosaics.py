"""Where the images of a campaign lie relative to each other."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hsizoo.data.cube import Grid

REACH = 256  # pixels; images that lie further apart than this are unrelated
_IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
_POWERS = ((0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (0, 2))  # of the row and the column
_LATTICE = np.stack(np.meshgrid(np.linspace(0, 1, 5), np.linspace(0, 1, 5))).reshape(2, -1)
_NUDGE = 1e-3  # of a pixel, so that rounding errors cannot tip centres that lie on a cell's edge either way


@dataclass(frozen=True, eq=False)
class Mosaics:
    """Images that overlap or adjoin form one site, whose cells are the pixels of its coarsest image.

    A polynomial of the second degree takes each image's pixels to those cells. That is exact within one CRS, and
    good to a fraction of a pixel between two.
    """

    sites: np.ndarray  # for each image
    coefficients: np.ndarray  # 2 x terms x images

    @classmethod
    def of(cls, grids: Sequence[Grid], planes: Sequence[Hashable] | None = None) -> Self | None:
        """None if no two images are near each other. Those without a CRS are related only by equal `planes`."""
        if len(grids) < 2:
            return None
        frames = defaultdict[tuple[str | None, Hashable], list[int]](list)
        for image, grid in enumerate(grids):
            is_placed = grid.crs and grid.transform
            frames[(grid.crs, None) if is_placed else (None, image if planes is None else planes[image])].append(image)
        sites, pixel_sizes = _sites(grids, frames)
        if len(np.unique(sites)) == len(grids):
            return None
        coarsest = {sites[image]: grids[image] for image in np.argsort(-pixel_sizes.round(6), kind="stable")[::-1]}
        return cls(sites, np.stack([_fit(grid, coarsest[site]) for grid, site in zip(grids, sites, strict=True)], -1))

    def place(self, images: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, ...]:
        """The site of each pixel, and the row and column of the cell that holds its centre."""
        cells = np.full((2, len(images)), _NUDGE)
        for term, (down, across) in enumerate(_POWERS):
            cells += self.coefficients[:, term, images] * ((rows + 0.5) ** down * (cols + 0.5) ** across)
        return self.sites[images], *np.floor(cells).astype(np.int64)


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the connected parts of a graph of `count` nodes, whose edges join `first` to `second`."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1].astype(np.int64)


def _sites(
    grids: Sequence[Grid], frames: dict[tuple[str | None, Hashable], list[int]]
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's site and the size of its pixels."""
    from scipy.spatial import KDTree

    # The centre and a corner of each image, in metres from the centre of the Earth or in a space of their own.
    points = np.zeros((len(grids), 2, 4))
    for number, ((crs, _), images) in enumerate(frames.items(), 1):
        flat = np.hstack([_in_crs(grids[image], np.array([[0.5, 0], [0.5, 0]])) for image in images])
        in_space = _from_earth_centre(crs, flat) if crs else None
        if in_space is None:
            in_space = np.vstack([flat, np.zeros(flat.shape[1]), np.full(flat.shape[1], number * 1e9)])
        points[images, :, : len(in_space)] = in_space.T.reshape(len(images), 2, -1)
    diagonals = 2 * np.linalg.norm(points[:, 0] - points[:, 1], axis=1)
    pixel_sizes = diagonals / np.array([np.hypot(grid.rows, grid.cols) for grid in grids])
    # Many images of one footprint, as in a time series, are searched for once.
    discs, disc_of = np.unique(np.c_[points[:, 0], diagonals + REACH * pixel_sizes], axis=0, return_inverse=True)
    found = KDTree(discs[:, :4]).query_ball_point(discs[:, :4], discs[:, 4])
    owners = np.repeat(np.arange(len(discs)), [len(each) for each in found])
    return components(len(discs), owners, np.concatenate(found))[disc_of.ravel()], pixel_sizes


def _from_earth_centre(crs: str, points: np.ndarray) -> np.ndarray | None:
    from rasterio._err import CPLE_BaseError
    from rasterio.warp import transform

    try:
        in_space = np.array(transform(crs, "EPSG:4978", *points, np.zeros(points.shape[1])))
    except CPLE_BaseError:  # another planet
        return None
    return in_space if np.isfinite(in_space).all() else None


def _in_crs(grid: Grid, shares: np.ndarray) -> np.ndarray:
    """The x and y of points that are given as shares of the image's height and width."""
    pixels = np.stack([shares[1] * grid.cols, shares[0] * grid.rows, np.ones(shares.shape[1])])
    return np.reshape(grid.transform or _IDENTITY, (2, 3)) @ pixels


def _fit(grid: Grid, frame: Grid) -> np.ndarray:
    """The coefficients (2, terms) that give rows and columns of `frame` from those of `grid`."""
    from rasterio.warp import transform

    points = _in_crs(grid, _LATTICE)
    if grid.crs and frame.crs and grid.crs != frame.crs:
        points = np.array(transform(grid.crs, frame.crs, *points))
    affine = np.reshape(frame.transform or _IDENTITY, (2, 3))
    cells = np.linalg.solve(affine[:, :2], points - affine[:, 2:])[::-1]
    terms = np.stack([_LATTICE[0] ** down * _LATTICE[1] ** across for down, across in _POWERS], 1)
    sizes = [grid.rows**down * grid.cols**across for down, across in _POWERS]
    return np.linalg.lstsq(terms, cells.T, rcond=None)[0].T / sizes
