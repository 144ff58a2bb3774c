"""Clocks that do a bounded amount of work, and peak memory."""

import gc
import logging
import os
import statistics
import subprocess
import sys
import time
import warnings

import torch
from lightning import Callback

from tests.zoo import quiet_trainer

CUDA = torch.cuda.is_available()
DEVICE = "cuda" if CUDA else "cpu"
LAPS = 5  # into which a fit's budget is divided


def now():
    if CUDA:
        torch.cuda.synchronize()
    return time.perf_counter()


def timed(run, *arguments):
    start = now()
    run(*arguments)
    return now() - start


def typical(run, seconds):
    """The median time of the calls that fill `seconds`, and of one at least."""
    times = [timed(run)]
    while sum(times) + times[-1] < seconds:
        times.append(timed(run))
    return statistics.median(times)


def affordable(run, least, most, seconds):
    """A size for which `run(size)` takes about `seconds`, or `most` if that takes under twice as long; and its time.

    Each size is judged by the one before it. The time is never a first call's, which may compile or choose kernels.
    """
    size, warm = min(least, most), False
    while True:
        taken = typical(lambda size=size: run(size), seconds * warm)
        possible = int(size * seconds / taken)
        if size < most <= 2 * possible:
            size, warm = most, False
        elif size < most and possible >= 2 * size:
            size, warm = possible, False
        elif warm:
            return size, taken
        else:
            warm = True


class Laps(Callback):
    """Stops a fit `seconds` after its warm-up. It waits for the device only between laps, not between steps."""

    allows_fast_loop = True

    def __init__(self, seconds, warm_up, count):
        """`warm_up(trainer)` is a number of batches, and `count(batch)` a batch's labelled pixels."""
        self.seconds, self.warm_up, self.count = seconds, warm_up, count
        self.batches, self.pixels, self.rates = 0, 0, []

    @property
    def rate(self):
        return statistics.median(self.rates)

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.batches += 1
        if self.batches <= self.warm_up(trainer):
            self.began = self.lap_began = now()
            self.before_lap = 0
            return
        self.pixels += self.count(batch)
        if time.perf_counter() - self.lap_began >= self.seconds / LAPS:
            ended = now()
            self.rates.append((self.pixels - self.before_lap) / (ended - self.lap_began))
            self.lap_began, self.before_lap = ended, self.pixels
            trainer.should_stop = ended - self.began >= self.seconds


def fit(module, source, *callbacks):
    """Train with a stock Trainer until a callback, or the module, stops it. The module ends on the CPU."""
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        quiet_trainer(max_epochs=10**6, accelerator=DEVICE, devices=1, callbacks=list(callbacks)).fit(module, source)
    return module


def free_memory():
    """Drop what earlier measurements left on the GPU, and start its peak afresh."""
    gc.collect()  # a Trainer and its model refer to each other
    if CUDA:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def gpu_megabytes():
    return torch.cuda.max_memory_allocated() / 2**20 if CUDA else None


def python(*arguments):
    """The seconds and the peak resident megabytes of a new interpreter."""
    # A child's peak starts at its parent's size, so a small go-between starts it.
    between = "import resource as r, subprocess as s, sys, time; start = time.perf_counter();"
    between += "s.run(sys.argv[1:], check=True, stdout=s.DEVNULL);"
    between += "print(time.perf_counter() - start, r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    line = [sys.executable, "-c", between, sys.executable, *map(os.fspath, arguments)]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)


def command(*arguments):
    return python("-m", "hsizoo", *arguments)
