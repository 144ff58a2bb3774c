"""A split read from training and test masks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hsizoo.data.campaign import Campaign
from hsizoo.data.labels import MAX_CLASSES, UNLABELLED, Labels
from hsizoo.data.samples import Samples
from hsizoo.data.splits.rules import Cut, Folds, SplitRule
from hsizoo.errors import InputError
from hsizoo.io.raster import read_plane

MIN_AGREEMENT = 0.9  # published masks differ from the ground truth in a few pixels


@dataclass(frozen=True)
class MaskSplit(SplitRule):
    """Masks are 0 outside their set, and inside it either one value or class ids in any numbering.

    A mask with class ids gives the labels of its pixels, also where the scene has none. Without a test mask,
    every other labelled pixel is scored. Without either, a benchmark's official masks are used.
    """

    train: str | Path | None = None
    test: str | Path | None = None
    train_variable: str | None = None
    test_variable: str | None = None

    def draw(self, campaign: Campaign, with_data: Callable[[Samples], Samples]) -> Folds:
        """The labels that only the masks have also count for a second fit."""
        folds = super().draw(campaign, with_data)
        split = folds.splits[0]
        every = Samples.joined([split.train, split.val, split.test, folds.labelled])
        return replace(folds, labelled=every[np.unique(every.places(), return_index=True)[1]])

    def cut_test(self, campaign: Campaign, rng: np.random.Generator) -> Cut:
        if len(campaign.images) > 1:
            raise InputError("split=masks divides one cube. For several, use split=folds, or `hsizoo evaluate`.")
        scene = campaign.scene()

        def read(part: str, path: str | Path, variable: str | None) -> np.ndarray:
            mask = read_plane(str(path), variable=variable, grid=scene.cube.grid, setting=f"split.{part}_variable")
            if not (mask > 0).any():
                raise InputError(f"The mask {path} marks no pixel.")
            return mask.clip(min=0)

        if self.train is not None:
            train = read("train", self.train, self.train_variable)
            test = train == 0 if self.test is None else read("test", self.test, self.test_variable)
        elif scene.masks and self.test is None:
            train, test = scene.masks()
        else:
            raise InputError(f"Give split.train=, the mask of the training pixels of {scene.name}.")
        if shared := np.count_nonzero((train > 0) & (test > 0)):
            raise InputError(f"The training and test masks share {shared:,} pixels; a pixel may be in only one.")

        numbered = [mask for mask in (train, test) if len(np.unique(mask[mask > 0])) > 1]
        pixels = campaign.samples
        index = _relabel(np.sum(numbered, 0), scene.labels) if numbered else scene.labels.index
        if not np.array_equal(index, scene.labels.index):
            pixels = replace(Samples.of(index), located=pixels.located)
        return pixels[train[pixels.rows, pixels.cols] > 0], pixels[test[pixels.rows, pixels.cols] > 0]


def _relabel(mask: np.ndarray, labels: Labels) -> np.ndarray:
    """The scene's labels, overwritten by the mask's. A mask id means the class that its pixels mostly have."""
    ids, numbers = np.unique(mask[mask > 0], return_inverse=True)
    if len(ids) > MAX_CLASSES:
        raise InputError(f"The masks hold {len(ids):,} different values, too many for class ids.")
    truth = labels.index[mask > 0]
    votes = np.zeros((len(ids), len(labels.legend)), int)
    np.add.at(votes, (numbers[truth != UNLABELLED], truth[truth != UNLABELLED]), 1)

    meaning, known = votes.argmax(1), votes.any(1)
    if not known.any() or votes.max(1).sum() < MIN_AGREEMENT * votes.sum():
        raise InputError(
            "The masks' values do not follow the scene's classes. Check that the masks belong to this scene "
            "and share one numbering, or give masks of 0 and 1."
        )
    same_numbering = np.array_equal(ids[known], np.take(labels.legend.ids, meaning[known]))
    for number in np.flatnonzero(~known):
        if not same_numbering or ids[number] not in labels.legend.ids:
            raise InputError(f"Value {ids[number]} of the masks lies on no labelled pixel, so its class is unknown.")
        meaning[number] = labels.legend.ids.index(ids[number])
    index = labels.index.copy()
    index[mask > 0] = meaning[numbers]
    return index
