"""Cubes that have been met before: a model's training cube or a crop of it, and a copy within a campaign."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hsizoo.data.cube import Cube
from hsizoo.hashing import digest
from hsizoo.preprocessing.statistics import digest_of
from hsizoo.recognition.spectra import MOST_CHECKSUMS

FEWEST_CHECKSUMS = 16  # of each training cube


@dataclass(frozen=True, eq=False)
class CubeChecksums:
    """The checksums of some spectra of a training cube, and the radiometric correction that the cube then got.

    The spectra are chosen without looking at the labels.
    """

    checksums: np.ndarray  # ascending
    correction: np.ndarray

    def recognise(self, checksums: np.ndarray) -> bool:
        """A few spectra may recur by chance in a cube of small whole numbers, but not a fair share of them."""
        eligible = checksums[: np.searchsorted(checksums, self.checksums.max(initial=0), "right")]
        return bool(np.isin(eligible, self.checksums).sum() >= max(2, min(len(eligible), len(self.checksums)) / 4))


def checksums_each(cubes: int) -> int:
    """How many checksums a model keeps of each of so many training cubes."""
    return max(MOST_CHECKSUMS // cubes, FEWEST_CHECKSUMS)


def first_copies(cubes: Sequence[Cube]) -> list[int]:
    """For each cube, the number of the first one with the same pixels. A copy shows the same location as its original.

    Cubes with a CRS are left alone, since their location is known anyway. One row of each is compared first.
    """
    firsts = list(range(len(cubes)))
    if len(cubes) == 1:
        return firsts
    by_middle_row = defaultdict[str, list[int]](list)
    for number, cube in enumerate(cubes):
        if not cube.grid.crs:
            middle = cube.grid.rows // 2
            row = cube.stored(slice(middle, middle + 1), slice(0, cube.grid.cols))
            if (row != row.flat[0]).any():
                by_middle_row[digest([repr(cube.shape), row])].append(number)
    first_with: dict[str, int] = {}
    for numbers in by_middle_row.values():
        if len(numbers) > 1:
            for number in numbers:
                firsts[number] = first_with.setdefault(digest_of(cubes[number]), number)
    return firsts
