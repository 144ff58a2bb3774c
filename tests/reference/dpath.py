"""D-Path-AE as one would first write it: a layer for each path, and a stock Lightning loop."""

import torch
import torch.nn.functional as F
from torch import nn


class LiteralDPath(nn.Module):
    def __init__(self, bands, size):
        super().__init__()
        self.paths = nn.ModuleList(nn.Linear(bands, size) for _ in range(2))
        self.code_norm, self.decoder, self.output_norm = (
            nn.BatchNorm1d(size),
            nn.Linear(size, bands),
            nn.BatchNorm1d(bands),
        )

    @classmethod
    def like(cls, model):
        """With the weights of an untrained `DPathAE`."""
        literal = cls(model.preprocess.bands, model.code_size).to(model.dtype)
        first = model.encoder[0].first[0]
        for path, weight, bias in zip(literal.paths, first.weight.chunk(2), first.bias.chunk(2), strict=True):
            path.load_state_dict({"weight": weight, "bias": bias})
        literal.decoder.load_state_dict(model.decoder[0].state_dict())
        literal.output_norm.load_state_dict(model.decoder[-1].state_dict())
        return literal

    def encode(self, spectra):
        return self.code_norm(torch.relu(self.paths[0](spectra)) + torch.relu(self.paths[1](spectra)))

    def loss(self, spectra):
        return F.mse_loss(self.output_norm(torch.relu(self.decoder(self.encode(spectra)))), spectra)
