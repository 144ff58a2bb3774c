"""A model's fit and map through the Python API."""

import math
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from lightning import Callback

import hsizoo
from hsizoo.engine.compat import has_bfloat16
from hsizoo.engine.fast import loop as fast_loop
from hsizoo.engine.fast.replay import WARM_UP
from hsizoo.models.reducer import Reducer
from tests.benchmarks.measure import CUDA, DEVICE, Laps, affordable, fit, gpu_megabytes, now, typical
from tests.benchmarks.work import counting, profiling

FEWEST_CODES = 8


def create(name, data, settings):
    torch.manual_seed(0)
    # Refreshing batch norm is no part of the steady state, and would pass over every training pixel.
    return hsizoo.create_model(name, data.bands, data.classes, **({"refresh_batch_norm": False} | settings))


class Learnt(Callback):
    """`last` is the labelled pixels in the last block of steps."""

    allows_fast_loop = True

    def on_train_batch_start(self, trainer, model, batch, index):
        self.before = trainer.global_step

    def on_train_batch_end(self, trainer, model, outputs, batch, index):
        size = model.recipe.batch_size
        in_steps = (trainer.global_step - self.before) * size * model.recipe.accumulate
        self.last = min(in_steps, len(model.training_set) - index * size)


class Steps(Callback):
    """Runs one step within each of some context managers, and stops."""

    allows_fast_loop = True

    def __init__(self, *contexts):
        self.contexts, self.stack = list(contexts), ExitStack()
        self.entered = []

    def on_train_batch_start(self, trainer, model, block, index):
        self.entered.append(self.stack.enter_context(self.contexts.pop(0)))

    def on_train_batch_end(self, trainer, model, outputs, block, index):
        self.stack.close()
        trainer.should_stop = not self.contexts

    def on_exception(self, trainer, model, exception):
        self.stack.close()


class ShortEnding(Callback):
    """An autoencoder's fit ends by encoding its training pixels. Leave it no more than the fit has had time for."""

    allows_fast_loop, seen = True, 0

    def on_train_batch_end(self, trainer, model, outputs, block, index):
        self.seen = trainer.global_step * model.recipe.batch_size
        if trainer.should_stop and isinstance(model, Reducer):
            every = max(len(model.training_set) // max(self.seen, FEWEST_CODES), 1)
            model.training_set = model.training_set.subset(slice(None, None, every))


@contextmanager
def stopwatch():
    seconds, start = [], now()
    yield seconds
    seconds.append(now() - start)


def eager_steps(name, data, settings, *contexts):
    """What the contexts yielded, and the pixels of a step."""
    model, steps, learnt = create(name, data, settings | {"cuda_graph": False}), Steps(*contexts), Learnt()
    with patch.object(fast_loop, "BLOCK", 1):
        fit(model, data, learnt, steps, ShortEnding())
    return steps.entered, learnt.last


def fit_network(name, data, settings, seconds):
    (flops, (step,)), batch = eager_steps(name, data, settings, counting(), stopwatch())
    model = create(name, data, settings)
    # The clock can stop the fit only between blocks.
    block = max(min(fast_loop.BLOCK, int(seconds / 2 / step)), 1)

    def warm_up(trainer):
        """Up to the graph's capture. If a block is a whole epoch, also up to that of its last, smaller batch."""
        steps = block if trainer.num_training_batches > block else 1
        return math.ceil((WARM_UP + 1) / steps) if CUDA else 1

    learnt = Learnt()
    laps = Laps(seconds, warm_up, lambda block: learnt.last)
    with patch.object(fast_loop, "BLOCK", block):
        fit(model, data, learnt, laps, ShortEnding())
    gflops = laps.rate * flops.total / batch / 1e9
    return model, {"fit": laps.rate, "fit_gflops": gflops, "fit_pixels": laps.pixels}


def fit_whole(name, data, settings, seconds):
    models = []
    taken = typical(lambda: models.append(fit(create(name, data, settings), data)), seconds)
    pixels = len(models[-1].training_set)
    return models[-1], {"fit": pixels / taken, "fit_pixels": pixels, "whole_fit": True}


def measure(name, ground, settings, seconds):
    """The trained model, on the CPU, and its figures. `fit` and `map` are pixels a second."""
    data = ground.data
    steps = create(name, data, settings).takes_steps
    _ = data.split, data.prepared.sample  # shared by all the models, so timed with none
    model, figures = (fit_network if steps else fit_whole)(name, data, settings, seconds)

    def predict(pixels):
        model.predict_scene(ground.crop(pixels))

    model.to(DEVICE)
    size, taken = affordable(predict, 256 if CUDA else 4, ground.labels.size, seconds)
    with counting() as flops:
        predict(size)
    pixels = math.prod(ground.crop(size).shape[:2])
    return model.cpu(), figures | {
        "map": pixels / taken,
        "map_gflops": flops.total / taken / 1e9,
        "map_pixels": pixels,
        "epoch_pixels": len(model.choose_samples(data.split.train)),
        "precision": "bfloat16" if model.recipe.mixed_precision and has_bfloat16(torch.device(DEVICE)) else "float32",
        "gpu_mb": gpu_megabytes(),
    }


def profile(model, ground, settings, pixels):
    if model.takes_steps:
        title = f"{model.name}, an eager training step"
        eager_steps(model.name, ground.data, settings, stopwatch(), stopwatch(), profiling(title))
    model.to(DEVICE)
    with profiling(f"{model.name}, a map of {pixels:,} pixels"):
        model.predict_scene(ground.crop(pixels))
