"""`hog_sort` in vectorised PyTorch, for every device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

BINS = 9
EPSILON = 1e-6  # under the root, so that the magnitude has a derivative where the image is flat


def _padded(pixels: Tensor) -> Tensor:
    images, rows, cols, channels = pixels.shape
    padded = pixels.new_zeros(images, rows + 2, cols + 2, channels, dtype=_score_dtype(pixels))
    # Adding turns -0 into +0, which atan2 would place a whole turn apart.
    padded[:, 1:-1, 1:-1] += pixels
    return padded


def _sobel(padded: Tensor, along: int) -> Tensor:
    """Smooth, then subtract: unlike a convolution, this gives exactly zero where the map is flat."""
    across = 3 - along
    before, middle, after = (padded.narrow(across, i, padded.shape[across] - 2) for i in range(3))
    smooth = (before + after).add_(middle, alpha=2)
    size = padded.shape[along] - 2
    return smooth.narrow(along, 2, size) - smooth.narrow(along, 0, size)


def _gradients(x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """gx, gy, m and t, each (N, H, W, C)."""
    padded = _padded(x.permute(0, 2, 3, 1))
    gx, gy = _sobel(padded, 2), _sobel(padded, 1)
    magnitude = gx.square().addcmul_(gy, gy).add_(EPSILON).sqrt_()
    return gx, gy, magnitude, torch.atan2(gy, gx).div_(2 * math.pi).add_(0.5)


def _bins_(turn: Tensor) -> Tensor:
    # The threshold, on negated values, sends bin 9 to 0 several times faster than a remainder does.
    return torch.threshold_(turn.mul_(BINS).floor_().nan_to_num_(0).neg_(), -BINS, 0).neg_()


def _window_of_pixel(x: Tensor, window: int) -> Tensor:
    down, across = (torch.arange(size, device=x.device) // window for size in x.shape[2:])
    return (down[:, None] * math.ceil(x.shape[3] / window) + across).flatten()


def _score_dtype(x: Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32)


def empty_order(x: Tensor, window: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The op's outputs, unfilled. Here and below, window 0 stands for the global order."""
    images, _, rows, cols = x.shape
    grid = ((rows + window - 1) // window, (cols + window - 1) // window) if window else (0, 0)
    return (
        x.new_empty(images, rows, cols, dtype=_score_dtype(x)),
        x.new_empty(images, rows * cols, dtype=torch.int64),
        x.new_empty(images, rows * cols, dtype=torch.int64),
        x.new_empty(images, BINS, *grid, dtype=_score_dtype(x)),
    )


def forward(x: Tensor, window: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    scores, order, inverse, histograms = empty_order(x, window)
    _, _, magnitude, turn = _gradients(x)
    if window:
        bins = _bins_(turn)
        votes = scores.new_zeros(*scores.shape, BINS).scatter_add_(3, bins.long(), magnitude)
        histograms.copy_(F.avg_pool2d(votes.permute(0, 3, 1, 2), window, ceil_mode=True, divisor_override=1))
    torch.sum(magnitude.mul_(bins.add_(1) if window else turn), 3, out=scores)

    keys = (scores if window else -scores).flatten(1)
    ranked = keys.masked_fill(keys.isnan(), math.inf).argsort(stable=True)
    if window:
        # A second stable sort gathers each window's pixels, so that ragged windows need no padding.
        home = _window_of_pixel(x, window)
        order.index_copy_(1, home.argsort(stable=True), ranked.gather(1, home[ranked].argsort(stable=True)))
    else:
        order.copy_(ranked)
    inverse.scatter_(1, order, torch.arange(order.shape[1], device=x.device).expand_as(order))
    return scores, order, inverse, histograms


def backward(x: Tensor, grad: Tensor, window: int) -> Tensor:
    """The histograms' gradient with respect to x, as (N, H, W, C)."""
    gx, gy, magnitude, turn = _gradients(x)
    per_pixel = grad.flatten(2).mT.index_select(1, _window_of_pixel(x, window)).unflatten(1, x.shape[2:])
    # A zero-padded Sobel filter's adjoint is its negative.
    pull = per_pixel.neg().gather(3, _bins_(turn).long()).div_(magnitude)
    total = _sobel(_padded(gx.mul_(pull)), 2).add_(_sobel(_padded(gy.mul_(pull)), 1))
    return total.to(x.dtype).contiguous()
