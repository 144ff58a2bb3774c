"""The labels of a campaign's images, read one by one and then joined."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.data.campaign import Campaign, Image, gather, labelled_pixels
from hsizoo.data.cube import Grid
from hsizoo.data.labels import UNLABELLED, Colour, Legend, join_legends
from hsizoo.data.samples import Samples
from hsizoo.errors import InputError, Setting
from hsizoo.io.labels.classes import (
    as_list,
    fill_value,
    first_few,
    if_distinct,
    ignored_ids,
    labelled_ids,
    name_classes,
    names_by_colour,
)
from hsizoo.io.labels.files import (
    LabelFile,
    LabelSettings,
    VectorLabels,
    class_column,
    class_ids,
    holds_text,
    read_raster,
    read_shapes,
)
from hsizoo.io.raster.planes import MISSING
from hsizoo.io.raster.variable import Variable
from hsizoo.io.tables.csv_table import plain_text
from hsizoo.io.vector.features import is_vector
from hsizoo.io.vector.rasterize import Rasterized, SharedShapes, burn
from hsizoo.io.vector.shapes import Features
from hsizoo.recognition.labels import outline_digests

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Part:
    """One image's labels, in the classes of their own file."""

    file: LabelFile
    pixels: Callable[[np.ndarray], Samples]  # given the positions of the file's classes in the joined legend


