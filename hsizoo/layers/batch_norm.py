"""Batch norm applied after a linear filter, and batch-norm statistics recomputed after training."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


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
        mean, variance = self.running_mean, self.running_var
        if self.training:
            mean, variance = _Moments.apply(values) if values.requires_grad else _moments(values)
            self.running_mean.lerp_(mean.detach(), self.momentum)
            self.running_var.lerp_(variance.detach() * (count / (count - 1)), self.momentum)
        inverse = (variance + self.eps).rsqrt()
        scale = self.weight * inverse

        def backward(by_scale: Tensor, by_shift: Tensor) -> None:
            self.weight.grad, self.bias.grad = by_scale.addcmul_(by_shift, mean, value=-1).mul_(inverse), by_shift

        return scale, torch.addcmul(self.bias, mean, scale, value=-1), backward

    def forward(self, values: Tensor) -> Tensor:
        return _scale_and_shift(values, *self.affine_for(values))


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
    plain = channels >= 16 or torch.compiler.is_compiling()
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
    rows, pixels = _wide(values.to(torch.promote_types(values.dtype, torch.float32)))
    mean, variance = torch.batch_norm_update_stats(rows, None, None, 0.0)
    if pixels > 1:
        between, mean = torch.var_mean(mean.view(pixels, -1), 0, correction=0)
        variance = variance.view(pixels, -1).mean(0) + between
    return mean, variance


class _Moments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> tuple[Tensor, Tensor]:
        mean, variance = _moments(values)
        ctx.save_for_backward(values, mean)
        return mean, variance

    @staticmethod
    def backward(ctx: Any, by_mean: Tensor, by_variance: Tensor) -> Tensor:
        values, mean = ctx.saved_tensors
        count = values.numel() // len(mean)
        slope = 2 * by_variance / count
        return _scale_and_shift(values, slope, by_mean / count - slope * mean)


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
