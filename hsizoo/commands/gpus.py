"""Shares a machine's GPUs among the processes of a sweep."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

from omegaconf import OmegaConf


def gpu_count() -> int:
    import torch

    return torch.cuda.device_count()


OmegaConf.register_new_resolver("gpus", lambda: max(gpu_count(), 1), replace=True)


@contextmanager
def free_gpu(sweep_folder: Path) -> Iterator[int | None]:
    """A GPU that no other job of the sweep holds. Jobs end in any order, so their numbers cannot choose it."""
    from filelock import FileLock, Timeout

    if not (gpus := gpu_count()):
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
