"""HybridSN (Roy et al., 2020): three 3-D convolutions and a 2-D one, all unpadded, then dense layers.

https://doi.org/10.1109/LGRS.2019.2918719
"""

from typing import Any

from torch import Tensor, nn

from hsizoo.errors import check_range
from hsizoo.layers.convolutions import BandConv
from hsizoo.layers.preprocess import PCA
from hsizoo.models.patch import Maps, PatchMethod
from hsizoo.models.recipe import Recipe

LOST_BANDS = 12  # to kernels 7, 5 and 3 bands long


class HybridSN(PatchMethod):
    name = "hybridsn"
    recipe = Recipe(epochs=100, batch_size=256, mixed_precision=True)
    scoring_batch = 128
    trim = 8

    def __init__(self, bands: int, classes: int, patch: int = 25, components: int = 30, **recipe: Any) -> None:
        check_range("hybridsn's model.patch", patch, at_least=self.trim + 1, whole=True)
        check_range("hybridsn's model.components", components, at_least=LOST_BANDS + 1, whole=True)
        super().__init__(PCA(bands, components), classes, patch, **recipe)
        self.save_hyperparameters()
        self.first = BandConv(8, taps=7)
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

    def features(self, patches: Tensor) -> Tensor:
        return self.body(self.stem(patches))

    def stem(self, images: Tensor) -> Maps:
        merged = self.volumes(self.first(images).movedim(4, 1)).movedim(1, 4).flatten(3)
        return (self.planes(merged.movedim(3, 1)).movedim(1, 3),)

    def body(self, maps: Maps) -> Tensor:
        return self.dense(maps[0].flatten(1))
