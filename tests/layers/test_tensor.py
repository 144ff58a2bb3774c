import math

import numpy as np
import pytest
import tensorly
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hsizoo.layers import CP, HMD, TT
from hsizoo.layers.batch_norm import LastAxisNorm
from tests.reference import tensor as literal


@st.composite
def shapes_and_ranks(draw):
    shape = draw(st.tuples(*[st.integers(2, 9)] * 3))
    return shape, tuple(draw(st.integers(1, n - 1)) for n in shape)


def trained(layer):
    """Weights far from orthogonal, as after training."""
    torch.manual_seed(0)
    for weight in layer.double().parameters():
        torch.nn.init.normal_(weight, mean=0.2)
    return layer


def patches_for(layer):
    return torch.randn(3, *layer.shape, dtype=torch.float64, requires_grad=True)


def assert_same_with_gradients(actual, expected, inputs):
    assert_close(actual, expected, rtol=1e-10, atol=1e-10)
    direction = torch.randn_like(actual)
    assert_close(*(torch.autograd.grad(one, inputs, direction) for one in (actual, expected)), rtol=1e-9, atol=1e-9)


@given(shapes_and_ranks(), st.integers(0, 2))
def test_the_closed_form_equals_equations_10_to_17(sizes, level):
    layer = trained(HMD(*sizes, level))
    patches = patches_for(layer)
    assert layer(patches).shape == (3, layer.width)
    expected = literal.hmd_features(patches, *layer.supports, level)
    assert_same_with_gradients(layer(patches), expected, [patches, *layer.supports])
    assert_same_with_gradients(layer.penalty(), literal.ortho_penalty(*layer.supports), layer.supports)


@given(shapes_and_ranks())
def test_the_components_are_the_papers_and_sum_to_the_patch(sizes):
    layer = trained(HMD(*sizes))
    patches = patches_for(layer)
    components = layer.components(patches)
    assert list(components) == [(), (1,), (2,), (3,), (1, 2), (1, 3), (2, 3), (1, 2, 3)]
    assert_close(list(components.values())[:7], literal.hmd_components(patches, *layer.supports))
    assert_close(sum(layer.term(*item) for item in components.items()), patches)


def test_supports_start_scaled_orthogonal():
    assert HMD((11, 11, 200), 5).penalty() < 1e-4


@given(shapes_and_ranks())
def test_tucker_cp_and_tt_agree_with_tensorly(sizes):
    shape, ranks = sizes
    patch = np.random.default_rng(0).normal(size=shape)

    def features_and_factors(layer):
        features = trained(layer)(torch.from_numpy(patch)).detach().numpy()
        return features, [weight.detach().numpy() for weight in layer.parameters()]

    features, factors = features_and_factors(HMD(shape, ranks, level=0))
    core = tensorly.tenalg.multi_mode_dot(patch, factors, transpose=True)
    np.testing.assert_allclose(features, core.mean((0, 1)) / math.prod(shape))

    features, factors = features_and_factors(CP(shape, min(ranks)))
    detectors = [tensorly.cp_to_tensor((weights, factors)) for weights in np.eye(min(ranks))]
    np.testing.assert_allclose(features, [(patch * detector).mean() for detector in detectors])

    features, (g1, g2, g3) = features_and_factors(TT(shape, ranks))
    trains = [tensorly.tt_to_tensor([g1[None], g2, g3[..., [last]]]) for last in range(ranks[2])]
    np.testing.assert_allclose(features, [(patch * train).sum() for train in trains])


def test_filtering_an_image_equals_filtering_its_patches():
    torch.manual_seed(0)
    layer = HMD((3, 5, 7), rank=2)
    image, readout = torch.randn(9, 12, 7), torch.randn(6, layer.width)
    patches = image.unfold(0, 3, 1).unfold(1, 5, 1).movedim(2, -1)
    norm = trained(LastAxisNorm(7)).float().eval()
    expected = layer(norm(patches.contiguous())) @ readout.T
    assert_close(layer.over_images(image[None], norm, readout)[0], expected)


@pytest.mark.parametrize("layer", [HMD, CP, TT])
@pytest.mark.parametrize("rank", [0, 11, 2.5, "5", True, (2, 2), (2, 2, 200)])
def test_a_rank_that_does_not_fit_is_refused(layer, rank):
    with pytest.raises(ValueError, match=r"[Rr]ank"):
        layer((11, 11, 200), rank)


def test_cp_takes_one_rank():
    with pytest.raises(ValueError, match="share one rank"):
        CP((11, 11, 200), (2, 3, 4))
