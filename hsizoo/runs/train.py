"""A whole run: fit and score each fold, fit again on every label if need be, and map."""

import logging
import platform
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median_high
from types import MappingProxyType
from typing import Any

import numpy as np
import torch

from hsizoo import __version__
from hsizoo.checkpoint.weights import load, save
from hsizoo.data.datamodule import SceneDataModule
from hsizoo.data.samples import Samples
from hsizoo.data.splits.rules import Split
from hsizoo.engine.method import Method
from hsizoo.engine.predictor import Watch, map_images, outputs_at
from hsizoo.evaluation.calibration import calibrate
from hsizoo.evaluation.held_out import Columns, HeldOut, Outcome, pooled_scores
from hsizoo.evaluation.leakage import fold_leakage
from hsizoo.runs import RESULT_FORMAT
from hsizoo.runs.comparisons import RIVAL, Comparing, comparisons, rival_maps, the_rest
from hsizoo.runs.fit import Fit, fit
from hsizoo.runs.macs import count_macs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    model: Method  # the one to keep
    data: SceneDataModule
    maps: list[np.ndarray]  # that model's, one for each image, as legend positions
    rival_maps: dict[str, np.ndarray]  # of a reducer's other classifiers, by their names
    held_out: HeldOut  # the test samples of all folds
    validation: HeldOut
    first_model: Method  # the one that scored `data.split.test`, which is `held_out[held_out.folds == 0]`
    result: dict[str, Any]


def train(
    make_model: Callable[[], Method],
    data: SceneDataModule,
    options: Mapping[str, Any] = MappingProxyType({}),
    *,
    patience: int | None = None,
    refit: bool = False,
    whole_map: bool = True,
    resume_stem: Path | None = None,
    watch: Watch | None = None,
) -> Run | None:
    """`options` are the Trainer's. The other processes of a parallel fit get None.

    A killed run goes on from the files that it left under names that start with `resume_stem`.
    """
    splits, labelled = data.folds.splits, data.folds.labelled
    refit = (refit or data.rule.refits) and len(labelled) > len(data.split.train)
    progress = options.get("enable_progress_bar", True)

    def file(ending: str) -> Path | None:
        return resume_stem and resume_stem.with_name(resume_stem.name + ending)

    outcomes, epochs, first_model = [], [], None
    for number, split in enumerate(splits):
        fold, stem = data.with_split(split), f".fold{number + 1}" if len(splits) > 1 else ""
        done, weights = (file(stem + ".npz"), file(stem + ".safetensors")) if stem else (None, None)
        if done and done.exists():
            log.warning("Fold %d of %d is finished already.", number + 1, len(splits))
            outcomes.append(Outcome.load(done, _scored_samples(fold)))
            epochs.append(outcomes[-1].facts["epochs"])
            continue
        if stem and progress:
            log.warning("Fold %d of %d", number + 1, len(splits))
        scored = fit(make_model, fold, options, patience=patience, resume=file(stem + ".ckpt"))
        epochs.append(scored.epochs)
        first_model = first_model if number else scored.model
        if scored.leads and refit:  # or else the map gives the logits too
            outcomes.append(_outcome(scored, fold, number, outputs_at(scored.model, data.cubes, _scored_samples(fold))))
            if done and weights:
                if not number:
                    save(scored.model, weights)
                outcomes[-1].save(done)

    if refit:
        everything = data.with_split(Split(labelled, labelled[:0], labelled[:0]))
        again = {**options, "max_epochs": median_high(epochs)} if patience else options
        kept = fit(make_model, everything, again, resume=file(".refit.ckpt"))
    else:
        everything, kept = data, scored
    if not kept.leads:
        return None

    started = time.perf_counter()
    asked = labelled[:0] if refit else _scored_samples(data)
    pixels = asked if whole_map else asked + labelled
    logits, maps = map_images(
        kept.model, data.cubes, pixels, "images" if whole_map else "samples", progress=progress, watch=watch
    )
    mapping = time.perf_counter() - started
    outcomes = outcomes or [_outcome(kept, data, 0, logits[: len(asked)])]
    if first_model is None:
        first_model = load(str(file(".fold1.safetensors")), kept.model.device)

    test, val, rest = _parts(outcomes, splits)
    # One split's figures describe the fit that was scored. Several folds have no such fit.
    described, its_data = (scored, data) if len(splits) == 1 else (kept, everything)
    model, rivals = described.model, outcomes[0].facts["rival_seconds"]
    rival_seconds = {kind: sum(each.facts["rival_seconds"][kind] for each in outcomes) for kind in rivals}
    mapped = max(sum(int(np.count_nonzero(index >= 0)) for index in maps), 1)
    fitting = sum(each.facts["seconds"] for each in outcomes)
    seconds = {"fit": fitting, "predict": mapping, "per_sample": mapping / mapped}
    calibration = calibrate(test, val, by_folds=data.rule.refits)
    kept.model.temperature = calibration["temperature"]
    result = {
        "format": RESULT_FORMAT,
        "method": model.name,
        **pooled_scores(data, test, val, [each.facts["leakage"] for each in outcomes]),
        "calibration": calibration,
        "model_choices": kept.model.choices(),
        "init_from": model.origin,
        **comparisons(model, its_data, test, rest, rival_seconds),
        "refit": refit,
        "scores_belong_to": _owner(len(splits), refit),
        "parameters": model.count_parameters(),
        "macs": count_macs(model, data.cubes, labelled),
        "seconds": seconds | ({"refit": kept.seconds} if refit else {}),
        "epochs": described.epochs,
        "pixels": {"train": len(its_data.split.train), "val": len(val), "test": len(test)},
        "train_per_class": np.bincount(its_data.split.train.targets, minlength=data.classes).tolist(),
        "dropped": {"without_data": data.labels_without_data},
        "saved_model": {
            "pixels": len(everything.split.train),
            "parameters": kept.model.count_parameters(),
            "epochs": kept.epochs,
        },
        "scene": _scene(data),
        "split_hash": data.folds.digest,
        "curves": model.history,
        "device": _device_name(model.device),
        "versions": {"hsizoo": __version__, "python": platform.python_version()}
        | {name: version(name) for name in ("torch", "lightning", "numpy")},
    }
    if colours := data.campaign.legend.colours:
        result["class_colours"] = {str(id_): list(map(int, colour)) for id_, colour in colours.items()}
    others = rival_maps(kept.model, data.cubes, maps) if labelled.located else {}
    return Run(kept.model, data, maps, others, test, val, first_model, result)


