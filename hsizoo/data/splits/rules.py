"""Rules that divide a campaign's labels. A split depends on the labels, the rule and the seed alone."""

import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, ClassVar, Self

import numpy as np

from hsizoo.data.campaign import Campaign, Scenes
from hsizoo.data.samples import Samples
from hsizoo.data.splits.parts import FLOOR, at_most, away_from, balanced_size, rank_in_class, turned
from hsizoo.errors import InputError, check_choice, check_range
from hsizoo.hashing import digest

Cut = tuple[Samples, Samples]
DRAWS = 8  # that a spatial split chooses from
NO_VALIDATION = (
    "Fewer than two classes have validation pixels. Raise split.val_fraction or the training share, "
    "or lower split.gap if the split has one."
)

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Split:
    train: Samples
    val: Samples
    test: Samples

    @classmethod
    def all_training(cls, samples: Samples) -> Self:
        return cls(samples, samples[:0], samples[:0])

    @property
    def digest(self) -> str:
        parts = self.train, self.val, self.test
        sizes = repr([len(part) for part in parts])
        tables = (np.vstack([part.table, part.images]) if part.images.any() else part.table for part in parts)
        return digest([sizes, *(table.astype("<i8") for table in tables)])


@dataclass(frozen=True, eq=False)
class Folds:
    """The splits that a run fits and scores. Every rule but cross-validation gives one."""

    splits: list[Split]
    labelled: Samples  # all that the saved model learns from, if it is fitted again
    findings: dict[str, Any] = field(default_factory=dict)  # what cross-validation grouped by, or did instead

    @property
    def digest(self) -> str:
        digests = [split.digest for split in self.splits]
        return digests[0] if len(digests) == 1 else digest(digests)

    def unseen(self, seen: Samples, gap: int) -> "Folds":
        """The same without the validation and test pixels that a model has `seen`, or that lie within `gap` of one."""
        splits = [
            Split(split.train, away_from(split.val, seen, gap), away_from(split.test, seen, gap))
            for split in self.splits
        ]
        scored = [split for split in splits if len(split.test)]
        if not scored and any(len(split.test) for split in self.splits):
            if not self.findings:
                raise InputError(
                    "The checkpoint has learnt from all the test pixels of this split, or from their surroundings. "
                    "Test on other labels, or use split=all to train without scores."
                )
            # Cross-validation trains on every label in the end, and so can do without scores.
            findings = {"by": self.findings["by"], "instead": "all", "all_learnt": True}
            return Folds([Split.all_training(self.labelled)], self.labelled, findings)
        for name, part in (("test", "test"), ("validation", "val")):
            before, after = (sum(len(getattr(split, part)) for split in each) for each in (self.splits, splits))
            if after < before:
                log.warning(
                    "Leaving out %d of the %d %s pixels: the checkpoint has learnt from them%s.",
                    *(before - after, before, name, " or within split.gap of them" if gap else ""),
                )
        return replace(self, splits=scored or splits)


@dataclass(frozen=True, kw_only=True)
class SplitRule:
    val_fraction: float = 0.0  # the share of the training pixels that is set aside for validation
    seed: int | None = None  # None: that of the DataModule, or 0 without one
    scores_the_rest: ClassVar[bool] = False  # whether the labels that it puts in no set get a second scoring
    refits: ClassVar[bool] = False  # whether the saved model always learns from every label

    def __post_init__(self) -> None:
        check_range("split.val_fraction", self.val_fraction, at_least=0, below=1)
        check_range("The seed", self.seed or 0, at_least=0, below=2**32, whole=True)

    def __call__(self, scene: Scenes) -> Split:
        """The split or, of several folds, the first."""
        return self.draw(Campaign.of(scene), lambda samples: samples).splits[0]

    def draw(self, campaign: Campaign, with_data: Callable[[Samples], Samples]) -> Folds:
        """`with_data` drops the samples at which the cubes have none."""
        rng, labelled = np.random.default_rng(self.seed or 0), with_data(campaign.samples)
        if labelled.mosaics:  # a location that several images show is cut once
            campaign = replace(campaign, samples=labelled[np.unique(labelled.places(), return_index=True)[1]])
        train, test = self.cut_test(campaign, rng)
        val = train[:0]
        if self.val_fraction:
            train, val = self.cut_validation(train, 1 - exact(self.val_fraction), rng)
            if len(np.unique(val.targets)) < 2:
                raise InputError(NO_VALIDATION)
        if labelled.mosaics:
            parts = [labelled[labelled.near(part, 0)] for part in (train, val, test)]
        else:
            parts = [with_data(part) for part in (train, val, test)]
        return Folds([Split(*parts)], labelled)

    def cut_test(self, campaign: Campaign, rng: np.random.Generator) -> Cut:
        raise NotImplementedError

    def findings(self, split: Split) -> dict[str, Any]:
        """Entries for a run's result, as plain values."""
        return {}

    def cut(self, pixels: Samples, share: Fraction, rng: np.random.Generator) -> Cut:
        """A `share` of each class to train on, and the pixels that may score it."""
        return _first(pixels, rng.random(len(pixels)), _quota(share))

    def cut_validation(self, pixels: Samples, share: Fraction, rng: np.random.Generator) -> Cut:
        return self.cut(pixels, share, rng)


