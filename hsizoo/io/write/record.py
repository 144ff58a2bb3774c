"""The record of finished work: which job wrote which files, and whether they are still as it left them.

A run, a folder of maps and a report each keep one in their folder. It is the only reason for which hsizoo ever
replaces a file without `overwrite=true`.
"""

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hsizoo.hashing import digest


class Entry(NamedTuple):
    """One file, as a job wrote it."""

    name: str  # its path from the record's folder
    size: int
    modified: int  # in nanoseconds
    sha256: str
    job: str  # the job's fingerprint
    facts: dict[str, Any]  # whatever else the job wants to remember


class Record:
    """A hidden file with a line of JSON for each entry. Lines are only ever added, so a kill loses none.

    Each verb has a file of its own, so that a report never takes the files of a run in the same folder for its own.
    """

    def __init__(self, folder: Path, verb: str) -> None:
        self.folder, self.path = folder, folder / f".hsizoo-{verb}"
        self._entries: defaultdict[str, list[Entry]] = defaultdict(list)
        lines = self.path.read_bytes().splitlines() if self.path.is_file() else []
        for line in lines:
            with suppress(ValueError, TypeError):  # a kill may have cut the line short
                entry = Entry(**json.loads(line))
                self._entries[entry.name].append(entry)

    def add(self, files: Mapping[Path, Path], job: str = "", facts: Mapping[str, Any] | None = None) -> None:
        """List a job's files. `files` maps the place of each to where it lies now.

        Call this while they are still staged. Then a kill cannot leave a file in place that the record does not know.
        """
        entries = []
        for place, file in files.items():
            name, status = self.name_of(place), file.stat()
            known = self._with_stamp(name, status) if file == place else None
            sha256 = known.sha256 if known else _sha256(file)
            entries.append(Entry(name, status.st_size, status.st_mtime_ns, sha256, job, dict(facts or {})))
        self._append(entries)

    def find(self, file: Path) -> Entry | None:
        """The entry of the last job that wrote `file` as it is now. None if it is missing, edited or someone else's.

        The file is read only if its time has changed and its size has not, as after a copy to another machine.
        """
        name = self.name_of(file)
        if name not in self._entries or not file.is_file():
            return None
        status = file.stat()
        if entry := self._with_stamp(name, status):
            return entry
        candidates = [entry for entry in reversed(self._entries[name]) if entry.size == status.st_size]
        sha256 = _sha256(file) if candidates else None
        for entry in candidates:
            if entry.sha256 == sha256:
                with suppress(OSError):  # the new time only saves reading the file again
                    self._append([entry._replace(modified=status.st_mtime_ns)])
                return entry
        return None

    def name_of(self, file: Path) -> str:
        """The path from the record's folder, which stays the same when both are moved together."""
        try:
            return Path(os.path.relpath(file, self.folder)).as_posix()
        except ValueError:  # on Windows, it lies on another drive
            return file.absolute().as_posix()

    def _with_stamp(self, name: str, status: os.stat_result) -> Entry | None:
        stamp = status.st_size, status.st_mtime_ns
        return next((entry for entry in reversed(self._entries[name]) if (entry.size, entry.modified) == stamp), None)

    def _append(self, entries: list[Entry]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write("".join("\n" + json.dumps(entry._asdict()) for entry in entries))
        for entry in entries:
            self._entries[entry.name].append(entry)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return digest(iter(partial(file.read, 2**20), b""))
