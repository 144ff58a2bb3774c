"""MDHANet as its equations read: 3-D convolutions, stock layers, autograd through everything."""

import math

import torch
import torch.nn.functional as F
from torch import nn


def gradients(x):
    """Magnitude and turn of each channel (Eqs. 13-14)."""
    sobel = x.new_tensor([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    channels = x.shape[1]
    gx, gy = (F.conv2d(x, k.expand(channels, 1, 3, 3), padding=1, groups=channels) for k in (sobel, sobel.T))
    return torch.sqrt(gx**2 + gy**2 + 1e-6), (torch.atan2(gy.detach(), gx.detach()) + math.pi) / (2 * math.pi)


def windows(x, size, fill):
    """(N, C, H, W) to (N, C, windows down, windows across, size^2)."""
    x = F.pad(x, (0, -x.shape[3] % size, 0, -x.shape[2] % size), value=fill)
    return x.unfold(2, size, size).unfold(3, size, size).flatten(4)


def gather(x, index):
    return x.flatten(2).gather(2, index[:, None].expand(-1, x.shape[1], -1))


def sort_windows(x, size):
    """Sort_patch(x) and the windows' histograms (Eqs. 15-16)."""
    images, _, rows, cols = x.shape
    magnitude, turn = gradients(x)
    sector = (9 * turn).floor() % 9
    score = (magnitude * (sector + 1)).sum(1, keepdim=True)
    pixel = windows(torch.arange(rows * cols, device=x.device).view(1, 1, rows, cols), size, rows * cols)
    ranked = pixel.expand(images, -1, -1, -1, -1).gather(4, windows(score, size, math.inf).argsort(stable=True))
    # Padding sorts last, and goes to a spare position.
    order = ranked.new_empty(images, rows * cols + 1)
    order[:, pixel.sort().values.flatten()] = ranked.flatten(1)
    votes = x.new_zeros(images, 9, rows, cols).scatter_add(1, sector.long(), magnitude)
    return gather(x, order[:, :-1]).view_as(x), windows(votes, size, 0).sum(4)


def global_order(x):
    """Eqs. 19-20."""
    magnitude, turn = gradients(x.detach())
    return (magnitude * turn).sum(1).flatten(1).argsort(descending=True, stable=True)


class DHOGSA(nn.Module):
    def __init__(self, channels, window, heads=4, groups=4):
        super().__init__()
        self.window, self.heads, self.groups = window, heads, groups
        self.prior = nn.Conv2d(9, channels // 2, 1, bias=False)
        self.pointwise = nn.Conv2d(channels, 5 * channels, 1, bias=False)
        self.depthwise = nn.Conv2d(5 * channels, 5 * channels, 3, padding=1, groups=5 * channels, bias=False)
        self.project = nn.Conv2d(channels, channels, 1, bias=False)

    def attend(self, q, k, v, interleaved):
        """Eq. 24 or 25 on sorted (N, C, L) sequences."""
        images, channels, length = q.shape

        def grouped(x):
            x = F.pad(x, (0, -length % self.groups))
            return x.unflatten(-1, (-1, self.groups)).mT if interleaved else x.unflatten(-1, (self.groups, -1))

        padding = grouped(q.new_ones(length)) == 0
        q, k, v = (grouped(x).unflatten(1, (self.heads, -1)).permute(0, 1, 3, 4, 2) for x in (q, k, v))
        logits = q @ k.mT / math.sqrt(channels // self.heads)
        mixed = logits.masked_fill(padding[:, None], torch.finfo(q.dtype).min).softmax(-1) @ v
        mixed = mixed.permute(0, 1, 4, 2, 3)
        return (mixed.mT if interleaved else mixed).reshape(images, channels, -1)[..., :length]

    def forward(self, x):
        first, second = x.chunk(2, dim=1)
        first, histograms = sort_windows(first, self.window)
        prior = self.prior(histograms / histograms.sum(1, keepdim=True))
        first = first + F.interpolate(prior, x.shape[2:], mode="bilinear")
        parts = self.depthwise(self.pointwise(torch.cat([first, second], dim=1))).chunk(5, dim=1)
        order = global_order(parts[0])
        v, q1, k1, q2, k2 = (gather(part, order) for part in parts)
        fused = self.attend(q1, k1, v, interleaved=False) * self.attend(q2, k2, v, interleaved=True)
        return self.project(gather(fused, order.argsort()).view_as(x))


def block(channels, out_channels, kernel, preactivation, **options):
    options.setdefault("padding", tuple(size // 2 for size in kernel))
    conv = nn.Conv3d(channels, out_channels, kernel, **options)
    if preactivation:
        return nn.Sequential(nn.BatchNorm3d(channels), nn.ReLU(inplace=True), conv)
    return nn.Sequential(conv, nn.BatchNorm3d(out_channels), nn.ReLU(inplace=True))


class Branch(nn.Module):
    def __init__(self, n, dense, preactivation):
        super().__init__()
        self.dense = dense
        widths = [(64, 32), (96, 32), (128, 32)] if dense else [(64, 32), (32, 32), (32, 160)]
        self.layers = nn.ModuleList(
            nn.Sequential(block(a, 32, (1, n, n), preactivation), block(32, b, (n, 1, 1), preactivation))
            for a, b in widths
        )
        self.spectral = nn.Conv3d(1, 1, (n, 1, 1), padding=(n // 2, 0, 0))
        self.spatial = nn.Conv3d(160, 160, (1, n, n), padding=(0, n // 2, n // 2))
        self.channel = nn.Sequential(nn.Linear(160, 20, bias=False), nn.Linear(20, 160, bias=False))

    def forward(self, u):
        for layer in self.layers:
            u = torch.cat([u, layer(u)], dim=1) if self.dense else layer(u)
        spectral = self.spectral(u.mean((1, 3, 4), keepdim=True)).sigmoid()
        spatial = self.spatial(u.mean(2, keepdim=True)).sigmoid()
        channel = self.channel(u.mean((2, 3, 4))).sigmoid()[..., None, None, None]
        return u * (spectral * spatial * channel)


class MDHANet(nn.Module):
    """(N, bands, S, S) principal components to class scores."""

    def __init__(self, bands, classes, window=5, dense=True, attention=True, preactivation=False):
        super().__init__()
        self.stem = block(1, 64, (3, 3, 3), preactivation, stride=(2, 1, 1))
        self.branches = nn.ModuleList(Branch(n, dense, preactivation) for n in (3, 5, 7))
        self.attention = DHOGSA(160, window) if attention else None
        self.collapse = block(160, 256, (math.ceil(bands / 2), 1, 1), True, padding=0)
        self.reduce = block(1, 64, (256, 1, 1), True, padding=0)
        self.finish = block(64, 64, (1, 3, 3), True)
        self.classifier = nn.Linear(64, classes)

    def forward(self, patches):
        shallow = self.stem(patches[:, None])
        x = self.branches[0](shallow) + self.branches[1](shallow) + self.branches[2](shallow)
        if self.attention:
            slices = x.transpose(1, 2).flatten(0, 1)
            x = x + self.attention(slices).unflatten(0, (len(x), -1)).transpose(1, 2)
        x = self.reduce(self.collapse(x).transpose(1, 2))
        return self.classifier(self.finish(F.max_pool3d(x, (1, 7, 7))).mean((2, 3, 4)))


def copy_weights(source, target):
    """Both forms list the same tensors in the same order, in 2-D or 3-D shapes."""
    with torch.no_grad():
        for given, taken in zip(source.state_dict().values(), target.state_dict().values(), strict=True):
            taken.copy_(given.reshape(taken.shape))


def saved_bytes(model, forward, *inputs):
    """The activations that `forward` keeps for backward, each storage counted once."""
    storages = {}

    def keep(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda packed: packed):
        forward(*inputs)
    weights = {weight.untyped_storage().data_ptr() for weight in model.parameters()}
    return sum(storage.nbytes() for address, storage in storages.items() if address not in weights)
