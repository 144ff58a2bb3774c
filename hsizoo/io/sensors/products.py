"""The sensors that are known.

Each one's `complete` takes a file's arrays as the format's reader found them, and returns them unchanged unless it
knows the product.
"""

from pathlib import Path
from typing import Any

from hsizoo.io.raster.variable import Variable
from hsizoo.io.sensors import aviris, dlr, emit, neon, pace, prisma, tanager, wyvern

IN_HDF5 = (emit, neon, pace, prisma, tanager)
WITH_SIDECARS = (aviris, dlr, wyvern)


def as_hdf5_product(file: Any, variables: list[Variable]) -> list[Variable]:
    for sensor in IN_HDF5:
        variables = sensor.complete(file, variables)
    return variables


def as_image_product(path: Path, image: Variable) -> Variable:
    for sensor in WITH_SIDECARS:
        image = sensor.complete(path, image)
    return image
