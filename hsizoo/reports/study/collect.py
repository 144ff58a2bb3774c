"""Finds the runs under some folders, and counts what did not finish."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hsizoo.data.labels import Colour, Legend
from hsizoo.errors import InputError
from hsizoo.reports.study.settings import Flat, protocol_settings
from hsizoo.runs import RESULT_FORMAT
from hsizoo.runs.folder import EARLIER, FAILED, RESULT

_OWN_LABELS = {"data.labels", "data.table", "data.spectra"}


@dataclass(frozen=True, eq=False)
class FinishedRun:
    """A finished run, or one of the further classifiers (`variant`) that it scored on the same features."""

    folder: Path
    result: dict[str, Any]
    settings: Flat
    seeds: tuple[int, int]  # of the split, and of all else
    variant: str = ""

    @property
    def metrics(self) -> dict[str, Any] | None:
        return self.result["metrics"]

    @property
    def legend(self) -> Legend | None:
        classes = self.metrics and self.metrics["per_class"]
        if not classes:
            return None
        return Legend(tuple(c["id"] for c in classes), tuple(c["name"] for c in classes), self.colours)

    @property
    def colours(self) -> dict[int, Colour]:
        """The user's own, by class id."""
        return {int(id_): tuple(colour) for id_, colour in self.result.get("class_colours", {}).items()}

    @property
    def draw(self) -> tuple[str, int]:
        """Equal for the runs of two methods that make a pair."""
        return self.result["split_hash"], self.seeds[1]

    @property
    def folds(self) -> list[tuple[float, int]]:
        """Under cross-validation, each fold's OA and test pixels."""
        folds = self.result.get("folds") or {}
        return list(zip(folds["oa"], folds["test_pixels"], strict=True)) if folds.get("oa") else []

    @property
    def scene(self) -> tuple[Any, ...]:
        """Equal for runs on the same cube and labels. A benchmark's labels are pinned by their checksum."""
        labels = self.result.get("labels_hash") if self.settings.keys() & _OWN_LABELS else None
        data = sorted((key, value) for key, value in self.settings.items() if key.startswith("data."))
        return self.result["scene"]["name"], self.result["scene"]["hash"], labels, *data


@dataclass
class CollectedRuns:
    """The finished runs, and the folders that were left out, by the reason."""

    records: list[FinishedRun] = field(default_factory=list)
    runs: int = 0
    repeated: list[Path] = field(default_factory=list)
    failed: list[Path] = field(default_factory=list)
    unfinished: list[Path] = field(default_factory=list)
    unreadable: list[Path] = field(default_factory=list)
    reused: list[Path] = field(default_factory=list)

    def remarks(self) -> list[str]:
        kinds = (
            (self.failed, "job", f"failed (see {FAILED})"),
            (self.unfinished, "job", "not finished"),
            (self.unreadable, "folder", f"left out, with a {RESULT} that is damaged or not from this `hsizoo train`"),
            (self.repeated, "run", "left out for repeating the settings and the seed of another"),
            (self.reused, "folder", f"with older runs packed into {EARLIER}/, which are left out"),
        )
        return [
            f"{counted(len(folders), noun)} {what}: "
            + ", ".join(f"{folder.parent.name}/{folder.name}" for folder in folders[:5])
            + (" and others." if len(folders) > 5 else ".")
            for folders, noun, what in kinds
            if folders
        ]


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def collect(roots: Iterable[Path]) -> CollectedRuns:
    """Only `result.json` is needed of a run, so that its weights may have been deleted or left on a cluster."""
    found, seen = CollectedRuns(), set[Any]()
    for folder in dict.fromkeys(folder for root in roots for folder in _jobs(root)):
        if (folder / EARLIER).is_dir():
            found.reused.append(folder)
        if not (folder / RESULT).exists():
            (found.failed if (folder / FAILED).exists() else found.unfinished).append(folder)
            continue
        try:
            record = _read(folder)
            # The same run on another machine can have another fingerprint, but it must not count twice.
            drawn = record.seeds, record.result["split_hash"]
            protocol = record.scene, frozenset(record.settings.items()), record.result.get("code"), drawn
            identities = {record.result["fingerprint"], protocol}
        except (ValueError, KeyError, TypeError, AttributeError):
            found.unreadable.append(folder)
            continue
        if identities & seen:
            found.repeated.append(folder)
            continue
        seen |= identities
        found.runs += 1
        found.records += [record, *(_variant(record, name) for name in record.result.get("variants") or ())]
    if not found.records:
        raise InputError(" ".join(["There is no finished run to report.", *found.remarks(), "Check runs=."]))
    _tell_code_apart(found.records)
    return found


def _tell_code_apart(records: list[FinishedRun]) -> None:
    """Where a method's code was edited between runs, its digest becomes a setting, so that they are not averaged."""
    digests: dict[str, set[str | None]] = {}
    for record in records:
        digests.setdefault(record.settings["model"], set()).add(record.result.get("code"))
    for record in records:
        if len(digests[record.settings["model"]]) > 1 and (code := record.result.get("code")):
            record.settings["model.code"] = code[:8]


def _jobs(root: Path) -> list[Path]:
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Give runs= the folder of a sweep or of a run.")
    jobs, walked = [], set()
    for name, folders, files in os.walk(root, followlinks=True):
        if (here := Path(name).resolve()) in walked:
            folders.clear()
            continue
        walked.add(here)
        is_job = RESULT in files or FAILED in files or ".hydra" in folders
        jobs += [here] if is_job else []
        inner = (folder for folder in folders if not folder.startswith(".") and not (is_job and folder == EARLIER))
        folders[:] = sorted(inner, key=lambda folder: (len(folder), folder))
    return jobs


def _read(folder: Path) -> FinishedRun:
    result = json.loads((folder / RESULT).read_bytes())
    if result["format"] != RESULT_FORMAT:
        raise ValueError("another format")
    seed = result["config"]["seed"]
    seeds = result["config"]["split"].get("seed", seed), seed
    return FinishedRun(folder, result, protocol_settings(result), seeds)


def _variant(record: FinishedRun, name: str) -> FinishedRun:
    """The run with another classifier's figures, and without those that only its own classifier has."""
    metrics = record.result["variants"][name]
    scorings = {part: record.result.get(part) or {} for part in ("outside_training", "training_scene")}
    own = {
        "metrics": metrics,
        "validation": None,
        **{part: {"metrics": (scoring.get("variants") or {}).get(name)} for part, scoring in scorings.items()},
        "seconds": {"fit": metrics.get("fit_seconds")},
        "parameters": {"extractor": record.result["parameters"]["extractor"]},
        "macs": None,
        "calibration": None,
        "folds": (record.result.get("folds") or {}) | {"oa": metrics.get("fold_oa")},
        "curves": [],
    }
    return replace(record, result=record.result | own, variant=name)
