"""ENVI: a text header beside a file of raw values.

GDAL is asked only for the CRS. It reads a file that is cut short as zeros, takes an unknown
interleave for BSQ, and rejects a header that Notepad has given a byte-order mark.
"""

import gzip
import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.errors import InputError
from hsizoo.io.raster.arrays import flat_reader, require_bytes
from hsizoo.io.raster.envi_header import MAP_INFO, EnviHeader, placement
from hsizoo.io.raster.gdal import with_sidecar
from hsizoo.io.raster.hdf5 import HDF4
from hsizoo.io.raster.metadata import described
from hsizoo.io.raster.variable import Variable

log = logging.getLogger(__name__)

DATA_SUFFIXES = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi", ".cube", ".gz", ".l1r")
TIFF = (".tif", ".tiff")
OTHER_FORMATS = (*TIFF, ".jp2", ".h5", ".hdf5", ".he5", ".hdf", ".nc", ".npy", ".mat")
NOT_DATA = (".png", ".jpg", ".jpeg", ".bmp", ".txt", ".csv", ".xml", ".json", ".pdf", ".zip", ".sta", ".enp", ".ovr")
DTYPES = {"1": "u1", "2": "i2", "3": "i4", "4": "f4", "5": "f8", "12": "u2", "13": "u4", "14": "i8", "15": "u8"}
AXES = {
    "bsq": ("bands", "lines", "samples"),
    "bil": ("lines", "bands", "samples"),
    "bip": ("lines", "samples", "bands"),
}


def header_beside(data: Path, thorough: bool = True) -> EnviHeader | None:
    """scene.img has scene.img.hdr or scene.hdr. If `thorough`, the folder is searched for any case of letters."""
    stems = (data.name, data.stem)
    paths = [data.with_name(stem + suffix) for stem in stems for suffix in (".hdr", ".HDR")]
    found = next(filter(Path.is_file, paths), None)
    if not found and thorough:
        names = {each.name.lower(): each for each in data.parent.iterdir()}
        found = next(filter(None, (names.get(f"{stem.lower()}.hdr") for stem in stems)), None)
    header = EnviHeader(found) if found else None
    return header if header and header.is_envi else None


def raw_data_beside(header: EnviHeader) -> list[Path]:
    """The files that have the header's name and a suffix that is usual for raw values."""
    paths = (
        header.path.with_name(header.path.stem + case(each)) for each in DATA_SUFFIXES for case in (str.upper, str)
    )
    # Some systems find one file under both cases.
    return list({each.resolve().name.lower(): each for each in paths if each.is_file()}.values())


def data_beside(header: EnviHeader) -> Path:
    stem = header.path.stem
    if header.path.with_name(stem).is_file():
        return header.path.with_name(stem)
    tiff = header.text("file type") == "tiff"
    found = [] if tiff else raw_data_beside(header)
    if len(found) != 1:
        siblings = [each for each in sorted(header.path.parent.iterdir()) if each.stem.lower() == stem.lower()]
        siblings = [each for each in siblings if each.is_file() and each != header.path]
        by_suffix = [each for each in siblings if each.suffix.lower() in (TIFF if tiff else DATA_SUFFIXES)]
        if header.is_envi and not (tiff and by_suffix):
            offset, shape, dtype = _layout(header)
            size = offset + math.prod(shape) * dtype.itemsize
            found = (
                [each for each in siblings if each.stat().st_size == size]
                or by_suffix
                or [each for each in siblings if each.suffix.lower() in OTHER_FORMATS]
                or [each for each in siblings if each.stat().st_size > size and each.suffix.lower() not in NOT_DATA]
            )
        else:
            found = by_suffix
    if not found:
        raise InputError(
            f"{header.path} is only a header. Put its data file ({stem}, {stem}.img, {stem}.dat, "
            f"{stem}.bsq or the like) in the same folder."
        )
    if len(found) > 1:
        names = " or ".join(each.name for each in found)
        raise InputError(f"{header.path} may describe {names}. Name the data file instead of the header.")
    return found[0]


def describes(header: EnviHeader, data: Path, variable: Variable) -> bool:
    """Whether the header is about this array of a file that has a format of its own, and not about a raw twin."""
    sizes = [size for key in AXES["bsq"] for size in header.numbers(key) if size > 1]
    if sorted(sizes) != sorted(variable.shape[axis] for axis in variable.long_axes):
        return False
    said = header.text("file type") == "tiff" and data.suffix.lower() in TIFF
    return said or header.path.stem.lower() == data.name.lower() or all(map(data.samefile, raw_data_beside(header)))


def with_header(variable: Variable, header: EnviHeader) -> Variable:
    header.check_values()
    if "map info" in header.entries and not MAP_INFO.match(header.raw("map info")):
        raise header.refuse("map info", "{projection, column, row, x, y, pixel width, pixel height, ...}")
    if variable.band_axis is None and variable.shape.count(header.count("bands")) == 1:
        variable = replace(variable, band_axis=variable.shape.index(header.count("bands")))
    place = {} if variable.transform else placement(header)
    return replace(described(variable, header), files=(header.path, *variable.files), **place)


def _layout(header: EnviHeader) -> tuple[int, tuple[int, ...], np.dtype]:
    dtype = np.dtype(header.choice("data type", DTYPES))
    order = header.choice("byte order", {"0": "<", "1": ">"}, default="0")
    shape = tuple(header.count(axis) for axis in _axes(header))
    return header.count("header offset", least=0, default="0"), shape, dtype.newbyteorder(order)


def _axes(header: EnviHeader) -> tuple[str, ...]:
    return header.choice("interleave", AXES, default="bsq" if header.count("bands") == 1 else "")


def open_envi(header: EnviHeader, data: Path) -> list[Variable]:
    offset, shape, dtype = _layout(header)
    size = math.prod(shape) * dtype.itemsize
    for key in ("major frame offsets", "minor frame offsets"):
        if any(header.numbers(key)):
            raise header.refuse(key, "zero: save the cube without frame offsets")
    if header.text("file compression") == "1":
        with gzip.open(data) as file:
            content = file.read()
        length = len(content)
        require_bytes(data, length, offset + size)
        read: Any = np.frombuffer(content, dtype, math.prod(shape), offset).reshape(shape).__getitem__
    else:
        length = data.stat().st_size
        read = flat_reader(data, offset, shape, dtype)
    with data.open("rb") as file:
        wrapped = file.read(4) == HDF4  # as Hyperion's L1R is, with tables after the cube
    if (spare := length - offset - size) > 1 and not wrapped:
        mismatch = f"{data} has {length:,} bytes, but {header.path.name} describes {offset + size:,}."
        if any(spare % (size // count) == 0 for count in shape):
            raise InputError(f"{mismatch} Correct its samples, lines, bands or data type.")
        log.warning("%s The rest is not read; check the header offset.", mismatch)
    raw = Variable("", shape, dtype, read, band_axis=_axes(header).index("bands"), files=(data,))
    image = with_header(raw, header)
    if (sidecar := data.with_name(f"{data.name}.aux.xml")).is_file():
        noted = with_sidecar(raw, sidecar)
        # The header has the last word, but for the bands that EnMAP-Box's user has flagged.
        both = with_header(replace(noted, transform=None) if image.transform else noted, header)
        good = np.logical_and(noted.good_bands or True, image.good_bands or (True,) * header.count("bands"))
        image = replace(both, good_bands=tuple(good.tolist()))
    return [image]
