"""One job of `hsizoo train`. In a sweep, a job that fails leaves failed.txt, and the others go on."""

import gc
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode

from hsizoo.cli.launch import Settings
from hsizoo.cli.sweep.capacity import free_gpu
from hsizoo.data.cache import CubeCache
from hsizoo.errors import InputError, check_range
from hsizoo.progress import Report
from hsizoo.runs.folder import FAILED, RESULT

HYDRA_FOLDER = ".hydra"
FAILURES = ".failed-jobs"  # in the sweep's folder: a line for each job of the present command that has failed


class HydraFiles:
    """The config files that Hydra saves for a job. They must not replace a finished run's until this one has finished.

    conf/train.yaml has Hydra write them into a new folder inside .hydra, from which they are taken here.
    """

    def __init__(self, folder: Path, subfolder: str | None) -> None:
        self.folder, self.files = folder, dict[str, bytes]()
        if subfolder and Path(subfolder).parent == Path(HYDRA_FOLDER) and (folder / subfolder).is_dir():
            for file in list((folder / subfolder).iterdir()):
                self.files[file.name] = file.read_bytes()
                file.unlink()
            (folder / subfolder).rmdir()
        if not (folder / RESULT).exists():
            self.write()

    def write(self) -> None:
        for name, content in self.files.items():
            (self.folder / HYDRA_FOLDER / name).write_bytes(content)


@dataclass(frozen=True)
class InSweep:
    """What a run needs to know of the sweep that it belongs to."""

    folder: Path
    title: str  # the settings that tell this job from the others
    report: Report | None  # takes the fit's progress, in place of a bar of its own
    cache: CubeCache  # of this process, so that its jobs open and prepare each scene once


Work = Callable[[Settings, Path, InSweep | None], dict[str, Any] | None]
Score = float | None  # a job's validation accuracy, which is all that a sweeper ever sees of it


@dataclass(frozen=True)
class Job:
    """A job of a sweep as plain values, which any thread or process can run without Hydra."""

    work: Work
    settings: Settings
    folder: Path
    sweep_folder: Path
    hydra_files: HydraFiles
    title: str = ""

    def attempt(self, cache: CubeCache, report: Report | None = None) -> Score:
        (self.folder / FAILED).unlink(missing_ok=True)
        try:
            devices = self.settings["trainer"]["devices"]
            if (len(devices) if isinstance(devices, list) else devices) != 1:
                raise InputError("A sweep's job takes one device. hydra/launcher=gpus gives each job a GPU.")
            result = self.work(self.settings, self.folder, InSweep(self.sweep_folder, self.title, report, cache))
            self.hydra_files.write()
        except Exception as error:
            reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            self.fail(reason, traceback.format_exc())
            return None
        finally:
            gc.collect()  # a Trainer and its model refer to each other
        return result["validation"]["oa"] if result and result["validation"] else None

    def fail(self, reason: str, details: str = "") -> None:
        print(f"hsizoo: The job in {self.folder} failed. {reason}", file=sys.stderr)
        (self.folder / FAILED).write_text(f"{reason}\n\n{details}", encoding="utf-8")
        first_line = reason.partition("\n")[0]
        with (self.sweep_folder / FAILURES).open("a", encoding="utf-8", errors="backslashreplace") as failures:
            failures.write(f"{self.folder}: {first_line}\n")


class JobRunner:
    """What Hydra calls with each job's settings, alone or under any launcher.

    Under hsizoo's own launcher it only returns the `Job`, which the launcher then runs with the rest of its batch.
    """

    def __init__(self, work: Work) -> None:
        self.work, self.cache = work, CubeCache()

    def __call__(self, settings: Settings) -> Job | Score:
        hydra = HydraConfig.get()
        folder, at_once = Path(hydra.runtime.output_dir), settings["side_by_side"]
        hydra_files, alone = HydraFiles(folder, hydra.output_subdir), settings | {"side_by_side": 1}
        if hydra.mode != RunMode.MULTIRUN:
            self.work(alone, folder, None)
            hydra_files.write()
            return None

        if at_once != "auto":
            check_range("side_by_side", at_once, at_least=1, whole=True)
        sweep_folder = Path(hydra.runtime.cwd, hydra.sweep.dir)
        launcher = hydra.launcher._target_.rpartition(".")[2]
        # Hydra undoes these, and tells callbacks that the job has ended, as soon as this call returns.
        must_run_now = hydra.job.chdir or hydra.job.env_set or set(hydra.callbacks) - {"checks"}
        if launcher == "SideBySideLauncher" and not must_run_now:
            return Job(self.work, settings, folder, sweep_folder, hydra_files)
        if at_once not in ("auto", 1):
            raise InputError(
                "side_by_side works only with the default launcher, and without hydra.job.chdir, hydra.job.env_set "
                "or further Hydra callbacks."
            )
        job = Job(self.work, alone, folder, sweep_folder, hydra_files)
        return self._attempt_on_a_free_gpu(job) if launcher == "JoblibLauncher" else job.attempt(self.cache)

    def _attempt_on_a_free_gpu(self, job: Job) -> Score:
        trainer = job.settings["trainer"]
        trainer["enable_progress_bar"] = False
        with free_gpu(job.sweep_folder) as gpu:
            if gpu is not None and trainer["accelerator"] != "cpu":
                trainer["devices"] = [gpu]
            return job.attempt(self.cache)
