"""SpectralFormer (Hong et al., 2022): a transformer with one token a band, and cross-layer fusion.

https://doi.org/10.1109/TGRS.2021.3130716
"""

from typing import Any

import torch
from torch import Tensor, nn

from hsizoo.layers.preprocess import MinMax
from hsizoo.layers.transformer import WIDTH, EncoderLayer, Fusion, Sequencer
from hsizoo.models.patch import PatchMethod
from hsizoo.models.recipe import Recipe


class SpectralFormer(PatchMethod):
    """`patch=1` is the paper's pixel-wise form."""

    name = "spectralformer"
    border = "mirror"
    recipe = Recipe(epochs=300, batch_size=64, lr=5e-4, weight_decay=5e-3, schedule="step", mixed_precision=True)
    scoring_batch = 64

    def __init__(self, bands: int, classes: int, patch: int = 7, **recipe: Any) -> None:
        super().__init__(MinMax(bands), classes, patch, **recipe)
        self.save_hyperparameters()
        self.embed, self.sequencer = nn.Linear(3 * patch**2, WIDTH), Sequencer(bands)
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(5))
        self.fusions = nn.ModuleList(Fusion(bands + 1, 2) for _ in range(3))
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, classes)

    def features(self, patches: Tensor) -> Tensor:
        bands = patches.flatten(0, 2).T.contiguous().view(patches.shape[3], patches.shape[0], -1)
        tokens = self.sequencer(self.embed(torch.cat([bands.roll(1, 0), bands, bands.roll(-1, 0)], 2)))
        arrived = []
        for depth, layer in enumerate(self.layers):
            arrived.append(tokens)
            if depth >= 2:
                tokens = self.fusions[depth - 2]([tokens, arrived[depth - 2]])
            tokens = layer(tokens, read=1 if layer is self.layers[-1] else None)
        return self.norm(tokens[0])
