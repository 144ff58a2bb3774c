"""Another process that runs a sweep's jobs. What it prints and reports goes to the first, which has the display."""

import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress
from io import TextIOBase
from typing import Any, Self

from hsizoo.cli import build
from hsizoo.cli.process import torch_threads
from hsizoo.cli.sweep.jobs import Job, Score
from hsizoo.data.cache import CubeCache
from hsizoo.progress import Report


class Worker:
    def __init__(self, threads: int) -> None:
        context = multiprocessing.get_context("spawn")  # torch's threads do not survive a fork
        self.pipe, self.other_end = context.Pipe()
        self.process = context.Process(target=_take_jobs, args=(self.other_end, threads))
        self.stopped = False

    def __enter__(self) -> Self:
        self.process.start()
        self.other_end.close()
        return self

    def __exit__(self, *_: object) -> None:
        self.stopped = True
        self.process.kill()  # a job that is under way resumes when the sweep is started again
        self.process.join()

    def is_ready(self) -> bool:
        """Wait until it asks for a job. False if it has ended."""
        return self._relay_until("ready", lambda share, status: None) is not None

    def attempt(self, job: Job, report: Report) -> Score:
        with suppress(OSError):
            self.pipe.send(job)
        if done := self._relay_until("done", report):
            return done[0]
        if not self.stopped:
            job.fail("Its process ended, perhaps for lack of memory. side_by_side=1 runs one job at a time.")
        return None

    def _relay_until(self, awaited: str, report: Report) -> list[Any] | None:
        """Pass on its progress and its output until the `awaited` message, and return that one's contents.

        None if the process ends first.
        """
        with suppress(EOFError, OSError):
            while True:
                kind, *contents = self.pipe.recv()
                if kind == awaited:
                    return contents
                if kind == "progress":
                    report(*contents)
                else:
                    print(*contents, end="", file=getattr(sys, kind), flush=True)
        return None


class _Forwarded(TextIOBase):
    """Sends whole lines, so that those of two jobs never mix."""

    def __init__(self, pipe: Any, stream: str) -> None:
        self.pipe, self.stream, self.begun = pipe, stream, ""

    def write(self, text: str) -> int:
        self.begun += text
        if self.begun.endswith("\n"):
            self.pipe.send((self.stream, self.begun))
            self.begun = ""
        return len(text)


def _take_jobs(pipe: Any, threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the first process ends this one
    threading.Thread(target=_end_with_the_first_process, daemon=True).start()
    sys.stdout, sys.stderr = _Forwarded(pipe, "stdout"), _Forwarded(pipe, "stderr")
    build.import_libraries()
    cache = CubeCache()
    with torch_threads(threads), suppress(EOFError, ConnectionError):
        while True:
            pipe.send(("ready",))
            score = pipe.recv().attempt(cache, lambda share, status: pipe.send(("progress", share, status)))
            pipe.send(("done", score))


def _end_with_the_first_process() -> None:
    """Otherwise a killed sweep would go on writing into the folders that its next start resumes."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
