"""A trained model, scored on labels that it has not learnt from."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hsizoo.data.campaign import Campaign, Scenes
from hsizoo.data.cube import Cube
from hsizoo.data.labels import UNLABELLED, Legend
from hsizoo.data.pixels import report_dropped
from hsizoo.data.samples import Samples
from hsizoo.data.splits.folds import FoldSplit
from hsizoo.data.splits.rules import AllSplit, SplitRule
from hsizoo.engine.compat import uncompiled
from hsizoo.engine.method import Method
from hsizoo.engine.predictor import Predictor
from hsizoo.errors import InputError, Setting, check_choice
from hsizoo.evaluation.leakage import leakage
from hsizoo.evaluation.metrics import accuracy
from hsizoo.recognition.labels import LabelFingerprints
from hsizoo.recognition.training import TESTED, UNKNOWN, recognise
from hsizoo.runs.matching import matched
from hsizoo.text import printable

log = logging.getLogger(__name__)


def evaluate(
    model: Method,
    scene: Scenes,
    split: SplitRule | None = None,
    *,
    scale: float | None = None,
    match: bool = True,
    include_seen: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """The `metrics` and `leakage` of the scene's labels, or of the test pixels of `split`.

    Labels that the model has learnt from are left out unless `include_seen` is set, and so is the gap that its split
    kept around them. On the labels that it was trained with, and without a `split`, its own split is repeated.
    """
    evaluation = Evaluation.of(uncompiled(model), Campaign.of(scene), split, scale, match, include_seen)
    return evaluation.result(
        Predictor(evaluation.model, progress=progress).outputs_at(evaluation.cubes, evaluation.test)
    )


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The labels that may score a model. All its samples have the model's classes as their targets."""

    model: Method
    campaign: Campaign  # with its cubes in the model's bands and radiometry
    test: Samples
    seen: Samples | None  # what the model has learnt from
    facts: dict[str, Any]  # the part of the result that needs no predictions

    @classmethod
    def of(
        cls,
        model: Method,
        campaign: Campaign,
        split: SplitRule | None = None,
        scale: float | None = None,
        match: bool = True,
        include_seen: bool = False,
    ) -> Self:
        check_choice(Setting("include_seen"), include_seen, (True, False))
        if model.margin and not campaign.samples.located:
            raise InputError(
                f"This {model.name} looks at a pixel's neighbours, but {campaign.name} is a list of spectra without "
                "positions. Score it on a cube."
            )
        positions = np.append(class_positions(campaign.legend, model.legend), UNLABELLED)
        campaign, _ = matched(model, campaign, scale, match)
        cubes, used = [image.cube for image in campaign.images], model.preprocess.used.cpu().numpy()
        fingerprints = LabelFingerprints(campaign, cubes, used)
        known, labelled = (
            recognise(model.info.hashes, fingerprints, max(model.info.gap, model.margin)),
            campaign.samples,
        )

        def in_model_classes(samples: Samples) -> Samples:
            return replace(samples, targets=positions[samples.targets])

        is_own_split = not split and not include_seen and bool((known.roles == TESTED).any())
        test = split(campaign).test if split and not isinstance(split, AllSplit | FoldSplit) else labelled
        test = in_model_classes(test)
        scored = test.targets != UNLABELLED
        candidates, unknown = int(scored.sum()), int((~scored).sum())
        seen = known.pixels
        if seen is not None and not include_seen:
            may_score = ~test.near(seen, model.info.gap)
            if is_own_split:
                # Where the model's own split is known, exactly its test pixels score. Other images keep the gap.
                may_score = np.where(known.roles == UNKNOWN, may_score, known.roles == TESTED)
            scored &= may_score
        facts = {
            "method": model.name,
            "scene": {"name": campaign.name, "trained_on": seen is not None, "recognised_by": sorted(known.evidence)},
            "own_split": is_own_split,
            "includes_seen": include_seen and seen is not None,
            "pixels": {"left_out": candidates - int(scored.sum())},
            "dropped": {"unknown_class": unknown},
        }
        return cls(model, campaign, test[scored], None if seen is None else in_model_classes(seen), facts)

    @property
    def cubes(self) -> list[Cube]:
        return [image.cube for image in self.campaign.images]

    def result(self, logits: np.ndarray) -> dict[str, Any]:
        """`logits` are the model's at `test`, and NaN where the cubes have no data."""
        model, campaign, facts = self.model, self.campaign, self.facts
        has_data = ~np.isnan(logits[:, 0])
        test, predicted = self.test[has_data], logits[has_data].argmax(1)
        report_dropped(self.test, test, model.legend)
        if facts["pixels"]["left_out"] and not len(test):
            raise InputError(
                f"The model was trained on all of these labels of {campaign.name}, on this cube or on another of the "
                "same location, so they cannot score it. Evaluate it on other labels. To see only how well it carries "
                "over to another flight of the same fields, add ",
                Setting("include_seen"),
                "=true.",
            )
        if not len(test):
            raise InputError(f"{campaign.name} has no test pixel that holds data and one of the model's classes.")
        figures = None
        if self.seen is not None:
            seen = _with_targets(self.seen, model, self.cubes)
            if figures := leakage(seen, test, model.margin):
                shared = np.isin(test.groups, seen.groups)
                figures |= {"group": campaign.group_kind, "group_overlap": float(shared.mean())}
        return facts | {
            "pixels": {"test": len(test)} | facts["pixels"],
            "dropped": {"without_data": int((~has_data).sum())} | facts["dropped"],
            "metrics": accuracy(predicted, test.targets, model.legend),
            "leakage": figures,
        }


def _with_targets(seen: Samples, model: Method, cubes: Sequence[Cube]) -> Samples:
    """A checkpoint holds no labels. Where a training pixel has none now, the model's own class stands in."""
    targets, blank = seen.targets.copy(), seen.targets == UNLABELLED
    if blank.any():
        targets[blank] = Predictor(model).outputs_at(cubes, seen[blank]).argmax(1)
    return replace(seen, targets=targets)


def class_positions(theirs: Legend, ours: Legend) -> np.ndarray:
    """For each class of the labels its position among the model's, or UNLABELLED."""
    positions = theirs.positions_in(ours)
    unknown = printable(", ".join(np.compress(positions == UNLABELLED, theirs.names)))
    if (positions == UNLABELLED).all() and not theirs.has_own_ids and not ours.is_named:
        raise InputError(
            f"The labels name their classes ({unknown}), but the model has only ids ({', '.join(map(str, ours.ids))})."
            " Pair them, as in '",
            Setting("data.names"),
            f"={{{ours.ids[0]}:{printable(theirs.names[0])},...}}'.",
        )
    if (positions == UNLABELLED).all():
        raise InputError(
            f"The labels' classes ({unknown}) are not the model's ({printable(', '.join(ours.names))}). "
            "If they are, under other names, give ",
            Setting("data.names"),
            ".",
        )
    if ours.is_named and not theirs.given_names and list(ours.names) == sorted(ours.names, key=str.casefold):
        pairs = ", ".join(f"{id_} {name}" for id_, name in zip(ours.ids, ours.names, strict=True))
        log.warning("The labels name no classes, so their ids are taken to be the model's: %s.", printable(pairs))
    if unknown:
        log.warning("Not scored, since the model does not have these classes: %s.", unknown)
    return positions
