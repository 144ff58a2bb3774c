"""A reader who types all that a page shows, on a small scene, and who has the input files that it names."""

import os
import re
import shlex
from dataclasses import replace
from functools import cache
from pathlib import Path
from zlib import crc32

import numpy as np
import torch
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from lightning import Trainer
from rasterio.features import shapes

import hsizoo
from hsizoo import models
from hsizoo.cli import VERBS, build, main, train
from hsizoo.data.cube import Cube
from hsizoo.io.benchmarks.catalog import CATALOG
from hsizoo.io.vector.features import read_features
from hsizoo.io.write.vectors import write_layer
from tests import campaigns, forms
from tests.zoo import fitted

# These are built but not trained; an SVM takes their place. tests/cli/test_every_model.py trains each.
SLOW = {"cacftnet", "dbda", "hybridsn", "mdhanet", "msdan", "res_ae3d", "simpoolformer", "spectralformer", "ssrn"}
STAND_IN = {"_target_": "hsizoo.models.classical.linear.PixelSVM"}
ON_THIS_MACHINE = {"accelerator": "cpu", "devices": 1, "strategy": "auto", "enable_progress_bar": False}
PIECES = re.compile(r"^```(\w*)\n(.*?)^```|`((?:\w+=\S+ )*(?:python -m )?hsizoo\s[^`]+)`", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?:\$ )?(?:\w+=\S+ )*(?:python -m |\S*/)?hsizoo\s+(.*)", re.DOTALL)
PLACEHOLDER = re.compile(r"\.\.\.|<\w+>|=NAME$")


@cache
def small_scene():
    """Every third pixel and fifth band of Indian Pines, in its four classes that differ most."""
    whole = hsizoo.load_scene("indian_pines")
    ids = np.append(whole.labels.legend.ids, 0)[whole.labels.index[::3, ::3]]
    cube, names = whole.cube.read()[::3, ::3, ::5].copy(), CATALOG["indian_pines"].classes
    return hsizoo.Scene.from_arrays(cube, ids * np.isin(ids, [5, 6, 12, 14]), names=names)


def benchmark(name):
    """The small scene under this name. Loukia is its mirror image, so that it can test a model of Dioni."""
    scene, index = small_scene(), small_scene().labels.index
    cube, labels = scene.cube, scene.labels
    if name == "loukia":
        cube, labels = Cube.from_array(cube.read()[:, ::-1] ** 1.01), replace(labels, index=index[:, ::-1])
    even = (np.arange(len(index)) % 2 == 0)[:, None]
    return hsizoo.Scene.from_labels(name, cube, labels, masks=lambda: [(index >= 0) & even, (index >= 0) & ~even])


@cache
def stock_model():
    return fitted("hmd2", small_scene())


def write_cube(path):
    """Each file differs a little, as two flights would."""
    noise = np.random.default_rng(crc32(path.stem.encode())).integers(10, size=small_scene().cube.shape)
    cube = (small_scene().cube.read() + noise).astype(np.uint16)
    writer = {".hdr": forms.envi, ".tif": forms.raster, ".mat": forms.mat}[path.suffix]
    writer(path.parent, cube, path.name.replace(".hdr", ".img"))


def write_labels(path, column="class", rows=slice(None)):
    legend, index = small_scene().labels.legend, small_scene().labels.index
    if path.suffix == ".tif":
        ids = np.zeros(index.shape, np.uint8)
        ids[rows] = np.append(legend.ids, 0)[index[rows]]
        forms.raster(path.parent, ids, path.name)
        return
    drawn = (index >= 0) & ((np.arange(len(index)) % 4 > 0)[:, None] | (path.stem != "checks"))  # in other polygons
    outlines, positions = zip(*shapes(index, drawn, transform=forms.TRANSFORM), strict=True)
    forms.vector(path, outlines, **{column: [legend.names[int(position)] for position in positions]})


def fill_in(path):
    """The points that `sample` wrote, with the map's own classes for the truth."""
    points = read_features(path)
    columns = {key: np.array(values, object) for key, values in points.table.items()}
    write_layer(path, points.shapes, columns | {"truth": columns["map_class"]}, points.crs, shape_type="Point")


