"""From logits to probabilities: temperature scaling (Guo et al. 2017), and what a confidence threshold would keep."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hsizoo.evaluation.held_out import HeldOut

LEAST_TEMPERATURE, MOST_TEMPERATURE = 2.0**-5, 2.0**7
HALVING = 4.0  # at a novelty of 1 + this, the probabilities are halfway to equal shares

TEMPERATURES = 2 ** np.arange(math.log2(LEAST_TEMPERATURE), math.log2(MOST_TEMPERATURE) + 0.01, 1 / 8)
MAX_FITTED = 5000  # samples
BINS = 15
THRESHOLDS = 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99


def probabilities(logits: Tensor, temperature: float, novelty: Tensor | None = None) -> Tensor:
    """softmax(logits / temperature), for logits (n, classes). Beyond a `novelty` (n) of 1 they tend to equal shares."""
    shares = (logits.float() / temperature).softmax(1)
    if novelty is None:
        return shares
    familiarity = 1 / (1 + ((novelty[:, None] - 1).clamp(min=0) / HALVING).square())
    return familiarity * shares + (1 - familiarity) / shares.shape[1]


def calibrate(test: HeldOut, validation: HeldOut, *, by_folds: bool) -> dict[str, Any]:
    """A result's `calibration`. No temperature is fitted on the samples whose figures it gives.

    `by_folds` says that the saved model learns from the `test` samples too. They then fit its temperature, and each
    fold is scored under that of the other folds.
    """
    source, known = ("folds", test) if by_folds and len(test) else ("validation", validation)
    known = known[np.sort(np.random.default_rng(0).permutation(len(known))[:MAX_FITTED])]
    losses = _losses(known)
    found = {"temperature": _best(losses), "fitted_on": source if len(known) else None}
    if not len(test):
        return found

    folds = np.unique(test.folds).tolist()
    temperatures = {fold: _best(losses[known.folds != fold] if source == "folds" else losses) for fold in folds}
    return found | reliability(test, temperatures)


def reliability(test: HeldOut, temperatures: dict[int, float]) -> dict[str, Any]:
    """The calibration error and what each threshold keeps, with each fold under its own temperature."""
    confidence, right = np.empty(len(test)), test.predicted == test.samples.targets
    for fold, temperature in temperatures.items():
        confidence[test.folds == fold] = _confidence(test[test.folds == fold], temperature)
    kept = [confidence >= threshold for threshold in THRESHOLDS]
    return {
        "error": calibration_error(confidence, right),
        "coverage": [
            {
                "threshold": threshold,
                "share": float(some.mean()),
                "oa": float(right[some].mean()) if some.any() else None,
            }
            for threshold, some in zip(THRESHOLDS, kept, strict=True)
        ],
    }


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, in equal bins of confidence."""
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(bins))


def _confidence(part: HeldOut, temperature: float) -> np.ndarray:
    logits, novelty = (torch.from_numpy(np.nan_to_num(part.columns[name])) for name in ("logits", "novelty"))
    return probabilities(logits, temperature, novelty).amax(1).numpy()


def _losses(known: HeldOut) -> np.ndarray:
    """(samples, temperatures): the log loss of the confidence as a forecast that the best class is right.

    As in Platt's scaling the outcomes are drawn towards a half, so that a few right answers do not claim certainty.
    """
    if not len(known):
        return np.empty((0, len(TEMPERATURES)))
    doubt = 1 / (known.samples.independent + 2)
    outcomes = np.where(known.predicted == known.samples.targets, 1 - doubt, doubt)[:, None]
    forecasts = np.stack([_confidence(known, each) for each in TEMPERATURES], 1).astype(float).clip(1e-9, 1 - 1e-9)
    return -(outcomes * np.log(forecasts) + (1 - outcomes) * np.log1p(-forecasts))


def _best(losses: np.ndarray) -> float:
    return float(TEMPERATURES[losses.sum(0).argmin()]) if len(losses) else 1.0
