"""Stratified cross-validation by group."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from hsizoo.data.campaign import Campaign
from hsizoo.data.samples import Samples
from hsizoo.data.splits.parts import commonest_in_group, compact_blocks, turned
from hsizoo.data.splits.rules import NO_VALIDATION, Folds, SpatialSplit, Split, SplitRule
from hsizoo.errors import InputError, check_range

ENOUGH_IMAGES = 5  # or as many as there are folds
ENOUGH_SCORED = 0.8  # of the labels, for whole images to be held out without being asked for

NEVER = -1  # the fold of a sample that is not scored
CHEAP = 0.75  # a gap that leaves this share of the training pixels is not worth avoiding
JUDGED = 20_000  # the most samples on which assignments are compared


@dataclass(frozen=True)
class FoldSplit(SplitRule):
    """Each group is scored once, by a model that has learnt nothing from it or from within `gap` of it.

    `by` is polygon, image or a column. By default it is the table's column `group`; else image, where there are
    enough and they can score most labels; else polygon. A class that has one group always trains and is not scored.
    If no class has two, one spatial cut takes the place of the folds.
    """

    folds: int = 5
    by: str | None = None
    gap: int = 10
    refits = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("split.folds", self.folds, at_least=2, whole=True)
        check_range("split.gap", self.gap, at_least=0, whole=True)

    def draw(self, campaign: Campaign, with_data: Callable[[Samples], Samples]) -> Folds:
        samples = with_data(campaign.samples)
        if len(np.unique(samples.targets)) < 2:
            return Folds([Split.all_training(samples)], samples)
        for by, units, needed in self._units(campaign, samples):
            rng, grouped = np.random.default_rng(self.seed or 0), replace(samples, groups=units)
            assigner = GroupFoldAssigner(grouped, samples.groups, self.folds, self.gap)
            sides = assigner.sides(rng)
            if sides and sum(np.count_nonzero(test) for _, test in sides) >= needed * len(samples):
                splits = [self._with_validation(grouped, samples.groups, *each, rng) for each in sides]
                one_group = np.take(campaign.legend.names, np.flatnonzero(assigner.groups_by_class == 1)).tolist()
                gap = self.gap if samples.located else 0
                return Folds(splits, grouped, {"by": by, "count": len(splits), "gap": gap, "one_group": one_group})
        if not assigner.folds:
            return self._spatial_cut(campaign, samples, by)
        raise InputError(
            f"No {by} can be held out: without it and all within {self.gap} pixels of it, at its location in any cube, "
            "too little is left to train on. Lower split.gap, choose another split.by, or use split=all."
        )

    def _units(self, campaign: Campaign, samples: Samples) -> Iterator[tuple[str, np.ndarray, float]]:
        """Ways to group, the best first: a name, each sample's group, and the share of labels that it must score."""
        by = campaign.group_column if self.by is None else str(self.by)
        if by is None and len(np.unique(samples.images)) >= min(self.folds, ENOUGH_IMAGES):
            yield "image", samples.images, ENOUGH_SCORED
        if by is None or by.casefold() in ("polygon", campaign.group_kind):
            yield campaign.group_kind, samples.groups, 0
        elif by.casefold() == "image":
            yield "image", samples.images, 0
        else:
            yield by, campaign.column(by, samples), 0

    def _with_validation(
        self, samples: Samples, polygons: np.ndarray, train: np.ndarray, test: np.ndarray, rng: np.random.Generator
    ) -> Split:
        """Validation pixels are whole groups too: one fold of the training pixels."""
        learnt = samples[train]
        if not self.val_fraction:
            return Split(learnt, samples[:0], samples[test])
        inner = GroupFoldAssigner(learnt, polygons[train], max(round(1 / self.val_fraction), 2), self.gap).sides(rng)
        if not inner:
            raise InputError(NO_VALIDATION)
        kept, val = max(inner, key=lambda sides: [len(np.unique(learnt.targets[side])) for side in sides])
        return Split(learnt[kept], learnt[val], samples[test])

    def _spatial_cut(self, campaign: Campaign, samples: Samples, by: str) -> Folds:
        if not samples.located:
            return Folds([Split.all_training(samples)], samples, {"by": by, "instead": "all"})
        rule = SpatialSplit(gap=self.gap, val_fraction=self.val_fraction, seed=self.seed)
        return Folds([rule(replace(campaign, samples=samples))], samples, {"by": by, "instead": "spatial"})


