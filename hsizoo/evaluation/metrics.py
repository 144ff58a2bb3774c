"""Accuracy figures, and the interval of the overall accuracy when pixels come in groups."""

from typing import Any

import numpy as np

from hsizoo.data.labels import Legend

LEVEL = 0.95


def headline_scores(confusion: np.ndarray) -> dict[str, float]:
    """OA, AA and kappa of a confusion matrix with a row for each true class.

    Kappa is left out where it is undefined, which is when truth and map are one and the same class.
    """
    total, support = confusion.sum(), confusion.sum(1)
    oa, chance = confusion.trace() / total, (support / total) @ (confusion.sum(0) / total)
    scores = {"oa": oa, "aa": np.mean(confusion.diagonal()[support > 0] / support[support > 0])}
    if chance < 1:
        scores["kappa"] = (oa - chance) / (1 - chance)
    return {name: float(score) for name, score in scores.items()}


def accuracy(predicted: np.ndarray, targets: np.ndarray, legend: Legend) -> dict[str, Any]:
    """OA, AA, macro F1 and kappa as fractions. A class without test pixels counts in no mean."""
    classes = len(legend)
    cells = np.ravel_multi_index((targets, predicted), (classes, classes))
    confusion = np.bincount(cells, minlength=classes**2).reshape(classes, classes)
    right, support, mapped = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    per_class = {
        "recall": right / support.clip(min=1),
        "precision": right / mapped.clip(min=1),
        "f1": 2 * right / (support + mapped).clip(min=1),
    }
    headline = headline_scores(confusion)
    return {
        "oa": headline["oa"],
        "aa": headline["aa"],
        "f1": float(per_class["f1"][support > 0].mean()),
        "kappa": headline.get("kappa"),
        "per_class": [
            {"id": id_, "name": name, "test_pixels": int(support[position])}
            | {key: float(values[position]) if support[position] else None for key, values in per_class.items()}
            for position, (id_, name) in enumerate(zip(legend.ids, legend.names, strict=True))
        ],
        "confusion": confusion.tolist(),  # a row for each true class
    }


def accuracy_interval(right: np.ndarray, groups: np.ndarray) -> list[float]:
    """[low, high] for the share of `right` pixels, if other groups of the same kind had been labelled.

    Leaving out one group at a time (the jackknife) gives the share's variance, and so the number of independent
    pixels that the labels are worth. The interval is Clopper and Pearson's for that number, lowered for the few
    degrees of freedom (Korn and Graubard 1998). Unlike a bootstrap's, it holds for a handful of groups, and does not
    shrink to a point when every pixel is right.
    """
    from scipy.special import betaincinv, stdtrit

    groups = np.unique(groups, return_inverse=True)[1]
    sizes, hits = np.bincount(groups), np.bincount(groups, right)
    count, share, tail = len(sizes), hits.sum() / sizes.sum(), (1 - LEVEL) / 2
    if count < 2:
        return [0.0, 1.0]
    variance = (count - 1) * ((hits.sum() - hits) / (sizes.sum() - sizes)).var()
    # At worst a group is worth one pixel, and large groups count for more than small ones (Kish).
    least = sizes.sum() ** 2 / np.square(sizes, dtype=float).sum()
    worth = least
    if 0 < share < 1:
        worth = min(share * (1 - share) / max(variance, 1e-300), sizes.sum())
        worth *= (stdtrit(sizes.sum() - 1, tail) / stdtrit(count - 1, tail)) ** 2
    good, bad = share * worth, (1 - share) * worth
    low = betaincinv(good, bad + 1, tail) if good else 0.0
    high = betaincinv(good + 1, bad, 1 - tail) if bad else 1.0
    # A few groups that agree may all have missed a land cover that fails, or one that succeeds.
    surest = tail ** (1 / least)
    return [float(min(low, surest)), float(max(high, 1 - surest))]