@dataclass(frozen=True)
class RandomSplit(SplitRule):
    """A share of each class, rounded up, trains. A class of two or more keeps at least one test pixel."""

    train_fraction: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("split.train_fraction", self.train_fraction, above=0, below=1)

    def cut_test(self, campaign: Campaign, rng: np.random.Generator) -> Cut:
        return self.cut(campaign.samples, exact(self.train_fraction), rng)


@dataclass(frozen=True)
class CountSplit(SplitRule):
    """`per_class` pixels of each class train, or half of a class that has no more than that."""

    per_class: int = 30

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("split.per_class", self.per_class, at_least=1, whole=True)

    def cut_test(self, campaign: Campaign, rng: np.random.Generator) -> Cut:
        pixels = campaign.samples
        return _first(
            pixels,
            rng.random(len(pixels)),
            lambda n: self.per_class if n > self.per_class else max(n // 2, 1),
        )


@dataclass(frozen=True)
class SpatialSplit(RandomSplit):
    """One end of each class trains. Only pixels more than `gap` from every training pixel are scored."""

    train_fraction: float = 0.3
    gap: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("split.gap", self.gap, at_least=0, whole=True)

    def cut(self, pixels: Samples, share: Fraction, rng: np.random.Generator) -> Cut:
        return self._best(_ends(pixels, share, rng) for _ in range(DRAWS))

    def cut_validation(self, pixels: Samples, share: Fraction, rng: np.random.Generator) -> Cut:
        """The gap would swallow so small a part. So the training pixels give way, up to half of each class."""

        def draw() -> Cut:
            train, rest = _ends(pixels, share, rng)
            needed = np.bincount(train.targets) / 2
            for target in rng.permutation(np.unique(rest.targets)):
                kept = away_from(train, rest[rest.targets == target], self.gap)
                if (np.bincount(kept.targets, minlength=len(needed)) >= needed).all():
                    train = kept
            return train, rest

        return self._best(draw() for _ in range(DRAWS))

    def _best(self, draws: Iterable[Cut]) -> Cut:
        """With the gap cleared, the draw that scores the most classes: directions differ in what the gap costs."""
        cuts = ((train, away_from(rest, train, self.gap)) for train, rest in draws)
        return max(cuts, key=lambda cut: (len(np.unique(cut[1].targets)), len(cut[1])))


@dataclass(frozen=True)
class AllSplit(SplitRule):
    """Every label trains, and nothing is scored."""

    def cut_test(self, campaign: Campaign, rng: np.random.Generator) -> Cut:
        pixels = campaign.samples
        return pixels, pixels[:0]


@dataclass(frozen=True)
class BalancedSplit(RandomSplit):
    """The D-Path-AE paper's protocol: balance the classes, then divide them. The pixels cut are in no set."""

    train_fraction: float = 0.9
    floor: int = FLOOR
    scores_the_rest = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("split.floor", self.floor, at_least=1, whole=True)

    def cut_test(self, campaign: Campaign, rng: np.random.Generator) -> Cut:
        pixels = campaign.samples
        kept = pixels[at_most(pixels.targets, balanced_size(pixels.targets, self.floor), rng)]
        return self.cut(kept, exact(self.train_fraction), rng)

    def findings(self, split: Split) -> dict[str, Any]:
        kept = np.bincount((split.train + split.val + split.test).targets)
        return {"balanced_split": {"kept": int(kept.sum()), "largest_class": int(kept.max())}}


@dataclass(frozen=True)
class ImageSplit(SplitRule):
    """The labelled images are dealt into `parts`. Seeds 0 to `parts` - 1 take each in turn, and the next deal anew."""

    parts: int = 3
    train_on: str = "rest"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("split.parts", self.parts, at_least=2, whole=True)
        check_choice("split.train_on", self.train_on, ("rest", "one"))

    def cut_test(self, campaign: Campaign, rng: np.random.Generator) -> Cut:
        samples, (deal, turn) = campaign.samples, divmod(self.seed or 0, self.parts)
        images = np.unique(samples.images)
        if len(images) < self.parts:
            raise InputError(f"split.parts={self.parts} needs as many images with labels, but there are {len(images)}.")
        taken = np.isin(samples.images, np.random.default_rng(deal).permutation(images)[turn :: self.parts])
        return (samples[taken], samples[~taken]) if self.train_on == "one" else (samples[~taken], samples[taken])


def exact(share: float) -> Fraction:
    # In floating point 10% of 830 pixels would round up to 84.
    return Fraction(str(share))


def _quota(share: Fraction) -> Callable[[int], int]:
    return lambda size: min(math.ceil(share * size), max(size - 1, 1))


def _ends(pixels: Samples, share: Fraction, rng: np.random.Generator) -> Cut:
    """The first `share` of each class along a random direction of its own, and the others."""
    angle = rng.uniform(0, 2 * np.pi, pixels.targets.max() + 1)[pixels.targets]
    _, along = turned(pixels.in_mosaics(), angle)
    return _first(pixels, along, _quota(share))


def _first(pixels: Samples, keys: np.ndarray, quota: Callable[[int], int]) -> Cut:
    """The `quota(class size)` pixels of each class with the lowest keys, and the others."""
    quotas = np.array([quota(size) for size in np.bincount(pixels.targets).tolist()], int)
    chosen = rank_in_class(pixels.targets, keys) < quotas[pixels.targets]
    return pixels[chosen], pixels[~chosen]
