import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from hsizoo.kernels import convolutions
from hsizoo.kernels.convolutions import FourierConv, fourier_conv2d
from tests.kernels.test_volume import assert_same_with_gradients, random


@pytest.mark.parametrize("taps", [3, 5, 7])
@pytest.mark.parametrize("side", [1, 2, 7, 8, 19])
@pytest.mark.parametrize("chunk", [100, 2**22])
def test_equals_the_direct_convolution(side, taps, chunk, monkeypatch):
    monkeypatch.setattr(convolutions, "CHUNK_VALUES", chunk)
    inputs = random((5, 3, side, side), (4, 3, taps, taps), (4,))
    assert_same_with_gradients(fourier_conv2d(*inputs), F.conv2d(*inputs, padding="same"), inputs)


def test_the_layer_saves_most_of_the_work_and_loses_no_precision():
    torch.manual_seed(0)
    conv, images = FourierConv(128, 32, 7), torch.rand(16, 128, 19, 19)
    with FlopCounterMode(display=False) as counter:
        maps = conv(images)
    assert counter.get_total_flops() < 2 * 16 * 19**2 * conv.weight.numel() / 5
    assert maps.is_contiguous(memory_format=torch.channels_last)
    exact = F.conv2d(images.double(), conv.weight.double(), conv.bias.double(), padding=3)
    assert_close(maps.double(), exact, rtol=0, atol=3e-6)


def test_the_layer_takes_oblong_images():
    conv, images = FourierConv(2, 3, 5), torch.rand(8, 2, 6, 9)
    assert_close(conv(images), F.conv2d(images, conv.weight, conv.bias, padding=2))
