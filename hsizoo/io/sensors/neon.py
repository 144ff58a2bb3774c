"""NEON's airborne reflectance, by flight line or by tile."""

from dataclasses import replace
from typing import Any

from hsizoo.io.raster.envi_header import placement
from hsizoo.io.raster.gdal import wkt_of
from hsizoo.io.raster.metadata import Metadata
from hsizoo.io.raster.variable import Variable


def complete(file: Any, variables: list[Variable]) -> list[Variable]:
    return [
        _reflectance(file[each.name].parent, each) if each.name.endswith("Reflectance/Reflectance_Data") else each
        for each in variables
    ]


def _reflectance(group: Any, cube: Variable) -> Variable:
    cube = replace(cube, band_axis=2, main=True, nodata=-9999 if cube.nodata is None else cube.nodata)
    system = Metadata({key: each[()] for key, each in group.get("Metadata/Coordinate_System", {}).items()})
    cube = replace(cube, **placement(system))
    if cube.transform and (code := system.numbers("epsg code")):
        cube = replace(cube, crs=wkt_of(int(code[0])))
    # Water vapour absorbs nearly all light in these two windows.
    windows = [Metadata(group.attrs).numbers(f"band window {number} nanometers") for number in (1, 2)]
    if all(windows) and (centres := group.get("Metadata/Spectral_Data/Wavelength")):
        good = tuple(not any(low <= centre <= high for low, high in windows) for centre in centres[()].ravel())
        cube = replace(cube, good_bands=good)
    return cube
