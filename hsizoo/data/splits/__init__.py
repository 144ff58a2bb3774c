"""Rules that divide a campaign's labels into training, validation and test samples."""

from hsizoo.data.splits.folds import FoldSplit
from hsizoo.data.splits.masks import MaskSplit
from hsizoo.data.splits.rules import (
    AllSplit,
    BalancedSplit,
    CountSplit,
    ImageSplit,
    RandomSplit,
    SpatialSplit,
    SplitRule,
)

__all__ = [
    "AllSplit",
    "BalancedSplit",
    "CountSplit",
    "FoldSplit",
    "ImageSplit",
    "MaskSplit",
    "RandomSplit",
    "SpatialSplit",
    "SplitRule",
]
