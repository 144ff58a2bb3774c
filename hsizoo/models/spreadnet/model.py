"""SpreadNet: experts judge a pixel at three scales, and folds of the training labels say how much each one counts.

The zoo's own model. `SpreadNet.image_logits` goes through the stages that docs/spreadnet.md describes, and
tests/reference/spreadnet.py has them without any shortcut. An expert (see experts.py) is a linear function of one view
of the pixels, spread over neighbours that look alike. Every fit has a closed form or is convex.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hsizoo.data.datamodule import SceneDataModule
from hsizoo.data.patches import MAX_PATCH, PatchDataset
from hsizoo.data.splits.inner import InnerFolds
from hsizoo.errors import InputError, check_range
from hsizoo.layers.batches import map_batches
from hsizoo.layers.preprocess import MNF, Standardise
from hsizoo.layers.spread import Spread
from hsizoo.models.patch import PatchMethod
from hsizoo.models.recipe import Recipe
from hsizoo.models.spreadnet.experts import (
    COARSE_COMPONENTS,
    EXPERTS,
    LOCAL,
    PIXEL,
    PIXEL_VIEWS,
    VIEWS,
    WIDE,
    Experts,
    Features,
    Scores,
)
from hsizoo.preprocessing.statistics import CubeSample

MAX_PROTOTYPES = 4096  # the time grows with their cube
BATCH_PIXELS = 2**13  # whose kernel features are held at once
MOSTLY = 0.6  # the share of the weight from which the summary names one size of window alone


class Pixels(NamedTuple):
    """What the views read, for pixels in any arrangement (...)."""

    bands: Tensor  # (..., bands), standardised
    components: Tensor  # (..., components), of the MNF
    brightness: Tensor  # (..., 1), which is 1 for the scene's mean spectrum


class SpreadNet(PatchMethod):
    """logits = the sum over the experts of (trust x near weight + (1 - trust) x far weight) x evidence

    The last term's evidence is the log class share. A pixel's context is its MNF components after every spreading
    step, and the trust falls with its distance from the training pixels' contexts. `reach` and `prior` replace the
    fitted distance at which the trust is one half, and the class share's fitted weight in unseen areas.
    """

    name = "spreadnet"
    border = "mirror"
    holds_training_spectra = True
    needs_positions = False
    recipe = Recipe(epochs=1)
    strip_pixels = 2**16
    head: Experts

    def __init__(
        self,
        bands: int,
        classes: int,
        components: int = 48,
        dilations: Sequence[int] = (1, 2, 3, 2, 1, 1),
        prototypes: int = 512,
        reach: float | None = None,
        prior: float | None = None,
        **recipe: Any,
    ) -> None:
        check_range("model.components", components, at_least=1, whole=True)
        check_range("model.prototypes", prototypes, at_least=4, at_most=MAX_PROTOTYPES, whole=True)
        if reach is not None:
            check_range("model.reach", reach, above=0)
        if prior is not None:
            check_range("model.prior", prior, at_least=0)
        if isinstance(dilations, str) or not isinstance(dilations, Sequence):
            raise InputError(f"model.dilations must be a list such as [1,2,1], not {dilations!r}.")
        for dilation in (dilations := list(dilations)):
            check_range("Each of model.dilations", dilation, at_least=1, whole=True)
        check_range("The sum of model.dilations", sum(dilations), at_most=MAX_PATCH // 2)
        super().__init__(Standardise(bands), classes, 2 * sum(dilations) + 1, **recipe)
        self.save_hyperparameters()
        self.prototypes, self.reach, self.prior, self.located = prototypes, reach, prior, True
        width = min(components, bands)
        self.mnf = MNF(bands, width, COARSE_COMPONENTS)
        self.spread = Spread(width, dilations)
        self.head = Experts(bands, width, classes)

    # Scoring

    def image_logits(self, images: Tensor) -> Tensor:
        """(n, rows + 2 margin, cols + 2 margin, bands) -> (n, rows, cols, classes)"""
        with torch.autocast(images.device.type, enabled=False):  # the distances need float32
            pixels = self.describe_pixels(images.to(self.mnf.axes.dtype))
            # An expert is linear in its view's features, so spreading its few scores is as good as spreading those.
            unspread = self._unspread_scores(pixels)
            local = self._spread_once(unspread[LOCAL], pixels.components)
            wide, contexts = self._spread_fully(unspread[WIDE], pixels.components)
            *of_contexts, distance = self._view_outputs("context", contexts)  # the distance is (n, rows, cols, 1)
            scores = unspread[PIXEL] | local | wide | dict(zip(VIEWS["context"], of_contexts, strict=True))
            return self.head.logits(scores, distance, self.reach, self.prior)

    def describe_pixels(self, bands: Tensor) -> Pixels:
        table, shape = bands.flatten(0, -2), bands.shape[:-1]  # as one table they take a single matrix product
        return Pixels(bands, self.mnf(table).unflatten(0, shape), self.head.brightness(table).unflatten(0, shape))

    def codes(self, view: str, pixels: Pixels) -> Tensor:
        """What a view reads of each pixel. All but "bands" read it at the scene's mean brightness."""
        if view == "bands":
            return pixels.bands
        black, gain = self.head.brightness.black, pixels.brightness.reciprocal()
        if view == "shape":
            return black.lerp(pixels.bands, gain)  # black + (bands - black) / brightness
        of_shape = self.mnf(black).lerp(pixels.components, gain)  # the shape's components, since the MNF is linear
        return of_shape if view == "fine" else self.mnf.damped(of_shape)

    def radius(self, scale: int) -> int:
        """How far an expert of this scale looks: by default 0, 1 or 10 pixels."""
        return (0, sum(self.spread.dilations[:1]), self.margin)[scale]

    def _unspread_scores(self, pixels: Pixels) -> dict[int, Scores]:
        """By scale, each expert's scores of single pixels: (n, rows + 2 radius, cols + 2 radius, classes).

        Experts without any weight are left out, and a view is computed only as far out as its experts look.
        """
        scores: dict[int, Scores] = {PIXEL: {}, LOCAL: {}, WIDE: {}}
        for view in PIXEL_VIEWS:
            experts = [expert for expert in self.head.active if expert.view == view]
            if not experts:
                continue
            radius = max(self.radius(expert.scale) for expert in experts)
            needed = Pixels(*(_trim(values, self.margin - radius) for values in pixels))
            outputs = dict(zip(VIEWS[view], self._view_outputs(view, self.codes(view, needed)), strict=True))
            for expert in experts:
                scores[expert.scale][expert] = _trim(outputs[expert], radius - self.radius(expert.scale))
        return scores

    def _view_outputs(self, view: str, codes: Tensor) -> Sequence[Tensor]:
        """Codes (n, rows, cols, width) -> for each of the view's experts, scores (n, rows, cols, classes)"""
        outputs = self.head.views[view](codes.flatten(0, 2))
        return outputs.unflatten(0, codes.shape[:3]).split(self.classes, 3)

    def _spread_once(self, scores: Scores, components: Tensor) -> Scores:
        """The scores after the first spreading step, (n, rows, cols, classes) each."""
        if not scores:
            return {}
        guide = _trim(components, self.margin - self.radius(LOCAL))
        spread = self.spread(torch.cat(list(scores.values()), 3), guide, steps=1)
        return dict(zip(scores, spread.split(self.classes, 3), strict=True))

    def _spread_fully(self, scores: Scores, components: Tensor) -> tuple[Scores, Tensor]:
        """The scores after every step, and the contexts (n, rows, cols, components). The two share one pass."""
        spread = self.spread(torch.cat([components, *scores.values()], 3))
        contexts, *spread_scores = spread.split([components.shape[3]] + [self.classes] * len(scores), 3)
        return dict(zip(scores, spread_scores, strict=True)), contexts

    def image_features(self, images: Tensor) -> Tensor:
        """The contexts."""
        with torch.autocast(images.device.type, enabled=False):
            return self.spread(self.mnf(images))

    def features(self, patches: Tensor) -> Tensor:
        return self.image_features(patches).flatten(1)

    def forward(self, patches: Tensor) -> Tensor:
        return self.image_logits(patches).flatten(1)

    # Fitting

    def prepare(self, data: SceneDataModule) -> None:
        """Spectra without positions have no neighbours, so a model that learns from them never looks at any."""
        self.located = data.split.train.located
        if not self.located:
            self.hparams["dilations"], self.margin, self.patch = [], 0, 1
            self.spread = Spread(self.mnf.axes.shape[1], []).to(self.mnf.axes)
        super().prepare(data)

    def fit_scene(self, sample: CubeSample) -> None:
        super().fit_scene(sample)
        neighbours = torch.from_numpy(sample.neighbours if self.located else sample.neighbours[:, :0])
        self.mnf.fit(self.preprocess(torch.from_numpy(sample.spectra).to(self.mnf.axes)), neighbours)

    def solve(self, training_set: PatchDataset) -> None:
        """Place each kernel's prototypes, gather the samples' features in every view, and have the head fit them."""
        folds = InnerFolds(training_set.samples, self.classes, self.seed)
        chosen, context = training_set.subset(folds.chosen), self.head.views["context"]
        self.head.brightness.fit(self.preprocess)
        with torch.autocast(self.device.type, enabled=False):
            features = self._narrow_features(chosen)
            contexts, features["coarse"][WIDE] = self._wide_features(chosen)
            context.place(contexts, self.prototypes)
            features["context"] = {WIDE: context.features(contexts)}
            distances = context.distances(contexts[: folds.scored])
            self.head.fit(features, distances, folds, balanced=self.recipe.class_weights)

    def _narrow_features(self, chosen: PatchDataset) -> dict[str, Features]:
        """Take the first samples as the kernels' prototypes, and give each view's features at the two small scales."""
        views, radius = self.head.views, self.radius(LOCAL)
        small = PatchDataset(chosen.cubes, chosen.samples, replace(chosen.tiler, margin=radius))
        centres = self.describe_pixels(small.centres())
        for view in ("fine", "coarse"):
            views[view].place(self.codes(view, centres), self.prototypes // 2)

        def at_both_scales(view: str, numbers: Tensor) -> Tensor:
            pixels = self.describe_pixels(small[numbers][0])
            features = views[view].features(self.codes(view, pixels))  # (n, 3, 3, width)
            spread = self.spread(features, pixels.components, steps=1).flatten(1)
            return torch.stack([features[:, radius, radius], spread], 1)  # (n, 2, width)

        numbers, batch = torch.arange(len(small)), math.ceil(BATCH_PIXELS / (2 * radius + 1) ** 2)
        stacks = {view: map_batches(partial(at_both_scales, view), numbers, batch) for view in PIXEL_VIEWS}
        return {view: {PIXEL: stack[:, 0], LOCAL: stack[:, 1]} for view, stack in stacks.items()}

    def _wide_features(self, chosen: PatchDataset) -> Sequence[Tensor]:
        """The samples' contexts, and the coarse view's features after every spreading step."""
        coarse = self.head.views["coarse"]

        def spread(images: Tensor) -> Tensor:
            pixels = self.describe_pixels(images)
            features = coarse.features(self.codes("coarse", pixels))
            return self.spread(torch.cat([pixels.components, features], 3))

        def in_batches(images: Tensor) -> Tensor:
            return map_batches(spread, images, math.ceil(BATCH_PIXELS / images.shape[1:3].numel()))

        return chosen.apply(in_batches).tensor_split([-coarse.size], 1)

    # Reporting

    def choices(self) -> dict[str, Any]:
        """The shares of the experts' weight near the labels and far from them, the prior and the reach."""
        *pairs, (_, fitted_prior) = self.head.weights.tolist()
        near, far = (self._shares(weights) for weights in zip(*pairs, strict=True))
        near_words, far_words = _main_windows(near["by_window"]), _main_windows(far["by_window"])
        if near_words == far_words:
            summary = f"It relies {near_words}."
        else:
            summary = f"Near its labels it relies {near_words}, and in unseen areas {far_words}."
        return {
            "summary": summary,
            "near": near,
            "far": far,
            "prior": fitted_prior if self.prior is None else self.prior,
            "reach": float(self.head.reach) if self.reach is None else self.reach,
        }

    def _shares(self, weights: Sequence[float]) -> dict[str, Any]:
        """The shares of the experts' `weights` that go to each size of window, and to the views without a kernel."""
        total, by_window, linear = sum(weights) or 1, defaultdict[str, float](float), 0.0
        for expert, weight in zip(EXPERTS, weights, strict=True):
            side = 2 * self.radius(expert.scale) + 1
            by_window[f"{side}x{side}"] += weight / total
            if expert.view in ("bands", "shape"):
                linear += weight / total
        return {"by_window": dict(by_window), "linear": linear}

    def count_parameters(self) -> dict[str, int]:
        """The total is the experts' prototypes and coefficients."""
        return {"extractor": 0, "total": sum(array.numel() for array in self.head.state_dict().values())}


def _trim(maps: Tensor, pixels: int) -> Tensor:
    """Maps (n, rows, cols, channels) without so many pixels at each edge."""
    return maps[:, pixels : maps.shape[1] - pixels, pixels : maps.shape[2] - pixels]


def _main_windows(shares: dict[str, float]) -> str:
    """Such as "mostly on single pixels" or "on 3x3 windows and single pixels"."""
    largest_first = sorted(shares, key=lambda window: -shares[window])
    names = ["single pixels" if window == "1x1" else f"{window} windows" for window in largest_first]
    if len(names) == 1:
        return f"on {names[0]}"
    return f"mostly on {names[0]}" if shares[largest_first[0]] >= MOSTLY else f"on {names[0]} and {names[1]}"
