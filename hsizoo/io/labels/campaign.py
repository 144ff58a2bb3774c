"""The labels of a campaign's images, read one by one and then joined."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.data.campaign import Campaign, Image, gather, labelled_pixels
from hsizoo.data.cube import Grid
from hsizoo.data.labels import UNLABELLED, Legend, join_legends
from hsizoo.data.samples import Samples
from hsizoo.errors import InputError
from hsizoo.io.labels.classes import (
    FILL_VALUES,
    LabelFile,
    Names,
    as_list,
    elsewhere,
    labelled_ids,
    name_classes,
    name_mapping,
    read_label_file,
)
from hsizoo.io.labels.columns import class_column, class_ids, holds_text
from hsizoo.io.raster.variable import Variable
from hsizoo.io.tables.csv_table import plain_text
from hsizoo.io.vector.features import is_vector
from hsizoo.io.vector.rasterize import Rasterized, SharedShapes
from hsizoo.recognition.labels import outline_digests

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class LabelSettings:
    """Those of `read_label_file`."""

    variable: str | None = None
    column: str | None = None
    layer: str | None = None
    unlabelled: Iterable[int] | None = None
    ignore: Iterable[int | str] = ()
    names: Names | None = None

    @property
    def fixed_ids(self) -> dict[int, str]:
        return name_mapping(self.names) if isinstance(self.names, Mapping) else {}


@dataclass(frozen=True)
class _Part:
    """One image's labels, in the classes of their own file."""

    path: Path
    legend: Legend
    pixels: Callable[[np.ndarray], Samples]  # given the classes' positions in the joined legend
    undecided: bool = False  # whether the legend still has the values that may mean "no label"


