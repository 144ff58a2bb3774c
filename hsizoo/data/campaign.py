"""Labelled images that train one model: flight lines, plots, a tray of specimens, or just one scene."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from hsizoo.data.cache import CubeCache
from hsizoo.data.cube import Cube, Grid, windows
from hsizoo.data.labels import UNLABELLED, Labels, Legend, Masks, join_legends
from hsizoo.data.mosaics import Mosaics, components
from hsizoo.data.samples import Samples
from hsizoo.errors import InputError
from hsizoo.hashing import digest
from hsizoo.preprocessing.statistics import digest_of
from hsizoo.recognition.cubes import first_copies

ALL_PIXELS = 2**17  # of all specimens together, by default
FEWEST, MOST = 128, 4096  # of one specimen
SQUARE = 8  # pixels are taken in squares of this side, since a window model holds the surroundings of each


@dataclass(frozen=True, eq=False)
class Image:
    name: str  # unique in its campaign, and fit to be a file's name
    cube: Cube  # after its references, its mask and the choice of wavelengths
    source: Cube  # as its file holds it
    attributes: Mapping[str, Any] = field(default_factory=dict)  # its row of the campaign's table
    rgb: tuple[int, int, int] | None = None  # the bands of its false-colour picture


@dataclass(frozen=True, eq=False)
class Campaign:
    """Only the labelled pixels are held, so its size does not grow with the images'.

    If the samples are not `located`, the first image is their list of spectra, and any others are only to be mapped.
    """

    name: str
    images: tuple[Image, ...]
    samples: Samples  # a group is a polygon, a connected region of a label raster, a specimen or a spectrum
    legend: Legend
    group_kind: str = "region"  # or polygon, specimen, spectrum
    attributes: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # by column, a value for each group
    features: np.ndarray | None = None  # for each group, its row in its file, counted from 0; or -1
    corrections: tuple[str, ...] = ()  # those of white, dark and mask that other cubes will need as well
    waived: tuple[str, ...] = ()  # those that its owner says it does not need, whatever a checkpoint had
    choices: Mapping[str, Any] = field(default_factory=dict)  # among the files' arrays, layers and columns
    outlines: np.ndarray | None = None  # groups x 2: the digests that identify each one's shape, or 0
    masks: Masks | None = None  # if it is a benchmark that has them
    cache: CubeCache = field(default_factory=CubeCache, repr=False)

    @staticmethod
    def of(scenes: "Scenes", name: str | None = None) -> "Campaign":
        """A campaign of several scenes. Their classes are joined by name, or by id where they have none."""
        if isinstance(scenes, Campaign):
            return scenes if name is None else replace(scenes, name=name)
        listed = list(scenes) if isinstance(scenes, Iterable) else []
        if not listed or not all(isinstance(scene, Scene) for scene in listed):
            raise InputError("A campaign is made of one Scene or more.")
        if len(listed) == 1:
            return Campaign.of(listed[0], name)
        names = [scene.name for scene in listed]
        if len({own.casefold() for own in names}) < len(names):
            names = [f"{own}_{number}" for number, own in enumerate(names, 1)]
        images = [replace(scene.images[0], name=own) for own, scene in zip(names, listed, strict=True)]
        return Campaign.from_rasters(name or "campaign", images, [scene.labels for scene in listed])

    @classmethod
    def from_rasters(cls, name: str, images: Sequence[Image], rasters: Sequence[Labels]) -> Self:
        """From images, and the labels of each as a raster."""
        legend, positions = join_legends([labels.legend for labels in rasters], [image.name for image in images])
        parts, polygons, outlines = [], 0, dict[int, np.ndarray]()
        for labels, joined in zip(rasters, positions, strict=True):
            parts.append(labelled_pixels(labels, joined, polygons))
            if labels.outlines is not None:
                outlines |= {group: labels.outlines[group - polygons] for group in np.unique(parts[-1].groups)}
            polygons = max(polygons, parts[-1].groups.max(initial=-1) + 1)
        samples, origins = gather(parts, images)
        kind = "spectrum" if not samples.located else "polygon" if polygons else "region"
        drawn = np.array([outlines.get(origin, (0, 0)) for origin in origins.tolist()]) if outlines else None
        return cls(name, tuple(images), samples, legend, kind, outlines=drawn)

    @property
    def files(self) -> list[Path]:
        """Everything that it is read from."""
        return list(dict.fromkeys(file for image in self.images for file in image.cube.files))

    @property
    def labels_digest(self) -> str:
        """Tells a report that a label file was edited between two runs."""
        return digest(self.label_raster(image).index.astype("<i2") for image in self.labelled_images)

    @property
    def labelled_images(self) -> list[int]:
        return np.unique(self.samples.images).tolist()

    def image_digest(self, image: int) -> str:
        """What tells this image from all others, whatever mask or references it has been given."""
        source = self.images[image].source
        return self.cache.get((source, "digest"), lambda: digest_of(source))

    @property
    def group_column(self) -> str | None:
        """The table's column that says which images belong together, if it has one."""
        filled = (key.casefold() for image in self.images for key, cell in image.attributes.items() if cell is not None)
        return next((column for column in filled if column in ("group", "groups")), None)

    def label_raster(self, image: int) -> Labels:
        """The labels of one image as a raster."""
        own, shape = self.samples[self.samples.images == image], self.images[image].cube.shape[:2]
        index = np.full(shape, UNLABELLED, np.int16)
        index[own.rows, own.cols] = own.targets
        if self.group_kind != "polygon":
            return Labels(index, self.legend)
        polygons = np.full(shape, UNLABELLED, np.int32)
        polygons[own.rows, own.cols] = own.groups
        return Labels(index, self.legend, polygons, self.outlines)

    def scene(self, image: int = 0) -> "Scene":
        """One of the images, with its labels."""
        if len(self.images) == 1:
            return Scene(**{each.name: getattr(self, each.name) for each in fields(self)})
        return Scene.from_rasters(self.images[image].name, [self.images[image]], [self.label_raster(image)])

    def column(self, name: str, samples: Samples) -> np.ndarray:
        """For each sample a number, which is equal where a column of the table or of the labels' file is."""
        of_images = {key: [image.attributes.get(key) for image in self.images] for key in self.images[0].attributes}
        for columns, rows in ((of_images, samples.images), (self.attributes, samples.groups)):
            if key := next((key for key in columns if key.casefold() == name.casefold()), None):
                blank = np.array([value is None for value in columns[key]])[rows]
                if blank.any():
                    raise InputError(f"{self.describe(samples[blank][:1])} has no value in the column {key}.")
                return np.unique([str(value).casefold() for value in columns[key]], return_inverse=True)[1][rows]
        known = ", ".join(dict.fromkeys(["polygon", "image", *of_images, *self.attributes]))
        raise InputError(f"split.by must be one of {known}, not {name!r}.")

    def groups_at(self, samples: Samples) -> np.ndarray:
        """The campaign's own groups of some labelled pixels, which a fold may have grouped by image or by a column."""
        return replace(samples, mosaics=None).nearest(self.samples[np.isin(self.samples.images, samples.images)]).groups

    def describe(self, samples: Samples) -> str:
        """The campaign's own group of the first of these samples, in words by which its owner can find it."""
        image, group = self.images[samples.images[0]].name, self.groups_at(samples[:1])[0]
        if self.group_kind == "specimen":
            return image
        if self.group_kind == "spectrum":
            return f"Spectrum {samples.cols[0] + 1} of {image}"
        place = f"row {samples.rows[0]}, column {samples.cols[0]} of {image}"
        if self.features is not None and self.features[group] >= 0:
            return f"Feature {self.features[group] + 1} (at {place})"
        return f"The {self.group_kind} at {place}"


