"""D-Path-AE, its one-path form and the 3-D residual autoencoder that it is compared with.

Scientific Reports (2025), https://doi.org/10.1038/s41598-025-01758-w. The layers are in layers/autoencoders.py.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.errors import check_choice, check_range
from hsizoo.layers.autoencoders import ParallelPaths, VolumeDecoder, VolumeEncoder, dense
from hsizoo.models.classical.classifiers import CLASSIFIERS
from hsizoo.models.recipe import Recipe
from hsizoo.models.reducer import Reducer

MAX_LAYERS = 16


class Autoencoder(Reducer):
    """Learns codes by the mean squared error of their reconstruction (Eq. 5), and then fits the classifier.

    With `classifier="joint"`, `joint_weight` times a small head's cross-entropy is added to that loss instead.
    `noise` is the standard deviation of Gaussian noise on the scaled training inputs; the targets stay clean.
    """

    decoder: nn.Module
    classifier_choices = (*CLASSIFIERS, "joint")

    def __init__(
        self, bands: int, classes: int, noise: float = 0.0, joint_weight: float = 0.1, **settings: Any
    ) -> None:
        check_range("model.noise", noise, at_least=0)
        check_range("model.joint_weight", joint_weight, above=0)
        super().__init__(bands, classes, **settings)
        self.noise, self.joint_weight = noise, joint_weight

    def reconstruct(self, patches: Tensor) -> Tensor:
        """The scaled spectra (n, bands) of the patches' centres, as they come back from their codes."""
        return self.decoder(self.features(patches)).view_as(patches)[:, self.margin, self.margin]

    def corrupt(self, inputs: Tensor) -> Tensor:
        return inputs.add(torch.randn_like(inputs), alpha=self.noise) if self.training and self.noise else inputs

    def loss(self, patches: Tensor, targets: Tensor) -> tuple[Tensor, Tensor | None]:
        codes = self.features(self.corrupt(patches))
        error = F.mse_loss(self.decoder(codes), patches.flatten(1))
        if self.classifier == "joint":
            logits = self.head(codes)
            return error + self.joint_weight * F.cross_entropy(logits, targets, self.class_weights), logits
        return error, None


class DPathAE(Autoencoder):
    """Parallel dense paths, merged (Eq. 7) and batch-normalised; the decoder is dense, ReLU and batch norm."""

    name = "dpath_ae"
    recipe = Recipe(epochs=1000, batch_size=256)
    is_small = True

    def __init__(
        self,
        bands: int,
        classes: int,
        paths: int = 2,
        layers: int = 1,
        decoder_layers: int = 1,
        merge: str = "add",
        **settings: Any,
    ) -> None:
        for name, count in (("paths", paths), ("layers", layers), ("decoder_layers", decoder_layers)):
            check_range(f"model.{name}", count, at_least=1, at_most=MAX_LAYERS, whole=True)
        check_choice("model.merge", merge, ("add", "concat"))
        super().__init__(bands, classes, **settings)
        size = self.code_size
        self.encoder = nn.Sequential(ParallelPaths(bands, size, paths, layers, merge), nn.BatchNorm1d(size))
        output = nn.BatchNorm1d(bands)
        # Start near the inputs' range. From a standard deviation of 1, the quickest way down is to kill a band's ReLU.
        nn.init.constant_(output.weight, 0.1)
        nn.init.constant_(output.bias, 0.5)
        self.decoder = nn.Sequential(*dense(*[size] * decoder_layers, bands), output)


class NaiveAE(DPathAE):
    name = "naive_ae"

    def __init__(self, bands: int, classes: int, paths: int = 1, **settings: Any) -> None:
        super().__init__(bands, classes, paths, **settings)


class ResAE3D(Autoencoder):
    """Pande and Banerjee's autoencoder of 11 x 11 patches, with a dense layer on each side of the code."""

    name = "res_ae3d"
    recipe = Recipe(epochs=200, batch_size=64, optimizer="nadam", lr=5e-5, mixed_precision=True)
    window = 11
    scoring_batch = 8

    def __init__(self, bands: int, classes: int, filters: int = 32, **settings: Any) -> None:
        check_range("model.filters", filters, at_least=1, at_most=256, whole=True)
        super().__init__(bands, classes, **settings)
        self.encoder = VolumeEncoder(bands, self.code_size, filters)
        self.decoder = VolumeDecoder(bands, self.code_size, filters)

    def features(self, patches: Tensor) -> Tensor:
        return self.encoder(patches)
