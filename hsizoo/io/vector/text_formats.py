"""GeoJSON, KML, and CSV tables of points.

These are not left to GDAL. It takes a misspelt or quoted GeoJSON shape for none without any sign, and it gives each
folder of a KML file as a layer of its own, without the colours.
"""

import json
import logging
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from hsizoo.errors import InputError
from hsizoo.io.raster.variable import Colour
from hsizoo.io.tables.csv_table import CsvTable, read_table
from hsizoo.io.vector.shapes import Features, by_column

GEOJSON_TYPE = re.compile(r"(Multi)?(Point|LineString|Polygon)|GeometryCollection")

log = logging.getLogger(__name__)

# The headings of x and y, less any unit in brackets. Degrees come first, since they need no CRS from elsewhere.
DEGREES = (r"(decimal|gps)?(lon|long|lng|longitude)(dd|deg|wgs84)?", r"(decimal|gps)?(lat|latitude)(dd|deg|wgs84)?")
MAP = (
    r"(point|map|utm|coord)?(x|easting|east)(coord|utm|m)?|utme",
    r"(point|map|utm|coord)?(y|northing|north)(coord|utm|m)?|utmn",
)
PIXELS = (r"(pixel)?(col|column)|sample", r"(pixel)?row|line")
WKT_HEADING = r"wkt|geom|geometry"


# GeoJSON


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
    table = by_column([_geojson_attributes(each.get("properties") or {}) for each in features])
    shapes = np.array([_geojson_shape(path, each["geometry"]) for each in features], object)
    return Features(path, shapes, table, f"EPSG:{code[1]}")


def _geojson_attributes(properties: dict[str, Any]) -> dict[str, Any]:
    """QuPath nests the class's name, beside its colour."""
    nested = properties.get("classification")
    return properties | {"classification": nested.get("name")} if isinstance(nested, dict) else properties


def _geojson_shape(path: Path, geometry: Any) -> Any:
    from shapely.geometry import shape

    if not geometry:
        return None
    if not GEOJSON_TYPE.fullmatch(geometry["type"]):
        raise InputError(f"{path} has a shape of type '{geometry['type']}'. Give Polygon or Point features.")
    return shape(geometry)


# KML, as Google Earth and QGIS save it


def read_kml(path: Path, layer: str | None, content: bytes | None = None) -> Features:
    """The columns are a placemark's name, its folder where there are several, and its extended data."""
    root = fromstring(path.read_bytes() if content is None else content)
    placemarks = list(_placemarks(root, None))
    several = len({folder for _, folder in placemarks}) > 1
    rows = [_kml_attributes(each) | ({"folder": folder} if several else {}) for each, folder in placemarks]
    table = {key: values for key, values in by_column(rows).items() if any(values)}
    styles = {f"#{each.get('id')}": each for tag in ("Style", "StyleMap") for each in root.iterfind(f".//{{*}}{tag}")}
    colours = {row: colour for row, (each, _) in enumerate(placemarks) if (colour := _kml_colour(each, styles))}
    return Features(
        path, np.array([_kml_shape(each) for each, _ in placemarks], object), table, "EPSG:4326", colours=colours
    )


def _placemarks(parent: Element, folder: str | None) -> Iterator[tuple[Element, str | None]]:
    for child in parent:
        tag = child.tag.rpartition("}")[2]
        if tag == "Placemark":
            yield child, folder
        elif tag in ("Folder", "Document"):
            yield from _placemarks(child, child.findtext("{*}name") or folder)


def _kml_attributes(placemark: Element) -> dict[str, str | None]:
    return {
        "name": placemark.findtext("{*}name"),
        **{each.get("name", ""): each.findtext("{*}value") for each in placemark.iterfind(".//{*}Data")},
        **{each.get("name", ""): each.text for each in placemark.iterfind(".//{*}SimpleData")},
    }


def _kml_shape(placemark: Element) -> Any:
    import shapely

    def points(parent: Element, where: str = "") -> list[list[list[float]]]:
        texts = (re.sub(r"\s*,\s*", ",", each.text or "") for each in parent.iterfind(f"{where}.//{{*}}coordinates"))
        return [[list(map(float, point.split(",")[:2])) for point in text.split()] for text in texts if text.strip()]

    parts = [
        *(shapely.Point(line[0]) for each in placemark.iterfind(".//{*}Point") for line in points(each)),
        *(shapely.LineString(line) for each in placemark.iterfind(".//{*}LineString") for line in points(each)),
        *(
            shapely.Polygon(ring, points(each, "{*}innerBoundaryIs/"))
            for each in placemark.iterfind(".//{*}Polygon")
            for ring in points(each, "{*}outerBoundaryIs/")
        ),
    ]
    return parts[0] if len(parts) == 1 else shapely.GeometryCollection(parts) or None


def _kml_colour(placemark: Element, styles: dict[str, Element]) -> Colour | None:
    style = placemark
    for _ in range(3):  # a placemark may name a style map, which names a style
        for kind in ("PolyStyle", "IconStyle"):
            text = style.findtext(f".//{{*}}{kind}/{{*}}color", "").strip()
            if re.fullmatch(r"[0-9a-fA-F]{8}", text):
                _, blue, green, red = bytes.fromhex(text)
                return red, green, blue
        style = styles.get(style.findtext(".//{*}styleUrl", "").strip(), style)
    return None


# A table of points, as a spreadsheet, a GPS receiver or a GIS saves it


def read_points(path: Path, layer: str | None) -> Features:
    import shapely

    table = read_table(path)
    pairs = {kind: [_heading(table, pattern) for pattern in kind] for kind in (DEGREES, MAP, PIXELS)}
    pairs = {kind: pair for kind, pair in pairs.items() if all(pair)}
    used = {_heading(table, WKT_HEADING), *(heading for pair in pairs.values() for heading in pair)}
    others = {heading: values for heading, values in table.columns.items() if heading not in used}
    if heading := _heading(table, WKT_HEADING):
        return Features(path, shapely.from_wkt(np.array(table.columns[heading], object)), others)
    if not pairs:
        raise InputError(
            f"{path} has no columns called x and y, longitude and latitude, or row and col. "
            f"Its headings are {', '.join(list(table.columns)[:20])}."
        )
    kind, pair = next(iter(pairs.items()))
    points = np.column_stack([_coordinates(table, heading) for heading in pair])
    if kind == PIXELS:
        log.warning("The %s and %s in %s are counted from 0.", *pair, path)
        points = np.floor(points) + 0.5
    shapes = shapely.points(points)
    shapes[np.isnan(points).any(axis=1)] = None
    return Features(path, shapes, others, "EPSG:4326" if kind == DEGREES else "", in_pixels=kind == PIXELS)


def _heading(table: CsvTable, pattern: str) -> str:
    """The first heading that fits the pattern and has values below it. Empty if there is none."""
    bare = {heading: re.sub(r"[(\[].*|[\W_]", "", heading.lower()) for heading in table.columns}
    return next(
        (heading for heading, values in table.columns.items() if re.fullmatch(pattern, bare[heading]) and any(values)),
        "",
    )


def _coordinates(table: CsvTable, heading: str) -> list[float]:
    numbers = []
    for row, text in enumerate(table.columns[heading]):
        try:
            numbers.append(
                math.nan if text is None or text.upper() in ("NA", "N/A", "#N/A") else table.number(text.rstrip("°"))
            )
        except ValueError:
            raise InputError(
                f"{table.where(row)} has '{text}' for {heading}. "
                "Write a plain number, in decimal degrees or map units, with no mark between the thousands."
            ) from None
    return numbers
