"""SpreadNet's experts: what each one reads, how it is fitted, and how they are weighed against each other."""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.data.splits.inner import Fold, InnerFolds
from hsizoo.layers.classifiers import Fitted
from hsizoo.layers.preprocess import Brightness
from hsizoo.models.spreadnet.views import Gaussian, GaussianWithDistance, Laplacian, Linear, Moments

PIXEL, LOCAL, WIDE = range(3)  # the scales: no spreading step, the first, and all of them

Features = dict[int, Tensor]  # of one view, (samples, width) at each scale
PIXEL_VIEWS = "bands", "shape", "fine", "coarse"
COARSE_COMPONENTS = 30
USUAL_PRIOR = 0.0, 0.3  # the weights of the log class share, near and far
REACHES = 2.5, 5.0, 10.0  # that the folds choose from

SHARPNESS = 4.0  # the evidence of a ridge score of 1
HEAVY_TAIL = 4.0  # a deficit of log likelihood beyond which a discriminant's evidence falls only with its logarithm
LEAST_VOTE = 0.02  # a smaller vote counts as this, so that its logarithm stays finite
STIFFNESS = 5.0  # the usual weights count as much as so many independent samples
# A class counts as its size to this power: in the experts' fits, and in that of their weights.
EXPERTS_POWER, WEIGHTS_POWER = 0.5, 0.8
NEAR_EMPHASIS = 12.0  # the extra weight of the near folds, if no two labels touch
SLIGHT = 0.05  # an expert with less of the experts' whole weight, both near and far, is dropped
RULED_OUT = -1e3  # the bias of a class without samples

STEPS = 10  # of Newton's method, at most
SETTLED = 1e-4  # it stops once a step lowers the loss by less
SHORTEST = 1e-2  # a step that raises the loss is halved, down to this share of its length


class Expert(NamedTuple):
    view: str
    scale: int
    fitted_at: int  # a fit at a smaller scale sees more varied samples, and carries further
    kind: str  # "discriminant", "ridge", or "vote" for the logarithm of a ridge score
    penalty: float
    near: float  # its usual weight near the labels, which the folds then correct
    far: float  # the same in unseen areas


# Checkpoints depend on this order.
EXPERTS = (
    Expert("bands", PIXEL, PIXEL, "discriminant", 1e-3, 0.1, 0.2),
    Expert("shape", PIXEL, PIXEL, "discriminant", 1e-3, 0.15, 0.45),
    Expert("shape", LOCAL, LOCAL, "discriminant", 1e-3, 0.1, 0.1),
    Expert("fine", PIXEL, PIXEL, "ridge", 1e-2, 0.4, 0.1),
    Expert("fine", LOCAL, LOCAL, "ridge", 1e-2, 0.15, 0.15),
    Expert("coarse", PIXEL, PIXEL, "ridge", 2e-2, 0.25, 0.2),
    Expert("coarse", LOCAL, LOCAL, "ridge", 2e-2, 0.1, 0.1),
    Expert("coarse", WIDE, LOCAL, "vote", 2e-2, 0.05, 0.15),
    Expert("coarse", WIDE, WIDE, "ridge", 3e-3, 0.1, 0.05),
    Expert("context", WIDE, WIDE, "ridge", 3e-3, 0.2, 0.05),
    Expert("context", WIDE, WIDE, "discriminant", 3e-2, 0.4, 0.1),
)
VIEWS = {view: list(experts) for view, experts in groupby(EXPERTS, lambda expert: expert.view)}

Scores = dict[Expert, Tensor]  # (..., classes) of each


def trust(distance: Tensor, reach: Tensor | float) -> Tensor:
    """1 for a context that a training pixel has, one half at a distance of `reach`, and 0 far beyond it."""
    return 1 / (1 + (distance / reach).square())


