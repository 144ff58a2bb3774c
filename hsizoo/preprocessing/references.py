"""What is done to a cube before any model sees it: references, a mask and a choice of wavelengths."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hsizoo.data.cube import Cube, windows
from hsizoo.errors import InputError, Setting, check_range

KEEP, WAVELENGTHS = Setting("data.keep"), Setting("data.wavelengths")
Reader = Callable[[slice, slice], np.ndarray]


def reflectance(cube: Cube, white: Cube | None, dark: Cube | None) -> Cube:
    """(cube - dark) / (white - dark). A pixel has no data where the white reference is not the brighter."""
    if white is None and dark is None:
        return cube
    bright, black = (reference and _laid_over(reference, cube) for reference in (white, dark))

    def read(rows: slice, cols: slice) -> np.ndarray:
        floor = black(rows, cols) if black else np.float32(0)
        span = bright(rows, cols) - floor if bright else np.float32(1)
        return (cube.read(rows, cols) - floor) / np.where(span > 0, span, np.float32(np.nan))

    if white and bright:
        middle = slice(cube.grid.rows // 2, cube.grid.rows // 2 + 1), slice(0, cube.grid.cols)
        span = bright(*middle) - (black(*middle) if black else 0)
        if np.count_nonzero(span > 0) <= np.count_nonzero(span <= 0):
            raise InputError(f"The white reference {_name(white)} is not brighter than the dark. Are they swapped?")
    references = [each for each in (white, dark) if each]
    bad_bands = sorted({band for each in (cube, *references) for band in each.bad_bands})
    files = tuple(file for each in (cube, *references) for file in each.files)
    return replace(_computed(cube, read), bad_bands=tuple(bad_bands), files=files)


def _laid_over(reference: Cube, cube: Cube) -> Reader:
    """A reference of the cube's own size applies pixel by pixel. Any other is averaged along the track."""
    rows, cols, bands = reference.shape
    if bands != cube.bands:
        raise InputError(f"The reference {_name(reference)} has {bands} bands, but {_name(cube)} has {cube.bands}.")
    if reference.shape == cube.shape:
        return reference.read
    if cols != cube.grid.cols and rows != cube.grid.rows and (rows, cols) != (1, 1):
        raise InputError(
            f"The reference {_name(reference)} is {cols} pixels wide, but {_name(cube)} is {cube.grid.cols}. "
            "A reference is as wide as the scan, or a single spectrum."
        )
    along = 0 if cols == cube.grid.cols else 1
    sums, counts = np.zeros((2, (cols, rows)[along], bands))
    for window in windows(reference):
        values = reference.read(*window)
        sums[window[1 - along]] += np.nansum(values, along, np.float64)
        counts[window[1 - along]] += np.isfinite(values).sum(along)
    line = (sums / np.where(counts > 0, counts, np.nan)).astype(np.float32)
    everywhere = np.broadcast_to(np.expand_dims(line, along), cube.shape)
    return lambda down, across: everywhere[down, across]


def masked(cube: Cube, wanted: np.ndarray) -> Cube:
    """The cube with no data outside its `wanted` (rows, cols) pixels."""
    bits = np.packbits(wanted, axis=1)

    def stored(rows: slice, cols: slice) -> np.ndarray:
        with np.errstate(over="ignore"):
            values = cube.stored(rows, cols).astype(np.float32)
        values[np.unpackbits(bits[rows], axis=1)[:, cols] == 0] = np.nan
        return values

    return replace(cube, stored=stored)


def scaled(cube: Cube, factor: float, setting: str | Setting) -> Cube:
    check_range(setting, factor, above=0)
    return _computed(cube, lambda rows, cols: cube.read(rows, cols) * np.float32(factor))


def within(cube: Cube, ranges: Sequence[Any]) -> Cube:
    """The cube with the bands outside some ranges of wavelengths (nm) marked as bad."""
    try:
        limits = np.array(ranges, float, ndmin=2)
    except (TypeError, ValueError):
        limits = np.empty(0)
    if limits.shape[1:] != (2,) or not (limits[:, 0] <= limits[:, 1]).all():
        raise InputError(KEEP, f" lists ranges of wavelengths in nm, as in [[400,1340],[1460,1780]], not {ranges}.")
    if not cube.wavelengths:
        raise InputError(KEEP, f" needs the band centres, and {_name(cube)} states none. Give ", WAVELENGTHS, "=.")
    centres = np.array(cube.wavelengths)
    kept = ((limits[:, :1] <= centres) & (centres <= limits[:, 1:])).any(0)
    kept &= ~np.isin(np.arange(cube.bands), cube.bad_bands)
    if not kept.any():
        raise InputError(
            KEEP,
            f" leaves no band of {_name(cube)}, whose centres run from {centres.min():.0f} to {centres.max():.0f} nm.",
        )
    return replace(cube, bad_bands=tuple(np.flatnonzero(~kept).tolist()))


def _computed(cube: Cube, read: Reader) -> Cube:
    """A cube like this one, whose values `read` gives as they are."""
    return replace(cube, stored=read, nodata=None, packing=None, scale_factor=1)


def _name(cube: Cube) -> str:
    return str(cube.files[0]) if cube.files else "the cube"
