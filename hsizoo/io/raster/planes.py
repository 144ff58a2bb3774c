"""Rasters of whole numbers (labels and masks), placed on a cube's grid."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from hsizoo.data.cube import Grid
from hsizoo.errors import InputError, Setting
from hsizoo.io.raster.formats import existing_file, open_variables
from hsizoo.io.raster.variable import Variable, listing, named, reading

log = logging.getLogger(__name__)

MISSING = -(2**31)  # stands for NaN, and for places that the raster does not cover
LIKE_LABELS = re.compile(r"gt|truth|label|clas", re.IGNORECASE)

CLEAR, BLACK, WHITE = -1, 0, 0xFFFFFF
MOST_COLOURS = 64
PAINT_FORMATS = (".png", ".gif", ".bmp")


def read_plane(
    path: str | Path, *, variable: str | None = None, grid: Grid | None = None, setting: str = "variable"
) -> np.ndarray:
    """A rows x cols int32 raster with 0 for nodata. Messages call `variable` by the name in `setting`."""
    path = existing_file(path)
    plane = find_plane(path, open_variables(path), variable, grid, setting)
    ids = read_ids(path, plane, grid)
    ids[(ids == MISSING) | (ids == plane.nodata)] = 0
    return ids


def plane_axes(variable: Variable) -> tuple[int, ...] | None:
    """The axes of its rows and columns, if it is a single band."""
    axes = tuple(axis for axis in range(len(variable.shape)) if axis != variable.band_axis)
    if len(axes) > 2:
        axes = variable.long_axes
    sizes = [variable.shape[axis] for axis in axes]
    return axes if len(axes) == 2 and math.prod(sizes) == math.prod(variable.shape) else None


def plane_shape(variable: Variable) -> tuple[int, ...]:
    if is_picture(variable):
        return variable.shape[1:]
    return tuple(variable.shape[axis] for axis in plane_axes(variable) or ())


def find_plane(
    path: Path, variables: Sequence[Variable], name: str | None, grid: Grid | None, setting: str | Setting
) -> Variable:
    variables = variables if name is None else [named(variables, name, path, setting)]
    with reading(path):
        planes = [from_picture(path, each) if is_picture(each) else each for each in variables]
        planes = [from_palette(path, each) if each in variables else each for each in planes if plane_axes(each)]
    if not planes:
        raise InputError(
            f"Labels and masks are one band of class ids or a picture in a few colours, "
            f"but {path} holds {listing(variables)}."
        )
    offered = [each for each in planes if len(each.long_axes) == 2]
    planes = [each for each in planes if grid and plane_shape(each) == (grid.rows, grid.cols)] or planes
    planes = [each for each in planes if len(each.long_axes) == 2] or planes
    if len(planes) > 1:
        with reading(path):
            planes = [each for each in planes if not _fractions(each.whole()).size] or planes
    # Labels of another size must not make way for a mask or a height map that happens to fit.
    if not LIKE_LABELS.search(planes[0].name):
        planes += [each for each in offered if each not in planes and LIKE_LABELS.search(each.name)]
    if len(planes) > 1:
        raise InputError(f"{path} holds several rasters: {listing(planes)}. Pick one with ", setting, "=NAME.")
    if len(offered) > 1:
        log.warning("Reading %s from %s. %s=NAME picks another.", planes[0], path, setting)
    return planes[0]


def read_ids(path: Path, plane: Variable, grid: Grid | None, may_miss: bool = False) -> np.ndarray:
    """The plane's values as int32, moved onto `grid` if both say where they are."""
    rows, cols = plane_shape(plane)
    if grid and grid.transform and plane.transform and not _same_grid(plane, grid):
        return _aligned(path, plane, grid, may_miss)
    if grid and (rows, cols) != (grid.rows, grid.cols):
        advice = (
            "Its rows and columns seem to be swapped: transpose it."
            if (cols, rows) == (grid.rows, grid.cols)
            else "They can be aligned only if both are georeferenced."
        )
        raise InputError(f"{path} is {rows} x {cols} pixels, but the cube is {grid.rows} x {grid.cols}. {advice}")
    return read_window(path, plane, slice(0, rows), slice(0, cols))


