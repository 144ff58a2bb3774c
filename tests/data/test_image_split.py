import numpy as np
import pytest

from hsizoo import Campaign, InputError
from hsizoo.data.splits.rules import ImageSplit
from tests.zoo import toy_scene


@pytest.fixture(scope="module")
def campaign():
    return Campaign.of([toy_scene(seed=seed) for seed in range(6)])


@pytest.mark.parametrize(("train_on", "side"), [("rest", "test"), ("one", "train")])
def test_successive_seeds_take_each_image_once(campaign, train_on, side):
    splits = [ImageSplit(3, train_on, seed=seed)(campaign) for seed in (3, 4, 5)]
    assert not any(np.isin(split.test.images, split.train.images).any() for split in splits)
    taken = [np.unique(getattr(split, side).images) for split in splits]
    assert sorted(np.stack(taken).flat) == list(range(6))


def test_too_few_images_are_refused(campaign):
    with pytest.raises(InputError, match="there are 6"):
        ImageSplit(7)(campaign)
