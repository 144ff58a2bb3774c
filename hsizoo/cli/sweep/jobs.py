"""One job of a sweep, and its .hydra folder. A job that fails leaves failed.txt, and the others go on."""

import gc
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hsizoo.cli.launch import Settings
from hsizoo.data.cache import CubeCache
from hsizoo.errors import InputError
from hsizoo.progress import Report
from hsizoo.runs.folder import FAILED, RESULT

RECORD = ".hydra"


class HydraRecord:
    """Takes over what Hydra has put in a folder of its own inside .hydra, as conf/train.yaml tells it to."""

    def __init__(self, folder: Path, subfolder: str | None) -> None:
        self.folder, self.files = folder, dict[str, bytes]()
        if subfolder and Path(subfolder).parent == Path(RECORD) and (folder / subfolder).is_dir():
            for file in list((folder / subfolder).iterdir()):
                self.files[file.name] = file.read_bytes()
                file.unlink()
            (folder / subfolder).rmdir()
        if not (folder / RESULT).exists():
            self.write()

    def write(self) -> None:
        for name, content in self.files.items():
            (self.folder / RECORD / name).write_bytes(content)


@dataclass(frozen=True)
class InSweep:
    """What a run needs to know of the sweep that it belongs to."""

    folder: Path
    title: str  # the settings that tell this job from the others
    report: Report | None  # takes the fit's progress, in place of a bar of its own
    cache: CubeCache  # of this process, so that its jobs open and prepare each scene once


Work = Callable[[Settings, Path, InSweep | None], dict[str, Any] | None]


@dataclass(frozen=True)
class Job:
    work: Work
    settings: Settings
    folder: Path
    sweep_folder: Path
    record: HydraRecord
    overrides: tuple[str, ...]  # those that tell it from the sweep's other jobs, once they are all known

    @property
    def title(self) -> str:
        return " ".join(self.overrides)

    def attempt(self, cache: CubeCache, report: Report | None = None) -> dict[str, Any] | None:
        (self.folder / FAILED).unlink(missing_ok=True)
        try:
            devices = self.settings["trainer"]["devices"]
            if (len(devices) if isinstance(devices, list) else devices) != 1:
                raise InputError("A sweep's job takes one device. hydra/launcher=gpus gives each job a GPU.")
            result = self.work(self.settings, self.folder, InSweep(self.sweep_folder, self.title, report, cache))
            self.record.write()
        except Exception as error:
            reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            self.fail(reason, traceback.format_exc())
            return None
        finally:
            gc.collect()  # a Trainer and its model refer to each other
        return result

    def fail(self, reason: str, details: str = "") -> None:
        print(f"hsizoo: The job in {self.folder} failed. {reason}", file=sys.stderr)
        (self.folder / FAILED).write_text(f"{reason}\n\n{details}", encoding="utf-8")
