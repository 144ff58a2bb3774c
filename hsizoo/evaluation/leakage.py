"""How much of a score the split gave away, because test pixels lie beside training pixels."""

from typing import Any

import numpy as np

from hsizoo.data.datamodule import SceneDataModule
from hsizoo.data.samples import Samples

Leakage = dict[str, Any] | None
SHARES = ("overlap", "position_only_oa", "group_overlap")


def leakage(train: Samples, test: Samples, margin: int) -> dict[str, Any] | None:
    """`overlap`: the share of test pixels with a training pixel inside the model's window.

    `position_only_oa`: the accuracy of copying the nearest training pixel's label, with no spectra at all.
    A list of spectra without positions has neither figure.
    """
    if not test.located:
        return None
    return {
        "window": 2 * margin + 1,
        "overlap": float(test.near(train, margin).mean()),
        "position_only_oa": float((test.nearest(train).targets == test.targets).mean()),
    }


def fold_leakage(fold: SceneDataModule, margin: int) -> Leakage:
    split, campaign = fold.split, fold.campaign
    learnt = split.train + split.val
    known = learnt + fold.seen_before if fold.seen_before else learnt
    if not len(split.test) or not (figures := leakage(known, split.test, margin)):
        return None
    if "count" in fold.folds.findings:  # the samples' groups are those that were held out
        group, ours, theirs = fold.folds.findings["by"], split.test.groups, learnt.groups
    elif column := campaign.group_column:
        group, ours, theirs = "group", campaign.column(column, split.test), campaign.column(column, learnt)
    else:
        group, ours, theirs = campaign.group_kind, split.test.groups, learnt.groups
    return figures | {"group": group, "group_overlap": float(np.isin(ours, theirs).mean())}
