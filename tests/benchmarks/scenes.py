"""The scenes of the table. They serve for timing only."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

import hsizoo
from hsizoo.data.splits.rules import SplitRule

HONGHU = 940, 475, 270
# About 80% of Indian Pines' labels, and a whole number of every model's batches.
TRAINING_PIXELS = 8192


class FixedCount(SplitRule):
    def cut_test(self, campaign, rng):
        pixels = campaign.samples
        chosen = rng.permutation(len(pixels)) < min(TRAINING_PIXELS, 0.8 * len(pixels))
        return pixels[chosen], pixels[~chosen]


@dataclass
class Ground:
    """A scene as arrays, as a data module and as files in `folder`."""

    cube: np.ndarray
    labels: np.ndarray
    folder: Path

    @cached_property
    def data(self):
        return hsizoo.SceneDataModule(hsizoo.Scene.from_arrays(self.cube, self.labels), FixedCount())

    def crop(self, pixels):
        """A corner of at most so many pixels, as square as the scene allows."""
        rows, cols = self.labels.shape
        width = min(cols, max(math.isqrt(pixels), -(-pixels // rows)))
        return self.cube[: pixels // width, :width]

    def cube_file(self, pixels):
        crop = self.crop(pixels)
        path = self.folder / "cube_{}x{}x{}.npy".format(*crop.shape)
        if not path.exists():
            np.save(path, crop.astype(np.uint16))
        return path

    def labels_file(self, count):
        """The labels of `count` pixels, drawn from all over the scene."""
        kept = np.random.default_rng(0).permutation(np.flatnonzero(self.labels))[:count]
        labels = np.zeros_like(self.labels)
        labels.flat[kept] = self.labels.flat[kept]
        np.save(path := self.folder / "labels.npy", labels)
        return path


def small():
    scene = hsizoo.load_scene("indian_pines")
    return np.ascontiguousarray(scene.cube.read()), scene.labels.index + 1


def large():
    """Indian Pines resampled to WHU-Hi HongHu's bands and tiled to its size."""
    (cube, labels), (rows, cols, bands) = small(), HONGHU
    positions = np.linspace(0, cube.shape[2] - 1, bands)
    cube = np.apply_along_axis(lambda spectrum: np.interp(positions, np.arange(len(spectrum)), spectrum), 2, cube)
    tiled = np.ix_(np.arange(rows) % len(labels), np.arange(cols) % labels.shape[1])
    cube = cube.astype(np.float32)[tiled]
    # Exact copies would make a classifier's work unlike a real scene's.
    cube += np.random.default_rng(0).integers(0, 8, cube.shape, np.uint8)
    return cube.round(out=cube), labels[tiled]


SCENES = {"small": small, "large": large}
