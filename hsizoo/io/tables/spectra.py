"""Spectra without positions: an ENVI spectral library, a CSV table or an array."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.data.cube import Cube
from hsizoo.errors import InputError, Setting
from hsizoo.io.raster.cubes import find_cube
from hsizoo.io.raster.envi import EnviHeader, data_beside, header_beside, open_envi
from hsizoo.io.raster.formats import CONTAINERS, existing_file, open_variables
from hsizoo.io.raster.metadata import CENTRES, nanometres, with_band_lists
from hsizoo.io.raster.variable import Variable, listing, named, reading
from hsizoo.io.tables.csv_table import CsvTable, plain_text, read_table

NAMES = "spectra names"
TABLES = (".csv", ".tsv", ".txt")
BAND_HEADING = re.compile(r"([a-z]{0,10}[ _]?)(\d+(?:[.,]\d+)?(?:e[-+]?\d+)?) ?(?:nm|[uµμ]m)?", re.IGNORECASE)
NO_VALUE = ("na", "n/a", "#n/a", "null", "-")

Columns = Mapping[str, list[Any]]


@dataclass(frozen=True)
class SpectrumList:
    cube: Cube  # of one row
    table: Columns  # a row for each spectrum
    table_path: Path


def read_spectra(
    path: str | Path, labels: str | Path | None, labels_variable: str | None, settings: Mapping[str, Any]
) -> SpectrumList:
    """`labels` is a table or an array with an entry for each spectrum. `settings` are those of `open_cube`."""
    path = existing_file(path)
    source = existing_file(labels) if labels else path
    if path.suffix.lower() in CONTAINERS:
        arrays = open_variables(path)
        table = _classes(source, labels_variable, {size for each in arrays for size in each.shape})
        values = _matrix(path, arrays, len(next(iter(table.values()))), settings)
    else:
        values, table = _from_table(read_table(path)) if path.suffix.lower() in TABLES else _library(path)
        if not labels and path.suffix.lower() not in TABLES:
            source = next((file for file in map(path.with_suffix, (".csv", ".CSV")) if file.is_file()), path)
        if source != path:
            table = _aligned(_classes(source, labels_variable, {values.shape[1]}), table, values.shape[1], source, path)
    cube = find_cube(path, [values], None, None, settings.get("nodata"), settings.get("wavelengths"), ())
    if not table:
        raise InputError(
            f"{path} gives its spectra no classes. Give ", Setting("data.labels"), "=, a table with a row for each."
        )
    return SpectrumList(replace(cube, files=(*cube.files, source.absolute())), table, source)


def _one_row(values: np.ndarray, **details: Any) -> Variable:
    return replace(Variable.holding("", values[None]), band_axis=2, **details)


def _library(path: Path) -> tuple[Variable, Columns]:
    """A library's header calls its bands samples and its spectra lines. Its bytes are those of one BIP line."""
    with reading(path):
        header = EnviHeader(path) if path.suffix.lower() == ".hdr" else header_beside(path)
        if not header or "library" not in header.text("file type"):
            raise InputError(
                f"{path} is not a list of spectra. Give an ENVI spectral library with its .hdr, a .csv or an array."
            )
        data = data_beside(header) if path.suffix.lower() == ".hdr" else path
        count, bands = header.count("lines"), header.count("samples")
        header.entries |= {"lines": "1", "samples": str(count), "bands": str(bands), "interleave": "bip"}
        header.entries.pop("band names", None)
        names = [" ".join(name.split()) for name in header.entries.get(NAMES, "").split(",")]
        return open_envi(header, data)[0], {NAMES: names} if len(names) == count and all(names) else {}


