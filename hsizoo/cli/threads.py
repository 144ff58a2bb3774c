"""How many threads a command trains on."""

from contextlib import ExitStack
from typing import Any

from lightning import Callback, Trainer

from hsizoo.cli.process import torch_threads


class OneThreadForSmallModels(Callback):
    """A small model's fit gains nothing from a second thread, and would wait for it whenever its core is busy.

    The number of threads changes the rounding, so this also gives a sweep's job the weights that it would have alone.
    """

    def __init__(self) -> None:
        self.during_fit = ExitStack()

    def setup(self, trainer: Trainer, model: Any, stage: str) -> None:
        if model.is_small and trainer.strategy.root_device.type == "cpu":
            self.during_fit.enter_context(torch_threads(1))

    def teardown(self, trainer: Trainer, model: Any, stage: str) -> None:
        self.during_fit.close()

    def on_exception(self, trainer: Trainer, model: Any, exception: BaseException) -> None:
        self.during_fit.close()
