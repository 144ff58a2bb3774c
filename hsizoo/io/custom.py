"""The user's own files as a campaign: its cubes with their references and masks, and their labels."""

import logging
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.data.cache import CubeCache, in_memory_if_small
from hsizoo.data.campaign import Campaign, Image, Scene, pixels_each, pixels_of
from hsizoo.data.cube import Cube, Grid
from hsizoo.data.samples import Samples
from hsizoo.errors import InputError, Setting, check_range
from hsizoo.io.labels.campaign import CampaignLabels
from hsizoo.io.labels.classes import Names, recoloured
from hsizoo.io.labels.files import LabelSettings
from hsizoo.io.raster import open_cube
from hsizoo.io.raster.cubes import Wavelengths, find_cube
from hsizoo.io.raster.formats import existing_file, open_variables
from hsizoo.io.raster.planes import MISSING, find_plane, plane_shape, read_ids
from hsizoo.io.raster.variable import Variable, named
from hsizoo.io.tables.csv_table import CsvTable, read_table
from hsizoo.io.tables.manifest import ImageFiles, Paths, list_entries, stem, table_entries, without_waived
from hsizoo.io.tables.spectra import SpectrumList, read_spectra
from hsizoo.io.vector.features import is_vector, read_features
from hsizoo.io.vector.rasterize import SharedShapes
from hsizoo.preprocessing.references import masked, reflectance, scaled, within

log = logging.getLogger(__name__)


def open_scene(cube: str | Path, labels: str | Path, **settings: Any) -> Scene:
    """One cube with its labels. The settings are those of `open_campaign`. One file may hold both."""
    return open_campaign(existing_file(cube), existing_file(labels), **settings).scene()


def open_campaign(
    cube: Paths | None = None,
    labels: Paths | None = None,
    *,
    table: str | Path | None = None,
    spectra: str | Path | None = None,
    name: str | None = None,
    mask: Paths | None = None,
    exclude: Paths | None = None,
    white: Paths | None = None,
    dark: Paths | None = None,
    keep: Sequence[Any] | None = None,
    specimen_pixels: int | None = None,
    spectra_scale: float | None = None,
    variable: str | None = None,
    band_axis: int | None = None,
    nodata: float | None = None,
    wavelengths: Wavelengths | None = None,
    labels_variable: str | None = None,
    column: str | None = None,
    layer: str | None = None,
    unlabelled: Iterable[int] | None = None,
    ignore: Iterable[int | str] | None = None,
    names: Names | None = None,
    colours: Mapping[int | str, Any] | Sequence[Any] | None = None,
    cache: CubeCache | None = None,
) -> Campaign:
    """The settings are those of `data=custom`. Each of the `Paths` is a file, a folder, a glob or a list."""
    cache = cache or CubeCache()
    of_cubes = {"variable": variable, "band_axis": band_axis, "nodata": nodata, "wavelengths": wavelengths}
    of_labels = LabelSettings(
        variable=labels_variable, column=column, layer=layer, unlabelled=unlabelled, ignore=ignore or (), names=names
    )
    given = {"labels": None if spectra else labels, "mask": mask, "exclude": exclude, "white": white, "dark": dark}
    given, waived = without_waived(given)
    if cube is not None and table is not None:
        raise InputError(Setting("data.table"), " lists the cubes, so leave out ", Setting("data.cube"), ".")
    if cube is None and table is None and spectra is None:
        raise InputError(
            "Give ",
            Setting("data.cube"),
            "=... and ",
            Setting("data.labels"),
            "=..., or ",
            Setting("data.table"),
            "=..., or ",
            Setting("data.spectra"),
            "=...",
        )
    rows = None if table is None else read_table(table)
    entries = table_entries(rows, given) if rows else [] if cube is None else list_entries(cube, given)

    if spectra is None:
        if spectra_scale is not None:
            raise InputError(Setting("data.spectra_scale"), " needs ", Setting("data.spectra"), ".")
        opener = ImageOpener(of_cubes, keep, cache=cache if len(entries) > 1 else None)
        campaign = _of_images(entries, rows, opener, of_labels, specimen_pixels)
    else:
        if not isinstance(labels, str | Path | None):
            raise InputError(
                "With ",
                Setting("data.spectra"),
                ", ",
                Setting("data.labels"),
                " is one table or array of their classes.",
            )
        opener = ImageOpener({"nodata": nodata}, keep, cache=cache if len(entries) > 1 else None)
        listed = read_spectra(spectra, labels, labels_variable, of_cubes)
        values = listed.cube
        if spectra_scale is not None:
            values = scaled(values, spectra_scale, Setting("data.spectra_scale"))
        first = Image(stem(Path(spectra)), values if keep is None else within(values, keep), listed.cube)
        campaign = _of_spectra(listed, [first, *map(opener.open, entries)], of_labels)
    opener.report_masks()
    name = campaign.name if name is None else str(name)
    legend = recoloured(campaign.legend, colours, Setting("data.colours"))
    return replace(campaign, name=name, waived=waived, cache=cache, legend=legend)


