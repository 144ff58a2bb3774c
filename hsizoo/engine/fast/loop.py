"""Blocks of optimiser steps without the Trainer's overhead, which matches a small network's whole step.

The steps, their order and the Trainer's counters are those of the stock loop. It runs only where nothing could tell.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.plugins.precision import DoublePrecision, MixedPrecision, Precision
from lightning.pytorch.profilers import PassThroughProfiler
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import Tensor

from hsizoo.data.datamodule import Batches
from hsizoo.engine import compat
from hsizoo.engine.fast.replay import Replay
from hsizoo.engine.fast.streams import wait_for_device
from hsizoo.engine.overrides import has_plain_steps, watches_steps

BLOCK = 64  # steps between two of the Trainer's own batches, at which it shows progress and can be stopped
FLUSH_EVERY = 128  # steps, in which a moment of 1e-25 cannot yet decay into a subnormal number


def can_use_fast_loop(trainer: Trainer) -> bool:
    """Whether this fit may take the fast loop."""
    loader: Any = trainer.train_dataloader
    precision = trainer.precision_plugin
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    stock_trainer = (
        type(trainer.strategy) is SingleDeviceStrategy
        and type(precision) in (Precision, DoublePrecision, MixedPrecision)
        and getattr(precision, "scaler", None) is None
        and type(trainer.profiler) is PassThroughProfiler  # type: ignore[attr-defined]
        and not trainer.gradient_clip_val
        and (not trainer.enable_validation or trainer.val_check_batch == trainer.num_training_batches)
    )
    return (
        stock_trainer
        and type(getattr(loader, "sampler", None)) is Batches
        and loader.collate_fn is tuple
        and trainer.lightning_module.automatic_optimization
        and not _transforms_batches(trainer.datamodule)  # type: ignore[attr-defined]
        and all(config.interval == "epoch" for config in trainer.lr_scheduler_configs)
        and not any(map(watches_steps, callbacks))
        and not compat.has_step_hooks(trainer.optimizers[0])
        and has_plain_steps(trainer.lightning_module)
        and compat.can_count_steps(trainer)
    )


def _transforms_batches(data: object) -> bool:
    hooks = "on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer"
    return any(not getattr(data, hook).__module__.startswith("lightning.") for hook in hooks if data is not None)


class FastLoop:
    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.optimizer = trainer, trainer.optimizers[0]
        model: Any = trainer.lightning_module
        self.model = model
        self.batches: Batches = trainer.train_dataloader.sampler  # type: ignore[union-attr]
        self.weights = [weight for group in self.optimizer.param_groups for weight in group["params"]]
        self.accumulate = trainer.accumulate_grad_batches
        self.advance: Callable[[Sequence[Tensor]], None] = self.step
        if model.recipe.cuda_graph and model.device.type == "cuda" and compat.can_clear_cublas_workspaces():
            self.advance = Replay(self.step, self.optimizer)

    def run_block(self, batch_index: int) -> None:
        """Take the step of the batch that the Trainer has fetched, and the steps that follow it."""
        trainer = self.trainer
        left = int(trainer.num_training_batches) - batch_index
        steps = math.ceil(left / self.accumulate)
        if trainer.progress_bar_callback and steps > 1:
            steps -= 1  # Lightning's bars count to the batch that begins a block, so the last has one of its own
        steps = min(steps, BLOCK)
        if trainer.max_steps >= 0:
            steps = min(steps, trainer.max_steps - trainer.global_step)
        batches = self.batches.take(min(steps * self.accumulate, left))
        for step in range(steps):
            self.advance(batches[step * self.accumulate : (step + 1) * self.accumulate])
        if self.model.device.type == "cpu" and trainer.global_step % FLUSH_EVERY + steps >= FLUSH_EVERY:
            flush_moments(self.optimizer)
        self.optimizer.zero_grad()  # the Trainer's own step, which follows, then changes nothing
        compat.count_steps(trainer, len(batches) - 1, steps - 1)
        wait_for_device(self.model.device)

    def step(self, batches: Sequence[Tensor]) -> None:
        for weight in self.weights:  # `zero_grad`, without the profiler's bookkeeping
            weight.grad = None
        for numbers in batches:
            with self.trainer.precision_plugin.forward_context():
                loss = self.model.training_loss(*self.batches.patches[numbers])
            (loss / self.accumulate if self.accumulate > 1 else loss).backward()
        self.optimizer.step()


@torch.no_grad()
def flush_moments(optimizer: torch.optim.Optimizer) -> None:
    """Zero the moments of dead units before they decay into subnormal numbers, which slow a CPU's step tenfold."""
    for state in optimizer.state.values():
        for key in state.keys() & {"exp_avg", "exp_avg_sq"}:
            state[key].masked_fill_(state[key].abs() < 1e-25, 0)
