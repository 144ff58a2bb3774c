"""Convolutions that stay fast with very few channels.

Kernels for 1 to 8 channels leave most of a vector unit or a tensor core idle. So a few neighbouring positions are
taken as one, with that many times the channels, under a kernel that holds a shifted copy for each.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.layers.dispatch import plain_cpu

CPU_FOLD, GPU_FOLD = 2, 8


class VolumeConv(nn.Conv3d):
    """An unpadded 3x3x3 convolution of volumes (n, rows, cols, bands, channels)."""

    bias: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3)

    def forward(self, volumes: Tensor) -> Tensor:
        return folded_conv3d(volumes, self.weight, self.bias, CPU_FOLD if volumes.is_cpu else GPU_FOLD)


def folded_conv3d(volumes: Tensor, weight: Tensor, bias: Tensor, fold: int) -> Tensor:
    """The unpadded convolution of (n, rows, cols, bands, channels), `fold` bands at a time.

    `weight` is (outputs, channels, rows, cols, bands). In this layout folding moves no data.
    """
    bands, taps = volumes.shape[3], weight.shape[4]
    depth, span = bands - taps + 1, -(-(fold + taps - 1) // fold)
    if missing := (-(-depth // fold) + span - 1) * fold - bands:
        volumes = F.pad(volumes, (0, 0, 0, missing))
    copies = F.pad(weight, (fold - 1, span * fold - taps)).unfold(4, span * fold, 1).movedim(4, 0).flip(0)
    # (output band in its fold, outputs, input band in its fold, channels, rows, cols, input fold)
    kernel = copies.unflatten(-1, (span, fold)).movedim(-1, 2)
    folded = volumes.unflatten(3, (-1, fold)).flatten(4).movedim(4, 1)
    maps = _conv3d(folded, kernel.flatten(2, 3).flatten(0, 1), bias.repeat(fold)).movedim(1, 4)
    maps = maps.reshape(*maps.shape[:3], -1, len(bias))
    return maps[:, :, :, :depth] if depth % fold else maps


def _conv3d(volumes: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """torch judges a lone volume's size without its last axis, and would give a strip of a scene to a slow kernel."""
    lone = plain_cpu(volumes) and len(volumes) == 1  # in this order, or an export would fix the batch's size
    if lone and volumes.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        return torch.mkldnn_convolution(volumes, kernel, bias, (0, 0, 0), (1, 1, 1), (1, 1, 1), 1)
    return F.conv3d(volumes, kernel, bias)


def paired_conv2d(images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`F.conv2d` with a 3x3 kernel and few outputs, two rows at a time."""
    taps = weight.movedim(1, 3)
    kernel = torch.cat([F.pad(taps, (0, 0, 0, 0, late, 1 - late)) for late in (0, 1)]).movedim(3, 1)
    pairs = F.conv2d(images, kernel, bias.repeat(2), stride=(2, 1), padding=(1, 0))  # the first starts a row early
    maps = pairs.unflatten(1, (2, -1)).permute(0, 3, 1, 4, 2).flatten(1, 2)
    return maps[:, 1 : images.shape[2] - 1].contiguous().movedim(3, 1)
