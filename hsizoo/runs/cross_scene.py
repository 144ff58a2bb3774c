"""A run that is scored on another scene than it learnt from, exactly as `evaluate` would score its saved model."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hsizoo.data.campaign import Campaign
from hsizoo.data.datamodule import SceneDataModule
from hsizoo.data.labels import UNLABELLED
from hsizoo.data.prepared import PreparedCampaign
from hsizoo.data.splits.rules import AllSplit, Folds, Split
from hsizoo.engine.predictor import Predictor
from hsizoo.engine.training_info import input_spec_of
from hsizoo.errors import InputError, Setting, check_choice, settings_under
from hsizoo.evaluation.calibration import reliability
from hsizoo.evaluation.held_out import HeldOut
from hsizoo.evaluation.metrics import accuracy
from hsizoo.hashing import digest
from hsizoo.io.benchmarks.catalog import CATALOG
from hsizoo.notices import disabled_warnings
from hsizoo.preprocessing.bands import InputSpec, Match, describe
from hsizoo.preprocessing.radiometry import UNCHANGED
from hsizoo.recognition.labels import LabelFingerprints
from hsizoo.recognition.training import TrainingHashes, recognise
from hsizoo.runs.comparisons import Comparing, rival_maps
from hsizoo.runs.evaluate import Evaluation, class_positions
from hsizoo.runs.macs import count_macs
from hsizoo.runs.matching import check_corrections, corrections_given
from hsizoo.runs.train import Run, examine

# What a result says of the training scene's own test pixels. It moves into `training_scene`.
OWN_SCORES = "scene", "metrics", "pixels", "leakage", "folds", "specimens", "outside_training", "variants"


@dataclass(frozen=True, eq=False)
class OtherScene:
    """Training is given neither its labels nor its spectra. The other settings are those of `evaluate`."""

    campaign: Campaign
    scale: float | None = None
    match: bool = True
    include_seen: bool = False

    @property
    def digest(self) -> str:
        """Of its cubes' values and its labels."""
        return _digest(self.campaign)

    def check(self, data: SceneDataModule, parent: InputSpec | None = None, *, refit: bool = False) -> None:
        """Refuse, before any training, a scene that a model of `data` could not be scored on."""
        with self._explained():
            check_choice(Setting("include_seen"), self.include_seen, (True, False))
            if self.digest == _digest(data.campaign):
                raise InputError("It is the training scene. Choose another, or leave it out to be scored by split=.")
            with disabled_warnings():  # the evaluation will give them
                class_positions(self.campaign.legend, data.legend)
            check_corrections(data.campaign.corrections, corrections_given(self.campaign))
            spec = input_spec_of(data.prepared, data.sample_without_outliers(), parent)
            matches = self._matches(spec, data.prepared.used)
            if self.include_seen:
                return
            split = Split.all_training(data.folds.labelled) if refit or data.rule.refits else data.split
            fingerprints = LabelFingerprints(self.campaign, [each.cube for each in matches], data.prepared.used)
            seen = recognise([TrainingHashes.of(data.prepared.fingerprints, split)], fingerprints).pixels
            if seen is not None and self.campaign.samples.near(seen, 0).all():
                raise InputError(
                    "All its labels lie at locations that train the model. Test on other labels. To see only how "
                    "well the model carries over to another flight of the same fields, add test.include_seen=true."
                )

    def score(self, trained: Run, *, whole_map: bool = True, progress: bool = False) -> Run:
        """The run with this scene's scores and maps, and with its own scene's scores under `training_scene`."""
        model = trained.model
        with self._explained():
            evaluation = Evaluation.of(
                model, self.campaign, scale=self.scale, match=self.match, include_seen=self.include_seen
            )
            cubes, started = evaluation.cubes, time.perf_counter()
            logits, maps = Predictor(model, progress=progress).map_images(cubes, evaluation.test, everywhere=whole_map)
            mapping = time.perf_counter() - started
            scores = evaluation.result(logits)
        has_data = ~np.isnan(logits[:, 0])
        samples = evaluation.test[has_data]
        rivals = model.rivals(cubes, samples) if isinstance(model, Comparing) else {}

        used = model.preprocess.used.cpu().numpy()
        matches = self._matches(model.info.input_spec, used)
        campaign = replace(evaluation.campaign, samples=samples, legend=model.legend)
        data = SceneDataModule.for_trained_model(PreparedCampaign(campaign, matches, used), AllSplit())
        data.folds = Folds([Split(samples[:0], samples[:0], samples)], samples)
        columns = {"logits": logits[has_data], "fold": np.zeros(len(samples), int), **examine(model, data, samples)}
        test = HeldOut(samples, columns)

        result = _of_saved_model(trained)
        seconds = result["seconds"]
        if isinstance(model, Comparing):
            result["variants"] = {
                kind: accuracy(predicted, samples.targets, model.legend) | {"fit_seconds": seconds["fit"] + longer}
                for kind, (predicted, longer) in rivals.items()
            }
        mapped = max(sum(int(np.count_nonzero(index >= 0)) for index in maps), 1)
        result |= {key: scores[key] for key in ("metrics", "leakage", "dropped", "own_split", "includes_seen")}
        result |= {
            "scene": self._scene(trained, data),
            "cross_scene": self._terms(trained, matches),
            "pixels": result["pixels"] | scores["pixels"],
            "calibration": result["calibration"] | reliability(test, {0: model.info.temperature}),
            "seconds": seconds | {"predict": mapping, "per_sample": mapping / mapped},
            "split_hash": digest([trained.result["split_hash"], data.folds.digest]),
        }
        others = rival_maps(model, cubes, maps) if samples.located else {}
        return Run(model, data, maps, others, test, test[:0], model, result)

    def _matches(self, spec: InputSpec, used: np.ndarray) -> list[Match]:
        """Quietly, since the evaluation gives the same notices."""
        images = self.campaign.images
        with disabled_warnings():
            return [spec.find(image.cube, used, self.scale, self.match).lighter(len(images)) for image in images]

    def _scene(self, trained: Run, data: SceneDataModule) -> dict[str, Any]:
        source, images = trained.data.campaign, self.campaign.images
        first, second = _title(source), _title(self.campaign)
        scene = {
            "name": f"{first} to {'other ' if second == first else ''}{second}",
            "shape": list(data.cubes[0 if self.campaign.samples.located else -1].shape),
            "hash": digest([trained.result["scene"]["hash"], source.labels_digest, self.digest]),
        }
        return scene | ({"images": [image.name for image in images]} if len(images) > 1 else {})

    def _terms(self, trained: Run, matches: list[Match]) -> dict[str, Any]:
        """What was left unscored, and what use was made of this scene's spectra."""
        legend, images = self.campaign.legend, self.campaign.images
        sizes = np.bincount(self.campaign.samples.targets, minlength=len(legend))
        unknown = np.flatnonzero(legend.positions_in(trained.model.legend) == UNLABELLED)
        return {
            "train": trained.data.campaign.name,
            "test": self.campaign.name,
            "unknown_classes": {legend.names[position]: int(sizes[position]) for position in unknown},
            "test_spectra_used_in": {"preprocessing": False, "matching": self.match},
            "multiplied_by": {
                image.name: describe(found.correction)
                for image, found in zip(images, matches, strict=True)
                if (found.correction != UNCHANGED).any()
            },
        }

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with settings_under("test"):
                yield
        except InputError as error:
            raise InputError(f"Cannot test on {self.campaign.name}. ", error) from error


