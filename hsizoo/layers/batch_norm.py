"""Batch norm applied after a linear filter, and batch-norm statistics recomputed after training."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from hsizoo.layers.dispatch import plain_cpu


class LastAxisNorm(nn.BatchNorm1d):
    """Batch norm over the last axis, which can also be had as a scale and a shift.

    Those commute with any spatial filter, so a caller can normalise a few filtered spectra instead of every
    pixel of every patch, forward and backward.
    """

    running_mean: Tensor
    running_var: Tensor
    momentum: float

    def affine_for(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The scale and shift that normalise `values`. In training this updates the running statistics."""
        return self.taped_affine(values, values.numel() // self.num_features)[:2]

    def taped_affine(self, values: Tensor, count: int) -> tuple[Tensor, Tensor, Callable[[Tensor, Tensor], None]]:
        """`affine_for` `count` vectors that have the moments of `values`, taped as far as the layer's weights."""
        mean, inverse = self._statistics(values, count)
        scale = self.weight * inverse

        def backward(by_scale: Tensor, by_shift: Tensor) -> None:
            self.weight.grad, self.bias.grad = by_scale.addcmul_(by_shift, mean, value=-1).mul_(inverse), by_shift

        return scale, torch.addcmul(self.bias, mean, scale, value=-1), backward

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return _scale_and_shift(values, *self.affine_for(values))
        statistics = self._statistics(values.detach(), values.numel() // self.num_features)
        return _Normalise.apply(values, self.weight, self.bias, *statistics)

    def _statistics(self, values: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The mean and the inverse deviation."""
        mean, variance = self.running_mean, self.running_var
        if self.training:
            mean, variance = _moments(values)
            self.running_mean.lerp_(mean.detach(), self.momentum)
            self.running_var.lerp_(variance.detach() * (count / (count - 1)), self.momentum)
        return mean, (variance + self.eps).rsqrt()


class NarrowNorm(LastAxisNorm):
    """`nn.BatchNorm2d` for few channels that are stored last, whose float32 gradient is slow on a CPU."""

    def forward(self, maps: Tensor) -> Tensor:
        if self.training and plain_cpu(maps):
            return super().forward(maps.movedim(1, 3)).movedim(3, 1)
        running = self.running_mean, self.running_var
        return F.batch_norm(maps, *running, self.weight, self.bias, self.training, self.momentum, self.eps)


def stand_ins(patches: Tensor) -> Tensor:
    """(n, rows, cols, channels) -> (n, 2, channels): each patch's mean plus and minus its deviation.

    Any batch of these has the mean and the variance of its patches.
    """
    pixels = patches.flatten(1, 2)
    mean = pixels.mean(1, keepdim=True)
    deviation = (pixels - mean).square_().mean(1, keepdim=True).sqrt_()
    return torch.cat([mean + deviation, mean - deviation], 1)


def _wide(values: Tensor) -> tuple[Tensor, int]:
    """`values` as rows of several pixels each, and how many. Vector units idle on rows of a few channels."""
    channels = values.shape[-1]
    plain = channels >= 64 or torch.compiler.is_compiling()
    pixels = 1 if plain else math.gcd(values.numel() // channels, 32)
    return values.reshape(-1, pixels * channels), pixels


def _scale_and_shift(values: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    rows, pixels = _wide(values)
    scale, shift = scale.repeat(pixels), shift.repeat(pixels)
    # Batch norm with fixed statistics does this in one pass, and all three gradients in one more.
    zeros = torch.zeros_like(scale)
    return F.batch_norm(rows, zeros, zeros + 0.5, scale, shift, eps=0.5).view_as(values)


def _moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance of each channel, by batch norm's own kernel: var_mean takes 20 times as long."""
    if values.requires_grad:  # which that kernel has no gradient for
        variance, mean = torch.var_mean(values.flatten(0, -2), 0, correction=0)
        return mean, variance
    rows, pixels = _wide(values.to(torch.promote_types(values.dtype, torch.float32)))
    mean, variance = torch.batch_norm_update_stats(rows, None, None, 0.0)
    if pixels > 1:
        between, mean = torch.var_mean(mean.view(pixels, -1), 0, correction=0)
        variance = variance.view(pixels, -1).mean(0) + between
    return mean, variance


class _Normalise(torch.autograd.Function):
    """Batch norm with its batch's own `mean` and `inverse` deviation, whose share in the gradient is included."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, inverse: Tensor) -> Tensor:
        scale = weight * inverse
        ctx.save_for_backward(values, scale, mean, inverse)
        return _scale_and_shift(values, scale, bias - mean * scale).detach()  # a view could not be changed in place

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        values, scale, mean, inverse = ctx.saved_tensors
        rows, pixels = _wide(values)
        grad, scales, statistics = grad.reshape(rows.shape), scale.repeat(pixels), (mean, inverse)
        sums = torch.ops.aten.native_batch_norm_backward(
            grad, rows, scales, None, None, *(one.repeat(pixels) for one in statistics), True, 0.0, (False, True, True)
        )
        by_weight, by_bias = (part.view(pixels, -1).sum(0) for part in sums[1:])
        share = scale * (-len(mean) / values.numel())
        slope = share * by_weight * inverse
        by_values = _scale_and_shift(rows, slope.repeat(pixels), (share * by_bias - slope * mean).repeat(pixels))
        return by_values.addcmul_(grad, scales.to(grad.dtype)).view_as(values), by_weight, by_bias, None, None


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Evaluation mode, after which each layer has its own mode back."""
    modes = {layer: layer.training for layer in network.modules()}
    network.eval()
    try:
        yield
    finally:
        for layer, mode in modes.items():
            layer.training = mode


@torch.no_grad()
def refresh_batch_norm(network: nn.Module, batches: Iterable[Tensor], run: Callable[[Tensor], object]) -> None:
    """Set each batch norm's running statistics to their means while `run` takes `batches`, dropout off."""
    momenta = {layer: layer.momentum for layer in network.modules() if isinstance(layer, _BatchNorm)}
    if not momenta:
        return
    with evaluating(network):
        seen = 0
        for batch in batches:
            seen += len(batch)
            for layer in momenta:
                layer.training, layer.momentum = True, len(batch) / seen
            run(batch)
    for layer, momentum in momenta.items():
        layer.momentum = momentum
