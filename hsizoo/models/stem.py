"""Networks whose first layers treat a pixel alike in every patch, and so can run once over a whole tile."""

from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor, nn

from hsizoo.data.patches import gather, row_starts
from hsizoo.models.patch import PatchMethod

Maps = tuple[Tensor, ...]


class StemMethod(PatchMethod):
    """A subclass splits `features` into a `stem` of unpadded or per-pixel layers, and a `body`."""

    trim: ClassVar[int] = 0  # the rows, and the columns, that the stem's unpadded layers take off
    strip_pixels = 1024  # that go through the stem at once on a CPU: few enough to stay in its cache

    def stem(self, images: Tensor) -> Maps:
        """(n, rows, cols, channels) -> maps (n, rows - trim, cols - trim, width)"""
        raise NotImplementedError

    def body(self, maps: Maps) -> Tensor:
        """The stem's maps of n patches -> (n, width)"""
        raise NotImplementedError

    def features(self, patches: Tensor) -> Tensor:
        return self.body(self.stem(patches))

    def score_tile(self, values: Tensor, wanted: Tensor) -> Tensor:
        return self._share_stem(self.head, values, wanted)

    def embed_tile(self, values: Tensor, wanted: Tensor) -> Tensor:
        return self._share_stem(nn.Identity(), values, wanted)

    def _share_stem(self, head: Callable[[Tensor], Tensor], values: Tensor, wanted: Tensor) -> Tensor:
        side = self.patch - self.trim
        rows, cols = (size - self.trim for size in values.shape[:2])
        if wanted.sum() * side**2 < rows * cols:
            return self.map_patches(lambda patches: head(self.features(patches)), values, wanted)
        height = max(self.strip_pixels * (1 if values.is_cpu else 16) // cols, 2 * self.trim, 1)
        with self.autocast():
            strips = [self.stem(values[None, top : top + height + self.trim]) for top in range(0, rows, height)]
            maps = [torch.cat([part.flatten(0, 2) for part in parts]) for parts in zip(*strips, strict=True)]
        starts = row_starts(wanted.nonzero(), side, cols)
        outputs = self.in_batches(lambda some: head(self.body(tuple(gather(one, some) for one in maps))), starts)
        return outputs.to(values.dtype)
