"""The products that are one HDF5 or NetCDF file: EMIT, NEON, PACE, PRISMA and Tanager."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from hsizoo.io.raster.envi_header import placement
from hsizoo.io.raster.gdal import wkt_of
from hsizoo.io.raster.metadata import Metadata, with_centres
from hsizoo.io.raster.netcdf import control_points
from hsizoo.io.raster.variable import Variable, Window

EMIT_FILL = -9999
LINES_A_READ = 16

PACE_CUBES = ("geophysical_data/Rrs", "geophysical_data/rhos")

# PRISMA's HCO swath has the two detectors co-registered.
PRISMA_CUBE = re.compile(r"HDFEOS/SWATHS/PRS_\w+_HCO/Data Fields/(VNIR|SWIR)_Cube")

TANAGER_CUBE = re.compile(r"(HDFEOS/(?:GRIDS|SWATHS)/\w+)/Data Fields/(surface_reflectance|toa_radiance)")
TANAGER_STRUCTURE = "HDFEOS INFORMATION/StructMetadata.0"


def as_hdf5_product(file: Any, variables: list[Variable]) -> list[Variable]:
    """The arrays of an open h5py file. Each sensor's function leaves them as they are unless it knows the product."""
    for complete in (_emit, _neon, _pace, _prisma, _tanager):
        variables = complete(file, variables)
    return variables


# EMIT L1B and L2A: a swath, and a geometric lookup table (GLT) that puts it on a map grid.


def _emit(file: Any, variables: list[Variable]) -> list[Variable]:
    """Each cube on the map grid under its own name, and as it is stored under swath/NAME."""
    attributes = Metadata(file.attrs)
    numbers = attributes.numbers("geotransform") if "location/glt_x" in file else []
    if len(numbers) != 6:
        return variables
    x, a, b, y, d, e = numbers
    place: dict[str, Any] = {"transform": (a, b, x, d, e, y), "crs": attributes.raw("spatial ref") or None}
    swaths = [replace(each, band_axis=2) for each in variables if len(each.shape) == 3]
    return [
        *(replace(_emit_on_grid(each, file["location"]), **place) for each in swaths),
        *(replace(each, name=f"swath/{each.name}") for each in swaths),
        *(each for each in variables if len(each.shape) != 3),
    ]


def _emit_on_grid(swath: Variable, location: Any) -> Variable:
    nodata = EMIT_FILL if swath.nodata is None else swath.nodata
    dtype = np.result_type(swath.dtype, np.int16)

    def read(window: Window) -> np.ndarray:
        down, across, bands = window
        # The table counts from 1, and has 0 outside the swath.
        lines, samples = (location[name][down, across] for name in ("glt_y", "glt_x"))
        values = np.full((*lines.shape, bands.stop - bands.start), nodata, dtype)
        seen = np.nonzero((lines > 0) & (samples > 0))
        lines, samples = lines[seen].astype(int) - 1, samples[seen].astype(int) - 1
        # A strip of the map crosses the swath at a slant, so the box around it may be the whole file.
        blocks = lines // LINES_A_READ
        for block in np.unique(blocks):
            wanted = blocks == block
            rows, cols = lines[wanted], samples[wanted]
            box = swath.read((slice(rows.min(), rows.max() + 1), slice(cols.min(), cols.max() + 1), bands))
            values[seen[0][wanted], seen[1][wanted]] = box[rows - rows.min(), cols - cols.min()]
        return values

    shape = (*location["glt_x"].shape, swath.shape[2])
    return replace(swath, shape=shape, dtype=dtype, read=read, chunks=None, nodata=nodata, main=True)


# NEON's airborne reflectance, by flight line or by tile.


def _neon(file: Any, variables: list[Variable]) -> list[Variable]:
    return [
        _neon_reflectance(file[each.name].parent, each) if each.name.endswith("Reflectance/Reflectance_Data") else each
        for each in variables
    ]


def _neon_reflectance(group: Any, cube: Variable) -> Variable:
    cube = replace(cube, band_axis=2, main=True, nodata=-9999 if cube.nodata is None else cube.nodata)
    system = Metadata({key: each[()] for key, each in group.get("Metadata/Coordinate_System", {}).items()})
    cube = replace(cube, **placement(system))
    if cube.transform and (code := system.numbers("epsg code")):
        cube = replace(cube, crs=wkt_of(int(code[0])))
    # Water vapour absorbs nearly all light in these two windows.
    windows = [Metadata(group.attrs).numbers(f"band window {number} nanometers") for number in (1, 2)]
    if all(windows) and (centres := group.get("Metadata/Spectral_Data/Wavelength")):
        good = tuple(not any(low <= centre <= high for low, high in windows) for centre in centres[()].ravel())
        cube = replace(cube, good_bands=good)
    return cube


