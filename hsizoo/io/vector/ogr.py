"""GeoPackages and shapefiles, through pyogrio."""

import struct
import warnings
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from io import BytesIO
from pathlib import Path, PurePath
from typing import Any

from hsizoo.errors import InputError, Setting
from hsizoo.io.vector.shapes import Features

SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")


def choose_layer(path: Path, layers: list[str], layer: str | None) -> str:
    chosen = [each for each in layers if layer is None or each == str(layer)]
    if not layers:
        raise InputError(f"{path} holds no features.")
    if len(chosen) != 1:
        raise InputError(f"Pick a layer of {path} with ", Setting("data.layer"), f"=NAME: {', '.join(layers)}.")
    return chosen[0]


def read_geopackage(path: Path, layer: str | None, content: bytes | None = None) -> Features:
    import pyogrio

    # pyogrio tries every driver on a file, and some of those follow links to the network.
    with path.open("rb") if content is None else BytesIO(content) as file:
        if file.read(15) != b"SQLite format 3":
            raise InputError(f"{path} is not a GeoPackage, though its name says so.")
    source: Any = content or path.absolute()
    if not content and {"!", ";"} & set(str(source)):  # pyogrio would cut the path there
        source = path.read_bytes()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        # Tables without shapes, such as QGIS's styles, are layers too.
        layers = [name for name, shape_type in pyogrio.list_layers(source) if shape_type]
    chosen = choose_layer(path, layers, layer)
    return replace(_read(path, source, chosen), layer=chosen if len(layers) > 1 else None)


def read_shapefile(path: Path, layer: str | None) -> Features:
    choose_layer(path, [path.stem], layer)
    return shapefile_among(path, path, path.absolute().parent.iterdir(), Path.read_bytes)


def shapefile_among(
    path: Path, main: PurePath, siblings: Iterable[PurePath], content: Callable[[Any], bytes]
) -> Features:
    """The shapefile whose .shp is `main`, with its other parts from among the `siblings` in a folder or an archive."""
    # An exact name comes last, and so wins over one in another case of letters.
    same = sorted(
        (each for each in siblings if each.stem.lower() == main.stem.lower()), key=lambda each: each.stem == main.stem
    )
    parts = {each.suffix.lower(): each for each in same if each.suffix.lower() in SHAPEFILE_PARTS}
    for suffix in SHAPEFILE_PARTS[:3]:
        if suffix not in parts:
            raise InputError(f"A shapefile is several files, and {main.stem}{suffix} is missing beside {main}.")
    packed = BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for suffix, part in parts.items():
            data = content(part)
            archive.writestr(f"layer{suffix}", data)
            if len(data) < _stated_length(suffix, data):
                raise InputError(f"{part} is cut short. Copy the shapefile again.")
    return _read(path, packed.getvalue(), "layer")


def _stated_length(suffix: str, data: bytes) -> int:
    """GDAL takes the records that a file has lost for empty ones."""
    if suffix == ".dbf":
        records, start, size = struct.unpack_from("<IHH", data, 4)
        return start + records * size
    return 2 * struct.unpack_from(">I", data, 24)[0] if suffix in (".shp", ".shx") else 0


def _read(path: Path, source: Any, layer: str) -> Features:
    import pyogrio.raw
    import shapely

    with warnings.catch_warnings(action="ignore"):
        # GDAL hands over a shapefile's text as it is stored unless the file states its encoding.
        encoding = pyogrio.read_info(source, layer)["encoding"]
        about, _, shapes, columns = pyogrio.raw.read(
            source, layer, None if encoding == "UTF-8" else "UTF-8", force_2d=True, datetime_as_string=True
        )
    table = {str(key): values.tolist() for key, values in zip(about["fields"], columns, strict=True)}
    return Features(path, shapely.from_wkb(shapes, on_invalid="fix"), table, about["crs"] or "")
