"""The text header of an ENVI file, and where it puts its image: map info, geo points and rpc info."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from hsizoo.data.cube import ControlPoints
from hsizoo.errors import InputError
from hsizoo.io.raster.gdal import georeference, open_dataset, wkt_of
from hsizoo.io.raster.metadata import UNITS, Metadata, nanometres, plain_key

KEY = re.compile(r"^([^=\n{};]+)=[ \t]*(\s*\{)?", re.MULTILINE)
PLAIN_VALUE = re.compile(r"[^;\n]*")
LISTS = ("wavelength", "bbl", "data gain values", "data offset values", "data ignore value", "reflectance scale factor")

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
MAP_INFO = re.compile(rf"[^,{{]*(,\s*{NUMBER}\s*){{6}}(,|$)")
ROTATION = re.compile(r",\s*rotation\s*=([^,]*)", re.IGNORECASE)
MAP_UNITS = re.compile(r",\s*units\s*=([^,]*)", re.IGNORECASE)
# In the order of rpc info, under GDAL's names.
RPC_NUMBERS = tuple(f"{axis}_{kind}" for kind in ("OFF", "SCALE") for axis in ("LINE", "SAMP", "LAT", "LONG", "HEIGHT"))
RPC_POLYNOMIALS = ("LINE_NUM_COEFF", "LINE_DEN_COEFF", "SAMP_NUM_COEFF", "SAMP_DEN_COEFF")
DEGREES = {"seconds": 1 / 3600, "minutes": 1 / 60}


class EnviHeader(Metadata):
    """People edit these by hand, so a value that makes no sense is refused and not passed over."""

    def __init__(self, path: Path) -> None:
        self.path = path
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        self.is_envi = text.lstrip().upper().startswith("ENVI")
        super().__init__(dict(_entries(re.sub(r"(?m)^[ \t]*;[^}\n]*$", "", text))) if self.is_envi else {})

    def refuse(self, key: str, expected: str) -> InputError:
        found = f"'{key} = {self.raw(key)[:40]}'" if key in self.entries else f"no '{key}' line"
        return InputError(f"The ENVI header {self.path} has {found}; it should be {expected}.")

    def choice(self, key: str, choices: dict[str, Any], default: str = "") -> Any:
        if self.text(key, default) not in choices:
            raise self.refuse(key, "one of " + ", ".join(choices))
        return choices[self.text(key, default)]

    def count(self, key: str, least: int = 1, default: str = "") -> int:
        text = self.text(key, default)
        if not text.isdecimal() or int(text) < least:
            raise self.refuse(key, f"a whole number from {least} up")
        return int(text)

    def numbers(self, key: str | re.Pattern[str]) -> list[float]:
        values = super().numbers(key)
        if key in LISTS and self.text(key) and (not values or self.text(key).startswith("{")):
            raise self.refuse(str(key), "made of numbers, with a closing brace if it is a list")
        return values

    def words(self, key: str) -> list[str]:
        if key == "class names" and self.text(key).startswith("{"):
            raise self.refuse(key, "a list with a closing brace")
        return super().words(key)

    def wavelengths(self) -> tuple[float, ...] | None:
        return nanometres(self.numbers("wavelength"), self.text(UNITS))

    def check_values(self) -> None:
        """Refuse what would otherwise leave the cube's values silently wrong."""
        values, bands = {key: self.numbers(key) for key in LISTS}, self.count("bands")
        for key in ("bbl", "data gain values", "data offset values"):
            if len(values[key]) not in (0, bands):
                raise self.refuse(key, f"a list of {bands} values, not {len(values[key])}")
        if len(set(values["data ignore value"])) > 1:
            raise self.refuse("data ignore value", "one number")
        if len(values["reflectance scale factor"]) not in (0, 1, bands):
            raise self.refuse("reflectance scale factor", "one number")


def _entries(text: str) -> Iterator[tuple[str, str]]:
    """Each key with its value. A value whose brace is never closed ends with its line, and keeps that brace."""
    opened, closing = [], {}
    for brace in re.finditer(r"[{}]", text):
        if brace[0] == "{":
            opened.append(brace.end())
        elif opened:
            closing[opened.pop()] = brace.start()
    position, seen, doubtful = 0, set(), False
    while entry := KEY.search(text, position):
        key, start = plain_key(entry[1]), entry.end()
        if entry[2] and start in closing:
            value, position = text[start : closing[start]], closing[start]
        else:
            rest = PLAIN_VALUE.match(text, start - 1 if entry[2] else start)
            value, position = (rest[0], rest.end()) if rest else ("", start)
            doubtful = doubtful or bool(entry[2])
        # What follows an open brace may be a description's own text.
        if not (doubtful and key in seen):
            yield key, value.strip()
        seen.add(key)


