"""Tensor layers of Tuna and Başar, "Convolution-Free Holistic Multivariance Decomposition Layer" (2026).

Each maps patches (..., n1, n2, n3), that is rows x cols x bands, to feature vectors. Each is linear in the
patch, and so factors into a few spatial filters followed by a map along the spectrum. Equation numbers are
the paper's.
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import combinations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Rank = int | Sequence[int]


class FilterLayer(nn.Module):
    """`width` features of a patch: `spectral` applied to the patch's sums under `filters`."""

    def __init__(self, shape: Sequence[int], width: int) -> None:
        super().__init__()
        self.shape, self.width = tuple(shape), width

    def filters(self) -> Tensor:
        """(filters, n1, n2)"""
        raise NotImplementedError

    def spectral(self, sums: Tensor) -> Tensor:
        """(..., filters, n3) -> (..., width)"""
        raise NotImplementedError

    def spectral_maps(self, readout: Tensor) -> Tensor:
        """`spectral` and then the matrix `readout` (outputs, width), as matrices (filters, n3, outputs)."""
        with torch.inference_mode(False), torch.enable_grad():  # a linear map's gradient is its transpose
            sums = readout.new_zeros(len(readout), len(self.filters()), self.shape[2], requires_grad=True)
            (maps,) = torch.autograd.grad(self.spectral(sums), sums, readout)
        return maps.permute(1, 2, 0)

    def penalty(self) -> Tensor:
        """The layer's term in the loss, before it is multiplied by lambda."""
        return torch.stack([factor.square().sum() / len(factor) for factor in self.parameters()]).sum()

    def forward(self, patches: Tensor) -> Tensor:
        return self.spectral(filter_patches(patches, self.filters()))


def filter_patches(patches: Tensor, filters: Tensor) -> Tensor:
    """(..., n1, n2, n3) -> (..., filters, n3)"""
    pixels = patches.flatten(-3, -2)
    # Expanded by hand: left to broadcast, matmul would transpose and copy the patches.
    return filters.flatten(1).expand(*pixels.shape[:-2], -1, -1) @ pixels


def filter_image(image: Tensor, filters: Tensor, maps: Tensor) -> Tensor:
    """sum_f `filter_patches`[f] @ maps[f] for every whole patch of a rows x cols x n3 image.

    `maps` is (filters, n3, outputs). It goes first, so that only the outputs are filtered, not the bands.
    """
    outputs = maps.shape[2]
    planes = ((image @ matrix)[None].permute(0, 3, 1, 2) for matrix in maps)
    sums = (
        F.conv2d(plane, weights.expand(outputs, 1, -1, -1), groups=outputs)
        for plane, weights in zip(planes, filters, strict=True)
    )
    return reduce(Tensor.add_, sums)[0].permute(1, 2, 0)


