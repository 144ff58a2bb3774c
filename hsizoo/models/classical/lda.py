"""Linear discriminant analysis, with the classes' common covariance shrunk towards a multiple of the identity.

`shrinkage="auto"` is the estimate of Ledoit and Wolf (2004), https://doi.org/10.1016/S0047-259X(03)00096-4
"""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hsizoo.data.samples import Samples
from hsizoo.errors import InputError, check_range
from hsizoo.layers.classifiers import Fitted
from hsizoo.layers.preprocess import Standardise
from hsizoo.models.classical.pixel import PixelClassifier

IMPOSSIBLE = -1e4  # how far a class without training pixels stays behind


class Discriminants(Fitted):
    """x @ weights + bias, which are the logarithms of the classes' posteriors up to a constant."""

    weights: Tensor
    bias: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(width, classes, weights=torch.zeros(0, classes), bias=torch.zeros(classes))

    @property
    def values_per_code(self) -> int:
        return self.width + self.classes

    def prepare(self) -> None:
        if self.size != self.width:
            raise ValueError("The discriminants do not have a weight for each band.")

    def outputs(self, codes: Tensor) -> Tensor:
        return torch.addmm(self.bias, codes, self.weights)


class LDA(PixelClassifier):
    name = "lda"
    is_small = True

    def __init__(self, bands: int, classes: int, shrinkage: float | str = 0.01, **recipe: Any) -> None:
        if shrinkage != "auto":
            check_range("model.shrinkage", shrinkage, at_least=0, at_most=1)
        super().__init__(Standardise(bands), classes, **recipe)
        self.save_hyperparameters()
        self.shrinkage, self.head = shrinkage, Discriminants(bands, classes)

    def fit_arrays(self, spectra: np.ndarray, samples: Samples) -> dict[str, np.ndarray]:
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        present = np.unique(samples.targets)
        if len(present) == len(samples):
            raise InputError("lda needs two spectra of some class to see how they vary. model=sam needs only one.")
        priors = np.full(len(present), 1 / len(present)) if self.recipe.class_weights else None
        lda = LinearDiscriminantAnalysis("lsqr", self.shrinkage, priors)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a class with one spectrum
            lda.fit(spectra.astype(np.float64), samples.targets)
        # For two classes scikit-learn gives only the second's lead over the first.
        scored = present[-len(lda.intercept_) :]
        weights, bias = np.zeros((spectra.shape[1], self.classes)), np.zeros(self.classes)
        weights[:, scored], bias[scored] = lda.coef_.T, lda.intercept_
        absent = ~np.isin(np.arange(self.classes), present)
        weights[:, absent], bias[absent] = weights[:, present[:1]], bias[present[0]] + IMPOSSIBLE
        return {"weights": weights, "bias": bias}
