"""Takes a sweep's jobs from Hydra, has them run, and counts those that fail."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode

from hsizoo.cli.launch import Settings
from hsizoo.cli.sweep.capacity import free_gpu
from hsizoo.cli.sweep.jobs import HydraRecord, Job, Work
from hsizoo.cli.sweep.preflight import Preflight
from hsizoo.cli.sweep.side_by_side import run_jobs
from hsizoo.data.cache import CubeCache
from hsizoo.errors import InputError, check_range
from hsizoo.runs.folder import FAILED


class Sweep:
    """Runs `work` alone or as one job of many.

    Hydra's default launcher hands over one job at a time. Those are kept, and run side by side when all are known.
    """

    def __init__(self, work: Work) -> None:
        self.work, self.kept, self.cache = work, list[Job](), CubeCache()

    def __enter__(self) -> Self:
        self.started, Preflight.folder = time.time(), None
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None or not Preflight.folder:
            return
        if self.kept:
            common = set(self.kept[0].overrides).intersection(*(job.overrides for job in self.kept))
            run_jobs(
                [replace(job, overrides=tuple(o for o in job.overrides if o not in common)) for job in self.kept],
                self.cache,
            )
        if notes := sorted(note for note in Preflight.folder.rglob(FAILED) if note.stat().st_mtime >= self.started):
            listed = (f"{note.parent}: {note.read_text(encoding='utf-8').splitlines()[0]}" for note in notes)
            raise InputError("\n".join([f"{len(notes)} of the sweep's jobs failed.", *listed]))

    def run(self, settings: Settings) -> float | None:
        """The validation accuracy, which is all that a sweeper ever sees."""
        hydra = HydraConfig.get()
        folder, alone = Path(hydra.runtime.output_dir), settings | {"side_by_side": 1}
        record = HydraRecord(folder, hydra.output_subdir)
        if hydra.mode != RunMode.MULTIRUN:
            self.work(alone, folder, None)
            record.write()
            return None

        if (at_once := settings["side_by_side"]) != "auto":
            check_range("side_by_side", at_once, at_least=1, whole=True)
        job = Job(self.work, alone, folder, Path(hydra.sweep.dir), record, ())
        if _can_wait(hydra):
            self.kept.append(replace(job, settings=settings, overrides=tuple(hydra.overrides.task)))
            return None
        if at_once not in ("auto", 1):
            raise InputError(
                "side_by_side works only with Hydra's default launcher and sweeper, and without hydra.job.chdir, "
                "hydra.job.env_set or further Hydra callbacks."
            )
        result = (
            _attempt_on_a_free_gpu(job, self.cache)
            if hydra.launcher._target_.endswith(".JoblibLauncher")
            else job.attempt(self.cache)
        )
        return result["validation"]["oa"] if result and result["validation"] else None


def _can_wait(hydra: Any) -> bool:
    """Whether nothing needs the job's result at once, or has set up the process for this job alone."""
    engines = {part._target_.rpartition(".")[2] for part in (hydra.launcher, hydra.sweeper)}
    is_plain = not (hydra.job.chdir or hydra.job.env_set) and set(hydra.callbacks) <= {"preflight"}
    return is_plain and engines == {"BasicLauncher", "BasicSweeper"}


def _attempt_on_a_free_gpu(job: Job, cache: CubeCache) -> dict[str, Any] | None:
    trainer = job.settings["trainer"]
    trainer["enable_progress_bar"] = False
    with free_gpu(job.sweep_folder) as gpu:
        if gpu is not None and trainer["accelerator"] != "cpu":
            trainer["devices"] = [gpu]
        return job.attempt(cache)
