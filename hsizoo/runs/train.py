"""A whole run. `fit_folds` trains the models, and `score_fits` maps with the one to keep and gathers the result."""

import logging
import platform
import time
from collections.abc import Callable, Mapping, Sequence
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
from hsizoo.engine.predictor import Predictor, Watch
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


@dataclass(frozen=True)
class Fits:
    """What the training part of a run leaves. For one split without a refit, that is just the fit to keep."""

    kept: Fit
    refit: bool = False  # whether `kept` has learnt from every label, after the fits below were scored
    first_model: Method | None = None  # that of the first fold
    outcomes: Sequence[Outcome] = ()  # one for each fold


def train(
    make_model: Callable[[], Method],
    data: SceneDataModule,
    options: Mapping[str, Any] = MappingProxyType({}),
    *,
    patience: int | None = None,
    refit: bool = False,
    whole_map: bool = True,
) -> Run | None:
    """`options` are the Trainer's. The other processes of a parallel fit get None."""
    fits = fit_folds(make_model, data, options, patience=patience, refit=refit)
    if fits is None:
        return None
    return score_fits(fits, data, whole_map=whole_map, progress=options.get("enable_progress_bar", True))


def fit_folds(
    make_model: Callable[[], Method],
    data: SceneDataModule,
    options: Mapping[str, Any],
    *,
    patience: int | None = None,
    refit: bool = False,
    resume_stem: Path | None = None,
) -> Fits | None:
    """Fit each fold, and then every label if `refit` or the split rule asks for it.

    A killed run goes on from the files that it left under names that start with `resume_stem`.
    """
    splits, labelled = data.folds.splits, data.folds.labelled

    def file(ending: str) -> Path | None:
        return resume_stem and resume_stem.with_name(resume_stem.name + ending)

    if not (refit or data.rule.refits) or len(labelled) <= len(data.split.train):
        only = fit(make_model, data.with_split(splits[0]), options, patience=patience, resume=file(".ckpt"))
        return Fits(only) if only.leads else None

    outcomes, epochs, first_model = [], [], None
    for number, split in enumerate(splits):
        fold, stem = data.with_split(split), f".fold{number + 1}"
        done = file(stem + ".npz")
        if done and done.exists():
            log.warning("Fold %d of %d is finished already.", number + 1, len(splits))
            outcomes.append(Outcome.load(done, _scored_samples(fold)))
            epochs.append(outcomes[-1].facts["epochs"])
            continue
        if len(splits) > 1 and options.get("enable_progress_bar", True):
            log.warning("Fold %d of %d", number + 1, len(splits))
        scored = fit(make_model, fold, options, patience=patience, resume=file(stem + ".ckpt"))
        epochs.append(scored.epochs)
        if number == 0:
            first_model = scored.model
        if scored.leads:
            logits = Predictor(scored.model).outputs_at(data.cubes, _scored_samples(fold))
            outcomes.append(_outcome(scored, fold, number, logits))
        if scored.leads and done and len(splits) > 1:
            if number == 0:
                save(scored.model, done.with_suffix(".safetensors"))
            outcomes[-1].save(done)

    again = {**options, "max_epochs": median_high(epochs)} if patience else options
    kept = fit(make_model, data.with_split(Split.all_training(labelled)), again, resume=file(".refit.ckpt"))
    if not kept.leads:
        return None
    return Fits(kept, True, first_model or load(str(file(".fold1.safetensors")), kept.model.device), outcomes)


