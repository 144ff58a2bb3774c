"""Blocks of optimiser steps without the Trainer's overhead, which costs as much as a small network's step.

The steps, their order and the Trainer's counters are those of the stock loop. `choose_loop` says where it may run.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, NoReturn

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
from hsizoo.engine.overrides import own_code_in_step, watches_steps

BLOCK = 64  # steps between two of the Trainer's own batches, at which it shows progress and can be stopped
FLUSH_EVERY = 128  # steps, in which a moment of 1e-25 cannot yet decay into a subnormal number


class Loop(NamedTuple):
    """Which loop a fit takes, and why."""

    name: Literal["fast", "stock", "none"]
    reason: str

    def __str__(self) -> str:
        taken = {"fast": "The fit takes the fast loop", "stock": "The fit takes Lightning's own loop"}
        return f"{taken.get(self.name, 'The fit needs no training loop')}, since {self.reason}."


def choose_loop(trainer: Trainer) -> Loop:
    """The fast loop, unless anything of the user's would behave differently in it."""
    model: Any = trainer.lightning_module
    if not model.takes_steps:
        return Loop("none", "the model is solved in closed form")
    reason = next(_needs_of_trainer(trainer), None) or own_code_in_step(model) or _looks_at_trainer(trainer)
    return Loop("stock", reason) if reason else Loop("fast", "nothing needs to see single steps")


def _needs_of_trainer(trainer: Trainer) -> Iterator[str]:
    """What this Trainer does that the fast loop would skip."""
    loader: Any = trainer.train_dataloader
    precision = trainer.precision_plugin
    if type(trainer.strategy) is not SingleDeviceStrategy:
        yield f"the strategy is {type(trainer.strategy).__name__}"
    if type(precision) not in (Precision, DoublePrecision, MixedPrecision) or getattr(precision, "scaler", None):
        yield f"the precision is {precision.precision}"
    if type(trainer.profiler) is not PassThroughProfiler:  # type: ignore[attr-defined]
        yield "a profiler is on"
    if trainer.gradient_clip_val:
        yield "gradients are clipped"
    if trainer.enable_validation and trainer.val_check_batch != trainer.num_training_batches:
        yield "it validates within an epoch"
    if type(getattr(loader, "sampler", None)) is not Batches or loader.collate_fn is not tuple:
        yield "the loader is not a SceneDataModule's"
    if not trainer.lightning_module.automatic_optimization:
        yield "the model steps its optimiser itself"
    if _transforms_batches(trainer.datamodule):  # type: ignore[attr-defined]
        yield "the DataModule transforms each batch"
    if any(config.interval != "epoch" for config in trainer.lr_scheduler_configs):
        yield "a scheduler acts at each step"
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        if watches_steps(callback):
            yield f"the callback {type(callback).__name__} acts at each step"
    if compat.has_step_hooks(trainer.optimizers[0]):
        yield "the optimiser or a weight has a hook"
    if not compat.can_count_steps(trainer):
        yield "this version of Lightning counts its steps in an unknown way"


class _TrainerWasUsedError(Exception):
    pass


class _NoTrainer:
    """Stands in for the Trainer, and ends the step that uses it."""

    def __getattr__(self, name: str) -> NoReturn:
        raise _TrainerWasUsedError


def _looks_at_trainer(trainer: Trainer) -> str | None:
    """Try the loss on two samples. One that logs, or reads the epoch, would be frozen into a replayed graph.

    The trial leaves the model's buffers and the random generators as they were.
    """
    model: Any = trainer.lightning_module
    patches = trainer.train_dataloader.sampler.patches  # type: ignore[union-attr]
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()]
    model.trainer = _NoTrainer()
    try:
        cards = [model.device] if model.device.type == "cuda" else []
        with torch.random.fork_rng(cards), trainer.precision_plugin.forward_context():
            model.batch_loss(*patches[torch.arange(2)])
    except _TrainerWasUsedError:
        return "the model logs, or looks at the Trainer, in its steps"
    finally:
        model.trainer = trainer
        for buffer, before in buffers:
            buffer.copy_(before)
    return None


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
