"""HDF5, which also holds NetCDF-4 and MATLAB v7.3, and the earlier MATLAB formats, which SciPy reads."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np

from hsizoo.errors import InputError
from hsizoo.io.raster.metadata import Metadata
from hsizoo.io.raster.netcdf import Described, interpret, open_classic
from hsizoo.io.raster.variable import CACHE_BYTES, Variable
from hsizoo.io.sensors.in_hdf5 import as_hdf5_product

HDF4 = b"\x0e\x03\x13\x01"

# The types of the elements of a MATLAB file.
MATRIX, COMPRESSED = 14, 15
NUMBERS_AND_TEXT = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
CHECKED_BYTES = 2**16  # of a compressed element, whose checksum guards the rest


def open_hdf5(path: Path) -> list[Variable]:
    import h5py

    with path.open("rb") as stream:
        signature = stream.read(6)
    if signature.startswith(b"CDF"):
        return open_classic(path)
    if signature.startswith(HDF4):
        raise InputError(f"{path} is HDF4, which is not supported. Convert it to GeoTIFF with gdal_translate.")
    file = h5py.File(path, "r", rdcc_nbytes=CACHE_BYTES, rdcc_nslots=100_003)
    items: list[Any] = []
    file.visititems(lambda _, item: items.append(item))
    datasets = [item for item in items if isinstance(item, h5py.Dataset) and item.shape is not None]
    if signature == b"MATLAB" or any("MATLAB_class" in each.attrs for each in datasets):
        return [
            _as_in_matlab(_variable(each))
            for each in datasets
            if not each.name.startswith("/#")
            and "MATLAB_empty" not in each.attrs
            and each.attrs.get("MATLAB_class") != b"char"
        ]
    arrays = [
        Described(_variable(each), _dimensions(each), Metadata(each.attrs))
        for each in datasets
        # NetCDF stores a dimension without coordinates as an array of zeros.
        if "not a netCDF variable" not in str(each.attrs.get("NAME"))
    ]
    return as_hdf5_product(file, interpret(path, arrays, Metadata(file.attrs)))


def _variable(dataset: Any) -> Variable:
    return Variable(dataset.name[1:], dataset.shape, dataset.dtype, dataset.__getitem__, dataset.chunks)


def _dimensions(dataset: Any) -> tuple[str, ...]:
    return tuple(axis[0].name[1:] if len(axis) else axis.label for axis in dataset.dims)


def _as_in_matlab(stored: Variable) -> Variable:
    """MATLAB is column-major, so HDF5 lists its axes backwards."""
    return replace(
        stored,
        shape=stored.shape[::-1],
        chunks=stored.chunks and stored.chunks[::-1],
        read=lambda window: stored.read(window[::-1]).T,
    )


# MATLAB


def open_matlab(path: Path) -> list[Variable]:
    import h5py
    from scipy.io import loadmat

    if h5py.is_hdf5(path):
        variables = open_hdf5(path)
    else:
        with path.open("rb") as file:
            if order := {b"IM": "<", b"MI": ">"}.get(file.read(128)[126:]):  # version 4 has no such mark
                _check_elements(file, order, path.stat().st_size)
            file.seek(0)
            contents = loadmat(file)
        variables = [each for name in contents if name[:2] != "__" for each in _arrays(name, contents[name])]
    # Unmixing scenes (Samson, Jasper Ridge, Urban) are bands x pixels, with the image's size beside them.
    scalars = {each.name: each for each in variables if each.shape == (1, 1) and each.dtype.kind in "iuf"}
    if "nRow" in scalars and "nCol" in scalars:
        rows, cols = (int(scalars[name].whole().item()) for name in ("nRow", "nCol"))
        return [_folded(each, rows, cols) for each in variables]
    return variables


def _check_elements(file: IO[bytes], order: str, end: int) -> None:
    """SciPy crashes the process on an element of an unknown type, so walk through their tags first."""
    while file.tell() + 8 <= end:
        tag = file.read(8)
        if len(tag) < 8:
            return
        kind, size = struct.unpack(f"{order}II", tag)
        if kind >> 16:  # up to four bytes of data lie in the tag itself
            kind, size = kind & 0xFFFF, 0
        following = file.tell() + size
        if kind == MATRIX:
            _check_elements(file, order, following)
        elif kind == COMPRESSED:
            start = zlib.decompressobj().decompress(file.read(min(size, CHECKED_BYTES)), CHECKED_BYTES)
            _check_elements(BytesIO(start), order, len(start))
        elif kind not in NUMBERS_AND_TEXT:
            raise ValueError(f"it has an element of type {kind}")
        file.seek(following if kind == COMPRESSED else following + -size % 8)


def _arrays(name: str, value: Any) -> Iterator[Variable]:
    """The array itself or, under names such as scene/cube, the fields of a struct."""
    from scipy.sparse import issparse

    if issparse(value):
        yield Variable(name, value.shape, value.dtype, lambda window: value.tocsr()[window].toarray())
    elif isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        for member in value.dtype.names:
            yield from _arrays(f"{name}/{member}", value[member].item())
    elif isinstance(value, np.ndarray):
        yield Variable.holding(name, value)


def _folded(matrix: Variable, rows: int, cols: int) -> Variable:
    """A matrix of spectra as a cube. MATLAB counts pixels down the columns."""
    if len(matrix.shape) != 2 or matrix.shape.count(rows * cols) != 1:
        return matrix
    pixel_axis = matrix.shape.index(rows * cols)
    shape = (rows, cols, matrix.shape[1 - pixel_axis])
    cube = cache(lambda: np.moveaxis(matrix.whole(), pixel_axis, 0).reshape(shape, order="F"))
    return replace(matrix, shape=shape, read=lambda window: cube()[window], chunks=None, band_axis=2)