class Experts(Fitted):
    """The views, which hold their experts' coefficients, and the `weights` (experts + 1, near and far).

    The last row of the weights is that of the log class share.
    """

    weights: Tensor
    reach: Tensor
    least_vote: Tensor
    log_shares: Tensor
    bias: Tensor  # rules out the classes that had no sample

    def __init__(self, bands: int, components: int, classes: int) -> None:
        numbers = {"reach": torch.ones(()), "least_vote": torch.tensor(LEAST_VOTE)}
        by_class = {"log_shares": torch.zeros(classes), "bias": torch.zeros(classes)}
        super().__init__(len(EXPERTS), classes, weights=torch.zeros(0, 2), **numbers, **by_class)
        outputs = {view: classes * len(experts) for view, experts in VIEWS.items()}
        self.brightness = Brightness(bands)
        self.views: Any = nn.ModuleDict(
            {
                "bands": Linear(bands, outputs["bands"]),
                "shape": Linear(bands, outputs["shape"]),
                "fine": Laplacian(components, outputs["fine"]),
                "coarse": Gaussian(min(components, COARSE_COMPONENTS), outputs["coarse"], gamma=1.5),
                # Half whitened, since the faint components tell fields apart too.
                "context": GaussianWithDistance(components, outputs["context"], gamma=2.5, whitening=0.5),
            }
        )
        self.active = list(EXPERTS)  # those that have any weight

    def prepare(self) -> None:
        if self.size != len(EXPERTS) + 1 or not self.reach > 0 or not self.least_vote > 0:
            raise ValueError("The weights are not those of SpreadNet's experts.")
        self.active = [expert for expert, pair in zip(EXPERTS, self.weights[:-1].tolist(), strict=True) if any(pair)]

    def evidence(self, expert: Expert, scores: Tensor) -> Tensor:
        """An expert's scores (..., classes) on the scale of logits."""
        if expert.kind == "discriminant":
            deficit = scores.amax(-1, keepdim=True) - scores
            return -(deficit / HEAVY_TAIL + 1).log()
        if expert.kind == "vote":
            return scores.clamp(min=self.least_vote).log()
        return SHARPNESS * scores

    def logits(self, scores: Scores, distance: Tensor, reach: float | None, prior: float | None) -> Tensor:
        """From `scores` (..., classes) and `distance` (..., 1). A `reach` or a `prior` replaces the fitted one."""
        familiar = trust(distance, self.reach if reach is None else reach)  # (..., 1)
        near, far = self.weights[:, 0], self.weights[:, 1]
        # Each pixel's weight (..., 1) of each expert is trust x near + (1 - trust) x far.
        *weights, prior_weight = far.lerp(near, familiar).split(1, -1)
        if prior is not None:
            prior_weight = prior * (1 - familiar)
        logits = self.bias + prior_weight * self.log_shares
        for expert in self.active:
            logits.addcmul_(weights[EXPERTS.index(expert)], self.evidence(expert, scores[expert]))
        return logits

    def fit(self, features: dict[str, Features], distances: Tensor, folds: InnerFolds, *, balanced: bool) -> None:
        """`distances` are those from the samples that the folds score to the contexts' prototypes.

        If `balanced`, every class counts alike, whatever its size.
        """
        sizes = (folds.sizes > 0).astype(int) if balanced else folds.sizes
        self.least_vote.fill_(LEAST_VOTE)
        self.log_shares.copy_(torch.from_numpy(np.log(sizes.clip(min=1) / sizes.sum())))
        self.bias.copy_(torch.from_numpy(np.where(sizes > 0, 0, RULED_OUT)))
        evidence = [self._fit_view(view, features[view], folds, sizes**EXPERTS_POWER) for view in VIEWS]

        usual = self.bias.new_tensor([*((expert.near, expert.far) for expert in EXPERTS), USUAL_PRIOR])
        weights, reach = usual, REACHES[1]
        if folds.each:  # there are none where every class has a single sample
            distance = (
                torch.cat([_nearest_kept(distances, fold) for fold in folds.each]) / self.views["context"].spacing
            )
            held_out = torch.cat([torch.cat(by_fold) for by_fold in evidence], 2)
            weights, reach = self._weigh(held_out, distance, folds, sizes**WEIGHTS_POWER, usual)
        self.load_state_dict(self.state_dict() | {"weights": weights, "reach": torch.tensor(reach)})

    def _fit_view(self, view: str, features: Features, folds: InnerFolds, masses: np.ndarray) -> list[Tensor]:
        """Fit a view's experts on all the samples. Gives each fold's evidence (scored samples, classes, experts)."""
        layer, experts = self.views[view], VIEWS[view]
        gram = layer.gram() if isinstance(layer, Gaussian) else None
        targets = torch.as_tensor(folds.samples.targets, device=self.bias.device)
        weights = self.bias.new_tensor(folds.weights(masses))

        def moments(which: Any) -> dict[int, Moments]:
            scales = {expert.fitted_at for expert in experts}
            return {n: Moments.of(features[n][which], targets[which], weights[which], self.classes) for n in scales}

        def solve(expert: Expert, known: Moments) -> tuple[Tensor, Tensor]:
            return (known.discriminant if expert.kind == "discriminant" else known.ridge)(expert.penalty, gram)

        def held_out(expert: Expert, known: Moments, fold: Fold) -> Tensor:
            coefficients, bias = solve(expert, known)
            scores = features[expert.scale][fold.scored].double() @ coefficients + bias
            return self.evidence(expert, scores.to(self.bias))

        whole, evidence = moments(slice(None)), []
        for fold in folds.each:
            kept = {scale: whole[scale] - lacking for scale, lacking in moments(fold.removed).items()}
            evidence.append(torch.stack([held_out(expert, kept[expert.fitted_at], fold) for expert in experts], 2))
        coefficients, biases = zip(*(solve(expert, whole[expert.fitted_at]) for expert in experts), strict=True)
        layer.store(weights=torch.cat(coefficients, 1), bias=torch.cat(biases))
        return evidence

    def _weigh(
        self, evidence: Tensor, distance: Tensor, folds: InnerFolds, masses: np.ndarray, usual: Tensor
    ) -> tuple[Tensor, float]:
        """The weights and the reach with the least log loss on the folds' `evidence` (rows, classes, experts)."""
        evidence = torch.cat([evidence, self.log_shares[:, None].expand(len(evidence), -1, 1)], 2)
        scored = np.concatenate([fold.scored for fold in folds.each])
        near = np.concatenate([np.full(len(fold.scored), not fold.far) for fold in folds.each])
        # Scattered labels leave most of their own fields to be mapped. Whole polygons leave only unseen areas.
        shares = folds.weights(masses, folds.scored)[scored] * (1 + near * NEAR_EMPHASIS * folds.scatter**2)
        rows = torch.as_tensor(folds.samples.targets[scored], device=usual.device), usual.new_tensor(shares)

        def fit(reach: float) -> tuple[Tensor, float]:
            familiar = trust(distance, reach)[:, None, None]
            both = torch.stack([familiar * evidence, (1 - familiar) * evidence], 3).flatten(2)
            return fit_weights(both, self.bias, *rows, usual.flatten(), STIFFNESS / folds.samples.independent)

        fits = {reach: fit(reach) for reach in REACHES}
        best = min(fits, key=lambda reach: fits[reach][1])
        return _without_slight(fits[best][0].view_as(usual)), best


