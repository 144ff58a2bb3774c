"""Gradients without autograd, whose bookkeeping costs a small network more than its arithmetic does.

A *taped* function gives its output and a function that takes the output's gradient, sets the `grad` of the weights
that were used, and returns the input's gradient.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.layers.autoencoders import ParallelPaths

aten = torch.ops.aten
Backward = Callable[[Tensor], Tensor]
Stage = Callable[[Tensor], tuple[Tensor, Backward]]


def squared_error(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """`F.mse_loss` and its gradient, which overwrites the outputs."""
    error = outputs.sub_(targets).view(-1)
    return error.dot(error).div_(error.numel()), outputs.mul_(2 / error.numel())


def cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor]:
    """`F.cross_entropy` and its gradient."""
    logs, settings = logits.log_softmax(1), (targets, weights, 1, -100)  # the mean, and no class is ignored
    loss, total = aten.nll_loss_forward.default(logs, *settings)
    grad = aten.nll_loss_backward.default(torch.ones_like(loss), logs, *settings, total)
    return loss, torch._log_softmax_backward_data(grad, logs, 1, logs.dtype)


def chain(*layers: nn.Module, first: bool = False) -> Stage:
    """The layers one after another, in training mode and taped.

    `first`: nothing needs the gradient of the input, which saves the largest product.
    """
    stages = [_stage(layer, first and not n) for n, layer in enumerate(layers)]

    def forward(x: Tensor) -> tuple[Tensor, Backward]:
        tape = []
        for stage in stages:
            x, back = stage(x)
            tape.append(back)

        def backward(grad: Tensor) -> Tensor:
            for back in reversed(tape):
                grad = back(grad)
            return grad

        return x, backward

    return forward


def _stage(layer: nn.Module, first: bool) -> Stage:
    match layer:
        case ParallelPaths():
            return _paths(layer, first)
        case nn.Linear():
            return _dense(layer.weight, layer.bias, first)
        case nn.BatchNorm1d():
            return _norm(layer)
        case nn.ReLU():
            return _relu
        case nn.Dropout():
            return _dropout(layer.p)
    raise ValueError(f"{layer} has no hand-written gradient.")


def _dense(weight: Tensor, bias: Tensor, first: bool) -> Stage:
    def forward(x: Tensor) -> tuple[Tensor, Backward]:
        def backward(grad: Tensor) -> Tensor:
            weight.grad, bias.grad = grad.t().mm(x), grad.sum(0)
            return grad if first else grad.mm(weight)

        return F.linear(x, weight, bias), backward

    return forward


def _relu(x: Tensor) -> tuple[Tensor, Backward]:
    return x.relu_(), lambda grad: aten.threshold_backward.default(grad, x, 0)


def _dropout(share: float) -> Stage:
    def forward(x: Tensor) -> tuple[Tensor, Backward]:
        y, kept = torch.native_dropout(x, share, True)
        return y, lambda grad: aten.native_dropout_backward.default(grad, kept, 1 / (1 - share))

    return forward


def _norm(layer: nn.BatchNorm1d) -> Stage:
    weight, bias, running, eps = layer.weight, layer.bias, (layer.running_mean, layer.running_var), layer.eps

    def forward(x: Tensor) -> tuple[Tensor, Backward]:
        y, mean, inverse_deviation = torch.native_batch_norm(x, weight, bias, *running, True, layer.momentum or 0, eps)

        def backward(grad: Tensor) -> Tensor:
            grad, weight.grad, bias.grad = aten.native_batch_norm_backward.default(
                grad, x, weight, None, None, mean, inverse_deviation, True, eps, (True, True, True)
            )
            return grad

        return y, backward

    return forward


def _paths(layer: ParallelPaths, first: bool) -> Stage:
    start, later = chain(*layer.first, first=first), [chain(*path.children()) for path in layer.later]

    def forward(x: Tensor) -> tuple[Tensor, Backward]:
        starts, back_start = start(x)
        parts = starts.split_with_sizes(layer.widths, 1)
        ends, backs = zip(*(path(part) for path, part in zip(later, parts, strict=True)), strict=True)

        def backward(grad: Tensor) -> Tensor:
            grads = [grad] * len(backs) if layer.adds else grad.split_with_sizes(layer.widths, 1)
            return back_start(torch.cat([back(part) for back, part in zip(backs, grads, strict=True)], 1))

        return layer.merge(ends), backward

    return forward