def _from_table(table: CsvTable) -> tuple[Variable, Columns]:
    """A row for each spectrum and a column for each band or, under a first heading such as Wavelength, the reverse."""
    first, *others = table.columns
    if CENTRES.match(first):
        values = _numbers(table, list(table.columns))
        return _one_row(values[:, 1:].T, wavelengths=nanometres(values[:, 0])), {NAMES: others}
    found = {heading: parts for heading in table.columns if (parts := BAND_HEADING.fullmatch(plain_text(heading)))}
    prefixes = [parts[1] for parts in found.values()]
    usual = max(set(prefixes), key=prefixes.count, default="")
    bands = {heading: float(parts[2].replace(",", ".")) for heading, parts in found.items() if parts[1] == usual}
    if len(bands) < 2:
        raise InputError(
            f"{table.path} needs a column for each band, headed by its wavelength or number, as in 450.5 or band_1."
        )
    headings = list(table.columns)
    among = headings[headings.index(next(iter(bands))) : headings.index(next(reversed(bands)))]
    if odd := [heading for heading in among if heading not in bands]:
        raise InputError(f"The column '{odd[0]}' of {table.path} stands among the bands, but is not headed like them.")
    spectra = _one_row(_numbers(table, list(bands)), wavelengths=nanometres(list(bands.values())))
    return spectra, {heading: cells for heading, cells in table.columns.items() if heading not in bands}


def _numbers(table: CsvTable, headings: list[str]) -> np.ndarray:
    values = np.full((len(table), len(headings)), np.nan)
    for place, heading in enumerate(headings):
        for row, text in enumerate(table.columns[heading]):
            try:
                if text is not None and text.casefold() not in NO_VALUE:
                    values[row, place] = table.number(text)
            except ValueError:
                raise InputError(f"{table.where(row)} has '{text}' in the column {heading}, not a number.") from None
    return values


def _classes(path: Path, variable: str | None, counts: set[int]) -> Columns:
    if path.suffix.lower() in TABLES:
        return read_table(path).columns
    arrays = open_variables(path)
    if variable is not None:
        arrays = [named(arrays, variable, path, Setting("data.labels_variable"))]
    lists = [each for each in arrays if len(each.long_axes) == 1 and not CENTRES.fullmatch(each.name)]
    fitting = [each for each in lists if max(each.shape) in counts]
    if len(fitting) != 1:
        raise InputError(
            f"The spectra need one list of class ids, with an entry for each, but {path} holds {listing(arrays)}. "
            "Give ",
            Setting("data.labels"),
            "=FILE or ",
            Setting("data.labels_variable"),
            "=NAME.",
        )
    return {"class": fitting[0].whole().ravel().tolist()}


def _matrix(path: Path, arrays: list[Variable], count: int, settings: Mapping[str, Any]) -> Variable:
    """The array of `count` spectra. One of two columns holds their positions, or something else."""
    name, axis = settings.get("variable"), settings.get("band_axis")
    chosen = arrays if name is None else [named(arrays, name, path, Setting("data.variable"))]
    found = [each for each in chosen if len(each.shape) == 2 and count in each.shape and min(each.shape) > 1]
    found = [each for each in found if min(each.shape) > 2] or found
    if len(found) != 1:
        raise InputError(
            f"Expected one array of {count} spectra, as many as there are labels, but {path} holds {listing(chosen)}. ",
            Setting("data.variable"),
            "=NAME picks one.",
        )
    values = found[0].whole()
    values = values.T if len(values) != count or (axis == 0 and values.shape[1] == count) else values
    return with_band_lists(_one_row(values), arrays)


def _aligned(classes: Columns, own: Columns, count: int, source: Path, path: Path) -> Columns:
    """The rows of `classes` in the order of the spectra: by name if both sides have names, else as they stand."""
    heading = next((key for key in classes if key.casefold() == NAMES), None)
    if heading and NAMES in own:
        # A header cannot hold a comma, so programs replace it.
        ours, theirs = (
            [re.sub(r"[\W_]", "", str(name).casefold()) for name in each] for each in (own[NAMES], classes[heading])
        )
        if ours != theirs:
            rows: dict[str, list[int]] = {}
            for row, name in enumerate(theirs):
                rows.setdefault(name, []).append(row)
            order = []
            for name, spelt in zip(ours, own[NAMES], strict=True):
                if not rows.get(name):
                    raise InputError(f"{source} has no row for the spectrum '{spelt}' of {path}.")
                order.append(rows[name].pop(0))
            return {key: [values[row] for row in order] for key, values in classes.items()}
    if (listed := len(next(iter(classes.values())))) != count:
        raise InputError(f"{source} has {listed} rows, but {path} has {count} spectra.")
    return classes
