"""DBDA (Li et al., 2020): a spectral and a spatial dense branch, each with its own attention.

https://doi.org/10.3390/rs12030582
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from hsizoo.errors import check_range
from hsizoo.layers.convolutions import TAPS, CloseSpectra, OpenSpectra, spectral_conv
from hsizoo.layers.preprocess import Standardise
from hsizoo.layers.transformer import precise_product
from hsizoo.models.patch import Maps, PatchMethod
from hsizoo.models.recipe import Recipe

START, GROWTH, WIDTH = 24, 12, 60


def activate(channels: int) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm2d(channels, eps=1e-3), nn.Mish())


class DenseBlock(nn.Module):
    def __init__(self, conv: Callable[[int, int], nn.Module]) -> None:
        super().__init__()
        widths = range(START, WIDTH, GROWTH)
        self.layers = nn.ModuleList(nn.Sequential(activate(width), conv(width, GROWTH)) for width in widths)

    def forward(self, maps: Tensor) -> Tensor:
        for layer in self.layers:
            maps = torch.cat([maps, layer(maps)], 1)
        return maps


class Attention(nn.Module):
    """How a branch ends: (x + gain attended) x, batch norm, Mish, dropout and the patch mean.

    (n, rows, cols, 60) -> (n, 60)
    """

    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.zeros(()))
        self.finish = nn.Sequential(activate(WIDTH), nn.Dropout(0.5))

    def attended(self, pixels: Tensor) -> Tensor:
        """(n, pixels, 60) -> the same"""
        raise NotImplementedError

    def forward(self, maps: Tensor) -> Tensor:
        pixels = maps.flatten(1, 2)
        weighed = (pixels + self.gain * self.attended(pixels)) * pixels
        return self.finish(weighed.view_as(maps).permute(0, 3, 1, 2)).mean((2, 3))


class ChannelAttention(Attention):
    def attended(self, pixels: Tensor) -> Tensor:
        # The authors subtract the Gram matrix from each row's maximum, a shift that softmax ignores.
        return pixels @ precise_product(pixels.mT, pixels).neg().softmax(2).mT


class PositionAttention(Attention):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(WIDTH, WIDTH // 8), nn.Linear(WIDTH, WIDTH // 8)
        self.value = nn.Linear(WIDTH, WIDTH)

    def attended(self, pixels: Tensor) -> Tensor:
        return precise_product(self.query(pixels), self.key(pixels).mT).softmax(2) @ self.value(pixels)


class DBDA(PatchMethod):
    name = "dbda"
    recipe = Recipe(epochs=200, batch_size=16, lr=5e-4, schedule="cosine", mixed_precision=True)
    strip_pixels = 256
    scoring_batch = 64

    def __init__(self, bands: int, classes: int, patch: int = 9, **recipe: Any) -> None:
        check_range("dbda's number of bands", bands, at_least=TAPS)
        # The attention between pixels grows with the fourth power of the side.
        check_range("dbda's model.patch", patch, at_least=1, at_most=31, whole=True)
        super().__init__(Standardise(bands), classes, patch, **recipe)
        self.save_hyperparameters()
        first = OpenSpectra(bands, START)
        self.spectral = nn.Sequential(
            first, DenseBlock(spectral_conv), activate(WIDTH), CloseSpectra(first.depth, WIDTH, WIDTH)
        )
        self.squeeze, self.spatial = nn.Linear(bands, START), DenseBlock(partial(nn.Conv2d, kernel_size=3, padding=1))
        self.channels, self.positions = ChannelAttention(), PositionAttention()
        self.head = nn.Linear(2 * WIDTH, classes)

    def features(self, patches: Tensor) -> Tensor:
        return self.body(self.stem(patches))

    def stem(self, images: Tensor) -> Maps:
        return self.spectral(images).unflatten(0, images.shape[:3]), self.squeeze(images)

    def body(self, maps: Maps) -> Tensor:
        spectral, squeezed = maps
        spatial = self.spatial(squeezed.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return torch.cat([self.channels(spectral), self.positions(spatial)], 1)
