"""A cube cut into tiles, each preprocessed and surrounded by the margin that a model needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hsizoo.data.cube import Cube
from hsizoo.data.pixels import Window, stored_pixels
from hsizoo.errors import InputError

Border = Literal["zeros", "mirror"]


@dataclass(frozen=True, eq=False)
class Tile:
    rows: slice
    cols: slice
    values: Tensor  # (rows + 2 margin, cols + 2 margin, channels), all finite
    wanted: Tensor  # (rows, cols): the pixels that were asked for and hold data

    def to_image(self, outputs: Tensor, fill: float) -> np.ndarray:
        """Outputs (n, ...) of the wanted pixels as an image (rows, cols, ...), with `fill` elsewhere."""
        image = outputs.new_full((*self.wanted.shape, *outputs.shape[1:]), fill)
        image[self.wanted] = outputs
        return image.cpu().numpy()


@dataclass(frozen=True)
class Tiler:
    """Reads windows as a model needs them: preprocessed, with a margin, and with gaps filled from their neighbours."""

    preprocess: Callable[[np.ndarray], Tensor]  # must turn a pixel without data into a non-finite one
    margin: int
    border: Border = "zeros"  # what lies beyond the scene's edge, after preprocessing

    def read(self, cube: Cube, rows: slice, cols: slice) -> Tile:
        """A whole window. All its pixels that hold data are wanted."""
        # A gap in the margin is filled from up to one margin further out, or tiles would show seams.
        for reach in sorted({self.margin, 2 * self.margin}):
            down, across = _grow(rows, reach, cube.grid.rows), _grow(cols, reach, cube.grid.cols)
            values = self.preprocess(cube.read(down, across))
            valid = values.sum(-1).isfinite()
            if valid.all():
                break
        else:
            values = _fill_gaps(values, valid, self.margin)
        source_rows, blank_rows = self._with_margin(rows, cube.grid.rows)
        source_cols, blank_cols = self._with_margin(cols, cube.grid.cols)
        places = (source_rows[:, None] - down.start) * valid.shape[1] + source_cols - across.start
        if not np.array_equal(places.ravel(), np.arange(valid.numel())):
            values = F.embedding(torch.as_tensor(places, device=values.device), values.flatten(0, 1))
            # By their numbers, since a mask would pass over the whole tile.
            values[np.flatnonzero(blank_rows)] = 0
            values[:, np.flatnonzero(blank_cols)] = 0
        return Tile(rows, cols, values.contiguous(), valid[_within(rows, down), _within(cols, across)])

    def read_needed(self, window: Window, needed: np.ndarray) -> Tensor:
        """The values (pixels, channels) that `read` gives at the `needed` places of a window with its margin.

        Only those pixels are read and preprocessed, unless one is a gap, which is filled from the pixels around it.
        """
        cube, (down, across) = window.cube, needed.nonzero()
        source_rows, blank_rows = self._with_margin(window.rows, cube.grid.rows)
        source_cols, blank_cols = self._with_margin(window.cols, cube.grid.cols)
        stored = stored_pixels(cube, source_rows[down], source_cols[across], self.margin)
        values = self.preprocess(cube.decode(stored)[None])[0]
        if not values.sum(-1).isfinite().all():
            return self.read_around_samples(window)[torch.from_numpy(needed)]
        values[np.flatnonzero(blank_rows[down] | blank_cols[across])] = 0
        return values

    def read_around_samples(self, window: Window) -> Tensor:
        """The values of a whole window with its margin. Its samples must hold data."""
        tile = self.read(window.cube, window.rows, window.cols)
        if not tile.wanted[window.centres[:, 0], window.centres[:, 1]].all():
            raise InputError("Some labelled pixels lack data in bands that the model uses.")
        return tile.values

    def _with_margin(self, span: slice, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The border rule. For each line of a span and its margin: the image's line to read, and whether to zero it.

        Lines beyond the edge are read as if the image were mirrored. With the default border they are then set to 0,
        which after standardising is each band's mean.
        """
        lines = np.arange(span.start - self.margin, span.stop + self.margin)
        mirrored = np.minimum(lines % (2 * size), (-1 - lines) % (2 * size))
        return mirrored, (mirrored != lines) & (self.border == "zeros")


def _grow(span: slice, by: int, size: int) -> slice:
    return slice(max(span.start - by, 0), min(span.stop + by, size))


def _within(inner: slice, outer: slice) -> slice:
    return slice(inner.start - outer.start, inner.stop - outer.start)


def _fill_gaps(values: Tensor, valid: Tensor, reach: int) -> Tensor:
    """Give each gap within `reach` of data the spectrum of a nearest valid pixel, and the others zeros.

    To a model, a neighbour that repeats the pixel beside it is far less strange than a blank one.
    """
    numbers = torch.arange(valid.numel(), device=valid.device, dtype=torch.float32).view_as(valid)
    source = numbers.where(valid, -1)[None]
    for _ in range(reach):
        source = source.where(source >= 0, F.max_pool2d(source, 3, stride=1, padding=1))
    nearest = source[0].long()
    return values.flatten(0, 1)[nearest].masked_fill_(nearest[..., None] < 0, 0)
