"""The real command line: `train` and `predict` for each model, and how soon the commands answer."""

import math
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.measure import command, python

LABELS = 10_249  # Indian Pines has so many
FEWEST_LABELS = 12
PATIENCE = 3  # a command's work may take this many budgets, as its start-up takes several anyway
REPEATS = 3

LIST_MODULES = """
import atexit, pathlib, runpy, sys
path = pathlib.Path(sys.argv.pop(1))
atexit.register(lambda: path.write_text(" ".join(name for name in sys.modules if not name.startswith("hsizoo"))))
runpy.run_module("hsizoo", run_name="__main__")
"""
IMPORT_MODULES = """
import contextlib, sys
for name in open(sys.argv[1]).read().split():
    with contextlib.suppress(ImportError):  # some exist only once their library has made them
        name in sys.modules or __import__(name)
"""


def train(ground, labels, folder, *overrides):
    """One epoch on 80% of so many labels, with their map, the scores and the figures."""
    files = f"data.cube={ground.cube_file(ground.labels.size)}", f"data.labels={ground.labels_file(labels)}"
    job = "model=hmd2", "split=random", "model.epochs=1", "map=labels", f"hydra.run.dir={folder}"
    return command("train", "data=custom", *files, *job, *overrides)


def prediction(ground, pixels, folder):
    files = f"checkpoint={folder}/model.safetensors", f"input={ground.cube_file(pixels)}", f"output={folder}/all.tif"
    return "predict", *files, "band_axis=2", "overwrite=true"


def measure(name, ground, settings, rates, seconds):
    """The API's `rates` size the work. A label is learnt from, passed over to refresh batch norm, and mapped."""
    budget, scene = PATIENCE * seconds, ground.labels.size
    cost = 1 / rates["map"] + (0 if rates.get("whole_fit") else 1.3 / rates["fit"])
    labels = min(max(int(budget / cost), FEWEST_LABELS), LABELS)
    pixels = min(max(int(budget * rates["map"]), 4), scene)
    overrides = (f"++model.{key}={'null' if value is None else value}" for key, value in settings.items())
    with TemporaryDirectory() as folder:
        trained = train(ground, labels, folder, f"model={name}", *overrides)
        predicted = command(*prediction(ground, pixels, folder))
    figures = dict(zip(("train_s", "train_mb", "predict_s", "predict_mb"), (*trained, *predicted), strict=True))
    return figures | {"labels": labels, "pixels": math.prod(ground.crop(pixels).shape[:2])}


def start_up(ground):
    """Each command's name, median seconds and peak megabytes, with HMD-2's checkpoint."""
    with TemporaryDirectory() as folder:
        train(ground, LABELS, folder)
        predict, modules = prediction(ground, ground.labels.size, folder), Path(folder, "modules.txt")
        python("-c", LIST_MODULES, modules, *predict)
        lines = {
            "`hsizoo --help`": ("-m", "hsizoo", "--help"),
            "`hsizoo list`": ("-m", "hsizoo", "list"),
            "`hsizoo inspect indian_pines`": ("-m", "hsizoo", "inspect", "indian_pines"),
            "`hsizoo inspect model.safetensors`": ("-m", "hsizoo", "inspect", f"{folder}/model.safetensors"),
            "`hsizoo predict` on Indian Pines": ("-m", "hsizoo", *predict),
            "Only importing the libraries that it loads": ("-c", IMPORT_MODULES, modules),
        }
        rounds = [[python(*line) for line in lines.values()] for _ in range(REPEATS)]  # in turns, against drift
    for title, runs in zip(lines, zip(*rounds, strict=True), strict=True):
        seconds, megabytes = zip(*runs, strict=True)
        yield {"command": title, "seconds": statistics.median(seconds), "mb": max(megabytes)}