class GroupFoldAssigner:
    """Assigns each of `samples.groups` to a fold, so that every fold has its share of every class.

    Scattered groups are assigned one by one. Where labels lie so close that the gap around the test groups would
    swallow the training pixels, neighbours are assigned together, in blocks. No part of one of the `polygons` trains
    if another part is scored. Only positions and classes are looked at.
    """

    def __init__(self, samples: Samples, polygons: np.ndarray, folds: int, gap: int) -> None:
        self.samples = replace(samples, groups=np.unique(samples.groups, return_inverse=True)[1])
        self.polygons, self.gap = polygons, gap
        classes = samples.targets.max() + 1
        pairs = np.unique(self.samples.groups * classes + samples.targets)
        self.groups_by_class = np.bincount(pairs % classes, minlength=classes)
        self.scorable = (self.groups_by_class > 1)[samples.targets]
        self.folds = min(folds, len(np.unique(self.samples.groups[self.scorable])))

    def sides(self, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each fold that scores anything, which samples train and which are scored."""
        if not self.folds:
            return []
        few = np.sort(rng.permutation(len(self.samples))[:JUDGED])
        best, best_score = None, -1.0
        for number, (fold, tested) in enumerate(self._candidates(rng)):
            score, kept_share = self._score(fold, tested, few)
            if score > best_score:
                best, best_score = (fold, tested), score
            if not number and kept_share >= CHEAP:
                break
        assert best is not None
        return [sides for _, *sides in self._cut(*best, slice(None)) if sides[1].any()]  # type: ignore[misc]

    def _candidates(self, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Assignments to choose from. Each gives every sample its fold, and says whether it is scored there."""
        groups = self.samples.groups
        yield self._assign(groups, rng)[groups], self.scorable
        if not self.samples.located:
            return
        placed = self.samples.in_mosaics()
        for blocks_each in (8, 3, 2, 1):
            across, along = turned(placed, rng.uniform(0, np.pi))
            blocks = compact_blocks(np.stack([across + 2.0**32 * placed.images, along], 1), blocks_each * self.folds)
            block_of_group = commonest_in_group(groups, blocks)[groups]
            fold_of = self._assign(block_of_group, rng, blocks.max() + 1)
            yield fold_of[block_of_group], self.scorable
            # A road or a river reaches everywhere. Scoring it only in its own fold's blocks spares the rest.
            yield fold_of[block_of_group], self.scorable & (fold_of[blocks] == fold_of[block_of_group])

    def _assign(self, bundles: np.ndarray, rng: np.random.Generator, count: int | None = None) -> np.ndarray:
        """The fold of each bundle of samples. The largest go first, each to the fold with least of its classes."""
        from scipy.sparse import csr_array

        targets = self.samples.targets[self.scorable]
        sizes = np.bincount(targets)
        shape = count or bundles.max() + 1, len(sizes)
        shares = csr_array((1 / sizes[targets], (bundles[self.scorable], targets)), shape=shape)
        weights = shares.sum(1)
        filled, totals, folds = np.zeros((self.folds, len(sizes))), np.zeros(self.folds), np.full(shape[0], NEVER)
        for bundle in np.argsort(-weights * rng.lognormal(0, 0.5, len(weights)))[: np.count_nonzero(weights)]:
            own = slice(shares.indptr[bundle], shares.indptr[bundle + 1])
            classes, share = shares.indices[own], shares.data[own]
            fold = folds[bundle] = (filled[:, classes] @ share + 1e-9 * weights[bundle] * totals).argmin()
            filled[fold, classes] += share
            totals[fold] += weights[bundle]
        return folds

    def _cut(self, fold: np.ndarray, tested: np.ndarray, which: np.ndarray | slice) -> Iterator[tuple[np.ndarray, ...]]:
        """For each fold: the samples outside it, those of them that may train, and those that it scores."""
        samples, polygons, fold, tested = self.samples[which], self.polygons[which], fold[which], tested[which]
        for number in range(self.folds):
            outside, test = fold != number, (fold == number) & tested
            train = outside & ~np.isin(polygons, polygons[test])
            train[train] = ~samples[train].near(samples[test], self.gap)
            learnt = np.unique(samples.targets[train])
            yield outside, train, test & np.isin(samples.targets, learnt) & (len(learnt) > 1)

    def _score(self, fold: np.ndarray, tested: np.ndarray, which: np.ndarray) -> tuple[float, float]:
        """Rate an assignment of groups to folds, and give the share of the training pixels that the gap leaves.

        A higher rating is better: it counts test pixels, and penalises training pixels lost to the gap, though only by
        a cube root, since accuracy grows slowly with them. Half of the weight is per class and half is per pixel.
        """
        targets = self.samples.targets[which]
        sizes = np.bincount(targets)
        weights = sizes / len(targets) + (sizes > 0) / np.count_nonzero(sizes)

        def shares(members: np.ndarray) -> np.ndarray:
            return np.bincount(targets[members], minlength=len(sizes)) / sizes.clip(min=1)

        outside, train, test = np.array([[*map(shares, cut)] for cut in self._cut(fold, tested, which)]).swapaxes(0, 1)
        kept_share = (train @ weights).sum() / max((outside @ weights).sum(), 1e-9)
        return float(((test * np.cbrt(train)) @ weights).sum()), float(kept_share)
