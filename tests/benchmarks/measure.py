"""Clocks for the benchmarks."""

import logging
import os
import subprocess
import sys
import time
import warnings

import torch
from lightning import Callback

from tests.zoo import quiet_trainer

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def now():
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def fastest(run, repeats=3):
    def once():
        start = now()
        run()
        return now() - start

    return min(once() for _ in range(repeats))


def epoch_seconds(module, epochs, *loaders, **data):
    """The fastest of some epochs through a stock Trainer."""

    class Clock(Callback):
        def on_train_epoch_start(self, trainer, module):
            self.start = now()

        def on_train_epoch_end(self, trainer, module):
            seconds.append(now() - self.start)

    seconds = []
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        trainer = quiet_trainer(max_epochs=epochs, accelerator=DEVICE, devices=1, callbacks=[Clock()])
        trainer.fit(module, *loaders, **data)
    return min(seconds)


def command(*arguments):
    """The seconds and the peak megabytes of an hsizoo command."""
    # A child's peak starts at its parent's size, so a small go-between starts it.
    peak = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL);"
    peak += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    start = time.perf_counter()
    line = [sys.executable, "-c", peak, sys.executable, "-m", "hsizoo", *map(os.fspath, arguments)]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start, int(done.stdout) / (2**20 if sys.platform == "darwin" else 2**10)
