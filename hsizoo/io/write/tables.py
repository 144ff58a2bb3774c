"""Tables of a map: the area that each class covers, and the commonest class of each image."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from hsizoo.data.cube import Grid
from hsizoo.data.labels import Legend
from hsizoo.io.write.atomic import BeforePlacing
from hsizoo.io.write.coding import categories
from hsizoo.io.write.outputs import TABLES, check_target, replacing
from hsizoo.text import csv_text

HECTARE = 10_000  # square metres
_COLUMNS: list[object] = ["id", "name", "pixels", "share", "area_m2", "area_ha", "method"]
_TOLERANCE = 0.01  # by how much a projection may distort areas for its own metres to be used
_KNOTS = 129  # along each side. Between them, even a map of the whole globe is interpolated to 1 part in 10,000.


@dataclass(frozen=True, eq=False)
class PixelAreas:
    """Each pixel's square metres. They are measured on a lattice that spans the grid, and interpolated in between."""

    grid: Grid
    lattice: np.ndarray

    @classmethod
    def of(cls, grid: Grid) -> Self | None:
        """None if the grid has no place on Earth."""
        if grid.crs is None or grid.transform is None:
            return None
        from rasterio.crs import CRS

        crs = CRS.from_user_input(grid.crs)
        # Degrees are no lengths, and Mercator's metres are true on one parallel only.
        if crs.is_projected and crs.to_dict().get("proj") not in ("merc", "webmerc"):
            flat = abs(np.linalg.det(np.reshape(grid.transform, (2, 3))[:, :2])) * crs.linear_units_factor[1] ** 2
            true = _on_ellipsoid(grid, knots=5)
            if true is None or np.allclose(true, flat, rtol=_TOLERANCE, atol=0):
                return cls(grid, np.full((1, 1), flat))
        lattice = _on_ellipsoid(grid, _KNOTS)
        return None if lattice is None else cls(grid, lattice)

    @property
    def are_equal(self) -> bool:
        return self.lattice.size == 1

    def at(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        from scipy.ndimage import map_coordinates

        return map_coordinates(self.lattice, [self._knot(rows, 0), self._knot(cols, 1)], order=1, mode="nearest")

    def strip(self, rows: slice) -> np.ndarray:
        """As `at` for every pixel of some rows, and many times as fast."""
        down, across = np.arange(self.grid.rows)[rows], np.arange(self.grid.cols)
        knots = np.arange(self.lattice.shape[1])
        places = self._knot(across, 1)
        columns = np.transpose([np.interp(self._knot(down, 0), range(len(each)), each) for each in self.lattice.T])
        return np.stack([np.interp(places, knots, row) for row in columns])

    def _knot(self, pixels: np.ndarray, axis: int) -> np.ndarray:
        return pixels * (self.lattice.shape[axis] - 1) / max((self.grid.rows, self.grid.cols)[axis] - 1, 1)


def _on_ellipsoid(grid: Grid, knots: int) -> np.ndarray | None:
    """The cross product of the lines through a pixel's centre, in Earth-centred coordinates."""
    from rasterio._err import CPLE_BaseError
    from rasterio.warp import transform

    centres = np.meshgrid(*(np.linspace(0.5, size - 0.5, min(size, knots)) for size in (grid.cols, grid.rows)))
    edges = np.stack(centres, -1) + np.array([(-0.5, 0), (0.5, 0), (0, -0.5), (0, 0.5)])[:, None, None]
    affine = np.reshape(grid.transform or (), (2, 3))
    x, y = affine[:, :2] @ edges.reshape(-1, 2).T + affine[:, 2:]
    try:
        space = np.transpose(transform(grid.crs, "EPSG:4978", x, y, np.zeros_like(x)))
    except CPLE_BaseError:  # another planet, or latitudes beyond a pole
        return None
    if not np.isfinite(space).all():
        return None
    left, right, top, bottom = space.reshape(*edges.shape[:-1], 3)
    return np.linalg.norm(np.cross(right - left, bottom - top), axis=-1)


class Cover(NamedTuple):
    """How much of a map each class of its legend takes and, last, how much is unclassified."""

    pixels: list[int]
    square_metres: list[float | None]


class AreaCounter:
    """The pixels and the area that each value of a map covers, added up strip by strip."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.pixels: Counter[int] = Counter()
        self._square_metres: defaultdict[int, float] = defaultdict(float)

    @cached_property
    def pixel_areas(self) -> PixelAreas | None:
        return PixelAreas.of(self.grid)

    def add(self, rows: slice, values: np.ndarray, nodata: int) -> None:
        present, counts = np.unique(values, return_counts=True)
        self.pixels.update(dict(zip(present.tolist(), counts.tolist(), strict=True)))
        del self.pixels[nodata]
        if (areas := self.pixel_areas) is None:
            return
        if areas.are_equal:
            covered = counts * areas.lattice.item()
        else:
            covered = np.bincount(present.searchsorted(values).ravel(), areas.strip(rows).ravel())
        for value, area in zip(present.tolist(), covered.tolist(), strict=True):
            self._square_metres[value] += area

    def square_metres(self, value: int) -> float | None:
        return None if self.pixel_areas is None else self._square_metres[value]

    def cover(self, legend: Legend) -> Cover:
        values = [item.value for item in categories(legend, thresholded=True)]
        return Cover([self.pixels[value] for value in values], list(map(self.square_metres, values)))


def write_areas(
    path: str | Path, legend: Legend, covers: Cover | Mapping[str, Cover], before_placing: BeforePlacing | None = None
) -> None:
    """For one map, or for several by their images' names."""
    check_target(Path(path), TABLES)
    if isinstance(covers, Cover):
        rows = [_COLUMNS, *_rows(legend, covers)]
    else:
        rows = [["image", *_COLUMNS]]
        rows += ([csv_text(image), *row] for image, cover in covers.items() for row in _rows(legend, cover))
    with replacing(Path(path), before_placing) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def _rows(legend: Legend, cover: Cover) -> Iterator[list[object]]:
    """Shares are of all pixels with data, unclassified or not."""
    listed, total = categories(legend, thresholded=cover.pixels[-1] > 0), max(sum(cover.pixels), 1)
    for item, count, area in zip(listed, cover.pixels, cover.square_metres, strict=False):
        areas = ["", ""] if area is None else [f"{area:.12g}", f"{area / HECTARE:.12g}"]
        yield [item.value, csv_text(item.name), count, f"{count / total:.6f}", *areas, "pixel count"]


def verdict(legend: Legend, counts: np.ndarray) -> tuple[str, float]:
    """The commonest class, or those that tie, and its share. `counts` may end with the unclassified pixels."""
    classified = np.asarray(counts[: len(legend)])
    if not classified.any():
        return "Unclassified", 0.0
    return " or ".join(np.compress(classified == classified.max(), legend.names)), classified.max() / np.sum(counts)


def write_verdicts(
    path: Path,
    legend: Legend,
    counts: Mapping[str, np.ndarray],
    truths: Mapping[str, str] | None = None,
    before_placing: BeforePlacing | None = None,
) -> None:
    """`counts` are each image's pixels by legend position."""
    with replacing(path, before_placing) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["image", "verdict", "share", "pixels", *(["class"] if truths else [])])
        for image, own in counts.items():
            name, share = verdict(legend, own)
            truth = [csv_text(truths[image])] if truths else []
            table.writerow([csv_text(image), csv_text(name), f"{share:.6f}", np.sum(own), *truth])
