"""A campaign whose cubes are ready for a model, and all that is worked out from them whatever the split."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from hsizoo.data.campaign import Campaign
from hsizoo.data.pixels import cached_near_labels, has_data
from hsizoo.data.samples import Samples
from hsizoo.errors import InputError
from hsizoo.preprocessing.bands import Match
from hsizoo.preprocessing.harmonise import harmonise
from hsizoo.preprocessing.statistics import MAX_VALUES, CubeSample, pool
from hsizoo.recognition.labels import LabelFingerprints


class PreparedCampaign:
    """`matches` hold the campaign's cubes without fill, in common bands and in one radiometry.

    `used` flags the bands that a trained model reads. For a new model, they are those that vary.
    """

    def __init__(self, campaign: Campaign, matches: Sequence[Match], used: np.ndarray | None = None) -> None:
        self.campaign, self.matches, self._used = campaign, matches, used
        self.cubes = cached_near_labels([each.cube for each in matches], campaign.samples, campaign.cache)

    @classmethod
    def of(cls, campaign: Campaign, match: bool = True) -> Self:
        """For a new model. It is cached, so the jobs of a sweep prepare their scene once."""
        sample_bytes = 4 * min(sum(math.prod(image.cube.shape) for image in campaign.images), MAX_VALUES)
        return campaign.cache.get((campaign, match), lambda: cls(campaign, harmonise(campaign, match)), sample_bytes)

    @cached_property
    def sample(self) -> CubeSample:
        """Pixels from all of the labelled images, no more than one large image would give."""
        images = self.campaign.labelled_images
        sample = pool(map(self._sample_of, images), len(images))
        if not sample.used.any():
            raise InputError(f"The cube of {self.campaign.name} is empty: every band is constant or nodata.")
        return sample

    def _sample_of(self, image: int) -> CubeSample:
        self.campaign.image_digest(image)  # which is cached now, while the image's file is open
        sample = CubeSample.of(self.cubes[image])
        return sample if self.campaign.samples.located else replace(sample, neighbours=sample.neighbours[:, :0])

    @property
    def used(self) -> np.ndarray:
        return self.sample.used if self._used is None else self._used

    @cached_property
    def fingerprints(self) -> LabelFingerprints:
        return LabelFingerprints(self.campaign, self.cubes, self.used)

    @cached_property
    def labels_with_data(self) -> Samples:
        return self.campaign.samples[has_data(self.cubes, self.campaign.samples, self.used)]

    def with_data(self, samples: Samples) -> Samples:
        """Those of the samples that hold data. Only pixels beyond the labels, as masks may give, need to be read."""
        kept = samples.among(self.labels_with_data)
        unknown = np.flatnonzero(~kept)
        unknown = unknown[~samples[unknown].among(self.campaign.samples)]
        kept[unknown] = has_data(self.cubes, samples[unknown], self.used)
        return samples[kept]