def _without_slight(weights: Tensor) -> Tensor:
    """An expert that counts for little both near and far is not worth its time. The others make up its weight."""
    experts, total = weights[:-1], weights[:-1].sum(0)
    kept = experts * (experts > SLIGHT * total).any(1, keepdim=True)
    return torch.cat([kept * total / kept.sum(0).clamp(min=1e-12), weights[-1:]])


def _nearest_kept(distances: Tensor, fold: Fold) -> Tensor:
    """Each scored sample's distance to the nearest prototype that the fold trains on. Those are the first samples."""
    gone = torch.as_tensor(fold.removed[fold.removed < distances.shape[1]], device=distances.device)
    return distances[fold.scored].index_fill(1, gone, torch.inf).amin(1)


def fit_weights(
    scores: Tensor, bias: Tensor, targets: Tensor, shares: Tensor, usual: Tensor, stiffness: float
) -> tuple[Tensor, float]:
    """The weights w >= 0 of logits = `scores` (n, classes, experts) @ w + `bias`, and the least value that they give

        (the cross-entropy's mean under the rows' `shares`) + stiffness / 2 |w - usual|^2.

    That is convex, so each step minimises its quadratic model under the bounds, by non-negative least squares.
    """
    from scipy.optimize import nnls

    scores, shares = scores - scores.mean(1, keepdim=True), shares / shares.sum()
    true = scores[torch.arange(len(targets), device=targets.device), targets]

    def loss(weights: Tensor) -> float:
        errors = F.cross_entropy(scores @ weights + bias, targets, reduction="none")
        return float(shares @ errors + stiffness / 2 * (weights - usual).square().sum())

    weights, least = usual, loss(usual)
    for _ in range(STEPS):
        probabilities = (scores @ weights + bias).softmax(1)[..., None]
        expected = (probabilities * scores).sum(1)
        gradient = shares @ (expected - true) + stiffness * (weights - usual)
        deviations = ((scores - expected[:, None]) * (probabilities * shares[:, None, None]).sqrt()).flatten(0, 1)
        hessian = (deviations.T @ deviations).double().cpu()
        hessian.diagonal().add_(stiffness + 1e-6 * hessian.trace())
        root = torch.linalg.cholesky(hessian)
        goal = torch.linalg.solve(root, hessian @ weights.double().cpu() - gradient.double().cpu())
        aim = torch.from_numpy(nnls(root.T.numpy(), goal.numpy())[0]).to(weights)
        share, found = 1.0, loss(aim)
        while found > least and share > SHORTEST:
            share /= 2
            found = loss(weights.lerp(aim, share))
        fall = least - found
        if fall > 0:
            weights, least = weights.lerp(aim, share), found
        if fall < SETTLED:
            break
    return weights, least
