"""Each device's form of the narrow convolutions, on the CPU."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from hsizoo.kernels.convolutions import CPU_FOLD, GPU_FOLD, banded_conv2d, folded_conv3d
from hsizoo.layers.convolutions import BandConv


def random(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def assert_same_with_gradients(actual, expected, inputs):
    direction = torch.randn_like(expected)
    assert_close(*((one, torch.autograd.grad(one, inputs, direction)) for one in (actual, expected)))


@pytest.mark.parametrize("fold", [CPU_FOLD, GPU_FOLD])
@pytest.mark.parametrize(("bands", "taps"), [(3, 3), (10, 3), (16, 3), (17, 3), (7, 7), (30, 7)])
def test_folding_the_bands_changes_nothing(fold, bands, taps):
    inputs = volumes, weight, bias = random((2, 4, 5, bands, 3), (4, 3, 3, 3, taps), (4,))
    expected = F.conv3d(volumes.movedim(4, 1), weight, bias).movedim(1, 4)
    assert_same_with_gradients(folded_conv3d(*inputs, fold), expected, inputs)


def test_a_lone_float32_volume_gives_the_same():
    inputs = volumes, weight, bias = [one.float() for one in random((1, 6, 5, 12, 1), (4, 1, 3, 3, 3), (4,))]
    expected = F.conv3d(volumes.movedim(4, 1), weight, bias).movedim(1, 4)
    assert_same_with_gradients(folded_conv3d(*inputs, CPU_FOLD), expected, inputs)


def test_the_banded_form_equals_the_convolution():
    (images,), conv = random((2, 4, 5, 11)), BandConv(4, taps=7).double()
    inputs = images, conv.weight, conv.bias
    assert_same_with_gradients(banded_conv2d(*inputs), conv(images), inputs)
