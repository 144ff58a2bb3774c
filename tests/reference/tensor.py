"""The HMD paper's equations as written, big tensors and all."""

import torch
from torch import nn


def tucker(tensor, matrices):
    """[[tensor; matrices]] on (batch, n1, n2, n3), with `matrices` as {mode: (new size, old size)}."""
    for mode, matrix in matrices.items():
        tensor = torch.tensordot(tensor, matrix, ([mode], [1])).movedim(-1, mode)
    return tensor


def hmd_components(h, u1, u2, u3, level=2):
    n1, n2, n3 = h.shape[1:]
    h0 = tucker(h, {1: u1.T, 2: u2.T, 3: u3.T}) / (n1 * n2 * n3)  # Eq. 10
    if level == 0:
        return [h0]
    h1 = tucker(h, {2: u2.T, 3: u3.T}) / (n2 * n3) - tucker(h0, {1: u1})  # Eq. 11
    h2 = tucker(h, {1: u1.T, 3: u3.T}) / (n1 * n3) - tucker(h0, {2: u2})
    h3 = tucker(h, {1: u1.T, 2: u2.T}) / (n1 * n2) - tucker(h0, {3: u3})
    if level == 1:
        return [h0, h1, h2, h3]
    # Eq. 12
    h12 = tucker(h, {3: u3.T}) / n3 - tucker(h0, {1: u1, 2: u2}) - tucker(h1, {2: u2}) - tucker(h2, {1: u1})
    h13 = tucker(h, {2: u2.T}) / n2 - tucker(h0, {1: u1, 3: u3}) - tucker(h1, {3: u3}) - tucker(h3, {1: u1})
    h23 = tucker(h, {1: u1.T}) / n1 - tucker(h0, {2: u2, 3: u3}) - tucker(h2, {3: u3}) - tucker(h3, {2: u2})
    return [h0, h1, h2, h3, h12, h13, h23]


def hmd_features(h, u1, u2, u3, level=2):
    return torch.cat([part.mean((1, 2)) for part in hmd_components(h, u1, u2, u3, level)], 1)  # Eqs. 14-17


def ortho_penalty(*supports):
    return sum((u.T @ u - len(u) * torch.eye(u.shape[1]).to(u)).square().sum() for u in supports)  # Eq. 18


def cp_features(h, a, b, c):
    return torch.einsum("nijk,kr,ir,jr->nr", h, c, a, b) / h[0].numel()  # Eq. 3


def tt_features(h, g1, g2, g3):
    first = torch.einsum("nijk,ia->najk", h, g1)  # Eq. 4
    return torch.einsum("nbk,bkc->nc", torch.einsum("najk,ajb->nbk", first, g2), g3)


def batch_norm(norm, values):
    statistics = norm.running_mean, norm.running_var
    return nn.functional.batch_norm(values, *statistics, norm.weight, norm.bias, norm.training, norm.momentum)


class LiteralNet(nn.Module):
    """One of the paper's networks, on the weights of the zoo's `model`."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, patches):
        model, weights = self.model, list(self.model.extractor.parameters())
        patches = batch_norm(model.norm, patches.flatten(0, 2)).view_as(patches)
        if hasattr(model, "level"):
            features = hmd_features(patches, *weights, model.level)
        elif model.name in ("cp", "tt"):
            features = {"cp": cp_features, "tt": tt_features}[model.name](patches, *weights)
        elif model.name == "cnn2d":
            features = model.extractor(patches.permute(0, 3, 1, 2)).mean((2, 3))
        elif model.name == "cnn3d":
            volumes = patches[:, None]
            for conv, norm in (model.extractor[:2], model.extractor[3:5]):
                volumes = batch_norm(norm, nn.functional.conv3d(volumes, conv.weight, conv.bias)).relu()
            features = volumes.mean((2, 3, 4))
        else:
            features = patches.mean((1, 2))
        return model.head(features)

    def loss(self, patches, targets):
        model, weights = self.model, list(self.model.extractor.parameters())
        loss = nn.functional.cross_entropy(self(patches), targets)
        if hasattr(model, "level"):
            return loss + model.penalty * ortho_penalty(*weights)
        if model.name in ("cp", "tt"):
            return loss + model.penalty * sum(weight.square().sum() / len(weight) for weight in weights)
        return loss
