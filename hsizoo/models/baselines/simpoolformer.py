"""SimPoolFormer (Roy, Jamali et al., 2025): a stream of attention pooling beside a ResMLP stream.

https://doi.org/10.1016/j.rsase.2025.101478. The authors' code: https://github.com/aj1365/SimPoolFormer

Sequences are (tokens, n, width).
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hsizoo.data.patches import MAX_PATCH
from hsizoo.errors import InputError, check_choice, check_range
from hsizoo.kernels.drop_ins import untouched
from hsizoo.layers.preprocess import PCA
from hsizoo.layers.transformer import Sequencer
from hsizoo.models.patch import PatchMethod
from hsizoo.models.recipe import Recipe

WIDTH, EPSILON = 256, 1e-6


class PixelRangePCA(PCA):
    """Unwhitened components, then each pixel scaled so that its own smallest is 0 and its largest 1."""

    def __init__(self, bands: int, components: int) -> None:
        super().__init__(bands, components, whiten=False)

    def forward(self, spectra: Tensor) -> Tensor:
        scores = super().forward(spectra)
        low, high = scores.aminmax(dim=-1, keepdim=True)
        return (scores - low) / (high - low).clamp(min=torch.finfo(scores.dtype).tiny)


class PoolBlock(nn.Module):
    """Adds to every token one vector, pooled by the attention of the mean token, and then an MLP.

    The authors' notebook adds the vector of the batch's first patch to all; here each patch has its own.
    """

    def __init__(self) -> None:
        super().__init__()
        self.norm, self.value_norm = nn.LayerNorm(WIDTH, EPSILON), nn.LayerNorm(WIDTH, EPSILON)
        self.query, self.key = nn.Linear(WIDTH, WIDTH, bias=False), nn.Linear(WIDTH, WIDTH, bias=False)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH, EPSILON), nn.Linear(WIDTH, WIDTH // 2), nn.GELU(), nn.Linear(WIDTH // 2, WIDTH)
        )

    def forward(self, tokens: Tensor, read: int | None = None) -> Tensor:
        """The outputs of the first `read` tokens, or of all."""
        normed = self.norm(tokens)
        values = self.value_norm(normed)
        query = self.query(normed.mean(0))
        # q . (W y) = (q W) . y, so the one query is mapped in place of every key.
        products = values * (query @ self.key.weight) if untouched(self.key, nn.Linear) else self.key(values) * query
        weights = (products.sum(2, keepdim=True) / WIDTH**0.5).softmax(0)
        tokens = tokens[:read] + (weights * values).sum(0)
        return tokens + self.mlp(tokens)


class Affine(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scale, self.shift = nn.Parameter(torch.ones(WIDTH)), nn.Parameter(torch.zeros(WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.addcmul(self.shift, tokens, self.scale)


class AcrossTokens(nn.Linear):
    """A linear layer along the first axis."""

    def forward(self, tokens: Tensor) -> Tensor:
        with torch.autocast(tokens.device.type, enabled=False):  # too small a product to repay its casts
            return torch.addmm(self.bias[:, None], self.weight, tokens.flatten(1)).view_as(tokens)


class ResMLPBlock(nn.Module):
    """An affine map and a linear layer across the tokens, then an affine map and an MLP across the channels."""

    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.before, self.across, self.between = Affine(), AcrossTokens(tokens, tokens), Affine()
        self.hidden, self.output = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.gains = nn.Parameter(torch.full((2, WIDTH), 1e-4))

    def forward(self, tokens: Tensor, mean: bool = False) -> Tensor:
        """The output tokens, or just their `mean`."""
        across_gain, mlp_gain = self.gains
        tokens = self.before(tokens)
        tokens = self.between(torch.addcmul(tokens, self.across(tokens), across_gain))
        hidden = F.gelu(self.hidden(tokens))
        if mean:
            tokens, hidden = tokens.mean(0), hidden.mean(0)
        return torch.addcmul(tokens, self.output(hidden), mlp_gain)


class SimPoolFormer(PatchMethod):
    """`patch` may be even, as the authors' 8 is: it is then the next odd patch less its last row and column."""

    name = "simpoolformer"
    recipe = Recipe(epochs=100, batch_size=64, weight_decay=1e-6, mixed_precision=True)

    def __init__(
        self,
        bands: int,
        classes: int,
        patch: int = 8,
        token: int = 4,
        components: int = 15,
        whiten: bool = False,
        **recipe: Any,
    ) -> None:
        check_range("model.patch", patch, at_least=1, at_most=MAX_PATCH, whole=True)
        check_range("model.token", token, at_least=1, whole=True)
        check_range("simpoolformer's model.components", components, at_least=2, whole=True)
        check_choice("model.whiten", whiten, (True, False))
        if patch % token:
            raise InputError(f"model.patch must be a multiple of model.token, but they are {patch} and {token}.")
        super().__init__((PCA if whiten else PixelRangePCA)(bands, components), classes, patch | 1, **recipe)
        self.save_hyperparameters()
        self.side, self.token, tokens = patch, token, (patch // token) ** 2
        self.embeds = nn.ModuleList(nn.Linear(token**2 * components, WIDTH) for _ in range(2))
        self.sequencer = Sequencer(tokens, WIDTH, dropout=0.0)
        self.pools, self.norm = nn.ModuleList([PoolBlock(), PoolBlock()]), nn.LayerNorm(WIDTH, EPSILON)
        self.mlps = nn.ModuleList([ResMLPBlock(tokens), ResMLPBlock(tokens)])
        self.finish = nn.Sequential(Affine(), nn.Linear(WIDTH, WIDTH))
        self.head = nn.Linear(WIDTH, classes)
        for layer in (*self.pools.modules(), self.head):
            if isinstance(layer, nn.Linear):
                nn.init.trunc_normal_(layer.weight, std=0.02)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def features(self, patches: Tensor) -> Tensor:
        grid = patches[:, : self.side, : self.side].unflatten(2, (-1, self.token)).unflatten(1, (-1, self.token))
        cells = grid.permute(1, 3, 0, 2, 4, 5).flatten(3).flatten(0, 1)
        pooled, mixed = (embed(cells) for embed in self.embeds)
        pooled = self.pools[1](self.pools[0](self.sequencer(pooled)), read=1)[0]
        return self.norm(pooled) + self.finish(self.mlps[1](self.mlps[0](mixed), mean=True))