class HMD(FilterLayer):
    """The pooled components of the Holistic Multivariance Decomposition up to `level` (Eqs. 10-17).

    Pooling commutes with the mode products, so the components are never formed. For a spatial support U
    (n x r) let c = U.mean(1) / n and x = (1 - U @ U.mean(0)) / n. For a, b in {c, x} let

        S_ab[k] = sum_ij a1[i] b2[j] H[i, j, k]      P_ab = S_ab @ U3 / n3      R_ab = S_ab - P_ab @ U3.T

    Then H0, H1, H2, H3, H12, H13, H23 pool to P_cc, P_xc, P_cx, R_cc, P_xx, R_xc, R_cx, for any supports.
    Level 0 is the Tucker layer of Eq. 2.
    """

    def __init__(self, shape: Sequence[int], rank: Rank = 5, level: int = 2) -> None:
        if level not in (0, 1, 2):
            raise ValueError(f"HMD's level is 0, 1 or 2, not {level}.")
        ranks = _ranks(shape, rank)
        super().__init__(shape, (1, 3, 4)[level] * ranks[2] + (0, 1, 3)[level] * shape[2])
        self.level = level
        self.u1, self.u2, self.u3 = (_support(n, r) for n, r in zip(shape, ranks, strict=True))

    def filters(self) -> Tensor:
        rows, cols = (torch.stack([u.mean(1), 1 - u @ u.mean(0)]) for u in (self.u1, self.u2))
        pairs = rows[:, :, None] * cols[:, None, None, :] / (self.shape[0] * self.shape[1])
        return pairs.flatten(0, 1)[: (1, 3, 4)[self.level]]  # cc, xc, cx, xx

    def spectral(self, sums: Tensor) -> Tensor:
        projected = sums @ self.u3 / self.shape[2]
        if self.level == 0:
            return projected.flatten(-2)
        p, r = projected.unbind(-2), (sums - projected @ self.u3.T).unbind(-2)
        return torch.cat([*p[:3], r[0]] if self.level == 1 else [*p[:3], r[0], p[3], r[1], r[2]], -1)

    def penalty(self) -> Tensor:
        """Eq. 18: the sum of ||U'U - n I||^2 over the supports."""
        gaps = [
            torch.addmm(torch.eye(u.shape[1], dtype=u.dtype, device=u.device), u.T, u, beta=-len(u)).flatten()
            for u in self.supports
        ]
        return torch.cat(gaps).square().sum()

    @property
    def supports(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.u1, self.u2, self.u3

    def components(self, patches: Tensor) -> dict[tuple[int, ...], Tensor]:
        """Every unpooled component (Eqs. 10-12), keyed by the modes it keeps whole.

        `()` is H0, `(1, 3)` is H13 and `(1, 2, 3)` is the residual. Their `term`s sum to the patches (Eq. 9).
        """
        found = {}
        for whole in (modes for degree in range(4) for modes in combinations((1, 2, 3), degree)):
            part = patches
            for mode, u in enumerate(self.supports, 1):
                reduced = _mode_product(part, u.T / len(u), mode)
                part = part - _mode_product(reduced, u, mode) if mode in whole else reduced
            found[whole] = part
        return found

    def term(self, whole: tuple[int, ...], component: Tensor) -> Tensor:
        """A component multiplied by the supports of its other modes: its patch-shaped term of Eq. 13."""
        for mode, u in enumerate(self.supports, 1):
            if mode not in whole:
                component = _mode_product(component, u, mode)
        return component


class CP(FilterLayer):
    """Eq. 3: v[r] = sum_ijk H[i, j, k] A[i, r] B[j, r] C[k, r] / (n1 n2 n3)."""

    def __init__(self, shape: Sequence[int], rank: Rank = 5) -> None:
        ranks = set(_ranks(shape, rank))
        if len(ranks) > 1:
            raise ValueError(f"CP's three modes share one rank, so it cannot be {rank}.")
        super().__init__(shape, ranks.pop())
        self.a, self.b, self.c = (_support(n, self.width) for n in shape)

    def filters(self) -> Tensor:
        return self.a.T[:, :, None] * self.b.T[:, None, :] / math.prod(self.shape)

    def spectral(self, sums: Tensor) -> Tensor:
        return (sums * self.c.T).sum(-1)


class TT(FilterLayer):
    """Eq. 4: v[c] = sum H[i, j, k] G1[i, a] G2[a, j, b] G3[b, k, c]."""

    def __init__(self, shape: Sequence[int], rank: Rank = 5) -> None:
        (n1, n2, n3), (r1, r2, r3) = shape, _ranks(shape, rank)
        super().__init__(shape, r3)
        self.g1 = _support(n1, r1)
        self.g2 = nn.Parameter(torch.randn(r1, n2, r2) / math.sqrt(r1 * n2))
        self.g3 = nn.Parameter(torch.randn(r2, n3, r3) / math.sqrt(r2 * n3))

    def filters(self) -> Tensor:
        return self.g1 @ self.g2.permute(2, 0, 1)

    def spectral(self, sums: Tensor) -> Tensor:
        return sums.flatten(-2) @ self.g3.flatten(0, 1)


class MeanSpectrum(FilterLayer):
    """The patch's mean spectrum: what a tensor layer has to beat."""

    box: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__(shape, shape[2])
        self.register_buffer("box", torch.full((1, *shape[:2]), 1 / (shape[0] * shape[1])), persistent=False)

    def filters(self) -> Tensor:
        return self.box

    def spectral(self, sums: Tensor) -> Tensor:
        return sums.flatten(-2)


def _ranks(shape: Sequence[int], rank: Rank) -> list[int]:
    ranks = list(rank) if isinstance(rank, Sequence) else [rank] * 3
    if len(ranks) != 3 or not all(type(r) is int for r in ranks):
        raise ValueError(f"The rank is one whole number or three (rows, columns, bands), not {rank!r}.")
    for r, n, mode in zip(ranks, shape, ("rows", "columns", "bands"), strict=True):
        if not 1 <= r < n:  # Eq. 5
            raise ValueError(f"Rank {r} does not fit the patch's {n} {mode}: it must be at least 1 and below {n}.")
    return ranks


def _support(n: int, rank: int) -> nn.Parameter:
    """A random matrix with U'U = n I (Eq. 6)."""
    return nn.Parameter(nn.init.orthogonal_(torch.empty(n, rank), gain=math.sqrt(n)))


def _mode_product(tensor: Tensor, matrix: Tensor, mode: int) -> Tensor:
    return (tensor.movedim(mode - 4, -1) @ matrix.T).movedim(-1, mode - 4)