class CampaignLabels:
    """`files` has the label file of each image that has one, so that what they share is read only once."""

    def __init__(self, settings: LabelSettings, files: Sequence[Path], images: int) -> None:
        self.settings, self.uses, self.alone = settings, Counter(files), images == len(files) == 1
        self.parts: dict[int, _Part] = {}
        self.shared: dict[Path, tuple[LabelFile, SharedShapes, int]] = {}
        self.records: dict[int, tuple[Mapping[str, Sequence[Any]], int]] = {}  # by polygon: its table and row
        self.outlines: dict[int, np.ndarray] = {}  # by the id of a vector file's table, the digests of its shapes
        self.polygons = self.contested = 0
        self.choices: dict[str, Any] = {}

    def read(self, image: int, path: Path, grid: Grid, opened: Sequence[Variable]) -> None:
        if path in self.shared:
            self._place(image, path, grid)
            return
        settings = vars(self.settings)
        if not self.alone:  # what one file of several lacks, or holds alone, says nothing yet
            settings = settings | {"ignore": (), "may_miss": True}
            settings |= {} if isinstance(self.settings.names, Mapping) else {"names": None}
            settings |= {} if is_vector(path) else {"unlabelled": []}
        # Of a shared file only the classes are wanted here, so one pixel will do.
        is_shared = self.uses[path] > 1 and is_vector(path) and grid.transform
        file = read_label_file(path, replace(grid, rows=1, cols=1) if is_shared else grid, **settings, opened=opened)
        self.choices = {**file.choices, **self.choices}
        if file.features is None or file.feature is None or file.polygon is None:
            legend = replace(file.labels.legend, colours=file.colours)
            self.parts[image] = _Part(path, legend, partial(labelled_pixels, file.labels), not self.alone)
        elif self.uses[path] == 1:
            self._add_shapes(image, path, file, Rasterized(file.feature, file.polygon, 0), self.polygons)
            self.polygons += int(file.polygon.max()) + 1
        else:
            shapes = SharedShapes(file.features, file.feature_ids)
            self.shared[path] = file, shapes, self.polygons
            self.polygons += len(shapes.parts)
            self._place(image, path, grid)

    def _place(self, image: int, path: Path, grid: Grid) -> None:
        file, shapes, first_polygon = self.shared[path]
        burnt = shapes.burn(grid)
        self.contested += burnt.contested
        self._add_shapes(image, path, file, burnt, first_polygon)

    def _add_shapes(self, image: int, path: Path, file: LabelFile, burnt: Rasterized, first_polygon: int) -> None:
        assert file.features is not None
        if (burnt.feature >= 0).any() and id(file.features.table) not in self.outlines:
            self.outlines[id(file.features.table)] = outline_digests(file.features.shapes)
        legend = replace(Legend.of(sorted(file.classes), file.classes), colours=file.colours)
        rows, cols = np.nonzero(burnt.feature >= 0)
        polygons, first, polygon_of = np.unique(burnt.polygon[rows, cols], return_index=True, return_inverse=True)
        features = burnt.feature[rows[first], cols[first]].tolist()
        groups = polygons.astype(np.int64) + first_polygon
        self.records |= {
            group: (file.features.table, row) for group, row in zip(groups.tolist(), features, strict=True)
        }
        targets = np.searchsorted(legend.ids, [file.feature_ids[row] for row in features])
        pixels = replace(Samples.at(rows, cols, targets[polygon_of]), groups=groups[polygon_of])
        self.parts[image] = _Part(path, legend, partial(_renumbered, pixels))

    def read_column(self, path: Path, table: Mapping[str, list[Any]], pixels: Mapping[int, Samples]) -> None:
        """Classes from a table that has a row for each group. `pixels` are by image; their groups are those rows."""
        column = class_column(path, table, self.settings.column)
        self.choices["column"] = column
        rows = [row for row, value in enumerate(table[column]) if value is not None]
        if not rows:
            raise InputError(f"The column {column} of {path} is empty.")
        classed = {key: [values[row] for row in rows] for key, values in table.items()}
        classed[column] = [plain_text(value) if isinstance(value, str) else value for value in classed[column]]
        ids, names = class_ids(path, classed, column, self.settings.fixed_ids)
        # Someone wrote each of these down, so 0 is a class like any other.
        kept = labelled_ids(path, sorted(set(ids)), as_list(self.settings.unlabelled), names, fills=())
        targets = np.full(len(table[column]), UNLABELLED)
        targets[rows] = np.where(np.isin(ids, kept), np.searchsorted(kept, ids), UNLABELLED)
        self.records |= {self.polygons + row: (table, row) for row in rows}
        for image, own in pixels.items():
            labelled = replace(own, targets=targets[own.groups], groups=own.groups + self.polygons)
            self.parts[image] = _Part(path, Legend.of(kept, names), partial(_renumbered, labelled))
        self.polygons += len(targets)

    def campaign(self, name: str, images: Sequence[Image], group_kind: str | None = None) -> Campaign:
        legend, positions = self._joined_legend()
        nothing = Samples.at(*np.empty((3, 0), np.int64))
        parts = [self.parts[n].pixels(positions[n]) if n in self.parts else nothing for n in range(len(images))]
        present = np.unique(np.concatenate([np.unique(part.targets) for part in parts]))
        self._report(legend, present, images)
        kept = legend.only({legend.ids[position] for position in present})
        parts = [replace(part, targets=np.searchsorted(present, part.targets)) for part in parts]
        # Cubes without a CRS that share a label file show the same things in the same places.
        planes = [self.parts[n].path if n in self.parts and not group_kind else n for n in range(len(images))]
        samples, origins = gather(parts, images, planes, group_kind)
        records = [self.records.get(origin, ({}, -1)) for origin in origins.tolist()] if self.records else []
        columns = dict.fromkeys(key for table in {id(table): table for table, _ in records}.values() for key in table)
        attributes = {key: [table[key][row] if key in table else None for table, row in records] for key in columns}
        kind = group_kind or ("spectrum" if not samples.located else "polygon" if records else "region")
        features = np.array([row for _, row in records]) if records else None
        drawn = [self.outlines[id(table)][row] if id(table) in self.outlines else (0, 0) for table, row in records]
        if holds_text(attributes.get(self.choices.get("column", ""), ())):
            kept = replace(kept, has_own_ids=kept.given_names.items() <= self.settings.fixed_ids.items())
        extras: dict[str, Any] = {"choices": self.choices, "outlines": np.array(drawn, np.int64) if drawn else None}
        return Campaign(name, tuple(images), samples, kept, kind, attributes, features, **extras)

    def _joined_legend(self) -> tuple[Legend, dict[int, np.ndarray]]:
        """The classes of all the files, and by image the positions of its own among them, or UNLABELLED."""
        settings, parts = self.settings, list(self.parts.values())
        if self.alone:
            return parts[0].legend, {0: np.arange(len(parts[0].legend))}
        path = parts[0].path
        in_files = {id_: name for part in parts if part.undecided for id_, name in part.legend.given_names.items()}
        values = sorted({id_ for part in parts if part.undecided for id_ in part.legend.ids})
        classes = set(labelled_ids(path, values, settings.unlabelled, in_files, FILL_VALUES))
        legends = [part.legend.only(classes) if part.undecided else part.legend for part in parts]
        joined, places = join_legends(legends, [str(part.path) for part in parts], settings.fixed_ids)
        called = name_classes(path, list(joined.ids), joined.given_names, settings.names, settings.ignore)
        legend = replace(Legend.of(sorted(called), called), colours=joined.colours)
        final = np.where(np.isin(joined.ids, legend.ids), np.searchsorted(legend.ids, joined.ids), UNLABELLED)
        positions = {}
        for (image, part), own, place in zip(self.parts.items(), legends, places, strict=True):
            positions[image] = np.full(len(part.legend), UNLABELLED)
            positions[image][np.isin(part.legend.ids, own.ids)] = final[place]
        return legend, positions

    def _report(self, legend: Legend, present: np.ndarray, images: Sequence[Image]) -> None:
        if not len(present):
            for file, _, _ in self.shared.values():
                if file.features is not None and len(legend):
                    raise elsewhere(file.features, images[0].cube.grid)
            raise InputError("The labels mark no pixel of any cube. Check data.unlabelled and data.ignore.")
        if self.contested:
            log.warning("%d pixels lie in shapes of different classes, and are left unlabelled.", self.contested)
        if not self.alone and len(lost := np.delete(legend.names, present)):
            log.warning("These classes have no pixel in any cube: %s.", ", ".join(lost))


def _renumbered(pixels: Samples, positions: np.ndarray) -> Samples:
    targets = np.append(positions, UNLABELLED)[pixels.targets]
    return replace(pixels, targets=targets)[targets != UNLABELLED]
