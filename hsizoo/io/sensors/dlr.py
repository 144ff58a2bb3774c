"""EnMAP and DESIS: a SPECTRAL_IMAGE of counts, and a METADATA.XML with each band's wavelength, gain and offset."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from hsizoo.errors import InputError
from hsizoo.io.raster.metadata import Metadata, described
from hsizoo.io.raster.variable import Variable, reading

log = logging.getLogger(__name__)

IMAGE = re.compile(r"(.*)SPECTRAL_IMAGE(_VNIR|_SWIR)?(_COG)?\.(tiff?|geotiff|bsq|bil|bip|jp2)", re.IGNORECASE)
METADATA = re.compile(r"(.*)METADATA\.XML", re.IGNORECASE)
# The two missions differ in the case of these tags.
TAGS = {"wavelength": "wavelengthcenterofband", "data gain values": "gainofband", "data offset values": "offsetofband"}


def image_beside(path: Path) -> Path:
    """The image that a METADATA.XML describes; any other path as it is."""
    if not (named := METADATA.fullmatch(path.name)):
        return path
    images = [each for each in path.parent.iterdir() if (found := IMAGE.fullmatch(each.name)) and found[1] == named[1]]
    if len(images) != 1:
        raise InputError(f"{path} describes {len(images)} SPECTRAL_IMAGE files in its folder. Name the image instead.")
    return images[0]


def complete(path: Path, image: Variable) -> Variable:
    if not (named := IMAGE.fullmatch(path.name)):
        return image
    sidecars = [path.with_name(f"{named[1]}{name}") for name in ("METADATA.XML", "METADATA.xml", "metadata.xml")]
    if not (sidecar := next(filter(Path.is_file, sidecars), None)):
        if not image.wavelengths:
            log.warning("%s is not beside %s, which is read without wavelengths or gains.", sidecars[0].name, path)
        return image
    with reading(sidecar):
        root = ElementTree.parse(sidecar).getroot()
    bands = [
        Metadata({each.tag.rpartition("}")[2]: each.text or "" for each in band})
        for band in root.iterfind(".//{*}bandCharacterisation/*")
    ]
    bands = [band for band in bands if band.text(TAGS["wavelength"])]
    count = image.shape[image.band_axis or 0]
    if named[2]:  # L1B has a file for each detector, and lists the VNIR's bands first
        bands = bands[:count] if named[2].upper() == "_VNIR" else bands[-count:]
    if len(bands) != count:
        raise InputError(f"{sidecar} describes {len(bands)} bands, but {path} has {count}. They are not one product.")
    stated = {key: [band.text(tag) for band in bands] for key, tag in TAGS.items()}
    if image.nodata is None:
        background = root.findtext(".//{*}backgroundValue")
        image = replace(image, nodata=float(background or (-32768 if image.dtype.kind == "i" else 0)))
    return replace(described(image, Metadata(stated)), files=(*image.files, sidecar))
