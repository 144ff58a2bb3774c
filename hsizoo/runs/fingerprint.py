"""What tells one run from another, so that a finished run is not repeated."""

import json
from collections.abc import Iterator
from typing import Any

from hsizoo import __version__
from hsizoo.hashing import digest

# These leave a run's files as they are: where things lie, what a job shows, and what other settings copy from.
_INERT = {
    *(
        "data.root",
        "test.root",
        "side_by_side",
        "trainer.default_root_dir",
        "trainer.logger",
        "trainer.log_every_n_steps",
    ),
    *("trainer.enable_progress_bar", "trainer.enable_model_summary", "trainer.profiler"),
    *("paper", "masks", "data.train_fraction", "imports", "overwrite"),
}


def fingerprint(config: dict[str, Any], *inputs: object) -> str:
    """Equal only for runs that must give the same result: the same settings on the same `inputs`."""
    described = [dict(flat_settings(_without_modules(config))), inputs, __version__]
    return digest([json.dumps(described, sort_keys=True, default=repr)])


def _without_modules(value: Any) -> Any:
    """Each `_target_` as its class's name alone, so that moving a module repeats no run."""
    if isinstance(value, list):
        return [_without_modules(each) for each in value]
    if isinstance(value, dict):
        return {
            key: str(each).rpartition(".")[2] if key == "_target_" else _without_modules(each)
            for key, each in value.items()
        }
    return value


def flat_settings(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        if (key := f"{prefix}{name}") in _INERT or value is None or (key, value) == ("match", True):
            continue
        if isinstance(value, dict):
            yield from flat_settings(value, f"{key}.")
        elif key == "trainer.devices" and isinstance(value, list):  # how many sets the size of a step; which does not
            yield key, len(value)
        else:
            yield key, value
