"""What the HMD paper's methods share: standardised bands, an input batch norm and one head (Eq. 21)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from hsizoo.layers.batch_norm import LastAxisNorm
from hsizoo.layers.preprocess import Standardise
from hsizoo.models.patch import PatchMethod


class PooledMethod(PatchMethod):
    """A network whose features can be computed for a whole image at once, with no patches."""

    extractor: nn.Module
    strip_pixels = 4096  # computed at once: few enough to stay in the processor's cache
    pixels_per_patch = 30  # of the whole-image pass, for the cost of one patch

    def __init__(self, bands: int, classes: int, patch: int, **recipe: Any) -> None:
        super().__init__(Standardise(bands), classes, patch, **recipe)
        self.norm = LastAxisNorm(bands)

    def image_features(self, image: Tensor) -> Tensor:
        """`features` of every whole patch of a rows x cols x bands image: rows' x cols' x width."""
        raise NotImplementedError

    def count_parameters(self) -> dict[str, int]:
        """The extractor as the paper's Table 6 counts it: with the running statistics of its batch norms."""
        stored = [tensor for tensor in self.extractor.state_dict().values() if tensor.is_floating_point()]
        return super().count_parameters() | {"extractor": sum(tensor.numel() for tensor in stored)}

    def score_tile(self, values: Tensor, wanted: Tensor) -> Tensor:
        return self._sweep(self.head, values, wanted)

    def embed_tile(self, values: Tensor, wanted: Tensor) -> Tensor:
        return self._sweep(nn.Identity(), values, wanted)

    def _sweep(self, head: Callable[[Tensor], Tensor], values: Tensor, wanted: Tensor) -> Tensor:
        if wanted.sum() * self.pixels_per_patch < wanted.numel():
            return self.map_patches(lambda patches: head(self.features(patches)), values, wanted)
        height = max(self.strip_pixels // wanted.shape[1], 1) if values.is_cpu else len(wanted)
        strips = (values[top : top + height + 2 * self.margin] for top in range(0, len(wanted), height))
        return torch.cat([head(self.image_features(strip).flatten(0, 1)) for strip in strips])[wanted.flatten()]


def shared_head(width: int, classes: int) -> nn.Sequential:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True), nn.Dropout(0.3)]

    return nn.Sequential(*block(width, 128), *block(128, 64), nn.Linear(64, classes))
