"""The mark by which hsizoo knows its own outputs: their kind and, for a raster, a checksum of the pixels.

The mark lies inside the file, so it follows copies. A map that someone has corrected by hand no longer fits its
checksum, and counts as theirs.
"""

import json
import re
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

KEY = "hsizoo_output"
AREA_COLUMNS = "id,name,pixels,share,"  # how a table of areas begins, after any column of images
VERDICT_COLUMNS = "image,verdict,share,pixels"


def mark(kind: str, pixels: Iterable[Any]) -> str:
    """`pixels` are buffers. The mark's length depends on the kind alone."""
    checksum = 0
    for part in pixels:
        checksum = zlib.crc32(part, checksum)
    return f"{kind} {checksum:08x}"


def rest_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, 2**20), b"")


def _verified(text: str, pixels: Iterable[Any]) -> str | None:
    kind = text.partition(" ")[0]
    return kind if kind and mark(kind, pixels) == text else None


def _geotiff_kind(path: Path) -> str | None:
    import rasterio

    with warnings.catch_warnings(action="ignore"), rasterio.open(path, driver="GTiff") as file:
        blocks = (file.read(window=window) for _, window in file.block_windows(1))
        return _verified(file.tags().get(KEY, ""), blocks)


def envi_kind(header: Path, data: Path) -> str | None:
    with data.open("rb") as file:
        return _verified(_line(header.read_bytes()), rest_of(file))


def _npy_kind(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(10)
        return _verified(_line(file.read(int.from_bytes(start[8:], "little"))), rest_of(file))


def _line(header: bytes) -> str:
    found = re.search(rf"{KEY} = (\w+ \w+)", header.decode("latin-1"))
    return found[1] if found else ""


def _png_kind(path: Path) -> str | None:
    from PIL import Image

    with Image.open(path) as image:
        return _verified(image.info[KEY], [image.tobytes()])


def layer_parts(shapes: Iterable[bytes], columns: Iterable[Any]) -> Iterator[bytes]:
    """What the mark of a layer of polygons covers: their WKB and their attributes."""
    yield from shapes
    yield from (repr(values.tolist()).encode() for values in columns)


def _geopackage_kind(path: Path) -> str | None:
    import pyogrio.raw

    with path.open("rb") as file:
        if file.read(6) != b"SQLite" or len(pyogrio.list_layers(path)) > 1:
            return None
    text = pyogrio.read_info(path)["dataset_metadata"][KEY]
    _, _, shapes, columns = pyogrio.raw.read(path)
    return _verified(text, layer_parts(shapes, columns))


def _csv_kind(path: Path) -> str | None:
    with path.open(encoding="utf-8") as file:
        headings = file.readline(200)
    if headings.strip() == VERDICT_COLUMNS:
        return "verdicts"
    return "areas" if headings.removeprefix("image,").startswith(AREA_COLUMNS) else None


def _json_kind(path: Path) -> str | None:
    return json.loads(path.read_bytes())[KEY]


def _onnx_kind(path: Path) -> str | None:
    import onnx

    entries = onnx.load(path, load_external_data=False).metadata_props
    return "model" if any(entry.key == "hsizoo" for entry in entries) else None


# Each gives the kind of a file of its format. For a stranger's file it gives None, or fails.
READERS: dict[str, Callable[[Path], str | None]] = {
    ".tif": _geotiff_kind,
    ".tiff": _geotiff_kind,
    ".npy": _npy_kind,
    ".png": _png_kind,
    ".gpkg": _geopackage_kind,
    ".csv": _csv_kind,
    ".json": _json_kind,
    ".onnx": _onnx_kind,
}
