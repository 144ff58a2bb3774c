"""The Hydra launcher of `hsizoo train -m`: small jobs run several at once, and then the others one by one."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from queue import Empty, Queue

from hydra.core.utils import JobReturn, configure_log, filter_overrides, run_job, setup_globals
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict

from hsizoo.cli import build
from hsizoo.cli.process import torch_threads
from hsizoo.cli.sweep import capacity
from hsizoo.cli.sweep.jobs import Job, Score
from hsizoo.cli.sweep.workers import Worker
from hsizoo.data.cache import CubeCache
from hsizoo.progress import Report, progress_bar

log = logging.getLogger(__name__)


@dataclass
class BatchLauncher:
    """Takes each batch of jobs from Hydra's sweeper, by way of hydra_plugins/hsizoo_launcher.py."""

    context: HydraContext
    task: TaskFunction  # calls `jobs.JobRunner`
    config: DictConfig
    cache: CubeCache = field(default_factory=CubeCache)

    def launch(self, batch: Sequence[Sequence[str]], first_number: int) -> list[JobReturn]:
        """`batch` has each job's overrides."""
        setup_globals()
        self._log_as_hydra()
        Path(self.config.hydra.sweep.dir).mkdir(parents=True, exist_ok=True)
        log.info("Launching %d jobs", len(batch))
        for number, overrides in enumerate(batch, first_number):
            log.info("\t#%d : %s", number, " ".join(filter_overrides(overrides)))

        returns = [self._call_task(overrides, number) for number, overrides in enumerate(batch, first_number)]
        deferred = [each for each in returns if isinstance(each.return_value, Job)]
        if deferred:
            titles = _titles([each.overrides or () for each in deferred])
            jobs = [replace(each.return_value, title=title) for each, title in zip(deferred, titles, strict=True)]
            for each, score in zip(deferred, run_jobs(jobs, self.cache), strict=True):
                each.return_value = score
        self._log_as_hydra()
        return returns

    def _call_task(self, overrides: Sequence[str], number: int) -> JobReturn:
        """Have Hydra compose a job's config and make its folder. This also switches to the jobs' logging."""
        config = self.context.config_loader.load_sweep_config(self.config, list(overrides))
        with open_dict(config):
            config.hydra.job.id = config.hydra.job.num = number
        return run_job(self.task, config, "hydra.sweep.dir", "hydra.sweep.subdir", self.context)

    def _log_as_hydra(self) -> None:
        configure_log(self.config.hydra.hydra_logging, self.config.hydra.verbose)


def _titles(batch: list[Sequence[str]]) -> list[str]:
    """For each job, the overrides that tell it from the others."""
    common = set(batch[0]).intersection(*batch)
    return [" ".join(override for override in overrides if override not in common) for overrides in batch]


def run_jobs(jobs: Sequence[Job], cache: CubeCache) -> list[Score]:
    """Run a batch under one display, and return each job's score.

    All the jobs are known here, as plain values. So this is the place to choose those that can share one fit.
    """
    build.import_libraries()
    groups: dict[tuple[int | str, bool], list[Job]] = defaultdict(list)
    for job in jobs:
        asked = job.settings["side_by_side"]
        is_large = asked == "auto" and not capacity.is_small(job.settings)
        groups[1 if is_large else asked, capacity.is_on_card(job.settings)].append(job)

    display, scores = Display(jobs), dict[Path, Score]()
    with display.bar:
        for (asked, on_card), group in sorted(groups.items(), key=lambda entry: entry[0][0] == 1):
            if asked == "auto":
                at_once = capacity.jobs_at_once([job.settings for job in group], on_card, cache)
            else:
                at_once = min(int(asked), len(group))
            told = [replace(job, settings=job.settings | {"side_by_side": at_once}) for job in group]
            queue = JobQueue(told, display, cache)
            if at_once == 1:
                queue.run_one_by_one()
            elif on_card:
                queue.run_in_threads(at_once)
            else:
                queue.run_in_processes(at_once)
            scores |= queue.scores
    return [scores[job.folder] for job in jobs]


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


class JobQueue:
    """Jobs that wait for whichever process or thread is free next."""

    def __init__(self, jobs: Sequence[Job], display: Display, cache: CubeCache) -> None:
        self.display, self.cache, self.waiting = display, cache, Queue[Job]()
        self.scores: dict[Path, Score] = dict.fromkeys(job.folder for job in jobs)
        for job in jobs:
            self.waiting.put(job)

    def run_one_by_one(self) -> None:
        self._drain(lambda job, report: job.attempt(self.cache, report))

    def run_in_processes(self, at_once: int) -> None:
        """This process takes jobs too, so a sweep of a few seconds never waits for the others to start."""
        threads = max(capacity.cores() // at_once, 1)
        with ThreadPoolExecutor(at_once) as pool, ExitStack() as workers, torch_threads(threads):
            for _ in range(at_once - 1):
                worker = workers.enter_context(Worker(threads))
                pool.submit(self._drain, worker.attempt, worker.is_ready)
            self.run_one_by_one()
            self._wait_for_all()

    def run_in_threads(self, at_once: int) -> None:
        """For a GPU, on which each job has a CUDA stream."""
        from hsizoo.engine.fast.streams import StreamScheduler

        scheduler = StreamScheduler()

        def attempt(job: Job, report: Report) -> Score:
            with scheduler.slot():
                return job.attempt(self.cache, report)

        with ThreadPoolExecutor(at_once) as pool:
            try:
                for _ in range(at_once):
                    pool.submit(self._drain, attempt, lambda: not scheduler.cancelled)
                self._wait_for_all()
            finally:
                scheduler.cancelled = True

    def _drain(self, attempt: Callable[[Job, Report], Score], can_go_on: Callable[[], bool] = lambda: True) -> None:
        """Take jobs until none is waiting."""
        while can_go_on():
            try:
                job = self.waiting.get_nowait()
            except Empty:
                return
            try:
                with self.display.row(job) as report:
                    self.scores[job.folder] = attempt(job, report)
            finally:
                self.waiting.task_done()

    def _wait_for_all(self) -> None:
        while self.waiting.unfinished_tasks:
            time.sleep(0.02)  # on Windows, Ctrl-C could not end the queue's own wait
