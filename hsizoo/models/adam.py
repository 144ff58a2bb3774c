"""Adam's step on a CPU, where the code around its kernel takes a small network several times as long."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam, AdamW, Optimizer

FLUSH_EVERY = 128  # steps, in which a moment of 1e-25 cannot yet decay into a subnormal number


def bare_step(optimizer: Optimizer) -> Callable[[], object]:
    """`optimizer.step`. Fused Adam's is cut down to its kernel, without the hooks and the sorting of tensors."""
    group = optimizer.param_groups[0]
    if type(optimizer) not in (Adam, AdamW) or not group["fused"] or group["amsgrad"]:
        return optimizer.step
    weights, one = group["params"], torch.ones(())
    kernel = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
    state: list[list[Tensor]] = []

    def step() -> None:
        grads: Any = [weight.grad for weight in weights]
        if len(optimizer.param_groups) > 1 or any(grad is None for grad in grads):
            optimizer.step()
        elif not state:
            optimizer.step()  # which makes the state
            state.extend([optimizer.state[w][key] for w in weights] for key in ("exp_avg", "exp_avg_sq", "step"))
        else:
            means, squares, steps = state
            settings = {key: group[key] for key in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
            beta1, beta2 = group["betas"]
            with torch.no_grad():
                torch._foreach_add_(steps, one, alpha=1)
                kernel(weights, grads, means, squares, [], steps, beta1=beta1, beta2=beta2, **settings)

    return step


def flush_moments(optimizer: Optimizer) -> None:
    """Zero the moments of dead units before they decay into subnormal numbers, which slow the step tenfold."""
    for state in optimizer.state.values():
        for key in state.keys() & {"exp_avg", "exp_avg_sq"}:
            state[key].masked_fill_(state[key].abs() < 1e-25, 0)
