"""A pass that patches share is taken where it gives the same, and only there."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from hsizoo.engine.fast import shared_pass
from hsizoo.engine.fast.shared_pass import TileScorer
from hsizoo.layers.tensor import HMD
from hsizoo.models.tensor import FilterNet
from tests.zoo import BANDS, fitted, small_model

SHARING = [
    *("hmd0", "hmd1", "hmd2", "tucker", "cp", "tt", "mean_spectrum", "cnn2d", "cnn3d"),
    *("spreadnet", "cacftnet", "hybridsn", "ssrn", "ssftt", "dbda"),
]
WANTED = torch.ones(5, 4, dtype=torch.bool)


def tile(model):
    torch.manual_seed(0)
    values = torch.randn(5 + 2 * model.margin, 4 + 2 * model.margin, model.preprocess.channels)
    return values, values.unfold(0, model.patch, 1).unfold(1, model.patch, 1).movedim(2, -1)[WANTED]


@pytest.mark.parametrize("embed", [False, True])
@pytest.mark.parametrize("name", SHARING)
@torch.no_grad()
def test_the_zoos_models_take_their_shared_pass(name, embed, monkeypatch):
    model = fitted(name) if name == "spreadnet" else small_model(name, mixed_precision=False).eval()
    verdicts, agree = [], shared_pass.agree
    monkeypatch.setattr(shared_pass, "agree", lambda *arguments: verdicts.append(agree(*arguments)) or verdicts[-1])
    values, patches = tile(model)
    expected = (model.features if embed else model)(patches)
    assert_close(TileScorer(model, embed=embed)(values, WANTED), expected, rtol=1e-3, atol=1e-3)
    assert verdicts == [True]


def edit_the_layers_source(model, monkeypatch):
    forward = HMD.forward
    monkeypatch.setattr(HMD, "forward", lambda *arguments: forward(*arguments).abs())


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("hmd2", edit_the_layers_source),
        ("hmd2", lambda model, _: model.head.add_module("2", nn.GELU())),
        ("hmd2", lambda model, _: setattr(model, "norm", nn.Identity())),
        ("hmd2", lambda model, _: setattr(model, "head", nn.Linear(model.extractor.width, 3))),
        ("hmd2", lambda model, _: setattr(model, "features", lambda patches: model.extractor(-patches))),
        ("hmd0", lambda model, _: setattr(model, "extractor", nn.Sequential(nn.Flatten(), nn.LazyLinear(5)))),
        ("cnn2d", lambda model, _: model.extractor.add_module("0", nn.Conv2d(BANDS, 8, 3, padding=1))),
        ("ssftt", lambda model, _: model.planes.append(nn.InstanceNorm2d(64))),
    ],
)
@torch.no_grad()
def test_a_map_follows_a_change_that_the_shared_pass_knows_nothing_of(name, change, monkeypatch):
    model = small_model(name, mixed_precision=False)
    change(model, monkeypatch)
    values, patches = tile(model.eval())
    assert_close(TileScorer(model)(values, WANTED), model(patches), rtol=1e-4, atol=1e-4)


@torch.no_grad()
def test_the_batch_is_halved_when_memory_runs_out():
    def small_card(model, inputs):
        if len(inputs[0]) > 5:
            raise torch.OutOfMemoryError

    model = small_model("hmd2").eval()
    values, patches = tile(model)
    expected = model(patches)
    model.register_forward_pre_hook(small_card)
    assert_close(TileScorer(model)(values, WANTED), expected)


@pytest.mark.parametrize(
    ("shortcut", "said"),
    [
        (lambda images: images[99], "failed (IndexError: index 99"),
        (lambda images: images[:, 6:, 6:, :3], "other outputs"),
    ],
)
@torch.no_grad()
def test_a_shared_pass_that_fails_or_is_wrong_is_reported_once(shortcut, said, monkeypatch, caplog):
    model = small_model("hmd2").eval()
    monkeypatch.setattr(FilterNet, "image_logits", lambda _, images: shortcut(images))
    (values, patches), score = tile(model), TileScorer(model)
    for _ in range(2):
        assert_close(score(values, WANTED), model(patches))
    assert len(caplog.messages) == 1
    assert said in caplog.text
