"""MDHANet's multi-scale dense feature extractor (Eqs. 1-11), which it takes from MSDAN. See models/mdhanet.py.

A volume is (N, C, D, H, W): patches, channels, spectral slices, rows and columns. It is stored with the channels last,
so `channels_last` and `channels_first` only change how it is viewed. Every kernel here is flat along the spectrum or
in space, so each 3-D convolution runs as a 2-D one on a view: see `spatial` and `spectral`.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.layers.convolutions import SameConv

STEM, GROWTH, LAYERS = 64, 32, 3  # the stem's channels, those that each layer adds, and a dense unit's layers
WIDTH = STEM + LAYERS * GROWTH  # 160


def channels_last(maps: Tensor) -> Tensor:
    """(N, C, ...) -> (N, ..., C)"""
    return maps.movedim(1, -1)


def channels_first(maps: Tensor) -> Tensor:
    """(N, ..., C) -> (N, C, ...)"""
    return maps.movedim(-1, 1)


def spatial(module: nn.Module, volume: Tensor) -> Tensor:
    """Apply a 2-D module to each spectral slice, as the paper's 1 x n x n kernels do."""
    slices = channels_first(channels_last(volume).flatten(0, 1))  # (N D, C, H, W)
    return channels_first(channels_last(module(slices)).unflatten(0, (-1, volume.shape[2])))


def spectral(module: nn.Module, volume: Tensor) -> Tensor:
    """Apply a 2-D module whose kernels are (n, 1) along each pixel's spectrum, as the paper's n x 1 x 1 kernels do."""
    spectra = channels_first(channels_last(volume).flatten(2, 3))  # (N, C, D, H W)
    return channels_first(channels_last(module(spectra)).unflatten(2, volume.shape[3:]))


def norm_relu(channels: int) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(inplace=True))


class ConvNormReLU(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.norm = nn.BatchNorm2d(conv.out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x)).relu_()


class _Layer(nn.Module):
    """Eq. 2: a 1 x n x n convolution `across` space, then an n x 1 x 1 one `along` the spectrum.

    Each has its batch norm and ReLU. Pre-activation moves the last of those to the front.
    """

    def __init__(self, channels: int, out_channels: int, size: int, preactivation: bool) -> None:
        super().__init__()
        across = ConvNormReLU(SameConv(channels, GROWTH, size))
        along = nn.Conv2d(GROWTH, out_channels, (size, 1), padding=(size // 2, 0))
        self.across = nn.Sequential(norm_relu(channels), across) if preactivation else across
        self.along = along if preactivation else ConvNormReLU(along)

    def forward(self, volume: Tensor) -> Tensor:
        return spectral(self.along, spatial(self.across, volume))


class _DenseUnit(nn.Module):
    """Eqs. 2-5: each layer reads the outputs of all before it. (N, 64, D, H, W) -> (N, 160, D, H, W)"""

    def __init__(self, size: int, preactivation: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_Layer(c, GROWTH, size, preactivation) for c in range(STEM, WIDTH, GROWTH))

    def forward(self, volume: Tensor) -> Tensor:
        for layer in self.layers:
            volume = torch.cat([volume, layer(volume)], dim=1)  # 96, 128 and then 160 channels
        return volume


def _plain_unit(size: int, preactivation: bool) -> nn.Sequential:
    """The ablation's stand-in for a dense unit: a chain with the same input and output."""
    widths = ((STEM, GROWTH), (GROWTH, GROWTH), (GROWTH, WIDTH))
    return nn.Sequential(*(_Layer(*pair, size, preactivation) for pair in widths))


class Gates(nn.Module):
    """Scale a volume by its spectral, spatial and channel attention (Eqs. 6-10), with kernels of odd `size`."""

    def __init__(self, channels: int, size: int, reduction: int = 8) -> None:
        super().__init__()
        if size % 2 == 0 or channels < reduction:
            raise ValueError(f"Gates needs an odd size and {reduction} channels or more, not {size} and {channels}")
        self.spectral = nn.Conv1d(1, 1, size, padding=size // 2)
        self.spatial = SameConv(channels, channels, size)
        self.channel = nn.Sequential(
            nn.Linear(channels, channels // reduction, bias=False),
            nn.Linear(channels // reduction, channels, bias=False),
        )

    def forward(self, volume: Tensor) -> Tensor:
        voxels = channels_last(volume)  # (N, D, H, W, C)
        depth, channels = voxels.shape[1], voxels.shape[4]
        # These means start as sums, because a CPU's bfloat16 mean first copies the whole volume to float32.
        plane = voxels.sum(1) / depth  # (N, H, W, C)
        spectrum = voxels.sum(4).mean((2, 3))[:, None] / channels  # (N, 1, D)
        by_band = self.spectral(spectrum).sigmoid()  # Eq. 6: (N, 1, D)
        by_pixel = channels_last(self.spatial(channels_first(plane))).sigmoid()  # Eq. 7: (N, H, W, C)
        by_channel = self.channel(plane.mean((1, 2), keepdim=True)).sigmoid()  # Eq. 8: (N, 1, 1, C)
        gated = voxels * (by_pixel * by_channel)[:, None] * by_band[:, 0, :, None, None, None]  # Eqs. 9-10
        return channels_first(gated)


class MDFE(nn.Module):
    """(N, bands, H, W) patches to (N, 160, ceil(bands / 2), H, W) features: three gated branches, summed.

    `dense=False` makes each branch a plain chain, as in the paper's ablation. `preactivation=True` puts batch
    norm and ReLU before each convolution, as MSDAN does, and not after it.
    """

    def __init__(self, dense: bool = True, preactivation: bool = False) -> None:
        super().__init__()
        stem = nn.Conv2d(3, STEM, 3, padding=1)
        self.entry = norm_relu(1) if preactivation else nn.Identity()
        self.stem = stem if preactivation else ConvNormReLU(stem)
        unit = _DenseUnit if dense else _plain_unit
        self.branches = nn.ModuleList(nn.Sequential(unit(n, preactivation), Gates(WIDTH, n)) for n in (3, 5, 7))

    def forward(self, patches: Tensor) -> Tensor:
        bands = self.entry(patches.flatten(2)[:, None]).reshape(patches.shape)  # (N, bands, H, W)
        # Eq. 1's 3 x 3 x 3 stem, with spectral stride 2, reads three neighbouring bands as its channels.
        triples = F.pad(bands, (0, 0, 0, 0, 1, 1)).unfold(1, 3, 2).contiguous()  # (N, D, H, W, 3)
        shallow = spatial(self.stem, channels_first(triples))  # (N, 64, D, H, W)
        small, medium, large = (branch(shallow) for branch in self.branches)  # Eqs. 2-10: (N, 160, D, H, W) each
        return small + medium + large  # Eq. 11
