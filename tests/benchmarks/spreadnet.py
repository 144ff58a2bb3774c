"""How well novelty finds a class that was left out, and SpreadNet's speed beside a random forest.

python -m tests.benchmarks.spreadnet novelty SCENES    (the folder that experiment=any_ground reads)
python -m tests.benchmarks.spreadnet speed
python -m tests.benchmarks.spreadnet million FOLDER    (writes a cube and its labels for `hsizoo train`)
"""

import sys
import time
from pathlib import Path
from statistics import fmean, median

import numpy as np
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import hsizoo
from hsizoo.cli import build
from hsizoo.configs import CONF
from hsizoo.data.patches import PatchDataset
from hsizoo.engine.predictor import Predictor
from hsizoo.evaluation.novelty import Novelty


def prepared(name, data):
    model = hsizoo.create_model(name, data.bands, data.classes).eval()
    model.prepare(data)
    return model


def novelty(scenes, seeds=2):
    """With 30 labels a class, each class in turn is left out. Novelty is the same for every model."""
    means = []
    for name in ("berlin", "houston", "indian_pines", "salinas_a"):
        with initialize_config_dir(str(CONF), version_base=None):
            config = compose("train", ["experiment=any_ground", f"+task={name}_count", f"scenes={scenes}"])
        campaign, rows = build.campaign(OmegaConf.to_container(config.data, resolve=True)), []
        for seed in range(int(seeds)):
            data = hsizoo.SceneDataModule(campaign, hsizoo.CountSplit(), seed=seed)
            model, train, test = prepared("lda", data), data.split.train, data.split.test
            for target in range(data.classes):
                learnt = PatchDataset(data.cubes, train[train.targets != target], model.tiler)
                found = Novelty.of(learnt, model.preprocess.used, seed).of_samples(data.cubes, test).numpy()
                new = test.targets == target
                rows.append((roc_auc_score(new, found), (found[new] > 1).mean(), (found[~new] > 1).mean()))
        means.append(np.mean(rows, 0))
        print("{}: AUROC {:.3f}; over 1 are {:.0%} of that class and {:.0%} of the others".format(name, *means[-1]))
    print(f"Mean AUROC {fmean(row[0] for row in means):.3f}")


def speed():
    """Both learn from a tenth of Indian Pines, and map it."""
    build.import_libraries()
    data = hsizoo.SceneDataModule(hsizoo.load_scene("indian_pines"), hsizoo.RandomSplit(0.1))
    values, train, model = data.cubes[0].read(), data.split.train, prepared("spreadnet", data)
    model.finish_training()
    forest = RandomForestClassifier(100, random_state=0).fit(values[train.rows, train.cols], train.targets)
    spectra = values.reshape(-1, data.bands)
    maps = {
        "spreadnet": lambda: Predictor(model).predict_index(data.cubes[0]),
        "forest": lambda: forest.set_params(n_jobs=None).predict(spectra),
        "forest on every core": lambda: forest.set_params(n_jobs=-1).predict(spectra),
    }
    for name, run in maps.items():
        seconds = []
        for _ in range(7):
            started = time.perf_counter()
            run()
            seconds.append(time.perf_counter() - started)
        print(f"{name}: {len(spectra) / median(seconds):,.0f} pixels a second")


def million(folder):
    """Indian Pines ten times over each way, with noise of its own in each copy. Its scores mean nothing."""
    scene, rng = hsizoo.load_scene("indian_pines"), np.random.default_rng(0)
    values = scene.cube.read()[..., ::2]
    strips = [np.tile(values, (1, 10, 1)) + 20 * rng.standard_normal((145, 1450, 100), np.float32) for _ in range(10)]
    np.save(Path(folder) / "cube.npy", np.concatenate([strip.astype(np.int16) for strip in strips]))
    np.save(Path(folder) / "labels.npy", np.tile(scene.labels.index + 1, (10, 10)))


if __name__ == "__main__":
    {"novelty": novelty, "speed": speed, "million": million}[sys.argv[1]](*sys.argv[2:])
