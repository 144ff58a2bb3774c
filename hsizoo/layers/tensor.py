"""Tensor layers of Tuna and Başar, "Convolution-Free Holistic Multivariance Decomposition Layer" (2026).

Each maps patches (..., n1, n2, n3), that is rows x cols x bands, to feature vectors. Equation numbers are the paper's.
"""

import math
from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor, nn

from hsizoo.layers.backprop import Backward
from hsizoo.layers.filters import AddGradient, FilterLayer, ToWeights

Rank = int | Sequence[int]


class HMD(FilterLayer):
    """The pooled components of the Holistic Multivariance Decomposition up to `level` (Eqs. 10-17).

    Pooling commutes with the mode products, so the components are never formed. For a spatial support U
    (n x r) let c = U.mean(1) / n and x = (1 - U @ U.mean(0)) / n. For a, b in {c, x} let

        S_ab[k] = sum_ij a1[i] b2[j] H[i, j, k]      P_ab = S_ab @ U3 / n3      R_ab = S_ab - P_ab @ U3.T

    Then H0, H1, H2, H3, H12, H13, H23 pool to P_cc, P_xc, P_cx, R_cc, P_xx, R_xc, R_cx, for any supports.
    Level 0 is the Tucker layer of Eq. 2.
    """

    row_kinds: Tensor
    col_kinds: Tensor
    identity: Tensor

    def __init__(self, shape: Sequence[int], rank: Rank = 5, level: int = 2) -> None:
        if level not in (0, 1, 2):
            raise ValueError(f"HMD's level is 0, 1 or 2, not {level}.")
        ranks = _ranks(shape, rank)
        pairs, self.residuals = ("cc", "xc", "cx", "xx")[: (1, 3, 4)[level]], (0, 1, 3)[level]
        super().__init__(shape, len(pairs) * ranks[2] + self.residuals * shape[2])
        self.level = level
        self.u1, self.u2, self.u3 = (_support(n, r) for n, r in zip(shape, ranks, strict=True))
        for mode, name in enumerate(("row_kinds", "col_kinds")):
            kinds = torch.tensor([[[float(pair[mode] == kind)] * shape[mode] for pair in pairs] for kind in "cx"])
            self.register_buffer(name, kinds, persistent=False)
        self.register_buffer("identity", torch.eye(max(ranks)), persistent=False)

    def taped_filters(self) -> tuple[Tensor, ToWeights]:
        return _separable(*_profiles(self.u1, *self.row_kinds.unbind()), *_profiles(self.u2, *self.col_kinds.unbind()))

    def taped_spectral(self, sums: Tensor) -> tuple[Tensor, Backward]:
        u3, spectra = self.u3, sums.flatten(0, 1)
        scaled = u3 / len(u3)
        p = _narrow_product(spectra, scaled)
        r = spectra.addmm(p, u3.T, alpha=-1) if self.level else spectra

        def backward(grad: Tensor) -> Tensor:
            if not self.level:
                u3.grad = _narrow_product(spectra.T, grad).div_(len(u3))
                return grad.mm(scaled.T).view_as(sums)
            by_p, by_r = torch.empty_like(p), torch.zeros_like(r)
            parts = self._parts(by_p, by_r)
            torch._foreach_copy_(parts, grad.split_with_sizes([part.shape[1] for part in parts], 1))
            by_p -= _narrow_product(by_r, u3)
            u3.grad = by_p.T.mm(spectra).addmm_(p.T, by_r, beta=1 / len(u3), alpha=-1).T.contiguous()
            return by_r.addmm_(by_p, scaled.T).view_as(sums)

        return torch.cat(self._parts(p, r), 1) if self.level else p, backward

    def _parts(self, p: Tensor, r: Tensor) -> list[Tensor]:
        """Views of P and R, each (n x filters, size), in the order of Eqs. 16-17."""
        (bands, rank), filters = self.u3.shape, self.row_kinds.shape[1]
        p, r = p.view(-1, filters * rank), r.view(-1, filters * bands)
        return [p[:, : 3 * rank], r[:, :bands], p[:, 3 * rank :], r[:, bands : self.residuals * bands]][
            : 2 * self.level
        ]

    def taped_penalty(self) -> tuple[Tensor, AddGradient]:
        """Eq. 18: the sum of ||U'U - n I||^2 over the supports."""
        supports = self.supports
        gaps = [self.identity[: u.shape[1], : u.shape[1]].addmm(u.T, u, beta=-len(u)) for u in supports]

        def backward(weight: float) -> None:
            for u, gap in zip(supports, gaps, strict=True):
                u.grad.addmm_(u, gap, alpha=4 * weight)  # type: ignore[union-attr]

        return torch.cat([gap.view(-1) for gap in gaps]).square().sum(), backward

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

    def taped_filters(self) -> tuple[Tensor, ToWeights]:
        return _separable(*_columns(self.a), *_columns(self.b))

    def taped_spectral(self, sums: Tensor) -> tuple[Tensor, Backward]:
        c, back_c = _columns(self.c)

        def backward(grad: Tensor) -> Tensor:
            grad = grad[..., None]
            back_c((grad * sums).sum(0))
            return grad * c

        return (sums * c).sum(2), backward


