"""Folds inside a model's training samples, which tell it what works beside its labels and what works far away."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hsizoo.data.samples import Samples
from hsizoo.data.splits.parts import rank_in_class, stretches, turned

NEAR_FOLDS, FAR_FOLDS, FAR_ROUNDS = 8, 3, 2
MAX_SAMPLES, MAX_SCORED = 10_000, 1024
MARGIN = 5  # pixels that a far fold clears where it cuts through a group
LOPSIDED = 0.6  # a class with more than this share in one far fold is cut by itself


@dataclass(frozen=True, eq=False)
class Fold:
    scored: np.ndarray  # numbers of samples
    removed: np.ndarray  # from training: those that are held out, and their margin
    far: bool


class InnerFolds:
    """Near folds hold out random samples, and far folds whole stretches of the scene. Every class always trains.

    To bound the work, `samples` holds at most `most` of them, with small classes favoured, and the folds score only
    the first `scored` of those.
    """

    def __init__(self, every: Samples, classes: int, seed: int, most: int = MAX_SAMPLES) -> None:
        rng = np.random.default_rng(seed)
        self.sizes, self.scatter = np.bincount(every.targets, minlength=classes), _scatter(every)
        self.chosen = small_classes_early(every.targets, rng)[:most]
        self.samples = some = every[self.chosen]
        self.scored = min(len(some), MAX_SCORED)

        turns = np.full(len(some), -1)
        turns[: self.scored] = np.lexsort((rng.random(self.scored), some.targets[: self.scored])).argsort() % NEAR_FOLDS
        turns[self.sizes[some.targets] == 1] = -1
        cuts = [(turns == turn, turns == turn, False) for turn in range(NEAR_FOLDS)]
        cuts += ((out, out | _margin(some, out), True) for _ in range(FAR_ROUNDS) for out in _far_cuts(some, rng))
        self.each = [
            Fold(np.flatnonzero(out[: self.scored]), np.flatnonzero(removed), far)
            for out, removed, far in cuts
            if out[: self.scored].any()
        ]

    def weights(self, masses: np.ndarray, count: int | None = None) -> np.ndarray:
        """Weights with a mean of 1 for the samples, or the first `count`. Their sums by class go as `masses`."""
        targets = self.samples.targets[:count]
        weights = masses[targets] / np.bincount(targets)[targets]
        return weights / weights.mean()


def small_classes_early(targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order of samples, of which any first few hold each class in proportion to the root of its size."""
    ranks = rank_in_class(targets, rng.random(len(targets)))
    return np.lexsort((targets, ranks / np.sqrt(np.bincount(targets)[targets])))


def _scatter(samples: Samples) -> float:
    """The share of the samples' neighbours that are no samples: about 1 for single pixels, and 0 for large polygons."""
    if not samples.located:
        return 0.0
    width = samples.cols.max() + 2
    places = (samples.images * (samples.rows.max() + 2) + samples.rows) * width + samples.cols
    return 1 - float(np.isin(places[:, None] + (1, width - 1, width, width + 1), places).mean())


def _far_cuts(samples: Samples, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The images are laid in a random order, and the scene is cut across a random direction."""
    if samples.located:
        _, along = turned(samples, rng.uniform(0, 2 * np.pi))
        along = along + rng.permutation(samples.images.max() + 1)[samples.images] * (np.ptp(along) + 1)
    else:
        along = rng.random(len(samples))
    stretch = stretches(along, samples.groups, FAR_FOLDS)
    for target in np.unique(samples.targets):
        members = np.flatnonzero(samples.targets == target)
        if len(members) == 1:
            stretch[members] = -1
        elif np.bincount(stretch[members]).max() > LOPSIDED * len(members):
            stretch[members] = stretches(along[members], samples.groups[members], FAR_FOLDS)
    return (stretch == number for number in range(FAR_FOLDS))


def _margin(samples: Samples, scored: np.ndarray) -> np.ndarray:
    """Where a class's part of a group is cut, its samples beside the scored ones, but at most half of the rest."""
    margin = np.zeros(len(samples), bool)
    parts = np.unique(np.stack([samples.groups, samples.targets]), axis=1, return_inverse=True)[1]
    for part in np.intersect1d(parts[scored], parts[~scored]) if samples.located else ():
        rest = np.flatnonzero((parts == part) & ~scored)
        ours = samples[rest]
        theirs = ours.nearest(samples[(parts == part) & scored])
        distances = np.maximum(abs(ours.rows - theirs.rows), abs(ours.cols - theirs.cols))
        margin[rest] = (ours.images == theirs.images) & (distances <= MARGIN) & (distances < np.median(distances))
    return margin
