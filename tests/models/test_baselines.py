"""The published networks against their published sizes and their literal forms."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import hsizoo
from hsizoo.engine.fast.shared_pass import shared_pass
from hsizoo.errors import InputError
from hsizoo.kernels.drop_ins import use_drop_ins
from tests.reference.baselines import LITERAL
from tests.zoo import small_model

STEMS = ["cacftnet", "hybridsn", "ssrn", "ssftt", "dbda"]


def stirred(name, bands=36, dtype=torch.float64, **settings):
    """A small model without dropout, whose weights are off the zeros and ones that would hide a layer."""
    torch.manual_seed(0)
    model = small_model(name, bands, **({"mixed_precision": False} | settings)).to(dtype)
    for weight in model.parameters():
        weight.data += torch.randn_like(weight) * (0.2 if weight.ndim < 2 else 0.02)
    for layer in model.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0.0
    return model


def batch(model, count=4):
    shape = count, model.patch, model.patch, model.preprocess.channels
    return torch.randn(shape, dtype=model.dtype), torch.arange(count) % model.classes


def gradients(loss, model):
    return dict(zip(dict(model.named_parameters()), torch.autograd.grad(loss, list(model.parameters())), strict=True))


@pytest.mark.parametrize(
    ("name", "bands", "settings", "count"),
    [
        ("lite_hcnet", 200, {}, 3_124),
        ("lite_hcnet", 200, {"components": 16}, 3_404),
        ("lssan", 200, {}, 39_968),
        ("lssan", 200, {"components": 15}, 39_560),
        ("simpoolformer", 200, {}, 859_192),
        ("simpoolformer", 200, {"patch": 9, "token": 3, "components": 16}, 811_460),
        ("cacftnet", 200, {}, 1_858_108),
        ("cacftnet", 16, {}, 88_764),
        ("hybridsn", 200, {}, 5_122_176),
        ("ssrn", 200, {}, 364_168),
        ("spectralformer", 200, {}, 355_577),
        ("spectralformer", 200, {"patch": 1}, 346_361),
        ("ssftt", 200, {}, 153_224),
        ("dbda", 200, {}, 382_328),
        ("s2mamba", 200, {}, 118_632),
    ],
)
def test_parameter_counts_are_the_published_ones(name, bands, settings, count):
    assert hsizoo.create_model(name, bands, 16, **settings).count_parameters()["total"] == count


@pytest.mark.parametrize(
    ("name", "bands", "settings"),
    [
        *((name, 36, {}) for name in LITERAL),
        ("lite_hcnet", 5, {"patch": 3, "components": 1}),
        ("lssan", 5, {"patch": 3, "components": 1}),
        ("simpoolformer", 36, {"patch": 9, "token": 3}),
        ("cacftnet", 8, {"patch": 3}),
        ("hybridsn", 13, {"patch": 9, "components": 13}),
        ("ssrn", 7, {"patch": 3}),
        ("spectralformer", 3, {"patch": 1}),
        ("ssftt", 3, {"patch": 5, "components": 3}),
        ("dbda", 7, {"patch": 1}),
        ("s2mamba", 2, {"patch": 3, "width": 2}),
    ],
)
def test_gradients_statistics_and_scores_equal_the_literal_ones(name, bands, settings):
    use_drop_ins(model := stirred(name, bands, **settings))
    literal = LITERAL[name](copy.deepcopy(model))
    patches, targets = batch(model)
    expected = gradients(literal.loss(patches, targets), literal.model)
    assert_close(gradients(model.loss(patches, targets)[0], model), expected)
    for key, buffer in model.named_buffers():
        if "running" in key:
            assert_close(buffer, literal.model.get_buffer(key))
    assert_close(model.eval()(patches), literal.eval()(patches))


@pytest.mark.parametrize("name", LITERAL)
def test_bfloat16_stays_close_to_float32(name):
    model = stirred(name, dtype=torch.float32)
    patches, targets = batch(model, 8)
    exact = gradients(model.loss(patches, targets)[0], model)
    with torch.autocast("cpu", torch.bfloat16):
        loss = model.loss(patches, targets)[0]
    rough = gradients(loss, model)
    exact, rough = (torch.cat([one.flatten() for one in side.values()]) for side in (exact, rough))
    assert torch.cosine_similarity(exact, rough, 0) > 0.95


class Capturable(TorchDispatchMode):
    """Refuses what a CUDA graph cannot hold: a value read back, a shape set by values, a tensor made on the host."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags), op
        assert op is not torch.ops.aten.lift_fresh.default
        return op(*args, **kwargs or {})


@pytest.mark.parametrize("name", LITERAL)
def test_the_loss_can_be_captured_and_reaches_every_weight(name):
    model = small_model(name)
    patches, targets = batch(model)
    with Capturable():
        model.loss(patches, targets)[0].backward()
    assert all(weight.grad is not None for weight in model.parameters())


