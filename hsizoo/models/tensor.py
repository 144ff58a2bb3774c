"""The HMD paper's tensor networks (Tuna and Başar 2026), and the mean spectrum as their control."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from hsizoo.errors import check_range
from hsizoo.layers.tensor import CP, HMD, TT, FilterLayer, MeanSpectrum, Rank, filter_image, filter_patches
from hsizoo.models.pooled import PooledMethod, shared_head


class FilterMethod(PooledMethod):
    extractor: FilterLayer
    head: nn.Sequential
    strip_pixels = 16384

    def features(self, patches: Tensor) -> Tensor:
        filters = self.extractor.filters()
        scale, shift = self.norm.affine_for(patches)
        sums = torch.addcmul(filters.sum((1, 2))[:, None] * shift, filter_patches(patches, filters), scale)
        return self.extractor.spectral(sums)

    def image_features(self, image: Tensor) -> Tensor:
        return self._read_out(image, torch.eye(self.extractor.width).to(image))

    def image_scores(self, image: Tensor) -> Tensor:
        first: Any = self.head[0]
        if first.in_features <= first.out_features:
            return super().image_scores(image)
        # The head's first layer is linear too, and narrower than the features: they need never be formed.
        return self.head[1:](self._read_out(image, first.weight).add_(first.bias))

    def _read_out(self, image: Tensor, readout: Tensor) -> Tensor:
        """`image_features` times the transpose of `readout`."""
        filters, maps = self.extractor.filters(), self.extractor.spectral_maps(readout)
        scale, shift = self.norm.affine_for(image)
        offset = filters.sum((1, 2)) @ (shift @ maps)
        return filter_image(image, filters, maps * scale[:, None]).flatten(0, 1).add_(offset)


class TensorMethod(FilterMethod):
    """`rank` is one number, or one each for rows, columns and bands. `penalty` is Eq. 18's lambda."""

    def __init__(
        self, bands: int, classes: int, rank: Rank = 5, patch: int = 11, penalty: float = 1e-4, **recipe: Any
    ) -> None:
        check_range("model.penalty", penalty, at_least=0)
        super().__init__(bands, classes, patch, **recipe)
        self.save_hyperparameters()
        self.penalty = penalty
        self.extractor = self.layer((patch, patch, bands), rank)
        self.head = shared_head(self.extractor.width, classes)

    def layer(self, shape: tuple[int, int, int], rank: Rank) -> FilterLayer:
        raise NotImplementedError

    def loss(self, patches: Tensor, targets: Tensor) -> tuple[Tensor, Tensor | None]:
        cross_entropy, logits = super().loss(patches, targets)
        return cross_entropy.add(self.extractor.penalty(), alpha=self.penalty), logits  # Eq. 22


class HMD0(TensorMethod):
    name = "hmd0"
    level: ClassVar[int] = 0

    def layer(self, shape: tuple[int, int, int], rank: Rank) -> FilterLayer:
        return HMD(shape, rank, self.level)


class HMD1(HMD0):
    name, level = "hmd1", 1


class HMD2(HMD0):
    name, level = "hmd2", 2


class Tucker(HMD0):
    """Eq. 2 is Eq. 10: the same network as HMD-0, under the name that the paper's tables also give it."""

    name = "tucker"


class CPNet(TensorMethod):
    name = "cp"

    def layer(self, shape: tuple[int, int, int], rank: Rank) -> FilterLayer:
        return CP(shape, rank)


class TTNet(TensorMethod):
    name = "tt"

    def layer(self, shape: tuple[int, int, int], rank: Rank) -> FilterLayer:
        return TT(shape, rank)


class MeanSpectrumNet(FilterMethod):
    name = "mean_spectrum"

    def __init__(self, bands: int, classes: int, patch: int = 11, **recipe: Any) -> None:
        super().__init__(bands, classes, patch, **recipe)
        self.save_hyperparameters()
        self.extractor = MeanSpectrum((patch, patch, bands))
        self.head = shared_head(bands, classes)
