"""How many of a sweep's jobs this machine can run at once, and which GPU each of them gets."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

from omegaconf import OmegaConf

from hsizoo.cli import build
from hsizoo.cli.launch import Settings
from hsizoo.data.cache import CubeCache

PROCESS_BYTES = 2**30  # of a small model's job besides its patches: the libraries, a sample of the scene, a tile
CARD_BYTES = 2**28  # the same on a card, where the jobs share one process
MOST_ON_A_CARD = 16  # a job takes two of torch's 32 streams


def is_small(settings: Settings) -> bool:
    with suppress(Exception):  # the job itself will say what is wrong
        return not settings["init_from"] and build.target(settings["model"])[0].is_small
    return False


def is_on_card(settings: Settings) -> bool:
    import torch

    return settings["trainer"].get("accelerator", "auto") != "cpu" and torch.cuda.is_available()


def cores() -> int:
    """Those that this process may use, within a container's or a scheduler's limit."""
    import joblib

    return joblib.cpu_count()


def jobs_at_once(jobs: Sequence[Settings], on_card: bool, cache: CubeCache) -> int:
    """For jobs of small models."""
    import torch

    patches = max(patch_bytes(job, cache) for job in jobs)
    if on_card:
        devices = jobs[0]["trainer"]["devices"]
        free, _ = torch.cuda.mem_get_info(devices[0] if isinstance(devices, list) else 0)
        limits = MOST_ON_A_CARD, min(free, free_memory()) // (CARD_BYTES + patches)
    else:
        threads = os.environ.get("OMP_NUM_THREADS", "")
        limits = cores() // max(int(threads) if threads.isdigit() else 1, 1), free_memory() // (PROCESS_BYTES + patches)
    return max(min(len(jobs), *limits), 1)


def patch_bytes(settings: Settings, cache: CubeCache) -> int:
    """At most what a job holds of its scenes: twice the labelled pixels' surroundings, in float32."""
    with suppress(Exception):
        campaign = build.campaign(settings["data"], cache)
        shapes = [image.cube.shape for image in campaign.images]
        around = len(campaign.samples) * settings["model"].get("patch", 1) ** 2
        return 2 * 4 * max(shape[2] for shape in shapes) * min(around, sum(rows * cols for rows, cols, _ in shapes))
    return 0


def free_memory() -> int:
    """In bytes. Containers and Slurm set their limits in control groups, which the system's own figure ignores."""
    import psutil

    free = [psutil.virtual_memory().available]
    with suppress(OSError):
        own = Path("/sys/fs/cgroup" + Path("/proc/self/cgroup").read_text().rpartition(":")[2].strip())
        for limit in (group / "memory.max" for group in (own, *own.parents)):
            text = limit.read_text().strip() if limit.exists() else ""
            if text.isdigit():
                free.append(int(text) - psutil.Process().memory_info().rss)
    return min(free)


def gpu_count() -> int:
    import torch

    return torch.cuda.device_count()


OmegaConf.register_new_resolver("gpus", lambda: max(gpu_count(), 1), replace=True)


@contextmanager
def free_gpu(sweep_folder: Path) -> Iterator[int | None]:
    """A GPU that no other job of the sweep holds. Jobs end in any order, so their numbers cannot choose it."""
    from filelock import FileLock, Timeout

    gpus = gpu_count()
    if not gpus:
        yield None
        return
    for gpu in cycle(range(gpus)):
        try:
            held = FileLock(sweep_folder / f".gpu-{gpu}.lock").acquire(timeout=0.05)
        except Timeout:
            continue
        with held:
            yield gpu
        return
