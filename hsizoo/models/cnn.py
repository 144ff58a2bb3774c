"""The HMD paper's two small convolutional baselines. Unpadded, they give the same scores on a whole image."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.errors import check_range
from hsizoo.layers.batch_norm import LastAxisNorm
from hsizoo.layers.volume import VolumeConv, paired_conv2d
from hsizoo.models.pooled import PooledMethod, shared_head
from hsizoo.models.sizes import per_device


class ConvMethod(PooledMethod):
    extractor: Any

    def __init__(self, bands: int, classes: int, patch: int = 11, **recipe: Any) -> None:
        super().__init__(bands, classes, patch, **recipe)
        check_range(f"{self.name}'s model.patch", patch, at_least=5)
        self.save_hyperparameters()
        self.extractor, width = self.blocks(bands)
        self.head = shared_head(width, classes)

    def blocks(self, bands: int) -> tuple[nn.Sequential, int]:
        """The two convolution blocks, and the number of maps that they give."""
        raise NotImplementedError

    def maps(self, images: Tensor) -> Tensor:
        """(n, rows, cols, bands) -> (n, width, rows - 4, cols - 4)"""
        raise NotImplementedError

    def features(self, patches: Tensor) -> Tensor:
        return self.maps(patches).mean((2, 3))

    def image_features(self, image: Tensor) -> Tensor:
        return F.avg_pool2d(self.maps(image[None]), self.patch - 4, stride=1)[0].permute(1, 2, 0).flatten(0, 1)


class CNN2D(ConvMethod):
    """Eq. 19: the bands are the channels."""

    name = "cnn2d"

    def blocks(self, bands: int) -> tuple[nn.Sequential, int]:
        first = nn.Conv2d(bands, 8, 3), nn.BatchNorm2d(8), nn.ReLU(inplace=True)
        return nn.Sequential(*first, nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.ReLU(inplace=True)), 16

    def maps(self, images: Tensor) -> Tensor:
        # The input batch norm goes into the first kernel, so no gradient has to reach the patches.
        first, *rest = self.extractor
        scale, shift = self.norm.affine_for(images)
        kernel = first.weight
        bias = kernel.sum((2, 3)) @ shift + first.bias
        maps = paired_conv2d(images.permute(0, 3, 1, 2), kernel * scale[:, None, None], bias)
        for layer in rest:
            maps = layer(maps)
        return maps


class CNN3D(ConvMethod):
    """Eq. 20: the patch is a volume with one channel."""

    name = "cnn3d"
    scoring_batch = per_device(cpu=32, gpu=512)

    def blocks(self, bands: int) -> tuple[nn.Sequential, int]:
        check_range("cnn3d's number of bands", bands, at_least=5)
        first = VolumeConv(1, 4), LastAxisNorm(4), nn.ReLU()
        return nn.Sequential(*first, VolumeConv(4, 8), LastAxisNorm(8), nn.ReLU()), 8

    def maps(self, images: Tensor) -> Tensor:
        volumes = self.extractor(self.norm(images)[..., None])
        return volumes.sum(3).permute(0, 3, 1, 2) / volumes.shape[3]  # mean's backward would fill a whole volume
