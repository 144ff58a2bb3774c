"""CACFTNet (Cheng, Chan and Du, 2024): covariance attention, then a transformer over the bands.

https://doi.org/10.1109/TGRS.2024.3374081
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.errors import check_range
from hsizoo.layers.preprocess import MinMax
from hsizoo.layers.transformer import WIDTH, EncoderLayer, Fusion, Sequencer, attend, precise_product
from hsizoo.models.patch import Maps, PatchMethod
from hsizoo.models.recipe import Recipe

HEADS, ROUTES = 8, 4


class Taps(nn.Conv2d):
    """A 3x3 convolution without its sum and its bias: (..., inputs) -> what each tap gives, (..., 9 x outputs)."""

    bias: Tensor

    def forward(self, pixels: Tensor) -> Tensor:
        return F.linear(pixels, self.weight.permute(2, 3, 0, 1).flatten(0, 2))


class LocalPath(nn.Module):
    """Three chained 1x1 blocks, a 3x3 block on all their outputs, a 3x3 mean and a 1x1 convolution.

    The 3x3 convolution is half the network's work, and its padding ties it to the patch. What a pixel gives
    to each of the nine taps does not depend on the patch, so `taps` computes that and `forward` adds them up.
    """

    neighbours: Tensor

    def __init__(self, bands: int, patch: int) -> None:
        super().__init__()
        self.chain = nn.ModuleList(
            nn.Sequential(nn.Linear(bands, bands), nn.BatchNorm1d(bands), nn.ReLU(inplace=True)) for _ in range(3)
        )
        self.conv, self.norm = Taps(3 * bands, bands, 3), nn.BatchNorm1d(bands)
        self.output = nn.Linear(bands, bands)
        along = torch.arange(patch)[:, None] - torch.arange(patch)[:, None, None] + 1 == torch.arange(3)
        both = along[:, None, :, None, :, None] & along[None, :, None, :, None, :]
        # (pixel, neighbour, tap): whether that tap of the pixel's kernel lies on that neighbour
        self.register_buffer("neighbours", both.reshape(patch**2, patch**2, 9).float(), persistent=False)

    def taps(self, images: Tensor) -> Tensor:
        """(..., bands) -> (..., 9 x bands)"""
        links = [images.flatten(0, -2)]
        for block in self.chain:
            links.append(block(links[-1]))
        return self.conv(torch.cat(links[1:], 1)).unflatten(0, images.shape[:-1])

    def forward(self, taps: Tensor) -> Tensor:
        """(n, pixels, 9 x bands) -> (n, pixels, bands)"""
        count = taps.shape[0]
        sums = self.neighbours.flatten(1).to(taps.dtype).expand(count, -1, -1)
        means = (self.neighbours.sum(2) / 9).to(taps.dtype).expand(count, -1, -1)
        bias = self.conv.bias
        maps = torch.baddbmm(bias, sums, taps.view(count, -1, len(bias)))
        return self.output(means @ self.norm(maps.flatten(0, 1)).relu_().view_as(maps))


class RoutedPath(nn.Module):
    """Each pixel attends to the four pixels that match it best, and adds a depthwise 3x3 of the values."""

    def __init__(self, bands: int) -> None:
        super().__init__()
        width = math.ceil(bands / HEADS) * HEADS
        self.qkv = nn.ModuleList(nn.Linear(bands, width) for _ in range(3))
        self.local = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.output = nn.Linear(width, bands)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Three (n, patch, patch, width) -> (n, pixels, bands)"""
        local = self.local(value.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1, 2)
        query, key, value = (part.flatten(1, 2) for part in (query, key, value))
        match = precise_product(query.detach(), key.detach().mT)
        barred = torch.full_like(match, -torch.inf, dtype=query.dtype).scatter_(2, match.topk(ROUTES).indices, 0)
        scale = query.shape[2] ** -0.5
        query, key, value = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in (query, key, value))
        attended = attend(query, key, value, scale, barred[:, None])
        return self.output(attended.transpose(1, 2).flatten(2) + local)


def covariance_attention(local: Tensor, routed: Tensor) -> Tensor:
    """Z + A Z for Z = local + routed, both (n, pixels, bands).

    A = (1 - tanh² D) sigmoid(D) (1 - sigmoid(D)), where D is what `routed` adds to the covariance between
    pixels. The authors average the batch first; here each patch has its own covariance.
    """
    both = local + routed
    # Cov(P + R) - Cov(P) is the symmetric part of Cov(2 P + R, R): one product, and nothing cancels.
    cross = precise_product(both + local, (routed - routed.mean(2, keepdim=True)).mT)
    change = (cross + cross.mT) / (2 * (both.shape[2] - 1))
    gate = change.sigmoid()
    return torch.baddbmm(both, (1 - change.tanh().square()) * gate * (1 - gate), both)


def simam(tokens: Tensor) -> Tensor:
    """x sigmoid(d / (4 (variance + 1e-4)) + 1/2), with d = (x - mean)² within each token."""
    width = tokens.shape[-1]
    unbiased = width / (width - 1)
    scores = F.layer_norm(tokens, (width,), eps=1e-4 / unbiased)
    return tokens * torch.addcmul(scores.new_full((), 0.5), scores, scores, value=0.25 / unbiased).sigmoid()


class CACFTNet(PatchMethod):
    name = "cacftnet"
    border = "mirror"
    recipe = Recipe(epochs=1500, batch_size=64, lr=5e-4, weight_decay=5e-3, schedule="step", mixed_precision=True)
    scoring_batch = 64

    def __init__(self, bands: int, classes: int, patch: int = 7, **recipe: Any) -> None:
        check_range("cacftnet's number of bands", bands, at_least=2)
        # Its matrices between pixels grow with the fourth power of the side.
        check_range("cacftnet's model.patch", patch, at_least=3, at_most=31, whole=True)
        super().__init__(MinMax(bands), classes, patch, **recipe)
        self.save_hyperparameters()
        self.local, self.routed = LocalPath(bands, patch), RoutedPath(bands)
        self.embed, self.sequencer = nn.Linear(patch**2, WIDTH), Sequencer(bands)
        # The authors declare a fifth layer, whose output nothing reads.
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(4))
        self.fusions = nn.ModuleList(Fusion(bands + 1, 3) for _ in range(3))
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, classes)

    def features(self, patches: Tensor) -> Tensor:
        return self.body(self.stem(patches))

    def stem(self, images: Tensor) -> Maps:
        return self.local.taps(images), *(linear(images) for linear in self.routed.qkv)

    def body(self, maps: Maps) -> Tensor:
        taps, *qkv = maps
        pixels = covariance_attention(self.local(taps.flatten(1, 2)), self.routed(*qkv))
        arrived = [self.sequencer(self.embed(pixels.permute(2, 0, 1).contiguous()))]
        for layer in self.layers[:2]:
            arrived.append(layer(arrived[-1]))
        fused = []
        for depth, fusion in enumerate(self.fusions, 2):
            fused.append(fusion([arrived[depth], simam(arrived[depth - 1]), arrived[depth - 2]]))
            if depth < len(self.layers):
                arrived.append(self.layers[depth](fused[-1]))
        return self.norm(self.fusions[0](fused, read=1)[0])
