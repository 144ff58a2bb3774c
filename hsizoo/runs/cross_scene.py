"""A run that is scored on another scene than it learnt from, exactly as `evaluate` would score its saved model."""

import hashlib
import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hsizoo.data.campaign import Campaign
from hsizoo.data.datamodule import SceneDataModule
from hsizoo.data.labels import UNLABELLED
from hsizoo.data.splits.rules import AllSplit, Folds, Split
from hsizoo.engine.predictor import map_images
from hsizoo.engine.training_info import robust_sample, sensor_of, with_record
from hsizoo.errors import InputError, check_choice
from hsizoo.evaluation.calibration import reliability
from hsizoo.evaluation.held_out import HeldOut
from hsizoo.evaluation.metrics import accuracy
from hsizoo.io.benchmarks.catalog import CATALOG
from hsizoo.notices import silenced
from hsizoo.preprocessing.bands import InputSpec, Match, describe
from hsizoo.preprocessing.harmonise import image_digests
from hsizoo.preprocessing.nodata import screened
from hsizoo.preprocessing.radiometry import UNCHANGED
from hsizoo.recognition.labels import LabelFingerprints
from hsizoo.recognition.training import ParentScene, recognise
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
            check_choice("test.include_seen", self.include_seen, (True, False))
            if self.digest == _digest(data.campaign):
                raise InputError("It is the training scene. Choose another, or leave it out to be scored by split=.")
            with silenced(logging.getLogger(Evaluation.__module__)):
                class_positions(self.campaign.legend, data.campaign.legend)
            check_corrections(data.campaign.corrections, corrections_given(self.campaign), "test.")
            matches = self._matches(sensor_of(data, robust_sample(data), parent), data.clues.used)
            if not self.include_seen:
                every = data.folds.labelled
                learnt = data.with_split(Split(every, every[:0], every[:0])) if refit or data.rule.refits else data
                clues = LabelFingerprints(self.campaign, [each.cube for each in matches], data.clues.used)
                seen = recognise(with_record([], learnt), clues).pixels
                if seen is not None and self.campaign.samples.near(seen, 0).all():
                    raise InputError(
                        "All its labels lie on ground that trains the model. Test on other labels. To see only how "
                        "well the model carries over to another flight of the same fields, add include_seen=true."
                    )

    def score(self, trained: Run, *, whole_map: bool = True, progress: bool = False) -> Run:
        """The run with this scene's scores and maps, and with its own scene's scores under `training_scene`."""
        model = trained.model
        with self._explained():
            evaluation = Evaluation.of(
                model, self.campaign, scale=self.scale, match=self.match, include_seen=self.include_seen
            )
            cubes, started = evaluation.clues.cubes, time.perf_counter()
            logits, maps = map_images(
                model, cubes, evaluation.test, "images" if whole_map else "samples", progress=progress
            )
            mapping = time.perf_counter() - started
            scores = evaluation.result(logits)
        has_data = ~np.isnan(logits[:, 0])
        samples = evaluation.test[has_data]
        rivals = model.rivals(cubes, samples) if isinstance(model, Comparing) else {}

        assert model.sensor is not None
        matches = self._matches(model.sensor, model.preprocess.used.cpu().numpy())
        campaign = replace(evaluation.clues.campaign, samples=samples, legend=model.legend)
        data = SceneDataModule(campaign, AllSplit(), parent=ParentScene(matches, evaluation.clues, None))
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
            "calibration": result["calibration"] | reliability(test, {0: model.temperature}),
            "seconds": seconds | {"predict": mapping, "per_sample": mapping / mapped},
            "split_hash": _joined(trained.result["split_hash"], data.folds.digest),
        }
        others = rival_maps(model, cubes, maps) if samples.located else {}
        return Run(model, data, maps, others, test, test[:0], model, result)

    def _matches(self, sensor: InputSpec, used: np.ndarray) -> list[Match]:
        """Quietly, since the evaluation gives the same notices."""
        images = self.campaign.images
        with silenced(logging.getLogger(InputSpec.__module__)), silenced(logging.getLogger(screened.__module__)):
            return [sensor.find(image.cube, used, self.scale, self.match).lighter(len(images)) for image in images]

    def _scene(self, trained: Run, data: SceneDataModule) -> dict[str, Any]:
        source, images = trained.data.campaign, self.campaign.images
        first, second = _title(source), _title(self.campaign)
        scene = {
            "name": f"{first} to {'other ' if second == first else ''}{second}",
            "shape": list(data.cubes[0 if self.campaign.samples.located else -1].shape),
            "hash": _joined(trained.result["scene"]["hash"], source.labels_digest, self.digest),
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
        """Advice that names a setting of `evaluate` is made to name the test scene's."""
        try:
            yield
        except InputError as error:
            advice = re.sub(
                r"(?<![\w.])(?:data\.(?=names)|(?=(?:scale|include_seen|wavelengths)=))", "test.", str(error)
            )
            raise InputError(f"Cannot test on {self.campaign.name}. {advice}") from error


def _of_saved_model(trained: Run) -> dict[str, Any]:
    """The training run's result without its scores. After a refit, its figures become those of the second fit."""
    result, model, data = dict(trained.result), trained.model, trained.data
    saved, seconds = result["saved_model"], result["seconds"]
    learnt = data.folds.labelled if result["refit"] else data.split.train
    own = {key: result.pop(key) for key in OWN_SCORES if key in result}
    if isinstance(model, Comparing):
        result |= model.findings(data.with_split(Split(learnt, learnt[:0], learnt[:0])))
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
    return _joined(*image_digests(campaign).values(), campaign.labels_digest)


def _joined(*digests: str) -> str:
    return hashlib.sha256("".join(digests).encode()).hexdigest()
