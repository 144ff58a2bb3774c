"""What a scene, a cube, a label file, a spectral library or a table of samples holds, as text."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.errors import InputError
from hsizoo.io.benchmarks.catalog import CATALOG
from hsizoo.io.benchmarks.load import data_root, is_on_disk
from hsizoo.io.raster.cubes import find_cube
from hsizoo.io.raster.formats import open_variables
from hsizoo.io.raster.metadata import with_band_lists
from hsizoo.io.raster.planes import plane_axes
from hsizoo.io.raster.variable import Variable, reading
from hsizoo.io.tables.csv_table import read_table
from hsizoo.io.tables.spectra import read_spectra
from hsizoo.io.vector.features import is_vector, read_features
from hsizoo.preprocessing.nodata import NodataDetector
from hsizoo.preprocessing.statistics import even_strips, some_pixels
from hsizoo.reports.formats import aligned
from hsizoo.text import printable

Facts = list[tuple[str, str]]

MAX_LISTED = 64  # arrays of a file, or values of a raster or a column
MAX_COUNTED = 2**22  # pixels; the values of a larger raster are not counted, to stay quick
SHOWN_VALUES = 8  # values of a column


def sheet(title: str, facts: Facts) -> str:
    """The title, and below it each fact's label and text in two columns."""
    rows = aligned([list(map(printable, fact)) for fact in facts], labels=2)
    return "\n".join([printable(title), *(f"  {row}".rstrip() for row in rows)])


def bands_text(bands: int, centres: Sequence[float] | None) -> str:
    return f"{bands}, " + (f"from {min(centres):g} to {max(centres):g} nm" if centres else "with no wavelengths")


def describe_benchmark(name: str, root: str | None) -> str:
    entry = CATALOG[name]
    rows, cols, bands = entry.shape
    facts = [
        ("Size", f"{rows} x {cols} pixels, {entry.labelled:,} of them labelled"),
        ("Bands", bands_text(bands, entry.wavelengths)),
        ("Files", f"{entry.cube.name}, {entry.labels.name}"),
        ("On disk", "yes" if is_on_disk(name, root) else f"no, not in {data_root(root)}"),
        ("Page", entry.page),
        ("Terms", entry.terms),
        ("Credit", entry.credit),
    ]
    classes = [(str(id_), label) for id_, label in entry.classes.items()]
    return f"{sheet(f'{name}: {entry.title}', facts)}\n\n{sheet('Classes', classes)}"


def describe_file(path: Path, layer: str | None) -> str:
    with reading(path):
        blocks = list(_features(path, layer) if is_vector(path) else _arrays(path))
    return "\n\n".join([printable(path), *blocks])


def _arrays(path: Path) -> Iterator[str]:
    variables = open_variables(path)
    for variable in variables[:MAX_LISTED]:
        if len(variable.long_axes) == 3:
            cube = with_band_lists(variable, variables)
            yield sheet(f"Cube {cube}", [*_spectral(cube), *_common(cube), *_measurements(path, cube)])
        elif plane_axes(variable) and len(variable.long_axes) == 2:
            yield sheet(f"Raster {variable}", [*_common(variable), *_values(variable)])
        else:
            yield sheet(f"Array {variable}", [])
    if len(variables) > MAX_LISTED:
        yield f"and {len(variables) - MAX_LISTED:,} more arrays"


def _spectral(cube: Variable) -> Iterator[tuple[str, str]]:
    if cube.band_axis is None:
        yield "Band axis", "not stated: the labels' size, a checkpoint's bands or band_axis= decides"
        if cube.wavelengths:
            yield "Bands", bands_text(len(cube.wavelengths), cube.wavelengths)
    else:
        rows, cols = (cube.shape[axis] for axis in cube.long_axes if axis != cube.band_axis)
        yield "Size", f"{rows} x {cols} pixels"
        yield "Bands", bands_text(cube.shape[cube.band_axis], cube.wavelengths)
    if bad := sum(not good for good in cube.good_bands or ()):
        yield "Bad bands", str(bad)


