"""A function over many rows, a batch at a time."""

from collections.abc import Callable

from torch import Tensor


def map_batches(compute: Callable[[Tensor], Tensor], items: Tensor, size: int) -> Tensor:
    """The results go straight into one tensor. Kept apart, each could pin a batch's freed memory on the heap."""
    first = compute(items[:size])
    if len(items) <= size:
        return first
    outputs = first.new_empty(len(items), *first.shape[1:])
    outputs[:size] = first
    for start in range(size, len(items), size):
        outputs[start : start + size] = compute(items[start : start + size])
    return outputs
