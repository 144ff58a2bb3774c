"""SSFTT (Sun et al., 2022): two convolutions, four tokens pooled by attention, and one transformer layer.

https://doi.org/10.1109/TGRS.2022.3144158
"""

from typing import Any

import torch
from torch import Tensor, nn

from hsizoo.errors import check_range
from hsizoo.layers.batch_norm import LastAxisNorm
from hsizoo.layers.convolutions import BandConv
from hsizoo.layers.preprocess import PCA
from hsizoo.layers.transformer import WIDTH, EncoderLayer, Sequencer
from hsizoo.models.patch import Maps, PatchMethod
from hsizoo.models.recipe import Recipe

TOKENS = 4


class SSFTT(PatchMethod):
    name = "ssftt"
    recipe = Recipe(epochs=100, batch_size=64, mixed_precision=True)
    trim = 4
    strip_pixels = 4096

    def __init__(self, bands: int, classes: int, patch: int = 13, components: int = 30, **recipe: Any) -> None:
        check_range("ssftt's model.patch", patch, at_least=self.trim + 1, whole=True)
        check_range("ssftt's model.components", components, at_least=3, whole=True)
        super().__init__(PCA(bands, components), classes, patch, **recipe)
        self.save_hyperparameters()
        self.volumes = nn.Sequential(BandConv(8, taps=3), LastAxisNorm(8), nn.ReLU())
        self.planes = nn.Sequential(
            nn.Conv2d(8 * (components - 2), WIDTH, 3), nn.BatchNorm2d(WIDTH), nn.ReLU(inplace=True)
        )
        self.score, self.value = nn.Linear(WIDTH, TOKENS, bias=False), nn.Linear(WIDTH, WIDTH, bias=False)
        nn.init.xavier_normal_(self.score.weight)
        nn.init.xavier_normal_(self.value.weight)
        self.sequencer = Sequencer(TOKENS, token_std=0.0, position_std=0.02)
        self.layer = EncoderLayer(heads=8, qkv_bias=True, scale=WIDTH**-0.5)
        self.head = nn.Linear(WIDTH, classes)

    def features(self, patches: Tensor) -> Tensor:
        return self.body(self.stem(patches))

    def stem(self, images: Tensor) -> Maps:
        vectors = self.planes(self.volumes(images).flatten(3).movedim(3, 1)).movedim(1, 3)
        return vectors, self.score(vectors)

    def body(self, maps: Maps) -> Tensor:
        vectors, scores = (one.flatten(1, 2) for one in maps)
        sums = torch.bmm(scores.mT.softmax(2), vectors).transpose(0, 1).to(self.value.weight.dtype)
        with torch.autocast(sums.device.type, enabled=False):  # five tokens are too few to repay the casts
            # The value matrix is linear, so it can take the four weighted sums in place of every vector.
            return self.layer(self.sequencer(self.value(sums)), read=1)[0]
