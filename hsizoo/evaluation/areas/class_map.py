"""A class map, hsizoo's or another program's, and the layers beside it, read in strips."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from hsizoo.data.cube import Grid
from hsizoo.data.labels import MAX_CLASSES
from hsizoo.errors import InputError
from hsizoo.io.raster.formats import existing_file, open_variables
from hsizoo.io.raster.planes import MISSING, find_plane, plane_axes, plane_shape, read_window
from hsizoo.io.raster.variable import Variable, listing, reading
from hsizoo.io.write.scratch import strips
from hsizoo.io.write.tables import AreaCounter

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Band:
    """A raster of one band."""

    path: Path
    plane: Variable

    @classmethod
    def open(cls, path: str | Path, setting: str, variable: str | None = None) -> Self:
        path = existing_file(path)
        if path.suffix.lower() in (".gpkg", ".shp", ".geojson"):
            raise InputError(f"{setting}= takes a raster, but {path} holds shapes. Use the map as a .tif.")
        variables = open_variables(path)
        if not any(map(plane_axes, variables)):
            raise InputError(f"{setting}= takes a raster of one band, but {path} holds {listing(variables)}.")
        return cls(path, find_plane(path, variables, variable, None, "variable"))

    @property
    def grid(self) -> Grid:
        rows, cols = plane_shape(self.plane)
        return Grid(rows, cols, self.plane.crs, self.plane.transform, self.plane.gcps, self.plane.rpcs)

    @property
    def files(self) -> list[Path]:
        return [self.path, *self.plane.files]

    def numbers(self, rows: slice) -> np.ndarray:
        """As float32, with NaN for nodata."""
        with reading(self.path):
            values = self.plane.along(plane_axes(self.plane) or (), (rows, slice(0, self.grid.cols))).astype(np.float32)
        nodata = np.nan if self.plane.nodata is None else self.plane.nodata
        values[np.isinf(values) | (values == np.float32(nodata))] = np.nan
        scale, offset = self.plane.packing or (1, 0)
        return values * np.float32(scale) + np.float32(offset)


@dataclass(frozen=True, eq=False)
class ClassMap:
    band: Band
    nodata: tuple[float, ...]  # the file's value and the user's
    names: dict[int, str]  # by id, where the file or the user gives one; also of classes that have no pixel

    @classmethod
    def open(
        cls,
        path: str | Path,
        *,
        variable: str | None = None,
        nodata: float | None = None,
        names: Mapping[int, str] | None = None,
    ) -> Self:
        band = Band.open(path, "map", variable)
        if nodata is not None and type(nodata) not in (int, float):
            raise InputError(f"nodata must be one number, not {nodata!r}.")
        if names is not None and not (isinstance(names, Mapping) and all(type(id_) is int for id_ in names)):
            raise InputError(f"names must give each class id its name, as in 'names={{1:wheat,2:water}}', not {names}.")
        with reading(band.path):
            known = {**band.plane.class_names(), **(names or {})}
        # ENVI has a name for every value, so it gives a dash to those that are unused.
        named = {id_: str(name) for id_, name in known.items() if str(name).strip(" -")}
        blank = tuple(value for value in (nodata, band.plane.nodata) if value is not None)
        return cls(band, blank, {id_: name for id_, name in named.items() if id_ not in blank})

    def name(self, id_: int) -> str:
        return self.names.get(id_, f"class {id_}")

    def is_unclassified(self, id_: int) -> bool:
        return self.name(id_).casefold() == "unclassified"

    def ids(self, rows: slice) -> np.ndarray:
        """As int32, with MISSING for nodata."""
        ids = read_window(self.band.path, self.band.plane, rows, slice(0, self.band.grid.cols))
        for nodata in self.nodata:
            ids[ids == nodata] = MISSING
        return ids

    def ids_at(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """MISSING also for places beyond the map."""
        ids = np.full(len(rows), MISSING)
        within = (cols >= 0) & (cols < self.band.grid.cols)
        for strip in strips(self.band.grid):
            inside = within & (rows >= strip.start) & (rows < strip.stop)
            if inside.any():
                ids[inside] = self.ids(strip)[rows[inside] - strip.start, cols[inside]]
        return ids

    @cached_property
    def counts(self) -> AreaCounter:
        """The pixels and the area of each value, apart from nodata."""
        counts, path = AreaCounter(self.band.grid), self.band.path
        for strip in strips(self.band.grid):
            counts.add(strip, self.ids(strip), MISSING)
            if len(counts.pixels) > MAX_CLASSES + 1:
                raise InputError(f"{path} holds over {MAX_CLASSES:,} different values, so it is no class map.")
        if not counts.pixels:
            raise InputError(f"Every pixel of {path} is nodata.")
        fills = sorted({0, 255, -9999} & counts.pixels.keys() - self.names.keys())
        if fills and not self.nodata:
            log.warning("%s declares no nodata value. Unless %d is a class, add nodata=%d.", path, fills[0], fills[0])
        return counts