def placement(header: Metadata) -> dict[str, Any]:
    """The fields of a Variable that say where it lies."""
    place: dict[str, Any] = {}
    if header.raw("map info"):
        transform = map_transform(header.raw("map info"))
        if transform != (1, 0, 0, 0, 1, 0) and transform[0] * transform[4] != transform[1] * transform[3]:
            place = {"transform": transform, "crs": _crs(header)}
    points = header.numbers("geo points")
    if not place and len(points) >= 12 and len(points) % 4 == 0:
        # Pixels are counted from 1, and latitude comes first.
        rows = np.reshape(points, (-1, 4)).tolist()
        place["gcps"] = ControlPoints(tuple((col - 1, row - 1, x, y, 0) for col, row, y, x in rows), wkt_of(4326))
    rpc = header.numbers("rpc info")
    if len(rpc) >= 90:
        # A subset keeps the whole image's coefficients, and adds its own first row and column.
        rpc[:2] = np.subtract(rpc[:2], rpc[90:92] if len(rpc) >= 92 else 0).tolist()
        texts = [*map(str, rpc[:10]), *(" ".join(map(str, rpc[start : start + 20])) for start in (10, 30, 50, 70))]
        place["rpcs"] = tuple(zip(RPC_NUMBERS + RPC_POLYNOMIALS, texts, strict=True))
    return place


def map_transform(map_info: str) -> tuple[float, ...]:
    """The grid turns anticlockwise about its tie point. GDAL turns it about the corner, and shears oblong pixels."""
    col, row, x, y, width, height = map(float, map_info.split(",")[1:7])
    degrees = float(stated[1]) if (stated := ROTATION.search(map_info)) else 0
    if abs(degrees) == 180:  # GDAL's way of writing that south is at the top
        a, b, d, e = width, 0.0, 0.0, height
    else:
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        a, b, d, e = cos * width, sin * height, sin * width, -cos * height
    transform = a, b, x - a * (col - 1) - b * (row - 1), d, e, y - d * (col - 1) - e * (row - 1)
    return tuple(each * DEGREES.get(_units(map_info), 1) for each in transform)


def _units(map_info: str) -> str:
    return stated[1].strip().lower() if (stated := MAP_UNITS.search(map_info)) else ""


def _crs(header: Metadata) -> str | None:
    """GDAL knows ENVI's projections and datums, but takes any feet for international ones, whatever the CRS says."""
    from rasterio.crs import CRS

    units = _units(header.raw("map info"))
    map_info = MAP_UNITS.sub("", ROTATION.sub("", header.raw("map info")))
    if header.raw("coordinate system string") or not units:
        return _crs_by_gdal(header, map_info)
    if units in ("feet", "us feet") and (metric := _crs_by_gdal(header, f"{map_info}, units=Meters")):
        # Each state's law fixes its foot, and the EPSG registry has that one.
        surveyed = CRS.from_dict(CRS.from_wkt(metric).to_dict() | {"units": "us-ft"})
        code = surveyed.to_epsg() if map_info.lower().startswith("state plane") else None
        if code or units == "us feet":
            return wkt_of(code) if code else surveyed.to_wkt()
    return _crs_by_gdal(header, f"{map_info}, units={units}")


def _crs_by_gdal(header: Metadata, map_info: str) -> str | None:
    from rasterio.io import MemoryFile

    entries = {"map info": map_info} | {key: header.raw(key) for key in ("projection info", "coordinate system string")}
    lines = ["ENVI", "samples = 1", "lines = 1", "bands = 1", "data type = 2"]
    lines += [f"{key} = {{{' '.join(value.split())}}}" for key, value in entries.items() if value]
    folder = uuid4().hex
    with (
        MemoryFile("\n".join(lines).encode(), dirname=folder, filename="pixel.hdr"),
        MemoryFile(bytes(2), dirname=folder, filename="pixel.img") as pixel,
        open_dataset(pixel.name, driver="ENVI") as dataset,
    ):
        return georeference(dataset).get("crs")
