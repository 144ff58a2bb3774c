import numpy as np
import pytest
import torch
from torch import nn

import hsizoo
from hsizoo.engine.compat import has_hooks
from hsizoo.layers.preprocess import Standardise
from hsizoo.models.patch import PatchMethod
from hsizoo.runs.macs import count_macs
from hsizoo.runs.train import train
from tests.zoo import BANDS, small_model, toy_scene

DATA = hsizoo.SceneDataModule(toy_scene(), hsizoo.RandomSplit(0.3))


def counted(model):
    model.prepare(DATA)
    return count_macs(model, DATA.cubes, DATA.split.train)


def test_products_convolutions_and_attention_count_and_work_on_the_weights_alone_does_not():
    class Counted(PatchMethod):
        def __init__(self):
            super().__init__(Standardise(BANDS), 3, 5)
            self.conv, self.head = nn.Conv2d(BANDS, 8, 3), nn.Linear(8, 3)

        def features(self, patches):
            tokens = self.conv(patches.movedim(3, 1)).flatten(2).mT.contiguous()[:, None]
            mixing = self.head.weight.T @ self.head.weight
            return nn.functional.scaled_dot_product_attention(tokens, tokens, tokens).mean((1, 2)) @ mixing

    assert counted(Counted()) == 9 * 8 * 9 * BANDS + 2 * 9 * 9 * 8 + 8 * 8 + 8 * 3


def test_a_drop_in_counts_as_the_layer_that_it_replaces_and_the_model_is_left_as_it_was():
    model = small_model("cnn3d")
    model.prepare(DATA)
    kinds, state, random = list(map(type, model.modules())), str(model.state_dict()), torch.get_rng_state()
    convolutions = 5 * 5 * (BANDS - 2) * 4 * 27 + 3 * 3 * (BANDS - 4) * 8 * 4 * 27
    assert count_macs(model, DATA.cubes, DATA.split.train) == convolutions + 8 * 128 + 128 * 64 + 64 * 3
    assert (list(map(type, model.modules())), str(model.state_dict())) == (kinds, state)
    assert torch.equal(torch.get_rng_state(), random)
    assert model.training
    assert not any(map(has_hooks, model.modules()))


@pytest.mark.parametrize(("name", "macs", "whole_map"), [("lda", 3 * BANDS, True), ("random_forest", None, False)])
def test_a_result_has_its_cost_and_its_training_counts(name, macs, whole_map):
    options = {"accelerator": "cpu", "enable_progress_bar": False}
    result = train(lambda: small_model(name), DATA, options, whole_map=whole_map).result
    assert result["macs"] == macs
    assert result["seconds"]["predict"] / result["seconds"]["per_sample"] == pytest.approx(132 if whole_map else 121)
    assert result["train_per_class"] == np.bincount(DATA.split.train.targets).tolist()
