"""Uncompressed arrays: NumPy's .npy and .npz, and the values of an ENVI file. Nothing is ever unpickled."""

import math
import zipfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from hsizoo.errors import InputError
from hsizoo.io.raster.variable import Variable, Window

MAPPED_BYTES = 32 * 2**20


def require_bytes(path: Path, found: int, needed: int) -> None:
    if found < needed:
        raise InputError(
            f"{path} is cut short: it has {found:,} bytes, and its header describes {needed:,}. "
            "Copy the file again, or correct the header."
        )


def flat_reader(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> Callable[[Window], np.ndarray]:
    """Reads a C-ordered array that starts `offset` bytes into the file."""
    path = path.absolute()
    stride = math.prod(shape[1:]) * dtype.itemsize
    require_bytes(path, path.stat().st_size, offset + shape[0] * stride)
    # One lasting map would keep every page it had touched in the process's resident memory.
    step = max(1, MAPPED_BYTES // max(stride, 1))

    def read(window: Window) -> np.ndarray:
        sizes = [len(range(size)[part]) for size, part in zip(shape, window, strict=True)]
        values = np.empty(sizes, dtype.newbyteorder("="))
        with path.open("rb") as file:
            for done in range(0, len(values), step):
                piece = values[done : done + step]
                start = offset + (window[0].start + done) * stride
                mapped = np.memmap(file, dtype, "r", start, (len(piece), *shape[1:]))
                piece[...] = mapped[:, *window[1:]]
        return values

    return read


def open_npy(path: Path) -> list[Variable]:
    with path.open("rb") as file:
        shape, fortran, dtype = _header(file)
        offset = file.tell()
    if dtype.hasobject:
        raise InputError(f"{path} holds pickled Python objects, which are never loaded. Save a plain array.")
    if not shape:
        return []
    if not fortran:
        return [Variable("", shape, dtype, flat_reader(path, offset, shape, dtype))]
    read = flat_reader(path, offset, shape[::-1], dtype)
    return [Variable("", shape, dtype, lambda window: read(window[::-1]).T)]


def open_npz(path: Path) -> list[Variable]:
    with zipfile.ZipFile(path) as archive:
        return [_member(path.absolute(), archive, name) for name in archive.namelist() if name.endswith(".npy")]


def _member(path: Path, archive: zipfile.ZipFile, name: str) -> Variable:
    with archive.open(name) as file:
        shape, _, dtype = _header(file)
    load = cache(partial(_load, path, name))
    return Variable(name.removesuffix(".npy"), shape, dtype, lambda window: load()[window])


def _load(path: Path, name: str) -> np.ndarray:
    with np.load(path, allow_pickle=False) as archive:
        return archive[name]


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first_version = npy.read_magic(file) == (1, 0)
    header = npy.read_array_header_1_0(file) if first_version else npy.read_array_header_2_0(file)
    if min(header[0], default=0) < 0:
        raise ValueError("its header gives a negative size")
    return header
