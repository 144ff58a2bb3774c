"""Checksums by which a training cube, or a crop of it, is known again and gets the correction that it had."""

import zlib
from dataclasses import dataclass

import numpy as np

MOST = 4096  # for all of a model's cubes together
FEWEST = 16  # for each of them


@dataclass(frozen=True, eq=False)
class CubeChecksums:
    """The checksums of some of a cube's spectra, before its correction. No label has a say in which."""

    checksums: np.ndarray  # ascending
    correction: np.ndarray

    def recognise(self, checksums: np.ndarray) -> bool:
        """A few spectra may recur by chance in a cube of small whole numbers, but not a fair share of them."""
        eligible = checksums[: np.searchsorted(checksums, self.checksums.max(initial=0), "right")]
        return bool(np.isin(eligible, self.checksums).sum() >= max(2, min(len(eligible), len(self.checksums)) / 4))


def anchors_each(cubes: int) -> int:
    return max(MOST // cubes, FEWEST)


def checksums_of(spectra: np.ndarray) -> np.ndarray:
    """Ascending, each once. 32 bits are far too few to give a spectrum away."""
    return np.unique(np.fromiter(map(zlib.crc32, np.ascontiguousarray(spectra, "<f4")), np.uint32, len(spectra)))