def _fractions(values: np.ndarray) -> np.ndarray:
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else np.empty(0)
    return finite[finite != np.round(finite)]


def read_window(path: Path, plane: Variable, down: slice, across: slice) -> np.ndarray:
    with reading(path):
        values = plane.along(plane_axes(plane) or (), (down, across))
    # Floats' nodata values, such as -3.4e38, are often left undeclared.
    missing = ~np.isfinite(values) | (values <= np.float64(MISSING))
    if plane.nodata:
        with np.errstate(over="ignore"):
            missing |= values == (values.dtype.type if values.dtype.kind == "f" else float)(plane.nodata)
    values = np.where(missing, 0, values)
    fractions = _fractions(values)
    if fractions.size:
        raise InputError(
            f"{path} holds values such as {fractions[0]:g}, but class ids are whole numbers. "
            "If it was resampled, do that again with the nearest neighbour."
        )
    if float(values.max()) >= 2**31:
        raise InputError(f"{path} holds {values.max():g}, too large for a class id. Declare it as nodata.")
    ids = values.astype(np.int32)
    ids[missing] = MISSING
    return ids


def _same_grid(plane: Variable, grid: Grid) -> bool:
    from rasterio.crs import CRS

    if plane_shape(plane) != (grid.rows, grid.cols):
        return False
    if plane.crs and grid.crs and CRS.from_wkt(plane.crs) != CRS.from_wkt(grid.crs):
        return False
    return grid.agrees_with(plane.transform or ())


def _aligned(path: Path, plane: Variable, grid: Grid, may_miss: bool) -> np.ndarray:
    """Give each pixel of the cube the id under its centre, reading only the part that covers the cube."""
    from rasterio import Affine, warp

    own, wanted = Affine(*plane.transform or ()), Affine(*grid.transform or ())
    # Where a CRS is missing the two are taken to share one, and then it does not matter which.
    own_crs, wanted_crs = (plane.crs, grid.crs) if plane.crs and grid.crs else ("EPSG:3857", "EPSG:3857")
    across, down = np.meshgrid(np.linspace(0, grid.cols, 21), np.linspace(0, grid.rows, 21))
    lattice = np.stack([across.ravel(), down.ravel(), np.ones(across.size)])
    ids = np.full((grid.rows, grid.cols), MISSING, np.int32)
    with reading(path):
        x, y = warp.transform(wanted_crs, own_crs, *np.reshape(wanted[:6], (2, 3)) @ lattice)
        places = np.reshape((~own)[:6], (2, 3)) @ np.stack([x, y, lattice[2]])
        size = plane_shape(plane)[::-1]
        left, top = np.clip(places.min(axis=1) - 2, 0, size).astype(int).tolist()
        right, bottom = np.clip(places.max(axis=1) + 3, 0, size).astype(int).tolist()
        if left < right and top < bottom:
            x_origin, y_origin = np.reshape(own[:6], (2, 3)) @ (left, top, 1)
            warp.reproject(
                read_window(path, plane, slice(top, bottom), slice(left, right)),
                ids,
                src_transform=Affine(own.a, own.b, x_origin, own.d, own.e, y_origin),
                src_crs=own_crs,
                src_nodata=MISSING,
                dst_transform=wanted,
                dst_crs=wanted_crs,
                dst_nodata=MISSING,
                resampling=warp.Resampling.nearest,
            )
    if (ids == MISSING).all():
        if may_miss:
            return ids
        raise InputError(f"{path} has no data where the cube lies. Check the CRS and the position of both.")
    assumed = "" if plane.crs and grid.crs else " One has no CRS, so they are taken to share the same."
    log.warning("%s is on another grid than the cube, and was aligned by its georeference.%s", path, assumed)
    return ids


# Labels that were painted in colours


def is_picture(variable: Variable) -> bool:
    """Whether it is an image file of grey or of red, green and blue, with or without transparency."""
    image = not variable.name and variable.band_axis == 0 and len(variable.shape) == 3
    return image and variable.shape[0] in (2, 3, 4) and variable.dtype == np.uint8


