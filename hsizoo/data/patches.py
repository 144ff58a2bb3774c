"""Patches gathered on demand from one copy of the scene."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hsizoo.data.cube import Cube
from hsizoo.data.pixels import Pixels
from hsizoo.data.tiles import Tiler
from hsizoo.errors import InputError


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
