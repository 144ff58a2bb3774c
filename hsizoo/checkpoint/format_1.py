"""What can be made of the little that a checkpoint of format 1 knows of its training scene."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hsizoo.data.labels import UNLABELLED
from hsizoo.data.samples import Samples
from hsizoo.data.splits.rules import CountSplit, RandomSplit, SpatialSplit, SplitRule
from hsizoo.engine.method import Method
from hsizoo.errors import InputError
from hsizoo.layers.preprocess import PCA, MinMax, Standardise
from hsizoo.recognition.training import TrainingHashes


def adopt(model: Method, tables: dict[str, Tensor]) -> None:
    """`tables` list the rows, columns and classes of the training pixels, by their cube's digest.

    Only hashes of them are kept, so that the model gives no labels away if it is saved again.
    """
    if not all(_lists_pixels(table, model.classes) for table in tables.values()):
        raise InputError("Its list of training pixels is damaged.")
    assert model.sensor is not None
    model.sensor = replace(model.sensor, usual=_usual(model.preprocess), of_format_1=True)
    model.seen = [
        TrainingHashes.of_positions(digest, Samples.at(*table.long().numpy())) for digest, table in tables.items()
    ]


def split_rule(training: dict[str, Any]) -> SplitRule | None:
    """The rule that the file says it was trained with, if that needs no other files."""
    rules = {rule.__name__: rule for rule in (RandomSplit, CountSplit, SpatialSplit)}
    try:
        settings = dict(training["split"])
        return rules[settings.pop("rule")](**settings)
    except (KeyError, TypeError, ValueError):
        return None


def _lists_pixels(table: Tensor, classes: int) -> bool:
    """A pixel of a class that fine-tuning has dropped is UNLABELLED."""
    places, targets = table[:2], table[2]
    return table.dtype == torch.int32 and bool(((places >= 0) & (targets >= UNLABELLED) & (targets < classes)).all())


def _usual(preprocess: Standardise) -> np.ndarray:
    """The range of most of each band's values, as far as the preprocessing tells it."""
    shift, width = preprocess.shift, preprocess.scale.reciprocal().nan_to_num(posinf=0)
    if isinstance(preprocess, MinMax):
        return torch.stack([shift, shift + width]).numpy()
    if isinstance(preprocess, PCA):
        # Whitening axes are divided by their standard deviations. What the other components held is unknown.
        lengths = preprocess.axes.square().sum(0)
        explained = (preprocess.axes / lengths).nan_to_num(0).norm(dim=1)
        width = explained + shift.abs() / 100 if preprocess.whiten else shift.abs() / 2
    return torch.stack([shift - 2 * width, shift + 2 * width]).numpy()