class CampaignLabels:
    """Give it each image's labels with `read` or `read_column`, and then ask for the `campaign`.

    `files` has the label file of each image that has one, so that what they share is read only once.
    """

    def __init__(self, settings: LabelSettings, files: Sequence[Path], images: int) -> None:
        self.settings, self.uses = settings, Counter(files)
        self.several = images > 1  # then it is no fault if a file misses a cube, or lacks a class
        self.parts: dict[int, _Part] = {}  # by image
        self.shared: dict[Path, tuple[VectorLabels, SharedShapes, int]] = {}  # with the number of its first polygon
        self.records: dict[int, tuple[Mapping[str, Sequence[Any]], int]] = {}  # by polygon: its table and row
        self.outlines: dict[int, np.ndarray] = {}  # by the id of a vector file's table, the digests of its shapes
        self.polygons = 0  # how many have been numbered
        self.contested = 0  # pixels that shapes of different classes claim

    # Reading

    def read(self, image: int, path: Path, grid: Grid, arrays: Sequence[Variable]) -> None:
        """`arrays` are the file's, if it is a raster."""
        if not is_vector(path):
            raster, labels = read_raster(path, arrays, grid, self.settings, may_miss=self.several)
            self.parts[image] = _Part(raster, partial(labelled_pixels, labels))
        elif self.uses[path] == 1:
            file = read_shapes(path, self.settings)
            rasterized = burn(file.features, grid, file.feature_ids)
            self._add_shapes(image, file, rasterized, self.polygons)
            self.polygons += int(rasterized.polygon.max()) + 1
        else:
            if path not in self.shared:
                file = read_shapes(path, self.settings)
                shapes = SharedShapes(file.features, file.feature_ids)
                self.shared[path] = file, shapes, self.polygons
                self.polygons += len(shapes.parts)
            file, shapes, first_polygon = self.shared[path]
            self._add_shapes(image, file, shapes.burn(grid), first_polygon)

    def _add_shapes(self, image: int, file: VectorLabels, rasterized: Rasterized, first_polygon: int) -> None:
        table, (rows, cols) = file.features.table, np.nonzero(rasterized.feature >= 0)
        self.contested += rasterized.contested
        if rasterized.unused and len(rows) and not self.several:
            reasons = (f"{count} {reason}" for reason, count in rasterized.unused.items())
            log.warning("In %s, %s.", file.path, "; ".join(reasons))
        if len(rows) and id(table) not in self.outlines:
            self.outlines[id(table)] = outline_digests(file.features.shapes)
        polygons, first, polygon_of = np.unique(rasterized.polygon[rows, cols], return_index=True, return_inverse=True)
        features = rasterized.feature[rows[first], cols[first]].tolist()
        groups = polygons.astype(np.int64) + first_polygon
        self.records |= {group: (table, row) for group, row in zip(groups.tolist(), features, strict=True)}
        targets = np.searchsorted(file.classes, [file.feature_ids[row] for row in features])
        pixels = replace(Samples.at(rows, cols, targets[polygon_of]), groups=groups[polygon_of])
        self.parts[image] = _Part(file, partial(_renumbered, pixels))

    def read_column(self, path: Path, table: Mapping[str, list[Any]], pixels: Mapping[int, Samples]) -> None:
        """Classes from a table that has a row for each group. `pixels` are by image; their groups are those rows."""
        column = class_column(path, table, self.settings.column)
        rows = [row for row, value in enumerate(table[column]) if value is not None]
        if not rows:
            raise InputError(f"The column {column} of {path} is empty.")
        classed = {key: [values[row] for row in rows] for key, values in table.items()}
        classed[column] = [plain_text(value) if isinstance(value, str) else value for value in classed[column]]
        ids, names = class_ids(path, classed, column, self.settings.fixed_ids)
        # Someone wrote each of these down, so 0 is a class like any other.
        values = sorted(set(ids))
        classes = labelled_ids(values, as_list(self.settings.unlabelled))
        file = LabelFile(path, values, classes, names, choices={"column": column})
        targets = np.full(len(table[column]), UNLABELLED)
        targets[rows] = np.where(np.isin(ids, classes), np.searchsorted(classes, ids), UNLABELLED)
        self.records |= {self.polygons + row: (table, row) for row in rows}
        for image, own in pixels.items():
            labelled = replace(own, targets=targets[own.groups], groups=own.groups + self.polygons)
            self.parts[image] = _Part(file, partial(_renumbered, labelled))
        self.polygons += len(targets)

    # Joining

    def campaign(self, name: str, images: Sequence[Image], group_kind: str | None = None) -> Campaign:
        files = [part.file for part in self.parts.values()]
        legend, positions = _join(files, self.settings, strict=not self.several)
        parts = [Samples.at(*np.empty((3, 0), np.int64))] * len(images)
        for image, part in self.parts.items():
            parts[image] = part.pixels(positions[part.file])
        present = np.unique(np.concatenate([np.unique(part.targets) for part in parts]))
        self._check(files, legend, present, images[0].cube.grid)
        kept = legend.only({legend.ids[position] for position in present})
        parts = [replace(part, targets=np.searchsorted(present, part.targets)) for part in parts]
        # Cubes without a CRS that share a label file show the same things in the same places.
        planes = [self.parts[n].file.path if n in self.parts and not group_kind else n for n in range(len(images))]
        samples, origins = gather(parts, images, planes, group_kind)

        # What the files' tables say of each group.
        records = [self.records.get(origin, ({}, -1)) for origin in origins.tolist()] if self.records else []
        columns = dict.fromkeys(key for table in {id(table): table for table, _ in records}.values() for key in table)
        attributes = {key: [table[key][row] if key in table else None for table, row in records] for key in columns}
        features = np.array([row for _, row in records]) if records else None
        drawn = [self.outlines[id(table)][row] if id(table) in self.outlines else (0, 0) for table, row in records]
        outlines = np.array(drawn, np.int64) if drawn else None

        choices = {key: choice for file in reversed(files) for key, choice in file.choices.items()}  # the first's win
        if holds_text(attributes.get(choices.get("column", ""), ())):
            kept = replace(kept, has_own_ids=kept.given_names.items() <= self.settings.fixed_ids.items())
        kind = group_kind or ("spectrum" if not samples.located else "polygon" if records else "region")
        return Campaign(
            name, tuple(images), samples, kept, kind, attributes, features, choices=choices, outlines=outlines
        )

    def _check(self, files: list[LabelFile], legend: Legend, present: np.ndarray, grid: Grid) -> None:
        """Refuse labels that mark no pixel, and warn of what was lost. `present` are the positions that have pixels."""
        cubes = "any cube" if self.several else "the cube"
        if self.contested:
            log.warning("%d pixels lie in shapes of different classes, and are left unlabelled.", self.contested)
        if not len(present):
            for file in files:
                if isinstance(file, VectorLabels) and file.classes and not self.records and not self.contested:
                    raise _lie_elsewhere(file.features, grid)
            values = first_few(sorted({id_ for file in files for id_ in file.values})) or "all nodata"
            others = " with the other files" if len({file.path for file in files}) > 1 else ""
            raise InputError(
                f"{files[0].path}{others} labels no pixel of {cubes}. The values are {values}; check ",
                Setting("data.unlabelled"),
                " and ",
                Setting("data.ignore"),
                ".",
            )
        lost = np.delete(legend.names, present).tolist()
        if lost:
            log.warning("These classes have no pixel in %s: %s.", cubes, first_few(lost))


