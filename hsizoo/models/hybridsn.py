"""HybridSN (Roy et al., 2020): three 3-D convolutions and a 2-D one, all unpadded, then dense layers."""

from typing import Any

from torch import Tensor, nn

from hsizoo.errors import check_range
from hsizoo.layers.preprocess import PCA
from hsizoo.layers.toeplitz import BandConv
from hsizoo.models.recipe import Recipe
from hsizoo.models.sizes import per_device
from hsizoo.models.stem import Maps, StemMethod

LOST_BANDS = 12  # to kernels 7, 5 and 3 bands long


class HybridSN(StemMethod):
    name = "hybridsn"
    recipe = Recipe(epochs=100, batch_size=256, mixed_precision=True)
    scoring_batch = per_device(cpu=256, gpu=1024)
    trim = 8

    def __init__(self, bands: int, classes: int, patch: int = 25, components: int = 30, **recipe: Any) -> None:
        check_range("hybridsn's model.patch", patch, at_least=self.trim + 1, whole=True)
        check_range("hybridsn's model.components", components, at_least=LOST_BANDS + 1, whole=True)
        super().__init__(PCA(bands, components), classes, patch, **recipe)
        self.save_hyperparameters()
        self.first = BandConv(components, 8, taps=7)
        # Volumes are (n, channels, rows, cols, bands) with the channels stored last, so merging them moves nothing.
        self.volumes = nn.Sequential(
            nn.ReLU(), nn.Conv3d(8, 16, (3, 3, 5)), nn.ReLU(inplace=True), nn.Conv3d(16, 32, 3), nn.ReLU(inplace=True)
        )
        self.planes = nn.Sequential(nn.Conv2d(32 * (components - LOST_BANDS), 64, 3), nn.ReLU(inplace=True))
        self.dense = nn.Sequential(
            *(nn.Linear(64 * (patch - self.trim) ** 2, 256), nn.ReLU(inplace=True), nn.Dropout(0.4)),
            *(nn.Linear(256, 128), nn.ReLU(inplace=True), nn.Dropout(0.4)),
        )
        self.head = nn.Linear(128, classes)

    def stem(self, images: Tensor) -> Maps:
        merged = self.volumes(self.first(images).movedim(4, 1)).movedim(1, 4).flatten(3)
        return (self.planes(merged.movedim(3, 1)).movedim(1, 3),)

    def body(self, maps: Maps) -> Tensor:
        return self.dense(maps[0].flatten(1))
