"""Which reader a file of shapes needs, also inside a ZIP archive."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

from hsizoo.errors import InputError, Setting
from hsizoo.io.raster.formats import SUPPORTED
from hsizoo.io.raster.variable import reading
from hsizoo.io.vector.ogr import choose_layer, read_geopackage, read_shapefile, shapefile_among
from hsizoo.io.vector.rois import read_roi_text, read_roi_xml
from hsizoo.io.vector.shapes import Features
from hsizoo.io.vector.text_formats import read_geojson, read_kml, read_points

MEMBER_READERS = {".gpkg": read_geopackage, ".kml": read_kml, ".geojson": read_geojson}
LARGEST_MEMBER = 2**30  # bytes, once unpacked

Reader = Callable[[Path, str | None], Features]


def read_archive(path: Path, layer: str | None) -> Features:
    with ZipFile(path) as archive:
        listed = {PurePosixPath(each.filename): each for each in archive.infolist()}
        # macOS adds a companion to each file, whose name starts with "._".
        members = {name: each for name, each in listed.items() if not name.name.startswith("._")}

        def content(name: PurePosixPath) -> bytes:
            if members[name].file_size > LARGEST_MEMBER:
                raise InputError(f"{name} in {path} is over {LARGEST_MEMBER / 2**30:g} GB. Unpack it, and name it.")
            return archive.read(members[name])

        files = [name for name in members if name.suffix.lower() in (".shp", *MEMBER_READERS)]
        if not files:
            raise InputError(f"{path} holds no shapefile, GeoPackage, KML or GeoJSON. Unpack it, and name the file.")
        stems = [name.stem for name in files]
        layers = dict(zip(stems if len(set(stems)) == len(files) else map(str, files), files, strict=True))
        # The layers of an archive are its files, unless it has just one.
        inner = layer if len(files) == 1 else None
        name = files[0] if len(files) == 1 else layers[choose_layer(path, list(layers), layer)]
        if name.suffix.lower() == ".shp":
            features = shapefile_among(path, name, [each for each in members if each.parent == name.parent], content)
        else:
            features = MEMBER_READERS[name.suffix.lower()](path, inner, content(name))
        legend = PurePosixPath("macroclasses.xml")
        if legend in members:
            features = _with_macroclasses(features, content(legend))
    return features if len(files) == 1 else replace(features, layer=layer)


def _with_macroclasses(features: Features, legend: bytes) -> Features:
    """The Semi-Automatic Classification Plugin keeps its classes' names and colours beside the shapes."""
    from PIL import ImageColor

    root = fromstring(legend)
    stated = {each.get("id"): each for each in root}
    own = [stated.get(str(id_)) for id_ in features.table[root.get("macroclass_field", "macroclass_id")]]
    colours = {row: each.get("color", "") for row, each in enumerate(own) if each is not None}
    return replace(
        features,
        table={**features.table, "macroclass_name": [None if each is None else each.get("name") for each in own]},
        colours={row: ImageColor.getrgb(text)[:3] for row, text in colours.items() if text.startswith("#")},
    )


READERS: dict[str, Reader] = {
    ".gpkg": read_geopackage,
    ".shp": read_shapefile,
    ".kml": read_kml,
    **dict.fromkeys((".geojson", ".json"), read_geojson),
    **dict.fromkeys((".zip", ".kmz", ".scp", ".scpx"), read_archive),
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_points),
}
LAYERED = (read_geopackage, read_shapefile, read_archive)


def is_vector(path: Path) -> bool:
    return _reader(path) is not None


def _reader(path: Path) -> Reader | None:
    suffix = path.suffix.lower()
    if suffix in (".xml", ".txt", ".csv", ".asc", ".roi") and path.is_file():
        with reading(path), path.open("rb") as file:
            start = file.read(2048).lower()
        if b"<regionsofinterest" in start:
            return read_roi_xml
        if b"; roi name:" in start:
            return read_roi_text
        if start.startswith((b"ncols", b"north:")):  # the text rasters of ArcGIS and GRASS
            return None
    return READERS.get(suffix)


def read_features(path: Path, layer: str | None = None) -> Features:
    """The shapes and attributes of at least one feature."""
    if not (reader := _reader(path)):
        raise InputError(f"The format of {path} is unsupported for polygons and points. {SUPPORTED}")
    if layer is not None and reader not in LAYERED:
        raise InputError(Setting("data.layer"), f" does not apply to {path}, which has no layers.")
    with reading(path):
        try:
            features = reader(path, layer)
        except UnicodeError:
            raise InputError(f"The text in {path} is not UTF-8. Save it again with that encoding.") from None
    if not len(features):
        raise InputError(f"{path} holds no features.")
    return features
