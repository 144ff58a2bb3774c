"""Polygons and points, placed on a cube's pixels."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hsizoo.data.cube import ControlPoints, Grid
from hsizoo.errors import InputError
from hsizoo.io.raster.gdal import for_gdal
from hsizoo.io.raster.variable import reading
from hsizoo.io.vector.shapes import Features

log = logging.getLogger(__name__)

NONE = -1
FARTHEST = 1e7  # pixels from the image. GDAL's time grows with a line's length, also outside the image.


@dataclass(frozen=True, eq=False)
class Rasterized:
    """Where each pixel's label came from. Both rasters hold NONE at the other pixels."""

    feature: np.ndarray  # rows x cols: the row of the file's table
    polygon: np.ndarray  # rows x cols: the connected part, numbered through the whole file and so alike on every cube
    contested: int  # pixels that shapes of different classes claim
    unused: Mapping[str, int] = field(default_factory=dict)  # how many shapes label no pixel, by the reason


def in_pixels(features: Features, grid: Grid) -> np.ndarray:
    """The features' shapes with x in columns and y in rows, from the grid's top left corner."""
    import shapely

    points = shapely.get_coordinates(features.shapes)
    if not np.isfinite(points).all():
        raise InputError(f"{features.path} has coordinates that are not numbers.")
    if features.image_size not in (None, (grid.rows, grid.cols)):
        raise InputError(
            "{} was drawn on an image of {} x {} pixels, but this one is {} x {}.".format(
                features.path, *features.image_size or (), grid.rows, grid.cols
            )
        )
    if features.in_pixels or not len(points):
        return features.shapes
    if grid.transform:
        pixels = _on_map(features, points, grid, grid.transform)
    else:
        placed = _by_control_points(features, points, grid.gcps) if grid.gcps else None
        pixels = (
            placed if placed is not None and _inside(placed, grid).any() else _drawn_on_image(features, points, grid)
        )
    if not np.isfinite(pixels).all():
        raise InputError(
            f"Some coordinates in {features.path} do not fit its CRS. Mend them, or save it with its true CRS."
        )
    with reading(features.path):
        return shapely.transform(features.shapes, lambda _: pixels)


def burn(features: Features, grid: Grid, classes: Sequence[int | None] | None = None) -> Rasterized:
    """A polygon takes the pixels whose centres it holds; a point, the pixel it falls in.

    `classes` has each feature's class, or None to leave it out. A pixel that two classes claim goes to neither.
    """
    import shapely
    from rasterio.features import rasterize

    parts, owners = in_pixels(features, grid), np.arange(len(features))
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, within = shapely.get_parts(parts, return_index=True)
        owners = owners[within]
    ids = np.zeros(len(features)) if classes is None else np.array(classes, float)
    bounds = shapely.bounds(parts)
    near = (bounds[:, :2] < (grid.cols, grid.rows)).all(axis=1) & (bounds[:, 2:] >= 0).all(axis=1)
    wanted = np.flatnonzero(near & ~np.isnan(ids[owners]))
    if np.abs(bounds[wanted]).max(initial=0) > FARTHEST:
        raise InputError(f"A shape of {features.path} reaches over {FARTHEST:,.0f} pixels from the image. Mend it.")
    # The last shape wins, so the two orders end in different classes just where classes overlap.
    ascending = wanted[np.argsort(ids[owners[wanted]], kind="stable")]
    highest, lowest = (np.full((grid.rows, grid.cols), NONE, np.int32) for _ in range(2))
    if len(ascending):
        with reading(features.path):
            shapes = [(parts[part].__geo_interface__, part) for part in ascending.tolist()]
            rasterize(shapes, out=highest)
            rasterize(shapes[::-1], out=lowest)
    overlap = highest != lowest
    overlap[overlap] = ids[owners[highest[overlap]]] != ids[owners[lowest[overlap]]]
    # Of shapes of one class, only the last one on a pixel is recorded.
    unseen = wanted[~np.isin(wanted, highest[highest != NONE]) & ~np.isin(wanted, lowest[overlap])]
    points = int(np.sum(shapely.get_dimensions(parts[unseen]) == 0))
    unused = {
        "shapes lie outside the cube": int(np.sum(~near & ~np.isnan(ids[owners]))),
        "polygons hold no pixel's centre, or lie within others": len(unseen) - points,
        "points share their pixel with another shape": points,
    }
    highest[overlap] = NONE
    return Rasterized(
        np.append(owners, NONE).astype(np.int32)[highest],
        highest,
        int(overlap.sum()),
        {reason: count for reason, count in unused.items() if count},
    )


def _inside(pixels: np.ndarray, grid: Grid) -> np.ndarray:
    x, y = pixels.T
    return (x >= -1) & (y >= -1) & (x <= grid.cols + 1) & (y <= grid.rows + 1)


