"""Lite-HCNet (IEEE TGRS, 2023): two gated units of factorised convolutions, about 3,000 parameters in all.

It is one of the comparisons in MDHANet's paper, whose reference 46 is its own.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.errors import check_range
from hsizoo.kernels.drop_ins import untouched
from hsizoo.layers.convolutions import Toeplitz
from hsizoo.layers.preprocess import PCA
from hsizoo.models.patch import PatchMethod
from hsizoo.models.recipe import Recipe

EXPANSION = 3


class TwoWayConv(nn.Conv1d):
    """Convolves each of two batches of vectors (2, n, length), and their reversals, with kernels of its own."""

    bias: Tensor

    def __init__(self, length: int, taps: int) -> None:
        super().__init__(4, 2, taps, groups=2)
        self.toeplitz = Toeplitz(taps, length, taps // 2)

    def forward(self, vectors: Tensor) -> Tensor:
        ahead, behind = self.toeplitz(self.weight).unbind(1)
        return torch.baddbmm(self.bias[:, None, None], vectors, (ahead + behind.flip(2)).mT)


class NCAM(nn.Module):
    """A channel gate, sigmoid(2 (sigmoid(conv u) sigmoid(conv v) - 0.2)).

    u is each channel's mean over the patch, and v the share of it that the central 3x3 pixels give.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = TwoWayConv(channels, taps=int((math.log2(channels) + 3) / 2) | 1)

    def forward(self, means: Tensor) -> Tensor:
        """u and v (2, n, channels) -> scales (n, channels)"""
        whole, central = self.conv(means).sigmoid()
        return (2 * whole * central - 0.4).sigmoid()


def _weights_and_bias(convs: Iterable[Any]) -> tuple[list[Tensor], Tensor]:
    """Of convolutions whose outputs are added: each one's kernel, and their joint bias."""
    return [conv.weight for conv in convs], torch.stack([conv.bias for conv in convs]).sum(0)


