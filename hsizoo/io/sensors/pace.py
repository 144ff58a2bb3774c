"""PACE OCI level 2: a swath of lines x pixels x wavelengths, beside a cube of its uncertainty."""

from dataclasses import replace
from typing import Any

from hsizoo.io.raster.metadata import with_centres
from hsizoo.io.raster.variable import Variable

PRODUCTS = ("geophysical_data/Rrs", "geophysical_data/rhos")


def complete(file: Any, variables: list[Variable]) -> list[Variable]:
    return [_product(file, each) if each.name in PRODUCTS and len(each.shape) == 3 else each for each in variables]


def _product(file: Any, cube: Variable) -> Variable:
    cube = replace(cube, band_axis=2, main=True)
    # The list called wavelength has all the instrument's bands, and the product only some.
    centres = file.get("sensor_band_parameters/wavelength_3d")
    return with_centres(cube, centres[()]) if centres else cube
