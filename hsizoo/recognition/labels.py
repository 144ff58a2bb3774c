"""What can tell that a labelled pixel has been met before: its spectrum, its polygon, or the labels' layout."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hsizoo.data.campaign import Campaign
from hsizoo.data.cube import Cube, Grid, windows
from hsizoo.data.labels import UNLABELLED
from hsizoo.data.pixels import stored_at
from hsizoo.data.samples import Samples
from hsizoo.recognition.spectra import coded_bands, shape_codes

SMALLEST_REGION = 16  # pixels; the place of a smaller one could be found by trying
EXAMPLES = 2048


@dataclass(frozen=True, eq=False)
class Layout:
    """How the labels of one image lie relative to each other, which stays the same on another flight or in a copy."""

    members: np.ndarray  # their numbers among the campaign's samples, by class and then column by column
    digest: bytes  # of their relative positions and of which share a class, whatever the classes' ids
    place: bytes | None  # the coordinates of the first one, if the image is georeferenced
    is_brighter: np.ndarray  # whether each is brighter than the one before it; another flight repeats this


class _LabelledSpectra(NamedTuple):
    """All that is needed of the labels' spectra, from one pass over them."""

    codes: np.ndarray
    brightness: np.ndarray
    examples: np.ndarray


@dataclass(frozen=True, eq=False)
class LabelFingerprints:
    """What identifies each label of a campaign, whatever its file is called or its classes are numbered.

    `cubes` are the campaign's cubes in a model's bands, of which the model reads the `used` ones. Spectra are taken
    as the cubes store them, which is before any radiometric correction.
    """

    campaign: Campaign
    cubes: Sequence[Cube]
    used: np.ndarray

    @property
    def codes(self) -> np.ndarray:
        """For each sample the shape of its spectrum, which neither a gain nor an offset changes. All 0 without data."""
        return self._spectra.codes

    @property
    def examples(self) -> np.ndarray:
        """The corrected values of some of the labelled pixels, in the used bands."""
        return self._spectra.examples

    @cached_property
    def _spectra(self) -> _LabelledSpectra:
        samples, bands = self.campaign.samples, coded_bands(self.used)
        codes, brightness = np.zeros((len(samples), len(bands)), np.int16), np.zeros(len(samples))
        chosen, examples = np.random.default_rng(0).random(len(samples)) * len(samples) < EXAMPLES, []
        for members, stored in stored_at(self.cubes, samples):
            codes[members], brightness[members] = shape_codes(stored, self.used), stored[:, bands].sum(1, float)
            examples.append(self.cubes[samples.images[members[0]]].decode(stored[chosen[members]])[:, self.used])
        values = np.concatenate(examples)
        return _LabelledSpectra(codes, brightness, values[np.isfinite(values).all(1)])

    def surroundings(self, image: int, reach: int) -> Iterator[tuple[Samples, np.ndarray]]:
        """The unlabelled pixels within `reach` of an image's labels, in parts, with their codes."""
        from scipy.ndimage import maximum_filter

        labelled = self.campaign.samples.mask(self.cubes[image].shape, image)
        wanted = maximum_filter(labelled, min(2 * reach + 1, 2 * max(labelled.shape))) & ~labelled
        for rows, cols in windows(self.cubes[image], wanted):
            down, across = np.nonzero(wanted[rows, cols])
            nothing, like = np.full(len(down), UNLABELLED), self.campaign.samples
            place = down + rows.start, across + cols.start
            pixels = Samples(*place, nothing, np.full(len(down), image), nothing, like.located, like.mosaics)
            yield pixels, shape_codes(self.cubes[image].stored(rows, cols)[down, across], self.used)

    @cached_property
    def layouts(self) -> dict[int, Layout]:
        samples, layouts = self.campaign.samples, {}
        for image, members in samples.by_image():
            own = samples[members]
            _, first, classes = np.unique(own.targets, return_index=True, return_inverse=True)
            table = np.stack([own.rows - own.rows.min(), own.cols - own.cols.min(), first[classes]]).astype("<i8")
            members = members[np.lexsort(table)]
            digest = hashlib.sha256(table.tobytes()).digest()
            is_brighter = np.diff(self._spectra.brightness[members], prepend=0) > 0
            layouts[image] = Layout(members, digest, _place(self.cubes[image].grid, own), is_brighter)
        return layouts

    @cached_property
    def outlines(self) -> tuple[np.ndarray, np.ndarray]:
        """Groups, and beside each a digest of its outline on the ground. A group may have several, or none."""
        samples, groups, digests = self.campaign.samples, [], []
        for image, members in samples.by_image():
            grid, own = self.cubes[image].grid, samples[members]
            if not grid.crs or not grid.transform:
                continue
            order = np.argsort(own.groups, kind="stable")
            found, starts, sizes = np.unique(own.groups[order], return_index=True, return_counts=True)
            if self.campaign.outlines is not None:
                drawn = self.campaign.outlines[found]
                groups += np.broadcast_to(found[:, None], drawn.shape)[drawn != 0].tolist()
                digests += drawn[drawn != 0].tolist()
            for group, start, size in np.stack([found, starts, sizes], 1)[sizes >= SMALLEST_REGION].tolist():
                region = own[order[start : start + size]]
                offsets = np.stack([region.rows - region.rows[0], region.cols - region.cols[0]]).astype("<i8")
                digest = hashlib.blake2b((_place(grid, region) or b"") + offsets.tobytes(), digest_size=8).digest()
                groups.append(group)
                digests.append(int.from_bytes(digest, "little", signed=True))
        return np.array(groups, np.int64), np.array(digests, np.int64)


def _place(grid: Grid, pixels: Samples) -> bytes | None:
    """The size of the grid's pixels, and in that unit the coordinates of the first of `pixels`."""
    if not grid.crs or not grid.transform:
        return None
    affine = np.reshape(grid.transform, (2, 3))
    size = float(f"{np.hypot(*affine[:, 0]):.4g}")
    centre = affine @ [pixels.cols[0] + 0.5, pixels.rows[0] + 0.5, 1]
    return repr((size, *np.floor(centre / size + 1 / np.pi).astype(int).tolist())).encode()


def outline_digests(shapes: np.ndarray) -> np.ndarray:
    """Two digests of each shape, in the coordinates of their file. Either one identifies a shape.

    A point could be found by trying places until its digest fits. So it is hashed with the two points before it
    in the file, and again with the two after it, which also lets it survive the loss of a neighbour.
    """
    import shapely

    points, owners = shapely.get_coordinates(shapes, return_index=True)
    # To about a centimetre, since formats keep different numbers of digits. Sorted, since they start rings anywhere.
    whole = np.floor(points * (1e7 if np.abs(points).max(initial=0) <= 360 else 1e2) + 1 / np.pi).astype("<i8")
    rows = np.unique(np.c_[owners, whole], axis=0)
    vertices = np.split(rows[:, 1:], np.searchsorted(rows[:, 0], np.arange(1, len(shapes))))
    texts = [each.tobytes() for each in vertices]
    lone = [number for number, each in enumerate(vertices) if len(each) == 1]
    pairs = [(text, text) for text in texts]
    for turn, number in enumerate(lone):
        around = [texts[lone[(turn + step) % len(lone)]] for step in (0, -1, -2, 1, 2)]
        pairs[number] = b"".join(around[:3]), b"".join([around[0], *around[3:]])
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for pair in pairs for text in pair)
    return np.frombuffer(digests, "<i8").reshape(-1, 2)
