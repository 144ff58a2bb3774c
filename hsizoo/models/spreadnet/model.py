"""SpreadNet: experts judge a pixel at three scales, and folds of the training labels say how much each one counts.

The zoo's own model; docs/spreadnet.md describes it. An expert (see experts.py) is a linear function of one view of
the pixels, spread over neighbours that look alike. Every fit has a closed form or is convex.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hsizoo.data.datamodule import SceneDataModule
from hsizoo.data.patches import PatchDataset
from hsizoo.data.splits.inner import InnerFolds
from hsizoo.errors import InputError, check_range
from hsizoo.layers.batches import map_batches
from hsizoo.layers.mnf import MNF
from hsizoo.layers.preprocess import Standardise
from hsizoo.layers.spread import Spread
from hsizoo.models.patch import MAX_PATCH, PatchMethod
from hsizoo.models.recipe import Recipe
from hsizoo.models.spreadnet.experts import (
    COARSE_COMPONENTS,
    EXPERTS,
    LOCAL,
    PIXEL,
    PIXEL_VIEWS,
    VIEWS,
    WIDE,
    Expert,
    Experts,
    Features,
)
from hsizoo.preprocessing.statistics import CubeSample

MAX_PROTOTYPES = 4096  # the time grows with their cube
BATCH_PIXELS = 2**13  # whose kernel features are held at once
MOSTLY = 0.6  # the share of the weight from which the summary names one size of window alone


class SpreadNet(PatchMethod):
    """logits = the sum over the experts of (trust x near weight + (1 - trust) x far weight) x evidence

    The last term's evidence is the log class share. A pixel's context is its MNF components after every spreading
    step, and its novelty is how far that lies from the training pixels' contexts. `reach` and `prior` replace the
    fitted novelty at which the trust is one half, and the class share's fitted weight on new ground.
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

    def radius(self, scale: int) -> int:
        return (0, sum(self.spread.dilations[:1]), self.margin)[scale]

    def codes(self, view: str, bands: Tensor, components: Tensor, brightness: Tensor) -> Tensor:
        """What a view reads of each pixel. All but the first read it as it would be at the scene's mean brightness."""
        if view == "bands":
            return bands
        black, gain = self.head.brightness.black, brightness.reciprocal()
        if view == "shape":
            return black.lerp(bands, gain)
        components = self.mnf(black).lerp(components, gain)
        return components if view == "fine" else self.mnf.damped(components)

    def describe_pixels(self, bands: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The bands, the components and the brightness of pixels (..., bands)."""
        table, shape = bands.flatten(0, -2), bands.shape[:-1]  # as one table they take a single matrix product
        return bands, self.mnf(table).unflatten(0, shape), self.head.brightness(table).unflatten(0, shape)

    def scores(self, images: Tensor) -> tuple[dict[Expert, Tensor], Tensor]:
        """The scores of the experts that have any weight, and the novelty, for the pixels inside the images' margin."""
        pixels, active = self.describe_pixels(images), self.head.active
        components, (rows, cols) = pixels[1], (size - 2 * self.margin for size in images.shape[1:3])

        def around(values: Tensor, scale: int) -> Tensor:
            """The part of a map that those pixels need at a scale."""
            radius = self.radius(scale)
            cut = (values.shape[1] - rows) // 2 - radius
            return values[:, cut : cut + rows + 2 * radius, cut : cut + cols + 2 * radius]

        def read(view: str, codes: Tensor) -> Sequence[Tensor]:
            return self.head.views[view](codes.flatten(0, 2)).unflatten(0, codes.shape[:3]).split(self.classes, 3)

        scores: dict[Expert, Tensor] = {}
        for view in PIXEL_VIEWS:
            if scales := [expert.scale for expert in active if expert.view == view]:
                codes = self.codes(view, *(around(values, max(scales)) for values in pixels))
                scores.update(zip(VIEWS[view], read(view, codes), strict=True))

        # An expert is linear in its view's features, so spreading its few scores is as good as spreading those.
        pixel, local, wide = ([each for each in scores if each in active and each.scale == n] for n in range(3))
        scores.update({expert: around(scores[expert], PIXEL) for expert in pixel})
        if local:
            together = torch.cat([around(scores[expert], LOCAL) for expert in local], 3)
            spread = self.spread(together, around(components, LOCAL), steps=1)
            scores.update(zip(local, spread.split(self.classes, 3), strict=True))
        together = torch.cat([components, *(scores[expert] for expert in wide)], 3)
        contexts, *spread_scores = self.spread(together).split([components.shape[3]] + [self.classes] * len(wide), 3)
        *context_scores, novelty = read("context", contexts)
        scores.update(zip(wide + VIEWS["context"], spread_scores + context_scores, strict=True))
        return scores, novelty

    def image_logits(self, images: Tensor) -> Tensor:
        """(n, rows, cols, bands) -> (n, rows - 2 margin, cols - 2 margin, classes)"""
        with torch.autocast(images.device.type, enabled=False):  # the distances need float32
            return self.head.logits(*self.scores(images.to(self.mnf.axes.dtype)), self.reach, self.prior)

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
            views[view].place(self.codes(view, *centres), self.prototypes // 2)

        def both(view: str, numbers: Tensor) -> Tensor:
            bands, components, brightness = self.describe_pixels(small[numbers][0])
            each = views[view].features(self.codes(view, bands, components, brightness))
            return torch.stack([each[:, radius, radius], self.spread(each, components, steps=1).flatten(1)], 1)

        numbers, batch = torch.arange(len(small)), math.ceil(BATCH_PIXELS / (2 * radius + 1) ** 2)
        stacks = {view: map_batches(partial(both, view), numbers, batch) for view in PIXEL_VIEWS}
        return {view: {PIXEL: stack[:, 0], LOCAL: stack[:, 1]} for view, stack in stacks.items()}

    def _wide_features(self, chosen: PatchDataset) -> Sequence[Tensor]:
        """The samples' contexts, and the coarse view's features after every spreading step."""
        coarse = self.head.views["coarse"]

        def spread(images: Tensor) -> Tensor:
            bands, components, brightness = self.describe_pixels(images)
            features = coarse.features(self.codes("coarse", bands, components, brightness))
            return self.spread(torch.cat([components, features], 3))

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


def _main_windows(shares: dict[str, float]) -> str:
    """Such as "mostly on single pixels" or "on 3x3 windows and single pixels"."""
    largest_first = sorted(shares, key=lambda window: -shares[window])
    names = ["single pixels" if window == "1x1" else f"{window} windows" for window in largest_first]
    if len(names) == 1:
        return f"on {names[0]}"
    return f"mostly on {names[0]}" if shares[largest_first[0]] >= MOSTLY else f"on {names[0]} and {names[1]}"
