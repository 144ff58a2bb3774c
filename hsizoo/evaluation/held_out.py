"""What each fold's model made of the pixels that it had not learnt from, and the scores of all folds together."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from hsizoo.data.campaign import Campaign
from hsizoo.data.datamodule import SceneDataModule
from hsizoo.data.samples import Samples
from hsizoo.evaluation.leakage import SHARES, Leakage
from hsizoo.evaluation.metrics import accuracy, accuracy_interval
from hsizoo.io.write.atomic import staged
from hsizoo.io.write.tables import verdict

Columns = dict[str, np.ndarray]  # by name, arrays with a row for each sample


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Samples, each with the outputs of a model that had not learnt from it."""

    samples: Samples
    columns: Columns  # "logits", "fold", and those of `examine`

    @property
    def logits(self) -> np.ndarray:
        return self.columns["logits"]

    @property
    def probabilities(self) -> np.ndarray:
        odds = np.exp(self.logits - self.logits.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    @property
    def predicted(self) -> np.ndarray:
        """Positions in the legend."""
        return self.logits.argmax(1)

    @property
    def folds(self) -> np.ndarray:
        """Counted from 0."""
        return self.columns["fold"]

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, which: Any) -> Self:
        return type(self)(self.samples[which], {name: values[which] for name, values in self.columns.items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        return cls(Samples.joined([part.samples for part in parts]), columns)


@dataclass(frozen=True, eq=False)
class Outcome:
    """All that a run keeps of one fold."""

    held_out: HeldOut  # its test samples, then its validation samples, then any others that its rule scores
    facts: dict[str, Any]  # as plain values

    def save(self, path: Path) -> None:
        arrays: Any = self.held_out.columns | {"facts": np.array(json.dumps(self.facts))}
        with staged(path) as partial:
            np.savez(partial, **arrays)

    @classmethod
    def load(cls, path: Path, samples: Samples) -> Self:
        with np.load(path) as file:
            arrays = dict(file)
        facts = json.loads(str(arrays.pop("facts")))
        return cls(HeldOut(samples, arrays), facts)


def pooled_scores(data: SceneDataModule, test: HeldOut, val: HeldOut, leakages: list[Leakage]) -> dict[str, Any]:
    """A result's `metrics`, `validation` and `leakage` and, where they apply, its `folds` and `specimens`."""

    def score(part: HeldOut) -> dict[str, Any] | None:
        return accuracy(part.predicted, part.samples.targets, data.campaign.legend) if len(part) else None

    metrics, sizes = score(test), [len(split.test) for split in data.folds.splits]
    pooled = leakages[0]
    if pooled and len(leakages) > 1:
        known = [each for each in leakages if each]
        pooled = pooled | {key: float(np.average([each[key] for each in known], weights=sizes)) for key in SHARES}
    found: dict[str, Any] = {"metrics": metrics, "validation": score(val), "leakage": pooled}
    if findings := data.folds.findings:
        found["folds"] = dict(findings)
    if metrics and "count" in findings:
        right = test.predicted == test.samples.targets
        metrics["oa_interval"] = accuracy_interval(right, test.samples.groups)
        found["folds"] |= {
            "count": len(sizes),
            "groups": len(np.unique(test.samples.groups)),
            "oa": (np.bincount(test.folds, right) / sizes).tolist(),
            "train_pixels": [len(split.train) for split in data.folds.splits],
            "test_pixels": sizes,
        }
    if metrics and data.campaign.group_kind == "specimen":
        votes, truths = specimen_votes(data.campaign, test)
        hits = sum(verdict(data.campaign.legend, own)[0] == truths[name] for name, own in votes.items())
        found["specimens"] = {"scored": len(votes), "right": hits}
    return found


def specimen_votes(campaign: Campaign, test: HeldOut) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """By name, how many of each specimen's held-out pixels each class got, and its true class."""
    votes, truths, predicted = {}, {}, test.predicted
    for image, members in test.samples.by_image():
        name = campaign.images[image].name
        votes[name] = np.bincount(predicted[members], minlength=len(campaign.legend))
        truths[name] = campaign.legend.names[test.samples.targets[members[0]]]
    return votes, truths
