"""Areas and accuracies, estimated from a stratified random sample of a map's pixels.

Olofsson et al. 2014, "Good practices for estimating area and assessing accuracy of land change",
https://doi.org/10.1016/j.rse.2014.02.015. Each figure is computed as the ratio of two estimated totals (Stehman 2014,
https://doi.org/10.1080/01431161.2014.930207). That equals Olofsson's Eqs. 1-11 where the strata are the map's classes
and the pixels are of one size, and stays valid where they are not.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

Z = 1.96  # for 95%
OTHER = -1  # as a true class: any but the one in question

# From the points' true classes, which of them count in a ratio's numerator, and which in its denominator.
Ratio = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class StratifiedSample:
    """Classes and strata are numbered from 0. All figures are fractions."""

    # For each stratum:
    areas: np.ndarray
    pixels: np.ndarray
    # For each point. A stratum in which nobody has looked has one stand-in, which is not `checked`.
    stratum: np.ndarray
    mapped: np.ndarray
    truth: np.ndarray
    pixel_area: np.ndarray
    checked: np.ndarray

    def area_share(self, position: int) -> Estimate | None:
        everywhere = np.ones(len(self.truth), bool)
        return self._estimate(lambda truth: (truth == position, everywhere), position, OTHER)

    def overall_accuracy(self) -> Estimate | None:
        everywhere = np.ones(len(self.truth), bool)
        return self._estimate(lambda truth: (truth == self.mapped, everywhere), self.mapped, OTHER)

    def users_accuracy(self, position: int) -> Estimate | None:
        """Of the area that is mapped as the class, the share that truly is."""
        mapped = self.mapped == position
        return self._estimate(lambda truth: (mapped & (truth == position), mapped), position, OTHER)

    def producers_accuracy(self, position: int) -> Estimate | None:
        """Of the area that truly is the class, the share that is mapped so."""
        mapped = self.mapped == position
        best, worst = np.where(mapped, position, OTHER), np.where(mapped, OTHER, position)
        return self._estimate(lambda truth: (mapped & (truth == position), truth == position), best, worst)

    def error_matrix(self, classes: int) -> np.ndarray:
        """Shares of the whole area, with a row for each mapped class and a column for each true one (Eq. 4)."""
        cells = np.bincount(self.mapped * classes + self.truth, self._weights, classes**2)
        return cells.reshape(classes, classes)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.bincount(self.stratum, minlength=len(self.areas))

    @cached_property
    def _weights(self) -> np.ndarray:
        """The share of the whole area that each point stands for."""
        sampled = np.bincount(self.stratum, self.pixel_area)
        return self.areas[self.stratum] / self.areas.sum() * self.pixel_area / sampled[self.stratum]

    def _totals(self, ratio: Ratio, truth: np.ndarray | int) -> np.ndarray:
        """2 x strata: what each stratum adds to the numerator and to the denominator."""
        counted = ratio(np.broadcast_to(truth, self.truth.shape))
        return np.stack([np.bincount(self.stratum, self._weights * each, len(self.areas)) for each in counted])

    def _estimate(self, ratio: Ratio, best: np.ndarray | int, worst: np.ndarray | int) -> Estimate | None:
        """`best` and `worst` are the true classes that would make the ratio highest and lowest."""
        totals = self._totals(ratio, self.truth)
        above, below = totals.sum(1)
        if not below:
            return None
        value = above / below
        margin = Z * self._standard_error(ratio, value) / below
        low = min(value - margin, self._overlooked(totals, self._totals(ratio, worst)).min())
        high = max(value + margin, self._overlooked(totals, self._totals(ratio, best)).max())

        def if_unchecked_were(truth: np.ndarray | int) -> float:
            above, below = self._totals(ratio, np.where(self.checked, self.truth, truth)).sum(1)
            return above / below if below else value

        low, high = low + if_unchecked_were(worst) - value, high + if_unchecked_were(best) - value
        return Estimate(*np.clip([value, low, high], 0, 1).tolist())

    def _standard_error(self, ratio: Ratio, value: float) -> float:
        """Of the numerator less `value` times the denominator (Eqs. 5-7 and 10)."""
        above, below = ratio(self.truth)
        residuals = above - value * below
        means = np.bincount(self.stratum, self._weights * residuals) / np.bincount(self.stratum, self._weights)
        squares = np.bincount(self.stratum, (self._weights * (residuals - means[self.stratum])) ** 2)
        variances = squares * self._sizes / np.maximum(self._sizes - 1, 1)
        return float(np.sqrt(variances[self._sizes < self.pixels].sum()))

    def _overlooked(self, totals: np.ndarray, extreme: np.ndarray) -> np.ndarray:
        """For each stratum, the ratio if as much of it were `extreme` as its points could have missed altogether.

        The standard error knows only what the points hit: ten points that all agree give it as 0. The share that n
        points can miss is the 95% likelihood-ratio bound for 0 of n, about 1.92 / n.
        """
        sampled = (self._sizes < self.pixels) & (np.bincount(self.stratum, self.checked) > 0)
        missed = np.where(sampled, -np.expm1(-(Z**2) / 2 / self._sizes), 0)
        above, below = totals.sum(1, keepdims=True) + missed * (extreme - totals)
        return above / below
