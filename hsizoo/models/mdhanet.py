"""MDHANet, and MSDAN, whose extractor and head it builds on.

*MDHANet: Rethinking HOG as a Prior in Dense Networks with Self-Attention for Hyperspectral Image Classification*.
Its blocks and their equations are in layers/mdfe.py and layers/dhogsa.py. MSDAN is Wang and Fan's *Multiscale Densely
Connected Attention Network for Hyperspectral Image Classification*, IEEE JSTARS 15, 2022,
https://doi.org/10.1109/JSTARS.2022.3145917
"""

from typing import Any

import torch
from torch import Tensor, nn

from hsizoo.data.patches import MAX_PATCH
from hsizoo.errors import check_choice, check_range
from hsizoo.layers.dhogsa import DHOGSA
from hsizoo.layers.mdfe import MDFE, WIDTH, channels_first, channels_last, norm_relu, spatial, spectral
from hsizoo.layers.preprocess import PCA
from hsizoo.models.patch import PatchMethod
from hsizoo.models.recipe import Recipe

POOL = 7  # the side of the head's max pool
COLLAPSED, FEATURES = 256, 64  # the head's channels after its first and its second convolution
CACHED_VOXELS = 8 * 8 * 19**2  # spectral slices x pixels that a CPU scores at once: eight of the paper's patches


class Network(nn.Module):
    """(n, patch, patch, components) to (n, 64): MDFE, DHOGSA on each spectral slice, and MSDAN's head."""

    def __init__(self, depth: int, mdfe: MDFE, attention: DHOGSA | None) -> None:
        super().__init__()
        self.mdfe, self.attention = mdfe, attention
        self.collapse = nn.Sequential(norm_relu(WIDTH), nn.Conv2d(WIDTH, COLLAPSED, (depth, 1)))
        self.shared_norm = norm_relu(1)
        self.finish = nn.Sequential(
            nn.Conv2d(COLLAPSED, FEATURES, 1),
            nn.MaxPool2d(POOL),
            norm_relu(FEATURES),
            nn.Conv2d(FEATURES, FEATURES, 3, padding=1),
        )

    def forward(self, patches: Tensor) -> Tensor:
        """The shapes are for patches of side S, and D spectral slices: half the components, rounded up."""
        volume = self.mdfe(channels_first(patches))  # Eqs. 1-11: (n, 160, D, S, S)
        if self.attention is not None:
            volume = volume + spatial(self.attention, volume)  # Eqs. 12-27, on each slice, with a skip
        maps = spectral(self.collapse, volume).squeeze(2)  # (n, 256, S, S)
        maps = self._norm_as_one_channel(maps)
        return self.finish(maps).mean((2, 3))  # (n, 64, S // 7, S // 7) -> (n, 64)

    def _norm_as_one_channel(self, maps: Tensor) -> Tensor:
        """MSDAN takes the 256 channels for the spectrum of a single one, so they share their statistics."""
        pixels = channels_last(maps)  # (n, S, S, 256)
        one_channel = channels_first(pixels.flatten(1, 2)[..., None])  # (n, 1, S S, 256)
        return channels_first(self.shared_norm(one_channel).view_as(pixels))


class MultiScaleMethod(PatchMethod):
    """What MDHANet and MSDAN share: whitened PCA, the `Network`, a linear layer and the training recipe."""

    recipe = Recipe(
        epochs=200,
        batch_size=64,
        optimizer="adamw",
        lr=3e-4,
        weight_decay=5e-3,
        schedule="cosine",
        mixed_precision=True,
    )

    def __init__(self, pca: PCA, classes: int, patch: int, mdfe: MDFE, attention: DHOGSA | None, **recipe: Any) -> None:
        super().__init__(pca, classes, patch, **recipe)
        check_range(f"{self.name}'s model.patch", patch, at_least=POOL)
        depth = (pca.channels + 1) // 2
        self.extractor = Network(depth, mdfe, attention).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.head = nn.Linear(FEATURES, classes)
        self.scoring_batch = max(CACHED_VOXELS // (depth * patch**2), 1)

    def features(self, patches: Tensor) -> Tensor:
        return self.extractor(patches)


class MDHANet(MultiScaleMethod):
    """`dense` and `attention` switch the two parts that the paper's Table 6 ablates."""

    name = "mdhanet"

    def __init__(
        self,
        bands: int,
        classes: int,
        patch: int = 19,
        components: int = 16,
        window: int = 5,
        dense: bool = True,
        attention: bool = True,
        **recipe: Any,
    ) -> None:
        check_range("model.window", window, at_least=1, at_most=MAX_PATCH, whole=True)
        check_choice("model.dense", dense, (True, False))
        check_choice("model.attention", attention, (True, False))
        layers = MDFE(dense), DHOGSA(WIDTH, window) if attention else None
        super().__init__(_pca(bands, components), classes, patch, *layers, **recipe)
        self.save_hyperparameters()


class MSDAN(MultiScaleMethod):
    """Wang and Fan (2022): no DHOGSA, and batch norm and ReLU before each convolution."""

    name = "msdan"

    def __init__(self, bands: int, classes: int, patch: int = 19, components: int = 16, **recipe: Any) -> None:
        layers = MDFE(preactivation=True), None
        super().__init__(_pca(bands, components), classes, patch, *layers, **recipe)
        self.save_hyperparameters()


def _pca(bands: int, components: int) -> PCA:
    check_range("model.components", components, at_least=1, at_most=bands, whole=True)
    return PCA(bands, components)
