"""What a trained model says about its data, for the run's figures and page.

Everything that those need of the model or of the labelled spectra is measured here, and `reports/run/` only draws it.
Nothing depends on the clock, so the same run gives the same diagnostics.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from hsizoo.data.campaign import Campaign
from hsizoo.data.cube import Cube
from hsizoo.data.datamodule import SceneDataModule
from hsizoo.data.patches import PatchDataset
from hsizoo.data.pixels import spectra_at
from hsizoo.data.samples import Samples
from hsizoo.data.splits.parts import at_most
from hsizoo.data.tiles import Tile
from hsizoo.engine.method import Method
from hsizoo.engine.predictor import Predictor
from hsizoo.evaluation.held_out import HeldOut
from hsizoo.layers.batch_norm import evaluating
from hsizoo.models.autoencoder import Autoencoder
from hsizoo.runs.folder import map_names
from hsizoo.runs.train import Run

TSNE_PIXELS = 2000
MOST_RECONSTRUCTIONS = 24
MOST_MISLABELS = 10
_SPECTRA_PER_CLASS, _SPECTRA_IN_ALL = 200, 3000

# The overview keeps at most so many images, logits of all images together, and pixels along an image's longer side.
_OVERVIEW_IMAGES, _OVERVIEW_VALUES, _OVERVIEW_SIDE = 64, 2**25, 600

BAND_RANGES = 8
FEWEST_SHUFFLED, MOST_SHUFFLED = 30, 2000  # the pixels on which band importance is measured
_DONORS = 200  # the spectra from which the shuffled values come
_SQUARE = 80  # pixels on a side. The samples in one such square are scored together
# Work is counted in multiply-accumulates, of which one CPU core does the budget in about a second.
BUDGET = 3e10
_VALUE_COST = 400  # of reading and preprocessing one band of one pixel
_CALL_COST = 3e7  # of asking the model for any outputs at all
_PASS_FACTOR = 4  # a pass over a whole window is mostly element-wise work, which a model's MACs leave out

_FEW = 3  # pixels; a group of so many counts half as much as a large one, since one odd pixel proves little
_CERTAIN = 50  # log odds; a class without any vote has a logit near minus infinity

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Diagnostics:
    tsne: dict[str, Any] | None  # see `tsne_points`
    reconstructions: "Reconstructions | None"
    page: "PageDiagnostics | None"


@dataclass(frozen=True, eq=False)
class PageDiagnostics:
    confidence: dict[int, np.ndarray]  # by image, those with most labels first; see `Overview.confidence`
    spectra: "ClassSpectra"
    likely_mislabels: "list[LikelyMislabel]"
    band_importance: "BandImportance | None"


def diagnose(run: Run, *, tsne: str | None = None, overview: "Overview | None" = None) -> Diagnostics:
    """`tsne` names the part of the split to embed. Only a run whose map an `overview` watched gets a page."""
    model, data, held_out = run.model, run.data, run.held_out
    reconstructed, page = None, None
    if isinstance(model, Autoencoder):
        reconstructed = reconstructions(model, data.cubes, held_out.samples or data.split.train)
    if overview:
        confidence = {image: overview.confidence(model, image) for image in overview.images}
        mislabels, importance = [], None
        if len(held_out):
            mislabels = likely_mislabels(data, held_out, MOST_MISLABELS)
            first_fold = held_out.samples[held_out.folds == 0]
            importance = band_importance(run.first_model, data.cubes, first_fold, run.result["macs"])
        page = PageDiagnostics(confidence, class_spectra(model, data), mislabels, importance)
    return Diagnostics(tsne_points(run, tsne) if tsne else None, reconstructed, page)


def _some(pixels: Samples, per_class: int) -> Samples:
    return pixels[at_most(pixels.targets, per_class, np.random.default_rng(0))]


def _used_bands(model: Method, cube: Cube) -> np.ndarray:
    """The bands that the model reads, in the order of their wavelengths."""
    bands = np.flatnonzero(model.preprocess.used.cpu().numpy())
    return bands[np.argsort(np.take(cube.wavelengths, bands), kind="stable")] if cube.wavelengths else bands


# Features and reconstructions


def tsne_points(run: Run, part: str) -> dict[str, Any]:
    """An equal share of `TSNE_PIXELS` from each class, embedded `before` and `after` the model."""
    model, cubes, pixels, words = run.model, run.data.cubes, run.data.split.train, "training pixels"
    if part == "test" and len(run.held_out):
        pixels = run.held_out.samples
        words = "test pixels, which the refit has learnt" if run.result["refit"] else "test pixels"
    elif part == "test":
        log.warning("There are no test pixels, so t-SNE shows training pixels.")
    pixels = _some(pixels, max(TSNE_PIXELS // model.classes, 1))
    before = PatchDataset(cubes, pixels, model.tiler).centres().cpu().numpy()
    after = Predictor(model).outputs_at(cubes, pixels, of_features=lambda features: features)
    return {"before": _tsne(before), "after": _tsne(after), "targets": pixels.targets, "pixels": words}


def _tsne(values: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE

    if not np.ptp(values, axis=0).any():
        return np.zeros((len(values), 2))
    start = "pca" if values.shape[1] > 1 else "random"
    return TSNE(perplexity=min(30, len(values) / 3), init=start, random_state=0).fit_transform(values)


@dataclass(frozen=True, eq=False)
class Reconstructions:
    targets: np.ndarray  # each pixel's position in the legend
    originals: np.ndarray  # (pixels, bands) as the autoencoder sees them, with NaN in the bands that it does not use
    rebuilt: np.ndarray  # the same, as they come back from their codes


@torch.no_grad()
def reconstructions(model: Autoencoder, cubes: Sequence[Cube], pixels: Samples) -> Reconstructions:
    """Of one random pixel of each class."""
    pixels = _some(pixels, 1)
    pixels = pixels[pixels.targets.argsort()[:MOST_RECONSTRUCTIONS]]
    patches, _ = PatchDataset(cubes, pixels, model.tiler)[torch.arange(len(pixels))]
    with evaluating(model):
        both = torch.stack([patches[:, model.margin, model.margin], model.reconstruct(patches)])
    originals, rebuilt = both.masked_fill(~model.preprocess.used, torch.nan).cpu().numpy()
    return Reconstructions(pixels.targets, originals, rebuilt)


# Confidence


class Overview:
    """Keeps a thinned copy of the logits while a run maps, so that showing its confidence needs no second map."""

    def __init__(self, campaign: Campaign) -> None:
        labels = np.bincount(campaign.samples.images, minlength=len(campaign.images))
        self.images = sorted(map_names(campaign), key=lambda image: -labels[image])[:_OVERVIEW_IMAGES]
        self._shapes = {image: campaign.images[image].cube.shape[:2] for image in self.images}
        self._classes = len(campaign.legend)
        self._logits: dict[int, np.ndarray] = {}

    def add(self, image: int, tile: Tile, logits: torch.Tensor) -> None:
        if image in self._shapes:
            step, kept = self._thinned(image)
            top, left = math.ceil(tile.rows.start / step), math.ceil(tile.cols.start / step)
            numbers = tile.to_image(torch.arange(len(logits), device=logits.device), -1)
            numbers = numbers[top * step - tile.rows.start :: step, left * step - tile.cols.start :: step]
            rows, cols = np.nonzero(numbers >= 0)
            kept[top + rows, left + cols] = logits[numbers[rows, cols]].float().cpu().numpy()

    def confidence(self, model: Method, image: int) -> np.ndarray:
        """The best class's probability in whole percent, and -1 where nothing was mapped.

        It is not lowered where the pixels are novel, since measuring novelty takes as long as the map did.
        """
        _, logits = self._thinned(image)
        best = Predictor(model).probabilities(torch.from_numpy(logits).flatten(0, 1)).amax(1)
        return (100 * best).round().nan_to_num(-1).long().view(logits.shape[:2]).numpy()

    def _thinned(self, image: int) -> tuple[int, np.ndarray]:
        rows, cols = self._shapes[image]
        excess = rows * cols * self._classes * len(self.images) / _OVERVIEW_VALUES
        step = math.ceil(max(math.sqrt(excess), max(rows, cols) / _OVERVIEW_SIDE))
        if image not in self._logits:
            shape = math.ceil(rows / step), math.ceil(cols / step), self._classes
            self._logits[image] = np.full(shape, np.nan, np.float32)
        return step, self._logits[image]


# The classes' spectra


@dataclass(frozen=True, eq=False)
class ClassSpectra:
    centres: np.ndarray  # ascending wavelengths, or else band numbers
    classes: list[int]  # the legend positions that have labels
    means: np.ndarray  # (classes, bands)
    deviations: np.ndarray
    per_class: int  # the most pixels that were read of a class


def class_spectra(model: Method, data: SceneDataModule) -> ClassSpectra:
    per_class = min(_SPECTRA_PER_CLASS, max(_SPECTRA_IN_ALL // data.classes, 10))
    samples, bands = _some(data.folds.labelled, per_class), _used_bands(model, data.cubes[0])
    centres = np.array(data.cubes[0].wavelengths or np.arange(data.bands) + 1)[bands]
    spectra = spectra_at(data.cubes, samples)[:, bands].astype(float)
    classes = np.unique(samples.targets).tolist()
    by_class = [spectra[samples.targets == position] for position in classes]
    means = np.array([np.nanmean(own, 0) for own in by_class])
    deviations = np.array([np.nanstd(own, 0) for own in by_class])
    return ClassSpectra(centres, classes, means, deviations, per_class)


# The wavelengths that the model relies on


@dataclass(frozen=True, eq=False)
class BandImportance:
    ranges: list[np.ndarray]  # each one's bands
    accuracy: float  # with nothing shuffled
    shuffled: np.ndarray  # the accuracy with each range shuffled
    changed: np.ndarray  # and the share of pixels that then get another class
    pixels: int


def band_importance(model: Method, cubes: Sequence[Cube], held_out: Samples, macs: int | None) -> BandImportance | None:
    """Score held-out pixels again with one range of bands shuffled, for each range in turn.

    `macs` is what one patch costs the model. None is returned if the budget would not cover enough pixels.
    """
    random, bands = np.random.default_rng(0), _used_bands(model, cubes[0])
    ranges = np.array_split(bands, min(BAND_RANGES, len(bands)))
    cost = _ScoringCost(model, cubes[0].bands, macs or 0)
    budget = BUDGET / (len(ranges) + 1)
    affordable = int(min(budget / cost.of_pixel, MOST_SHUFFLED))
    if affordable < FEWEST_SHUFFLED or not len(held_out):
        return None
    samples = held_out[random.permutation(len(held_out))[:affordable]]
    donors = spectra_at(cubes, samples[:_DONORS])

    squares, answers, scored = _by_square(samples), [], 0
    for number in random.permutation(len(squares)):
        if budget <= 0 and scored >= FEWEST_SHUFFLED:
            break
        own = squares[number]
        versions = _shuffled(cubes[own.images[0]], [bands[:0], *ranges], donors)
        placed = Samples.at(own.rows, own.cols, own.targets)
        answers.append([own.targets, *(Predictor(model).outputs_at([cube], placed).argmax(1) for cube in versions)])
        budget, scored = budget - cost.of_square(own), scored + len(own)
    truth, before, *after = np.hstack(answers)
    accuracy = float(np.mean(before == truth))
    return BandImportance(ranges, accuracy, np.mean(after == truth, 1), np.mean(after != before, 1), scored)


class _ScoringCost:
    """A rough count of the work that `outputs_at` does, in multiply-accumulates."""

    def __init__(self, model: Method, bands: int, macs: int) -> None:
        self.margin, self.of_reading = model.margin, bands * _VALUE_COST
        area = (2 * model.margin + 1) ** 2
        self.of_patch = float(macs + area * self.of_reading)
        # Such a model scores every pixel of a window in one pass, at a small part of a patch's cost each.
        self.maps_windows = hasattr(model, "image_logits")
        self.of_pixel = max(_PASS_FACTOR * macs / (model.patch_cost or area), 1) if self.maps_windows else self.of_patch

    def of_square(self, samples: Samples) -> float:
        window = math.prod(int(np.ptp(places)) + 2 * self.margin + 1 for places in (samples.rows, samples.cols))
        scoring = len(samples) * self.of_patch
        if self.maps_windows:
            scoring = min(scoring, window * self.of_pixel)
        return _CALL_COST + window * self.of_reading + scoring


def _by_square(samples: Samples) -> list[Samples]:
    """The samples of each square that has any, image by image."""
    squares = np.stack([samples.images, samples.rows // _SQUARE, samples.cols // _SQUARE])
    order = np.lexsort(squares[::-1])
    starts = np.flatnonzero(np.diff(squares[:, order]).any(0)) + 1
    return [samples[members] for members in np.split(order, starts)]


def _shuffled(cube: Cube, ranges: list[np.ndarray], donors: np.ndarray) -> list[Cube]:
    """For each range of bands, a cube in which every pixel has a random donor's values in that range.

    A sample's neighbours change too, or a model that looks around would find the true values there.
    The cubes share what they read, so a window comes from the file once.
    """

    @lru_cache(maxsize=4)
    def original(top: int, bottom: int, left: int, right: int) -> np.ndarray:
        return cube.read(slice(top, bottom), slice(left, right))

    def read(bands: np.ndarray, rows: slice, cols: slice) -> np.ndarray:
        values = original(rows.start, rows.stop, cols.start, cols.stop).copy()
        givers = np.random.default_rng([rows.start, cols.start]).integers(len(donors), size=values.shape[:2])
        values[..., bands] = np.where(np.isnan(values[..., bands]), np.nan, donors[:, bands][givers])
        return values

    return [Cube(cube.grid, cube.bands, partial(read, bands), is_computed=True) for bands in ranges]


# The labels that the model contradicts


@dataclass(frozen=True, eq=False)
class LikelyMislabel:
    samples: Samples  # its held-out pixels, the most central first
    predicted: int  # the legend position that most of them were given
    share: float  # of them
    agreeing: float  # the share that was given the label


def likely_mislabels(data: SceneDataModule, held_out: HeldOut, most: int) -> list[LikelyMislabel]:
    """Polygons or regions of which most pixels were given one other class, the clearest contradiction first."""
    classes, splits = data.classes, data.folds.splits
    # A model cannot agree with a class that its fold did not teach it.
    taught = np.array([np.bincount(split.train.targets, minlength=classes) > 0 for split in splits])
    groups = data.campaign.groups_at(held_out.samples)
    kept = np.flatnonzero(taught[held_out.folds, held_out.samples.targets])
    samples, logits = replace(held_out.samples, groups=groups)[kept], held_out.logits[kept]

    # Each group's majority class, or -1 if no class has over half of its pixels.
    numbers, group, sizes = np.unique(samples.groups, return_inverse=True, return_counts=True)
    pairs, votes = np.unique(group * classes + logits.argmax(1), return_counts=True)
    owners, wins = pairs // classes, votes > sizes[pairs // classes] / 2
    majority, shares = np.full(len(numbers), -1), np.zeros(len(numbers))
    majority[owners[wins]], shares[owners[wins]] = pairs[wins] % classes, votes[wins] / sizes[owners[wins]]
    # A hard label narrowly loses to a class like it. A wrong one is far less likely than the true class.
    pixels = np.arange(len(samples))
    log_odds = (logits[pixels, majority[group]] - logits[pixels, samples.targets]).clip(-_CERTAIN, _CERTAIN)
    weight = np.where(majority >= 0, np.bincount(group, log_odds, len(numbers)) / (sizes + _FEW), 0)
    found = []
    for number in np.argsort(-weight, kind="stable")[: min(most, (weight > 0).sum())]:
        own = samples[group == number]
        central = np.argsort(np.hypot(own.rows - own.rows.mean(), own.cols - own.cols.mean()), kind="stable")
        agreeing = np.mean(logits[group == number].argmax(1) == own.targets)
        found.append(LikelyMislabel(own[central], int(majority[number]), float(shares[number]), float(agreeing)))
    return found
