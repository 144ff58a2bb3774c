"""The files that a verb is asked to write, checked before it does any work."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode

from hsizoo.cli.launch import CLAIMED, Settings
from hsizoo.errors import InputError, check_choice
from hsizoo.evaluation.areas.points import holds_blank_points
from hsizoo.io.write.outputs import Output, check_outputs, check_place


def named_outputs(settings: Settings, kinds: Mapping[str, str]) -> list[Output]:
    """`kinds` gives the kind of output that each setting names. Settings that are null are left out."""
    return [Output(Path(settings[key]).expanduser(), kind) for key, kind in kinds.items() if settings[key]]


def guard_outputs(settings: Settings, outputs: list[Output], inputs: Iterable[str | Path]) -> None:
    """Refuse outputs that would cost the user a file: an input, one of their own, or another job's."""
    check_choice("overwrite", settings["overwrite"], (True, False))
    if settings["overwrite"]:
        for path, _ in outputs:
            holds_blank_points(path)  # refuses filled-in ones: no setting may cost someone their field work
    claim_for_job(path for path, _ in outputs)
    check_outputs([path for path, _ in outputs], inputs)
    for path, kind in outputs:
        check_place(path, kind, overwrite=settings["overwrite"])


def claim_for_job(paths: Iterable[Path], *, by_folder: bool = False) -> None:
    """In a sweep, a file belongs to the first job that names it."""
    hydra = HydraConfig.get()
    for path in paths if hydra.mode == RunMode.MULTIRUN else ():
        if CLAIMED.setdefault(path.resolve(), hydra.job.num) != hydra.job.num:
            named = path.parent if by_folder else path
            raise InputError(
                f"Several jobs of the sweep would write {path}, which now holds the first one's work. "
                f"Give each its own name, as in '{named.parent / named.stem}_${{hydra:job.num}}{named.suffix}'."
            )
