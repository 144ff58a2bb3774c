"""A checkpoint's metadata, read and checked without torch and without touching the weights."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from hsizoo.errors import InputError

FORMAT_VERSION = 1
KEY = "hsizoo"
SEEN = "seen."  # the prefix of the tensors that list the pixels a model has learnt from


@dataclass(frozen=True)
class Header:
    metadata: dict[str, Any]
    shapes: dict[str, list[int]]


def read_header(path: Path) -> Header:
    if not path.is_file():
        raise InputError(f"There is no checkpoint file at {path}.")
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(KEY)
            shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        with path.open("rb") as raw:
            pickled = raw.read(2) in (b"PK", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
        if pickled:
            raise InputError(
                f"{path} is a pickle or a torch archive, which could run code and is never opened. "
                "Give a run's model.safetensors."
            ) from error
        raise InputError(f"{path} is not a whole safetensors file: it is cut short, or of another kind.") from error
    if text is None:
        raise InputError(f"{path} is a safetensors file, but not an hsizoo checkpoint.")

    try:
        metadata = json.loads(text)
        newer = metadata["format"] > FORMAT_VERSION
        sound = newer or _is_sound(metadata)
    except (ValueError, KeyError, TypeError, RecursionError, OverflowError):
        sound = False
    if not sound:
        raise InputError(f"The metadata of {path} is damaged.")
    if newer:
        raise InputError(
            f"{path} has checkpoint format {metadata['format']}, newer than this hsizoo's {FORMAT_VERSION}. "
            "Upgrade hsizoo."
        )
    return Header(metadata, shapes)


def _is_sound(metadata: dict[str, Any]) -> bool:
    arguments, ids, names = metadata["arguments"], metadata["class_ids"], metadata["class_names"]
    centres = metadata["wavelengths"]
    return (
        metadata["format"] == FORMAT_VERSION
        and isinstance(metadata["method"], str)
        and isinstance(metadata["training"], dict)
        and type(arguments["bands"]) is int
        and len(ids) == len(set(ids)) == len(names) == arguments["classes"]
        and all(type(id_) is int and abs(id_) < 2**63 for id_ in ids)
        and all(isinstance(name, str) for name in names)
        and (centres is None or (len(centres) == arguments["bands"] and all(map(math.isfinite, centres))))
        and 0 < metadata["magnitude"] < math.inf
        and 0 <= metadata["gap"] < math.inf
    )