# PACE OCI level 2: a swath of lines x pixels x wavelengths, beside a cube of its uncertainty.


def _pace(file: Any, variables: list[Variable]) -> list[Variable]:
    return [_pace_cube(file, each) if each.name in PACE_CUBES and len(each.shape) == 3 else each for each in variables]


def _pace_cube(file: Any, cube: Variable) -> Variable:
    cube = replace(cube, band_axis=2, main=True)
    # The list called wavelength has all the instrument's bands, and the product only some.
    centres = file.get("sensor_band_parameters/wavelength_3d")
    return with_centres(cube, centres[()]) if centres else cube


# PRISMA L1 and L2: a VNIR and a SWIR cube of rows x bands x cols, whose wavelengths descend and overlap.


def _prisma(file: Any, variables: list[Variable]) -> list[Variable]:
    """Both detectors as one cube, and each also by its own name."""
    attributes = Metadata(file.attrs)
    detectors = {
        each: _prisma_detector(each, found[1].lower(), attributes, variables)
        for each in variables
        if (found := PRISMA_CUBE.fullmatch(each.name))
    }
    variables = [detectors.get(each, each) for each in variables]
    if len(detectors) != 2 or not all(each.wavelengths for each in detectors.values()):
        return variables
    return [_prisma_merged(list(detectors.values())), *variables]


def _prisma_detector(cube: Variable, name: str, attributes: Metadata, others: list[Variable]) -> Variable:
    # Pixels outside the scene hold 0 in every band.
    cube = replace(cube, band_axis=1, nodata=0, **_prisma_map_grid(cube, attributes, others))
    flags, centres = attributes.numbers(f"list cw {name} flags"), attributes.numbers(f"list cw {name}")
    if len(flags) == cube.shape[1]:
        cube = replace(cube, good_bands=tuple(flag != 0 for flag in flags))
    if len(centres) == cube.shape[1]:
        cube = with_centres(cube, centres)
    low, high = (attributes.numbers(f"l2scale{name}{end}") for end in ("min", "max"))
    if low and high:
        return replace(cube, packing=((high[0] - low[0]) / 65535, low[0]))
    if divisor := attributes.numbers(f"scalefactor {name}"):
        return replace(cube, packing=(1 / divisor[0], -sum(attributes.numbers(f"offset {name}"))))
    return cube


def _prisma_map_grid(cube: Variable, attributes: Metadata, others: list[Variable]) -> dict[str, Any]:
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


def _prisma_merged(detectors: list[Variable]) -> Variable:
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


# Planet's Tanager: HDF-EOS5 cubes of bands x rows x cols, as a swath (basic) or on a UTM grid (ortho).


def _tanager(file: Any, variables: list[Variable]) -> list[Variable]:
    return [
        _tanager_cube(file, found[1], each) if (found := TANAGER_CUBE.fullmatch(each.name)) else each
        for each in variables
    ]


def _tanager_cube(file: Any, group: str, cube: Variable) -> Variable:
    cube = replace(cube, band_axis=0, main=True, nodata=-9999 if cube.nodata is None else cube.nodata)
    if TANAGER_STRUCTURE not in file:
        return cube
    text = Metadata({"text": file[TANAGER_STRUCTURE][()]}).raw("text")
    grid = Metadata(dict(re.findall(r"(?m)^[ \t]*(\w+) ?=(.*)$", text)))
    corners = grid.numbers("upperleftpointmtrs") + grid.numbers("lowerrightmtrs")
    if len(corners) != 4:
        return cube
    left, top, right, bottom = corners
    # A southern zone has a negative code.
    zones = [32600 + zone if zone > 0 else 32700 - zone for zone in grid.numbers("zonecode")]
    code = Metadata(file[group].attrs).numbers("epsg code") or Metadata(file.attrs).numbers("epsg code") or zones
    transform = (right - left) / cube.shape[2], 0, left, 0, (bottom - top) / cube.shape[1], top
    return replace(cube, transform=transform, crs=wkt_of(int(code[0])) if code else None)
