"""One fit with a stock Trainer."""

import logging
import signal
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.utilities.exceptions import SIGTERMException

from hsizoo.data.datamodule import SceneDataModule
from hsizoo.engine.devices import idle_card_advice
from hsizoo.engine.method import Method
from hsizoo.errors import InputError, check_choice, check_range
from hsizoo.runs.callbacks import FitBar, KeepBest, Resume

log = logging.getLogger(__name__)

PRECISIONS = "32-true", "bf16-mixed", "16-mixed", "32", "bf16", "16"  # the scaling needs float32 weights


@dataclass(frozen=True)
class Fit:
    model: Method  # trained, on the Trainer's device
    epochs: int  # of the weights that it has
    seconds: float
    leads: bool  # false in all but the first process of a parallel fit


def fit(
    make_model: Callable[[], Method],
    data: SceneDataModule,
    options: Mapping[str, Any],
    *,
    patience: int | None = None,
    resume: Path | None = None,
) -> Fit:
    """Train a model made under the data's seed. `options` are the Trainer's; `resume` is kept up to date."""
    torch.manual_seed(data.seed)
    torch.backends.cudnn.deterministic = True
    model = make_model()

    options = {"max_epochs": model.recipe.epochs, **options}
    check_range("trainer.max_epochs", options["max_epochs"], at_least=1, whole=True)
    check_choice("trainer.precision", str(options.get("precision", 32)), PRECISIONS)
    if options.get("accelerator", "auto") == "auto" and not torch.cuda.is_available():
        options["accelerator"] = "cpu"  # rather than Apple's GPU, which lacks some of the operations
    if options.get("accelerator") in ("gpu", "cuda") and (advice := idle_card_advice()):
        raise InputError(advice)
    clock, best = Resume(resume), None
    callbacks = [*(options.pop("callbacks", None) or []), clock]
    if options.pop("enable_progress_bar", True):
        callbacks.append(FitBar())
    if patience is not None:
        check_range("patience", patience, at_least=1, whole=True)
        if not len(data.split.val):
            raise InputError("patience needs validation pixels. Set split.val_fraction, for example to 0.1.")
        best = KeepBest(patience)
        callbacks.append(best)

    defaults: dict[str, Any] = {"devices": 1, "logger": False, "enable_model_summary": False, "num_sanity_val_steps": 0}
    if options.get("num_nodes", 1) == 1:
        # Left to itself, Lightning would take a Slurm job for one process of a parallel fit.
        defaults["plugins"] = [LightningEnvironment()]
    resumed = resume if resume and resume.exists() else None
    if resumed:
        log.warning("Resuming from %s", resumed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)  # advice about loaders and logging intervals
        warnings.filterwarnings("ignore", module="lightning.pytorch.utilities._pytree")
        try:
            trainer = Trainer(**(defaults | options), callbacks=callbacks, enable_progress_bar=False)
        except (MisconfigurationException, TypeError, ValueError) as error:
            raise InputError(f"The trainer settings are wrong: {error}") from error
        try:
            trainer.fit(model, data, ckpt_path=resumed, weights_only=True)
        except SIGTERMException as stop:  # which would exit with 0
            raise SystemExit(128 + signal.SIGTERM) from stop
        except MisconfigurationException as error:
            raise InputError(f"The trainer settings are wrong: {error}") from error
    epochs = best.best["epoch"] if best else trainer.current_epoch
    return Fit(model.to(trainer.strategy.root_device), epochs, clock.seconds, trainer.is_global_zero)
