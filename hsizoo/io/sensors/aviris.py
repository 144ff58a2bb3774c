"""AVIRIS-Classic radiance: counts, with their divisors and wavelengths in text files.

The later instruments' ENVI and NetCDF files describe themselves.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from hsizoo.errors import InputError
from hsizoo.io.raster.metadata import with_centres
from hsizoo.io.raster.variable import Variable, reading

RADIANCE = re.compile(r"(f\d{6}t\d\dp\d\d_?r\d\d)(rdn)?.*_sc\d\d.*img")
OUTSIDE_THE_SWATH = -50


def complete(path: Path, image: Variable) -> Variable:
    if not (named := RADIANCE.fullmatch(path.name)) or image.dtype.kind != "i":
        return image
    if image.nodata is None:
        image = replace(image, nodata=OUTSIDE_THE_SWATH)
    bands = image.shape[image.band_axis or 0]
    for sidecar in sorted(path.parent.glob(f"{named[1]}*[._]gain"))[:1]:
        image = replace(image, scale_factor=_first_column(sidecar, bands), files=(*image.files, sidecar))
    for sidecar in [] if image.wavelengths else sorted(path.parent.glob(f"{named[1]}*[._]spc"))[:1]:
        image = replace(with_centres(image, _first_column(sidecar, bands)), files=(*image.files, sidecar))
    return image


def _first_column(path: Path, bands: int) -> np.ndarray:
    with reading(path):
        values = np.loadtxt(path, usecols=0, ndmin=1)
    if len(values) != bands or not (values > 0).all():
        raise InputError(f"{path} should have a positive number for each of the cube's {bands} bands.")
    return values
