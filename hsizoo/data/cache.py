"""Any number of cubes, with few open files and in bounded memory."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from hsizoo.data.cube import Cube

SMALL_VALUES = 2**23  # for a cube below this, opening its file again would cost more than reading it
HELD_BYTES = 384 * 2**20  # of small cubes


class Shelf:
    """Small cubes are held in memory while there is room. Of the others only the last one read is open."""

    def __init__(self) -> None:
        self.room = HELD_BYTES
        self.opened = lru_cache(maxsize=1)(_quietly)

    def put(self, cube: Cube, reopen: Callable[[], Cube]) -> Cube:
        """A cube with the same values that does not keep `cube`, or its file, open."""
        if math.prod(cube.shape) > SMALL_VALUES or self.room <= 0:
            return replace(cube, stored=lambda rows, cols: self.opened(reopen).stored(rows, cols))
        values = _whole(cube)
        self.room -= values.nbytes
        return _holding(cube, values)


def read_once(cube: Cube) -> Cube:
    """A small cube in memory, since each reading of a file of many bands has a large overhead. A large one as it is."""
    return cube if math.prod(cube.shape) > SMALL_VALUES else _holding(cube, _whole(cube))


def _whole(cube: Cube) -> np.ndarray:
    return cube.stored(slice(0, cube.grid.rows), slice(0, cube.grid.cols)).copy()


def _holding(cube: Cube, values: np.ndarray) -> Cube:
    return replace(cube, stored=lambda rows, cols: values[rows, cols])


def _quietly(reopen: Callable[[], Cube]) -> Cube:
    """Whatever there is to say about the file was said when it was first opened."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        return reopen()
    finally:
        logging.disable(before)
