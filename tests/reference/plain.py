"""The plain way to train and predict: a per-item Dataset, a stock LightningModule, patch by patch."""

import numpy as np
import torch
from lightning import LightningModule
from torch.utils.data import DataLoader, Dataset


class Patches(Dataset):
    def __init__(self, model, cube, pixels):
        """`cube` is an array; `model` lends its fitted preprocessing, its margin and its kind of border."""
        values = model.preprocess(torch.as_tensor(np.asarray(cube)).to(model.preprocess.shift)).cpu().numpy()
        margin = model.margin
        mode = {"zeros": "constant", "mirror": "symmetric"}[model.border]
        self.padded = torch.from_numpy(np.pad(values, ((margin, margin), (margin, margin), (0, 0)), mode))
        self.side, self.pixels = 2 * margin + 1, pixels

    def __len__(self):
        return len(self.pixels)

    def __getitem__(self, item):
        row, col = self.pixels.rows[item], self.pixels.cols[item]
        return self.padded[row : row + self.side, col : col + self.side], self.pixels.targets[item]


class PlainModule(LightningModule):
    """Trains a `network` that has a `loss(patches, targets)`."""

    def __init__(self, network, optimizer=torch.optim.Adam, **options):
        super().__init__()
        self.network, self.make_optimizer = network, lambda weights: optimizer(weights, **options)

    def training_step(self, batch, batch_idx):
        return self.network.loss(*batch)

    def configure_optimizers(self):
        return self.make_optimizer(self.parameters())


@torch.no_grad()
def patch_scores(network, patches, batch_size=256):
    network.eval()
    device = next(iter(network.state_dict().values())).device
    return torch.cat([network(batch.to(device)) for batch, _ in DataLoader(patches, batch_size)])
