"""A cube cut into tiles, each preprocessed and surrounded by the margin that a model needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hsizoo.data.cube import Cube, windows
from hsizoo.data.pixels import stored_pixels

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
    preprocess: Callable[[np.ndarray], Tensor]  # must turn a pixel without data into a non-finite one
    margin: int
    border: Border = "zeros"  # what lies beyond the scene's edge, after preprocessing

    def tiles(self, cube: Cube, wanted: np.ndarray | None = None) -> Iterator[Tile]:
        for rows, cols in windows(cube, wanted):
            values, valid = self.read(cube, rows, cols)
            if wanted is not None:
                valid &= torch.as_tensor(wanted[rows, cols], device=valid.device)
            yield Tile(rows, cols, values, valid)

    def read(self, cube: Cube, rows: slice, cols: slice) -> tuple[Tensor, Tensor]:
        """A window's values with their margin, and which of its own pixels hold data."""
        margin = self.margin
        # A gap in the margin is filled from up to one margin further out, or tiles would show seams.
        for reach in sorted({margin, 2 * margin}):
            down, across = _grow(rows, reach, cube.grid.rows), _grow(cols, reach, cube.grid.cols)
            values = self.preprocess(cube.read(down, across))
            valid = values.sum(-1).isfinite()
            if valid.all():
                break
        else:
            values = _fill_gaps(values, valid, margin)

        inner = _grow(rows, margin, cube.grid.rows), _grow(cols, margin, cube.grid.cols)
        values = values[_within(inner[0], down), _within(inner[1], across)]
        padding = [
            (margin - (asked.start - held.start), margin - (held.stop - asked.stop))
            for asked, held in zip((rows, cols), inner, strict=True)
        ]
        return self._pad(values, padding), valid[_within(rows, down), _within(cols, across)]

    def read_some(self, cube: Cube, rows: slice, cols: slice, needed: np.ndarray) -> Tensor | None:
        """`read`'s values at the `needed` places of a window with its margin, row by row. None if any is a gap."""
        places, is_inside = [], np.ones(np.count_nonzero(needed), bool)
        for span, size, offsets in zip((rows, cols), cube.shape, needed.nonzero(), strict=False):
            line = np.arange(span.start - self.margin, span.stop + self.margin)
            is_inside &= ((line >= 0) & (line < size))[offsets]
            places.append(np.minimum(line % (2 * size), (-1 - line) % (2 * size))[offsets])  # mirrored at the edges
        values = self.preprocess(cube.decode(stored_pixels(cube, places[0], places[1], self.margin))[None])[0]
        if not values.sum(-1).isfinite().all():
            return None
        if self.border == "zeros":
            values[torch.as_tensor(~is_inside, device=values.device)] = 0
        return values

    def _pad(self, values: Tensor, padding: list[tuple[int, int]]) -> Tensor:
        if not np.any(padding):
            return values.contiguous()
        if self.border == "zeros":
            return F.pad(values, (0, 0, *padding[1], *padding[0]))
        mirrored = np.pad(np.arange(values.shape[:2].numel()).reshape(values.shape[:2]), padding, mode="symmetric")
        return F.embedding(torch.as_tensor(mirrored, device=values.device), values.flatten(0, 1))


def _grow(span: slice, by: int, size: int) -> slice:
    return slice(max(span.start - by, 0), min(span.stop + by, size))


def _within(inner: slice, outer: slice) -> slice:
    return slice(inner.start - outer.start, inner.stop - outer.start)


def _fill_gaps(values: Tensor, valid: Tensor, reach: int) -> Tensor:
    """Give each gap within `reach` of data the spectrum of a nearest valid pixel, and the others zeros.

    To a model, a neighbour that repeats the ground beside it is far less strange than a blank one.
    """
    numbers = torch.arange(valid.numel(), device=valid.device, dtype=torch.float32).view_as(valid)
    source = numbers.where(valid, -1)[None]
    for _ in range(reach):
        source = source.where(source >= 0, F.max_pool2d(source, 3, stride=1, padding=1))
    nearest = source[0].long()
    return values.flatten(0, 1)[nearest].masked_fill_(nearest[..., None] < 0, 0)
