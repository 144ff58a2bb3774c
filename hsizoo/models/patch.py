"""The base of every model: a classifier of the patch around a pixel."""

from dataclasses import replace
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from hsizoo.data.patches import check_patch
from hsizoo.engine.method import Method
from hsizoo.layers.preprocess import Standardise
from hsizoo.models.recipe import Recipe

Maps = tuple[Tensor, ...]


class PatchMethod(Method):
    """A subclass gives `features`, a `head` and its `recipe`. Keyword arguments override the recipe.

    Neighbouring patches overlap, so a scene is mapped far faster if they can share their work. A subclass may offer
    that in one of two ways, and the engine takes it only where it gives what `forward` gives:

    - `stem(images)`, of unpadded or per-pixel layers that take `trim` rows and columns off, and `body(maps)`, where
      `features(patches)` is `body(stem(patches))`;
    - `image_logits(images)` and `image_features(images)`, which give the outputs of every whole patch of images
      (n, rows, cols, channels) at once.
    """

    recipe = Recipe()
    trim = 0

    def __init__(self, preprocess: Standardise, classes: int, patch: int, **recipe: Any) -> None:
        check_patch(patch)
        super().__init__(preprocess, classes, patch // 2, replace(self.recipe, **recipe))
        self.patch = patch

    def forward(self, patches: Tensor) -> Tensor:
        return self.head(self.features(patches))

    def loss(self, patches: Tensor, targets: Tensor) -> tuple[Tensor, Tensor | None]:
        logits = self(patches)
        return F.cross_entropy(logits, targets, self.class_weights), logits
