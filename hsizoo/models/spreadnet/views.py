"""SpreadNet's views: scores that are linear in a code or in its similarities to prototypes, and how they are fitted.

A code is what a view reads of one pixel. `Moments` has the two closed forms: ridge regression and a discriminant.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from hsizoo.layers.classifiers import Fitted

LEAST_SPACING = 1e-4  # a squared distance that float32 still resolves, for prototypes that coincide
FURTHEST = 50.0  # a squared distance. Further prototypes would give subnormal numbers, a hundred times slower
ROUNDING = 1e-3  # of the Laplacian kernel's tip, where a root would magnify float32's error in the squared distance
ABSENT = -1e6  # the discriminant of a class without samples
LOG2_E = math.log2(math.e)  # exp2 takes half the time of exp


def clip_outliers(codes: Tensor) -> Tensor:
    """Codes about their median, with outliers pulled in: two saturated pixels would outweigh all the others."""
    centred = codes - codes.sort(0).values[len(codes) // 2]
    lengths = centred.norm(dim=1, keepdim=True)
    longest = 3 * lengths.sort(0).values[math.ceil(0.95 * len(codes)) - 1]
    return centred * (longest / lengths).where((lengths > longest) & (longest > 0), 1)


def unit_scale(codes: Tensor, whitening: float = 0.0) -> Tensor:
    """Factors that put codes on average 1 apart (squared). A `whitening` of 1 gives each column the same variance."""
    variance = clip_outliers(codes).var(0, correction=0)
    variance = variance + 1e-6 * variance.mean() + 1e-6
    weights = variance**-whitening
    return (weights / (2 * weights.dot(variance))).sqrt()


class Linear(Fitted):
    """Codes (n, width) to scores (n, outputs) = features(codes) @ weights + bias. The features are the codes."""

    weights: Tensor
    bias: Tensor

    def __init__(self, width: int, outputs: int, **arrays: Tensor) -> None:
        super().__init__(width, outputs, **arrays, weights=torch.zeros(0, outputs), bias=torch.zeros(outputs))

    @property
    def values_per_code(self) -> int:
        return 4 * self.size

    def prepare(self) -> None:
        if self.size != self.width:
            raise ValueError("The weights are not one for each band.")

    def features(self, codes: Tensor) -> Tensor:
        return codes

    def outputs(self, codes: Tensor) -> Tensor:
        return torch.addmm(self.bias, self.features(codes), self.weights)

    def store(self, **arrays: Tensor) -> None:
        self.load_state_dict(self.state_dict() | arrays)


class Gaussian(Linear):
    """The features are exp(-|x - prototype|^2), for x = (code - centre) * scale. They fade to 0 far from data."""

    prototypes: Tensor
    centre: Tensor
    scale: Tensor
    spacing: Tensor  # the median of the squared distance from a prototype to the nearest other
    slopes: Tensor

    def __init__(self, width: int, outputs: int, gamma: float = 1.0, whitening: float = 0.0) -> None:
        metric = {"centre": torch.zeros(width), "scale": torch.ones(width), "spacing": torch.ones(())}
        super().__init__(width, outputs, prototypes=torch.zeros(0, width), **metric)
        self.gamma, self.whitening = gamma, whitening

    def prepare(self) -> None:
        if not self.spacing > 0:
            raise ValueError("The prototypes' spacing is not positive.")
        # |x - p|^2 as one product: (x, |x|^2, 1) . (-2 p, 1, |p|^2)
        lengths = self.prototypes.square().sum(1, keepdim=True)
        slopes = torch.cat([F.pad(-2 * self.prototypes, (0, 1), value=1.0), lengths], 1)
        self.register_buffer("slopes", slopes.T.contiguous(), persistent=False)

    def place(self, codes: Tensor, prototypes: int) -> None:
        """Take the first few codes as the prototypes, under a metric that puts the codes on average `gamma` apart."""
        centre, scale = codes.median(0).values, unit_scale(codes, self.whitening) * self.gamma**0.5
        kept = (codes[:prototypes] - centre) * scale
        nearest = _between(kept).fill_diagonal_(torch.inf).amin(1).nan_to_num(posinf=1)
        weights, spacing = kept.new_zeros(len(kept), self.classes), nearest.median().clamp(min=LEAST_SPACING)
        self.store(prototypes=kept, weights=weights, centre=centre, scale=scale, spacing=spacing)

    def distances(self, codes: Tensor) -> Tensor:
        """Squared, to each prototype."""
        points = (codes - self.centre) * self.scale
        return F.pad(torch.cat([points, points.square().sum(-1, keepdim=True)], -1), (0, 1), value=1.0) @ self.slopes

    def kernel_(self, distances: Tensor) -> Tensor:
        return distances.clamp_(0.0, FURTHEST).mul_(-LOG2_E).exp2_()

    def features(self, codes: Tensor) -> Tensor:
        return self.kernel_(self.distances(codes))

    def gram(self) -> Tensor:
        """The kernel among the prototypes, K: w' K w is the squared norm of the function with the weights w."""
        return self.kernel_(_between(self.prototypes))