class Scene(Campaign):
    """A campaign of one image."""

    @classmethod
    def from_arrays(
        cls,
        cube: Any,
        labels: Any,
        *,
        name: str = "custom",
        names: Mapping[int, str] | None = None,
        wavelengths: Sequence[float] | None = None,
    ) -> Self:
        """A rows x cols x bands array with a rows x cols array of class ids, in which ids below 1 are unlabelled."""
        ids = np.nan_to_num(np.asarray(labels))
        if (ids != ids.round()).any():
            raise InputError("Class ids must be whole numbers.")
        source = Cube.from_array(cube, wavelengths=None if wavelengths is None else tuple(map(float, wavelengths)))
        return cls.from_labels(name, source, Labels.from_ids(ids, ids > 0, names))

    @classmethod
    def from_labels(
        cls, name: str, cube: Cube, labels: Labels, rgb: tuple[int, int, int] | None = None, masks: Masks | None = None
    ) -> Self:
        if labels.index.shape != cube.shape[:2]:
            raise InputError(f"The labels of {name} are {labels.index.shape} pixels, but its cube is {cube.shape[:2]}.")
        return replace(cls.from_rasters(name, [Image(name, cube, cube, rgb=rgb)], [labels]), masks=masks)

    @property
    def cube(self) -> Cube:
        return self.images[0].cube

    @property
    def rgb(self) -> tuple[int, int, int] | None:
        return self.images[0].rgb

    @cached_property
    def labels(self) -> Labels:
        return self.label_raster(0)


