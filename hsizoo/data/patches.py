"""Patches gathered on demand from one copy of the scene."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hsizoo.data.cube import Cube
from hsizoo.data.pixels import Pixels
from hsizoo.data.tiles import Tiler
from hsizoo.errors import InputError

WINDOW_PIXELS = 2**19  # the most that go through a network as one image
PATCH_PIXELS = 2**18  # or as a batch of patches


def gather(spectra: Tensor, starts: Tensor) -> Tensor:
    """Patches (n, side, side, channels) from `spectra` (pixels, channels), in one index operation.

    `starts` (n, side) says where in `spectra` each row of each patch begins.
    """
    side, channels = starts.shape[1], spectra.shape[1]
    runs = spectra.view(-1).unfold(0, side * channels, channels)
    return runs.index_select(0, starts.flatten()).view(-1, side, side, channels)


def row_starts(centres: Tensor, side: int, width: int) -> Tensor:
    """`gather`'s starts for `centres` (n, 2) of a tile that is `width` wide with its margin."""
    return (centres[:, :1] + torch.arange(side, device=centres.device)) * width + centres[:, 1:]


class PatchBank:
    """The surroundings of some pixels, preprocessed, on the model's device. Each pixel is held about once."""

    def __init__(self, cube: Cube, pixels: Pixels, tiler: Tiler) -> None:
        side = 2 * tiler.margin + 1
        kept, starts, places = [], [], []
        held = 0
        for tile in tiler.tiles(cube, pixels.mask(cube.shape)):
            needed = F.pad(tile.wanted[None].float(), (side - 1,) * 4)
            needed = F.max_pool2d(F.max_pool2d(needed, (side, 1), 1), (1, side), 1)[0] > 0
            centres = tile.wanted.nonzero()
            # Dropping the pixels that no patch needs leaves each patch's rows unbroken.
            position = needed.flatten().cumsum(0) + (held - 1)
            starts.append(position[row_starts(centres, side, needed.shape[1])])
            kept.append(tile.values[needed])
            held += len(kept[-1])
            rows, cols = centres.cpu().numpy().T
            places.append((rows + tile.rows.start) * cube.grid.cols + cols + tile.cols.start)

        found = np.concatenate(places)
        if len(found) < len(pixels):
            raise InputError("Some labelled pixels lack data in bands that the model uses.")
        order = found.argsort()
        order = order[np.searchsorted(found, pixels.rows * cube.grid.cols + pixels.cols, sorter=order)]
        self.spectra = torch.cat(kept)
        self.starts = torch.cat(starts)[order]
        self.targets = torch.as_tensor(pixels.targets, device=self.spectra.device)

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """The patches and targets of the pixels with these numbers."""
        return gather(self.spectra, self.starts.index_select(0, samples)), self.targets.index_select(0, samples)

    def turned(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """Likewise, but each patch in a random one of its eight flips and quarter turns. Only indices are turned."""
        starts = self.starts.index_select(0, samples)
        places = starts[..., None] + torch.arange(starts.shape[1], device=starts.device)
        coins = torch.rand(3, len(samples), 1, 1, device=starts.device) < 0.5
        for coin, mirror in zip(coins, (lambda x: x.flip(1), lambda x: x.flip(2), lambda x: x.mT), strict=True):
            places = mirror(places).where(coin, places)
        return F.embedding(places, self.spectra), self.targets.index_select(0, samples)

    def centres(self, samples: Tensor) -> Tensor:
        """The pixels' own spectra."""
        margin = self.starts.shape[1] // 2
        return self.spectra[self.starts[samples, margin] + margin]


class WindowBank(PatchBank):
    """For unpadded networks: where the pixels lie close together, also the one window that holds them all."""

    def __init__(self, cube: Cube, pixels: Pixels, tiler: Tiler) -> None:
        super().__init__(cube, pixels, tiler)
        places = pixels.table[:2]
        corner, ends = places.min(1), places.max(1) + 1
        self.patch_area, self.area = (2 * tiler.margin + 1) ** 2, int((ends - corner + 2 * tiler.margin).prod())
        if self._window_pays(len(pixels)):
            self.window, inside = tiler.read(cube, *map(slice, corner.tolist(), ends.tolist()))
            numbers = np.ravel_multi_index(tuple(places - corner[:, None]), inside.shape)
            self.places = torch.as_tensor(numbers, device=inside.device)

    def _window_pays(self, count: int) -> bool:
        return self.area <= min(count * self.patch_area // 2, WINDOW_PIXELS)  # a patch shrinks with each layer

    def through(self, network: Callable[[Tensor], Tensor], samples: Tensor) -> Tensor:
        """The outputs (n, width) for these pixels, of a network that takes the margin off a batch of images."""
        if self._window_pays(len(samples)):
            return network(self.window[None]).flatten(0, 2).index_select(0, self.places.index_select(0, samples))
        batches = samples.split(max(PATCH_PIXELS // self.patch_area, 1))
        return torch.cat([network(self[some][0]).flatten(1) for some in batches])
