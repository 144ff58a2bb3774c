"""MDHANet's dynamic HOG-driven self-attention (Eqs. 13-27). See models/mdhanet.py.

Maps are (N, C, H, W), and are fastest if stored with the channels last. L is H W, the pixels of one map.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.kernels.hog_torch import BINS
from hsizoo.layers.hog import hog_sort, permute_pixels
from hsizoo.layers.mdfe import channels_first, channels_last

SHORT_GROUP = 256  # pixels; see `_attention`


class LDRConv(nn.Module):
    """Local dynamic range convolution, (N, channels, H, W) to (N, out_channels, H, W).

    The first half of the channels is sorted within each window and gains a projection of the windows'
    normalised histograms (Eq. 16). A pointwise and a 3 x 3 depthwise convolution follow (Eq. 17).
    """

    def __init__(self, channels: int, out_channels: int, window: int = 5) -> None:
        super().__init__()
        if channels < 2 or channels % 2:
            raise ValueError(f"LDRConv sorts half of its channels, so it needs an even number, not {channels}")
        if window < 1:
            raise ValueError(f"the HOG window must be at least 1, not {window}")
        self.window = window
        self.prior = nn.Linear(BINS, channels // 2, bias=False)
        self.pointwise = nn.Conv2d(channels, out_channels, 1, bias=False)
        self.depthwise = nn.Conv2d(out_channels, out_channels, 3, padding=1, groups=out_channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.depthwise(self.pointwise(self.arrange(x)))  # Eq. 17

    def arrange(self, x: Tensor) -> Tensor:
        """Eq. 16 on the first half of the channels, beside the untouched half: (N, C, H, W) -> (N, C, H, W)"""
        first, second = x.chunk(2, dim=1)  # (N, C / 2, H, W) each
        hog = hog_sort(first, self.window)  # Eqs. 13-15
        shares = hog.histograms / hog.histograms.sum(1, keepdim=True)  # (N, 9, windows down, windows across)
        # Resizing commutes with the projection, and is cheaper on 9 bins than on the channels.
        prior = self.prior(channels_last(_resize(shares, *x.shape[2:])).to(x.dtype))  # (N, H, W, C / 2)
        arranged = channels_last(hog.sort(first)) + prior  # Eq. 16
        return channels_first(torch.cat([arranged, channels_last(second)], dim=3))


class DHOGSA(nn.Module):
    """Attention among pixels with similar gradients, on (N, channels, H, W) maps, with no skip or norm.

    LDRConv gives V, Q1, K1, Q2 and K2, and V's gradients rank the pixels. BHOGR attends within `groups`
    consecutive runs of that ranking, FHOGR within as many interleaved ones, and the two are multiplied.
    """

    def __init__(self, channels: int, window: int = 5, heads: int = 4, groups: int = 4) -> None:
        super().__init__()
        if heads < 1 or groups < 1 or channels % heads:
            raise ValueError(f"cannot share {channels} channels among {heads} heads and {groups} groups")
        self.heads, self.groups = heads, groups
        self.ldrconv = LDRConv(channels, 5 * channels, window)
        self.project = nn.Conv2d(channels, channels, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        v, q1, k1, q2, k2 = self.ldrconv(x).chunk(5, dim=1)  # Eq. 18: (N, C, H, W) each
        _, order, inverse, _ = hog_sort(v)  # Eqs. 19-20: (N, L) each
        length = order.shape[1]

        # BHOGR, Eq. 24: a group is a consecutive run of the ranking.
        runs = order.split(math.ceil(length / self.groups), dim=1)
        by_bin = self._attend((q1, k1, v), order, inverse, [run.shape[1] for run in runs])

        # FHOGR, Eq. 25: with four groups, each has every fourth pixel of the ranking. They are put one after another.
        strided = [order[:, first :: self.groups] for first in range(min(self.groups, length))]
        regrouped = torch.cat(strided, dim=1)
        positions = torch.arange(length, device=x.device).expand_as(regrouped)
        restoring = torch.empty_like(regrouped).scatter_(1, regrouped, positions)
        by_frequency = self._attend((q2, k2, v), regrouped, restoring, [group.shape[1] for group in strided])

        return self.project(by_bin * by_frequency)  # Eqs. 26-27: (N, C, H, W)

    def _attend(self, qkv: tuple[Tensor, ...], order: Tensor, inverse: Tensor, sizes: list[int]) -> Tensor:
        """Attention within consecutive groups of these `sizes` in the `order`, and back in the map's own order.

        A call for each group equals padding the groups to one size and masking, but a mask would rule out
        flash attention.
        """
        ranked = [permute_pixels(part, order, inverse) for part in qkv]  # Eqs. 21-23
        tokens = [channels_last(part).flatten(1, 2) for part in ranked]  # (N, L, C) each
        groups = [part.unflatten(2, (self.heads, -1)).split(sizes, dim=1) for part in tokens]
        mixed = [_attention(q, k, v) for q, k, v in zip(*groups, strict=True)]  # (N, size, heads, C / heads) each
        maps = channels_first(torch.cat(mixed, dim=1).flatten(2).unflatten(1, qkv[0].shape[2:]))  # (N, C, H, W)
        return permute_pixels(maps, inverse, order)  # Eq. 27's Undo


def _attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """softmax(q k^T / sqrt(d)) v on (N, pixels, heads, d)."""
    q, k, v = (part.transpose(1, 2) for part in (q, k, v))
    if q.is_cpu and q.dtype == torch.bfloat16 and q.shape[2] <= SHORT_GROUP:
        # On short groups the CPU's fused bfloat16 kernel is several times slower than its parts.
        logits = (q * q.shape[3] ** -0.5) @ k.contiguous().mT
        return (logits.softmax(3, dtype=torch.float32).to(v.dtype) @ v).transpose(1, 2)
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2)


def _resize(grid: Tensor, rows: int, cols: int) -> Tensor:
    """Bilinear upsampling as two small matrix products, whose backward needs no atomics."""
    down, across = (
        F.interpolate(torch.eye(cells, device=grid.device, dtype=grid.dtype)[None], size, mode="linear")[0]
        for cells, size in zip(grid.shape[2:], (rows, cols), strict=True)
    )
    return (grid.mT @ down).mT @ across
