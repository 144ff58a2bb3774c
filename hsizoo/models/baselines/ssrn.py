"""SSRN (Zhong et al., 2018): residual blocks along the bands, then across the patch.

https://doi.org/10.1109/TGRS.2017.2755542
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from hsizoo.errors import check_range
from hsizoo.layers.convolutions import TAPS, CloseSpectra, OpenSpectra, spectral_conv
from hsizoo.layers.preprocess import Standardise
from hsizoo.models.patch import Maps, PatchMethod
from hsizoo.models.recipe import Recipe

WIDTH, SUMMARY = 24, 128


class Residual(nn.Sequential):
    def __init__(self, conv: Callable[[], nn.Module]) -> None:
        super().__init__(conv(), nn.BatchNorm2d(WIDTH), nn.ReLU(), conv(), nn.BatchNorm2d(WIDTH))

    def forward(self, maps: Tensor) -> Tensor:
        return (super().forward(maps) + maps).relu_()


class SSRN(PatchMethod):
    name = "ssrn"
    recipe = Recipe(epochs=200, batch_size=16, optimizer="rmsprop", lr=3e-4, weight_decay=2e-4, mixed_precision=True)
    scoring_batch = 128

    def __init__(self, bands: int, classes: int, patch: int = 7, **recipe: Any) -> None:
        check_range("ssrn's number of bands", bands, at_least=TAPS)
        check_range("ssrn's model.patch", patch, at_least=3, whole=True)
        super().__init__(Standardise(bands), classes, patch, **recipe)
        self.save_hyperparameters()
        self.spectral = nn.Sequential(
            first := OpenSpectra(bands, WIDTH),
            nn.BatchNorm2d(WIDTH),
            nn.ReLU(),
            *(Residual(lambda: spectral_conv(WIDTH, WIDTH)) for _ in range(2)),
            CloseSpectra(first.depth, WIDTH, SUMMARY),
            nn.BatchNorm1d(SUMMARY),
            nn.ReLU(inplace=True),
        )
        self.spatial = nn.Sequential(
            nn.Conv2d(SUMMARY, WIDTH, 3),
            nn.BatchNorm2d(WIDTH),
            nn.ReLU(inplace=True),
            *(Residual(lambda: nn.Conv2d(WIDTH, WIDTH, 3, padding=1)) for _ in range(2)),
        )
        self.head = nn.Linear(WIDTH, classes)

    def features(self, patches: Tensor) -> Tensor:
        return self.body(self.stem(patches))

    def stem(self, images: Tensor) -> Maps:
        return (self.spectral(images).unflatten(0, images.shape[:3]),)

    def body(self, maps: Maps) -> Tensor:
        return self.spatial(maps[0].permute(0, 3, 1, 2)).mean((2, 3))
