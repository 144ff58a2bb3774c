"""What the HMD paper's methods share: standardised bands, an input batch norm and one head (Eq. 21)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from hsizoo.layers.batch_norm import LastAxisNorm
from hsizoo.layers.preprocess import Standardise
from hsizoo.models.patch import PatchMethod
from hsizoo.models.sizes import per_device

Network = Callable[[Tensor], Tensor]


class PooledMethod(PatchMethod):
    """A network whose features can be computed for a whole image at once, with no patches."""

    extractor: nn.Module
    strip_pixels = 4096  # computed at once: few enough to stay in the processor's cache
    pixels_per_patch = 30  # of the whole-image pass, for the cost of one patch
    scoring_batch = per_device(cpu=256, gpu=2048)

    def __init__(self, bands: int, classes: int, patch: int, **recipe: Any) -> None:
        super().__init__(Standardise(bands), classes, patch, **recipe)
        self.norm = LastAxisNorm(bands)

    def image_features(self, image: Tensor) -> Tensor:
        """`features` of every whole patch of a rows x cols x bands image, row by row: (n, width)."""
        raise NotImplementedError

    def count_parameters(self) -> dict[str, int]:
        """The extractor as the paper's Table 6 counts it: with the running statistics of its batch norms."""
        stored = [tensor for tensor in self.extractor.state_dict().values() if tensor.is_floating_point()]
        return super().count_parameters() | {"extractor": sum(tensor.numel() for tensor in stored)}

    def image_scores(self, image: Tensor) -> Tensor:
        return self.head(self.image_features(image))

    def score_tile(self, values: Tensor, wanted: Tensor) -> Tensor:
        return self._sweep(self, self.image_scores, values, wanted)

    def embed_tile(self, values: Tensor, wanted: Tensor) -> Tensor:
        return self._sweep(self.features, self.image_features, values, wanted)

    def _sweep(self, by_patch: Network, by_image: Network, values: Tensor, wanted: Tensor) -> Tensor:
        if wanted.sum() * self.pixels_per_patch < wanted.numel():
            return self.map_patches(by_patch, values, wanted)
        height = max(self.strip_pixels // wanted.shape[1], 1) if values.is_cpu else len(wanted)
        strips = (values[top : top + height + 2 * self.margin] for top in range(0, len(wanted), height))
        return torch.cat([by_image(strip) for strip in strips])[wanted.flatten()]


def shared_head(width: int, classes: int) -> nn.Sequential:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True), nn.Dropout(0.3)]

    return nn.Sequential(*block(width, 128), *block(128, 64), nn.Linear(64, classes))