Scenes = Campaign | Sequence[Scene]


def labelled_pixels(labels: Labels, positions: np.ndarray, first_polygon: int = 0) -> Samples:
    """One image's part for `gather`. `positions` are those of its classes in the joined legend, or UNLABELLED."""
    targets = np.append(positions, UNLABELLED).astype(np.int16)[labels.index]
    rows, cols = np.nonzero(targets != UNLABELLED)
    pixels = Samples.at(rows, cols, targets[rows, cols].astype(np.int64))
    polygons = np.full(len(rows), -1) if labels.polygons is None else labels.polygons[rows, cols].astype(np.int64)
    return replace(pixels, groups=np.where(polygons < 0, -1, polygons + first_polygon))


def gather(
    parts: Sequence[Samples], images: Sequence[Image], planes: Sequence[Hashable] | None = None, kind: str | None = None
) -> tuple[Samples, np.ndarray]:
    """The samples of all images, in groups that are numbered from 0, and the number that each group had in `parts`.

    Pixels whose group is -1 are grouped by connected region. Groups of one class that share a location become one.
    `planes` are those of `Mosaics.of`, and `kind` is that of the groups, if it is known.
    """
    grids = [image.cube.grid for image in images]
    samples = Samples.joined([replace(part, images=np.full(len(part), n)) for n, part in enumerate(parts)])
    # No image is one pixel high or wide, but a list of spectra is often saved so.
    if kind == "spectrum" or (len(grids) == 1 and 1 in (grids[0].rows, grids[0].cols)):
        return replace(samples, groups=np.arange(len(samples)), located=False), samples.groups
    if kind == "specimen" and len({(grid.crs, grid.transform) for grid in grids}) == 1:
        grids = [Grid(grid.rows, grid.cols) for grid in grids]  # one place for all is the scanner's, not theirs
    places = range(len(images)) if planes is None else planes
    originals = first_copies([image.source for image in images])
    samples = replace(samples, mosaics=Mosaics.of(grids, [places[first] for first in originals]))
    groups, loose = samples.groups.copy(), samples.groups < 0
    groups[loose] = samples[loose].regions() + groups.max(initial=0) + 1
    if samples.mosaics:
        cells = samples.places() * (samples.targets.max(initial=0) + 1) + samples.targets
        _, first, cell_of = np.unique(cells, return_index=True, return_inverse=True)
        groups = components(groups.max(initial=0) + 1, groups, groups[first][cell_of])[groups]
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    return replace(samples, groups=groups), samples.groups[first]


def pixels_each(specimens: int) -> int:
    return int(np.clip(ALL_PIXELS // specimens, FEWEST, MOST))


def pixels_of(cube: Cube, most: int, group: int) -> Samples:
    """Its pixels with data or, if they are more than `most`, that many from squares scattered over them."""
    has_data = np.zeros(cube.shape[:2], bool)
    for window in windows(cube):
        has_data[window] = (np.abs(cube.read(*window)) > 0).any(-1)
    rows, cols = np.nonzero(has_data)
    squares = np.random.default_rng(0).random((cube.grid.rows // SQUARE + 1, cube.grid.cols // SQUARE + 1))
    chosen = np.sort(np.argsort(squares[rows // SQUARE, cols // SQUARE], kind="stable")[:most])
    pixels = Samples.at(rows[chosen], cols[chosen], np.zeros(len(chosen), np.int64))
    return replace(pixels, groups=np.full(len(chosen), group))
