"""What dimension names and attributes say about an array, by the CF conventions and their near relatives."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import eq
from pathlib import Path

import numpy as np

from hsizoo.data.cube import ControlPoints
from hsizoo.io.raster.envi_header import placement
from hsizoo.io.raster.gdal import georeference, open_dataset, wkt_of
from hsizoo.io.raster.metadata import Metadata, described, with_centres
from hsizoo.io.raster.variable import Variable, Window

SPECTRAL = re.compile(r".*(band|wavelength|channel|spectral).*|wl|wvl|lambda")
DOWN = ("y", "lat", "latitude", "northing", "row", "rows", "line", "lines", "downtrack")
ACROSS = ("x", "lon", "longitude", "easting", "col", "cols", "column", "sample", "samples", "crosstrack")
LENGTH = re.compile(r"nm|[uµμ]m|nanom|micro|angstr")

LONGITUDE = re.compile(r"(.*/)?lon(gitude)?(_vnir)?", re.IGNORECASE)
LATITUDE = re.compile(r"(.*/)?lat(itude)?(_vnir)?", re.IGNORECASE)
POINTS_A_SIDE = 24


@dataclass(frozen=True, eq=False)
class Described:
    variable: Variable
    dimensions: tuple[str, ...]  # each the name of its coordinate variable, if it has one
    attributes: Metadata


def open_classic(path: Path) -> list[Variable]:
    """NetCDF-3, which is not HDF5."""
    from scipy.io import netcdf_file

    with netcdf_file(path, mmap=False) as file:
        arrays = [
            Described(Variable.holding(name, each.data), each.dimensions, Metadata(each._attributes))
            for name, each in file.variables.items()
        ]
        return interpret(path, arrays, Metadata(file._attributes))


def interpret(path: Path, arrays: Sequence[Described], of_file: Metadata) -> list[Variable]:
    by_name = {each.variable.name: each for each in arrays}
    variables = [_image(path, each, by_name, of_file) if len(each.dimensions) > 1 else each.variable for each in arrays]
    if not of_file.raw("gdal"):
        return variables
    # GDAL writes each band as a variable of its own, with the bottom row first.
    found = {each.name: each for each in variables}
    bands: list[Variable] = []
    while band := found.pop(f"Band{len(bands) + 1}", None):
        bands.append(band)
    if not bands:
        return variables
    cube = described(_stacked(bands), Metadata.of_bands([by_name[band.name].attributes for band in bands]))
    return [*found.values(), cube]


def _image(path: Path, array: Described, by_name: Mapping[str, Described], of_file: Metadata) -> Variable:
    variable, attributes = array.variable, array.attributes
    names = [name.rpartition("/")[2].lower() for name in array.dimensions]
    down = next((axis for axis, name in enumerate(names) if name in DOWN), None)
    across = next((axis for axis, name in enumerate(names) if name in ACROSS), None)
    spectral = [axis for axis, name in enumerate(names) if SPECTRAL.fullmatch(name)]
    if down is not None and across is not None:
        spectral = spectral or [axis for axis in variable.long_axes if axis not in (down, across)]
        variable = _placed(path, array, by_name, down, across)
    variable = replace(variable, band_axis=spectral[0] if len(spectral) == 1 else None)
    # Only CF's own spelling is known to multiply: NEON's Scale_Factor divides.
    scale = attributes.numbers("scale factor") if "scale_factor" in attributes.entries else []
    packing = {"data gain values": scale if any(scale) else [], "data offset values": attributes.numbers("add offset")}
    variable = described(variable, Metadata(packing))
    if len(variable.long_axes) == 3:
        variable = described(variable, of_file)
    variable = described(variable, attributes)
    if not variable.transform:
        variable = replace(variable, **placement(attributes))
    coordinate = None if variable.band_axis is None else by_name.get(array.dimensions[variable.band_axis])
    unit = coordinate.attributes.text("units") if coordinate else ""
    if coordinate and LENGTH.match(unit):
        variable = with_centres(variable, coordinate.variable.whole(), unit)
    if attributes.text("unsigned") == "true" and variable.dtype.kind == "i":
        variable = _unsigned(variable)
    if down is not None and across is not None and across < down:
        return _swapped(variable, down, across)
    return variable


def _placed(path: Path, array: Described, by_name: Mapping[str, Described], down: int, across: int) -> Variable:
    """The variable on the grid that its coordinates and its grid mapping state."""
    group = array.variable.name.rpartition("/")[0]
    name = array.attributes.raw("grid mapping").partition(":")[0].strip("/") or "spatial_ref"
    found = by_name.get(f"{group}/{name}") or by_name.get(name) or by_name.get("spatial_ref")
    mapping = found.attributes if found else Metadata({})
    x, y = (by_name.get(array.dimensions[axis]) for axis in (across, down))
    transform = _transform(x.variable.whole(), y.variable.whole()) if x and y else None
    # A subset keeps the whole file's GeoTransform, so that serves only where the coordinates cannot: on a turned grid.
    numbers = mapping.numbers("geotransform")
    if len(numbers) == 6 and not (x and y) and (numbers[2] or numbers[4]):
        transform = tuple(numbers[index] for index in (1, 2, 0, 4, 5, 3))
    if not transform:
        return array.variable
    crs = mapping.raw("crs wkt") or mapping.raw("spatial ref") or None
    if not crs and array.dimensions[across].rpartition("/")[2].lower().startswith("lon"):
        crs = wkt_of(4326)
    elif not crs and mapping.raw("grid mapping name"):
        with open_dataset(f'NETCDF:"{path}":{array.variable.name}') as dataset:
            crs = georeference(dataset).get("crs")
    return replace(array.variable, transform=transform, crs=crs)


def _transform(x: np.ndarray, y: np.ndarray) -> tuple[float, ...] | None:
    """From the coordinates of the pixels' centres, if they are evenly spaced and not mere indices."""
    steps = []
    for centres in (x, y):
        if centres.ndim != 1 or len(centres) < 2 or centres.dtype.kind not in "iuf":
            return None
        even, step = np.linspace(float(centres[0]), float(centres[-1]), len(centres), retstep=True)
        if not np.abs(centres - even).max() < abs(step) / 2:
            return None
        steps.append(float(step))
    if steps == [1, 1] and max(abs(x[0]), abs(y[0])) <= 1:
        return None
    return steps[0], 0, float(x[0]) - steps[0] / 2, 0, steps[1], float(y[0]) - steps[1] / 2


