"""Transforms of single spectra. They are held as buffers, so they travel with the weights and are never refitted.

A method's `preprocess` is `Standardise` or one of its subclasses. `MNF` and `Brightness` take standardised bands.
"""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

ROWS = 8192  # of a table that are worked on at once
HEADROOM = 1.5  # times the scene's largest scaled value, up to which values pass as they are

# MNF
EDGE = 3.0  # times the median: a larger squared difference of two neighbours is an edge, not noise
NOISE_FLOOR = 0.05  # of each band's variance
LEAST_RESIDUAL = 1e-4  # of each band's variance: what is left of a band that the others explain exactly

# Brightness
DARKNESS = 0.05  # of the mean brightness. It is added to every pixel's, so that a black one's noise stays finite
LEAST_MEAN = 0.2  # in standard deviations. Bands with a lower mean are signed, as derivatives and components are


class Standardise(nn.Module):
    """Zero mean and unit variance in each band. A band that is not `used` comes out as 0, whatever it holds.

    Values beyond `limit` grow only with their logarithm, so that one wild pixel cannot outweigh its neighbours.
    """

    used: Tensor
    shift: Tensor
    scale: Tensor
    limit: Tensor

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.bands = self.channels = bands
        self.register_buffer("used", torch.ones(bands, dtype=torch.bool))
        self.register_buffer("shift", torch.zeros(bands))
        self.register_buffer("scale", torch.ones(bands))
        self.register_buffer("limit", torch.tensor(torch.finfo(torch.float32).max))

    def fit(self, spectra: Tensor, used: Tensor) -> None:
        """Fit on pixels x bands `spectra`, which are finite and vary in the `used` bands."""
        shift, width = self.centre_and_width(spectra)
        self.used.copy_(used)
        self.shift.copy_(shift.where(used, 0))
        self.scale.copy_(width.reciprocal().where(used, 0))

    def fit_limit(self, extremes: Tensor) -> None:
        """After `fit`, from the least and the greatest value (2, bands) that the scene has, outliers apart."""
        scaled = (extremes.to(self.shift) - self.shift) * self.scale
        self.limit.copy_(HEADROOM * scaled.abs().where(self.used, 0).amax().clamp(min=1))

    def centre_and_width(self, spectra: Tensor) -> tuple[Tensor, Tensor]:
        mean = spectra.mean(0)
        return mean, (spectra - mean).square_().mean(0).sqrt()

    def forward(self, spectra: Tensor) -> Tensor:
        values = (spectra - self.shift).mul_(self.scale)
        if torch.compiler.is_exporting():
            values = values.masked_fill(~self.used, 0)
            return torch.where(values.abs() > self.limit, self._compressed(values), values)
        if not self.used.all():
            values.masked_fill_(~self.used, 0)
        if values.numel() and not torch.maximum(values.max(), -values.min()) <= self.limit:  # also if any is NaN
            beyond = values.abs() > self.limit
            values[beyond] = self._compressed(values[beyond])
        return values

    def _compressed(self, values: Tensor) -> Tensor:
        return values.sign() * self.limit * (1 + (values.abs() / self.limit).log() / 8)


class MinMax(Standardise):
    """Each band scaled to [0, 1]."""

    def centre_and_width(self, spectra: Tensor) -> tuple[Tensor, Tensor]:
        low = spectra.amin(0)  # aminmax takes ten times as long
        return low, spectra.amax(0) - low


class PCA(Standardise):
    """The leading principal components of the centred bands, with unit variance if `whiten`."""

    axes: Tensor

    def __init__(self, bands: int, components: int, whiten: bool = True) -> None:
        if not 1 <= components <= bands:
            raise ValueError(f"PCA can keep 1 to {bands} components of {bands} bands, not {components}.")
        super().__init__(bands)
        self.channels, self.whiten = components, whiten
        self.register_buffer("axes", torch.eye(bands, components))

    def centre_and_width(self, spectra: Tensor) -> tuple[Tensor, Tensor]:
        mean = spectra.mean(0)
        return mean, torch.ones_like(mean)

    def fit(self, spectra: Tensor, used: Tensor) -> None:
        super().fit(spectra, used)
        centred = (spectra - self.shift.to(spectra)).where(used, 0).double()
        variance, axes = leading_axes(centred.T @ centred / (len(centred) - 1), self.channels)
        if self.whiten:
            # Beyond the scene's rank there is only rounding error, which must not be amplified.
            axes = axes * variance.rsqrt().where(variance > variance[0] * 1e-12, 0)
        self.axes.copy_(axes)

    def forward(self, spectra: Tensor) -> Tensor:
        return super().forward(spectra) @ self.axes


