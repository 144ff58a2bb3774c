"""ONNX forms of the operations in `hog_sort` that torch's exporter lacks, or gets wrong at the edges."""

import math
from collections.abc import Callable
from typing import Any

import torch
from onnxscript import opset20

op: Any = opset20  # its annotations cannot follow a type from one operation to the next
OPSET = opset20.version


def _stable_sort(values: Any, *, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """TopK puts the lower index first among equal values."""
    length = op.Gather(op.Shape(values), op.Constant(value_ints=[dim]))
    return op.TopK(values, length, axis=dim, largest=descending, sorted=True)


def _atan2(y: Any, x: Any) -> Any:
    """Pi where y is 0 and x is negative. The exporter's own gives -pi, which sorts at the other end."""
    zero, pi = (op.Constant(value_float=value) for value in (0.0, math.pi))
    slope = op.Div(y, x)
    angle = op.Atan(op.Where(op.IsNaN(slope), zero, slope))
    return op.Where(op.Less(x, zero), op.Add(angle, op.Where(op.Less(y, zero), op.Neg(pi), pi)), angle)


TRANSLATIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.ops.aten.sort.stable: _stable_sort,
    torch.ops.aten.atan2.default: _atan2,
}