def supply(settings):
    """Write the inputs that a command names. Its runs and its other checkpoints must come from the page itself."""
    even, odd = slice(0, None, 2), slice(1, None, 2)
    masks = Path(settings.get("masks", "."))
    if settings.get("data.cube") == "plots":
        campaigns.plots(Path(), column=settings["data.column"])
    if "data.table" in settings:
        campaigns.tray(Path())
    if "data.spectra" in settings:
        campaigns.library(Path(), np.arange(12) % 3)
        campaigns.cube_file(Path(settings["data.cube"]), campaigns.spectra(campaigns.fields()))
    for name, write, *details in [
        (settings.get("data.cube") or settings.get("input"), write_cube),
        (settings.get("test.cube"), write_cube),
        (settings.get("test.labels"), write_labels),
        (settings.get("data.labels"), write_labels, settings.get("data.column", "class")),
        (settings.get("split.train") or masks / "IndianTR123_temp123.tif", write_labels, None, even),
        (settings.get("split.test") or masks / "IndianTE123_temp123.tif", write_labels, None, odd),
        ("model.safetensors" in settings.values() and "model.safetensors", lambda to: hsizoo.save(stock_model(), to)),
    ]:
        if name and not (path := Path(name).expanduser()).exists():
            assert path.resolve().is_relative_to(Path.cwd()), f"{name} is outside the reader's folder"
            path.parent.mkdir(parents=True, exist_ok=True)
            write(path, *details)
    if "reference" in settings and Path(settings["reference"]).exists():
        fill_in(Path(settings["reference"]))


class Reader:
    """A command in a block runs, with two epochs and two folds at most.

    One inside a sentence is only composed and built.
    """

    def __init__(self, monkeypatch):
        self.names, self.typed, self.to_train = {}, [], False
        # Hydra loads its plugins' modules anew, so the class that it uses cannot be imported.
        sweeper = next(each for each in Plugins.instance().discover(Sweeper) if each.__name__ == "BasicSweeper")
        self.real_job, real_scene, real_fit, real_jobs = train.job, build.campaign, Trainer.fit, sweeper.split_arguments

        def scene(group, cache=None):
            if "+task" in self.typed:  # its scene has a stand-in, as a benchmark does
                group = {"name": group["name"]}
            return real_scene(group, cache) if "cube" in group else benchmark(group["name"])

        def fit(trainer, *arguments, **options):
            trainer.fit_loop.max_epochs = min(trainer.max_epochs or 2, 2)
            return real_fit(trainer, *arguments, **options)

        monkeypatch.setenv("HOME", os.fspath(Path.cwd()))
        monkeypatch.setattr(train, "job", self.job)
        monkeypatch.setattr(build, "campaign", scene)
        monkeypatch.setattr(Trainer, "fit", fit)
        monkeypatch.setattr(sweeper, "split_arguments", staticmethod(lambda *a: [self.few(real_jobs(*a)[0])]))

    def read(self, text):
        for language, block, mention in PIECES.findall(text):
            if mention:
                self.type(mention, really=False)
            elif file := re.match(r"# (\S+\.(?:py|yaml))\n", block):
                Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
                Path(file[1]).write_text(block, "utf-8")
            elif language == "python":
                exec(block, self.names)
            else:
                for line in block.replace("\\\n", " ").splitlines():
                    if COMMAND.match(line.strip()):
                        self.type(line.strip(), really=True)

    def type(self, line, really):
        verb, *words = shlex.split(COMMAND.match(line)[1], comments=True)
        assert verb in (*VERBS, "--help", "--version", "VERB"), line
        words = [word for word in words if not PLACEHOLDER.search(word)]
        settings = dict(word.split("=", 1) for word in words if "=" in word)
        if not (really or settings):
            return
        if verb == "inspect" and Path(words[0]).suffix:
            kinds = {".hdr": "input", ".tif": "input", ".mat": "input", ".safetensors": "checkpoint"}
            settings[kinds.get(Path(words[0]).suffix, "data.labels")] = words[0]
        supply(settings)
        if engines := [word for word in words if word.startswith(("hydra/", "hydra.launcher.", "hydra.sweeper."))]:
            assert main([verb, *engines, "--cfg", "hydra"]) == 0, line
            words = [word for word in words if word not in engines]
        if not really and verb not in ("train", "inspect", "list"):
            words += ["--cfg", "job"]
        self.typed, self.to_train = settings, really
        assert main([verb, *words]) == 0, line

    def few(self, jobs):
        """Of a sweep's jobs the first, and enough others to try each value that the command spells out."""
        untried = {f"{key}={value}" for key, values in self.typed.items() for value in values.split(",")}
        untried -= {value for value in untried if value.startswith("seed=")}
        chosen = []
        while not chosen or any(untried.intersection(job) for job in jobs):
            chosen.append(max(jobs, key=lambda job: len(untried.intersection(job))))
            untried -= set(chosen[-1])
        return chosen

    def job(self, settings, *folders):
        scene = build.campaign(settings["data"])
        assert len(build.split_rule(settings["split"])(scene).train)
        method, arguments = build.target(settings["model"])
        entry = CATALOG.get(scene.name)
        with torch.device("meta"):
            models.build(method, entry.shape[2] if entry else scene.images[-1].cube.bands, len(scene.legend), arguments)
        if not self.to_train:
            return None
        self.to_train = False
        changes = {"trainer": settings["trainer"] | ON_THIS_MACHINE}
        if "folds" in settings["split"]:
            changes["split"] = settings["split"] | {"folds": 2}
        return self.real_job(settings | changes | ({"model": STAND_IN} if method.name in SLOW else {}), *folders)
