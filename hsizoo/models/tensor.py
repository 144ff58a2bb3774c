"""The HMD paper's tensor networks, and the mean spectrum as their control.

Tuna and Başar (2026), https://arxiv.org/abs/2608.16241. Equation numbers are the paper's, and the layers are in
layers/tensor.py. One training step of HMD-2, with 11 x 11 patches of 200 bands and rank 5:

    patches (n, 11, 11, 200)
    -> batch norm of each band, and four spatial filters   (n, 4, 200)    FilterLayer.forward
    -> the seven pooled components, Eq. 17                 (n, 620)       HMD.along_bands
    -> the head, Eq. 21                                    (n, classes)   shared_head
    -> cross-entropy plus Eq. 18's penalty, Eq. 22                        TensorNet.loss
"""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from hsizoo.errors import check_choice, check_range
from hsizoo.kernels.drop_ins import untouched
from hsizoo.layers.batch_norm import LastAxisNorm
from hsizoo.layers.preprocess import Standardise, principal_axes
from hsizoo.layers.tensor import CP, HMD, TT, MeanSpectrum, Rank
from hsizoo.models.patch import PatchMethod, check_patch
from hsizoo.preprocessing.statistics import CubeSample


class PooledMethod(PatchMethod):
    """A subclass gives the `extractor`, which follows `norm`, and a `shared_head` as wide as its features."""

    extractor: Any
    patch_cost = 30

    def __init__(self, bands: int, classes: int, patch: int, **recipe: Any) -> None:
        super().__init__(Standardise(bands), classes, patch, **recipe)
        self.norm = LastAxisNorm(bands)

    def count_parameters(self) -> dict[str, int]:
        """The extractor as the paper's Table 6 counts it: with the running statistics of its batch norms."""
        stored = [tensor for tensor in self.extractor.state_dict().values() if tensor.is_floating_point()]
        return super().count_parameters() | {"extractor": sum(tensor.numel() for tensor in stored)}


def shared_head(width: int, classes: int) -> nn.Sequential:
    """Eq. 21, the same for every extractor: (n, width) -> (n, 128) -> (n, 64) -> (n, classes)"""

    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True), nn.Dropout(0.3)]

    return nn.Sequential(*block(width, 128), *block(128, 64), nn.Linear(64, classes))


class FilterNet(PooledMethod):
    """The input norm, a layer that is linear in the patch, and the head."""

    head: nn.Sequential
    strip_pixels = 32768
    is_small = True

    def __init__(self, bands: int, classes: int, patch: int, extractor: Any, **recipe: Any) -> None:
        super().__init__(bands, classes, patch, **recipe)
        self.extractor, self.head = extractor, shared_head(extractor.width, classes)

    def features(self, patches: Tensor) -> Tensor:
        """(n, patch, patch, bands) -> (n, width)"""
        if untouched(self.norm, LastAxisNorm) and untouched(self.extractor, HMD, CP, TT, MeanSpectrum):
            return self.extractor(patches, self.norm)  # the same, without ever forming the normalised patches
        return self.extractor(self.norm(patches))

    def image_features(self, images: Tensor) -> Tensor:
        """For mapping, the features of every patch at once: (n, rows, cols, bands) -> (n, fewer, fewer, width)"""
        return self.extractor.over_images(images, self.norm)

    def image_logits(self, images: Tensor) -> Tensor:
        """(n, rows, cols, bands) -> (n, rows - patch + 1, cols - patch + 1, classes)"""
        first = self.head[0]
        if type(first) is nn.Linear and first.in_features > first.out_features:
            # The head's first layer is linear too, and narrower than the features, so they need never be formed.
            hidden = self.extractor.over_images(images, self.norm, readout=first.weight).add_(first.bias)
            rest = self.head[1:]
        else:
            hidden, rest = self.image_features(images), self.head
        return rest(hidden.flatten(0, 2)).unflatten(0, hidden.shape[:3])


class TensorNet(FilterNet):
    """`rank` is one number, or one each for rows, columns and bands. `penalty` is Eq. 18's lambda.

    The paper does not say how the factors start. With `init="hosvd"` they start from smooth spatial filters and the
    scene's principal axes, as a higher-order SVD would give them. With `init="random"` they are random.
    """

    def __init__(
        self,
        bands: int,
        classes: int,
        rank: Rank = 5,
        patch: int = 11,
        penalty: float = 1e-4,
        init: str = "hosvd",
        **recipe: Any,
    ) -> None:
        check_patch(patch)
        check_range("model.penalty", penalty, at_least=0)
        check_choice("model.init", init, ("hosvd", "random"))
        super().__init__(bands, classes, patch, self.layer((patch, patch, bands), rank), **recipe)
        self.save_hyperparameters()
        self.penalty, self.init = penalty, init
        # To tell later whether the user has set a factor since it was drawn.
        self.drawn = {name: weight.detach().clone() for name, weight in self.extractor.named_parameters()}

    def layer(self, shape: tuple[int, int, int], rank: Rank) -> nn.Module:
        raise NotImplementedError

    def fit_scene(self, sample: CubeSample) -> None:
        super().fit_scene(sample)
        if self.init == "hosvd" and hasattr(self.extractor, "hosvd_start"):
            spectra = self.preprocess(torch.from_numpy(sample.spectra).to(self.preprocess.shift))
            for name, start in self.extractor.hosvd_start(principal_axes(spectra)).items():
                factor = self.extractor.get_parameter(name).detach()
                if torch.equal(factor, self.drawn[name].to(factor)):  # a factor that the user has set stays
                    factor.copy_(start)

    def loss(self, patches: Tensor, targets: Tensor) -> tuple[Tensor, Tensor | None]:
        cross_entropy, logits = super().loss(patches, targets)
        return cross_entropy.add(self.extractor.penalty(), alpha=self.penalty), logits  # Eq. 22


class HMD0(TensorNet):
    name = "hmd0"
    level: ClassVar[int] = 0

    def layer(self, shape: tuple[int, int, int], rank: Rank) -> nn.Module:
        return HMD(shape, rank, self.level)


class HMD1(HMD0):
    name, level = "hmd1", 1


class HMD2(HMD0):
    name, level = "hmd2", 2


class Tucker(HMD0):
    """Eq. 2 is Eq. 10: the same network as HMD-0, under the name that the paper's tables also give it."""

    name = "tucker"


class CPNet(TensorNet):
    name = "cp"

    def layer(self, shape: tuple[int, int, int], rank: Rank) -> nn.Module:
        return CP(shape, rank)


class TTNet(TensorNet):
    name = "tt"

    def layer(self, shape: tuple[int, int, int], rank: Rank) -> nn.Module:
        return TT(shape, rank)


class MeanSpectrumNet(FilterNet):
    name = "mean_spectrum"

    def __init__(self, bands: int, classes: int, patch: int = 11, **recipe: Any) -> None:
        check_patch(patch)
        super().__init__(bands, classes, patch, MeanSpectrum((patch, patch, bands)), **recipe)
        self.save_hyperparameters()
