"""Wyvern: a GeoTIFF whose bands are named after their wavelengths, and a STAC item with their scale and nodata."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from hsizoo.io.raster.metadata import Metadata, described
from hsizoo.io.raster.variable import Variable, reading

FIELDS = {
    "wavelength": ("eo:bands", "center_wavelength"),
    "data gain values": ("raster:bands", "scale"),
    "data offset values": ("raster:bands", "offset"),
    "data ignore value": ("raster:bands", "nodata"),
}


def complete(path: Path, image: Variable) -> Variable:
    sidecar = path.with_suffix(".json")
    if not path.name.lower().startswith("wyvern") or not sidecar.is_file():
        return image
    with reading(sidecar):
        assets = json.loads(sidecar.read_bytes()).get("assets", {}).values()
        own: dict[str, Any] = next((each for each in assets if each.get("href", "").endswith(path.name)), {})
        stated = {key: [band.get(name) for band in own.get(group, [])] for key, (group, name) in FIELDS.items()}
    return replace(described(image, Metadata(stated)), files=(*image.files, sidecar))