class Unit(nn.Module):
    """(n, bands, patch, patch) -> (n, bands): the patch mean of what the unit adds to its input."""

    windows: Tensor

    def __init__(self, bands: int, patch: int, side: int) -> None:
        super().__init__()
        wide, self.reach = EXPANSION * bands, side // 2
        planes = (side, 1, side), (side, side, 1), (1, side, side)
        self.planes = nn.ModuleList(nn.Conv3d(1, 1, plane, padding="same") for plane in planes)
        self.along_bands, self.along_patch = Toeplitz(side, bands, self.reach), Toeplitz(side, patch, self.reach)
        self.expand, self.expand_norm = nn.Conv3d(1, EXPANSION, 1), nn.BatchNorm1d(EXPANSION)
        self.lines = nn.ModuleList(
            nn.Conv2d(wide, wide, line, padding="same", groups=wide) for line in ((side, 1), (1, side))
        )
        self.reduce, self.reduce_norm = nn.Linear(wide, bands), nn.BatchNorm1d(bands)
        self.gates = nn.ModuleList(NCAM(channels) for channels in (bands, wide, wide, bands))
        central = F.pad(torch.ones(3, 3), (patch // 2 - 1,) * 4).flatten()
        self.register_buffer("windows", torch.stack([torch.ones_like(central), central]) / patch**2, persistent=False)

    def forward(self, patches: Tensor) -> Tensor:
        if all(untouched(layer, nn.Conv3d, nn.Conv2d, nn.Linear) for layer in self._linear_layers()):
            return self.fused(patches)
        maps = self._gated(0, sum(conv(patches[:, None])[:, 0] for conv in self.planes))
        maps = self._gated(1, self.expand(maps[:, None]).flatten(1, 2))
        maps = F.hardswish(self.expand_norm(maps.view(len(maps), EXPANSION, -1))).view_as(maps)
        maps = self._gated(2, sum(conv(maps) for conv in self.lines))
        maps = self._gated(3, self.reduce(maps.movedim(1, 3)).movedim(3, 1))
        return F.hardswish(self.reduce_norm(maps.flatten(2))).mean(2)

    def _gated(self, gate: int, maps: Any) -> Tensor:
        return maps * self.gates[gate](self._means(maps.flatten(2))[0])[..., None, None]

    def _linear_layers(self) -> list[nn.Module]:
        return [*self.planes, self.expand, *self.lines, self.reduce]

    def fused(self, patches: Tensor) -> Tensor:
        """The same as the layers one by one, and over twice as fast.

        A gate needs only two means a channel, and those pass through linear layers as the maps do. So each run of
        gate, pointwise convolution and gate is worked out on the means, and touches the maps once.
        """
        maps = self._expand(self._cross_planes(patches).flatten(2))
        return self._reduce(self._cross_lines(maps.view(patches.shape[0], -1, *patches.shape[2:])).flatten(2)).mean(2)

    def _cross_planes(self, patches: Tensor) -> Tensor:
        """The sum of the three 3-D convolutions, as one 2-D convolution with the bands as channels."""
        (one, two, three), bias = _weights_and_bias(self.planes)
        reach = self.reach
        kernel = (
            F.pad(one, (0, 0, reach, reach)) + F.pad(two, (reach, reach)) + F.pad(three, (0, 0, 0, 0, reach, reach))
        )
        kernel = self.along_bands(kernel[0, 0].movedim(0, -1)).permute(2, 3, 0, 1)
        return F.conv2d(patches, kernel, bias.repeat(len(kernel)), padding=reach).contiguous()

    def _cross_lines(self, maps: Tensor) -> Tensor:
        """The sum of the two depthwise convolutions, as matrix products, whose gradients are far quicker."""
        lines, bias = _weights_and_bias(self.lines)
        down, across = (self.along_patch(line.flatten(1)) for line in lines)
        return (down @ maps).add_(maps @ across.mT).add_(bias[:, None, None])

    def _means(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """u and v of (n, channels, pixels), and of a map of ones."""
        return (maps @ self.windows.T).movedim(2, 0), self.windows.sum(1)[:, None, None]

    def _expand(self, maps: Tensor) -> Tensor:
        means, ones = self._means(maps)
        slope = self.expand.weight.view(-1, 1) * self.gates[0](means)[:, None]  # (n, 3, bands)
        bias = self.expand.bias[:, None]  # type: ignore[index]
        gate = self.gates[1]((slope * means[:, :, None] + bias * ones[..., None]).flatten(2)).view_as(slope)
        maps = (maps[:, None] * (gate * slope)[..., None]).add_((gate * bias)[..., None])
        return F.hardswish(self.expand_norm(maps.flatten(2)))

    def _reduce(self, maps: Tensor) -> Tensor:
        means, ones = self._means(maps)
        before, weight, bias = self.gates[2](means), self.reduce.weight, self.reduce.bias
        after = self.gates[3]((means * before) @ weight.T + bias * ones)
        maps = torch.baddbmm((after * bias)[..., None], after[..., None] * weight * before[:, None], maps)
        return F.hardswish(self.reduce_norm(maps))


class LiteHCNet(PatchMethod):
    name = "lite_hcnet"
    recipe = Recipe(batch_size=16, lr=1e-2, weight_decay=5e-4, schedule="step", decay=0.1, decay_every=0.8)
    scoring_batch = 128

    def __init__(self, bands: int, classes: int, patch: int = 19, components: int = 15, **recipe: Any) -> None:
        check_range("lite_hcnet's model.patch", patch, at_least=3, whole=True)
        check_range("model.components", components, at_least=1, whole=True)
        super().__init__(PCA(bands, components), classes, patch, **recipe)
        self.save_hyperparameters()
        self.units = nn.ModuleList(Unit(components, patch, side) for side in (3, 7))
        self.head = nn.Linear(components, classes)

    def features(self, patches: Tensor) -> Tensor:
        patches = patches.permute(0, 3, 1, 2).contiguous()
        mean = patches.mean((2, 3))
        narrow, wide = (mean + unit(patches) for unit in self.units)
        return narrow + wide
