"""GeoTIFF, ERDAS and whatever else GDAL opens."""

import re
import struct
import threading
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4
from xml.etree import ElementTree

import numpy as np

from hsizoo.data.cube import ControlPoints
from hsizoo.errors import InputError
from hsizoo.io.raster.metadata import Metadata, described
from hsizoo.io.raster.variable import CACHE_BYTES, Colour, Variable, Window

NAME_COLUMN = re.compile(r"class_?names?|class|name|label|category", re.IGNORECASE)
RGB = ("red", "green", "blue")


def open_dataset(path: Path | str, **options: Any) -> Any:
    import rasterio

    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        return rasterio.open(path, **options)


def wkt_of(epsg: int) -> str:
    from rasterio.crs import CRS

    return CRS.from_epsg(epsg).to_wkt()


def georeference(dataset: Any) -> dict[str, Any]:
    """The fields of a Variable that say where it lies. GDAL gives the identity, or a local system, for 'none'."""
    place: dict[str, Any] = {"rpcs": tuple(dataset.tags(ns="RPC").items())} if dataset.tags(ns="RPC") else {}
    if not dataset.transform.is_identity and not dataset.transform.is_degenerate:
        # A LAN file has no CRS, and GDAL makes one up for it.
        on_earth = dataset.driver != "LAN" and dataset.crs and (dataset.crs.is_geographic or dataset.crs.is_projected)
        return place | {"crs": dataset.crs.to_wkt() if on_earth else None, "transform": tuple(dataset.transform)[:6]}
    points, crs = dataset.gcps
    if points:
        listed = tuple((each.col, each.row, each.x, each.y, each.z or 0) for each in points)
        place["gcps"] = ControlPoints(listed, crs.to_wkt() if crs else None)
    return place


def for_gdal(gcps: ControlPoints) -> list[Any]:
    from rasterio.control import GroundControlPoint

    return [GroundControlPoint(row, col, *place, id=str(n)) for n, (col, row, *place) in enumerate(gcps.points, 1)]


def open_gdal(path: Path) -> list[Variable]:
    import rasterio
    from rasterio.enums import ColorInterp, Interleaving, MaskFlags

    path = path.absolute()
    dataset = open_dataset(path)
    if not dataset.count:
        return []
    if dataset.driver == "GTiff":
        require_every_page(path)
        if dataset.count == 1 and dataset.subdatasets:
            return _pages(path, len(dataset.subdatasets))
    else:
        # GDAL fills in what a raw file or a JPEG has lost, unless it reads line by line and heeds warnings.
        with rasterio.Env(GDAL_ONE_BIG_READ=False, GDAL_ERROR_ON_LIBJPEG_WARNING=True):
            for row in (0, dataset.height - 1):
                dataset.read(dataset.count, window=((row, row + 1), (dataset.width - 1, dataset.width)))
    # GDAL calls the fourth of four byte bands alpha even when it is the near infrared.
    alpha = dataset.count > 4 and dataset.colorinterp[-1] == ColorInterp.alpha
    masked = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
    count = dataset.count - alpha
    dtype = np.dtype(np.float32) if alpha or masked else np.result_type(*set(dataset.dtypes))
    by_pixel = dataset.interleaving == Interleaving.pixel
    lock = threading.Lock()
    # Strips of a tiled file decode each tile once only if the cache holds a whole row of tiles.
    tall, wide = dataset.block_shapes[0]
    row_of_blocks = tall * (dataset.width + 2 * wide) * dataset.count * dtype.itemsize
    cache_bytes = min(max(CACHE_BYTES, row_of_blocks), 2 * CACHE_BYTES)

    def read(window: Window) -> np.ndarray:
        area = tuple((part.start, part.stop) for part in window[1:])
        bands, rows, cols = (max(0, part.stop - part.start) for part in window)
        # In the file's own order, GDAL copies whole runs and not one value at a time.
        values = (
            np.empty((rows, cols, bands), dtype).transpose(2, 0, 1)
            if by_pixel
            else np.empty((bands, rows, cols), dtype)
        )
        if not values.size:
            return values
        # Left alone, the block cache grows to 5% of the machine's memory.
        with lock, rasterio.Env(GDAL_CACHEMAX=cache_bytes):
            dataset.read(dataset.indexes[window[0]], window=area, out=values)
            if alpha or masked:
                seen = dataset.read(count + 1, window=area) if alpha else dataset.read_masks(1, window=area)
                values[:, seen == 0] = np.nan
        return values

    image = Variable(
        "",
        (count, *dataset.shape),
        dtype,
        read,
        chunks=(count, tall, wide),
        band_axis=0,
        class_names=lambda: _legend(path)[0],
        class_colours=lambda: _legend(path)[1],
        files=tuple(map(Path, dataset.files)),
    )
    return [_with_tags(image, dataset)]


