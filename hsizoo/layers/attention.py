"""Attention's two products, in the form and the precision that suit them."""

import torch
import torch.nn.functional as F
from torch import Tensor


def attend(query: Tensor, key: Tensor, value: Tensor, scale: float, bias: Tensor | None = None) -> Tensor:
    """softmax(scale query key^T + bias) value, on (n, heads, tokens, width)."""
    if not (query.is_cpu and query.requires_grad and query.dtype == torch.bfloat16):
        return F.scaled_dot_product_attention(query, key, value, bias, scale=scale)
    # In bfloat16 the CPU's fused kernel takes several times as long as this to go backward.
    logits = (query * scale) @ key.mT
    return (logits if bias is None else logits + bias).softmax(-1) @ value


def precise_product(left: Tensor, right: Tensor) -> Tensor:
    """left @ right in at least float32: a ranking or an unscaled softmax does not survive bfloat16's 8 bits."""
    dtype = torch.promote_types(left.dtype, torch.float32)
    with torch.autocast(left.device.type, enabled=False):
        return left.to(dtype) @ right.to(dtype)
