"""Finding the cube among a file's arrays, and its bands among the axes."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.data.cube import Cube, Grid
from hsizoo.errors import InputError, Setting
from hsizoo.io.raster.envi_header import EnviHeader
from hsizoo.io.raster.formats import existing_file, open_variables
from hsizoo.io.raster.metadata import nanometres, with_band_lists, with_centres
from hsizoo.io.raster.netcdf import control_points
from hsizoo.io.raster.variable import Variable, listing, named, reading

log = logging.getLogger(__name__)

Wavelengths = Sequence[float] | str | Path


@dataclass(frozen=True)
class Reading:
    """One way to take a variable for a cube."""

    variable: Variable
    axes: tuple[int, int, int]  # of the rows, the columns and the bands

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.variable.shape[axis] for axis in self.axes)

    def __str__(self) -> str:
        return "{} x {} pixels of {} bands".format(*self.shape)


def open_cube(
    path: str | Path,
    *,
    variable: str | None = None,
    band_axis: int | None = None,
    nodata: float | None = None,
    wavelengths: Wavelengths | None = None,
    label_shape: tuple[int, int] | None = None,
    bands: int | None = None,
) -> Cube:
    """Open a cube without reading its pixels, where the format allows that.

    `variable`, `band_axis`, `nodata` and `wavelengths` (a list, a text file or an ENVI header) are the
    user's settings, and overrule the file. `label_shape` and `bands` are hints: they choose among the
    readings of a file that does not name its axes, and the caller still checks that the cube fits them.
    """
    path = existing_file(path)
    shapes = [label_shape] if label_shape else []
    return find_cube(path, open_variables(path), variable, band_axis, nodata, wavelengths, shapes, bands)


def find_cube(
    path: Path,
    variables: Sequence[Variable],
    variable: str | None,
    band_axis: int | None,
    nodata: float | None,
    wavelengths: Wavelengths | None,
    label_shapes: Collection[Sequence[int]],
    bands: int | None = None,
) -> Cube:
    if nodata is not None:
        try:
            nodata = float(nodata)
        except (TypeError, ValueError):
            raise InputError(Setting("data.nodata"), f" must be one number, not {nodata!r}.") from None
    centres = None if wavelengths is None else _given_wavelengths(wavelengths)
    offered = variables if variable is None else [named(variables, variable, path, Setting("data.variable"))]
    arrays = [each for each in offered if len(each.long_axes) == 3]
    arrays = arrays or [each for each in offered if len(each.shape) >= 3 > len(each.long_axes)]
    if not arrays:
        raise InputError(f"A cube has rows, columns and bands, but {path} holds {listing(offered)}.")
    with reading(path):
        arrays = [with_band_lists(each, variables) for each in arrays]
    readings = [each for array in arrays for each in _readings(array, band_axis)]
    chosen = _choose(readings, centres, [tuple(shape) for shape in label_shapes], bands, path)
    if centres and len(centres) != chosen.shape[2]:
        raise InputError(Setting("data.wavelengths"), f" has {len(centres)} values, but {path} is {chosen}.")
    files = [path, *chosen.variable.files]
    if isinstance(wavelengths, str | Path):
        files.append(Path(wavelengths).expanduser())
    if not chosen.variable.transform and not chosen.variable.gcps:
        with reading(path):
            gcps = control_points(chosen.variable.name, chosen.shape[:2], variables)
        chosen = replace(chosen, variable=replace(chosen.variable, gcps=gcps))
    choices: dict[str, Any] = {}
    if chosen.variable.name:
        choices["variable"] = chosen.variable.name
    if chosen.variable.band_axis is None or (band_axis is not None and chosen.variable.name):
        choices["band_axis"] = chosen.axes[2]
    if variable is None and len(arrays) > 1:
        log.warning(
            "Reading %s from %s: %s. %s=NAME picks another.",
            choices["variable"],
            path,
            chosen,
            Setting("data.variable"),
        )
    return replace(_cube(chosen, nodata, centres, files), choices=choices)


def _readings(variable: Variable, band_axis: int | None) -> list[Reading]:
    rank = len(variable.shape)
    if band_axis is None:
        band_axis = variable.band_axis
    elif type(band_axis) is not int or not -rank <= band_axis < rank:
        raise InputError(Setting("data.band_axis"), f" must be a whole number from 0 to {rank - 1}, not {band_axis!r}.")
    elif not variable.name and variable.band_axis is not None:
        # How an image format orders its axes on disk is nothing its user should have to know.
        log.warning("%s is not used: this format says which axis holds the bands.", Setting("data.band_axis"))
        band_axis = variable.band_axis
    needed = {*variable.long_axes} if band_axis is None else {*variable.long_axes, band_axis % rank}
    if len(needed) > 3:
        raise InputError(
            f"Axis {band_axis} of {variable} has length 1. Set ", Setting("data.band_axis"), " to another."
        )
    spare = [axis for axis in reversed(range(rank)) if axis not in needed]
    kept = sorted([*needed, *spare[: 3 - len(needed)]])
    readings = []
    for spectral in kept if band_axis is None else [band_axis % rank]:
        down, across = (axis for axis in kept if axis != spectral)
        readings.append(Reading(variable, (down, across, spectral)))
    return readings


def _choose(
    readings: list[Reading],
    centres: tuple[float, ...] | None,
    label_shapes: Collection[tuple[int, ...]],
    bands: int | None,
    path: Path,
) -> Reading:
    """Each piece of evidence, the strongest first, drops the readings that it contradicts, unless that is all."""
    offered = list(dict.fromkeys(each.variable for each in readings))
    labelled = [each for each in readings if each.shape[:2] in label_shapes]
    readings = labelled or readings
    measured = [each for each in readings if len(centres or ()) == each.shape[2]]
    readings = measured or readings
    # A file's own wavelengths say which axis is spectral, but not which array is wanted.
    stated = [each for each in readings if len(each.variable.wavelengths or ()) == each.shape[2]]
    settled = {each.variable for each in stated}
    readings = [each for each in readings if each in stated or each.variable not in settled]
    counted = [each for each in readings if each.shape[2] == bands]
    guessed = len(readings) > 1
    readings = counted or readings
    readings = [each for each in readings if each.variable.main] or readings
    variables = list(dict.fromkeys(each.variable for each in readings))
    # The labels may have been drawn on a colour picture that is finer than the cube.
    richer = [each for each in offered if _fewest_bands(each) > max(one.shape[2] for one in readings)]
    if richer and len(variables) == 1 and not (counted or measured or variables[0].main):
        raise InputError(
            f"In {path}, only {variables[0]} has the size of the labels, but {listing(richer)} has more bands. Give "
            "labels of the cube's size, or pick an array with ",
            Setting("data.variable"),
            "=NAME.",
        )
    if len(variables) > 1:
        raise InputError(
            f"{path} holds several cubes: {listing(variables)}. Pick one with ", Setting("data.variable"), "=NAME."
        )
    choices = _axis_choices(readings)
    options = "".join(map(str, choices))
    if len(readings) == 1:
        # A scene may be as tall as the checkpoint has bands by chance.
        if guessed and readings[0].axes[2] < max(readings[0].axes) and variables[0].band_axis is None:
            log.warning("Reading %s with %s, as only that fits the band count.", path, options)
        return readings[0]
    if labelled or measured or stated or counted:
        raise InputError(f"{path} does not say which axis holds the bands. Set ", *choices, ".")
    # Nothing fits or nothing is known, so the cube is about to be refused, or only described.
    square = [each for each in readings if each.shape[0] == each.shape[1]]
    usual = (square or readings)[-1]
    if not label_shapes:
        log.warning("%s does not name its axes; taking it as %s. Choices: %s.", path, usual, options)
    return usual


def _axis_choices(readings: list[Reading]) -> list[str | Setting]:
    """The parts of a message such as "data.band_axis=0 for 6 x 5 pixels of 4 bands; data.band_axis=2 for ..."."""
    parts: list[str | Setting] = []
    for each in readings:
        parts += ["; ", Setting("data.band_axis"), f"={each.axes[2]} for {each}"]
    return parts[1:]


def _fewest_bands(variable: Variable) -> int:
    axes = variable.long_axes if variable.band_axis is None else [variable.band_axis]
    return min((variable.shape[axis] for axis in axes), default=1)


def _given_wavelengths(given: Wavelengths) -> tuple[float, ...]:
    """In nm, with 0 for a band that is absent."""
    centres: tuple[float, ...] | None
    try:
        if not isinstance(given, str | Path):
            centres = _in_nanometres(given)
        elif (path := existing_file(given)).suffix.lower() == ".hdr":
            centres = EnviHeader(path).wavelengths()
        else:
            centres = _in_nanometres(path.read_text(encoding="utf-8-sig").replace(",", " ").split())
    except InputError:
        raise
    except (TypeError, ValueError, OSError):
        centres = None
    if centres is None:
        raise InputError(
            Setting("data.wavelengths"),
            " must be the band centres in nm or um: a list, a text file of numbers or an ENVI header.",
        )
    return centres


def _in_nanometres(centres: Sequence[Any]) -> tuple[float, ...] | None:
    values = np.array([float(each) for each in centres])
    if not (known := nanometres(values[values != 0])):
        return None
    values[values != 0] = known
    return tuple(values.tolist())


def _packing(variable: Variable, bands: int) -> tuple[tuple[Any, Any] | None, Any]:
    """The scale and offset of the stored numbers, and the declared scale factor that is part of them."""
    scale, offset = variable.packing or (1, 0)
    factor = variable.scale_factor
    if {np.size(scale), np.size(offset), np.size(factor)} - {1, bands}:
        raise ValueError(f"its scale factors are not for {bands} bands")
    # Some files state the one factor twice, as a gain and as a divisor.
    if np.all(factor == 1) or np.allclose(scale * factor, 1):
        return variable.packing, 1
    return (scale / factor, offset / factor), factor


def _bad_bands(good: Sequence[bool] | None, bands: int) -> tuple[int, ...]:
    return tuple(band for band, usable in enumerate(good) if not usable) if good and len(good) == bands else ()


def _cube(chosen: Reading, nodata: float | None, centres: tuple[float, ...] | None, files: list[Path]) -> Cube:
    variable, path = chosen.variable, files[0]
    if centres:
        variable = with_centres(variable, centres)
    rows, cols, bands = chosen.shape

    def stored(down: slice, across: slice) -> np.ndarray:
        spans = [slice(part.start, max(part.start, part.stop)) for part in (down, across)]
        with reading(path):
            return variable.along(chosen.axes, (*spans, slice(0, bands)))[:: down.step, :: across.step]

    centres = variable.wavelengths
    if centres and len(centres) != bands:
        log.warning("%s lists %d wavelengths for %d bands, so they are not used.", path, len(centres), bands)
        centres = None
    bad_bands = _bad_bands(variable.good_bands, bands)
    if len(bad_bands) == bands:
        raise InputError(f"{path} marks every band as bad. In a bad-band list, 1 is good and 0 is bad.")
    # A file whose pixels are read on first use should fail now, and not in the middle of a run.
    with reading(path):
        variable.along(chosen.axes, [slice(size - 1, size) for size in chosen.shape])
    chunks = variable.chunks
    with reading(path):
        packing, factor = _packing(variable, bands)
    return Cube(
        Grid(rows, cols, variable.crs, variable.transform, variable.gcps, variable.rpcs),
        bands,
        stored,
        nodata=variable.nodata if nodata is None else nodata,
        wavelengths=centres,
        bad_bands=bad_bands,
        files=tuple(dict.fromkeys(each.absolute() for each in files)),
        block=(chunks[chosen.axes[0]], chunks[chosen.axes[1]]) if chunks else None,
        packing=packing,
        scale_factor=float(np.median(factor)),
    )
