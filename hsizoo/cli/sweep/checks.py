"""What a sweep checks under any launcher: its scenes and masks before the first job, and its failures at the end."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NoReturn

from hydra import compose
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from hsizoo.cli import build
from hsizoo.cli.launch import Stop
from hsizoo.cli.sweep.jobs import FAILURES
from hsizoo.data.splits.masks import MaskSplit
from hsizoo.errors import InputError
from hsizoo.io.benchmarks.catalog import CATALOG
from hsizoo.io.benchmarks.load import is_on_disk
from hsizoo.io.raster.formats import existing_file


class SweepChecks(Callback):
    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        hydra = config.hydra
        Path(hydra.sweep.dir, FAILURES).unlink(missing_ok=True)  # a sweep that was killed may have left it
        lines = [f"{key}={value}" for key, value in (hydra.sweeper.get("params") or {}).items()]
        overrides = {
            override.key_or_group: override
            for override in OverridesParser.create().parse_overrides([*lines, *hydra.overrides.task])
        }
        if "optuna" in hydra.sweeper._target_ and not (config.split.val_fraction or "split.val_fraction" in overrides):
            raise Stop("Optuna is given validation scores, never test scores. Set split.val_fraction=0.2.")

        def choices(group: str) -> list[str]:
            return _values(overrides[group]) if group in overrides else [hydra.runtime.choices[group]]

        splits, scenes = choices("split"), choices("data")
        if faults := dict(_missing_masks(splits, scenes, overrides)):
            where = " masks=FOLDER says where they are." if "fixed" in faults and "masks" in config else ""
            _stop(f"Missing masks for split={','.join(faults)}.{where}", "split", splits, faults)
        if faults := dict(_missing_scenes(scenes, config.data.get("root"))):
            _stop(f"Missing scenes: {', '.join(faults)}.", "data", scenes, faults)
        tested = _values(overrides["test.name"]) if "test.name" in overrides else [getattr(config.test, "name", "")]
        if faults := dict(_missing_scenes(tested, getattr(config.test, "root", None) or config.data.get("root"))):
            _stop(f"Missing scenes: {', '.join(faults)}.", "test.name", tested, faults)

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        listing = Path(config.hydra.sweep.dir, FAILURES)
        if listing.exists():
            failures = sorted(listing.read_text(encoding="utf-8").splitlines())
            listing.unlink()
            raise Stop("\n".join([f"{len(failures)} of the sweep's jobs failed.", *failures]))


def _values(override: Override) -> list[str]:
    return list(override.sweep_string_iterator()) if override.is_sweep_override() else [str(override.value())]


def _missing_scenes(names: list[str], root: str | None) -> Iterator[tuple[str, InputError]]:
    for name in (name for name in names if name in CATALOG and not is_on_disk(name, root)):
        try:
            build.campaign({"name": name, "root": root})
        except InputError as fault:
            yield name, fault


def _missing_masks(
    names: list[str], scenes: list[str], overrides: dict[str, Override]
) -> Iterator[tuple[str, InputError]]:
    relevant = (overrides.get(key) for key in ("experiment", "masks", "split.train", "split.test", "data.root"))
    given = [str(each.input_line) for each in relevant if each and not each.is_sweep_override()]
    for name, scene in product((name for name in names if name in ("masks", "fixed")), scenes):
        config = compose("train", [*given, f"split={name}", f"data={scene}"])
        try:
            for path in filter(None, (config.split.get("train"), config.split.get("test"))):
                existing_file(path)
            if scene in CATALOG and CATALOG[scene].masks and not config.split.get("train"):
                MaskSplit()(build.campaign({"name": scene, "root": config.data.root}))
        except InputError as fault:
            yield name, fault


def _stop(what: str, group: str, asked: list[str], faults: dict[str, InputError]) -> NoReturn:
    others = ",".join(name for name in asked if name not in faults)
    advice = f" Add {group}={others} to go without them." if others else ""
    raise Stop("\n".join([f"{what}{advice}", *map(str, faults.values())]))
