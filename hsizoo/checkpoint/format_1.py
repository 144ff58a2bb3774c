"""Checkpoints of format 1. Only this package knows that they differ; `migrate.py` brings their weights up to date.

They know little of their training scene, and they learnt from files as those were read then: without declared scale
factors, without the gains and bad bands of sensors' sidecars, and with wavelengths in ångströms taken for nanometres.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hsizoo.data.cube import Cube
from hsizoo.data.labels import UNLABELLED
from hsizoo.data.samples import Samples
from hsizoo.data.splits.rules import CountSplit, RandomSplit, SpatialSplit, SplitRule
from hsizoo.engine.training_info import TrainingInfo
from hsizoo.errors import InputError, Setting
from hsizoo.layers.preprocess import PCA, MinMax, Standardise
from hsizoo.preprocessing.bands import AS_IT_IS, REVERSED, InputSpec, Match
from hsizoo.preprocessing.statistics import CubeSample, digest_of
from hsizoo.recognition.labels import LabelFingerprints
from hsizoo.recognition.training import LEARNT, TESTED, UNUSED, TrainingHashes, position_hashes, salt_of


def adopt(info: TrainingInfo, tables: dict[str, Tensor], preprocess: Standardise) -> TrainingInfo:
    """The info of a file of format 1, whose `tables` list the training pixels' rows, columns and classes by cube.

    Only hashes of them are kept, so that the model gives no labels away if it is saved again.
    """
    if not all(_lists_pixels(table, len(info.legend)) for table in tables.values()):
        raise InputError("Its list of training pixels is damaged.")
    hashes = []
    for digest, table in tables.items():
        salt, pixels = salt_of(digest), Samples.at(*table.long().numpy())
        positions = np.unique(position_hashes(salt, digest, pixels, with_cube=True))
        hashes.append(TrainingHashes(salt, positions, len(pixels), by_position=True))
    summary = dict(info.summary)
    if isinstance(summary.get("scene"), dict):  # its digest is the key to the hashes of the positions
        summary["scene"] = {key: value for key, value in summary["scene"].items() if key != "hash"}
    spec = replace(info.input_spec, usual=_usual(preprocess))
    return with_format_1_rules(replace(info, input_spec=spec, hashes=hashes, summary=summary))


def with_format_1_rules(info: TrainingInfo) -> TrainingInfo:
    """For a model that comes from format 1, also if it has been saved again or fine-tuned since."""
    hashes, rule = list(info.hashes), _split_rule(info.summary)
    if rule and hashes and not hashes[-1].splits:
        hashes[-1] = Format1Hashes(**vars(hashes[-1]), rule=rule)
    return replace(info, input_spec=Format1InputSpec(**vars(info.input_spec), hashes=hashes), hashes=hashes)


@dataclass(frozen=True, eq=False, kw_only=True)
class Format1Hashes(TrainingHashes):
    """Format 1 did not keep which pixels were tested, so its split is drawn again."""

    rule: SplitRule

    def complete_roles(self, fingerprints: LabelFingerprints, learnt: np.ndarray, roles: np.ndarray) -> np.ndarray:
        if not learnt.any():
            return roles
        try:
            split = self.rule(fingerprints.campaign)
        except InputError:
            return roles
        samples, has_data = fingerprints.campaign.samples, fingerprints.codes.any(1)
        if (samples.among(split.train + split.val) != learnt)[has_data].any():
            return roles
        return np.select([learnt, samples.among(split.test)], [LEARNT, TESTED], UNUSED)


@dataclass(frozen=True, eq=False, kw_only=True)
class Format1InputSpec(InputSpec):
    """Reads a cube as it was read then, where that suits the model better."""

    hashes: Sequence[TrainingHashes]

    def match(self, cube: Cube, used: np.ndarray, scale: float | None = None, match: bool = True) -> Cube:
        if scale is None and not self.training_cubes and (own := self._as_own_scene(cube, used)):
            return own
        return super().match(cube, used, scale, match)

    def find(
        self,
        cube: Cube,
        used: np.ndarray,
        scale: float | None = None,
        match: bool = True,
        *,
        any_land_cover: bool = False,
    ) -> Match:
        found = super().find(cube, used, scale, match, any_land_cover=any_land_cover)
        spectra = found.spectra[:, used]
        is_unchecked = match and len(spectra) and not (any_land_cover or self.radiometry)
        if is_unchecked and self.usual is not None and not self.training_cube_of(spectra):
            _check_usual(spectra, self.usual[:, used], has_unit=scale is not None)
        return found

    def in_bands(self, cube: Cube, used: np.ndarray, scale: float | None = None) -> Match:
        readings = earlier_readings(self._in_learnt_wavelengths(cube), used)
        if len(readings) > 1:
            factor = scale if isinstance(scale, int | float) and scale > 0 else 1  # any other is refused below
            # Rounded, so that today's reading wins a tie.
            readings.sort(key=lambda each: round(self._unit_error(CubeSample.of(each, quick=True), factor), 1))
        return super().in_bands(readings[0], used, scale)

    def _as_own_scene(self, cube: Cube, used: np.ndarray) -> Cube | None:
        """If this is the cube that the model learnt from, the cube just as it was read then, fill and all."""
        cube = self._in_learnt_wavelengths(cube)
        digest = digest_of(cube)
        if cube.bands != len(used) or not any(each.knows(digest) for each in self.hashes):
            return None
        # The digest is of the stored numbers alone, which another header may scale or order differently.
        if cube.wavelengths and self.wavelengths and not np.allclose(cube.wavelengths, self.wavelengths):
            return None
        readings = earlier_readings(_with_used_bands(cube, used), used)
        errors = {reading: self._unit_error(CubeSample.of(reading)) for reading in readings}
        best = min(errors, key=errors.__getitem__)
        return best if errors[best] < 0.01 else None

    def _in_learnt_wavelengths(self, cube: Cube) -> Cube:
        if cube.wavelengths and self.wavelengths:
            ratio = np.mean(self.wavelengths) / np.mean(cube.wavelengths)
            if round(math.log10(ratio)) == 1:
                return replace(cube, wavelengths=tuple(10 * centre for centre in cube.wavelengths))
        return cube

    def _unit_error(self, sample: CubeSample, factor: float = 1) -> float:
        return abs(math.log(factor * sample.magnitude / self.magnitude)) if sample.magnitude else math.inf


def earlier_readings(cube: Cube, used: np.ndarray) -> list[Cube]:
    """The cube as it is read today, without its declared scale factor, and as the bare numbers that its file stores."""
    if cube.packing is None:
        return [cube]
    packings: list[tuple[Any, Any] | None] = [None]
    if cube.scale_factor != 1:
        gain, offset = (np.multiply(part, cube.scale_factor) for part in cube.packing)
        if not np.allclose(gain, 1) or np.any(offset):
            packings.insert(0, (gain, offset))
    # Where an ENVI header gives the scale factor, its bad bands were heeded then too. Those of a sidecar were not.
    is_scaled_envi = cube.scale_factor != 1 and any(file.suffix.lower() == ".hdr" for file in cube.files)
    then = cube if is_scaled_envi else _with_used_bands(cube, used)
    return [cube, *(replace(then, packing=packing) for packing in packings)]


def _with_used_bands(cube: Cube, used: np.ndarray) -> Cube:
    """The cube without the flags on those bad bands that the model has learnt from."""
    if cube.bands != len(used):
        return cube
    return replace(cube, bad_bands=tuple(band for band in cube.bad_bands if not used[band]))


def _check_usual(spectra: np.ndarray, usual: np.ndarray, has_unit: bool) -> None:
    """The check for a model that knows only the range of each band."""
    low, high = usual
    middle, typical = (low + high) / 2, spectra.mean(0)
    shares = (np.abs(spectra - middle) > high - low).mean(1)
    if len(middle) >= 8 and np.ptp(typical) and np.ptp(middle):
        forward, backward = np.corrcoef([middle, typical, typical[::-1]])[0, 1:]
        if backward > 0.9 and 1 - forward > max(5 * (1 - backward), 0.2):
            raise InputError(*REVERSED)
    if (shares > 0.1).mean() > 0.95 and not has_unit:
        raise InputError(
            "Nearly all of the input's pixels lie far outside the range of the training scene, and this checkpoint "
            "knows too little of that scene to correct them. Give the factor between the two as ",
            Setting("scale"),
            f"=, or train the model again. {AS_IT_IS}",
        )


def _split_rule(training: dict[str, Any]) -> SplitRule | None:
    """The rule that the file says it was trained with, if that needs no other files."""
    rules = {rule.__name__: rule for rule in (RandomSplit, CountSplit, SpatialSplit)}
    try:
        settings = dict(training["split"])
        return rules[settings.pop("rule")](**settings)
    except (KeyError, TypeError, ValueError):
        return None


def _lists_pixels(table: Tensor, classes: int) -> bool:
    """A pixel of a class that fine-tuning has dropped is UNLABELLED."""
    places, targets = table[:2], table[2]
    return table.dtype == torch.int32 and bool(((places >= 0) & (targets >= UNLABELLED) & (targets < classes)).all())


def _usual(preprocess: Standardise) -> np.ndarray:
    """The range of most of each band's values, as far as the preprocessing tells it."""
    shift, width = preprocess.shift, preprocess.scale.reciprocal().nan_to_num(posinf=0)
    if isinstance(preprocess, MinMax):
        return torch.stack([shift, shift + width]).numpy()
    if isinstance(preprocess, PCA):
        # Whitening axes are divided by their standard deviations. What the other components held is unknown.
        lengths = preprocess.axes.square().sum(0)
        explained = (preprocess.axes / lengths).nan_to_num(0).norm(dim=1)
        width = explained + shift.abs() / 100 if preprocess.whiten else shift.abs() / 2
    return torch.stack([shift - 2 * width, shift + 2 * width]).numpy()
