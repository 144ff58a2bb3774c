"""Outputs that appear whole or not at all."""

import os
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from hsizoo.errors import InputError

# Called just before the finished files move into place, with {destination: staged file}.
BeforePlacing = Callable[[Mapping[Path, Path]], None]


@contextmanager
def staged(
    target: Path, sidecars: Collection[Path] = (), before_placing: BeforePlacing | None = None
) -> Iterator[Path]:
    """Yield a hidden path to write `target` at. On success it, and all written beside it, moves into place.

    `target` moves after the other files, so if it is there, they all are. Only `sidecars`, which describe it, come
    later still. The old ones are deleted before it moves, so that a kill never leaves it with the wrong sidecar.
    Finished files that cannot be moved into place are kept in a folder beside it, which the error names.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    order = {sidecar.name: 2 for sidecar in sidecars} | {target.name: 1}
    with _hidden_folder(target.parent) as folder:
        yield folder / target.name
        written = sorted(filter(Path.is_file, folder.rglob("*")), key=lambda file: order.get(file.name, 0))
        places = [target.parent / file.relative_to(folder) for file in written]
        for file in written:
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())  # a full disk may show only now
        try:
            check_movable([*sidecars, *places])
            if before_placing:
                before_placing(dict(zip(places, written, strict=True)))
            for sidecar in sidecars:
                sidecar.unlink(missing_ok=True)
            for file, place in zip(written, places, strict=True):
                place.parent.mkdir(exist_ok=True)
                file.replace(place)
        except OSError as error:
            raise keep_unplaced(folder, target, error) from error


@contextmanager
def _hidden_folder(parent: Path) -> Iterator[Path]:
    """A folder of tempfile's will not do: on Windows, files made in it stay unreadable to others once moved."""
    folder = parent / f".partial-{uuid4().hex[:12]}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def check_movable(files: Iterable[Path]) -> None:
    """Raise an OSError for a file that is read-only, or that another program holds open on Windows."""
    for file in filter(Path.is_file, files):
        try:
            file.open("rb+").close()
            file.rename(file)
        except PermissionError as error:
            raise PermissionError(error.errno, f"{file.name} is read-only, or open in another program") from error


def keep_unplaced(folder: Path, target: Path, cause: OSError) -> InputError:
    """Save the staging `folder` of `target` from deletion, and return the error that says where it is."""
    kept = folder.rename(target.with_name(f"unplaced-{time.strftime('%H%M%S')}-{folder.name[-4:]}"))
    return InputError(f"Cannot put {target} in place: {cause.strerror or cause}. The finished work is in {kept}.")