class Laplacian(Gaussian):
    """The features are exp(-|x - prototype|), which falls more steeply near a prototype and more slowly far from it."""

    def kernel_(self, distances: Tensor) -> Tensor:
        return distances.clamp_(0.0, FURTHEST**2).add_(ROUNDING).sqrt_().mul_(-LOG2_E).exp2_()


class GaussianWithDistance(Gaussian):
    """One more output follows the scores: the squared distance to the nearest prototype, over their `spacing`."""

    def outputs(self, codes: Tensor) -> Tensor:
        distances = self.distances(codes)
        distance = distances.amin(1, keepdim=True) / self.spacing
        return torch.cat([torch.addmm(self.bias, self.kernel_(distances), self.weights), distance], 1)


def _between(points: Tensor) -> Tensor:
    return torch.cdist(points.double(), points.double()).square()


@dataclass(frozen=True)
class Moments:
    """All that either fit needs of weighted samples. Those of a fold are the whole's less those of what it lacks."""

    products: Tensor  # of the features, (width, width)
    sums: Tensor  # of the features in each class, (width, classes)
    weights: Tensor  # of each class
    samples: int

    @classmethod
    def of(cls, features: Tensor, targets: Tensor, weights: Tensor, classes: int) -> Self:
        features, members = features.double(), F.one_hot(targets, classes) * weights.double()[:, None]
        return cls((features * weights[:, None]).T @ features, features.T @ members, members.sum(0), len(targets))

    def __sub__(self, other: Self) -> Self:
        parts = self.products - other.products, self.sums - other.sums, self.weights - other.weights
        return type(self)(*parts, self.samples - other.samples)

    def ridge(self, penalty: float, gram: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Weights and bias of kernel ridge regression on one-hot targets: about 1 for a sure class, and else 0."""
        weights = _solve(self.products + self._kernel_penalty(penalty, gram), self.sums)
        return weights, torch.zeros_like(self.weights)

    def discriminant(self, penalty: float, gram: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Weights and bias of the log likelihoods of Gaussian classes that share a covariance.

        With a kernel's `gram` that is penalised as in `ridge`. Without, `penalty` is the share by which the
        covariance shrinks towards a sphere, and it grows where the samples are fewer than twice the features.
        """
        present, total = self.weights > 1e-6, self.weights.sum()
        means = (self.sums / self.weights).where(present, 0)
        scatter, width = self.products - means @ self.sums.T, len(means)
        if gram is None:
            scarcity = 2 * width / max(self.samples - int(present.sum()), 1)
            share = min(penalty * max(scarcity, 1) ** 2, 1)
            sphere = share * scatter.trace() / width + 1e-7 * total  # a class may have no scatter at all
            scatter.mul_(1 - share).diagonal().add_(sphere)
        else:
            scatter += self._kernel_penalty(penalty, gram)
        weights = _solve(scatter / total, means)
        return weights, (-(weights * means).sum(0) / 2).where(present, ABSENT)

    def _kernel_penalty(self, penalty: float, gram: Tensor | None) -> Tensor:
        """Prototypes that nearly coincide would get huge weights of opposite signs, which float32 cannot add up."""
        matrix = penalty * (torch.eye(len(self.sums)).to(self.sums) if gram is None else gram)
        matrix.diagonal().add_(penalty**2 / 10 + 1e-11 * self.products.trace())
        return matrix


def _solve(matrix: Tensor, right: Tensor) -> Tensor:
    return torch.cholesky_solve(right, torch.linalg.cholesky(matrix))
