"""Labelled images that train one model: flight lines, plots, a tray of specimens, or just one scene."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from hsizoo.data.cube import Cube, Grid, windows
from hsizoo.data.labels import UNLABELLED, Labels, Legend, Masks, join_legends
from hsizoo.data.mosaics import Mosaics, components
from hsizoo.data.samples import Samples
from hsizoo.errors import InputError
from hsizoo.preprocessing.statistics import CubeSample

ALL_PIXELS = 2**17  # of all specimens together, by default
FEWEST, MOST = 128, 4096  # of one specimen
SQUARE = 8  # pixels are taken in squares of this side, since a window model holds the surroundings of each


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    cube: Cube
    labels: Labels
    rgb: tuple[int, int, int] | None = None  # the bands of its false-colour picture
    masks: Masks | None = None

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
        return cls(name, source, Labels.from_ids(ids, ids > 0, names))

    @cached_property
    def cube_sample(self) -> CubeSample:
        return CubeSample.of(self.cube)

    def __post_init__(self) -> None:
        if self.labels.index.shape != self.cube.shape[:2]:
            raise InputError(
                f"The labels of {self.name} are {self.labels.index.shape} pixels, "
                f"but its cube is {self.cube.shape[:2]}."
            )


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
    masks: Masks | None = None  # if it is one scene that has them

    @classmethod
    def of(cls, scenes: "Scene | Sequence[Scene] | Self", name: str | None = None) -> Self:
        """A campaign of one scene or several. Their classes are joined by name, or by id where they have none."""
        if isinstance(scenes, Campaign):
            return scenes
        scenes = [scenes] if isinstance(scenes, Scene) else list(scenes)
        if not scenes or not all(isinstance(scene, Scene) for scene in scenes):
            raise InputError("A campaign is made of one Scene or more.")
        repeated = len({scene.name.casefold() for scene in scenes}) < len(scenes)
        names = [f"{scene.name}_{n}" if repeated else scene.name for n, scene in enumerate(scenes, 1)]
        legend, positions = join_legends([scene.labels.legend for scene in scenes], names)
        parts, polygons, outlines = [], 0, dict[int, np.ndarray]()
        for scene, joined in zip(scenes, positions, strict=True):
            parts.append(labelled_pixels(scene.labels, joined, polygons))
            if scene.labels.outlines is not None:
                outlines |= {group: scene.labels.outlines[group - polygons] for group in np.unique(parts[-1].groups)}
            polygons = max(polygons, parts[-1].groups.max(initial=-1) + 1)
        images = [Image(own, scene.cube, scene.cube, rgb=scene.rgb) for own, scene in zip(names, scenes, strict=True)]
        samples, origins = gather(parts, images)
        kind = "spectrum" if not samples.located else "polygon" if polygons else "region"
        drawn = np.array([outlines.get(origin, (0, 0)) for origin in origins.tolist()]) if outlines else None
        title = name or (names[0] if len(names) == 1 else "campaign")
        return cls(
            title,
            tuple(images),
            samples,
            legend,
            kind,
            outlines=drawn,
            masks=scenes[0].masks if len(scenes) == 1 else None,
        )

    @property
    def files(self) -> list[Path]:
        """Everything that it is read from."""
        return list(dict.fromkeys(file for image in self.images for file in image.cube.files))

    @property
    def labels_digest(self) -> str:
        """Tells a report that a label file was edited between two runs."""
        digest = hashlib.sha256()
        for _, index in self.label_rasters():
            digest.update(index.astype("<i2", copy=False).data)
        return digest.hexdigest()

    @property
    def group_column(self) -> str | None:
        """The table's column that says which images belong together, if it has one."""
        filled = (key.casefold() for image in self.images for key, cell in image.attributes.items() if cell is not None)
        return next((column for column in filled if column in ("group", "groups")), None)

    def label_rasters(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each labelled image's number, and its labels as legend positions."""
        for image, members in self.samples.by_image():
            own, index = self.samples[members], np.full(self.images[image].cube.shape[:2], UNLABELLED, np.int16)
            index[own.rows, own.cols] = own.targets
            yield image, index

    def scene(self, image: int = 0) -> Scene:
        """One of the images, with its labels."""
        own, chosen = self.samples[self.samples.images == image], self.images[image]
        index, polygons = (np.full(chosen.cube.shape[:2], UNLABELLED, kind) for kind in (np.int16, np.int32))
        index[own.rows, own.cols], polygons[own.rows, own.cols] = own.targets, own.groups
        labels = Labels(index, self.legend, *((polygons, self.outlines) if self.group_kind == "polygon" else ()))
        return Scene(self.name if len(self.images) == 1 else chosen.name, chosen.cube, labels, chosen.rgb, self.masks)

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
        return replace(samples, ground=None).nearest(self.samples[np.isin(self.samples.images, samples.images)]).groups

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


Scenes = Scene | Sequence[Scene] | Campaign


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

    Pixels whose group is -1 are grouped by connected region. Groups of one class that share ground become one.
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
    samples = replace(samples, ground=Mosaics.of(grids, [places[first] for first in _originals(images)]))
    groups, loose = samples.groups.copy(), samples.groups < 0
    groups[loose] = samples[loose].regions() + groups.max(initial=0) + 1
    if samples.ground:
        cells = samples.places() * (samples.targets.max(initial=0) + 1) + samples.targets
        _, first, cell_of = np.unique(cells, return_index=True, return_inverse=True)
        groups = components(groups.max(initial=0) + 1, groups, groups[first][cell_of])[groups]
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    return replace(samples, groups=groups), samples.groups[first]


def _originals(images: Sequence[Image]) -> list[int]:
    """For each image, the first with the same pixels. A copy under another name shows the same ground."""
    alike, firsts = defaultdict[object, list[int]](list), list(range(len(images)))
    for number, image in enumerate(images if len(images) > 1 else ()):
        if image.source.grid.crs:  # whose place is known anyway
            continue
        middle = image.source.grid.rows // 2
        row = image.source.stored(slice(middle, middle + 1), slice(0, image.source.grid.cols))
        if (row != row.flat[0]).any():
            alike[image.source.shape, hashlib.sha256(row.tobytes()).digest()].append(number)
    seen: dict[str, int] = {}
    for number in (number for numbers in alike.values() if len(numbers) > 1 for number in numbers):
        firsts[number] = seen.setdefault(CubeSample.of(images[number].source).digest, number)
    return firsts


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
