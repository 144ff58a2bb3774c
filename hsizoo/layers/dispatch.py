"""When a layer may take a path that is tuned for the CPU's own kernels."""

import torch
from torch import Tensor


def plain_cpu(values: Tensor) -> bool:
    """On a CPU, outside autocast, and not being compiled or exported."""
    return values.is_cpu and not torch.is_autocast_enabled("cpu") and not torch.compiler.is_compiling()
