"""Sizes that depend on where a model is."""

from dataclasses import dataclass
from typing import Any

from lightning import LightningModule


@dataclass(frozen=True)
class _PerDevice:
    cpu: int
    gpu: int

    def __get__(self, model: LightningModule | None, owner: type) -> int:
        return self.cpu if model is None or model.device.type == "cpu" else self.gpu


def per_device(*, cpu: int, gpu: int) -> Any:
    """A class attribute that reads as one number or the other. A model can still be given its own.

    A CPU is quickest on batches that stay in its cache, and those would leave a GPU waiting for its next kernel.
    The zoo's `gpu` sizes are meant to take at most 2 GB at the default settings.
    """
    return _PerDevice(cpu, gpu)
