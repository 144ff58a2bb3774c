"""What a method needs from a Trainer besides its steps. As a callback, it leaves the method's own hooks to the user."""

import math
from typing import Any

import torch
from lightning import Callback, Trainer

from hsizoo.data.datamodule import SceneDataModule
from hsizoo.engine.devices import fit_batch_to_card, leave_mps
from hsizoo.engine.fast.loop import FastLoop, can_use_fast_loop
from hsizoo.engine.metrics import RunningTotals, loss_and_oa
from hsizoo.engine.overrides import only_looks
from hsizoo.errors import InputError
from hsizoo.kernels.triton_support import keep_torch_off_broken_triton
from hsizoo.layers.batch_norm import BatchNorm, learning_norms

QUICK_REFRESH = 2048  # training pixels that refresh batch norm before a validation or a checkpoint


class Engine(Callback):
    """Prepares the method, logs its epochs, and finishes it for whichever weights are validated, saved or kept."""

    only_looks = True

    def setup(self, trainer: Trainer, model: Any, stage: str) -> None:
        self.fast_loop: FastLoop | None = None
        self.norms: list[BatchNorm] | None = None  # those that learn, while the fit is under way
        leave_mps(trainer)
        keep_torch_off_broken_triton(trainer.strategy.root_device)
        data = trainer.datamodule  # type: ignore[attr-defined]
        model.tallies = {
            part: RunningTotals(model.classes, trainer.strategy.root_device) for part in ("train", "val", "test")
        }
        if isinstance(data, SceneDataModule):
            if stage == "fit":
                model.prepare(data)
                if trainer.accumulate_grad_batches == 1 and fit_batch_to_card(model, trainer.strategy.root_device):
                    model.serve(data, model.training_set)
            else:
                model.serve(data)
        elif model.sensor is None:
            raise InputError(f"Give the Trainer a SceneDataModule, or call {model.name}'s prepare(data) first.")
        if stage == "fit":
            model.history, recipe = [], model.recipe
            if recipe.accumulate > 1:
                if trainer.accumulate_grad_batches not in (1, recipe.accumulate):
                    raise InputError("Set model.accumulate or the Trainer's accumulate_grad_batches, not both.")
                trainer.accumulate_grad_batches = recipe.accumulate

    def teardown(self, trainer: Trainer, model: Any, stage: str) -> None:
        self.fast_loop, model.steps_taken = None, False
        if model.training_set is not None:
            model.training_set.release()

    def on_exception(self, trainer: Trainer, model: Any, exception: BaseException) -> None:
        self.fast_loop, model.steps_taken = None, False

    def on_fit_start(self, trainer: Trainer, model: Any) -> None:
        if not model.training:  # as a loaded model is
            model.train()
        if not model.takes_steps:
            model.finish_training()

    def on_sanity_check_start(self, trainer: Trainer, model: Any) -> None:
        self.norms = learning_norms(model)

    def on_train_start(self, trainer: Trainer, model: Any) -> None:
        self.fast_loop, self.first_epoch = None, True
        model.held_out = {}
        model.tallies["train"].take()  # a search for the learning rate may have come first
        model.resume_random_state()

    def on_train_epoch_start(self, trainer: Trainer, model: Any) -> None:
        # Another callback may change the model between epochs, so it is asked again, and graphs are captured anew.
        settled = all(map(only_looks, trainer.callbacks))  # type: ignore[attr-defined]
        if self.first_epoch or not settled:
            self.norms = learning_norms(model)
            fast = (self.first_epoch or self.fast_loop) and model.takes_steps and can_use_fast_loop(trainer)
            self.fast_loop = FastLoop(trainer) if fast else None
        self.first_epoch = False

    def on_train_batch_start(self, trainer: Trainer, model: Any, batch: Any, batch_idx: int) -> None:
        # A fit that resumes in the middle of some accumulated batches completes them in the stock way.
        model.steps_taken = self.fast_loop is not None and batch_idx % trainer.accumulate_grad_batches == 0
        if self.fast_loop and model.steps_taken:
            self.fast_loop.run_block(batch_idx)
        if not model.takes_steps:  # one idle step lets validation, loggers and checkpoints take their turn
            trainer.should_stop = True

    def on_train_epoch_end(self, trainer: Trainer, model: Any) -> None:
        model.steps_taken = False
        figures = model.tallies["train"].take()
        if not math.isfinite(figures.get("loss", 0)):
            raise InputError(
                f"Training diverged in epoch {trainer.current_epoch + 1}: the loss is no longer finite. "
                f"Try a model.lr below {model.recipe.lr:g}."
            )
        logged = loss_and_oa("train", figures)
        model.log_dict(logged, prog_bar=True, sync_dist=True)
        if model.takes_steps:
            model.history.append({"epoch": trainer.current_epoch + 1, **logged, **model.held_out})
        model.held_out = {}

    def on_train_end(self, trainer: Trainer, model: Any) -> None:
        if model.takes_steps:
            model.finish_training(norms=self.norms)
        self.norms = None

    def on_validation_epoch_start(self, trainer: Trainer, model: Any) -> None:
        if self.norms is not None and not trainer.sanity_checking:
            model.refresh_batch_norm(self.norms, QUICK_REFRESH)

    def on_validation_epoch_end(self, trainer: Trainer, model: Any) -> None:
        model.held_out |= loss_and_oa("val", self._log_class_scores(model, "val"))

    def on_test_start(self, trainer: Trainer, model: Any) -> None:
        if isinstance(data := trainer.datamodule, SceneDataModule):  # type: ignore[attr-defined]
            model.check_unseen(data)

    def on_test_epoch_end(self, trainer: Trainer, model: Any) -> None:
        self._log_class_scores(model, "test")

    def _log_class_scores(self, model: Any, part: str) -> dict[str, float]:
        figures = model.tallies[part].take()
        model.log_dict({f"{part}/{name}": figures[name] for name in ("aa", "kappa") if name in figures}, sync_dist=True)
        return figures

    def on_save_checkpoint(self, trainer: Trainer, model: Any, checkpoint: dict[str, Any]) -> None:
        """Make the file's weights a whole model, and leave the one in training as it was.

        A weight-averaging callback has by now put its own weights into the file.
        """
        live = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        model.load_state_dict(live | model.trained_part(checkpoint["state_dict"]))
        if model.takes_steps and self.norms is not None:
            is_last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
            with torch.random.fork_rng(devices=[]):
                model.finish_training(norms=self.norms, at_most=None if is_last else QUICK_REFRESH)
        checkpoint["state_dict"] = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        model.load_state_dict(live)
