"""LSSAN: MobileNetV3's blocks, without batch norm, gated by channel or by likeness to the centre pixel.

It is one of the comparisons in MDHANet's paper, whose reference 47 is its own.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.errors import check_range
from hsizoo.kernels.drop_ins import untouched
from hsizoo.layers.preprocess import PCA
from hsizoo.models.patch import PatchMethod
from hsizoo.models.recipe import Recipe


class ChannelGate(nn.Sequential):
    """Squeeze and excitation: (n, rows, cols, channels) -> scales (n, 1, 1, channels)."""

    def __init__(self, channels: int) -> None:
        squeeze, excite = nn.Linear(channels, channels // 4, bias=False), nn.Linear(channels // 4, channels, bias=False)
        super().__init__(squeeze, nn.ReLU(), excite, nn.Sigmoid())

    def forward(self, maps: Tensor) -> Tensor:
        sums = maps.sum((1, 2)).to(next(self.parameters()).dtype)
        with torch.autocast(maps.device.type, enabled=False):  # too small products to repay their casts
            return super().forward(sums / (maps.shape[1] * maps.shape[2])).to(maps.dtype)[:, None, None]


class CentreGate(nn.Module):
    """The sigmoid of each pixel's cosine to the centre pixel: (n, rows, cols, channels) -> (n, rows, cols, 1)."""

    def forward(self, maps: Tensor) -> Tensor:
        rows, cols = maps.shape[1:3]
        pixels = maps.flatten(1, 2)
        centre = F.normalize(maps[:, rows // 2, None, cols // 2], dim=2, eps=1e-8)
        # Not a matrix product, whose backward has an inner size of 1, which torch 2.13 leaves to Triton.
        products = (pixels * centre).sum(2, keepdim=True)
        cosines = products / torch.linalg.vector_norm(pixels, dim=2, keepdim=True).clamp(min=1e-8)
        return cosines.sigmoid().unflatten(1, (rows, cols))


class Block(nn.Module):
    """1x1 expansion, depthwise 3x3, gate, 1x1 projection and ReLU, plus the input if it is as wide."""

    def __init__(self, inputs: int, middle: int, outputs: int, gate: nn.Module, stride: int = 1) -> None:
        super().__init__()
        self.expand = nn.Linear(inputs, middle)
        self.depthwise = nn.Conv2d(middle, middle, 3, stride, padding=1, groups=middle)
        self.gate, self.project = gate, nn.Linear(middle, outputs)
        self.strides, self.skips = stride > 1, inputs == outputs

    def forward(self, maps: Tensor) -> Tensor:
        if self.strides and untouched(self.expand, nn.Linear) and untouched(self.depthwise, nn.Conv2d):
            wide = self._expand_and_stride(maps)
        else:
            wide = self.depthwise(self.expand(maps).movedim(3, 1)).movedim(1, 3)
        outputs = torch.relu(self.project(wide * self.gate(wide)))
        return outputs + maps if self.skips else outputs

    def _expand_and_stride(self, maps: Tensor) -> Tensor:
        """Nothing lies between the first two layers, so they are one dense convolution, and the large map between
        them is never made. The expansion's bias meets the zero padding, and so becomes a small map.
        """
        taps, stride = self.depthwise.weight, self.depthwise.stride
        ones = maps.new_ones(1, 1, *maps.shape[1:3])
        bias = F.conv2d(ones, taps * self.expand.bias.view(-1, 1, 1, 1), self.depthwise.bias, stride, padding=1)
        wide = F.conv2d(maps.movedim(3, 1), taps * self.expand.weight[..., None, None], None, stride, padding=1)
        return wide.movedim(1, 3) + bias.movedim(1, 3).contiguous()


class LSSAN(PatchMethod):
    name = "lssan"
    recipe = Recipe(epochs=200, optimizer="adamw", lr=3e-4, weight_decay=5e-3, schedule="cosine", mixed_precision=True)

    def __init__(self, bands: int, classes: int, patch: int = 19, components: int = 16, **recipe: Any) -> None:
        check_range("lssan's model.patch", patch, at_least=3, whole=True)
        check_range("model.components", components, at_least=1, whole=True)
        super().__init__(PCA(bands, components), classes, patch, **recipe)
        self.save_hyperparameters()
        self.first = nn.Conv2d(components, components, 3, padding=1)
        self.blocks = nn.Sequential(
            Block(components, 128, 64, ChannelGate(128), stride=2),
            Block(64, 64, 32, CentreGate()),
            Block(32, 64, 32, ChannelGate(64)),
            Block(32, 32, 32, ChannelGate(32)),
        )
        self.gate, self.head = ChannelGate(32), nn.Linear(32, classes)

    def features(self, patches: Tensor) -> Tensor:
        maps = F.hardswish(self.first(patches.permute(0, 3, 1, 2))).permute(0, 2, 3, 1)
        means = self.blocks(maps).mean((1, 2), keepdim=True)
        return F.hardswish(means * self.gate(means)).flatten(1)
