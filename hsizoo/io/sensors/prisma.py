"""PRISMA L1 and L2: a VNIR and a SWIR cube of rows x bands x cols, whose wavelengths descend and overlap."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from hsizoo.io.raster.gdal import wkt_of
from hsizoo.io.raster.metadata import Metadata, with_centres
from hsizoo.io.raster.netcdf import control_points
from hsizoo.io.raster.variable import Variable, Window

# HCO has the two detectors co-registered.
CUBE = re.compile(r"HDFEOS/SWATHS/PRS_\w+_HCO/Data Fields/(VNIR|SWIR)_Cube")


def complete(file: Any, variables: list[Variable]) -> list[Variable]:
    """Both detectors as one cube, and each also by its own name."""
    attributes = Metadata(file.attrs)
    detectors = {
        each: _detector(each, found[1].lower(), attributes, variables)
        for each in variables
        if (found := CUBE.fullmatch(each.name))
    }
    variables = [detectors.get(each, each) for each in variables]
    if len(detectors) != 2 or not all(each.wavelengths for each in detectors.values()):
        return variables
    return [_merged(list(detectors.values())), *variables]


def _detector(cube: Variable, name: str, attributes: Metadata, others: list[Variable]) -> Variable:
    # Pixels outside the scene hold 0 in every band.
    cube = replace(cube, band_axis=1, nodata=0, **_map_grid(cube, attributes, others))
    if len(flags := attributes.numbers(f"list cw {name} flags")) == cube.shape[1]:
        cube = replace(cube, good_bands=tuple(flag != 0 for flag in flags))
    if len(centres := attributes.numbers(f"list cw {name}")) == cube.shape[1]:
        cube = with_centres(cube, centres)
    low, high = (attributes.numbers(f"l2scale{name}{end}") for end in ("min", "max"))
    if low and high:
        return replace(cube, packing=((high[0] - low[0]) / 65535, low[0]))
    if divisor := attributes.numbers(f"scalefactor {name}"):
        return replace(cube, packing=(1 / divisor[0], -sum(attributes.numbers(f"offset {name}"))))
    return cube


def _map_grid(cube: Variable, attributes: Metadata, others: list[Variable]) -> dict[str, Any]:
    """Only L2D has one. Its corners are stated as the centres of the corner pixels."""
    from rasterio.warp import transform

    rows, _, cols = cube.shape
    if "L2D" not in cube.name or not (code := attributes.numbers("epsg code")) or min(rows, cols) < 2:
        return {}
    crs = wkt_of(int(code[0]))
    x, y = (
        [each for corner in ("ul", "lr") for each in attributes.numbers(f"product {corner}corner {axis}")]
        for axis in ("easting", "northing")
    )
    if len(x) == len(y) == 2:
        across, down = (0.5, cols - 0.5), (0.5, rows - 0.5)
    elif points := control_points(cube.name, (rows, cols), others):
        across, down, longitudes, latitudes, _ = zip(*points.points, strict=True)
        x, y = transform(points.crs, crs, longitudes, latitudes)
    else:
        return {}
    (width, left), (height, top) = (np.polyfit(*pair, 1).round(3).tolist() for pair in ((across, x), (down, y)))
    return {"crs": crs, "transform": (width, 0, left, 0, height, top)}


def _merged(detectors: list[Variable]) -> Variable:
    """The bands that exist, by ascending wavelength."""
    first = detectors[0]

    def joined(values: list[Any]) -> np.ndarray:
        return np.concatenate([np.broadcast_to(*pair) for pair in zip(values, bands, strict=True)])

    bands = [each.shape[1] for each in detectors]
    centres = joined([each.wavelengths for each in detectors])
    present = np.flatnonzero(joined([each.good_bands or True for each in detectors]))
    order = present[np.argsort(centres[present], kind="stable")]
    gains, offsets = (joined([(each.packing or (1, 0))[part] for each in detectors])[order] for part in (0, 1))

    def read(window: Window) -> np.ndarray:
        down, chosen, across = window
        both = [each.read((down, slice(0, each.shape[1]), across)) for each in detectors]
        return np.concatenate(both, axis=1)[:, order[chosen]]

    return replace(
        first,
        name=f"{first.name.rpartition('/')[0]}/VNIR+SWIR",
        shape=(first.shape[0], len(order), first.shape[2]),
        read=read,
        wavelengths=tuple(centres[order].tolist()),
        good_bands=None,
        packing=(gains, offsets) if first.packing else None,
        main=True,
    )
