"""Planet's Tanager: HDF-EOS5 cubes of bands x rows x cols, as a swath (basic) or on a UTM grid (ortho)."""

import re
from dataclasses import replace
from typing import Any

from hsizoo.io.raster.gdal import wkt_of
from hsizoo.io.raster.metadata import Metadata
from hsizoo.io.raster.variable import Variable

PRODUCT = re.compile(r"(HDFEOS/(?:GRIDS|SWATHS)/\w+)/Data Fields/(surface_reflectance|toa_radiance)")
STRUCTURE = "HDFEOS INFORMATION/StructMetadata.0"


def complete(file: Any, variables: list[Variable]) -> list[Variable]:
    return [_product(file, found[1], each) if (found := PRODUCT.fullmatch(each.name)) else each for each in variables]


def _product(file: Any, group: str, cube: Variable) -> Variable:
    cube = replace(cube, band_axis=0, main=True, nodata=-9999 if cube.nodata is None else cube.nodata)
    if STRUCTURE not in file:
        return cube
    text = Metadata({"text": file[STRUCTURE][()]}).raw("text")
    grid = Metadata(dict(re.findall(r"(?m)^[ \t]*(\w+) ?=(.*)$", text)))
    corners = grid.numbers("upperleftpointmtrs") + grid.numbers("lowerrightmtrs")
    if len(corners) != 4:
        return cube
    left, top, right, bottom = corners
    # A southern zone has a negative code.
    zones = [32600 + zone if zone > 0 else 32700 - zone for zone in grid.numbers("zonecode")]
    code = Metadata(file[group].attrs).numbers("epsg code") or Metadata(file.attrs).numbers("epsg code") or zones
    transform = (right - left) / cube.shape[2], 0, left, 0, (bottom - top) / cube.shape[1], top
    return replace(cube, transform=transform, crs=wkt_of(int(code[0])) if code else None)
