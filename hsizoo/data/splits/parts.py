"""The parts that all split rules and folds are built from: choosing within classes, cutting in space, and the gap."""

import logging

import numpy as np

from hsizoo.data.samples import Samples

log = logging.getLogger(__name__)

FLOOR = 100  # below the smallest class of the D-Path-AE paper's scenes (105 pixels, on KSC)


# Choosing within each class


def rank_in_class(targets: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each sample, how many of its class have a lower key."""
    order = np.lexsort((keys, targets))
    ranks = np.empty(len(targets), np.int64)
    ranks[order] = np.arange(len(targets)) - np.searchsorted(targets[order], targets[order])
    return ranks


def balanced_size(targets: np.ndarray, floor: int) -> int:
    """The smallest class's size, or else `floor`: one tiny class must not shrink all the others with it."""
    return max(int(np.unique(targets, return_counts=True)[1].min()), floor)


def at_most(targets: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """The ascending positions of `size` random members of each class, or of all that it has."""
    return np.flatnonzero(rank_in_class(targets, rng.random(len(targets))) < size)


def thinned(targets: np.ndarray, most: int, seed: int, learner: str) -> np.ndarray:
    """The numbers of at most `most` samples, so that time and memory stay bounded.

    Each class first keeps `FLOOR` samples, and the rest are drawn at random.
    """
    if len(targets) <= most:
        return np.arange(len(targets))
    rng = np.random.default_rng(seed)
    floors = at_most(targets, min(FLOOR, most // len(np.unique(targets))), rng)
    kept = np.union1d(floors, rng.permutation(np.delete(np.arange(len(targets)), floors))[: most - len(floors)])
    log.warning("%s learns from %d of the %d training pixels, drawn at random.", learner, len(kept), len(targets))
    return kept


# Cutting in space, with groups kept whole


def turned(samples: Samples, angle: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The samples' coordinates across a direction, and along it."""
    sine, cosine = np.sin(angle), np.cos(angle)
    return samples.rows * cosine - samples.cols * sine, samples.rows * sine + samples.cols * cosine


def stretches(along: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Cut the samples into `count` equal parts along a line. A group stays whole unless it is over half of them."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)

    def group_mean(values: np.ndarray) -> np.ndarray:
        return (np.bincount(groups, values) / sizes)[groups]

    ranks = np.lexsort((along, groups, group_mean(along))).argsort() + 0.5
    ranks = np.where(sizes[groups] > len(along) / 2, ranks, group_mean(ranks))
    return (ranks * count / len(along)).astype(int)


def compact_blocks(points: np.ndarray, count: int) -> np.ndarray:
    """Number `count` compact blocks with equally many points, by halving the longer side again and again."""
    blocks, pending = np.zeros(len(points), np.int64), [(np.arange(len(points)), 0, count)]
    while pending:
        members, first, count = pending.pop()
        if count == 1 or len(members) < 2:
            blocks[members] = first
            continue
        own, half = points[members], count // 2
        cut = max(len(members) * half // count, 1)
        order = np.argpartition(own[:, np.ptp(own, axis=0).argmax()], cut)
        pending += [(members[order[:cut]], first, half), (members[order[cut:]], first + half, count - half)]
    return blocks


def commonest_in_group(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each group, the value that most of its members have."""
    pairs, counts = np.unique(groups * (values.max() + 1) + values, return_counts=True)
    owners, candidates = np.divmod(pairs, values.max() + 1)
    order = np.lexsort((-counts, owners))
    return candidates[order[np.unique(owners[order], return_index=True)[1]]]


# The gap


def away_from(samples: Samples, others: Samples, gap: int) -> Samples:
    """Those of the samples that lie more than `gap` pixels from all the `others`, in any image of their location."""
    return samples[~samples.near(others, gap)]
