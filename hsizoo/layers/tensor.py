"""The tensor layers of Tuna and Başar (2026), https://arxiv.org/abs/2608.16241. Equation numbers are the paper's.

Each maps patches H (..., n1, n2, n3), that is rows x cols x bands, to feature vectors (..., width). All are linear in
the patch, so each factors into a few spatial filters and a map along the bands; `FilterLayer` applies the two.
models/tensor.py puts a norm before them and a head after them.
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import combinations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.layers.batch_norm import LastAxisNorm

Rank = int | Sequence[int]


class FilterLayer(nn.Module):
    """`width` features of a patch: `along_bands` of its sums under the `filters`. A subclass defines those two."""

    def __init__(self, shape: Sequence[int], width: int) -> None:
        super().__init__()
        self.shape, self.width = tuple(shape), width

    def filters(self) -> Tensor:
        """(filters, n1, n2)"""
        raise NotImplementedError

    def along_bands(self, sums: Tensor) -> Tensor:
        """(..., filters, n3) -> (..., width), linearly."""
        raise NotImplementedError

    def forward(self, patches: Tensor, norm: LastAxisNorm | None = None) -> Tensor:
        """The features of the patches, or of `norm(patches)`: (..., n1, n2, n3) -> (..., width)"""
        pixels = patches.flatten(-3, -2)  # (..., n1 n2, n3)
        weights = self.filters().flatten(1)  # (filters, n1 n2)
        sums = weights.expand(*pixels.shape[:-2], -1, -1) @ pixels  # (..., filters, n3)
        if norm is not None:
            # A norm scales and shifts each band, so it can be applied to the few sums in place of every pixel.
            scale, shift = norm.scale_and_shift(patches)  # (n3,) each
            sums = torch.addcmul(weights.sum(1, keepdim=True) * shift, sums, scale)
        return self.along_bands(sums)

    def over_images(self, images: Tensor, norm: LastAxisNorm, readout: Tensor | None = None) -> Tensor:
        """`forward(patch, norm) @ readout.T` for every whole patch of the images.

        (n, rows, cols, n3) -> (n, rows - n1 + 1, cols - n2 + 1, outputs). The map along the bands and the `readout`
        go first, so that only their few outputs are filtered.
        """
        filters, bands = self.filters(), images.shape[3]
        basis = torch.eye(len(filters) * bands, dtype=images.dtype, device=images.device)
        maps = self.along_bands(basis.view(len(filters), bands, len(filters), bands))  # (filters, n3, width)
        if readout is not None:
            maps = maps @ readout.T  # (filters, n3, outputs)
        scale, shift = norm.scale_and_shift(images)
        matrices = (maps * scale[:, None]).mT.contiguous()  # (filters, outputs, n3)
        planes = (F.linear(images, matrix).movedim(3, 1) for matrix in matrices)  # (n, outputs, rows, cols) each
        sums = reduce(Tensor.add_, map(_filter_planes, planes, filters))
        return sums.movedim(1, 3).add_(filters.sum((1, 2)) @ (shift @ maps))


class HMD(FilterLayer):
    """The pooled components of the Holistic Multivariance Decomposition up to `level` (Eqs. 10-17).

    Pooling commutes with the mode products, so the components are never formed. With the `profiles` c and x of
    the two spatial supports, and for a, b in {c, x}, let

        S_ab[k] = sum_ij a1[i] b2[j] H[i, j, k]      P_ab = S_ab @ U3 / n3      R_ab = S_ab - P_ab @ U3.T

    Then H0, H1, H2, H3, H12, H13, H23 pool to P_cc, P_xc, P_cx, R_cc, P_xx, R_xc, R_cx, for any supports.
    Level 0 is the Tucker layer of Eq. 2.
    """

    def __init__(self, shape: Sequence[int], rank: Rank = 5, level: int = 2) -> None:
        if level not in (0, 1, 2):
            raise ValueError(f"HMD's level is 0, 1 or 2, not {level}.")
        ranks = _ranks(shape, rank)
        super().__init__(shape, (ranks[2], 3 * ranks[2] + shape[2], 4 * ranks[2] + 3 * shape[2])[level])
        self.level = level
        # The supports U1 (n1, r1), U2 (n2, r2) and U3 (n3, r3).
        self.u1, self.u2, self.u3 = (_random_support(n, r) for n, r in zip(shape, ranks, strict=True))

    def filters(self) -> Tensor:
        """The outer products of the profiles, (filters, n1, n2): cc at level 0, then also xc and cx, then also xx."""
        if self.level == 0:
            return (self.u1.mean(1).outer(self.u2.mean(1)) / (len(self.u1) * len(self.u2)))[None]
        # (2, 1, n2) by (2, n1, 1) gives (4, n1, n2).
        filters = torch.kron(profiles(self.u2)[:, None, :], profiles(self.u1)[:, :, None])
        return filters if self.level == 2 else filters[:3]

    def along_bands(self, s: Tensor) -> Tensor:
        """S (..., filters, n3) -> the pooled components side by side (..., width)"""
        axes = self.u3.T.contiguous()  # (r3, n3); a CPU multiplies by U3 sooner in this layout
        p = F.linear(s, axes / len(self.u3))  # (..., filters, r3)
        if self.level == 0:
            return p.squeeze(-2)  # Eq. 15: H0, of width r3
        r = s - p @ axes  # (..., filters, n3)
        if self.level == 1:
            return torch.cat([p.flatten(-2), r[..., 0, :]], -1)  # Eq. 16: H0, H1, H2, H3, of width 3 r3 + n3
        h0, h1, h2, h12 = p.unbind(-2)
        h3, h13, h23, _ = r.unbind(-2)
        return torch.cat([h0, h1, h2, h3, h12, h13, h23], -1)  # Eq. 17, of width 4 r3 + 3 n3

    def penalty(self) -> Tensor:
        """Eq. 18: the sum of ||U'U - n I||^2 over the supports."""
        gaps = [torch.addmm(_identity(u), u.T, u, beta=-len(u)).flatten() for u in self.supports]
        flat = torch.cat(gaps)
        return flat @ flat

    def hosvd_start(self, principal_axes: Tensor) -> dict[str, Tensor]:
        """Smooth spatial supports, whose first filter is the patch's mean, and the scene's own spectral axes.

        Level 0 keeps its random spectral support: it sees nothing outside it, and r principal axes miss too much.
        """
        spatial = {"u1": balanced_cosines(*self.u1.shape), "u2": balanced_cosines(*self.u2.shape)}
        spectral = principal_axes[:, : self.u3.shape[1]] * math.sqrt(len(self.u3))
        return spatial | {"u3": spectral} if self.level else spatial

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