def _unsigned(signed: Variable) -> Variable:
    """NetCDF-3 has no unsigned types, only a flag."""
    dtype = np.dtype(f"u{signed.dtype.itemsize}")
    nodata = signed.nodata and signed.nodata % 256**dtype.itemsize
    return replace(signed, dtype=dtype, nodata=nodata, read=lambda window: signed.read(window).astype(dtype))


def _swapped(stored: Variable, first: int, second: int) -> Variable:
    order = [{first: second, second: first}.get(axis, axis) for axis in range(len(stored.shape))]
    return replace(
        stored,
        shape=tuple(stored.shape[axis] for axis in order),
        chunks=stored.chunks and tuple(stored.chunks[axis] for axis in order),
        read=lambda window: stored.read(tuple(window[axis] for axis in order)).transpose(order),
    )


def _stacked(bands: Sequence[Variable]) -> Variable:
    """One variable of all the bands, with north at the top."""
    first = bands[0]
    rows, transform = first.shape[0], first.transform
    upside_down = transform is None or transform[4] > 0
    if transform and upside_down:
        transform = (*transform[:4], -transform[4], transform[5] + rows * transform[4])

    def read(window: Window) -> np.ndarray:
        chosen, down, across = window
        if upside_down:
            down = slice(rows - down.stop, rows - down.start)
        values = np.stack([band.read((down, across)) for band in bands[chosen]])
        return values[:, ::-1] if upside_down else values

    shape = (len(bands), *first.shape)
    stack = replace(first, name="bands", shape=shape, read=read, chunks=None, band_axis=0, transform=transform)
    gains, offsets = (np.hstack([(band.packing or (1, 0))[part] for band in bands]) for part in (0, 1))
    return replace(stack, wavelengths=None, packing=(gains, offsets) if any(band.packing for band in bands) else None)


def control_points(name: str, size: Sequence[int], others: Sequence[Variable]) -> ControlPoints | None:
    """An even lattice over the image called `name`, of `size` rows x cols."""
    rows, cols = (np.unique(np.linspace(0, length - 1, POINTS_A_SIDE).round().astype(int)) for length in size)
    degrees = []
    for pattern in (LONGITUDE, LATITUDE):
        found = [each for each in others if each.shape == tuple(size) and pattern.fullmatch(each.name)]
        if not found:
            return None
        nearest = max(found, key=lambda each: sum(map(eq, each.name.split("/"), name.split("/"))))
        lines = np.array([nearest.read((slice(row, row + 1), slice(0, size[1])))[0, cols] for row in rows], float)
        scale, offset = nearest.packing or (1, 0)
        degrees.append(np.where(lines == nearest.nodata, np.nan, lines * scale + offset))
    x, y = degrees
    known = (np.abs(x) <= 360) & (np.abs(y) <= 90) & ((x != 0) | (y != 0))
    down, across = np.nonzero(known)
    if len(set(down)) < 2 or len(set(across)) < 2:
        return None
    x, y = x[known], y[known]
    if np.ptp(x) > 180:  # across the antimeridian
        x = x % 360
    points = np.column_stack([cols[across] + 0.5, rows[down] + 0.5, x, y, np.zeros_like(x)])
    return ControlPoints(tuple(map(tuple, points.tolist())), wkt_of(4326))