def with_sidecar(image: Variable, sidecar: Path) -> Variable:
    """Add what GDAL, QGIS or EnMAP-Box has noted in a .aux.xml about a file that is read without GDAL."""
    from rasterio.io import MemoryFile

    folder, size = uuid4().hex, {"width": 1, "height": 1, "count": image.shape[image.band_axis or 0]}
    with MemoryFile(dirname=folder, filename="pixel.tif") as pixel:
        open_dataset(pixel.name, mode="w", driver="GTiff", dtype="float64", **size).close()
        with (
            MemoryFile(sidecar.read_bytes(), dirname=folder, filename="pixel.tif.aux.xml"),
            open_dataset(pixel.name) as dataset,
        ):
            names, colours = _legend(pixel.name) if size["count"] == 1 else ({}, {})
            image = replace(image, class_names=names.copy, class_colours=colours.copy, files=(*image.files, sidecar))
            # The ENVI domain is a copy of the header, and is not updated when someone edits that.
            return _with_tags(image, dataset, domains=(None,))


def _with_tags(image: Variable, dataset: Any, domains: tuple[str | None, ...] = (None, "ENVI")) -> Variable:
    """A band's own tags overrule the file's lists, as in EnMAP-Box."""
    count = image.shape[image.band_axis or 0]
    scales, offsets = dataset.scales[:count], dataset.offsets[:count]
    own = Metadata({"data gain values": scales, "data offset values": offsets})
    image = described(image, own)
    packing = image.packing
    for domain in domains:
        image = described(image, Metadata(dataset.tags(ns=domain)))
    for domain in ("IMAGERY", *reversed(domains)):
        tags = [Metadata(dataset.tags(band + 1, ns=domain)) for band in range(count)]
        image = described(image, Metadata.of_bands(tags))
    names = [(name or "").replace(",", " ") for name in dataset.descriptions[:count]]
    image = described(image, Metadata({"band names": names}))
    nodata = image.nodata if dataset.nodata is None else dataset.nodata
    return replace(image, nodata=nodata, packing=packing or image.packing, **georeference(dataset))


def _pages(path: Path, count: int) -> list[Variable]:
    """tifffile and ImageJ save an array as a page for each index of its first axis, whichever that is."""
    pages = []
    for number in range(1, count + 1):
        with open_dataset(f"GTIFF_DIR:{number}:{path}") as page:
            pages.append(page.read(1))
    # A page of another size is a thumbnail.
    return [Variable.holding("", np.stack([page for page in pages if page.shape == pages[0].shape]))]


def _legend(path: Path | str) -> tuple[dict[int, str], dict[int, Colour]]:
    """The classes' names and colours. rasterio shows no categories or attribute table, but a VRT copy has both."""
    import rasterio.shutil
    from rasterio.io import MemoryFile

    with open_dataset(path) as dataset, MemoryFile(ext=".vrt") as copy:
        rasterio.shutil.copy(dataset, copy.name, driver="VRT")
        root = ElementTree.fromstring(copy.read().decode(errors="replace"))
    rows = _attribute_table(root)
    name = next((column for row in rows.values() for column in row if NAME_COLUMN.fullmatch(column)), "")
    # Our own maps repeat their names in tags, which survive the loss of the sidecar.
    tags = ((re.fullmatch(r"CLASS_(\d+)", each.get("key", "")), each.text) for each in root.iter("MDI"))
    names = (
        {id_: each.text for id_, each in enumerate(root.findall(".//CategoryNames/Category")) if each.text}
        or {id_: text for id_, row in rows.items() if (text := row.get(name))}
        or {int(key[1]): text for key, text in tags if key and text}
    )
    levels = {
        id_: [float(each.get(f"c{channel}", 0)) for channel in (1, 2, 3)]
        for id_, each in enumerate(root.findall(".//ColorTable/Entry"))
    } or {id_: [float(row[channel]) for channel in RGB] for id_, row in rows.items() if all(map(row.get, RGB))}
    # ERDAS gives a table's colours from 0 to 1.
    full = 255 if max(map(max, levels.values()), default=0) <= 1 else 1
    return names, {id_: (round(r * full), round(g * full), round(b * full)) for id_, (r, g, b) in levels.items()}


def _attribute_table(root: ElementTree.Element) -> dict[int, dict[str, str]]:
    table = root.find(".//GDALRasterAttributeTable")
    if table is None:
        return {}
    columns = [each.findtext("Name", "").lower() for each in table.findall("FieldDefn")]
    first = float(table.get("Row0Min", 0))
    rows = [dict(zip(columns, (cell.text or "" for cell in row), strict=True)) for row in table.findall("Row")]
    return {int(float(row.get("value") or first + number)): row for number, row in enumerate(rows)}


def require_every_page(path: Path) -> None:
    size, seen = path.stat().st_size, set()
    with path.open("rb") as file:
        order = "<" if file.read(2) == b"II" else ">"

        def number(code: str, offset: int) -> int:
            if offset + struct.calcsize(code) > size:
                raise InputError(f"{path} is cut short: a page lies beyond its {size:,} bytes. Copy the file again.")
            file.seek(offset)
            return struct.unpack(order + code, file.read(struct.calcsize(code)))[0]

        # A page is a count of tags, the tags, and the offset of the next page. BigTIFF widens all three.
        count, tag_bytes, pointer = ("Q", 20, "Q") if number("H", 2) == 43 else ("H", 12, "I")
        page = number(pointer, struct.calcsize(pointer))
        while page and page not in seen:
            seen.add(page)
            page = number(pointer, page + struct.calcsize(count) + number(count, page) * tag_bytes)
