"""SSRN (Zhong et al., 2018): residual blocks along the bands, then across the patch."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from hsizoo.errors import check_range
from hsizoo.layers.batch_norm import NarrowNorm
from hsizoo.layers.preprocess import Standardise
from hsizoo.layers.spectral import TAPS, CloseSpectra, OpenSpectra, spectral_conv
from hsizoo.models.recipe import Recipe
from hsizoo.models.sizes import per_device
from hsizoo.models.stem import Maps, StemMethod

WIDTH, SUMMARY = 24, 128


class Residual(nn.Sequential):
    def __init__(self, conv: Callable[[], nn.Module], norm: type[nn.Module]) -> None:
        super().__init__(conv(), norm(WIDTH), nn.ReLU(), conv(), norm(WIDTH))

    def forward(self, maps: Tensor) -> Tensor:
        return (super().forward(maps) + maps).relu_()


class SSRN(StemMethod):
    name = "ssrn"
    recipe = Recipe(epochs=200, batch_size=16, optimizer="rmsprop", lr=3e-4, weight_decay=2e-4, mixed_precision=True)
    scoring_batch = per_device(cpu=256, gpu=2048)

    def __init__(self, bands: int, classes: int, patch: int = 7, **recipe: Any) -> None:
        check_range("ssrn's number of bands", bands, at_least=TAPS)
        check_range("ssrn's model.patch", patch, at_least=3, whole=True)
        super().__init__(Standardise(bands), classes, patch, **recipe)
        self.save_hyperparameters()
        self.spectral = nn.Sequential(
            first := OpenSpectra(bands, WIDTH),
            NarrowNorm(WIDTH),
            nn.ReLU(),
            *(Residual(lambda: spectral_conv(WIDTH, WIDTH), NarrowNorm) for _ in range(2)),
            CloseSpectra(first.depth, WIDTH, SUMMARY),
            nn.BatchNorm1d(SUMMARY),
            nn.ReLU(inplace=True),
        )
        self.spatial = nn.Sequential(
            nn.Conv2d(SUMMARY, WIDTH, 3),
            nn.BatchNorm2d(WIDTH),
            nn.ReLU(inplace=True),
            *(Residual(lambda: nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.BatchNorm2d) for _ in range(2)),
        )
        self.head = nn.Linear(WIDTH, classes)

    def stem(self, images: Tensor) -> Maps:
        return (self.spectral(images).unflatten(0, images.shape[:3]),)

    def body(self, maps: Maps) -> Tensor:
        return self.spatial(maps[0].permute(0, 3, 1, 2)).mean((2, 3))
