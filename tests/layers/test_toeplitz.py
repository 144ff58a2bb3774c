import pytest
import torch
import torch.nn.functional as F

from hsizoo.layers.convolutions import Toeplitz


@pytest.mark.parametrize(("taps", "length", "padding"), [(3, 8, 0), (5, 8, 2), (7, 2, 3)])
def test_the_matrices_convolve(taps, length, padding):
    torch.manual_seed(0)
    kernels, vector = torch.randn(4, taps), torch.randn(length)
    expected = F.conv1d(vector[None], kernels[:, None], padding=padding)
    torch.testing.assert_close(Toeplitz(taps, length, padding)(kernels) @ vector, expected)