def profiles(u: Tensor) -> Tensor:
    """The weights (2, n) along one spatial mode: c inside the support's span, and x outside it."""
    return torch.stack([u.mean(1), 1 - u @ u.mean(0)]) / len(u)


class CP(FilterLayer):
    """Eq. 3: v[r] = sum_ijk H[i, j, k] A[i, r] B[j, r] C[k, r] / (n1 n2 n3)."""

    def __init__(self, shape: Sequence[int], rank: Rank = 5) -> None:
        ranks = set(_ranks(shape, rank))
        if len(ranks) > 1:
            raise ValueError(f"CP's three modes share one rank, so it cannot be {rank}.")
        super().__init__(shape, ranks.pop())
        self.a, self.b, self.c = (_random_support(n, self.width) for n in shape)

    def filters(self) -> Tensor:
        return self.a.T[:, :, None] * self.b.T[:, None, :] / math.prod(self.shape)

    def along_bands(self, sums: Tensor) -> Tensor:
        return (sums * self.c.T).sum(-1)

    def penalty(self) -> Tensor:
        return _scaled_norms(self.a, self.b, self.c)

    def hosvd_start(self, principal_axes: Tensor) -> dict[str, Tensor]:
        """Every filter starts as the patch's mean. The spectral factor stays random, as that of HMD-0 does."""
        return {"a": torch.ones(self.a.shape), "b": torch.ones(self.b.shape)}


