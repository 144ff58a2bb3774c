"""What a model takes from its data besides the labels: a sample to fit its scaling, its sensor, and its record."""

from dataclasses import replace

import numpy as np

from hsizoo.data.datamodule import SceneDataModule
from hsizoo.data.pixels import spectra_at
from hsizoo.preprocessing.bands import InputSpec
from hsizoo.preprocessing.radiometry import UNCHANGED, Radiometry
from hsizoo.preprocessing.statistics import CubeSample
from hsizoo.recognition.spectra import CubeChecksums, checksums_of
from hsizoo.recognition.training import TrainingHashes

TYPICAL_PIXELS = 64  # of each class


def robust_sample(data: SceneDataModule) -> CubeSample:
    """The data's sample, less the outliers that resemble no class's training pixels."""

    def typical() -> np.ndarray:
        train = data.split.train
        classes = (np.flatnonzero(train.targets == target) for target in np.unique(train.targets))
        few = train[np.concatenate([own[:: len(own) // TYPICAL_PIXELS + 1] for own in classes])]
        spectra = spectra_at(data.cubes, few)
        # The lower median, which one wild pixel in a class of two does not move.
        return np.array(
            [np.quantile(spectra[few.targets == each], 0.5, 0, method="lower") for each in np.unique(few.targets)]
        )

    return data.cube_sample.without_outliers(typical)


def sensor_of(data: SceneDataModule, sample: CubeSample, earlier: InputSpec | None) -> InputSpec:
    """A model that is trained further keeps its bands and unit, and from then on expects the new scene's ground."""
    used, sensor = data.clues.used, earlier or InputSpec(data.cubes[0].wavelengths, sample.magnitude)
    anchors = [CubeChecksums(checksums_of(each.spectra[:, used]), each.correction) for each in data.matches]
    whole = data.cube_sample
    if len(anchors) == 1 and whole.whole and (whole.used == used).all() and (anchors[0].correction == UNCHANGED).all():
        anchors = [CubeChecksums(whole.checksums, UNCHANGED)]
    anchors += [old for old in sensor.anchors if not np.array_equal(old.checksums, anchors[0].checksums)]
    if not data.campaign.samples.located and len(data.matches) > 1:
        # A library has too few spectra to show what its sensor's cubes look like.
        radiometry = Radiometry.fit(np.concatenate([each.spectra[:, used] for each in data.matches[1:]]))
    else:
        radiometry = sample.radiometry if (sample.used == used).all() else Radiometry.fit(sample.spectra[:, used])
    radiometry = radiometry.with_labelled_clusters(data.clues.examples) if radiometry else sensor.radiometry
    return replace(sensor, usual=sample.usual, radiometry=radiometry, anchors=anchors)


def with_record(seen: list[TrainingHashes], data: SceneDataModule) -> list[TrainingHashes]:
    """`seen`, and last the record of the data's split."""
    new = TrainingHashes.of(data.clues, data.split, data.digests)
    return [*(old for old in seen if not np.array_equal(old.hashes, new.hashes)), new]
