"""How the spectra of a training scene are distributed, and the gain and offset that bring another cube onto them.

Standardising each cube by its own bands would be no cure, since another flight shows other land cover. So the
scene is described by clusters without weights, and each new pixel is compared with the cluster that suits it best.
No class and no model takes part. Likelihoods are in nats a pixel.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np

BROAD_BANDS = 24  # neighbouring bands are averaged to this many, which leaves little noise and keeps a smooth gain
CLUSTERS = 48
SMALLEST_CLUSTER = 12  # distinct spectra, so that no centre gives a pixel away
FITTED_PIXELS, SORTED_PIXELS, COMPARED_PIXELS, SEARCHED_PIXELS = 4096, 2048, 640, 96
FEWEST_PIXELS = 64  # fewer can show only a change of unit
DEGREES_OF_FREEDOM = 6  # of the clusters' Student distributions, whose tails let unknown land cover count for little
POOLED_PIXELS = 8  # how many pixels' weight the pooled covariance has in each cluster's own
CALIBRATION = 0.003  # the share of a value below which no difference is trusted
USUAL_MISFIT = 1.3  # what a part of the training scene itself may reach
DECISIVE = 5  # an improvement that counts however much stays unexplained
FOREIGN_MISFIT, FOREIGN_ERROR = 30, 0.08  # a cube is foreign if even its closest tenth is off by more than both
MAX_TILT = 3  # the ratio of the largest gain to the smallest

# A correction is four numbers: the level, slope and curvature of a gain over the bands, and an offset.
UNCHANGED = np.array([1.0, 0, 0, 0])
_LEVEL, _ALL = [0], [0, 1, 2, 3]


def gains(correction: np.ndarray, bands: int) -> np.ndarray:
    """The gain of each band."""
    return _polynomials(bands) @ correction[:3]


@cache
def _polynomials(bands: int) -> np.ndarray:
    """At the bands' middles, so that a correction means the same for broad bands as for narrow ones."""
    return np.polynomial.legendre.legvander((2 * np.arange(bands) + 1) / bands - 1, 2)


class Comparison(NamedTuple):
    correction: np.ndarray  # UNCHANGED unless another clearly fits better
    doubtful: np.ndarray | None  # one that fits better, but not clearly
    misfit: float  # the squared distances to the clusters after it, as a multiple of the training scene's own
    is_foreign: bool  # whether hardly a pixel resembles the training scene even then
    likelihood: float  # under the best correction, whether it is applied or not


class _Fit(NamedTuple):
    correction: np.ndarray
    likelihoods: np.ndarray  # of each pixel
    clusters: np.ndarray
    distances: np.ndarray  # squared Mahalanobis distances to them
    variance: float  # the factor on all covariances that suits these pixels

    @property
    def likelihood(self) -> float:
        return float(self.likelihoods.mean())