class ImageOpener:
    """Opens each cube with its references and masks.

    `settings` are those of `open_cube`. With a `cache`, the images hold no file open.
    """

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


def _of_spectra(listed: SpectrumList, images: list[Image], settings: LabelSettings) -> Campaign:
    """The first image is the list. A row without a class may be a total, so it takes no part in the scaling either."""
    reader, first = CampaignLabels(settings, [], len(images)), images[0]
    reader.read_column(listed.table_path, listed.table, {0: Samples.of_spectra(np.zeros(first.cube.grid.cols, int))})
    campaign = reader.campaign(first.name, images, "spectrum")
    first = replace(first, cube=masked(first.cube, campaign.samples.mask(first.cube.shape)))
    return replace(campaign, images=(first, *images[1:]))


def _of_images(
    entries: list[ImageFiles], table: CsvTable | None, opener: ImageOpener, settings: LabelSettings, most: int | None
) -> Campaign:
    files = [entry.files["labels"] for entry in entries if "labels" in entry.files]
    classes = _specimen_classes(table, entries, settings.column) if table else {}
    if not files and not classes:
        raise InputError("Give ", Setting("data.labels"), "=... (see `hsizoo train --help`).")
    if most is not None:
        check_range(Setting("data.specimen_pixels"), most, at_least=1, whole=True)
    reader = CampaignLabels(settings, files, len(entries))
    images, specimens = [], {}
    for number, entry in enumerate(entries):
        path = entry.files.get("labels")
        try:
            arrays = _label_arrays(path, settings.variable)
            images.append(opener.open(entry, set(map(plane_shape, arrays))))
            if path:
                reader.read(number, path, images[-1].cube.grid, arrays)
            elif classes:
                specimens[number] = pixels_of(images[-1].cube, most or pixels_each(len(entries)), number)
                if not len(specimens[number]):
                    raise InputError(f"No pixel of {entry.cube} holds data, or its mask leaves none.")
        except InputError as error:
            if len(entries) == 1 and not entry.where:
                raise
            raise InputError(f"{entry.where or entry.cube}: ", error) from error
    if table and specimens:
        reader.read_column(table.path, classes, specimens)
    if table:
        images[0] = replace(images[0], cube=replace(images[0].cube, files=(*images[0].cube.files, table.path)))
    folder = Path(os.path.commonpath([entry.cube.absolute() for entry in entries]))
    name = table.path.stem if table else entries[0].name if len(entries) == 1 else folder.name
    campaign = reader.campaign(name, images, None if files else "specimen")
    # A specimen's verdict counts every pixel, so its background must be masked whenever it is judged.
    needed = [role for role in ("white", "dark") if role in entries[0].files]
    unmasked = [entry.name for entry in entries if not {"mask", "exclude"} & entry.files.keys()]
    if specimens and len(unmasked) < len(entries):
        needed.append("mask")
        if unmasked:
            log.warning("These have no mask, so any background is learnt as their class: %s.", ", ".join(unmasked))
    choices = {**getattr(images[0].source, "choices", {}), **campaign.choices}
    return replace(campaign, corrections=tuple(needed), choices=choices)


def _specimen_classes(table: CsvTable, entries: list[ImageFiles], column: str | None) -> Mapping[str, list[Any]]:
    """The table's column that holds one class for each whole image, if any row has no label file."""
    bare = [row for row, entry in enumerate(entries) if "labels" not in entry.files]
    heading = table.find(str(column).casefold()) if column else table.find("class", "category")
    if not heading and not column and len(bare) == len(entries):
        heading = table.find("label")
    if not bare or (not heading and not table.find("labels", "label") and len(bare) < len(entries)):
        return {}
    if not heading and not table.find("labels", "label"):
        raise InputError(
            f"{table.path} needs a column of label files called labels, or one of classes: called class, or named "
            "with ",
            Setting("data.column"),
            f"=. It has {', '.join(table.columns)}.",
        )
    for row in bare:
        if not heading or table.columns[heading][row] is None:
            raise InputError(f"{table.where(row)} has neither a label file nor a class.")
    assert heading is not None
    return {heading: table.columns[heading]}


def _label_arrays(path: Path | None, variable: str | None) -> list[Variable]:
    if path is None or is_vector(existing_file(path)):
        return []
    arrays = open_variables(path)
    return arrays if variable is None else [named(arrays, variable, path, Setting("data.labels_variable"))]