def from_picture(path: Path, picture: Variable) -> Variable:
    """A band of ids that are named after their colours, as in '#ff0000', with 0 for the background."""
    levels = picture.whole()
    alpha = levels[-1] if len(levels) % 2 == 0 else np.uint8(255)
    if len(levels) == 2 or (levels[:3] == levels[0]).all():  # grey levels are ids, as in a file of one band
        return _holding(picture, np.where(alpha < 128, 0, levels[0]))
    red, green, blue = levels[:3].astype(np.int32)
    return _from_colours(path, picture, np.where(alpha < 128, CLEAR, red << 16 | green << 8 | blue))


def from_palette(path: Path, plane: Variable) -> Variable:
    """A palette's indices are ids, unless a paint program has put the background at another index than 0."""
    palette = plane.class_colours() if path.suffix.lower() in PAINT_FORMATS and not plane.class_names() else {}
    colours = np.array([CLEAR if id_ == plane.nodata else int.from_bytes(rgb) for id_, rgb in palette.items()])
    blank = np.isin(colours, (CLEAR, BLACK, WHITE))
    if not palette or blank[0]:
        return plane
    ids = plane.whole()[0]
    return _from_colours(path, plane, colours[ids]) if blank[np.bincount(ids.ravel()).argmax()] else plane


def _from_colours(path: Path, picture: Variable, pixels: np.ndarray) -> Variable:
    colours, counts = np.unique(pixels, return_counts=True)
    area = dict(zip(colours.tolist(), counts.tolist(), strict=True))
    background = CLEAR if CLEAR in area else max((BLACK, WHITE), key=lambda colour: area.get(colour, 0))
    classes = [colour for colour in _paints(pixels, list(area)) if colour != background]
    blended = pixels.size - sum(area.get(colour, 0) for colour in (background, *classes))
    if len(classes) > MOST_COLOURS or blended > sum(map(area.__getitem__, classes)):
        raise InputError(
            f"{path} has {len(area):,} colours. Labels are one band of class ids, or are painted in up to "
            f"{MOST_COLOURS} flat colours and saved without loss, as a PNG."
        )
    if blended:
        log.warning("%d pixels of %s blend two colours, as a soft brush does, and are left unlabelled.", blended, path)
    if {BLACK, WHITE} & set(classes):
        shown = "the transparent pixels" if background == CLEAR else f"#{background:06x}"
        log.warning("Taking %s in %s as unlabelled, and the other colours as classes.", shown, path)
    ids = np.where(np.isin(pixels, classes), np.searchsorted(classes, pixels) + 1, 0).astype(np.uint8)
    return replace(
        _holding(picture, ids),
        class_names=lambda: {id_: f"#{colour:06x}" for id_, colour in enumerate(classes, 1)},
        class_colours=lambda: {id_: (rgb >> 16, rgb >> 8 & 255, rgb & 255) for id_, rgb in enumerate(classes, 1)},
    )


def _paints(pixels: np.ndarray, colours: list[int]) -> list[int]:
    """The colours that someone chose, and not those that a brush's soft edge mixed from them."""
    corner = pixels[1:, 1:]
    solid = np.unique(corner[(corner == pixels[:-1, 1:]) & (corner == pixels[1:, :-1]) & (corner == pixels[:-1, :-1])])
    if len(colours) > MOST_COLOURS:
        return solid.tolist()
    # In a picture of few colours, a single dot is meant, unless its colour lies between two that fill an area.
    levels = np.array([list(max(colour, 0).to_bytes(3)) for colour in colours], float)
    mixed = np.zeros(len(colours), bool)
    for one, other in combinations(levels[np.isin(colours, solid)], 2):
        share = np.clip((levels - one) @ (other - one) / max(np.sum((other - one) ** 2), 1), 0, 1)
        mixed |= np.abs(levels - one - share[:, None] * (other - one)).max(axis=1) < 2
    return np.array(colours)[np.isin(colours, solid) | ~mixed].tolist()


def _holding(picture: Variable, ids: np.ndarray) -> Variable:
    band = ids[None]
    return replace(picture, shape=band.shape, dtype=band.dtype, read=band.__getitem__, chunks=None, nodata=None)
