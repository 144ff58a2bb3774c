"""The per-pixel stage of SSRN and DBDA, whose 3-D kernels lie along the bands alone.

Between `OpenSpectra` and `CloseSpectra` the maps are (image rows, channels, cols, depth), stored with the
channels last, so a (7, 1, 1) kernel is a 2-D convolution.
"""

from torch import Tensor, nn

TAPS, STRIDE = 7, 2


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
