"""What a command sets for its whole process: how its threads wait, what the allocator keeps, and how it prints."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3  # mallopt's parameters
LARGEST_BLOCK = 2**25  # the largest that glibc ever takes from its heap of its own accord
KEPT = 2**30

# An idle thread spins for milliseconds by default. Beside another busy program, it then holds the core that its own
# partner is waiting for, and each operation costs a time slice.
BRIEF_SPINNING = {"GOMP_SPINCOUNT": "1000", "KMP_BLOCKTIME": "0", "OPENBLAS_THREAD_TIMEOUT": "16"}


def share_the_cores() -> None:
    """The libraries read these as they load, so this comes first. The user's own settings stay."""
    if "OMP_WAIT_POLICY" not in os.environ:
        for name, value in BRIEF_SPINNING.items():
            os.environ.setdefault(name, value)
    # By default, a ninth CUDA stream waits for one of the first eight.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Have torch compute on so many threads, unless the user has chosen their number."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(before if "OMP_NUM_THREADS" in os.environ else min(count, before))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def keep_freed_memory() -> None:
    """glibc would give a step's activations back to the system, and the next step pay a page fault for every 4 kB."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(MMAP_THRESHOLD, LARGEST_BLOCK)
        mallopt(TRIM_THRESHOLD, KEPT)


def print_any_name() -> None:
    """On Windows, redirected output is in the system's code page, and a name outside that would end the command."""
    if isinstance(sys.stdout, TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        sys.stdout.reconfigure(errors="backslashreplace")