def _scored_samples(fold: SceneDataModule) -> Samples:
    return Samples.joined([fold.split.test, fold.split.val, the_rest(fold)])


def _outcome(scored: Fit, fold: SceneDataModule, number: int, logits: np.ndarray) -> Outcome:
    model, samples = scored.model, _scored_samples(fold)
    rivals = model.rivals(fold.cubes, samples) if isinstance(model, Comparing) and len(fold.split.test) else {}
    columns = {"logits": logits, "fold": np.full(len(samples), number), **examine(model, fold, samples)}
    columns |= {RIVAL + kind: predicted for kind, (predicted, _) in rivals.items()}
    facts = {
        "epochs": scored.epochs,
        "seconds": scored.seconds,
        "rival_seconds": {kind: scored.seconds + longer for kind, (_, longer) in rivals.items()},
        "leakage": fold_leakage(fold, model.margin),
    }
    return Outcome(HeldOut(samples, columns), facts)


def _parts(outcomes: list[Outcome], splits: list[Split]) -> list[HeldOut]:
    """The test samples of all folds, their validation samples, and the rest."""
    parts = []
    for outcome, split in zip(outcomes, splits, strict=True):
        first, second = len(split.test), len(split.test) + len(split.val)
        parts.append([outcome.held_out[:first], outcome.held_out[first:second], outcome.held_out[second:]])
    return [HeldOut.joined(each) for each in zip(*parts, strict=True)]


def _owner(folds: int, refit: bool) -> str:
    if not refit:
        return "the saved model"
    return f"the {'first fit' if folds == 1 else 'fits of the folds'}, not the saved model"


def _scene(data: SceneDataModule) -> dict[str, Any]:
    campaign = data.campaign
    mapped = data.cubes[0 if campaign.samples.located else -1]
    scene = {"name": campaign.name, "shape": list(mapped.shape), "hash": data.cube_sample.digest}
    if len(campaign.images) > 1:
        scene["images"] = [image.name for image in campaign.images]
    return scene | ({"choices": dict(campaign.choices)} if campaign.choices else {})


def _device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"{platform.machine()} CPU, {threads} thread{'s' * (threads > 1)}"


def examine(model: Method, data: SceneDataModule, samples: Samples) -> Columns:
    """Whatever else is wanted of a fold's model at its test and validation `samples`, while that model exists."""
    if not len(samples) or model.novelty is None:
        return {"novelty": np.zeros(len(samples), np.float32)}
    return {"novelty": model.novelty.of_samples(data.cubes, samples).float().cpu().numpy()}
