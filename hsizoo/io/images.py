"""The cubes of a manifest, opened with their references and masks."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.data.cache import CubeCache, in_memory_if_small
from hsizoo.data.campaign import Image
from hsizoo.data.cube import Cube, Grid
from hsizoo.errors import InputError, Setting
from hsizoo.io.raster import open_cube
from hsizoo.io.raster.cubes import find_cube
from hsizoo.io.raster.formats import existing_file, open_variables
from hsizoo.io.raster.planes import MISSING, find_plane, read_ids
from hsizoo.io.tables.manifest import ImageFiles
from hsizoo.io.vector.features import is_vector, read_features
from hsizoo.io.vector.rasterize import SharedShapes
from hsizoo.preprocessing.references import masked, reflectance, within

log = logging.getLogger(__name__)


class ImageOpener:
    """`settings` are those of `open_cube`. With a `cache`, the images hold no file open."""

    def __init__(
        self, settings: Mapping[str, Any], keep: Sequence[Any] | None = None, *, cache: CubeCache | None = None
    ) -> None:
        self.settings, self.keep = settings, keep
        self.bands = settings.get("bands")
        self.cache = cache
        self.shapes = lru_cache(maxsize=2)(lambda path: SharedShapes(read_features(path)))
        self.pixels = np.zeros(2, np.int64)  # of the cubes that have a mask: those kept, and all
        self.last_is_masked_away = False

    def open(self, entry: ImageFiles, label_shapes: Collection[tuple[int, ...]] = ()) -> Image:
        """The size of the labels tells which of a bare array's axes are its rows and columns."""
        source = self._opened("cube", partial(self._cube, existing_file(entry.cube), label_shapes))
        references = [self._reference(role, entry.files.get(role), source) for role in ("white", "dark")]
        cube, self.last_is_masked_away = reflectance(source, *references), False
        if masks := {role: path for role, path in entry.files.items() if role in ("mask", "exclude")}:
            wanted = np.all([self._marked(path, cube.grid) == (role == "mask") for role, path in masks.items()], axis=0)
            cube = masked(cube, wanted)
            self.last_is_masked_away = not wanted.any()
            self.pixels += np.count_nonzero(wanted), wanted.size
        cube = replace(cube, files=tuple(dict.fromkeys([*cube.files, *map(Path.absolute, entry.files.values())])))
        return Image(entry.name, cube if self.keep is None else within(cube, self.keep), source, entry.attributes)

    def report_masks(self) -> None:
        """Masks are drawn both ways round, so say what these have done."""
        kept, total = self.pixels
        if total:
            log.warning(
                "Masking leaves %.1f%% of the pixels. %s= marks those to use, and %s= those to leave out.",
                100 * kept / total,
                Setting("data.mask"),
                Setting("data.exclude"),
            )

    def _cube(self, path: Path, label_shapes: Collection[tuple[int, ...]]) -> Cube:
        hints = (self.settings.get(key) for key in ("variable", "band_axis", "nodata", "wavelengths"))
        variable, band_axis, nodata, wavelengths = hints
        return find_cube(path, open_variables(path), variable, band_axis, nodata, wavelengths, label_shapes, self.bands)

    def _opened(self, role: str, reopen: Callable[[], Cube]) -> Cube:
        return self.cache.without_open_file(reopen, role) if self.cache else in_memory_if_small(reopen())

    def _reference(self, role: str, path: Path | None, cube: Cube) -> Cube | None:
        if path is None:
            return None
        arrays = open_variables(existing_file(path))
        if len(arrays) == 1 and len(arrays[0].shape) < 3:  # a spectrum, or one line of them, that is averaged already
            return Cube.from_array(np.array(arrays[0].whole(), ndmin=3), files=(path.absolute(),))
        axis = self.settings.get("band_axis")
        reopen = partial(open_cube, path, band_axis=axis, bands=cube.bands)
        reference = reopen()
        # Any other is averaged at once, and then no longer needed.
        return self._opened(role, reopen) if reference.shape == cube.shape else reference

    def _marked(self, path: Path, grid: Grid) -> np.ndarray:
        """The pixels that lie in a vector file's shapes, or where a raster is not 0."""
        if is_vector(existing_file(path)):
            return self.shapes(path).burn(grid).feature >= 0
        try:
            plane = find_plane(path, open_variables(path), None, grid, "variable")
        except InputError as error:
            raise InputError(f"The mask {path} must hold one band, which is 0 where it marks nothing.") from error
        ids = read_ids(path, plane, grid, may_miss=True)
        return (ids != 0) & (ids != MISSING)
