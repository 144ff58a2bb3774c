"""D-Path-AE's gradients without autograd, whose bookkeeping costs a CPU as much as this network's arithmetic."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from hsizoo.layers.autoencoders import ParallelPaths

aten = torch.ops.aten
# A stage maps its input to its output and to a function from the output's gradient to the input's.
Backward = Callable[[Tensor], Tensor]
Stage = Callable[[Tensor], tuple[Tensor, Backward]]


class Backprop:
    """Sets each weight's `grad` as `F.mse_loss(network(inputs), targets).backward()` does in training.

    The `layers` are `ParallelPaths`, batch norms, and linear layers that are each followed by a ReLU.
    """

    def __init__(self, *layers: nn.Module) -> None:
        self.network = _chain(*layers, first=True)

    @torch.inference_mode()
    def __call__(self, inputs: Tensor, targets: Tensor) -> Tensor:
        outputs, backward = self.network(inputs)
        error = outputs.sub_(targets).view(-1)
        loss = error.dot(error).div_(error.numel())
        backward(outputs.mul_(2 / error.numel()))
        return loss


def bare_step(optimizer: torch.optim.Optimizer) -> Callable[[], object]:
    """`optimizer.step`, for weights that all have gradients. Fused Adam's is cut down to its kernel.

    Around that kernel `Adam.step` spends four times as long on hooks and on sorting its tensors.
    """
    if type(optimizer) is not torch.optim.Adam or not optimizer.defaults["fused"] or len(optimizer.param_groups) > 1:
        return optimizer.step
    (group,) = optimizer.param_groups
    weights, one = group["params"], torch.ones(())
    state: list[list[Tensor]] = []

    def step() -> None:
        if not state:  # the first step makes the state
            optimizer.step()
            state.extend([optimizer.state[w][key] for w in weights] for key in ("exp_avg", "exp_avg_sq", "step"))
            return
        means, squares, steps = state
        if int(steps[0]) % 128 == 0:
            # A dead unit's moments decay into subnormal numbers, which make the kernel ten times slower.
            for moment in (*means, *squares):
                moment.masked_fill_(moment.abs() < 1e-25, 0)
        settings = {key: group[key] for key in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
        grads: Any = [weight.grad for weight in weights]
        torch._foreach_add_(steps, one, alpha=1)
        with torch.no_grad():
            torch._fused_adam_(
                weights, grads, means, squares, [], steps, beta1=group["betas"][0], beta2=group["betas"][1], **settings
            )

    return step


def _chain(*layers: nn.Module, first: bool = False) -> Stage:
    """`first`: nothing needs the gradient of the input, which saves the largest product."""
    stages = [_stage(layer, first and not n) for n, layer in enumerate(layers) if not isinstance(layer, nn.ReLU)]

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
    if isinstance(layer, ParallelPaths):
        return _paths(layer, first)
    if isinstance(layer, nn.Linear):
        return _dense(layer.weight, layer.bias, first)
    assert isinstance(layer, nn.BatchNorm1d)
    return _norm(layer)


def _dense(weight: Tensor, bias: Tensor, first: bool) -> Stage:
    def forward(x: Tensor) -> tuple[Tensor, Backward]:
        y = torch.nn.functional.linear(x, weight, bias).relu_()

        def backward(grad: Tensor) -> Tensor:
            grad = aten.threshold_backward.default(grad, y, 0)
            weight.grad, bias.grad = grad.t().mm(x), grad.sum(0)
            return grad if first else grad.mm(weight)

        return y, backward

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
    start, later = _chain(*layer.first, first=first), [_chain(*path.children()) for path in layer.later]

    def forward(x: Tensor) -> tuple[Tensor, Backward]:
        starts, back_start = start(x)
        parts = starts.split_with_sizes(layer.widths, 1)
        ends, backs = zip(*(path(part) for path, part in zip(later, parts, strict=True)), strict=True)

        def backward(grad: Tensor) -> Tensor:
            grads = [grad] * len(backs) if layer.adds else grad.split_with_sizes(layer.widths, 1)
            return back_start(torch.cat([back(part) for back, part in zip(backs, grads, strict=True)], 1))

        return layer.merge(ends), backward

    return forward