def _join(
    files: list[LabelFile], settings: LabelSettings, *, strict: bool
) -> tuple[Legend, dict[LabelFile, np.ndarray]]:
    """The classes of all the files, and for each file the positions of its own among them, or UNLABELLED.

    If `strict`, a colour in the setting `names` must be that of a class.
    """
    path, rasters, fill = files[0].path, [file for file in files if file.is_raster], None
    if rasters and settings.unlabelled is None:
        values = sorted({id_ for file in rasters for id_ in file.values})
        names = {id_: name for file in rasters for id_, name in file.names.items()}
        fill = fill_value(rasters[0].path, values, names | settings.fixed_ids)
    legends = [_own_legend(file, fill, settings, strict=strict) for file in files]
    joined, places = join_legends(legends, [str(file.path) for file in files], settings.fixed_ids)
    # For each file, from its own ids to the joined ones.
    new_ids = {
        file: dict(zip(own.ids, np.take(joined.ids, place).tolist(), strict=True))
        for file, own, place in zip(files, legends, places, strict=True)
    }

    called = name_classes(path, joined, settings.names)
    aliases = [(new_ids[file].get(id_, MISSING), name) for file in files for id_, name in file.names.items()]
    kept = sorted(called.keys() - ignored_ids(path, settings.ignore, called, aliases))
    if any("\ufffd" in called[id_] for id_ in kept):
        raise InputError(f"The class names of {path} are not UTF-8. Save them so, or set ", Setting("data.names"), ".")

    position_of = {id_: position for position, id_ in enumerate(kept)}
    colours: dict[int, Colour] = {}
    positions = {}
    for file, ids in new_ids.items():
        own = {new: file.colours[id_] for id_, new in ids.items() if new in position_of and id_ in file.colours}
        colours = if_distinct(own) | colours
        positions[file] = np.array([position_of.get(ids.get(id_, MISSING), UNLABELLED) for id_ in file.classes], int)
    return replace(Legend.of(kept, called), colours=colours), positions


def _own_legend(file: LabelFile, fill: int | None, settings: LabelSettings, *, strict: bool) -> Legend:
    """A file's classes, under the names by which they are matched with those of other files."""
    classes = [id_ for id_ in file.classes if not (file.is_raster and id_ == fill)]
    names = dict(file.names)
    if isinstance(settings.names, Mapping):
        colours = {id_: file.colours[id_] for id_ in classes if id_ in file.colours}
        names |= names_by_colour(file.path, settings.names, colours, strict=strict)
        given = settings.fixed_ids
        id_of = {name.casefold(): id_ for id_, name in given.items()}
        # A file that has the user's names under other ids is joined to the rest by its own names.
        if all(id_of.get(name.casefold(), id_) == id_ for id_, name in names.items()):
            names |= given
    return Legend.of(classes, {id_: name for id_, name in names.items() if name})


def _renumbered(pixels: Samples, positions: np.ndarray) -> Samples:
    targets = np.append(positions, UNLABELLED)[pixels.targets]
    return replace(pixels, targets=targets)[targets != UNLABELLED]


def _lie_elsewhere(features: Features, grid: Grid) -> InputError:
    left, bottom, _, _ = next(filter(None, features.shapes)).bounds
    x, y = grid.transform[2::3] if grid.transform else (0, 0)
    return InputError(
        f"No shape of {features.path} covers a pixel of the cube. Check the CRS of both: the first shape is at "
        f"({left:.8g}, {bottom:.8g}) and the cube's corner at ({x:.8g}, {y:.8g})."
    )
