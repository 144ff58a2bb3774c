"""Convolutions that stay fast with very few channels.

Kernels for 1 to 8 channels leave most of a vector unit or a tensor core idle. So a few neighbouring positions are
taken as one, with that many times the channels, under a kernel that holds a shifted copy for each.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from hsizoo.engine.compat import onednn_conv3d
from hsizoo.layers.convolutions import BandConv, VolumeConv

CPU_FOLD, GPU_FOLD = 2, 8


class FoldedVolumeConv(VolumeConv):
    stands_in_for = VolumeConv
    bias: Tensor

    def forward(self, volumes: Tensor) -> Tensor:
        return folded_conv3d(volumes, self.weight, self.bias, CPU_FOLD if volumes.is_cpu else GPU_FOLD)


class FoldedBandConv(BandConv):
    stands_in_for = BandConv
    bias: Tensor

    def forward(self, images: Tensor) -> Tensor:
        if images.is_cpu:
            return folded_conv3d(images[..., None], self.weight.movedim(2, 4), self.bias, CPU_FOLD)
        return banded_conv2d(images, self.weight, self.bias)


def banded_conv2d(images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`BandConv` as a 2-D convolution with the bands as channels, whose many zeros cost a tensor core little."""
    bands, taps = images.shape[3], weight.shape[2]
    shifted = F.pad(weight[:, 0].movedim(1, 3), (bands - taps,) * 2).unfold(3, bands, 1).flip(3)
    kernel = shifted.movedim(3, 0)  # (output bands, outputs, 3, 3, bands)
    maps = F.conv2d(images.movedim(3, 1), kernel.flatten(0, 1).movedim(3, 1), bias.repeat(len(kernel)))
    return maps.movedim(1, 3).unflatten(3, (-1, len(bias)))


def folded_conv3d(volumes: Tensor, weight: Tensor, bias: Tensor, fold: int) -> Tensor:
    """The unpadded convolution of (n, rows, cols, bands, channels), `fold` bands at a time.

    `weight` is (outputs, channels, rows, cols, bands). In this layout folding moves no data.
    """
    bands, taps = volumes.shape[3], weight.shape[4]
    depth, span = bands - taps + 1, math.ceil((fold + taps - 1) / fold)
    if missing := (math.ceil(depth / fold) + span - 1) * fold - bands:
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
    eager = not torch.compiler.is_compiling() and not torch.is_autocast_enabled("cpu")
    # The batch's size is asked last, or an export would fix it.
    if eager and volumes.is_cpu and volumes.dtype == torch.float32 and len(volumes) == 1:
        return onednn_conv3d(volumes, kernel, bias)
    return F.conv3d(volumes, kernel, bias)
