"""What a run adds to a stock Trainer."""

import math
import time
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint

from hsizoo.data.datamodule import Loader
from hsizoo.engine.callback import QUICK_REFRESH
from hsizoo.engine.metrics import HeldOutMetrics
from hsizoo.io.write.atomic import staged
from hsizoo.layers.batch_norm import evaluating, learning_norms
from hsizoo.progress import Report, progress_bar


class FitProgress(Callback):
    """Reports how much of the fit is done, with the last epoch's figures."""

    allows_fast_loop = True

    def __init__(self, report: Report) -> None:
        self.report = report

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        history = getattr(pl_module, "history", None) or [{}]
        figures = [f"{name} {value:.4f}" for name, value in history[-1].items() if name in ("train/loss", "val/oa")]
        share = (trainer.current_epoch + batch_idx / trainer.num_training_batches) / (trainer.max_epochs or 1)
        self.report(share, "  ".join([f"epoch {trainer.current_epoch + 1}/{trainer.max_epochs}", *figures]))


class FitBar(FitProgress):
    """One bar for the whole fit."""

    def __init__(self) -> None:
        self.bar = progress_bar()
        self.task = self.bar.add_task("Training", total=1, status="")
        super().__init__(lambda share, status: self.bar.update(self.task, completed=share, status=status))

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.is_global_zero:
            self.bar.start()

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.bar.live.is_started:
            self.bar.update(self.task, completed=trainer.current_epoch / (trainer.max_epochs or 1))
            self.bar.stop()

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        self.on_train_end(trainer, pl_module)


class TestCurve(Callback):
    """Adds each epoch's test loss and accuracy to the curves. Never logged, they cannot steer anything."""

    batches: Loader | None = None

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        data = trainer.datamodule  # type: ignore[attr-defined]
        if not len(data.split.test) or not pl_module.takes_steps:
            return
        self.batches = self.batches or data.test_dataloader()
        pl_module.refresh_batch_norm(learning_norms(pl_module), QUICK_REFRESH)
        metrics = HeldOutMetrics(pl_module.classes, pl_module.device)
        with evaluating(pl_module), pl_module.unlogged(), torch.no_grad():
            for patches, targets in self.batches:
                loss, logits = pl_module.batch_loss(patches, targets)
                metrics.update(loss, logits, targets)
        pl_module.held_out |= metrics.curve_point("test")

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self.batches = None


class Resume(Checkpoint):
    """Keeps a Lightning checkpoint at `path` for a killed run to go on from, and the time spent so far."""

    interval = 2.0  # seconds of work that a kill may cost, unless an epoch is longer

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.started = time.perf_counter()
        self.due = self.started + self.interval

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        # The last epoch is never saved, so that a resumed run always passes through the end of training.
        last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        now = time.perf_counter()
        if self.path is None or last or not trainer.strategy.broadcast(now >= self.due):
            return
        with staged(self.path) as partial:
            trainer.save_checkpoint(partial)
        self.due = now + max(self.interval, 50 * (time.perf_counter() - now))

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.started -= state_dict["seconds"]


class KeepBest(Callback):
    """Stops after `patience` validations without a lower loss, and goes back to the best one's weights."""

    def __init__(self, patience: int) -> None:
        self.patience = patience
        self.best: dict[str, Any] = {"loss": math.inf, "epoch": 0, "weights": None, "waited": 0}

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        loss = float(trainer.callback_metrics["val/loss"])
        if loss < self.best["loss"]:
            weights = {name: tensor.cpu().clone() for name, tensor in pl_module.state_dict().items()}
            self.best = {"loss": loss, "epoch": trainer.current_epoch + 1, "weights": weights, "waited": 0}
        else:
            self.best["waited"] += 1
            trainer.should_stop |= self.best["waited"] >= self.patience

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.best["weights"] is not None:
            pl_module.load_state_dict(self.best["weights"])

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict
