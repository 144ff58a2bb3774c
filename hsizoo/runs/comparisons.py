"""What a method or a split adds to a result: other classifiers' scores, a second scoring, and figures of its own."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from hsizoo.data.cube import Cube
from hsizoo.data.datamodule import SceneDataModule
from hsizoo.data.samples import Samples
from hsizoo.engine.method import Method
from hsizoo.evaluation.held_out import HeldOut
from hsizoo.evaluation.metrics import accuracy

RIVAL = "rival "  # the prefix of the held-out columns with other classifiers' predictions
MOST_RIVAL_PIXELS = 2**20  # which every benchmark scene of the D-Path-AE paper is under


@runtime_checkable
class Comparing(Protocol):
    """A method that has more to report than its own map."""

    def findings(self, data: SceneDataModule) -> dict[str, Any]:
        """Entries for the result, as plain values."""

    def rivals(self, cubes: Sequence[Cube], samples: Samples) -> dict[str, tuple[np.ndarray, float]]:
        """Each other classifier's predictions for the samples, and how many seconds longer its fit took."""


def the_rest(data: SceneDataModule) -> Samples:
    """If the rule scores them too, the labels that it puts in no set."""
    labelled, split = data.folds.labelled, data.split
    if not data.rule.scores_the_rest:
        return labelled[:0]
    return labelled[~labelled.near(split.train + split.val + split.test, 0)]


def rival_maps(model: Method, cubes: Sequence[Cube], maps: list[np.ndarray]) -> dict[str, np.ndarray]:
    """The other classifiers' maps, of the pixels in the model's own. A campaign or a large scene gets none."""
    if not isinstance(model, Comparing) or len(maps) > 1 or np.count_nonzero(maps[0] >= 0) > MOST_RIVAL_PIXELS:
        return {}
    rows, cols = np.nonzero(maps[0] >= 0)
    found = {}
    for kind, (predicted, _) in model.rivals(cubes, Samples.at(rows, cols, np.zeros_like(rows))).items():
        found[kind] = maps[0].copy()
        found[kind][rows, cols] = predicted
    return found


def comparisons(
    model: Method, data: SceneDataModule, test: HeldOut, rest: HeldOut, rival_seconds: dict[str, float]
) -> dict[str, Any]:
    """`model` was trained on `data`. `rival_seconds` are the times that the other classifiers' fits took."""

    def scores(part: HeldOut) -> dict[str, dict[str, Any]]:
        return {
            kind: accuracy(part.columns[RIVAL + kind], part.samples.targets, model.legend) for kind in rival_seconds
        }

    found = data.rule.findings(data.split)
    if isinstance(model, Comparing):
        found |= model.findings(data)
        found["variants"] = scores(test) if len(test) else {}
        for kind, own in found["variants"].items():
            own["fit_seconds"] = rival_seconds[kind]
            if test.folds.any():
                right = test.columns[RIVAL + kind] == test.samples.targets
                own["fold_oa"] = (np.bincount(test.folds, right) / np.bincount(test.folds)).tolist()
    if data.rule.scores_the_rest:
        others = HeldOut.joined([test, rest])
        found["outside_training"] = {
            "pixels": len(others),
            "metrics": accuracy(others.predicted, others.samples.targets, model.legend),
            "variants": scores(others),
        }
    return found
