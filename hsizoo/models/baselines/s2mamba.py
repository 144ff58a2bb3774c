"""S2Mamba (Wang et al., 2025): selective state-space scans across the patch and along its channels, mixed by a gate.

https://doi.org/10.1109/TGRS.2025.3530993, or https://arxiv.org/abs/2404.18213

Maps are (n, side, side, channels). Sequences are (length, n, routes, channels), where a route is one order of reading.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.errors import check_range
from hsizoo.layers.preprocess import Standardise
from hsizoo.models.patch import PatchMethod
from hsizoo.models.recipe import Recipe

STATES = 16
THRESHOLD = 0.1  # a branch with a smaller share of a pixel is dropped from it
FIRST_STEPS = 1e-3, 1e-1  # the range of the step sizes before training


def selective_scan(x: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """h[t] = exp(delta[t] a) h[t - 1] + delta[t] b[t] x[t], and y[t] = c[t] . h[t]

    x, delta and y are (length, n, routes, channels), b and c are (length, n, routes, states), and a is
    (routes, states, channels). Each step works on one state h, which stays in the cache. Computing the
    exponentials of all steps at once is slower on a CPU, and a map would need `length` times the memory.
    """
    steps = delta[..., None, :], (delta * x)[..., None, :], b[..., None], c[..., None, :]
    h, y = x.new_zeros(()), []
    for delta_t, x_t, b_t, c_t in zip(*(values.unbind() for values in steps), strict=True):
        h = torch.addcmul((delta_t * a).exp_() * h, b_t, x_t)  # (n, routes, states, channels)
        y.append(c_t @ h)
    return torch.stack(y).squeeze(-2)


class SelectiveSSM(nn.Module):
    """Mamba's state-space layer, with weights of its own for each route. The input chooses delta, B and C."""

    def __init__(self, routes: int, channels: int, rank: int) -> None:
        super().__init__()
        self.sizes = [rank, STATES, STATES]
        self.select = nn.Parameter(torch.empty(routes, channels, sum(self.sizes)).uniform_(-1, 1) / channels**0.5)
        self.delta_weight = nn.Parameter(torch.empty(routes, rank, channels).uniform_(-1, 1) / rank**0.5)
        delta = torch.empty(routes, channels).uniform_(*map(math.log, FIRST_STEPS)).exp()
        self.delta_bias = nn.Parameter(delta.expm1().log())  # the inverse of softplus
        self.log_a = nn.Parameter(torch.arange(1.0, STATES + 1).log()[:, None].repeat(routes, 1, channels))
        self.d = nn.Parameter(torch.ones(routes, channels))

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # half precision would round a slow decay to 1
            x = x.to(self.d.dtype)
            low_rank, b, c = torch.einsum("lnrc,rcs->lnrs", x, self.select).split(self.sizes, -1)
            delta = F.softplus(torch.einsum("lnrs,rsc->lnrc", low_rank, self.delta_weight) + self.delta_bias)
            return selective_scan(x, delta, -self.log_a.exp(), b, c) + self.d * x


class TwoWayScan(nn.Module):
    """Reads each of some sequences forwards and backwards, and adds the two results."""

    def __init__(self, sequences: int, channels: int, rank: int) -> None:
        super().__init__()
        self.ssm = SelectiveSSM(2 * sequences, channels, rank)

    def forward(self, x: Tensor) -> Tensor:
        forwards, backwards = self.ssm(torch.cat([x, x.flip(0)], 2)).chunk(2, 2)
        return forwards + backwards.flip(0)


class PatchCrossScan(nn.Module):
    """PCS: the pixels are the sequence, row by row and column by column, which makes four routes."""

    def __init__(self, channels: int, rank: int) -> None:
        super().__init__()
        self.scan, self.norm = TwoWayScan(2, channels, rank), nn.LayerNorm(channels)

    def forward(self, maps: Tensor) -> Tensor:
        pixels = torch.stack([maps, maps.transpose(1, 2)], 3).flatten(1, 2).transpose(0, 1)
        by_row, by_column = self.scan(pixels).transpose(0, 1).unflatten(1, maps.shape[1:3]).unbind(3)
        return self.norm(by_row + by_column.transpose(1, 2))


