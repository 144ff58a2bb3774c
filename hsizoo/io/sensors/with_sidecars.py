"""The products that are an image with sidecar files: AVIRIS-Classic, EnMAP, DESIS and Wyvern."""

import json
import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from hsizoo.errors import InputError
from hsizoo.io.raster.metadata import Metadata, described, with_centres
from hsizoo.io.raster.variable import Variable, reading

log = logging.getLogger(__name__)

AVIRIS_RADIANCE = re.compile(r"(f\d{6}t\d\dp\d\d_?r\d\d)(rdn)?.*_sc\d\d.*img")
AVIRIS_FILL = -50


DLR_IMAGE = re.compile(r"(.*)SPECTRAL_IMAGE(_VNIR|_SWIR)?(_COG)?\.(tiff?|geotiff|bsq|bil|bip|jp2)", re.IGNORECASE)
DLR_METADATA = re.compile(r"(.*)METADATA\.XML", re.IGNORECASE)
# EnMAP and DESIS differ in the case of these tags.
DLR_TAGS = {
    "wavelength": "wavelengthcenterofband",
    "data gain values": "gainofband",
    "data offset values": "offsetofband",
}

WYVERN_FIELDS = {
    "wavelength": ("eo:bands", "center_wavelength"),
    "data gain values": ("raster:bands", "scale"),
    "data offset values": ("raster:bands", "offset"),
    "data ignore value": ("raster:bands", "nodata"),
}


def as_image_product(path: Path, image: Variable) -> Variable:
    """Each sensor's function leaves the image as it is unless it knows the product by the file's name."""
    for complete in (_aviris, _dlr, _wyvern):
        image = complete(path, image)
    return image


# AVIRIS-Classic radiance: counts, with their divisors and wavelengths in text files.
# The later instruments' ENVI and NetCDF files describe themselves.


def _aviris(path: Path, image: Variable) -> Variable:
    if not (named := AVIRIS_RADIANCE.fullmatch(path.name)) or image.dtype.kind != "i":
        return image
    if image.nodata is None:
        image = replace(image, nodata=AVIRIS_FILL)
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


# EnMAP and DESIS: a SPECTRAL_IMAGE of counts, and a METADATA.XML with each band's wavelength, gain and offset.


def _dlr(path: Path, image: Variable) -> Variable:
    if not (named := DLR_IMAGE.fullmatch(path.name)):
        return image
    sidecars = [path.with_name(f"{named[1]}{name}") for name in ("METADATA.XML", "METADATA.xml", "metadata.xml")]
    sidecar = next(filter(Path.is_file, sidecars), None)
    if not sidecar:
        if not image.wavelengths:
            log.warning("%s is not beside %s, which is read without wavelengths or gains.", sidecars[0].name, path)
        return image
    with reading(sidecar):
        root = ElementTree.parse(sidecar).getroot()
    bands = [
        Metadata({each.tag.rpartition("}")[2]: each.text or "" for each in band})
        for band in root.iterfind(".//{*}bandCharacterisation/*")
    ]
    bands = [band for band in bands if band.text(DLR_TAGS["wavelength"])]
    count = image.shape[image.band_axis or 0]
    if named[2]:  # L1B has a file for each detector, and lists the VNIR's bands first
        bands = bands[:count] if named[2].upper() == "_VNIR" else bands[-count:]
    if len(bands) != count:
        raise InputError(f"{sidecar} describes {len(bands)} bands, but {path} has {count}. They are not one product.")
    stated = {key: [band.text(tag) for band in bands] for key, tag in DLR_TAGS.items()}
    if image.nodata is None:
        background = root.findtext(".//{*}backgroundValue")
        image = replace(image, nodata=float(background or (-32768 if image.dtype.kind == "i" else 0)))
    return replace(described(image, Metadata(stated)), files=(*image.files, sidecar))


def image_beside(path: Path) -> Path:
    """The image that a METADATA.XML describes; any other path as it is."""
    if not (named := DLR_METADATA.fullmatch(path.name)):
        return path
    images = [
        each for each in path.parent.iterdir() if (found := DLR_IMAGE.fullmatch(each.name)) and found[1] == named[1]
    ]
    if len(images) != 1:
        raise InputError(f"{path} describes {len(images)} SPECTRAL_IMAGE files in its folder. Name the image instead.")
    return images[0]


# Wyvern: a GeoTIFF whose bands are named after their wavelengths, and a STAC item with their scale and nodata.


def _wyvern(path: Path, image: Variable) -> Variable:
    sidecar = path.with_suffix(".json")
    if not path.name.lower().startswith("wyvern") or not sidecar.is_file():
        return image
    with reading(sidecar):
        assets = json.loads(sidecar.read_bytes()).get("assets", {}).values()
        own: dict[str, Any] = next((each for each in assets if each.get("href", "").endswith(path.name)), {})
        stated = {key: [band.get(name) for band in own.get(group, [])] for key, (group, name) in WYVERN_FIELDS.items()}
    return replace(described(image, Metadata(stated)), files=(*image.files, sidecar))
