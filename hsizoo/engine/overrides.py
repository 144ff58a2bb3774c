"""Finds the overrides, hooks and callbacks of a user that a shortcut would skip."""

from collections.abc import Iterator
from types import FunctionType
from typing import Any

from lightning import Callback, LightningModule
from lightning.pytorch.callbacks import (
    EarlyStopping,
    ModelCheckpoint,
    ModelSummary,
    RichModelSummary,
    RichProgressBar,
    StochasticWeightAveraging,
    TQDMProgressBar,
)
from torch import nn

from hsizoo.engine.compat import has_hooks, saves_between_steps

LIBRARIES = {"builtins", "torch", "lightning"}
STEP_HOOKS = (
    *("on_train_batch_start", "on_before_zero_grad", "on_before_backward", "on_after_backward"),
    *("on_before_optimizer_step", "on_train_batch_end"),
)
PROGRESS_BARS = TQDMProgressBar, RichProgressBar
READ_ONLY_CALLBACKS = *PROGRESS_BARS, EarlyStopping, ModelCheckpoint, ModelSummary, RichModelSummary


def package_of(definition: Any) -> str:
    return str(definition.__module__).partition(".")[0]


def is_hooked(network: nn.Module) -> bool:
    """Whether some layer has a hook, or a method that was replaced on the object itself, as `torch.compile` does."""
    return any(has_hooks(layer) or _is_patched(layer) for layer in network.modules())


def overrides(model: nn.Module, shortcut: str, *methods: str) -> bool:
    """Whether a class redefines one of the `methods` that the `shortcut` of one of its parents stands for."""
    for kind in type(model).__mro__:
        if shortcut in vars(kind):
            return False
        if vars(kind).keys() & set(methods):
            return True
    return True


def own_code_in_step(model: LightningModule) -> str | None:
    """What of the user's takes part in a training step, if anything.

    A class with `plain_steps` vouches that its methods are the same tensor code at every step, but a Lightning hook of
    its own still has to be called.
    """
    if is_hooked(model):
        return "a layer has a hook, or is compiled"
    vouched = getattr(model, "plain_steps", False)
    for kind in dict.fromkeys(kind for layer in model.modules() for kind in type(layer).__mro__):
        for name, function in _methods(kind):
            is_hook = name != "forward" and issubclass(kind, LightningModule) and hasattr(LightningModule, name)
            if is_hook and not function.__module__.startswith("hsizoo.engine"):
                return f"{kind.__name__} overrides Lightning's {name}"
            if not vouched and package_of(function) not in LIBRARIES | {"hsizoo"}:
                return f"{kind.__name__}.{name} is your own code, and the model does not set plain_steps = True"
    return None


def watches_steps(callback: Callback) -> bool:
    """Whether the callback must see each step. One that sets `allows_fast_loop` needs only blocks of them."""
    if type(callback) is ModelCheckpoint:
        return saves_between_steps(callback)
    if type(callback) in PROGRESS_BARS or getattr(callback, "allows_fast_loop", False):
        return False
    if isinstance(callback, StochasticWeightAveraging):  # it turns the backward pass off for its last epoch
        return True
    return any(getattr(getattr(callback, hook), "__func__", None) is not getattr(Callback, hook) for hook in STEP_HOOKS)


def is_read_only(callback: Callback) -> bool:
    """Whether the callback is known to leave the model's code and the optimiser's settings as they are."""
    return (
        type(callback) in READ_ONLY_CALLBACKS
        or getattr(callback, "allows_fast_loop", False)
        or package_of(type(callback)) == "hsizoo"
    )


def _is_patched(layer: nn.Module) -> bool:
    return any(callable(value) and callable(getattr(type(layer), name, None)) for name, value in vars(layer).items())


def _methods(kind: type) -> Iterator[tuple[str, FunctionType]]:
    if package_of(kind) not in LIBRARIES:
        for name, member in vars(kind).items():
            if isinstance(member, FunctionType) and name != "__init__":
                yield name, member