class TT(FilterLayer):
    """Eq. 4: v[c] = sum H[i, j, k] G1[i, a] G2[a, j, b] G3[b, k, c]."""

    def __init__(self, shape: Sequence[int], rank: Rank = 5) -> None:
        (n1, n2, n3), (r1, r2, r3) = shape, _ranks(shape, rank)
        super().__init__(shape, r3)
        self.g1 = _support(n1, r1)
        self.g2 = nn.Parameter(torch.randn(r1, n2, r2) / math.sqrt(r1 * n2))
        self.g3 = nn.Parameter(torch.randn(r2, n3, r3) / math.sqrt(r2 * n3))

    def taped_filters(self) -> tuple[Tensor, ToWeights]:
        g1, g2 = self.g1, self.g2

        def backward(grad: Tensor) -> None:
            grad = grad.permute(1, 2, 0).flatten(1)
            g1.grad, g2.grad = grad.mm(g2.flatten(1).T), g1.T.mm(grad).view_as(g2)

        return g1.mm(g2.flatten(1)).view(*self.shape[:2], -1).permute(2, 0, 1).contiguous(), backward

    def taped_spectral(self, sums: Tensor) -> tuple[Tensor, Backward]:
        spectra, g3 = sums.flatten(1), self.g3.flatten(0, 1)

        def backward(grad: Tensor) -> Tensor:
            self.g3.grad = _narrow_product(spectra.T, grad).view_as(self.g3)
            return grad.mm(g3.T).view_as(sums)

        return _narrow_product(spectra, g3), backward


def _profiles(u: Tensor, is_c: Tensor, is_x: Tensor) -> tuple[Tensor, ToWeights]:
    """A support's c or x for each filter, (filters, n). The masks, as large, say which by rows of ones."""
    n, rank = u.shape
    mix = is_c[:, :rank].addmm(is_x, u, beta=1 / rank, alpha=-1 / n)  # of U's columns: 1 / r, or -U.mean(0)

    def backward(grad: Tensor) -> None:
        u.grad = grad.T.mm(mix).addmm_(is_x.T, grad.mm(u), beta=1 / n, alpha=-1 / n**2)

    return is_x.addmm(mix, u.T, beta=1 / n, alpha=1 / n), backward


def _columns(factor: Tensor) -> tuple[Tensor, ToWeights]:
    """(n, rank) -> (rank, n), divided by n."""

    def backward(grad: Tensor) -> None:
        factor.grad = grad.T.contiguous().div_(len(factor))

    return factor.T.contiguous() / len(factor), backward


def _separable(rows: Tensor, back_rows: ToWeights, cols: Tensor, back_cols: ToWeights) -> tuple[Tensor, ToWeights]:
    """The outer product of each of `rows` with its own of `cols`."""
    rows, cols = rows[:, :, None], cols[:, None]

    def backward(grad: Tensor) -> None:
        back_rows((grad * cols).sum(2))
        back_cols((grad * rows).sum(1))

    return rows * cols, backward


def _narrow_product(left: Tensor, right: Tensor) -> Tensor:
    """left @ right with few columns. As its transpose, with few rows, it takes a CPU a quarter of the time."""
    return right.T.mm(left.T).T.contiguous()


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
