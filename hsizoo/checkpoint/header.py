"""A checkpoint's metadata and checksum, read and checked without torch."""

import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import safetensors
from safetensors import SafetensorError, safe_open

from hsizoo.checkpoint.migrate import migrate_metadata, migrate_tensors
from hsizoo.checkpoint.sources import Source, fetched, shown
from hsizoo.data.labels import MAX_CLASSES
from hsizoo.errors import InputError

FORMAT_VERSION = 2
KEY = "hsizoo"
SCENE = "scene."  # the prefix of the tensors that hold what a model knows of its training scenes
SEEN = "seen."  # in format 1, of those that list the pixels it has learnt from
NOVELTY = "novelty."  # the prefix of the tensors of a model's `Novelty`

MAX_HEADER = 2**24  # bytes; the confusion matrix of 1,000 classes takes a fifth of this
MAX_ARGUMENT = 2**32  # a seed is the largest whole number that a method takes
MAX_LIST = 64  # values in one argument

_PICKLES = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")

FIELD = "checksum"


@dataclass(frozen=True)
class Header:
    path: Path  # of a download, only while it is open
    name: str  # for messages
    metadata: dict[str, Any]
    shapes: dict[str, list[int]]

    def sha256(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def is_intact(self) -> bool:
        """Whether the file fits its checksum. Format 1 has none."""
        if self.metadata["format"] == 1:
            return FIELD not in self.metadata
        return self.metadata[FIELD] == checksum(self.metadata, self.path.read_bytes())

    @property
    def seen_pixels(self) -> int:
        if self.metadata["format"] > 1:
            return self.metadata["seen_pixels"]
        return sum(shape[1] for name, shape in self.shapes.items() if name.startswith(SEEN))


def is_safetensors(path: Path) -> bool:
    """Whether the file starts like one: eight bytes of length, then JSON."""
    with path.open("rb") as file:
        start = file.read(9)
    return start[4:] == b"\0\0\0\0{"


@contextmanager
def open_checkpoint(source: Source) -> Iterator[Header]:
    with fetched(source) as path:
        name = shown(source)
        _check_kind(path, name)
        try:
            with safe_open(path, "numpy") as file:
                text = (file.metadata() or {}).get(KEY)
                shapes = {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise InputError(f"{name} is not a whole safetensors file: it is cut short or damaged.") from error
        if text is None:
            raise InputError(f"{name} is a safetensors file, but not an hsizoo checkpoint.")
        metadata = migrate_metadata(_parse(text, shapes, name))
        yield Header(path, name, metadata, migrate_tensors(metadata, shapes))


def _check_kind(path: Path, name: str) -> None:
    with path.open("rb") as file:
        start = file.read(64)
    if is_safetensors(path):
        if int.from_bytes(start[:8], "little") > MAX_HEADER:
            raise InputError(f"{name} claims over {MAX_HEADER // 2**20} MiB of metadata, which no checkpoint has.")
    elif start.startswith(_PICKLES):
        raise InputError(
            f"{name} is a pickle or a zip, such as Lightning's .ckpt. It could run code, so it is never opened. "
            "Give a run's model.safetensors."
        )
    elif start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
        raise InputError(f"{name} is a web page, not a checkpoint. Use the direct link to the file, or hf://user/repo.")
    elif start.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is only a Git LFS pointer. Run `git lfs pull`, or use hf://user/repo.")
    else:
        raise InputError(f"{name} is {'not a safetensors file' if start else 'empty'}. Give a run's model.safetensors.")


def _parse(text: str, shapes: dict[str, list[int]], name: str) -> dict[str, Any]:
    try:
        metadata = json.loads(text)
        version = metadata["format"]
        newer = type(version) is int and version > FORMAT_VERSION
        fault = None if newer else next((part for part, sound in _checks(metadata, shapes) if not sound), None)
    except KeyError as error:
        fault = f"no {error}"
    except (ValueError, TypeError, AttributeError, RecursionError, OverflowError):
        fault = "unreadable"
    if fault:
        raise InputError(f"The metadata of {name} is damaged ({fault}). Get the file again.")
    if newer:
        raise InputError(
            f"{name} has checkpoint format {version}, newer than this hsizoo's {FORMAT_VERSION}. Upgrade hsizoo."
        )
    return metadata


def _checks(metadata: dict[str, Any], shapes: dict[str, list[int]]) -> Iterator[tuple[str, bool]]:
    """Each part, and whether it is sound. Later checks rely on the earlier ones."""
    yield "format", _is_whole(metadata["format"], 1, FORMAT_VERSION)
    yield from ((key, isinstance(metadata[key], str)) for key in ("hsizoo", "method"))
    yield from ((key, isinstance(metadata[key], dict)) for key in ("arguments", "training"))
    yield "arguments", all(map(_is_plain, metadata["arguments"].values()))

    bands, classes = metadata["arguments"]["bands"], metadata["arguments"]["classes"]
    yield "bands", _is_whole(bands, 1) and shapes.get("preprocess.shift") == [bands]
    yield "classes", _is_whole(classes, 2, MAX_CLASSES)
    ids, names, centres = metadata["class_ids"], metadata["class_names"], metadata["wavelengths"]
    yield "class_ids", _is_list(ids, classes) and all(_is_whole(id_, -(2**63), 2**63 - 1) for id_ in ids)
    yield "class_ids", all(one < other for one, other in pairwise(ids))
    yield "class_names", _is_list(names, classes) and all(isinstance(each, str) for each in names)
    colours = metadata.get("class_colours", [None] * classes)
    yield "class_colours", _is_list(colours, classes) and all(each is None or _is_colour(each) for each in colours)
    yield "wavelengths", centres is None or (_is_list(centres, bands) and all(map(_is_number, centres)))
    yield "magnitude", _is_number(metadata["magnitude"]) and metadata["magnitude"] > 0
    if metadata["format"] > 1:
        yield FIELD, isinstance(metadata[FIELD], str)
        yield "seen_pixels", _is_whole(metadata["seen_pixels"], 0, 2**63)
    temperature = metadata.get("temperature", 1)
    yield "temperature", _is_number(temperature) and 1e-3 < temperature < 1e3
    yield "gap", _is_whole(metadata["gap"], 0)
    yield "origin", isinstance(metadata.get("origin"), str | None)
    yield "corrections", all(role in ("white", "dark", "mask") for role in metadata.get("corrections", ()))
    yield "seen pixels", all(len(shape) == 2 and shape[0] == 3 for key, shape in shapes.items() if key.startswith(SEEN))


def _is_whole(value: object, low: int, high: int = MAX_ARGUMENT) -> bool:
    return type(value) is int and low <= value <= high


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _is_list(value: object, length: int) -> bool:
    return isinstance(value, list) and len(value) == length


def _is_colour(value: Any) -> bool:
    return _is_list(value, 3) and all(_is_whole(level, 0, 255) for level in value)


def _is_plain(value: object) -> bool:
    if isinstance(value, list):
        return len(value) <= MAX_LIST and all(map(_is_plain, value))
    if type(value) is int:
        return abs(value) <= MAX_ARGUMENT
    return value is None or isinstance(value, bool | str) or _is_number(value)


def checksum(metadata: dict[str, Any], file: bytes) -> str:
    """Of all other metadata and of the tensors of a safetensors `file`, in whatever order it holds them."""
    others = {key: value for key, value in metadata.items() if key != FIELD}
    digest = hashlib.sha256(json.dumps(json.loads(json.dumps(others)), sort_keys=True).encode())
    for name, tensor in sorted(safetensors.deserialize(file), key=lambda named: named[0]):
        digest.update(json.dumps([name, tensor["dtype"], tensor["shape"]]).encode())
        digest.update(tensor["data"])
    return digest.hexdigest()
