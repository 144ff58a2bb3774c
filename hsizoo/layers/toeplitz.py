"""Convolutions along a short axis, written as matrices."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.layers.volume import CPU_FOLD, folded_conv3d


class Toeplitz(nn.Module):
    """Kernels (..., taps) -> the matrices (..., outputs, length) that convolve a vector with them."""

    places: Tensor

    def __init__(self, taps: int, length: int, padding: int = 0) -> None:
        super().__init__()
        self.length = length
        tap = torch.arange(length) + padding - torch.arange(length + 2 * padding - taps + 1)[:, None]
        self.register_buffer("places", (tap.flatten() == torch.arange(taps)[:, None]).float(), persistent=False)

    def forward(self, kernels: Tensor) -> Tensor:
        return (kernels @ self.places).unflatten(-1, (-1, self.length))


class BandConv(nn.Conv3d):
    """An unpadded (taps, 3, 3) convolution of a one-channel volume with few bands.

    (n, rows, cols, bands) -> (n, rows - 2, cols - 2, bands - taps + 1, outputs). A GPU runs it as a 2-D
    convolution with the bands as channels, whose many zeros cost a tensor core less than narrow channels do.
    """

    bias: Tensor

    def __init__(self, bands: int, outputs: int, taps: int) -> None:
        super().__init__(1, outputs, (taps, 3, 3))
        self.toeplitz = Toeplitz(taps, bands)

    def forward(self, images: Tensor) -> Tensor:
        if images.is_cpu:
            return folded_conv3d(images[..., None], self.weight.movedim(2, 4), self.bias, CPU_FOLD)
        return self.banded(images)

    def banded(self, images: Tensor) -> Tensor:
        kernel = self.toeplitz(self.weight[:, 0].movedim(1, -1)).movedim(3, 0)  # (depth, outputs, 3, 3, bands)
        maps = F.conv2d(
            images.permute(0, 3, 1, 2), kernel.flatten(0, 1).permute(0, 3, 1, 2), self.bias.repeat(len(kernel))
        )
        return maps.permute(0, 2, 3, 1).unflatten(3, (-1, self.out_channels))
