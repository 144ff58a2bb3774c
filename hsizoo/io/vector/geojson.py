"""GeoJSON. GDAL would take a misspelt or quoted shape for none, and give no sign of it."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.errors import InputError
from hsizoo.io.vector.shapes import Features, by_column

GEOMETRY = re.compile(r"(Multi)?(Point|LineString|Polygon)|GeometryCollection")


def read_geojson(path: Path, layer: str | None, content: bytes | None = None) -> Features:
    document = json.loads(path.read_bytes() if content is None else content)
    if isinstance(document, list):  # as QuPath may export it
        document = {"type": "FeatureCollection", "features": document}
    if not isinstance(document, dict) or document.get("type") not in ("Feature", "FeatureCollection"):
        raise InputError(f"{path} is unsupported: the only JSON that is read is a GeoJSON FeatureCollection.")
    name = str(document["crs"]["properties"].get("name")) if document.get("crs") else "CRS84"
    code = re.search(r"EPSG.*\D(\d+)$", name.upper().replace("CRS84", "EPSG:4326"))
    if not code:
        raise InputError(f"The CRS of {path} is not an EPSG code. Save it in longitude and latitude.")
    features = document.get("features", [document])
    table = by_column([_attributes(each.get("properties") or {}) for each in features])
    shapes = np.array([_shape(path, each["geometry"]) for each in features], object)
    return Features(path, shapes, table, f"EPSG:{code[1]}")


def _attributes(properties: dict[str, Any]) -> dict[str, Any]:
    """QuPath nests the class's name, beside its colour."""
    nested = properties.get("classification")
    return properties | {"classification": nested.get("name")} if isinstance(nested, dict) else properties


def _shape(path: Path, geometry: Any) -> Any:
    from shapely.geometry import shape

    if not geometry:
        return None
    if not GEOMETRY.fullmatch(geometry["type"]):
        raise InputError(f"{path} has a shape of type '{geometry['type']}'. Labels are Polygon or Point features.")
    return shape(geometry)