@dataclass(frozen=True, eq=False)
class Radiometry:
    centres: np.ndarray  # clusters x broad bands, in `unit`
    covariances: np.ndarray  # clusters x broad bands x broad bands
    taught: np.ndarray  # for each cluster, whether it holds training pixels
    unit: float  # a typical value of the scene
    variance: float  # the factor on the covariances that suits the scene itself

    @classmethod
    def fit(cls, spectra: np.ndarray) -> Self | None:
        """`spectra` are pixels x bands. None if there are too few of either to describe."""
        if spectra.shape[1] < 4:
            return None
        values = np.unique(_broad(_some(spectra, FITTED_PIXELS)), axis=0)
        if len(values) < 2 * SMALLEST_CLUSTER or not (unit := np.median(np.abs(values))):
            return None
        values = _some(values / unit, FITTED_PIXELS)
        members = _clusters(values, min(CLUSTERS, len(values) // (2 * SMALLEST_CLUSTER)))
        centres = np.array([values[each].mean(0) for each in members])
        residuals = [values[each] - centre for each, centre in zip(members, centres, strict=True)]
        scatter, counts = np.array([each.T @ each for each in residuals]), members.sum(1)[:, None, None]

        # Bright surfaces vary more than dark ones, so the pooled covariance is taken relative to the brightness.
        brightness = np.linalg.norm(centres, axis=1)
        size = (brightness + np.median(brightness) / 5)[:, None, None] ** 2
        pooled = (scatter / size).sum(0) / len(values) * size
        floor = np.eye(values.shape[1]) * (CALIBRATION * (np.abs(centres[:, None]) + 0.1)) ** 2
        covariances = (scatter + POOLED_PIXELS * pooled) / (counts + POOLED_PIXELS) + floor
        arrays = centres.astype(np.float32), covariances.astype(np.float32)
        fitted = cls(*arrays, np.ones(len(centres), bool), float(unit), 1.0)
        return replace(fitted, variance=fitted._assign(values[:COMPARED_PIXELS], UNCHANGED).variance)

    def with_labelled_clusters(self, spectra: np.ndarray) -> Self:
        """A copy that knows which of its clusters hold labelled pixels, given some `spectra` of those."""
        if not len(spectra):
            return self
        clusters = self._assign(_broad(_some(spectra, SORTED_PIXELS)) / self.unit, UNCHANGED).clusters
        return replace(self, taught=np.isin(np.arange(len(self.centres)), clusters))

    def compare(self, spectra: np.ndarray) -> Comparison:
        """Judge another cube by some of its `spectra`, which are in the same bands."""
        values = _broad(_some(spectra, SORTED_PIXELS)) / self.unit
        few = values[:SEARCHED_PIXELS]
        best, correction, doubtful = self._search(few), UNCHANGED, None
        if best.likelihood - self._assign(few, UNCHANGED).likelihood > _evidence_needed(best, len(values)) / 2:
            # A tray, a sky or a field beside the survey may change for reasons of its own, so only pixels like the
            # training pixels decide, if the cube has enough of them.
            taught = values[self.taught[self._assign(values, best.correction).clusters]]
            asked = taught if len(taught) >= max(FEWEST_PIXELS, len(values) / 20) else values
            correction, doubtful = self._choose(asked, best.correction)

        values = values[:COMPARED_PIXELS]
        fit = self._assign(values, correction)
        centres = self.centres[fit.clusters]
        errors = np.linalg.norm(values * gains(correction, values.shape[1]) + correction[3] - centres, axis=1)
        closest = np.quantile([fit.distances / values.shape[1], errors / np.linalg.norm(centres, axis=1)], 0.1, axis=1)
        return Comparison(
            correction * [1, 1, 1, self.unit],
            None if doubtful is None else doubtful * [1, 1, 1, self.unit],
            fit.variance / self.variance,
            bool(closest[0] > FOREIGN_MISFIT * self.variance and closest[1] > FOREIGN_ERROR),
            best.likelihood,
        )

    def resemblance(self, spectra: np.ndarray) -> float:
        """The highest correlation of their mean with a centre, which is quick to find."""
        mean = _broad(spectra.mean(0, keepdims=True))[0]
        shapes = np.vstack([mean, self.centres])
        shapes -= shapes.mean(1, keepdims=True)
        shapes /= np.linalg.norm(shapes, axis=1, keepdims=True).clip(min=1e-30)
        return float((shapes[1:] @ shapes[0]).max())

    def _choose(self, values: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The simplest correction that fits nearly as well as the best, if it clearly fits better than none.

        Also one that fits better, but not clearly.
        """
        pixels, values = len(values), values[:COMPARED_PIXELS]
        best = self._refine(values, start, _ALL, steps=12)
        level = best.correction[0] + best.correction[3] * values.mean() / (np.square(values).mean() or 1)
        plain = self._refine(values, UNCHANGED * (level if level > 0 else 1), _LEVEL, steps=12)
        other_unit = self._assign(values, UNCHANGED * 10 ** np.log10(plain.correction[0]).round())
        unchanged, needed = self._assign(values, UNCHANGED), _evidence_needed(best, pixels)
        fits = [unchanged, other_unit, *([plain, best] if len(values) >= FEWEST_PIXELS else [])]
        enough = max(fit.likelihood for fit in fits) - needed
        good = [fit for fit in fits if fit.likelihood >= enough]
        for fit in good:
            gain = gains(fit.correction, values.shape[1])
            # What no correction explains shows that the land cover has changed too, which can mimic a small gain.
            unexplained = values.shape[1] * np.log(fit.variance / self.variance / USUAL_MISFIT)
            clear = fit.likelihood - unchanged.likelihood > min(unexplained, DECISIVE + needed)
            if fit is unchanged or (clear and gain.max() < MAX_TILT * gain.min()):
                return fit.correction, None
        return UNCHANGED, good[0].correction if good[0].likelihood - unchanged.likelihood > 2 * needed else None

    def _search(self, values: np.ndarray) -> _Fit:
        """The best correction, from a grid of levels and slopes. The likelihood has a peak near every cluster."""
        levels = np.exp(np.arange(-1.6, 1.6, 0.08)) / (np.median(np.abs(values)) or 1)
        slopes, (_, centres, volumes) = (-0.1, 0, 0.1), self._whitening
        level, scores = levels[:, None, None].astype(np.float32), []
        for slope in slopes:
            tilt = gains(np.array([1, slope, 0]), values.shape[1])
            whitened = self._whiten(values[: SEARCHED_PIXELS // 2] * tilt)
            squares, products = np.square(whitened).sum(2), (whitened * centres).sum(2)
            distances = (level**2 * squares - 2 * level * products + np.square(centres).sum(1)).clip(min=1e-3)
            likelihoods = (volumes - len(tilt) / 2 * np.log(distances)).max(2).mean(1)
            scores.append(likelihoods + np.log(levels[:, None] * tilt).sum(1))
        peaks = zip(*np.unravel_index(np.argsort(scores, axis=None)[-3:], np.shape(scores)), strict=True)
        starts = [UNCHANGED, *(levels[column] * np.array([1, slopes[row], 0, 0]) for row, column in peaks)]
        return max((self._refine(values, start, _ALL, 6) for start in starts), key=lambda fit: fit.likelihood)

    def _refine(self, values: np.ndarray, start: np.ndarray, free: list[int], steps: int) -> _Fit:
        """Expectation maximisation of the `free` coefficients, with a Newton step for each maximisation."""
        bands = values.shape[1]
        basis = _polynomials(bands)
        design = np.concatenate([values[..., None] * basis, np.ones((*values.shape, 1))], 2)
        fit = self._assign(values, start)
        for _ in range(steps):
            weights = (bands + DEGREES_OF_FREEDOM) / (DEGREES_OF_FREEDOM * fit.variance + fit.distances) / len(values)
            weighted = self._precisions[fit.clusters] @ design[..., free] * weights[:, None, None]
            residuals = self.centres[fit.clusters] - design @ fit.correction
            jacobian = np.pad(basis / (basis @ fit.correction[:3])[:, None], [(0, 0), (0, 1)])[:, free]
            hessian = np.tensordot(weighted, design[..., free], ((0, 1), (0, 1))) + jacobian.T @ jacobian
            moved = fit.correction.copy()
            moved[free] += np.linalg.solve(hessian, np.tensordot(residuals, weighted) + jacobian.sum(0))
            if (basis @ moved[:3]).min() <= 0:
                break
            before, fit = fit, self._assign(values, moved)
            if fit.likelihood - before.likelihood < 0.003:
                break
        return fit

    def _assign(self, values: np.ndarray, correction: np.ndarray) -> _Fit:
        """Give each corrected pixel its likeliest cluster.

        The Jacobian keeps a gain from winning by shrinking the noise, and the free `variance` keeps a noisier or a
        smoother cube from passing for a brighter or a darker one.
        """
        (_, centres, volumes), bands, freedom = self._whitening, values.shape[1], DEGREES_OF_FREEDOM
        gain = gains(correction, bands)
        offsets = self._whiten(values * gain + correction[3]) - centres
        distances = np.einsum("nkb,nkb->nk", offsets, offsets) + 1e-3
        variance = float(np.median(distances.min(1))) / bands

        def densities(distances: np.ndarray) -> np.ndarray:
            return -(bands + freedom) / 2 * np.log1p(distances / (freedom * variance)) - bands / 2 * np.log(variance)

        clusters = (volumes + densities(distances)).argmax(1)
        own = distances[np.arange(len(values)), clusters].astype(float)
        for _ in range(8):
            variance = float(np.mean((bands + freedom) / (freedom + own / variance) * own)) / bands
        return _Fit(correction, volumes[clusters] + densities(own) + np.log(gain).sum(), clusters, own, variance)

    def _whiten(self, values: np.ndarray) -> np.ndarray:
        """pixels x clusters x broad bands."""
        return (values.clip(-1e12, 1e12).astype(np.float32) @ self._whitening[0]).reshape(-1, *self.centres.shape)

    @cached_property
    def _precisions(self) -> np.ndarray:
        return np.linalg.inv(self.covariances.astype(float))

    @cached_property
    def _whitening(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The clusters' whitening matrices side by side, the whitened centres, and the log determinants."""
        factors = np.linalg.cholesky(self._precisions).astype(np.float32)
        volumes = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(1)
        return np.hstack(list(factors)), np.einsum("ki,kij->kj", self.centres, factors), volumes


def _evidence_needed(fit: _Fit, pixels: int) -> float:
    """A cube of few pixels, or of few land covers, may fit a cluster by chance, so its correction must gain more."""
    shares = np.unique(fit.clusters, return_counts=True)[1] / len(fit.clusters)
    return 5 / float(np.exp(-shares @ np.log(shares))) + 200 / pixels


def _some(spectra: np.ndarray, count: int) -> np.ndarray:
    return spectra[np.random.default_rng(0).permutation(len(spectra))[:count]]


def _broad(spectra: np.ndarray) -> np.ndarray:
    bands, count = spectra.shape[1], min(BROAD_BANDS, spectra.shape[1])
    parts = np.split(spectra, (np.arange(1, count) * bands / count).round().astype(int), axis=1)
    return np.stack([part.mean(1, dtype=float) for part in parts], 1)


def _clusters(values: np.ndarray, count: int) -> np.ndarray:
    """clusters x pixels flags from k-means, with at least SMALLEST_CLUSTER in each. `values` are in random order.

    The values are compressed and half whitened first, or brightness alone would decide.
    """
    compressed = np.arcsinh(3 * values)
    compressed -= compressed.mean(0)
    variances, axes = np.linalg.eigh(compressed.T @ compressed)
    points = compressed @ axes[:, -8:] / variances[-8:].clip(min=1e-9) ** 0.25
    centres = points[:count]
    for _ in range(12):
        scores = np.square(centres).sum(1) - 2 * points @ centres.T
        sizes = np.bincount(scores.argmin(1), minlength=len(centres))
        kept = np.flatnonzero(sizes >= SMALLEST_CLUSTER)
        members = scores[:, kept].argmin(1) == np.arange(len(kept))[:, None]
        centres = members @ points / members.sum(1, keepdims=True)
    return members
