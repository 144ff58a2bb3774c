"""What has been read from a campaign's files, or worked out from them, kept for the next fold or job."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from hsizoo.data.cube import Cube
from hsizoo.notices import disabled_warnings

ROOM = 384 * 2**20  # bytes
SMALL_VALUES = 2**23  # for a cube below this, opening its file again would cost more than reading it

Value = TypeVar("Value")


@dataclass
class _Entry:
    value: Any
    size: int  # in bytes; an entry of size 0 is never dropped
    job: int  # the last one that used it


class CubeCache:
    """The package's only cache of data. Each campaign has one, and a sweep gives the same one to all its campaigns.

    Space is made only by dropping what the present job has not used. A job passes over its cubes again and again, so
    dropping the oldest entry would always drop the one that is needed next.
    """

    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}
        self._held_bytes = 0
        self._job = 0
        self._open_files: dict[str, tuple[Callable[[], Cube], Cube]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Another process starts with an empty one."""
        return type(self), ()

    def start_job(self) -> None:
        """From now on, whatever is not used again may give way."""
        self._job += 1

    def find(self, key: Hashable) -> Any:
        """The value that was kept under this key, or None."""
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry.job = self._job
        return entry.value

    def keep(self, key: Hashable, value: object, size: int = 0) -> None:
        """Keep a value in any case. Whoever can do without keeping it asks `make_room` first."""
        self._drop(key)
        self.make_room(size)
        self._entries[key] = _Entry(value, size, self._job)
        self._held_bytes += size

    def get(self, key: Hashable, compute: Callable[[], Value], size: int = 0) -> Value:
        value = self.find(key)
        if value is None:
            value = compute()
            self.keep(key, value, size)
        return value

    def make_room(self, size: int) -> bool:
        """Drop earlier jobs' entries until so many more bytes fit, and return whether they do."""
        if size and self._held_bytes + size > ROOM:
            for key, entry in list(self._entries.items()):
                if entry.size and entry.job < self._job and self._held_bytes + size > ROOM:
                    self._drop(key)
        return self._held_bytes + size <= ROOM

    def _drop(self, key: Hashable) -> None:
        if key in self._entries:
            self._held_bytes -= self._entries.pop(key).size

    def without_open_file(self, reopen: Callable[[], Cube], role: str) -> Cube:
        """The cube that `reopen` gives, in a form that keeps no file open, so that a campaign may have thousands.

        A small cube is held in memory while there is room. Of the others, only the last one that was read in each
        `role` (the cube, or its white or dark reference) is open.
        """
        cube = reopen()
        if math.prod(cube.shape) <= SMALL_VALUES and self.make_room(4 * math.prod(cube.shape)):
            values = _whole(cube)
            self.keep(reopen, values, values.nbytes)

        def stored(rows: slice, cols: slice) -> np.ndarray:
            held = self.find(reopen)
            return self._opened(reopen, role).stored(rows, cols) if held is None else held[rows, cols]

        return replace(cube, stored=stored)

    def _opened(self, reopen: Callable[[], Cube], role: str) -> Cube:
        if role not in self._open_files or self._open_files[role][0] is not reopen:
            self._open_files.pop(role, None)
            with disabled_warnings():  # whatever there is to say about the file was said when it was first opened
                self._open_files[role] = reopen, reopen()
        return self._open_files[role][1]


def in_memory_if_small(cube: Cube) -> Cube:
    """Each reading of a file of many bands has a large overhead, so a small cube is read just once."""
    if math.prod(cube.shape) > SMALL_VALUES:
        return cube
    values = _whole(cube)
    return replace(cube, stored=lambda rows, cols: values[rows, cols])


def _whole(cube: Cube) -> np.ndarray:
    return cube.stored(slice(0, cube.grid.rows), slice(0, cube.grid.cols)).copy()