class TT(FilterLayer):
    """Eq. 4: v[c] = sum H[i, j, k] G1[i, a] G2[a, j, b] G3[b, k, c]."""

    def __init__(self, shape: Sequence[int], rank: Rank = 5) -> None:
        (n1, n2, n3), (r1, r2, r3) = shape, _ranks(shape, rank)
        super().__init__(shape, r3)
        self.g1 = _random_support(n1, r1)
        self.g2 = nn.Parameter(torch.randn(r1, n2, r2) / math.sqrt(r1 * n2))
        self.g3 = nn.Parameter(torch.randn(r2, n3, r3) / math.sqrt(r2 * n3))

    def filters(self) -> Tensor:
        return (self.g1 @ self.g2.flatten(1)).view(*self.shape[:2], -1).movedim(2, 0).contiguous()

    def along_bands(self, sums: Tensor) -> Tensor:
        return sums.flatten(-2) @ self.g3.flatten(0, 1)

    def penalty(self) -> Tensor:
        return _scaled_norms(self.g1, self.g2, self.g3)

    def hosvd_start(self, principal_axes: Tensor) -> dict[str, Tensor]:
        """Smooth filters. At first only the patch's mean reaches the features, through the scene's spectral axes."""
        (r1, n2, r2), n1 = self.g2.shape, len(self.g1)
        g2, g3 = torch.zeros(self.g2.shape), torch.zeros(self.g3.shape)
        g2[0], g3[0] = cosines(n2, r2) / math.sqrt(n2), principal_axes[:, : self.width]
        return {"g1": cosines(n1, r1), "g2": g2, "g3": g3}


class MeanSpectrum(FilterLayer):
    """The patch's mean spectrum: what a tensor layer has to beat."""

    box: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__(shape, shape[2])
        self.register_buffer("box", torch.full((1, *shape[:2]), 1 / (shape[0] * shape[1])), persistent=False)

    def filters(self) -> Tensor:
        return self.box

    def along_bands(self, sums: Tensor) -> Tensor:
        return sums.squeeze(-2)


# First weights


def cosines(n: int, rank: int) -> Tensor:
    """The first `rank` cosines of the DCT-II as columns, scaled to U'U = n I. The first is constant."""
    waves = torch.cos(math.pi * (torch.arange(n) + 0.5).outer(torch.arange(rank, dtype=torch.float32)) / n)
    return waves * math.sqrt(n) / waves.norm(dim=0)


def balanced_cosines(n: int, rank: int) -> Tensor:
    """`cosines`, reflected within their span so that the mean of the columns is constant."""
    normal = F.normalize(torch.eye(rank)[0] - rank**-0.5, dim=0)
    return cosines(n, rank) @ (torch.eye(rank) - 2 * normal.outer(normal))


def _random_support(n: int, rank: int) -> nn.Parameter:
    """A random matrix with U'U = n I (Eq. 6)."""
    return nn.Parameter(nn.init.orthogonal_(torch.empty(n, rank), gain=math.sqrt(n)))


# Helpers


def _scaled_norms(*factors: Tensor) -> Tensor:
    """The paper's penalty for CP and TT: each factor's squared norm over its first dimension."""
    flat = torch.cat([factor.flatten() * len(factor) ** -0.5 for factor in factors])
    return flat @ flat


def _identity(u: Tensor) -> Tensor:
    return torch.eye(u.shape[1], dtype=u.dtype, device=u.device)


def _ranks(shape: Sequence[int], rank: Rank) -> list[int]:
    ranks = list(rank) if isinstance(rank, Sequence) else [rank] * 3
    if len(ranks) != 3 or not all(type(r) is int for r in ranks):
        raise ValueError(f"The rank is one whole number or three (rows, columns, bands), not {rank!r}.")
    for r, n, mode in zip(ranks, shape, ("rows", "columns", "bands"), strict=True):
        if not 1 <= r < n:  # Eq. 5
            raise ValueError(f"Rank {r} does not fit the patch's {n} {mode}: it must be at least 1 and below {n}.")
    return ranks


def _mode_product(tensor: Tensor, matrix: Tensor, mode: int) -> Tensor:
    """The product along mode 1, 2 or 3 of (..., n1, n2, n3)."""
    return (tensor.movedim(mode - 4, -1) @ matrix.T).movedim(-1, mode - 4)


def _filter_planes(planes: Tensor, weights: Tensor) -> Tensor:
    """One filter over each of the planes (n, channels, rows, cols).

    HMD's and CP's filters are a column times a row, and these take a fifth of the multiplications at 11 x 11.
    """
    kernels = [weights]
    if planes.is_cpu:
        left, values, right = torch.linalg.svd(weights.double())
        if (values[1:] <= 10 * torch.finfo(weights.dtype).eps * values[0]).all():
            kernels = [left[:, :1] * values[0], right[:1]]
    for kernel in kernels:
        planes = F.conv2d(planes, kernel.to(planes).expand(planes.shape[1], 1, -1, -1), groups=planes.shape[1])
    return planes
