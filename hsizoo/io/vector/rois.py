"""ENVI's regions of interest (ROIs), saved as XML or exported as text. A region's name is its class."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from hsizoo.errors import InputError
from hsizoo.io.raster.envi_header import map_transform
from hsizoo.io.raster.metadata import Metadata
from hsizoo.io.raster.variable import Colour, reading
from hsizoo.io.vector.shapes import Features

# ENVI Classic adds these to a name in its lists: "Water [Blue] 120 points".
LISTED_AS = re.compile(r" \[\w+\] \d+ points$")
NUMBER_STARTS = "-0123456789"


def read_roi_xml(path: Path, layer: str | None) -> Features:
    import shapely

    regions = fromstring(path.read_bytes()).findall("Region")
    systems, shapes = set(), []
    for region in regions:
        if region.find("ThresholdDef") is not None:
            raise InputError(f"The ROI {region.get('name')} of {path} is a threshold. Convert it to pixels in ENVI.")
        placed = [*map(_geometry, region.findall("GeometryDef")), *map(_pixels, region.findall("PixelDef"))]
        systems |= {crs for crs, _ in placed}
        shapes.append(shapely.GeometryCollection([part for _, parts in placed for part in parts]) or None)
    if len(systems) > 1:
        raise InputError(f"The ROIs of {path} were drawn in different coordinate systems. Reconcile them in ENVI.")
    crs = systems.pop() if systems else ""
    names, colours = ([region.get(key, "") for region in regions] for key in ("name", "color"))
    return _features(path, shapes, names, colours, crs=crs, in_pixels=not crs)


def _pairs(parent: Element, where: str) -> list[np.ndarray]:
    return [np.array((each.text or "").split(), float).reshape(-1, 2) for each in parent.iterfind(where)]


def _geometry(definition: Element) -> tuple[str, list[Any]]:
    import shapely

    crs = definition.findtext("CoordSysStr", "").strip()
    return "" if crs.lower() == "none" else crs, [
        *(shapely.Point(point) for points in _pairs(definition, ".//Point/Coordinates") for point in points),
        *(shapely.LineString(line) for line in _pairs(definition, ".//LineString/Coordinates")),
        *(
            shapely.Polygon(ring, _pairs(polygon, "Interior//Coordinates"))
            for polygon in definition.iterfind(".//Polygon")
            for ring in _pairs(polygon, "Exterior//Coordinates")
        ),
    ]


def _pixels(definition: Element) -> tuple[str, list[Any]]:
    """Columns and rows from 0, of the image that the spatial reference describes."""
    from shapely.affinity import affine_transform

    outline = _outline(np.concatenate([np.empty((0, 2)), *_pairs(definition, "Coordinates")]))
    stated = Metadata(dict(re.findall(r"(\w+)=(\{[^}]*\}|\S+)", definition.findtext("SpatialRef", ""))))
    if not (crs := stated.raw("coordsys").strip("{}")):
        return "", [outline]
    col, row, *place = stated.numbers("tiepoint") + stated.numbers("pixelsize")
    map_info = ", ".join(map(str, ["", col + 1, row + 1, *place, f"rotation={stated.text('rotation', '0')}"]))
    a, b, x, d, e, y = map_transform(map_info)
    return crs, [affine_transform(outline, (a, b, d, e, x, y))]


def _outline(pixels: np.ndarray) -> Any:
    """Polygons around these columns and rows, so that pixels that touch are one field and not many points."""
    import shapely

    rows, cols = np.unique(pixels[:, ::-1].round(), axis=0).T
    starts = (np.diff(rows, prepend=np.nan) != 0) | (np.diff(cols, prepend=np.nan) != 1)
    return shapely.union_all(shapely.box(cols[starts], rows[starts], cols[np.roll(starts, -1)] + 1, rows[starts] + 1))


def read_roi_text(path: Path, layer: str | None) -> Features:
    """Comments that name the regions and count their pixels, a row of headings, and then a row for each pixel."""
    import shapely

    text = path.read_text(encoding="utf-8-sig", errors="replace")
    names, colours, counts = (re.findall(rf"(?m)^; *ROI {key}:(.*)$", text) for key in ("name", "rgb value", "npts"))
    counts = [int(count.strip(" ,")) for count in counts]
    lines = [line for line in map(str.strip, text.lower().splitlines()) if line.strip(",; ")]
    rows = [re.split(r"[\s,]+", line, maxsplit=8) for line in lines if line[0] in NUMBER_STARTS]
    heading = next((above for above, line in pairwise(lines) if line[0] in NUMBER_STARTS), "")
    headings = re.findall(r"(?:map |file )?[^\s,;]+", heading)
    if len(names) != len(counts) or sum(counts) != len(rows) or min(counts, default=0) < 0:
        raise InputError(f"{path} is cut short or was edited: it lists {len(rows):,} of its {sum(counts):,} pixels.")
    # ENVI Classic counts X and Y from 1, and later versions their File X and File Y from 0.
    for x, y, first in (("x", "y", 1), ("file x", "file y", 0), ("lon", "lat", None)):
        if x in headings and y in headings:
            points = np.array([[row[headings.index(x)], row[headings.index(y)]] for row in rows], float).reshape(-1, 2)
            regions = np.split(points - (first or 0), np.cumsum(counts)[:-1])
            if first is None:
                return _features(path, [shapely.MultiPoint(each) for each in regions], names, colours, crs="EPSG:4326")
            stated = re.search(r"File Dimensions?: *(\d+) x (\d+)", text)
            size = (int(stated[2]), int(stated[1])) if stated else None
            if size and ((points - first < 0) | (points - first >= size[::-1])).any():
                raise InputError(f"{path} lists pixels outside its own image. Save the ROIs as XML or as a shapefile.")
            return _features(path, list(map(_outline, regions)), names, colours, in_pixels=True, image_size=size)
    raise InputError(f"{path} does not say where its pixels are. Export the ROIs again with their X and Y.")


def read_roi_numbers(path: Path, shape: tuple[int, int]) -> np.ndarray:
    """A text export as a raster of each region's place in the list, from 1. It has `shape` unless it states another."""
    from rasterio.features import rasterize

    with reading(path):
        regions = read_roi_text(path, None)
    if not regions.in_pixels:
        raise InputError(f"{path} does not give its pixels' X and Y. Export the ROIs again with them.")
    numbered = [(outline, number) for number, outline in enumerate(regions.shapes, 1) if not outline.is_empty]
    return rasterize(numbered, regions.image_size or shape, dtype="int32")


def _features(path: Path, shapes: list[Any], names: Sequence[str], colours: Sequence[str], **place: Any) -> Features:
    levels = {row: re.findall(r"\d{1,3}", text) for row, text in enumerate(colours[: len(shapes)])}
    rgb: dict[int, Colour] = {
        row: (int(each[0]), int(each[1]), int(each[2]))
        for row, each in levels.items()
        if len(each) == 3 and max(map(int, each)) < 256
    }
    table = {"name": [LISTED_AS.sub("", name.strip(" ,")) for name in names]}
    return Features(path, np.array(shapes, object), table, class_column="name", colours=rgb, **place)
