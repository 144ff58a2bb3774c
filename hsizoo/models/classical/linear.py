"""The reducers that need no gradient steps: PCA, ICA, and none at all.

The baselines of the D-Path-AE paper, Scientific Reports (2025), https://doi.org/10.1038/s41598-025-01758-w
"""

import logging
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from hsizoo.data.patches import PatchDataset
from hsizoo.data.samples import Samples
from hsizoo.data.splits.parts import thinned
from hsizoo.errors import InputError
from hsizoo.layers.preprocess import PCA
from hsizoo.models.classical.classifiers import MAX_SVM_SAMPLES
from hsizoo.models.recipe import Recipe
from hsizoo.models.reducer import Reducer

log = logging.getLogger(__name__)

ICA_ITERATIONS = 1000


class Raw(Reducer):
    """The scaled bands themselves."""

    name = "raw"
    is_small = True
    recipe = Recipe(epochs=1)

    def __init__(self, bands: int, classes: int, **settings: Any) -> None:
        super().__init__(bands, classes, **settings)
        self.encoder = nn.Identity()

    def choose_code_size(self, asked: int | None) -> int:
        if asked is not None:
            raise InputError("raw keeps every band, so it takes no model.code_size.")
        return self.preprocess.bands


class PixelSVM(Raw):
    """The field's usual baseline: an SVM on the training pixels' bands."""

    name = "svm"

    def __init__(
        self,
        bands: int,
        classes: int,
        classifier: str = "svm",
        compare: bool = False,
        balance: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(bands, classes, classifier=classifier, compare=compare, balance=balance, **settings)

    def choose_samples(self, samples: Samples) -> Samples:
        """Those that the SVM would leave out are not even read."""
        samples = super().choose_samples(samples)
        return samples[thinned(samples.targets, MAX_SVM_SAMPLES, self.seed, "The SVM")]


class PrincipalComponents(Reducer):
    name = "pca"
    is_small = True
    recipe = Recipe(epochs=1)
    encoder: PCA
    whiten = False

    def __init__(self, bands: int, classes: int, **settings: Any) -> None:
        super().__init__(bands, classes, **settings)
        self.encoder = PCA(bands, self.code_size, self.whiten)

    def count_parameters(self) -> dict[str, int]:
        return {part: count + self.encoder.axes.numel() for part, count in super().count_parameters().items()}

    def solve(self, training_set: PatchDataset) -> None:
        self.fit_encoder(training_set.centres())
        super().solve(training_set)

    def fit_encoder(self, spectra: Tensor) -> None:
        """Learn from the scaled spectra (n, bands) of the training pixels."""
        self.encoder.fit(spectra, self.preprocess.used)


class IndependentComponents(PrincipalComponents):
    """FastICA: the rotation of the whitened principal components that makes them least Gaussian."""

    name = "ica"
    whiten = True

    def fit_encoder(self, spectra: Tensor) -> None:
        from sklearn.decomposition import FastICA
        from sklearn.exceptions import ConvergenceWarning

        super().fit_encoder(spectra)
        axes = self.encoder.axes
        if not (rank := int(axes.any(0).sum())):  # few pixels span fewer dimensions than the code has
            return
        ica = FastICA(whiten=False, max_iter=ICA_ITERATIONS, random_state=self.seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            ica.fit(self.encoder(spectra)[:, :rank].double().cpu().numpy())
        if ica.n_iter_ >= ICA_ITERATIONS:
            log.info("FastICA has not settled, as is usual when some components are noise. Only the tree can tell.")
        axes[:, :rank] = axes[:, :rank] @ torch.from_numpy(ica.components_.T).to(axes)