def score_fits(
    fits: Fits, data: SceneDataModule, *, whole_map: bool = True, progress: bool = False, watch: Watch | None = None
) -> Run:
    """Map with the model to keep, calibrate it, and gather the result."""
    model, labelled = fits.kept.model, data.folds.labelled

    # Without a refit, the map gives the logits of the test pixels too.
    started = time.perf_counter()
    asked = labelled[:0] if fits.refit else _scored_samples(data)
    logits, maps = Predictor(model, progress=progress).map_images(
        data.cubes, asked if whole_map else asked + labelled, everywhere=whole_map, watch=watch
    )
    mapping = time.perf_counter() - started
    outcomes = fits.outcomes or [_outcome(fits.kept, data, 0, logits[: len(asked)])]

    test, val, rest = _parts(outcomes, data.folds.splits)
    calibration = calibrate(test, val, by_folds=data.rule.refits)
    model.info.temperature = calibration["temperature"]
    mapped = max(sum(int(np.count_nonzero(index >= 0)) for index in maps), 1)
    fitting = sum(each.facts["seconds"] for each in outcomes)
    seconds = {"fit": fitting, "predict": mapping, "per_sample": mapping / mapped}
    result = {
        "format": RESULT_FORMAT,
        "method": model.name,
        **pooled_scores(data, test, val, [each.facts["leakage"] for each in outcomes]),
        "calibration": calibration,
        "seconds": seconds | ({"refit": fits.kept.seconds} if fits.refit else {}),
        **_of_scored_fit(fits, data, outcomes, test, val, rest),
        **_of_saved_model(fits, data),
        **_provenance(data, model.device),
    }
    others = rival_maps(model, data.cubes, maps) if labelled.located else {}
    return Run(model, data, maps, others, test, val, fits.first_model or model, result)


def _of_scored_fit(
    fits: Fits, data: SceneDataModule, outcomes: Sequence[Outcome], test: HeldOut, val: HeldOut, rest: HeldOut
) -> dict[str, Any]:
    """One split's figures describe the fit that was scored. Several folds have no such fit, so the last stands in."""
    if len(outcomes) == 1:
        model, epochs, its_data = fits.first_model or fits.kept.model, outcomes[0].facts["epochs"], data
    else:
        model, epochs = fits.kept.model, fits.kept.epochs
        its_data = data.with_split(Split.all_training(data.folds.labelled))
    rivals = outcomes[0].facts["rival_seconds"]
    rival_seconds = {kind: sum(each.facts["rival_seconds"][kind] for each in outcomes) for kind in rivals}
    return {
        **comparisons(model, its_data, test, rest, rival_seconds),
        "parameters": model.count_parameters(),
        "macs": count_macs(model, data.cubes, data.folds.labelled),
        "epochs": epochs,
        "loop": model.loop and model.loop._asdict(),
        "curves": model.history,
        "pixels": {"train": len(its_data.split.train), "val": len(val), "test": len(test)},
        "train_per_class": np.bincount(its_data.split.train.targets, minlength=data.classes).tolist(),
    }


def _of_saved_model(fits: Fits, data: SceneDataModule) -> dict[str, Any]:
    model = fits.kept.model
    learnt = data.folds.labelled if fits.refit else data.split.train
    return {
        "model_choices": model.choices(),
        "init_from": model.info.origin,
        "refit": fits.refit,
        "scores_belong_to": _owner(len(data.folds.splits), fits.refit),
        "saved_model": {"pixels": len(learnt), "parameters": model.count_parameters(), "epochs": fits.kept.epochs},
    }


def _provenance(data: SceneDataModule, device: torch.device) -> dict[str, Any]:
    """What is needed to repeat the run, or to tell it from another."""
    libraries = {name: version(name) for name in ("torch", "lightning", "numpy")}
    found = {
        "scene": _scene(data),
        "dropped": {"without_data": len(data.campaign.samples) - len(data.prepared.labels_with_data)},
        "split_hash": data.folds.digest,
        "device": _device_name(device),
        "versions": {"hsizoo": __version__, "python": platform.python_version(), **libraries},
    }
    if colours := data.legend.colours:
        found["class_colours"] = {str(id_): list(map(int, colour)) for id_, colour in colours.items()}
    return found


def examine(model: Method, data: SceneDataModule, samples: Samples) -> Columns:
    """The novelty of a fold's test and validation `samples`, which must be found while its model exists."""
    if not len(samples) or model.novelty is None:
        return {"novelty": np.zeros(len(samples), np.float32)}
    return {"novelty": model.novelty.of_samples(data.cubes, samples).float().cpu().numpy()}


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


def _parts(outcomes: Sequence[Outcome], splits: list[Split]) -> list[HeldOut]:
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
    scene = {"name": campaign.name, "shape": list(mapped.shape), "hash": data.prepared.sample.digest}
    if len(campaign.images) > 1:
        scene["images"] = [image.name for image in campaign.images]
    return scene | ({"choices": dict(campaign.choices)} if campaign.choices else {})


def _device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"{platform.machine()} CPU, {threads} {'threads' if threads > 1 else 'thread'}"
