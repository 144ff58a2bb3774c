"""The one place where a layer gets its faster form, and the test of when a formula may replace calling a layer."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

from hsizoo.engine.compat import has_hooks
from hsizoo.kernels.batch_norm import NarrowBatchNorm2d, NarrowLastAxisNorm
from hsizoo.kernels.convolutions import FoldedBandConv, FoldedVolumeConv, FourierConv
from hsizoo.kernels.mish import SigmoidMish
from hsizoo.kernels.spread import BaggedSpread

# Each is a subclass of the layer that it stands in for, and calls that layer's own code where it has nothing to gain.
DROP_INS: dict[type[nn.Module], type[nn.Module]] = {
    kernel.stands_in_for: kernel
    for kernel in (
        NarrowBatchNorm2d,
        NarrowLastAxisNorm,
        SigmoidMish,
        FoldedBandConv,
        FoldedVolumeConv,
        FourierConv,
        BaggedSpread,
    )
}


def use_drop_ins(network: nn.Module) -> None:
    """Only exact types are changed, so a subclass is left alone. A layer keeps its weights and its hooks."""
    for layer in network.modules():
        if type(layer) in DROP_INS:
            layer.__class__ = DROP_INS[type(layer)]


@contextmanager
def without_drop_ins(network: nn.Module) -> Iterator[None]:
    """For a while, each drop-in is the layer that it stands in for."""
    plain = {kernel: layer for layer, kernel in DROP_INS.items()}
    swapped = {layer: type(layer) for layer in network.modules() if type(layer) in plain}
    for layer, kernel in swapped.items():
        layer.__class__ = plain[kernel]
    try:
        yield
    finally:
        for layer, kernel in swapped.items():
            layer.__class__ = kernel


def untouched(layer: nn.Module, *kinds: type[nn.Module]) -> bool:
    """Whether the layer is exactly one of these `kinds`, or its drop-in kernel, and nothing watches its calls."""
    kind = getattr(layer, "stands_in_for", type(layer))
    return kind in kinds and "forward" not in vars(layer) and not has_hooks(layer)
