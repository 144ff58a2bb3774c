"""Per-pixel preprocessing, held as buffers so that it travels with the weights and is never refitted."""

import torch
from torch import Tensor, nn


class Standardise(nn.Module):
    """Zero mean and unit variance in each band. A band that is not `used` comes out as 0, whatever it holds."""

    used: Tensor
    shift: Tensor
    scale: Tensor

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.bands = self.channels = bands
        self.register_buffer("used", torch.ones(bands, dtype=torch.bool))
        self.register_buffer("shift", torch.zeros(bands))
        self.register_buffer("scale", torch.ones(bands))

    def fit(self, spectra: Tensor, used: Tensor) -> None:
        """Fit on pixels x bands `spectra`, which are finite and vary in the `used` bands."""
        shift, spread = self.centre_and_spread(spectra)
        self.used.copy_(used)
        self.shift.copy_(shift.where(used, 0))
        self.scale.copy_(spread.reciprocal().where(used, 0))

    def centre_and_spread(self, spectra: Tensor) -> tuple[Tensor, Tensor]:
        mean = spectra.mean(0)
        return mean, (spectra - mean).square_().mean(0).sqrt()

    def forward(self, spectra: Tensor) -> Tensor:
        return (spectra - self.shift).mul_(self.scale).masked_fill_(~self.used, 0)


class MinMax(Standardise):
    """Each band scaled to [0, 1]."""

    def centre_and_spread(self, spectra: Tensor) -> tuple[Tensor, Tensor]:
        low, high = spectra.aminmax(dim=0)
        return low, high - low


class PCA(Standardise):
    """The leading principal components of the centred bands, with unit variance if `whiten`."""

    axes: Tensor

    def __init__(self, bands: int, components: int, whiten: bool = True) -> None:
        if not 1 <= components <= bands:
            raise ValueError(f"PCA can keep 1 to {bands} components of {bands} bands, not {components}.")
        super().__init__(bands)
        self.channels, self.whiten = components, whiten
        self.register_buffer("axes", torch.eye(bands, components))

    def centre_and_spread(self, spectra: Tensor) -> tuple[Tensor, Tensor]:
        mean = spectra.mean(0)
        return mean, torch.ones_like(mean)

    def fit(self, spectra: Tensor, used: Tensor) -> None:
        super().fit(spectra, used)
        centred = (spectra - self.shift.to(spectra)).where(used, 0).double()
        variance, axes = torch.linalg.eigh(centred.T @ centred / (len(centred) - 1))
        variance, axes = variance.flip(0)[: self.channels], axes.flip(1)[:, : self.channels]
        # An eigenvector's sign is arbitrary: make its largest entry positive, as scikit-learn does.
        axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
        if self.whiten:
            # Beyond the scene's rank there is only rounding error, which must not be amplified.
            axes = axes * variance.rsqrt().where(variance > variance[0] * 1e-12, 0)
        self.axes.copy_(axes)

    def forward(self, spectra: Tensor) -> Tensor:
        return super().forward(spectra) @ self.axes
