"""The spectral angle mapper: the class of the reference spectrum that points most nearly the same way.

Kruse et al. (1993), https://doi.org/10.1016/0034-4257(93)90013-N
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hsizoo.data.samples import Samples
from hsizoo.errors import check_choice
from hsizoo.layers.classifiers import Fitted
from hsizoo.layers.preprocess import Standardise
from hsizoo.models.classical.pixel import PixelClassifier

SHARPNESS = 50.0  # logits to a radian: a class that is 0.02 rad further off is e times less likely


class Unshifted(Standardise):
    """All bands divided by one number, which leaves the angles between spectra as they are."""

    def centre_and_width(self, spectra: Tensor) -> tuple[Tensor, Tensor]:
        size = spectra.abs().mean(0).nan_to_num(0).amax()
        return size.new_zeros(self.bands), size.expand(self.bands)

    def fit_limit(self, extremes: Tensor) -> None:
        """None is needed, since brightness changes no angle."""


class Angles(Fitted):
    """A class's logit falls with the smallest angle to one of its references. They are sorted by class."""

    references: Tensor
    counts: Tensor
    centre: Tensor
    offsets: Tensor

    def __init__(self, width: int, classes: int) -> None:
        counts = torch.zeros(classes, dtype=torch.long)
        super().__init__(width, classes, references=torch.zeros(0, width), counts=counts)

    @property
    def values_per_code(self) -> int:
        return self.width + self.size

    def prepare(self) -> None:
        self.sizes: list[int] = self.counts.tolist()
        if min(self.sizes) < 0 or sum(self.sizes) != self.size:
            raise ValueError("The reference spectra do not add up.")
        # The cosine of a small angle is 1 to within rounding. Chords, measured from nearby, keep their digits.
        directions = F.normalize(self.references)
        self.register_buffer("centre", directions.mean(0), persistent=False)
        self.register_buffer("offsets", directions - self.centre, persistent=False)

    def outputs(self, codes: Tensor) -> Tensor:
        x = F.normalize(codes) - self.centre
        length = x.square().sum(1)
        by_class = torch.addmm(self.offsets.square().sum(1), x, self.offsets.T, alpha=-2).split(self.sizes, 1)
        squares = torch.stack([own.amin(1) + length if own.shape[1] else length * 0 + 4 for own in by_class], 1)
        return -SHARPNESS * 2 * (squares.clamp(0, 4).sqrt() / 2).asin()


class SpectralAngle(PixelClassifier):
    name = "sam"
    is_small = True
    holds_training_spectra = True
    most_samples = 20_000

    def __init__(self, bands: int, classes: int, references: str | None = None, **recipe: Any) -> None:
        check_choice("model.references", references, (None, "mean", "each"))
        super().__init__(Unshifted(bands), classes, **recipe)
        self.save_hyperparameters()
        self.references, self.head = references, Angles(bands, classes)

    def fit_arrays(self, spectra: np.ndarray, samples: Samples) -> dict[str, np.ndarray]:
        counts = np.bincount(samples.targets, minlength=self.classes)
        if (self.references or ("mean" if samples.located else "each")) == "each":
            return {"references": spectra[samples.targets.argsort(kind="stable")], "counts": counts}
        means = [spectra[samples.targets == target].mean(0, np.float64) for target in np.flatnonzero(counts)]
        return {"references": np.stack(means), "counts": counts.clip(max=1)}
