"""What a method needs from a Trainer besides its steps. As a callback, it leaves the method's own hooks to the user."""

import logging
import math
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor

from hsizoo.data.datamodule import SceneDataModule
from hsizoo.engine.devices import fit_batch_to_card, leave_mps
from hsizoo.engine.fast.loop import FastLoop, choose_loop
from hsizoo.engine.metrics import HeldOutMetrics, RunningTotals
from hsizoo.engine.overrides import is_read_only
from hsizoo.errors import InputError
from hsizoo.kernels.drop_ins import use_drop_ins
from hsizoo.kernels.triton_support import keep_torch_off_broken_triton
from hsizoo.layers.batch_norm import BatchNorm, learning_norms

log = logging.getLogger(__name__)

QUICK_REFRESH = 2048  # training pixels that refresh batch norm before a validation or a checkpoint


class Engine(Callback):
    """Prepares the method, logs its epochs, and finishes it for whichever weights are validated, saved or kept.

    It also starts the fast loop's blocks of steps, in `on_train_batch_start`.
    """

    allows_fast_loop = True

    def setup(self, trainer: Trainer, model: Any, stage: str) -> None:
        self.fast_loop: FastLoop | None = None
        self.norms: list[BatchNorm] | None = None  # those that learn, while the fit is under way
        self.random_state: dict[str, Tensor] = {}  # of the fit that saved the checkpoint from which this one resumes
        leave_mps(trainer)
        keep_torch_off_broken_triton(trainer.strategy.root_device)
        data = trainer.datamodule  # type: ignore[attr-defined]
        device = trainer.strategy.root_device
        model.training_totals = RunningTotals(device)
        model.held_out_metrics = {part: HeldOutMetrics(model.classes, device) for part in ("val", "test")}
        if isinstance(data, SceneDataModule) and stage == "fit":
            model.prepare(data)
            if trainer.accumulate_grad_batches == 1:
                fit_batch_to_card(model, device)
        elif isinstance(data, SceneDataModule):
            check_sizes(model, data)
        _ = model.info  # which refuses a model that is not prepared
        use_drop_ins(model)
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
        self.fast_loop, model.loop, model.held_out = None, None, {}
        model.training_totals.take()  # a search for the learning rate may have come first
        state, self.random_state = self.random_state, {}
        if "cpu" in state:
            torch.set_rng_state(state["cpu"].cpu())
        if "cuda" in state and model.device.type == "cuda":
            torch.cuda.set_rng_state(state["cuda"].cpu(), model.device)

    def on_train_epoch_start(self, trainer: Trainer, model: Any) -> None:
        # A user's callback may change the model between epochs. The loop is then chosen, and graphs are captured, anew.
        if model.loop and all(map(is_read_only, trainer.callbacks)):  # type: ignore[attr-defined]
            return
        self.norms = learning_norms(model)
        if model.loop and not self.fast_loop:  # a fit never returns to the fast loop
            return
        loop = choose_loop(trainer)
        if loop != model.loop:
            log.info("%s", loop)
        model.loop, self.fast_loop = loop, FastLoop(trainer) if loop.name == "fast" else None

    def on_train_batch_start(self, trainer: Trainer, model: Any, batch: Any, batch_idx: int) -> None:
        # A fit that resumes in the middle of some accumulated batches completes them in the stock way.
        model.steps_taken = self.fast_loop is not None and batch_idx % trainer.accumulate_grad_batches == 0
        if self.fast_loop and model.steps_taken:
            self.fast_loop.run_block(batch_idx)
        if not model.takes_steps:  # one idle step lets validation, loggers and checkpoints take their turn
            trainer.should_stop = True

    def on_train_epoch_end(self, trainer: Trainer, model: Any) -> None:
        model.steps_taken = False
        logged = model.training_totals.take()
        if not math.isfinite(logged.get("train/loss", 0)):
            raise InputError(
                f"Training diverged in epoch {trainer.current_epoch + 1}: the loss is no longer finite. "
                f"Try a model.lr below {model.recipe.lr:g}."
            )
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
        model.held_out |= model.held_out_metrics["val"].curve_point("val")

    def on_test_start(self, trainer: Trainer, model: Any) -> None:
        data = trainer.datamodule  # type: ignore[attr-defined]
        if isinstance(data, SceneDataModule):
            model.info.check_unseen(data, model.name)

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

        checkpoint["random_state"] = {"cpu": torch.get_rng_state()}
        if model.device.type == "cuda":
            checkpoint["random_state"]["cuda"] = torch.cuda.get_rng_state(model.device)

    def on_load_checkpoint(self, trainer: Trainer, model: Any, checkpoint: dict[str, Any]) -> None:
        self.random_state = checkpoint["random_state"]


def check_sizes(model: Any, data: SceneDataModule) -> None:
    if (data.bands, data.classes) != (model.preprocess.bands, model.classes):
        raise InputError(
            f"The model is built for {model.preprocess.bands} bands and {model.classes} classes, "
            f"but {data.campaign.name} has {data.bands} and {data.classes}."
        )
    if model.margin and model.needs_positions and not data.campaign.samples.located:
        raise InputError(
            f"{model.name} looks at a pixel's neighbours, but {data.campaign.name} is a list of spectra without "
            "positions. Choose a model of single pixels, such as model=lda, sam, svm or random_forest."
        )
