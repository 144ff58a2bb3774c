"""Averaging over neighbours that look alike, which smooths within a field and stops at its edge."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

EMBEDDING = 8  # the leading channels, by which neighbours are compared
TOLERANCE = 55.0  # the squared distance, in units of the noise, that costs a neighbour a factor of e
FURTHEST = 50.0  # beyond it an edge would give subnormal weights, which are a hundred times slower
CENTRE = 4  # of the nine taps
# For the general form of the weights:
GUIDES = 30  # the leading channels that E may mix
FOCUS = 4.0  # the extra weight of the gains' mean
MIXING = 0.3  # the weight of `mixing` in E


class Spread(nn.Module):
    """Images (n, rows, cols, channels) to (n, rows - 2 radius, cols - 2 radius, channels), with no padding.

    Each step replaces a pixel p by a mean of the 3 x 3 pixels q at one of the `dilations`, with the weights
    softmax over q of -|x[q] - x[p]|^2 / TOLERANCE. Here x is the first EMBEDDING channels of the guide, which no step
    changes, so that edges stay as sharp as they were.

    The code has the general form b [q = p] - |g * E (x[q] - x[p])|^2, with a matrix E, and gains g and a bias b for
    each step. No fit changes these, but early checkpoints hold learnt ones.
    """

    mixing: Tensor
    log_gains: Tensor
    centre_bias: Tensor

    def __init__(self, channels: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.dilations, self.guides = tuple(dilations), min(channels, GUIDES)
        # At 0, E picks the first channels, every gain is 1 and there is no bias.
        self.register_buffer("mixing", torch.zeros(self.guides, EMBEDDING))
        self.register_buffer("log_gains", torch.zeros(len(self.dilations), EMBEDDING))
        self.register_buffer("centre_bias", torch.zeros(len(self.dilations)))

    def embedding(self) -> Tensor:
        """E's transpose: (guides, EMBEDDING)."""
        start = torch.eye(self.guides, EMBEDDING, device=self.mixing.device, dtype=self.mixing.dtype)
        return start.add(self.mixing, alpha=MIXING) * TOLERANCE**-0.5

    def gains(self) -> Tensor:
        """Each step's g: (steps, EMBEDDING)."""
        return (self.log_gains + FOCUS * self.log_gains.mean()).exp()

    def biases(self) -> Tensor:
        """Each step's b [q = p]: (steps, 9)."""
        return 3 * self.centre_bias[:, None] * (torch.arange(9, device=self.centre_bias.device) == CENTRE)

    def forward(self, images: Tensor, guide: Tensor | None = None, steps: int | None = None) -> Tensor:
        """The images are their own guide, unless another of their size is given. `steps` takes only the first few."""
        guide = images if guide is None else guide
        embedded = (self.embedding().T @ guide[..., : self.guides].flatten(0, 2).T).unflatten(1, guide.shape[:3])
        dilations = self.dilations[:steps]
        for dilation, weights in zip(dilations, self.weights(embedded, dilations), strict=True):
            images = self.mean(images, weights, dilation)
        return images

    def weights(self, embedded: Tensor, dilations: Sequence[int]) -> Iterator[Tensor]:
        """Each step's weights (9, n, its rows, its cols), from the guide's embedding (EMBEDDING, n, rows, cols)."""
        gains, biases = self.gains()[..., None, None, None], self.biases()[..., None, None, None]
        for step, dilation in enumerate(dilations):
            yield (biases[step] - distances(embedded * gains[step], dilation)).softmax(0)
            embedded = embedded[..., dilation:-dilation, dilation:-dilation]

    def mean(self, images: Tensor, weights: Tensor, dilation: int) -> Tensor:
        """The sum of the images' taps under weights (9, n, fewer rows, fewer cols)."""
        (tap, weight), *others = zip(_taps(images, dilation, 1), weights[..., None], strict=True)
        mean = tap * weight
        for tap, weight in others:
            mean.addcmul_(tap, weight)
        return mean


def distances(embedded: Tensor, dilation: int) -> Tensor:
    """Each tap's squared distance from the centre, (9, n, fewer rows, fewer cols)."""
    around = _taps(embedded, dilation, 2)
    return torch.stack([(tap - around[CENTRE]).square_().sum(0) for tap in around]).clamp_(max=FURTHEST)


def _taps(images: Tensor, dilation: int, axis: int) -> list[Tensor]:
    """The nine shifted views of images whose rows and columns are `axis` and the next."""
    rows, cols = (size - 2 * dilation for size in images.shape[axis : axis + 2])
    shifts = range(0, 3 * dilation, dilation)
    return [images.narrow(axis, down, rows).narrow(axis + 1, across, cols) for down in shifts for across in shifts]
