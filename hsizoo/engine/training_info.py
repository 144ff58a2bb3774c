"""What a model knows of the data that it was trained on, besides its weights."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from hsizoo.data.datamodule import SceneDataModule
from hsizoo.data.labels import Legend
from hsizoo.data.prepared import PreparedCampaign
from hsizoo.errors import InputError
from hsizoo.evaluation.novelty import Novelty
from hsizoo.preprocessing.bands import InputSpec
from hsizoo.preprocessing.radiometry import UNCHANGED, Radiometry
from hsizoo.preprocessing.statistics import CubeSample
from hsizoo.recognition.cubes import CubeChecksums
from hsizoo.recognition.spectra import checksums_of
from hsizoo.recognition.training import TrainingHashes, recognise


@dataclass(eq=False)
class TrainingInfo:
    """A model's `info`. Every kind of checkpoint holds all of it, as `checkpoint/training_info.py` packs it."""

    legend: Legend
    input_spec: InputSpec  # the bands and the radiometry that it expects
    hashes: list[TrainingHashes]  # of the pixels that it has learnt from, one for each fit
    gap: int = 0  # how far its split kept the test pixels from those
    corrections: tuple[str, ...] = ()  # the references and the mask that its input needs
    of_specimens: bool = False  # whether it has learnt one class for each whole image
    origin: str | None = None  # the SHA-256 of the checkpoint that it was fine-tuned from
    temperature: float = 1.0  # that calibrates its logits
    novelty: Novelty | None = None  # read it as `model.novelty`, which fits it at the first use
    summary: dict[str, Any] = field(default_factory=dict)  # its run's scene, split and scores, without any local path

    @classmethod
    def of(cls, data: SceneDataModule, sample: CubeSample, earlier: "TrainingInfo | None") -> Self:
        """For a model that is about to learn from `data`. One that is trained further has an `earlier` info."""
        new = TrainingHashes.of(data.prepared.fingerprints, data.split)
        others = [old for old in earlier.hashes if not np.array_equal(old.hashes, new.hashes)] if earlier else []
        return cls(
            legend=data.legend,
            input_spec=input_spec_of(data.prepared, sample, earlier.input_spec if earlier else None),
            hashes=[*others, new],
            gap=getattr(data.rule, "gap", 0),
            corrections=data.campaign.corrections,
            of_specimens=data.campaign.group_kind == "specimen",
            origin=earlier.origin if earlier else None,
        )

    def check_unseen(self, data: SceneDataModule, name: str) -> None:
        """Refuse data on which the model would mix up its classes, or be scored on what it has learnt."""
        advice = "Use hsizoo.fine_tuning or hsizoo.evaluate."
        if self.legend != data.legend:
            raise InputError(f"This {name} was trained on other classes than {data.campaign.name}'s. {advice}")
        seen = recognise(self.hashes, data.prepared.fingerprints).pixels
        if seen is not None and data.split.test.near(seen, 0).any():
            raise InputError(f"This {name} has learnt from some of the split's test pixels. {advice}")


def input_spec_of(prepared: PreparedCampaign, sample: CubeSample, earlier: InputSpec | None) -> InputSpec:
    """A model that is trained further keeps its bands and unit, and from then on expects the new scene's land cover."""
    used, spec = prepared.used, earlier or InputSpec(prepared.cubes[0].wavelengths, sample.magnitude)
    cubes = _checksums(prepared)
    cubes += [old for old in spec.training_cubes if not np.array_equal(old.checksums, cubes[0].checksums)]
    if not prepared.campaign.samples.located and len(prepared.matches) > 1:
        # A library has too few spectra to show what its sensor's cubes look like.
        radiometry = Radiometry.fit(np.concatenate([each.spectra[:, used] for each in prepared.matches[1:]]))
    elif (sample.used == used).all():
        radiometry = sample.radiometry
    else:
        radiometry = Radiometry.fit(sample.spectra[:, used])
    radiometry = radiometry.with_labelled_clusters(prepared.fingerprints.examples) if radiometry else spec.radiometry
    return replace(spec, usual=sample.usual, radiometry=radiometry, training_cubes=cubes)


def _checksums(prepared: PreparedCampaign) -> list[CubeChecksums]:
    """Of each cube's quick sample. A single small cube gives them from all its pixels, so small crops are known."""
    matches, sample, used = prepared.matches, prepared.sample, prepared.used
    if (
        len(matches) == 1
        and sample.whole
        and (sample.used == used).all()
        and (matches[0].correction == UNCHANGED).all()
    ):
        return [CubeChecksums(sample.checksums, UNCHANGED)]
    return [CubeChecksums(checksums_of(each.spectra[:, used]), each.correction) for each in matches]
