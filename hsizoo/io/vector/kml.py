"""KML, as Google Earth and QGIS save it. GDAL would give each folder as a layer of its own, and no colours."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from hsizoo.io.raster.variable import Colour
from hsizoo.io.vector.shapes import Features, by_column


def read_kml(path: Path, layer: str | None, content: bytes | None = None) -> Features:
    """The columns are a placemark's name, its folder where there are several, and its extended data."""
    root = fromstring(path.read_bytes() if content is None else content)
    placemarks = list(_placemarks(root, None))
    several = len({folder for _, folder in placemarks}) > 1
    rows = [_attributes(each) | ({"folder": folder} if several else {}) for each, folder in placemarks]
    table = {key: values for key, values in by_column(rows).items() if any(values)}
    styles = {f"#{each.get('id')}": each for tag in ("Style", "StyleMap") for each in root.iterfind(f".//{{*}}{tag}")}
    colours = {row: colour for row, (each, _) in enumerate(placemarks) if (colour := _colour(each, styles))}
    return Features(
        path, np.array([_shape(each) for each, _ in placemarks], object), table, "EPSG:4326", colours=colours
    )


def _placemarks(parent: Element, folder: str | None) -> Iterator[tuple[Element, str | None]]:
    for child in parent:
        tag = child.tag.rpartition("}")[2]
        if tag == "Placemark":
            yield child, folder
        elif tag in ("Folder", "Document"):
            yield from _placemarks(child, child.findtext("{*}name") or folder)


def _attributes(placemark: Element) -> dict[str, str | None]:
    return {
        "name": placemark.findtext("{*}name"),
        **{each.get("name", ""): each.findtext("{*}value") for each in placemark.iterfind(".//{*}Data")},
        **{each.get("name", ""): each.text for each in placemark.iterfind(".//{*}SimpleData")},
    }


def _shape(placemark: Element) -> Any:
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


def _colour(placemark: Element, styles: dict[str, Element]) -> Colour | None:
    style = placemark
    for _ in range(3):  # a placemark may name a style map, which names a style
        for kind in ("PolyStyle", "IconStyle"):
            if re.fullmatch(r"[0-9a-fA-F]{8}", text := style.findtext(f".//{{*}}{kind}/{{*}}color", "").strip()):
                _, blue, green, red = bytes.fromhex(text)
                return red, green, blue
        style = styles.get(style.findtext(".//{*}styleUrl", "").strip(), style)
    return None