@pytest.mark.parametrize("name", STEMS)
@torch.no_grad()
def test_a_stem_shared_in_strips_gives_each_patchs_own_outputs(name):
    model = stirred(name).eval()
    model.strip_pixels, model.scoring_batch = 20, 7
    wanted = (torch.arange(19 * 3) % 2 == 0).view(19, 3)
    values = torch.randn(19 + 2 * model.margin, 3 + 2 * model.margin, model.preprocess.channels).double()
    patches = values.unfold(0, model.patch, 1).unfold(1, model.patch, 1).movedim(2, -1)[wanted]
    for embed, network in ((False, model), (True, model.features)):
        assert_close(shared_pass(model, embed)(model, values, wanted, embed), network(patches))


def test_an_even_simpoolformer_patch_leaves_out_the_last_row_and_column():
    model = stirred("simpoolformer", patch=8, token=4)
    patches = batch(model)[0].requires_grad_()
    model(patches).sum().backward()
    read = patches.grad.abs().sum((0, 3)) > 0
    assert read.shape == (9, 9)
    assert read[:8, :8].all()
    assert read.sum() == 64


def test_simpoolformer_scales_each_pixel_by_its_own_range():
    scale = hsizoo.create_model("simpoolformer", 4, 2, components=3).preprocess
    spectra = torch.tensor([[1.0, 5, 2, 9], [0, 0, 0, 0], [torch.nan, 1, 2, 3]])
    expected = torch.tensor([[0, 1, 0.25], [0, 0, 0], [torch.nan] * 3])
    assert_close(scale(spectra), expected, equal_nan=True)


def test_s2mambas_gate_drops_a_small_share_and_in_training_whole_patches():
    gate = small_model("s2mamba", width=2).gate
    nn.init.zeros_(gate.score[-1].weight)
    gate.score[-1].bias.data = torch.tensor([0.95, 0.05]).log()
    spatial, spectral = torch.rand(2, 50, 3, 3, 2) + 1
    assert_close(gate.eval()(spatial, spectral), 0.95 * spatial)
    factors = (gate.train()(spatial, spectral) / spatial).flatten(1)
    assert_close(factors, (factors[:, :1] > 0).expand_as(factors) * 0.95 / 0.6)
    assert 0 < factors[:, 0].count_nonzero() < 50


def test_s2mambas_rate_falls_by_a_hundredth_each_epoch():
    recipe = small_model("s2mamba").recipe
    assert [recipe.lr_factor(7, epochs) for epochs in (20, 400, 2000)] == [0.99**7] * 3


def test_simpoolformer_can_whiten_instead():
    whiten = hsizoo.create_model("simpoolformer", 4, 2, components=3, whiten=True).preprocess
    spectra = torch.rand(50, 4, generator=torch.Generator().manual_seed(0)) * 100
    whiten.fit(spectra, torch.ones(4, dtype=torch.bool))
    assert_close(whiten(spectra).T.cov(), torch.eye(3))


@pytest.mark.parametrize(
    ("name", "bands", "settings", "message"),
    [
        ("lite_hcnet", 36, {"patch": 1}, "model.patch must be a whole number at least 3"),
        ("lite_hcnet", 10, {}, "1 to 10 components of 10 bands, not 15"),
        ("lssan", 36, {"patch": 8}, "must be odd"),
        ("lssan", 36, {"components": 2.5}, "model.components must be a whole number"),
        ("simpoolformer", 36, {"patch": 9}, "multiple of model.token, but they are 9 and 4"),
        ("simpoolformer", 36, {"token": 0}, "model.token must be a whole number at least 1"),
        ("cacftnet", 36, {"patch": 1}, "at least 3 and at most 31"),
        ("cacftnet", 1, {}, "number of bands must be a number at least 2"),
        ("hybridsn", 36, {"patch": 7}, "model.patch must be a whole number at least 9"),
        ("hybridsn", 36, {"components": 12}, "model.components must be a whole number at least 13"),
        ("ssrn", 6, {}, "number of bands must be a number at least 7"),
        ("ssftt", 36, {"patch": 3}, "model.patch must be a whole number at least 5"),
        ("dbda", 36, {"patch": 33}, "at most 31"),
        ("s2mamba", 36, {"patch": 1}, "at least 3 and at most 31"),
        ("s2mamba", 36, {"dropout": 1}, "model.dropout must be"),
    ],
)
def test_bad_settings_are_named(name, bands, settings, message):
    with pytest.raises(InputError, match=message):
        hsizoo.create_model(name, bands, 3, **settings)


@pytest.mark.parametrize("name", ["lite_hcnet", "lssan", "simpoolformer"])
def test_hooked_layers_are_called_one_by_one_with_the_same_result(name):
    model = stirred(name)
    patches, targets = batch(model)
    fused = gradients(model.loss(patches, targets)[0], model)
    for layer in model.modules():
        layer.register_forward_hook(lambda *_: None)
    assert_close(gradients(model.loss(patches, targets)[0], model), fused)
