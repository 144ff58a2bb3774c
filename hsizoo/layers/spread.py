"""Averaging over neighbours that look alike, which smooths within a field and stops at its edge."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

GUIDES = 30  # the leading channels, which decide who looks alike
TRAITS = 8  # the width of the embedding in which they are compared
FOCUS = 4.0  # the extra learning rate of the gains' mean
MIXING = 0.3  # E's learning rate, as a share of the others'
TOLERANCE = 55.0  # the squared distance, in units of the noise, that at first costs a neighbour a factor of e
CENTRE = 4  # of the nine taps


class Spread(nn.Module):
    """Images (n, rows, cols, channels) to (n, rows - 2 radius, cols - 2 radius, channels), with no padding.

    Each step replaces a pixel p by a mean of the 3 x 3 pixels q at one of the `dilations`, with the weights
    softmax over q of (b [q = p] - |g * E (x[q] - x[p])|^2). Here x is the input, before any step, so that
    edges stay as sharp as they were. E is learnt, and so are each step's gains g and bias b. Only the first
    `channels` are compared: any further ones are carried along.
    """

    def __init__(self, channels: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.dilations, self.guides = tuple(dilations), min(channels, GUIDES)
        # Every weight starts at 0, where E picks the first channels, so weight decay leads back to that filter.
        self.mixing = nn.Parameter(torch.zeros(self.guides, TRAITS))
        self.log_gains = nn.Parameter(torch.zeros(len(self.dilations), TRAITS))
        self.loyalty = nn.Parameter(torch.zeros(len(self.dilations)))
        self.requires_grad_(bool(self.dilations))  # a parallel fit refuses weights that get no gradient

    def embedding(self) -> Tensor:
        """E's transpose: (guides, traits)."""
        start = torch.eye(self.guides, TRAITS, device=self.mixing.device, dtype=self.mixing.dtype)
        return start.add(self.mixing, alpha=MIXING) * TOLERANCE**-0.5

    def gains(self) -> Tensor:
        """Each step's g: (steps, traits). Their mean learns faster, so that a town can get far sharper ones."""
        return (self.log_gains + FOCUS * self.log_gains.mean()).exp()

    def biases(self) -> Tensor:
        """Each step's b [q = p]: (steps, 9)."""
        return 3 * self.loyalty[:, None] * (torch.arange(9, device=self.loyalty.device) == CENTRE)

    def forward(self, images: Tensor) -> Tensor:
        traits = torch.einsum("nrcg,gt->tnrc", images[..., : self.guides], self.embedding()).contiguous()
        gains, biases = self.gains()[..., None, None, None], self.biases()[..., None, None, None]
        for dilation, gain, bias in zip(self.dilations, gains, biases, strict=True):
            images = _Mean.apply(images, (bias - _Distances.apply(traits * gain, dilation)).softmax(0), dilation)
            traits = traits[..., dilation:-dilation, dilation:-dilation]
        return images


def _taps(images: Tensor, dilation: int, axis: int) -> list[Tensor]:
    """The nine shifted views of images whose rows and columns are `axis` and the next."""
    rows, cols = (size - 2 * dilation for size in images.shape[axis : axis + 2])
    shifts = range(0, 3 * dilation, dilation)
    return [images.narrow(axis, down, rows).narrow(axis + 1, across, cols) for down in shifts for across in shifts]


# Autograd would make a whole image of zeros for the gradient of each view. These two add into one.


class _Distances(torch.autograd.Function):
    """(traits, n, rows, cols) to each tap's squared distance from the centre, (9, n, fewer rows, fewer cols)."""

    @staticmethod
    def forward(ctx: Any, traits: Tensor, dilation: int) -> Tensor:
        taps = _taps(traits, dilation, 2)
        differences = torch.stack(taps).sub_(taps[CENTRE])
        ctx.save_for_backward(differences)
        ctx.dilation, ctx.shape = dilation, traits.shape
        return differences.square().sum(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (differences,) = ctx.saved_tensors
        by_traits, by_taps = grad.new_zeros(ctx.shape), differences * (2 * grad[:, None])
        by_taps[CENTRE] = -by_taps.sum(0)
        for tap, part in zip(_taps(by_traits, ctx.dilation, 2), by_taps, strict=True):
            tap.add_(part)
        return by_traits, None


class _Mean(torch.autograd.Function):
    """The sum of the taps of images (n, rows, cols, channels) under weights (9, n, fewer rows, fewer cols)."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, weights: Tensor, dilation: int) -> Tensor:
        ctx.save_for_backward(images, weights)
        ctx.dilation = dilation
        (tap, weight), *others = zip(_taps(images, dilation, 1), weights[..., None], strict=True)
        mean = tap * weight
        for tap, weight in others:
            mean.addcmul_(tap, weight)
        return mean

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, None]:
        images, weights = ctx.saved_tensors
        product, by_weights, by_images = torch.empty_like(grad), torch.empty_like(weights), None
        for tap, by_weight in zip(_taps(images, ctx.dilation, 1), by_weights, strict=True):
            torch.sum(torch.mul(tap, grad, out=product), -1, out=by_weight)
        if ctx.needs_input_grad[0]:
            by_images = torch.zeros_like(images)
            for tap, weight in zip(_taps(by_images, ctx.dilation, 1), weights[..., None], strict=True):
                tap.addcmul_(grad, weight)
        return by_images, by_weights, None
