"""Whether one method leads another: paired differences over the same splits, and McNemar's test on the same pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean, stdev
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from hsizoo.reports.study.collect import FinishedRun
from hsizoo.reports.study.rows import Row, grouped

LEVEL = 0.95

FLIPS = 20_000
FEW_GROUPS = 100


class Difference(NamedTuple):
    mean: float  # in points
    pairs: int
    unit: str  # what there are so many pairs of: splits, folds, seeds or scenes
    error: float | None  # the mean's standard error; a single pair has none

    @property
    def interval(self) -> tuple[float, float] | None:
        from scipy.special import stdtrit

        if self.error is None:
            return None
        half = float(stdtrit(self.pairs - 1, (1 + LEVEL) / 2)) * self.error
        return self.mean - half, self.mean + half


def mean_difference(values: Sequence[float], unit: str, overlap: float = 0) -> Difference:
    """`overlap` widens the error where the pairs share their training pixels, and so are not independent."""
    error = stdev(values) * math.sqrt(1 / len(values) + overlap) if len(values) > 1 else None
    return Difference(fmean(values), len(values), unit, error)


def difference(first: Row, second: Row, score: str = "oa") -> Difference | None:
    """The first row's score less the second's, in the runs that have the same split and seed. None without any.

    Seeds that drew the same split count once, unless all of them did. Folds count by their test pixels, and with
    Nadeau and Bengio's correction (2003), since any two of them share most of their training pixels.
    """
    others = {record.draw: record for record in second.records if record.metrics}
    pairs = [(record, others[record.draw]) for record in first.records if record.metrics and record.draw in others]
    if not pairs:
        return None
    splits = grouped(pairs, lambda pair: pair[0].result["split_hash"]).values()
    if score == "oa" and all(len(record.folds) > 1 for pair in pairs for record in pair):
        leads, sizes = [], []
        for same in splits:
            for fold, (_, pixels) in enumerate(same[0][0].folds):
                leads.append(100 * fmean(one.folds[fold][0] - other.folds[fold][0] for one, other in same))
                sizes.append(pixels)
        mean, typical = fmean(leads, sizes), fmean(sizes)
        weighted = [mean + (lead - mean) * size / typical for lead, size in zip(leads, sizes, strict=True)]
        return mean_difference(weighted, "folds", 1 / (len(leads) / len(splits) - 1))
    by_split = [
        [100 * (one.result["metrics"][score] - other.result["metrics"][score]) for one, other in same]
        for same in splits
    ]
    if len(by_split) == 1 and len(pairs) > 1:
        return mean_difference(by_split[0], "seeds")
    return mean_difference(list(map(fmean, by_split)), "splits")


@dataclass(frozen=True)
class McNemarTest:
    first: Row
    second: Row
    seeds: tuple[int, int]  # the first run's
    pixels: int
    only_first: int  # the test pixels that the first run has right and the second wrong
    only_second: int
    p: float
    adjusted: float = 1.0


def exact_p(only_first: int, only_second: int) -> float:
    """Two-sided: 2 P(X <= min(b, c)) for X ~ Binomial(b + c, 1/2)."""
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(only_first, only_second), only_first + only_second, 0.5)))


def group_p(leads: np.ndarray) -> float:
    """Two-sided, from each group's lead in pixels: how often random signs give as large a sum.

    For groups of one pixel this is McNemar's test. With many groups the sum is taken to be normal.
    """
    from scipy.special import ndtr

    leads = leads[leads != 0]
    if len(leads) > FEW_GROUPS:
        return 2 * float(ndtr(-abs(leads.sum()) / np.linalg.norm(leads)))
    sums = np.random.default_rng(0).choice([-1, 1], (FLIPS, len(leads))) @ leads
    return (int(np.count_nonzero(np.abs(sums) >= abs(leads.sum()))) + 1) / (FLIPS + 1)


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment, which bounds the chance of any false finding among all the tests."""
    ascending = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[ascending] = np.maximum.accumulate(p[ascending] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted


def compare(rows: list[Row]) -> list[McNemarTest]:
    """A test for each pair of rows on each split that both have. Runs on one split are paired in the seeds' order."""
    hits = {record: right for row in rows for record in row.records if (right := _right(record)) is not None}
    splits = {row: grouped(filter(hits.__contains__, row.records), lambda r: r.result["split_hash"]) for row in rows}
    tests = []
    for first, second in combinations(rows, 2):
        for digest, runs in splits[first].items():
            for one, other in zip(runs, splits[second].get(digest, []), strict=False):
                b, c = int((hits[one] & ~hits[other]).sum()), int((hits[other] & ~hits[one]).sum())
                groups = _groups(one)
                p = exact_p(b, c) if groups is None else group_p(np.bincount(groups, 1.0 * hits[one] - hits[other]))
                tests.append(McNemarTest(first, second, one.seeds, len(hits[one]), b, c, p))
    adjusted = holm(np.array([test.p for test in tests]))
    return [replace(test, adjusted=float(p)) for test, p in zip(tests, adjusted, strict=True)]


def _groups(record: FinishedRun) -> np.ndarray | None:
    """Those of the test pixels, if the run held out whole groups."""
    if "count" not in (record.result.get("folds") or {}):
        return None
    with np.load(record.folder / "split.npz") as split:
        return split["test_groups"]


def _right(record: FinishedRun) -> np.ndarray | None:
    if record.variant or not record.metrics:
        return None
    try:
        with np.load(record.folder / "split.npz") as split:
            return split["predicted"] == split["test"][2]
    except (OSError, EOFError, ValueError, BadZipFile):  # left behind, or cut short, when the runs were copied
        return None