def _of_saved_model(trained: Run) -> dict[str, Any]:
    """The training run's result without its scores. After a refit, its figures become those of the second fit."""
    result, model, data = dict(trained.result), trained.model, trained.data
    saved, seconds = result["saved_model"], result["seconds"]
    learnt = data.folds.labelled if result["refit"] else data.split.train
    own = {key: result.pop(key) for key in OWN_SCORES if key in result}
    if isinstance(model, Comparing):
        result |= model.findings(data.with_split(Split.all_training(learnt)))
    return result | {
        "training_scene": own | {"scores_belong_to": result["scores_belong_to"]},
        "refit": False,
        "scores_belong_to": "the saved model",
        "parameters": saved["parameters"],
        "macs": count_macs(model, data.cubes, learnt) if result["refit"] else result["macs"],
        "epochs": saved["epochs"],
        "curves": model.history,
        "pixels": own["pixels"] | {"train": len(learnt)},
        "train_per_class": np.bincount(learnt.targets, minlength=model.classes).tolist(),
        "seconds": {"fit": seconds.get("refit", seconds["fit"])},
    }


def _title(campaign: Campaign) -> str:
    return CATALOG[campaign.name].title if campaign.name in CATALOG else campaign.name


def _digest(campaign: Campaign) -> str:
    return digest([*map(campaign.image_digest, campaign.labelled_images), campaign.labels_digest])
