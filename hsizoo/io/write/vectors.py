"""Layers that a GIS opens: any shapes with their attributes, and a class map as polygons."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from hsizoo.data.cube import Grid
from hsizoo.errors import InputError
from hsizoo.io.raster.gdal import open_dataset
from hsizoo.io.write import geotiff
from hsizoo.io.write.scratch import Raster, ScratchRaster, strips
from hsizoo.io.write.tables import HECTARE, PixelAreas

log = logging.getLogger(__name__)

MAX_CORNERS = 3_000_000  # each polygon has one or more, and takes 2.5 kB while it is written


def to_map_coordinates(grid: Grid, pixels: np.ndarray) -> np.ndarray:
    """n x 2 columns and rows as x and y. A GIS shows an image without a georeference at x = column, y = -row."""
    if not grid.transform and (grid.gcps or grid.rpcs):
        log.warning("The map has only control points or RPCs, so its shapes are in columns and rows. Warp it first.")
    affine = np.reshape(grid.transform or (1, 0, 0, 0, -1, 0), (2, 3))
    return pixels @ affine[:, :2].T + affine[:, 2]


def write_layer(
    path: Path,
    shapes: np.ndarray,
    columns: Mapping[str, np.ndarray],
    crs: str | None,
    *,
    shape_type: str,
) -> None:
    """A GeoPackage or GeoJSON file of shapely geometries. Text columns are arrays of objects."""
    import pyogrio.raw
    import shapely

    # GDAL 3.6 and older, and so the QGIS of many users, warn of a GeoPackage newer than 1.2.
    driver, options = ("GPKG", {"VERSION": "1.2"}) if path.suffix.lower() == ".gpkg" else ("GeoJSON", {})
    content = BytesIO()  # pyogrio would cut a path at a "!" or a ";"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        pyogrio.raw.write(
            content,
            shapely.to_wkb(shapes),
            list(columns.values()),
            list(columns),
            layer=f"hsizoo_{path.stem}" if path.stem.lower().startswith(("gpkg", "sqlite_")) else path.stem,
            driver=driver,
            geometry_type=shape_type,
            crs=crs,
            dataset_options=options,
        )
    path.write_bytes(content.getbuffer())


def save(path: Path, raster: Raster, scratch: ScratchRaster) -> None:
    import shapely

    if _count_corners(raster, scratch) > MAX_CORNERS:
        raise InputError(f"The polygons of {path.name} would fill the memory. Raise sieve=, or write a .tif.")
    grid, known = raster.grid, {item.value: item for item in raster.categories}
    found = list(_outlines(path.parent, raster, scratch))
    outlines, classes = np.array([shape for shape, _ in found], object), [known[value] for _, value in found]
    columns = {
        "class_id": np.array([item.value for item in classes], np.int64),
        "class_name": np.array([item.name for item in classes], object),
        "colour": np.array([f"#{bytes(item.colour).hex()}" for item in classes], object),
        "pixels": shapely.area(outlines).round().astype(np.int64),
    }
    if areas := PixelAreas.of(grid):
        columns["area_ha"] = _square_metres(outlines, areas) / HECTARE
    shapes = shapely.transform(outlines, lambda pixels: to_map_coordinates(grid, pixels))
    crs = grid.crs if grid.transform else None
    write_layer(path, shapes, columns, crs, shape_type="Polygon")


def _count_corners(raster: Raster, scratch: ScratchRaster) -> int:
    """How many pixels differ both from the one above and from the one to the left."""
    count = 0
    for rows in strips(raster.grid):
        values = scratch.read(slice(max(rows.start - 1, 0), rows.stop), slice(None))
        inner = values[1:, 1:]
        count += int(np.count_nonzero((inner != values[:-1, 1:]) & (inner != values[1:, :-1])))
    return count


def _outlines(folder: Path, raster: Raster, scratch: ScratchRaster) -> Iterator[tuple[Any, int]]:
    """Polygons in columns and rows, with their values. GDAL is given a file, which it traces line by line."""
    import rasterio
    from rasterio.features import shapes
    from shapely.geometry import shape

    plain = replace(raster, grid=Grid(raster.grid.rows, raster.grid.cols))
    with TemporaryDirectory(dir=folder) as temporary, geotiff.gdal(plain.grid):
        file = Path(temporary) / "map.tif"
        geotiff.save(file, plain, scratch)
        with open_dataset(file) as dataset:
            for outline, value in shapes(rasterio.band(dataset, 1)):
                if value != raster.nodata:
                    yield shape(outline), int(value)


def _square_metres(outlines: np.ndarray, areas: PixelAreas) -> np.ndarray:
    """Each level edge adds or takes away the strip between it and its polygon's top (Green's theorem)."""
    import shapely

    if areas.are_equal:
        return shapely.area(outlines) * areas.lattice.item()
    rings, owners = shapely.get_rings(shapely.orient_polygons(outlines), return_index=True)
    corners, ring = shapely.get_coordinates(rings, return_index=True)
    owner = owners[ring[1:]]
    top = shapely.bounds(outlines)[owner, 1]
    width, height = np.diff(corners[:, 0]) * (np.diff(ring) == 0), corners[1:, 1] - top
    middle = corners[1:, 0] - width / 2
    # Gauss's rule gives a strip's mean pixel area. A pixel's own coordinates are those of its centre.
    nodes = zip(*np.polynomial.legendre.leggauss(4), strict=True)
    mean = sum(weight / 2 * areas.at(top + height * (1 + node) / 2 - 0.5, middle - 0.5) for node, weight in nodes)
    return np.abs(np.bincount(owner, width * height * mean, len(outlines)))