class MNF(nn.Module):
    """Minimum noise fraction (Green et al. 1988): the components with the most variance for their noise, which is 1.

    It maps standardised bands (..., bands) to (..., components).

    Faint but smooth components count for much in units of the noise. They tell one field from another, and mislead
    about a new one. `damped` gives the leading components as they would be with more noise in every band.
    """

    axes: Tensor
    damping: Tensor

    def __init__(self, bands: int, components: int, damped: int) -> None:
        super().__init__()
        self.register_buffer("axes", torch.eye(bands, components))
        self.register_buffer("damping", torch.eye(min(damped, components)))

    def fit(self, values: Tensor, neighbours: Tensor) -> None:
        """The noise is the difference of `neighbours` (2, pairs), which are numbers of `values` (pixels, bands).

        Without any pair, it is the part of each band that the other bands cannot predict.
        """
        bands, components = self.axes.shape
        covariance, identity = gram(values.split(ROWS)) / len(values), torch.eye(bands, dtype=torch.float64)
        if neighbours.numel():
            noise = _noise(values, neighbours) + 1e-6 * identity  # bands may be constant, or copies of each other
        else:
            noise = torch.linalg.inv(covariance + LEAST_RESIDUAL * identity).diagonal().reciprocal().diag()
        whitening = torch.linalg.inv(torch.linalg.cholesky(noise))
        variance, axes = leading_axes(whitening @ covariance @ whitening.T, components)
        axes = whitening.T @ axes * (variance > 1e-3)  # the rest is rounding error
        self.axes.copy_(axes)

        # The spectra that the leading components stand for, whitened against the raised noise, on principal axes.
        count = len(self.damping)
        raised = torch.linalg.cholesky(noise + NOISE_FLOOR * identity)
        loadings = torch.linalg.solve_triangular(raised, noise @ axes[:, :count], upper=False)
        self.damping.copy_(loadings.T @ leading_axes(loadings * variance[:count] @ loadings.T, count)[1])

    def forward(self, values: Tensor) -> Tensor:
        return values @ self.axes

    def damped(self, components: Tensor) -> Tensor:
        return components[..., : len(self.damping)] @ self.damping


def _noise(values: Tensor, neighbours: Tensor) -> Tensor:
    """Half the covariance of the neighbours' differences. Edges are cut down, or small objects would count as noise."""

    def differences() -> Iterator[Tensor]:
        return (values[first] - values[second] for first, second in neighbours.split(ROWS, 1))

    lengths = torch.cat([rows.norm(dim=1) for rows in differences()])
    longest = lengths[lengths > 0].median().nan_to_num(1) * EDGE**0.5  # equal neighbours are fill, or resampled
    return gram(rows.renorm(2, 0, float(longest)) for rows in differences()) / (2 * len(lengths))


class Brightness(nn.Module):
    """Standardised bands (..., bands) to each pixel's brightness (..., 1), which is 1 for the scene's mean.

    `black` is the standardised spectrum of a pixel that reflects nothing, so black + (x - black) / brightness is x
    at the mean brightness. Signed values have no brightness, and give 1 everywhere.
    """

    black: Tensor
    slopes: Tensor

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.register_buffer("black", torch.zeros(bands))
        self.register_buffer("slopes", torch.zeros(bands, 1))

    def fit(self, standardise: Standardise) -> None:
        means = standardise.shift * standardise.scale
        self.black.copy_(-means)
        positive = means.sum() > LEAST_MEAN * standardise.used.sum()
        self.slopes.copy_((standardise.used / means.sum()).where(positive, 0)[:, None])

    def forward(self, values: Tensor) -> Tensor:
        return ((1 + values @ self.slopes).clamp(min=0) + DARKNESS) / (1 + DARKNESS)


def principal_axes(centred: Tensor) -> Tensor:
    """The principal axes of centred spectra (n, bands) as columns, the one with the most variance first."""
    return leading_axes(gram(centred.split(ROWS)), centred.shape[1])[1].float()


def gram(parts: Iterable[Tensor]) -> Tensor:
    """X'X in float64 on the CPU, for a table X that is given a few rows at a time."""
    return torch.stack([rows.T @ rows for rows in map(Tensor.double, parts)]).sum(0).cpu()


def leading_axes(covariance: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The largest eigenvalues and their eigenvectors."""
    variance, axes = torch.linalg.eigh(covariance)
    variance, axes = variance.flip(0)[:count], axes.flip(1)[:, :count]
    # An eigenvector's sign is arbitrary: make its largest entry positive, as scikit-learn does.
    return variance, axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
