"""Patches gathered on demand from one copy of their surroundings."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import Dataset

from hsizoo.data.cube import Cube
from hsizoo.data.pixels import Window, windows_at
from hsizoo.data.samples import Samples
from hsizoo.data.tiles import Tiler
from hsizoo.errors import InputError, check_range

PATCH_PIXELS = 2**18  # the most that `PatchDataset.apply` sends through a network at once as patches

MAX_PATCH = 127


def check_patch(patch: int, name: str = "model.patch") -> None:
    check_range(name, patch, at_least=1, at_most=MAX_PATCH, whole=True)
    if patch % 2 == 0:
        raise InputError(f"{name} must be odd, so that the patch has a centre pixel, not {patch}.")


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


def augment(patches: Tensor) -> Tensor:
    """Each patch in a random one of its eight flips and quarter turns."""
    places = torch.arange(patches[..., 0].numel(), device=patches.device).view(patches.shape[:3])
    coins = torch.rand(3, len(patches), 1, 1, device=patches.device) < 0.5
    for coin, mirror in zip(coins, (lambda x: x.flip(1), lambda x: x.flip(2), lambda x: x.mT), strict=True):
        places = mirror(places).where(coin, places)
    return F.embedding(places, patches.flatten(0, 2))


class PatchDataset(Dataset[tuple[Tensor, Tensor]]):
    """Each sample's preprocessed patch (side, side, channels) and its target, a position in the legend.

    An index may also be a tensor of numbers, which gives a whole batch. The samples' surroundings are read at the
    first use, and each pixel is held about once: on `device`, or else where the tiler's preprocessing lies.
    """

    def __init__(self, cubes: Sequence[Cube], samples: Samples, tiler: Tiler, device: str | None = None) -> None:
        self.cubes, self.samples, self.tiler, self.device = cubes, samples, tiler, device

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: Any) -> tuple[Tensor, Tensor]:
        spectra, starts, targets = self._held
        if not isinstance(index, Tensor) or not index.ndim:
            return gather(spectra, starts[index][None])[0], targets[index]
        index = index.to(starts.device)
        return gather(spectra, starts.index_select(0, index)), targets.index_select(0, index)

    def subset(self, which: Any) -> Self:
        return type(self)(self.cubes, self.samples[which], self.tiler, self.device)

    @property
    def targets(self) -> Tensor:
        return self._held[2]

    @property
    def held_on(self) -> torch.device | None:
        return self.targets.device if "_held" in vars(self) else None

    def centres(self) -> Tensor:
        """The samples' own preprocessed spectra, (samples, channels)."""
        spectra, starts, _ = self._held
        return spectra[starts[:, self.tiler.margin] + self.tiler.margin]

    def apply(self, network: Callable[[Tensor], Tensor]) -> Tensor:
        """The outputs (samples, width) of a network that takes the margin off images (n, rows, cols, channels).

        Samples that lie close together share one pass over their window.
        """
        side, outputs, numbers = 2 * self.tiler.margin + 1, [], []
        for window in windows_at(self.cubes, self.samples):
            rows, cols = (size + side - 1 for size in window.shape)
            if rows * cols <= len(window.numbers) * side**2 // 2:  # a patch shrinks with each layer, so it counts half
                image = network(self.tiler.read_around_samples(window)[None])[0]
                outputs.append(image[window.centres[:, 0], window.centres[:, 1]])
            else:
                spectra, starts = self._needed(window)
                batches = starts.split(max(PATCH_PIXELS // side**2, 1))
                outputs += (network(gather(spectra, batch)).flatten(1) for batch in batches)
            numbers.append(window.numbers)
        return torch.cat(outputs)[np.concatenate(numbers).argsort()]

    def load(self) -> Self:
        """Read the patches now, before a DataLoader's workers would each do so."""
        _ = self._held
        return self

    def release(self) -> None:
        """Free the memory. The patches are read again if they are needed."""
        vars(self).pop("_held", None)

    @cached_property
    def _held(self) -> tuple[Tensor, Tensor, Tensor]:
        """The pixels that some patch needs, `gather`'s starts for each sample, and the targets."""
        kept, starts, numbers, held = [], [], [], 0
        for window in windows_at(self.cubes, self.samples):
            spectra, own = self._needed(window)
            kept.append(spectra.to(self.device))
            starts.append(own.to(self.device) + held)
            numbers.append(window.numbers)
            held += len(spectra)
        spectra, order = torch.cat(kept), np.concatenate(numbers).argsort()
        return spectra, torch.cat(starts)[order], torch.as_tensor(self.samples.targets, device=spectra.device)

    def _needed(self, window: Window) -> tuple[Tensor, Tensor]:
        """The pixels of a window that some patch needs, and `gather`'s starts for its samples."""
        from scipy.ndimage import maximum_filter

        side = 2 * self.tiler.margin + 1
        needed = maximum_filter(np.pad(window.mask(), self.tiler.margin), side, mode="constant")
        spectra = self.tiler.read_needed(window, needed)
        # Dropping the pixels that no patch needs leaves each patch's rows unbroken.
        positions = torch.from_numpy(needed.cumsum() - 1)
        starts = row_starts(torch.from_numpy(window.centres), side, needed.shape[1])
        return spectra, positions[starts].to(spectra.device)
