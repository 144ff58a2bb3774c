"""What a trained model says about its data: the wavelengths that it relies on, and the labels that it contradicts."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hsizoo.data.cube import Cube
from hsizoo.data.datamodule import SceneDataModule
from hsizoo.data.pixels import spectra_at
from hsizoo.data.samples import Samples
from hsizoo.engine.method import Method
from hsizoo.engine.predictor import outputs_at
from hsizoo.evaluation.held_out import HeldOut

RANGES = 8
SECONDS = 1.2  # it scores as many pixels as the model manages in about this time...
FEWEST, MOST = 30, 2000  # ...between these
_DONORS = 200

_FEW = 3  # pixels; a group of so many counts half as much as a large one, since one odd pixel proves little
_CERTAIN = 50  # log odds; a class without any vote has a logit near minus infinity


@dataclass(frozen=True, eq=False)
class BandImportance:
    ranges: list[np.ndarray]  # each one's bands
    accuracy: float  # with nothing shuffled
    shuffled: np.ndarray  # the accuracy with each range shuffled
    changed: np.ndarray  # and the share of pixels that then get another class
    pixels: int


def band_importance(
    model: Method, cubes: Sequence[Cube], held_out: Samples, pixels_per_second: float
) -> BandImportance | None:
    """None if the model maps too slowly. In a range, every pixel takes the values of a held-out pixel at random.

    Its neighbours do too, or a model that looks around would find the true values there.
    """
    deadline, random = time.perf_counter() + SECONDS, np.random.default_rng(0)
    bands = np.flatnonzero(model.preprocess.used.cpu().numpy())
    if cubes[0].wavelengths:
        bands = bands[np.argsort(np.take(cubes[0].wavelengths, bands), kind="stable")]
    ranges = np.array_split(bands, min(RANGES, len(bands)))
    affordable = pixels_per_second * SECONDS / (len(ranges) + 1)
    if affordable < FEWEST:
        return None
    samples = held_out[random.permutation(len(held_out))[: int(min(affordable, MOST))]]
    donors = spectra_at(cubes, samples[:_DONORS])
    # A model that maps whole windows pays for a square's every pixel, so several squares must be affordable.
    squares, answers = list(_by_square(samples, int(np.clip(math.sqrt(affordable / 2), 8, 160)))), []
    for number in random.permutation(len(squares)):
        own = samples[squares[number]]
        window, rows, cols = _read_around(cubes, own, model.margin)
        placed, givers = Samples.at(rows, cols, own.targets), random.integers(len(donors), size=window.shape[:2])
        found = [own.targets]
        for some in [bands[:0], *ranges]:
            values = window.copy()
            values[..., some] = np.where(np.isnan(window[..., some]), np.nan, donors[:, some][givers])
            found.append(outputs_at(model, [Cube.from_array(values)], placed).argmax(1))
        answers.append(found)
        if time.perf_counter() > deadline:
            break
    truth, before, *after = np.hstack(answers)
    if len(truth) < min(FEWEST, len(held_out)):
        return None
    return BandImportance(
        ranges, float(np.mean(before == truth)), np.mean(after == truth, 1), np.mean(after != before, 1), len(truth)
    )


def _by_square(samples: Samples, side: int) -> Iterator[np.ndarray]:
    """The positions of the samples in each square of so many pixels that has any, image by image."""
    squares = np.stack([samples.images, samples.rows // side, samples.cols // side])
    order = np.lexsort(squares[::-1])
    return iter(np.split(order, np.flatnonzero(np.diff(squares[:, order]).any(0)) + 1))


def _read_around(cubes: Sequence[Cube], samples: Samples, margin: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The window that holds these samples of one image and a margin, and their rows and columns in it."""
    top, left = (max(places.min() - margin, 0) for places in (samples.rows, samples.cols))
    rows, cols = slice(top, samples.rows.max() + margin + 1), slice(left, samples.cols.max() + margin + 1)
    return cubes[samples.images[0]].read(rows, cols), samples.rows - top, samples.cols - left


@dataclass(frozen=True, eq=False)
class LikelyMislabel:
    samples: Samples  # its held-out pixels, the most central first
    predicted: int  # the legend position that most of them were given
    share: float  # of them
    agreeing: float  # the share that was given the label


def likely_mislabels(data: SceneDataModule, held_out: HeldOut, most: int) -> list[LikelyMislabel]:
    """Polygons or regions of which most pixels were given one other class, the firmest verdict first."""
    classes, splits = data.classes, data.folds.splits
    # A model cannot agree with a class that its fold did not teach it.
    taught = np.array([np.bincount(split.train.targets, minlength=classes) > 0 for split in splits])
    groups = data.campaign.groups_at(held_out.samples)
    kept = np.flatnonzero(taught[held_out.folds, held_out.samples.targets])
    samples, logits = replace(held_out.samples, groups=groups)[kept], held_out.logits[kept]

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
