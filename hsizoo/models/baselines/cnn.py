"""The HMD paper's two small convolutional baselines. Unpadded, they give the same scores on a whole image.

Tuna and Başar (2026), https://arxiv.org/abs/2608.16241
"""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.errors import check_range
from hsizoo.layers.batch_norm import LastAxisNorm
from hsizoo.layers.convolutions import VolumeConv
from hsizoo.models.tensor import PooledMethod, shared_head


class CNN2D(PooledMethod):
    """Eq. 19: the bands are the channels."""

    name = "cnn2d"
    strip_pixels = 4096

    def __init__(self, bands: int, classes: int, patch: int = 11, **recipe: Any) -> None:
        super().__init__(bands, classes, patch, **recipe)
        check_range(f"{self.name}'s model.patch", patch, at_least=5)
        self.save_hyperparameters()
        self.extractor, width = self.blocks(bands)
        self.head = shared_head(width, classes)

    def blocks(self, bands: int) -> tuple[nn.Sequential, int]:
        """The two convolution blocks, and the number of maps that they give."""
        first = nn.Conv2d(bands, 8, 3), nn.BatchNorm2d(8), nn.ReLU(inplace=True)
        return nn.Sequential(*first, nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.ReLU(inplace=True)), 16

    def maps(self, images: Tensor) -> Tensor:
        """(n, rows, cols, bands) -> (n, width, rows - 4, cols - 4)"""
        return self.extractor(self.norm(images).movedim(3, 1))

    def features(self, patches: Tensor) -> Tensor:
        return self.maps(patches).mean((2, 3))

    def image_features(self, images: Tensor) -> Tensor:
        return F.avg_pool2d(self.maps(images), self.patch - 4, stride=1).movedim(1, 3)

    def image_logits(self, images: Tensor) -> Tensor:
        features = self.image_features(images)
        return self.head(features.flatten(0, 2)).unflatten(0, features.shape[:3])


class CNN3D(CNN2D):
    """Eq. 20: the patch is a volume with one channel."""

    name = "cnn3d"
    scoring_batch, strip_pixels = 32, 2048

    def blocks(self, bands: int) -> tuple[nn.Sequential, int]:
        check_range("cnn3d's number of bands", bands, at_least=5)
        first = VolumeConv(1, 4), LastAxisNorm(4), nn.ReLU()
        return nn.Sequential(*first, VolumeConv(4, 8), LastAxisNorm(8), nn.ReLU()), 8

    def maps(self, images: Tensor) -> Tensor:
        volumes = self.extractor(self.norm(images)[..., None])
        return volumes.sum(3).movedim(3, 1) / volumes.shape[3]  # the gradient of a mean would fill a whole volume
