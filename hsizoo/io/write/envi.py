"""ENVI: raw pixels and a text header. rasterio can give such a header no class names."""

import logging
import math
import re
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hsizoo.data.cube import ControlPoints, Grid
from hsizoo.errors import InputError
from hsizoo.io.raster.envi_header import RPC_NUMBERS, RPC_POLYNOMIALS, map_transform
from hsizoo.io.write.coding import by_value
from hsizoo.io.write.geotiff import gdal
from hsizoo.io.write.outputs import data_file, envi_header
from hsizoo.io.write.scratch import Raster, ScratchRaster

log = logging.getLogger(__name__)

_DATA_TYPES = {"uint8": 1, "int16": 2, "int32": 3, "float32": 4, "uint16": 12, "uint32": 13, "int64": 14}
# The format has no escapes, and GDAL takes a line with "=" for a new field.
STAND_INS = str.maketrans(",{}=", ";()-")


def save(path: Path, raster: Raster, scratch: ScratchRaster) -> None:
    a, b, _, d, e, _ = raster.grid.transform or (1, 0, 0, 0, 1, 0)
    if (b or d) and not math.isclose(math.hypot(a, d), math.hypot(b, e), rel_tol=1e-6):
        log.warning("GDAL and QGIS misplace an ENVI file whose pixels are turned and oblong. For them, write a .tif.")
    interleave = {".bil": "bil", ".bip": "bip"}.get(path.suffix.lower(), "bsq")
    with data_file(path).open("wb") as file:
        for row in range(raster.grid.rows):
            pixels = scratch.row(row).astype(raster.dtype.newbyteorder("<"), copy=False)
            if interleave == "bsq":
                for band, line in enumerate(pixels.T):
                    file.seek((band * raster.grid.rows + row) * line.nbytes)
                    file.write(line.tobytes())
            else:
                file.write((pixels if interleave == "bip" else pixels.T).tobytes())
    fields = {
        "samples": raster.grid.cols,
        "lines": raster.grid.rows,
        "bands": len(raster.names),
        "header offset": 0,
        "file type": "ENVI Classification" if raster.is_paletted else "ENVI Standard",
        "data type": _DATA_TYPES[raster.dtype.name],
        "interleave": interleave,
        "byte order": 0,
        "data ignore value": raster.nodata,
        **georeference(raster.grid),
        "band names": _list(raster.names),
        **_classes(raster),
    }
    lines = "".join(f"{key} = {value}\n" for key, value in fields.items())
    envi_header(path).write_text(f"ENVI\n{lines}", encoding="utf-8")


def georeference(grid: Grid) -> dict[str, str]:
    """The header fields that place `grid`."""
    fields = _map_fields(grid, grid.transform) if grid.transform else {}
    if grid.gcps and not grid.transform:
        fields["geo points"] = _geo_points(grid.gcps)
    if grid.rpcs:
        tags = dict(grid.rpcs)
        numbers = [tags[key].split()[0] for key in RPC_NUMBERS]
        coefficients = [number for key in RPC_POLYNOMIALS for number in tags[key].split()]
        fields["rpc info"] = _list([*numbers, *coefficients, 0, 0, 0])
    return fields


def _map_fields(grid: Grid, transform: tuple[float, ...]) -> dict[str, str]:
    """The projection is copied from a header that GDAL writes for a file of one pixel.

    The position and the unit are filled in here, since GDAL misstates turned grids and survey feet.
    """
    import rasterio

    a, b, x, d, e, y = transform
    south_up = not b and not d and a > 0 and e > 0
    numbers = [1, 1, x, y, math.hypot(a, d), math.hypot(b, e)]
    degrees = 180 if south_up else math.degrees(math.atan2(d, a))
    upright = Grid(1, 1, grid.crs, (2, 0, 0, 0, -2, 0))
    with gdal(upright) as place, TemporaryDirectory() as folder, rasterio.Env(GDAL_PAM_ENABLED=False):
        probe = Path(folder) / "probe.img"
        rasterio.open(probe, "w", "ENVI", width=1, height=1, count=1, dtype="uint8", **place).close()
        header = probe.with_suffix(".hdr").read_text(encoding="utf-8")
    fields = dict(re.findall(r"(?m)^(map info|projection info|coordinate system string) = (.*)$", header))
    projection, *words = fields["map info"].strip("{}").split(",")
    words = [projection, *(f"{number:.15g}" for number in numbers), *map(str.strip, words[6:])]
    map_info = ", ".join([*words, f"rotation={degrees:.15g}"] if degrees else words)
    if grid.crs and rasterio.CRS.from_user_input(grid.crs).linear_units == "US survey foot":
        map_info = map_info.replace("units=Feet", "units=US Feet")
    if not grid.agrees_with(map_transform(map_info)):
        raise InputError("An ENVI header cannot state this scene's skewed or mirrored grid. Write a .tif instead.")
    return fields | {"map info": f"{{{map_info}}}"}


def _geo_points(gcps: ControlPoints) -> str:
    from rasterio.warp import transform

    if not gcps.crs:
        raise InputError("An ENVI header cannot state control points that have no CRS. Write a .tif instead.")
    cols, rows, x, y, _ = np.transpose(gcps.points)
    longitudes, latitudes = transform(gcps.crs, "EPSG:4326", x, y)
    return _list(np.column_stack([cols + 1, rows + 1, latitudes, longitudes]).ravel().tolist())


def _classes(raster: Raster) -> dict[str, object]:
    if raster.is_paletted:
        table = by_value(raster.categories, int(raster.nodata))
        return {
            "classes": len(table),
            "class names": _list(item.name.strip() or "-" for item in table),
            "class lookup": _list(channel for item in table for channel in item.colour),
        }
    if raster.categories:
        return {"description": _list(f"{item.value}: {item.name}" for item in raster.categories)}
    return {}


def _list(items: Iterable[object]) -> str:
    """Six items a line, as GDAL stops reading a header at a very long one."""
    texts = [str(item).translate(STAND_INS)[:255] for item in items]
    return "{\n " + ",\n ".join(", ".join(texts[start : start + 6]) for start in range(0, len(texts), 6)) + "}"
