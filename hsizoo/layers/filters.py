"""Layers that are linear in the patch, and so factor into a few spatial filters and a map along the spectrum.

Patches are (..., n1, n2, n3), that is rows x cols x bands. `backprop` says what taped functions are.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.layers.backprop import Backward
from hsizoo.layers.batch_norm import LastAxisNorm

ToWeights = Callable[[Tensor], None]  # the backward of a function of weights alone
AddGradient = Callable[[float], None]  # adds this multiple of a gradient to the weights' `grad`


class FilterLayer(nn.Module):
    """`width` features of a patch: a spectral map of its sums under a few filters. Autograd works on them too."""

    def __init__(self, shape: Sequence[int], width: int) -> None:
        super().__init__()
        self.shape, self.width = tuple(shape), width

    def taped_filters(self) -> tuple[Tensor, ToWeights]:
        """(filters, n1, n2)"""
        raise NotImplementedError

    def taped_spectral(self, sums: Tensor) -> tuple[Tensor, Backward]:
        """(n, filters, n3) -> (n, width)"""
        raise NotImplementedError

    def taped_penalty(self) -> tuple[Tensor, AddGradient]:
        """The layer's term in the loss, before it is multiplied by lambda."""
        factors = list(self.parameters())

        def backward(weight: float) -> None:
            for factor in factors:
                factor.grad.add_(factor, alpha=2 * weight / len(factor))  # type: ignore[union-attr]

        flat = torch.cat([factor.flatten() / math.sqrt(len(factor)) for factor in factors])
        return flat.dot(flat), backward

    def filters(self) -> Tensor:
        return self.taped_filters()[0]

    def penalty(self) -> Tensor:
        return self.taped_penalty()[0]

    def spectral_maps(self, readout: Tensor) -> Tensor:
        """The spectral map and then the matrix `readout` (outputs, width), as matrices (filters, n3, outputs)."""
        with torch.inference_mode(False), torch.enable_grad():  # a linear map's gradient is its transpose
            sums = readout.new_zeros(len(readout), len(self.filters()), self.shape[2], requires_grad=True)
            (maps,) = torch.autograd.grad(self.taped_spectral(sums)[0], sums, readout)
        return maps.permute(1, 2, 0)

    def forward(self, patches: Tensor) -> Tensor:
        sums = _filter_patches(patches.reshape(-1, *self.shape), self.filters())
        return self.taped_spectral(sums)[0].reshape(*patches.shape[:-3], self.width)

    def taped_after(self, norm: LastAxisNorm, patches: Tensor, alike: Tensor) -> tuple[Tensor, ToWeights]:
        """The features of `norm(patches)`, which is never formed. `alike` has the patches' mean and variance."""
        filters, back_filters = self.taped_filters()
        scale, shift, back_norm = norm.taped_affine(alike, patches.numel() // self.shape[2])
        raw, totals = _filter_patches(patches, filters), filters.sum((1, 2))
        features, back_spectral = self.taped_spectral(torch.addcmul(totals.outer(shift), raw, scale))

        def backward(grad: Tensor) -> None:
            grad = back_spectral(grad)
            by_offsets = grad.sum(0)
            back_norm(raw.mul_(grad).sum((0, 1)), by_offsets.T.mv(totals))
            by_filters = grad.mul_(scale).bmm(patches.flatten(1, 2).mT).sum(0)
            back_filters(by_filters.add_(by_offsets.mv(shift)[:, None]).view_as(filters))

        return features, backward


class MeanSpectrum(FilterLayer):
    """The patch's mean spectrum: what a tensor layer has to beat."""

    box: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__(shape, shape[2])
        self.register_buffer("box", torch.full((1, *shape[:2]), 1 / (shape[0] * shape[1])), persistent=False)

    def taped_filters(self) -> tuple[Tensor, ToWeights]:
        return self.box, lambda grad: None

    def taped_spectral(self, sums: Tensor) -> tuple[Tensor, Backward]:
        return sums.flatten(1), lambda grad: grad[:, None]


def filter_image(image: Tensor, filters: Tensor, maps: Tensor) -> Tensor:
    """sum_f (a patch's sum under filters[f]) @ maps[f] for every whole patch of a rows x cols x n3 image.

    `maps` is (filters, n3, outputs). It goes first, so that only the outputs are filtered, not the bands.
    """
    outputs = maps.shape[2]
    planes = ((image @ matrix)[None].permute(0, 3, 1, 2) for matrix in maps)
    sums = (
        F.conv2d(plane, weights.expand(outputs, 1, -1, -1), groups=outputs)
        for plane, weights in zip(planes, filters, strict=True)
    )
    return reduce(Tensor.add_, sums)[0].permute(1, 2, 0)


def _filter_patches(patches: Tensor, filters: Tensor) -> Tensor:
    """(n, n1, n2, n3) -> (n, filters, n3)"""
    return filters.flatten(1).expand(patches.shape[0], -1, -1).bmm(patches.flatten(1, 2))
