"""The one digest by which files, splits and settings are told apart."""

import hashlib
from collections.abc import Iterable

import numpy as np


def digest(parts: Iterable[str | bytes | np.ndarray]) -> str:
    """The SHA-256 of these texts, bytes and arrays, one after another, in hexadecimal.

    Results and checkpoints hold such digests, so what goes into each must stay the same from version to version.
    """
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(np.ascontiguousarray(part).data)
        else:
            state.update(part.encode() if isinstance(part, str) else part)
    return state.hexdigest()
