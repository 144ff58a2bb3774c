"""The HMD paper's networks on Indian Pines: an epoch and a whole map, beside the plain baseline."""

import argparse
import copy

import numpy as np
from torch.utils.data import DataLoader

import hsizoo
from hsizoo.data.pixels import Pixels
from tests.benchmarks.measure import DEVICE, epoch_seconds, fastest
from tests.reference.plain import Patches, PlainModule, patch_scores
from tests.reference.tensor import LiteralNet

MODELS = "hmd2", "hmd1", "hmd0", "cp", "tt", "cnn2d", "cnn3d", "mean_spectrum"


def plain_epoch(model, data):
    """Seconds an epoch of the literal network, a per-item Dataset and the stock loop."""
    patches = Patches(model, data.scene.cube.read(), data.split.train)
    workers = {"num_workers": 4, "persistent_workers": True} if DEVICE == "cuda" else {}
    loader = DataLoader(patches, 32, shuffle=True, **workers)
    return epoch_seconds(PlainModule(LiteralNet(copy.deepcopy(model)).train()), 2, loader)


def compare(name):
    slow = name == "cnn3d" and DEVICE == "cpu"  # timed on a twentieth of the pixels and a fifth of the rows
    data = hsizoo.SceneDataModule("indian_pines", hsizoo.RandomSplit(0.04 if slow else 0.8))
    model = hsizoo.create_model(name, data.bands, data.classes)
    ours = epoch_seconds(model, 5, datamodule=data)
    model.trainer = None
    plain = plain_epoch(model, data)

    cube = data.scene.cube.read(slice(29 if slow else None))
    everywhere = Pixels.of(np.zeros(cube.shape[:2], int))
    model.to(DEVICE)
    ours_map = fastest(lambda: model.predict_scene(cube), 5)
    network = LiteralNet(model)
    plain_map = min(
        fastest(lambda size=size: patch_scores(network, Patches(model, cube, everywhere), size), 1)
        for size in (32, 256)
    )
    print(
        f"{name:<14}{plain:>8.2f}{ours:>8.3f}{plain / ours:>7.1f}x{plain_map:>10.2f}{ours_map:>8.3f}"
        f"{plain_map / ours_map:>7.1f}x",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    names = parser.parse_args().models
    print(f"{DEVICE + ', s':<9}epoch:  plain    ours        map: plain    ours")
    for name in names:
        compare(name)


if __name__ == "__main__":
    main()
