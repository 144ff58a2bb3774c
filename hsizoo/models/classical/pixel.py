"""What the classifiers of single spectra share: no window, no gradient steps, and arrays in place of weights."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from hsizoo.data.patches import PatchDataset
from hsizoo.data.samples import Samples
from hsizoo.data.splits.parts import thinned
from hsizoo.layers.classifiers import Fitted
from hsizoo.layers.preprocess import Standardise
from hsizoo.models.patch import PatchMethod
from hsizoo.models.recipe import Recipe


class PixelClassifier(PatchMethod):
    """A subclass gives a `Fitted` head, and `fit_arrays` to fill it."""

    recipe = Recipe(epochs=1)
    head: Fitted
    most_samples: ClassVar[int] = 50_000
    scoring_batch = 16384

    def __init__(self, preprocess: Standardise, classes: int, **recipe: Any) -> None:
        super().__init__(preprocess, classes, 1, **recipe)

    def fit_arrays(self, spectra: np.ndarray, samples: Samples) -> dict[str, np.ndarray]:
        """The head's arrays, from the samples' preprocessed spectra (n, bands)."""
        raise NotImplementedError

    def features(self, patches: Tensor) -> Tensor:
        return patches.flatten(1)

    def choose_samples(self, samples: Samples) -> Samples:
        return samples[thinned(samples.targets, self.most_samples, self.seed, self.name)]

    def solve(self, training_set: PatchDataset) -> None:
        arrays = self.fit_arrays(training_set.centres().float().cpu().numpy(), training_set.samples)
        self.head.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})

    def count_parameters(self) -> dict[str, int]:
        return {"extractor": 0, "total": sum(array.numel() for array in self.head.state_dict().values())}
