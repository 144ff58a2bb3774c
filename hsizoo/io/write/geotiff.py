"""GeoTIFF, with the sidecar from which GDAL and QGIS take class names."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np

from hsizoo.data.cube import Grid
from hsizoo.io.raster.gdal import for_gdal
from hsizoo.io.write.coding import by_value
from hsizoo.io.write.scratch import Raster, ScratchRaster

_BLOCK = 256
_CACHE = 32 << 20  # bytes; by default GDAL keeps blocks until they fill a twentieth of the machine's memory


@contextmanager
def gdal(grid: Grid) -> Iterator[dict[str, Any]]:
    """Set GDAL up for writing, and yield the arguments that place a new file on `grid`."""
    import rasterio

    with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=_CACHE):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        place = {"crs": grid.crs, "transform": grid.transform and rasterio.Affine(*grid.transform)}
        if grid.gcps and not grid.transform:
            place |= {"crs": grid.gcps.crs or rasterio.CRS(), "gcps": for_gdal(grid.gcps)}
        yield place | {"rpcs": dict(grid.rpcs) if grid.rpcs else None}


def save(path: Path, raster: Raster, scratch: ScratchRaster) -> None:
    import rasterio

    with gdal(raster.grid) as place:
        try:
            _write(path, raster, scratch, place)
            # GDAL keeps quiet about writes that fail as it closes a file.
            whole = _reads_back(path, scratch)
        except rasterio.errors.RasterioError:
            whole = False
    if not whole:
        raise OSError("it came out incomplete; is the disk full")
    if raster.categories:
        _write_names(path.with_name(path.name + ".aux.xml"), raster)


def _write(path: Path, raster: Raster, scratch: ScratchRaster, place: dict[str, Any]) -> None:
    import rasterio

    size = {"height": raster.grid.rows, "width": raster.grid.cols, "count": len(raster.names)}
    layout = {"tiled": True, "blockxsize": _BLOCK, "blockysize": _BLOCK, "interleave": "band", "bigtiff": "if_safer"}
    # Floats hardly shrink, however long deflate tries.
    packing = {"compress": "deflate"} | ({} if raster.categories else {"predictor": 3, "zlevel": 1})
    with rasterio.open(
        path, "w", "GTiff", dtype=raster.dtype, nodata=raster.nodata, **size, **place, **layout, **packing
    ) as file:
        file.descriptions = raster.names
        file.update_tags(1, **{f"CLASS_{item.value}": item.name for item in raster.categories})
        if raster.is_paletted:
            file.write_colormap(
                1, {item.value: item.colour for item in by_value(raster.categories, int(raster.nodata))}
            )
        for _, window in file.block_windows(1):
            file.write(np.ascontiguousarray(scratch.read(*window.toslices()).transpose(2, 0, 1)), window=window)


def _reads_back(path: Path, scratch: ScratchRaster) -> bool:
    import rasterio

    with rasterio.open(path) as file:
        return all(
            np.array_equal(
                file.read(window=window).transpose(1, 2, 0), scratch.read(*window.toslices()), equal_nan=True
            )
            for _, window in file.block_windows(1)
        )


def _write_names(path: Path, raster: Raster) -> None:
    """Category names, and the attribute table from which QGIS builds a key of these classes alone."""
    # GDAL has already written one if the CRS does not fit GeoTIFF's keys.
    root = ElementTree().parse(path) if path.exists() else Element("PAMDataset")
    band = SubElement(root, "PAMRasterBand", band="1")
    if raster.is_paletted:
        names = SubElement(band, "CategoryNames")
        for item in by_value(raster.categories, int(raster.nodata)):
            SubElement(names, "Category").text = item.name
    table = SubElement(band, "GDALRasterAttributeTable", tableType="thematic")
    # Each column's name, GDALRATFieldType and GDALRATFieldUsage.
    columns = [("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8)]
    for number, column in enumerate(columns):
        definition = SubElement(table, "FieldDefn", index=str(number))
        for tag, text in zip(("Name", "Type", "Usage"), column, strict=True):
            SubElement(definition, tag).text = str(text)
    for number, item in enumerate(raster.categories):
        row = SubElement(table, "Row", index=str(number))
        for cell in (item.value, item.name, *item.colour):
            SubElement(row, "F").text = str(cell)
    ElementTree(root).write(path, encoding="utf-8")
