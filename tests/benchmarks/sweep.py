"""`model=hmd2 model.rank=range(2,11)` through the command line, beside nine plain-baseline runs."""

import argparse
import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import hsizoo
from tests.benchmarks.measure import DEVICE, command, epoch_seconds
from tests.benchmarks.pooled import plain_epoch

RANKS = range(2, 11)
WAYS = {"serial": [], "parallel": ["side_by_side=9" if DEVICE == "cuda" else "hydra/launcher=joblib"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--keep", type=Path, help="a new folder to keep the runs in")
    parser.add_argument("--ways", nargs="+", default=WAYS, choices=WAYS)
    options = parser.parse_args()
    epochs = options.epochs

    data = hsizoo.SceneDataModule("indian_pines")
    plain = 0
    for rank in RANKS[1::3]:  # each stands for itself and its two neighbours
        model = hsizoo.create_model("hmd2", data.bands, data.classes, rank=rank)
        epoch_seconds(model, 1, datamodule=data)  # fits the preprocessing
        model.trainer = None
        plain += 3 * epochs * plain_epoch(model, data)
    print(f"plain: {plain:.0f} s, projected from an epoch at ranks {list(RANKS[1::3])}", flush=True)

    for way in map(WAYS.get, options.ways):
        with TemporaryDirectory() as folder:
            jobs = "model=hmd2", "model.rank=range(2,11)", f"model.epochs={epochs}", f"hydra.sweep.dir={folder}"
            seconds, megabytes = command("train", "-m", *jobs, *way)
            results = sorted(Path(folder).glob("*/result.json"))
            line = f"{' '.join(way) or 'one by one'}: {seconds:.0f} s, {plain / seconds:.1f}x, peak {megabytes:.0f} MB"
            if not way:
                fits = sum(json.loads(path.read_text())["seconds"]["fit"] for path in results[1:])
                between = results[-1].stat().st_mtime - results[0].stat().st_mtime
                line += f", {(between - fits) / (len(results) - 1):.2f} s a job outside fitting"
            print(line, flush=True)
            if options.keep and not way:
                shutil.copytree(folder, options.keep)


if __name__ == "__main__":
    main()
