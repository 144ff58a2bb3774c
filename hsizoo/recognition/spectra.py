"""How spectra are hashed: by their exact values, or by their shape, which neither a gain nor an offset changes."""

import hashlib
import zlib

import numpy as np

MOST_CHECKSUMS = 4096  # that a model keeps, for all of its training cubes together
CODED_BANDS = 16
LEVELS = 1000 * np.pi  # irrational, so that no ratio of whole numbers lies on the border between two levels


def checksums_of(spectra: np.ndarray) -> np.ndarray:
    """The distinct checksums of spectra (n, bands), ascending. 32 bits are far too few to give a spectrum away."""
    return np.unique(np.fromiter(map(zlib.crc32, np.ascontiguousarray(spectra, "<f4")), np.uint32, len(spectra)))


def coded_bands(used: np.ndarray) -> np.ndarray:
    """A few of the `used` bands, evenly spaced."""
    bands = np.flatnonzero(used)
    return bands[np.linspace(0, len(bands) - 1, min(CODED_BANDS, len(bands))).round().astype(int)]


def shape_codes(spectra: np.ndarray, used: np.ndarray) -> np.ndarray:
    """(n, coded bands) whole numbers, from 0 at a spectrum's minimum to LEVELS at its maximum. All 0 without data."""
    values = spectra[:, coded_bands(used)].astype(float)
    with np.errstate(invalid="ignore", divide="ignore"):
        values -= values.min(1, keepdims=True)
        return np.nan_to_num(values / values.max(1, keepdims=True) * LEVELS).astype(np.int16)


def keyed_hashes(key: bytes, kind: bytes, rows: np.ndarray) -> np.ndarray:
    """A hash of 64 bits for each of `rows`, such as shape codes. Rows of another `kind` get unrelated hashes."""
    keyed, hashes = hashlib.blake2b(digest_size=8, key=key, person=kind), bytearray()
    data = np.ascontiguousarray(rows, rows.dtype.newbyteorder("<")).tobytes()
    width = len(data) // max(len(rows), 1) or 1
    for start in range(0, len(data), width):
        state = keyed.copy()
        state.update(data[start : start + width])
        hashes += state.digest()
    return np.frombuffer(hashes, "<i8")
