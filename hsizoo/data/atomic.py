"""Outputs that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a hidden path to write `target` at. On success it, and all written beside it, moves into place.

    `target` moves last, so its presence vouches for the others (an ENVI header, a run's other files).
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
        yield Path(folder) / target.name
        written = sorted(Path(folder).iterdir(), key=lambda file: file.name == target.name)
        for file in written:
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())  # a full disk may show only now
        for file in written:
            file.replace(target.with_name(file.name))
