"""A table of points, as a spreadsheet, a GPS receiver or a GIS saves it."""

import logging
import math
import re
from pathlib import Path

import numpy as np

from hsizoo.errors import InputError
from hsizoo.io.tables.csv_table import CsvTable, read_table
from hsizoo.io.vector.shapes import Features

log = logging.getLogger(__name__)

# The headings of x and y, less any unit in brackets. Degrees come first, since they need no CRS from elsewhere.
DEGREES = (r"(decimal|gps)?(lon|long|lng|longitude)(dd|deg|wgs84)?", r"(decimal|gps)?(lat|latitude)(dd|deg|wgs84)?")
MAP = (
    r"(point|map|utm|coord)?(x|easting|east)(coord|utm|m)?|utme",
    r"(point|map|utm|coord)?(y|northing|north)(coord|utm|m)?|utmn",
)
PIXELS = (r"(pixel)?(col|column)|sample", r"(pixel)?row|line")
SHAPE = r"wkt|geom|geometry"


def read_points(path: Path, layer: str | None) -> Features:
    import shapely

    table = read_table(path)
    pairs = {kind: [_heading(table, pattern) for pattern in kind] for kind in (DEGREES, MAP, PIXELS)}
    pairs = {kind: pair for kind, pair in pairs.items() if all(pair)}
    used = {_heading(table, SHAPE), *(heading for pair in pairs.values() for heading in pair)}
    others = {heading: values for heading, values in table.columns.items() if heading not in used}
    if heading := _heading(table, SHAPE):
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
    """Empty if there is none."""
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
