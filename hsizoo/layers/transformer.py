"""The small vision transformer that SpectralFormer, CACFTNet and SSFTT have in common.

Sequences are (tokens, n, width). With the tokens first, mixing them is one matrix product for the batch.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WIDTH, HIDDEN, DROPOUT = 64, 8, 0.1


class Sequencer(nn.Module):
    """Prepends a class token and adds learned positions. They start with the given standard deviations."""

    def __init__(
        self,
        tokens: int,
        width: int = WIDTH,
        dropout: float = DROPOUT,
        token_std: float = 1.0,
        position_std: float = 1.0,
    ) -> None:
        super().__init__()
        self.token = nn.Parameter(torch.randn(width) * token_std)
        self.positions = nn.Parameter(torch.randn(tokens + 1, width) * position_std)
        self.dropout = nn.Dropout(dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        first = self.token.to(tokens.dtype).expand(1, tokens.shape[1], -1)
        return self.dropout(torch.cat([first, tokens]) + self.positions[:, None].to(tokens.dtype))


class EncoderLayer(nn.Module):
    """x + attention(LN(x)), then x + MLP(LN(x)). `scale` multiplies the logits in place of 1 / sqrt(head width)."""

    def __init__(self, heads: int = 4, qkv_bias: bool = False, scale: float | None = None) -> None:
        super().__init__()
        self.heads, self.scale = heads, scale or (WIDTH // heads) ** -0.5
        self.norm = nn.LayerNorm(WIDTH)
        self.query = nn.Linear(WIDTH, WIDTH, bias=qkv_bias)
        self.key = nn.Linear(WIDTH, WIDTH, bias=qkv_bias)
        self.value = nn.Linear(WIDTH, WIDTH, bias=qkv_bias)
        self.output = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Dropout(DROPOUT))
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, HIDDEN),
            nn.GELU(),
            nn.Dropout(DROPOUT),
            nn.Linear(HIDDEN, WIDTH),
            nn.Dropout(DROPOUT),
        )

    def forward(self, tokens: Tensor, read: int | None = None) -> Tensor:
        """The outputs of the first `read` tokens, or of all."""
        normed = self.norm(tokens)
        parts = self.query(normed[:read]), self.key(normed), self.value(normed)
        query, key, value = (part.unflatten(2, (self.heads, -1)).permute(1, 2, 0, 3) for part in parts)
        attended = attend(query, key, value, self.scale)
        tokens = tokens[:read] + self.output(attended.permute(2, 0, 1, 3).flatten(2))
        return tokens + self.mlp(tokens)


class Fusion(nn.Conv2d):
    """Cross-layer fusion: a valid 1 x `inputs` convolution of stacked sequences, whose channels are the tokens."""

    bias: Tensor

    def __init__(self, tokens: int, inputs: int) -> None:
        super().__init__(tokens, tokens, (1, inputs))

    def forward(self, sequences: list[Tensor], read: int | None = None) -> Tensor:  # type: ignore[override]
        """The first `read` fused tokens, or all."""
        fused = self.bias[:read, None]
        for weight, tokens in zip(self.weight[:read, :, 0].unbind(2), sequences, strict=True):
            fused = torch.addmm(fused, weight.contiguous(), tokens.flatten(1))
        return fused.unflatten(1, sequences[0].shape[1:])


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
