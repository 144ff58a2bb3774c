"""Faster forms of two kinds of convolution.

With very few channels: kernels for 1 to 8 channels leave most of a vector unit or a tensor core idle. So a few
neighbouring positions are folded into one, with that many times the channels, under a kernel that holds a shifted copy
for each.

With large kernels on small maps: as products of their Fourier transforms, MDFE's 7x7 kernels take about a tenth of the
multiplications. The transforms are real matrix products, which at these sizes beat an FFT and complex arithmetic.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from hsizoo.engine.compat import onednn_conv3d
from hsizoo.layers.convolutions import BandConv, SameConv, VolumeConv

CPU_FOLD, GPU_FOLD = 2, 8  # the bands that are folded into one

# Past these, the Fourier transforms cost more than they save.
LEAST_TAPS, LEAST_IMAGES, LARGEST_SIDE = 5, 8, 32
CHUNK_VALUES = 2**22  # of the input at once: a larger transform would be fresh pages from the system each time


class FoldedVolumeConv(VolumeConv):
    stands_in_for = VolumeConv
    bias: Tensor

    def forward(self, volumes: Tensor) -> Tensor:
        return folded_conv3d(volumes, self.weight, self.bias, CPU_FOLD if volumes.is_cpu else GPU_FOLD)


class FoldedBandConv(BandConv):
    stands_in_for = BandConv
    bias: Tensor

    def forward(self, images: Tensor) -> Tensor:
        if images.is_cpu:
            return folded_conv3d(images[..., None], self.weight.movedim(2, 4), self.bias, CPU_FOLD)
        return banded_conv2d(images, self.weight, self.bias)


def banded_conv2d(images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`BandConv` as a 2-D convolution with the bands as channels, whose many zeros cost a tensor core little."""
    bands, taps = images.shape[3], weight.shape[2]
    shifted = F.pad(weight[:, 0].movedim(1, 3), (bands - taps,) * 2).unfold(3, bands, 1).flip(3)
    kernel = shifted.movedim(3, 0)  # (output bands, outputs, 3, 3, bands)
    maps = F.conv2d(images.movedim(3, 1), kernel.flatten(0, 1).movedim(3, 1), bias.repeat(len(kernel)))
    return maps.movedim(1, 3).unflatten(3, (-1, len(bias)))


def folded_conv3d(volumes: Tensor, weight: Tensor, bias: Tensor, fold: int) -> Tensor:
    """The unpadded convolution of (n, rows, cols, bands, channels), `fold` bands at a time.

    `weight` is (outputs, channels, rows, cols, bands). In this layout folding moves no data.
    """
    bands, taps = volumes.shape[3], weight.shape[4]
    depth, span = bands - taps + 1, math.ceil((fold + taps - 1) / fold)
    if missing := (math.ceil(depth / fold) + span - 1) * fold - bands:
        volumes = F.pad(volumes, (0, 0, 0, missing))
    copies = F.pad(weight, (fold - 1, span * fold - taps)).unfold(4, span * fold, 1).movedim(4, 0).flip(0)
    # (output band in its fold, outputs, input band in its fold, channels, rows, cols, input fold)
    kernel = copies.unflatten(-1, (span, fold)).movedim(-1, 2)
    folded = volumes.unflatten(3, (-1, fold)).flatten(4).movedim(4, 1)
    maps = _conv3d(folded, kernel.flatten(2, 3).flatten(0, 1), bias.repeat(fold)).movedim(1, 4)
    maps = maps.reshape(*maps.shape[:3], -1, len(bias))
    return maps[:, :, :, :depth] if depth % fold else maps


def _conv3d(volumes: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """torch judges a lone volume's size without its last axis, and would give a strip of a scene to a slow kernel."""
    eager = not torch.compiler.is_compiling() and not torch.is_autocast_enabled("cpu")
    # The batch's size is asked last, or an export would fix it.
    if eager and volumes.is_cpu and volumes.dtype == torch.float32 and len(volumes) == 1:
        return onednn_conv3d(volumes, kernel, bias)
    return F.conv3d(volumes, kernel, bias)


class FourierConv(SameConv):
    """On a CPU in float32 this halves the time of MSDAN's step and map."""

    stands_in_for = SameConv
    bias: Tensor

    def forward(self, images: Tensor) -> Tensor:
        if images.is_cpu and not torch.is_autocast_enabled("cpu") and not torch.compiler.is_compiling():
            count, _, rows, cols = images.shape
            if self.kernel_size[0] >= LEAST_TAPS and count >= LEAST_IMAGES and rows == cols <= LARGEST_SIDE:
                return fourier_conv2d(images, self.weight, self.bias)
        return super().forward(images)


def fourier_conv2d(images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`F.conv2d` of square images, with `padding="same"`. The result has its channels last."""
    side, reach = images.shape[2], weight.shape[2] // 2
    period = side + reach  # on a circle, one run of zeros pads both ends
    down, across = _waves(period, torch.arange(side), images)
    taps_down, taps_across = _waves(period, torch.arange(-reach, reach + 1), images)
    kernel = [_transform(weight.transpose(0, 1), taps_down, taps_across[part::2].contiguous()) for part in (0, 1)]

    mirrored = (torch.arange(period // 2 + 1) * 2 % period > 0).repeat_interleave(2)  # these count twice
    back_down = (down * (1 + mirrored[:, None]) / period**2).T
    turned = torch.stack([-across[1::2], across[::2]], 1).flatten(0, 1)  # times i, for the kernel's imaginary part
    back_across, back_turned = (matrix.T.expand(period // 2 + 1, -1, -1) for matrix in (across, turned))

    def convolve(some: Tensor) -> Tensor:
        spectra = _transform(some, down, across).view(len(kernel[0]), -1, some.shape[1])
        real, imaginary = (spectra.bmm(part).view(period // 2 + 1, 2 * period, -1) for part in kernel)
        lines = back_across.bmm(real).baddbmm_(back_turned, imaginary)
        return (back_down @ lines.view(len(down), -1)).view(side, side, len(some), -1).movedim(2, 0)

    chunks = images.chunk(math.ceil(images.numel() / CHUNK_VALUES))
    return torch.cat([convolve(some) for some in chunks]).contiguous().add_(bias).movedim(3, 1)


def _waves(period: int, places: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
    """The DFT of values at `places`, as real matrices whose rows are (frequency, real or imaginary part).

    The first takes real values, to the lower half of the frequencies. The second takes real parts, then imaginary ones.
    """
    angles = torch.arange(period).outer(places).double() * (2 * math.pi / period)
    cos, sin = angles.cos().to(like), angles.sin().to(like)
    of_real, of_imaginary = torch.stack([cos, sin], 1), torch.stack([-sin, cos], 1)
    return of_real[: period // 2 + 1].flatten(0, 1), torch.cat([of_real, of_imaginary], 2).flatten(0, 1)


def _transform(images: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """(n, channels, side, side) -> (rows of `down` / 2 x rows of `across`, n, channels)"""
    lines = (down @ images.permute(2, 3, 0, 1).flatten(1)).view(len(down) // 2, across.shape[1], -1)
    return across.expand(len(lines), -1, -1).bmm(lines).view(-1, *images.shape[:2])
