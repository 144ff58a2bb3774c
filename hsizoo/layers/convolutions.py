"""Shared convolutions: along the bands as matrices, of volumes whose channels come last, and padded.

SSRN and DBDA start with a per-pixel stage, whose 3-D kernels lie along the bands alone. Between `OpenSpectra` and
`CloseSpectra` the maps are (image rows, channels, cols, depth), stored with the channels last, so a (7, 1, 1) kernel is
a 2-D convolution.
"""

import torch
from torch import Tensor, nn

TAPS, STRIDE = 7, 2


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


class OpenSpectra(nn.Linear):
    """An unpadded convolution of stride 2 along the bands of images (n, rows, cols, bands)."""

    def __init__(self, bands: int, outputs: int) -> None:
        super().__init__(TAPS, outputs)
        self.depth = (bands - TAPS) // STRIDE + 1

    def forward(self, images: Tensor) -> Tensor:
        windows = images.flatten(0, 1).unfold(2, TAPS, STRIDE).contiguous()
        return super().forward(windows).permute(0, 3, 1, 2)


def spectral_conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, (1, TAPS), padding=(0, TAPS // 2))


class CloseSpectra(nn.Linear):
    """A convolution as long as the whole depth, which leaves (pixels, outputs)."""

    def __init__(self, depth: int, inputs: int, outputs: int) -> None:
        super().__init__(depth * inputs, outputs)

    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps.permute(0, 2, 3, 1).reshape(-1, self.in_features))


class VolumeConv(nn.Conv3d):
    """A 3x3x3 convolution of volumes (n, rows, cols, bands, channels)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3)

    def forward(self, volumes: Tensor) -> Tensor:
        return super().forward(volumes.movedim(4, 1)).movedim(1, 4)


class BandConv(nn.Conv3d):
    """A (taps, 3, 3) convolution of images, each taken as a volume with one channel.

    (n, rows, cols, bands) -> (n, rows - 2, cols - 2, bands - taps + 1, outputs)
    """

    def __init__(self, outputs: int, taps: int) -> None:
        super().__init__(1, outputs, (taps, 3, 3))

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images.movedim(3, 1)[:, None]).permute(0, 3, 4, 2, 1).contiguous()


class SameConv(nn.Conv2d):
    """An odd, square convolution that keeps its input's size. It is a class so that it can get a drop-in kernel."""

    def __init__(self, inputs: int, outputs: int, taps: int) -> None:
        super().__init__(inputs, outputs, taps, padding=taps // 2)
