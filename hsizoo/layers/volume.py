"""A 3-D convolution that stays fast with very few channels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class VolumeConv(nn.Conv3d):
    """An unpadded 3x3x3 convolution of volumes (n, rows, cols, bands, channels).

    Kernels for 1 to 8 channels leave most of a vector unit idle. So each pair of bands is taken as one
    position with twice the channels, which in this layout moves no data, under a kernel two pairs long.
    """

    bias: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3)

    def forward(self, volumes: Tensor) -> Tensor:
        bands = volumes.shape[3]
        if bands % 2:
            volumes = F.pad(volumes, (0, 0, 0, 1))
        pairs = volumes.unflatten(3, (-1, 2)).flatten(4).permute(0, 4, 1, 2, 3)
        # (output band in its pair, outputs, inputs, rows, cols, input pair, input band in its pair)
        kernel = torch.stack([F.pad(self.weight, (late, 1 - late)) for late in (0, 1)]).unflatten(-1, (2, 2))
        kernel = kernel.movedim(-1, 2).flatten(2, 3).flatten(0, 1)
        maps = F.conv3d(pairs, kernel, self.bias.repeat(2)).permute(0, 2, 3, 4, 1)
        maps = maps.reshape(*maps.shape[:3], -1, self.out_channels)
        return maps[:, :, :, :-1] if bands % 2 else maps
