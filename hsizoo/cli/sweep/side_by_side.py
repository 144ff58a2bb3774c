"""Runs a sweep's jobs under one progress display: the small ones several at once, and then the others one by one."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from queue import Empty, Queue

from hsizoo.cli import build
from hsizoo.cli.process import torch_threads
from hsizoo.cli.sweep import capacity
from hsizoo.cli.sweep.jobs import Job
from hsizoo.cli.sweep.workers import Worker
from hsizoo.data.cache import CubeCache
from hsizoo.progress import Report, progress_bar

Attempt = Callable[[Job, Report], object]


class Display:
    """A bar for the sweep, and one for each job under way."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.bar = progress_bar(any(job.settings["trainer"].get("enable_progress_bar", True) for job in jobs))
        self.jobs, self.ended = len(jobs), list[Job]()
        self.whole = self.bar.add_task("Sweep", total=self.jobs, status=f"0 of {self.jobs} jobs")

    @contextmanager
    def row(self, job: Job) -> Iterator[Report]:
        task = self.bar.add_task(f"  {job.title[:40]}", total=1, status="")
        yield lambda share, status: self.bar.update(task, completed=share, status=status)
        self.bar.remove_task(task)
        self.ended.append(job)
        self.bar.update(self.whole, advance=1, status=f"{len(self.ended)} of {self.jobs} jobs")


def run_jobs(jobs: Sequence[Job], cache: CubeCache) -> None:
    build.import_libraries()
    groups: dict[tuple[int | str, bool], list[Job]] = defaultdict(list)
    for job in jobs:
        asked = job.settings["side_by_side"]
        at_once = 1 if asked == "auto" and not capacity.is_small(job.settings) else asked
        groups[at_once, capacity.is_on_card(job.settings)].append(job)
    display = Display(jobs)
    with display.bar:
        for (asked, on_card), group in sorted(groups.items(), key=lambda entry: entry[0][0] == 1):
            if asked == "auto":
                at_once = capacity.jobs_at_once([job.settings for job in group], on_card, cache)
            else:
                at_once = min(int(asked), len(group))
            waiting = Queue[Job]()
            for job in group:
                waiting.put(replace(job, settings=job.settings | {"side_by_side": at_once}))
            if at_once == 1:
                _drain_queue(waiting, display, lambda job, report: job.attempt(cache, report))
            else:
                (_share_the_card if on_card else _share_the_cores)(waiting, display, at_once, cache)


def _drain_queue(
    waiting: Queue[Job], display: Display, attempt: Attempt, can_go_on: Callable[[], bool] = lambda: True
) -> None:
    """Take jobs until none is waiting."""
    while can_go_on():
        try:
            job = waiting.get_nowait()
        except Empty:
            return
        try:
            with display.row(job) as report:
                attempt(job, report)
        finally:
            waiting.task_done()


def _wait_for_all(waiting: Queue[Job]) -> None:
    while waiting.unfinished_tasks:
        time.sleep(0.02)  # on Windows, Ctrl-C could not end the queue's own wait


def _share_the_cores(waiting: Queue[Job], display: Display, at_once: int, cache: CubeCache) -> None:
    """This process takes jobs too, so a sweep of a few seconds never waits for the others to start."""
    threads = max(capacity.cores() // at_once, 1)
    with ThreadPoolExecutor(at_once) as pool, ExitStack() as workers, torch_threads(threads):
        for _ in range(at_once - 1):
            worker = workers.enter_context(Worker(threads))
            pool.submit(_drain_queue, waiting, display, worker.attempt, worker.is_ready)
        _drain_queue(waiting, display, lambda job, report: job.attempt(cache, report))
        _wait_for_all(waiting)


def _share_the_card(waiting: Queue[Job], display: Display, at_once: int, cache: CubeCache) -> None:
    from hsizoo.engine.fast.streams import StreamScheduler

    scheduler = StreamScheduler()

    def in_slot(job: Job, report: Report) -> None:
        with scheduler.slot():
            job.attempt(cache, report)

    with ThreadPoolExecutor(at_once) as pool:
        try:
            for _ in range(at_once):
                pool.submit(_drain_queue, waiting, display, in_slot, lambda: not scheduler.cancelled)
            _wait_for_all(waiting)
        finally:
            scheduler.cancelled = True