def _on_map(features: Features, points: np.ndarray, grid: Grid, transform: Sequence[float]) -> np.ndarray:
    from rasterio.crs import CRS

    degrees = (np.abs(points) <= (180, 90)).all()
    if not features.crs and degrees and grid.crs and CRS.from_user_input(grid.crs).is_projected:
        log.warning(
            "%s has no CRS. Its x and y are taken as longitude and latitude, as they are so small.", features.path
        )
        features = replace(features, crs="EPSG:4326")
    matrix = np.reshape(transform, (2, 3))
    return np.linalg.solve(matrix[:, :2], (_reprojected(features, points, grid.crs) - matrix[:, 2]).T).T


def _by_control_points(features: Features, points: np.ndarray, gcps: ControlPoints) -> np.ndarray | None:
    """By a thin-plate spline, which follows a swath's curve. None if the points do not fit their own CRS."""
    from rasterio.transform import GCPTransformer

    try:
        x, y = _reprojected(features, points, gcps.crs).T
        if 180 < max(point[2] for point in gcps.points) <= 360:  # longitudes across the antimeridian
            x = x % 360
        with reading(features.path), GCPTransformer(for_gdal(gcps), tps=True) as spline:
            return np.transpose(spline.rowcol(x, y, op=np.positive))[:, ::-1]
    except InputError:
        return None


def _drawn_on_image(features: Features, points: np.ndarray, grid: Grid) -> np.ndarray:
    """A GIS shows an image without a georeference at x = column, y = -row. Annotation tools have y = row."""
    for sign, rows in ((-1, "-row"), (1, "row, from the top")):
        pixels = points * (1, sign)
        inside = _inside(pixels, grid) & (pixels[:, 1] >= -0.5)
        # Longitudes and latitudes may fall inside the image too, but all within a pixel or two.
        if inside.sum() > len(points) / 2 and np.ptp(pixels[inside], axis=0).max() > 2:
            log.warning("The image has no map grid, so %s is read as x = column and y = %s.", features.path, rows)
            return pixels
    state = "is not georeferenced"
    if grid.gcps or grid.rpcs:
        state = "lies elsewhere by its control points" if grid.gcps else "has only RPCs, which need a terrain model"
    raise InputError(
        f"The image {state}, and the coordinates in {features.path} are not its columns and rows. "
        "Draw the shapes on the image itself. Labels may also be a raster of its size."
    )


def _reprojected(features: Features, points: np.ndarray, crs: str | None) -> np.ndarray:
    from rasterio.crs import CRS
    from rasterio.warp import transform

    path = features.path
    with reading(path):
        own = CRS.from_string(features.crs) if features.crs else None
    if not own or not crs or not (own.is_geographic or own.is_projected):
        log.warning("%s has no CRS, so it is taken to share the other's.", "The image" if not crs else path)
        return points
    if own == CRS.from_user_input(crs):
        return points
    try:
        return np.transpose(transform(own, crs, *points.T))
    except Exception as error:  # rasterio does not export the classes of GDAL's errors
        raise InputError(
            f"The coordinates in {path} do not fit its CRS, {own.to_string()[:40]} ({error}). "
            "Save it with its true CRS; GeoJSON that names none is in longitude and latitude."
        ) from error


class SharedShapes:
    """One file's shapes for many cubes. They are reprojected once for each CRS and indexed, to find those on a cube."""

    def __init__(self, features: Features, classes: Sequence[int | None] | None = None) -> None:
        import shapely

        parts, self.owners = shapely.get_parts(features.shapes, return_index=True)
        self.parts = replace(features, shapes=parts, table={})
        self.classes = np.array([0] * len(features) if classes is None else classes, object)[self.owners]
        self.trees: dict[str | None, Any] = {}

    def burn(self, grid: Grid) -> Rasterized:
        """As the function `burn` of the whole file."""
        numbers, parts = self._near(grid)
        rasterized = burn(parts, grid, self.classes[numbers].tolist())
        polygon = np.append(numbers, NONE).astype(np.int32)[rasterized.feature]
        return replace(rasterized, feature=np.append(self.owners, NONE).astype(np.int32)[polygon], polygon=polygon)

    def _near(self, grid: Grid) -> tuple[np.ndarray, Features]:
        import shapely

        if grid.transform is None or self.parts.in_pixels:
            return np.arange(len(self.parts)), self.parts
        if grid.crs not in self.trees:
            unit = Grid(1, 1, grid.crs, (1, 0, 0, 0, 1, 0))  # whose pixels are the CRS's own coordinates
            self.trees[grid.crs] = shapely.STRtree(in_pixels(self.parts, unit))
        tree, affine = self.trees[grid.crs], np.reshape(grid.transform, (2, 3))
        corners = affine @ [[0, grid.cols, 0, grid.cols], [0, 0, grid.rows, grid.rows], [1, 1, 1, 1]]
        numbers = np.sort(tree.query(shapely.box(*corners.min(1), *corners.max(1))))
        shapes = shapely.transform(
            tree.geometries[numbers], lambda points: np.linalg.solve(affine[:, :2], (points - affine[:, 2]).T).T
        )
        return numbers, replace(self.parts, shapes=shapes, in_pixels=True)