class SpectralScan(nn.Module):
    """BSS: the channels are the sequence, and each is a vector over the patch's pixels."""

    def __init__(self, pixels: int, rank: int) -> None:
        super().__init__()
        self.scan, self.norm = TwoWayScan(1, pixels, rank), nn.LayerNorm(pixels)

    def forward(self, maps: Tensor) -> Tensor:
        channels = maps.flatten(1, 2).permute(2, 0, 1)[:, :, None]
        return self.norm(self.scan(channels))[:, :, 0].permute(1, 2, 0).unflatten(1, maps.shape[1:3])


class Branch(nn.Module):
    """Mamba's block around a scan: widen to two halves, convolve and scan one, and gate it by the other."""

    def __init__(self, width: int, scan: nn.Module, dropout: float) -> None:
        super().__init__()
        inner = 2 * width
        self.widen = nn.Linear(width, 2 * inner, bias=False)
        self.conv, self.scan = nn.Conv2d(inner, inner, 3, padding=1, groups=inner), scan
        self.narrow, self.dropout = nn.Linear(inner, width, bias=False), nn.Dropout(dropout)

    def forward(self, maps: Tensor) -> Tensor:
        x, z = self.widen(maps).chunk(2, 3)
        x = F.silu(self.conv(x.movedim(3, 1))).movedim(1, 3)
        return self.dropout(self.narrow(self.scan(x) * F.gelu(z)))


class MixtureGate(nn.Module):
    """SMG: each pixel's shares of the two branches. In training, a patch's whole mixture may be dropped."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        both = 2 * width
        self.score = nn.Sequential(nn.LayerNorm(both), nn.Linear(both, both), nn.GELU(), nn.Linear(both, 2))
        self.drop_path = nn.Dropout(dropout)

    def forward(self, spatial: Tensor, spectral: Tensor) -> Tensor:
        shares = self.score(torch.cat([spatial, spectral], 3)).softmax(3)
        shares = shares * (shares >= THRESHOLD) * self.drop_path(torch.ones_like(shares[:, :1, :1, :1]))
        return shares[..., :1] * spatial + shares[..., 1:] * spectral


class S2Mamba(PatchMethod):
    name = "s2mamba"
    border = "mirror"
    recipe = Recipe(
        epochs=400,
        batch_size=64,
        optimizer="adamw",
        lr=5e-4,
        weight_decay=5e-3,
        schedule="step",
        decay=0.99,
        decay_every=1e-4,
    )
    scoring_batch = 32

    def __init__(
        self, bands: int, classes: int, patch: int = 7, width: int = 64, dropout: float = 0.4, **recipe: Any
    ) -> None:
        check_range("s2mamba's model.patch", patch, at_least=3, at_most=31, whole=True)
        check_range("model.width", width, at_least=2, at_most=1024, whole=True)
        check_range("model.dropout", dropout, at_least=0, below=1)
        super().__init__(Standardise(bands), classes, patch, **recipe)
        self.save_hyperparameters()
        rank = math.ceil(width / 16)  # of the map from the input to delta
        self.embed, self.block_norm = nn.Linear(bands, width), nn.LayerNorm(width)
        self.spatial = Branch(width, PatchCrossScan(2 * width, rank), dropout)
        self.spectral = Branch(width, SpectralScan(patch**2, rank), dropout)
        self.gate = MixtureGate(width, dropout)
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, classes)
        for layer in self.modules():
            if isinstance(layer, nn.Linear) and layer is not self.embed:
                nn.init.normal_(layer.weight, std=0.02)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def features(self, patches: Tensor) -> Tensor:
        maps = F.gelu(self.embed(patches))
        normed = self.block_norm(maps)
        return self.norm(maps + self.gate(self.spatial(normed), self.spectral(normed))).mean((1, 2))
