"""Several fits on one GPU at once.

A small network's replayed step leaves the card nearly idle. So each fit gets a thread and a CUDA stream, and
the threads take turns: one runs Python while the others wait for their streams. A thread has the random
generators to itself during its turn, so it draws the numbers that it would draw alone.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

_thread = threading.local()


class StreamScheduler:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.cancelled = False

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Hold the turn on this thread, except within `wait_for_device`."""
        with self.lock, torch.cuda.stream(torch.cuda.Stream() if torch.cuda.is_available() else None):
            # A graph keeps drawing from the generator state that was current at its capture.
            _thread.cuda_states = [(source, source.clone_state()) for source in torch.cuda.default_generators]
            _thread.scheduler = self
            _restore_cuda_states()
            try:
                yield
            finally:
                _thread.scheduler = None


def wait_for_device(device: torch.device) -> None:
    """Let the other fits run until this thread's stream has caught up. Outside a slot, do nothing."""
    scheduler: StreamScheduler | None = getattr(_thread, "scheduler", None)
    if scheduler is None:
        return
    cpu_state = torch.get_rng_state()
    wait = _waiter(device)
    scheduler.lock.release()
    try:
        wait()
    finally:
        scheduler.lock.acquire()
    torch.set_rng_state(cpu_state)
    _restore_cuda_states()
    if scheduler.cancelled:
        raise SystemExit  # which ends this thread alone


def _waiter(device: torch.device) -> Callable[[], None]:
    """It waits for an event and not for the stream, which torch may lend to another fit for a graph's capture."""
    if device.type != "cuda":
        return lambda: None
    event = torch.cuda.Event(blocking=True)
    event.record(torch.cuda.current_stream(device))
    return event.synchronize


def _restore_cuda_states() -> None:
    for source, state in _thread.cuda_states:
        source.graphsafe_set_state(state)