def _measurements(path: Path, variable: Variable) -> Iterator[tuple[str, str]]:
    """The values as a model gets them, and what looks like fill."""
    try:
        cube = find_cube(path, [variable], None, None, None, None, [])
    except InputError as fault:
        yield "Values", f"not read. {fault}"
        return
    strips = even_strips(cube, quick=True)
    some = some_pixels(cube, strips)
    detector = NodataDetector.of(cube, some)
    pixels = cube.decode(strips.stored).reshape(-1, cube.bands)
    declared = np.isnan(pixels).all(1)
    pixels = detector.clean(pixels)
    empty = np.isnan(pixels).all(1)
    where = "" if strips.whole else ", in a sample"
    if empty.all():
        yield "Values", f"none but nodata or fill{where}"
    else:
        low, typical, high = np.nanmin(pixels), np.nanmedian(detector.clean(some.copy())), np.nanmax(pixels)
        yield "Values", f"from {low:.6g} to {high:.6g}, typically {typical:.4g}{where}"
    if cube.scale_factor != 1:
        yield "Scale factor", f"{cube.scale_factor:g}, by which the stored numbers have been divided"
    if declared.any():
        yield "Without data", f"{declared.mean():.1%} of the pixels"
    if fill := detector.describe_fill(some):
        yield (
            "Likely fill",
            f"{fill}, which is taken as nodata and empties {(empty & ~declared).mean():.1%} of the pixels",
        )


def _common(variable: Variable) -> Iterator[tuple[str, str]]:
    if variable.nodata is not None:
        yield "Nodata", f"{variable.nodata:g}"
    if variable.crs:
        yield "CRS", _crs_name(variable.crs)
    if variable.transform:
        a, b, x, d, e, y = variable.transform[:6]
        yield "Grid", f"pixels of {math.hypot(a, d):g} x {math.hypot(b, e):g}, corner at ({x:.10g}, {y:.10g})"


def _crs_name(wkt: str) -> str:
    return wkt.split('"')[1] if '"' in wkt else wkt


def _values(plane: Variable) -> Facts:
    if math.prod(plane.shape) > MAX_COUNTED:
        return [("Values", "not counted in a raster this large")]
    whole = plane.whole()
    values, counts = np.unique(whole[np.isfinite(whole)], return_counts=True)
    if len(values) > MAX_LISTED:
        return [("Values", f"{len(values):,} different ones, from {values[0]:g} to {values[-1]:g}")]
    names = plane.class_names()
    return [
        (f"Value {value:.10g}", f"{count:>9,} pixels  {names.get(value, '')}")
        for value, count in zip(values.tolist(), counts.tolist(), strict=True)
    ]


def _features(path: Path, layer: str | None) -> Iterator[str]:
    features = read_features(path, layer)
    facts = [
        ("Shapes", _counted_values([shape.geom_type for shape in features.shapes if shape])),
        ("CRS", _crs_name(features.crs) or "not stated"),
        *((f"Column {key}", _counted_values(values)) for key, values in features.table.items()),
    ]
    yield sheet(f"{len(features):,} features", facts)


def _counted_values(values: list[object]) -> str:
    counts = Counter(str(value)[:40] for value in values if value is not None)
    if len(counts) > MAX_LISTED:
        return f"{len(counts):,} different values"
    return ", ".join(f"{value} ({count})" for value, count in sorted(counts.items()))


def describe_list(path: Path) -> str | None:
    """A spectral library or a table of cubes. None for any other kind of file."""
    library = path.with_suffix(".sli")
    if library.exists() and path.suffix.lower() in (".sli", ".hdr"):
        listed = read_spectra(library, None, None, {})
        title, columns = f"Spectral library of {listed.cube.grid.cols:,} spectra", listed.table
        facts = [("Bands", bands_text(listed.cube.bands, listed.cube.wavelengths))]
    elif path.suffix.lower() == ".csv" and (table := read_table(path)).find("cube", "cubes"):
        title, columns, facts = f"Table of {len(table):,} cubes", table.columns, []
    else:
        return None
    return "\n\n".join([printable(path), sheet(title, [*facts, *_listed_values(columns)])])


def _listed_values(columns: Mapping[str, Sequence[Any]]) -> Facts:
    facts = []
    for heading, cells in columns.items():
        values = list(dict.fromkeys(str(cell) for cell in cells if cell is not None))
        more = f" and {len(values) - SHOWN_VALUES:,} more" if len(values) > SHOWN_VALUES else ""
        facts.append((heading, ", ".join(values[:SHOWN_VALUES]) + more))
    return facts
