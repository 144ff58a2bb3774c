"""Runs a verb under Hydra, and turns Hydra's failures into short messages."""

import difflib
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from hsizoo.configs import CONF
from hsizoo.errors import InputError

Settings = dict[str, Any]

# The settings whose values are paths, and so are taken as text whatever characters they hold.
PATHS = {
    *("checkpoint", "input", "output", "confidence", "probabilities", "areas", "init_from", "runs", "masks"),
    *("map", "reference", "novelty", "baseline"),  # a baseline is no path, but may hold a comma too
    *("data.cube", "data.labels", "data.root", "split.train", "split.test", "hydra.run.dir", "hydra.sweep.dir"),
    *("data.table", "data.spectra", "data.mask", "data.exclude", "data.white", "data.dark"),
    *(f"test.{key}" for key in ("cube", "labels", "root", "table", "spectra", "mask", "exclude", "white", "dark")),
    *("mask", "exclude", "white", "dark"),
}
SWEEP_FLAGS = {"-m", "--multirun"}


class Stop(SystemExit):
    """Ends the command with a message from within a Hydra callback, where Hydra would swallow an `InputError`."""


@contextmanager
def advice_on_card_memory() -> Iterator[None]:
    """torch, cuBLAS and cuDNN each have their own error for a full card."""
    try:
        yield
    except RuntimeError as error:
        if not re.search(r"CUDA( error:)? out of memory|STATUS_ALLOC_FAILED|DEVICE_ALLOCATION_FAILED", str(error)):
            raise
        raise InputError(
            "The card ran out of memory. Close other programs that use it, train with a smaller model.batch_size, "
            "or use the CPU: trainer.accelerator=cpu to train, device=cpu to map."
        ) from error


def launch(
    verb: str, job: Callable[[Settings], Any], arguments: list[str], manual: str | None, outputs: Collection[str] = ()
) -> None:
    """Call `job` with the plain values of conf/<verb>.yaml, once or for each job of a sweep.

    `outputs` are the settings that name what the job writes.
    """
    if {"-h", "--help"} & set(arguments):
        print(f"{manual}\nSettings and their defaults:\n\n{_settings(verb)}")
        return

    faults: list[Exception] = []
    claimed: set[Path] = set()
    program = sys.argv

    def task(config: DictConfig) -> Any:
        sys.argv = program  # Lightning starts a parallel fit's other processes with these arguments
        try:
            settings = cast(Settings, OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
            _claim([Path(settings[key]).expanduser() for key in outputs if settings[key]], claimed)
            with advice_on_card_memory():
                return job(settings)
        except (InputError, OSError, OmegaConfBaseException) as fault:
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                raise
            faults.append(fault)  # raised below, where Hydra no longer adds words of its own

    if emptied := {"model=null", "data=null", "split=null", "trainer=null"} & set(arguments):
        raise InputError(f"{emptied.pop()} is not a choice. See `hsizoo {verb} --help`.")
    sweeps = not SWEEP_FLAGS.isdisjoint(arguments)
    if sweeps:  # Hydra refuses the flag if it stands between two settings
        arguments = ["-m", *(argument for argument in arguments if argument not in SWEEP_FLAGS)]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # raise, instead of printing a traceback and exiting
    sys.argv = [f"hsizoo {verb}", *(_quoted(argument, sweeps) for argument in arguments)]
    try:
        hydra.main(str(CONF), verb, version_base="1.3")(task)()
        if faults:
            raise faults[0]
    except Stop as stop:
        raise InputError(str(stop.code)) from None
    except MissingMandatoryValue as error:
        raise InputError(f"Give {error.full_key}=... (see `hsizoo {verb} --help`).") from error
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_explain(error, verb)) from error
    finally:
        sys.argv = program


def _claim(paths: list[Path], claimed: set[Path]) -> None:
    """Refuse outputs that an earlier job of this command has named. `overwrite=true` is not meant for those."""
    for path in paths:
        if path.resolve() in claimed:
            named = path.parent if "*" in path.name else path
            raise InputError(
                f"Several jobs of the sweep would write {path}, so only the first has run. "
                f"Give each its own name, as in '{named.parent / named.stem}_${{hydra:job.num}}{named.suffix}'."
            )
    claimed.update(path.resolve() for path in paths)


def _settings(verb: str) -> str:
    """The verb's config file, whose comments are its reference, without what is meant for Hydra."""
    text = (CONF / f"{verb}.yaml").read_text(encoding="utf-8")
    return re.sub(r"(?m)^(defaults|hydra):\n( .*\n)+\n?", "", text).strip()


def _quoted(argument: str, sweeps: bool) -> str:
    """Quote what Hydra's grammar would refuse or misread: paths with accents, brackets, commas or only digits."""
    key, equals, value = argument.partition("=")
    if not equals or key.startswith("-") or value in ("", "null") or value.startswith(("'", '"')):
        return argument
    if key.lstrip("+") in PATHS and (names := _listed_paths(value)):
        return f"{key}=[{','.join(map(_text, names))}]"
    if key.endswith(".dir"):  # Hydra would make a folder called ~
        value = os.path.expanduser(value)  # noqa: PTH111
    try:
        override = OverridesParser.create().parse_override(argument)
        if key.lstrip("+") not in PATHS or (sweeps and override.is_sweep_override() and "dir" not in key):
            return argument
    except HydraException:
        if key.lstrip("+") not in PATHS and (value.isascii() or value.startswith(("[", "{"))):
            words = r"""'[^']*'|"[^"]*"|[^][{},:\s](?:[^][{},:]*[^][{},:\s])?"""  # in a list or a dict
            return f"{key}={re.sub(words, lambda word: _text(word[0], only_non_ascii=True), value)}"
    return f"{key}={_text(value)}"


def _listed_paths(value: str) -> list[str]:
    """The names in [a.tif, 'b.tif'], unless that is itself a file's name."""
    inner = re.fullmatch(r"\[((?:(?!\],\[).)+)\]", value)  # one list, and not a sweep over several: [a],[b]
    if not inner or os.path.exists(value):  # noqa: PTH110
        return []
    return [name.strip().strip("'\"") for name in re.findall(r"""\s*'[^']*'|\s*"[^"]*"|[^,]+""", inner[1])]


def _text(value: str, only_non_ascii: bool = False) -> str:
    if only_non_ascii and (value.isascii() or value[0] in "'\""):
        return value
    return QuotedString(value, Quote.single).with_quotes()


def _explain(error: Exception, verb: str) -> str:
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        close = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, error.options, 1))
        return f"There is no {group}={name}.{close} Choose from {', '.join(error.options)}."
    first = str(error).splitlines()[0]
    if first.startswith("Ambiguous value"):
        return f"{first}. Add -m to sweep over the values, or write a list as [a,b]."
    if isinstance(error, OverrideParseException):
        return f"Cannot read {error.override!r}. A setting is written name=value, with text in quotes."
    if unknown := re.match(r"Could not override '(.+?)'", first):
        if unknown[1] in ("data.cube", "data.labels", "data.table", "data.spectra"):
            return f"{unknown[1]} needs data=custom."
        return f"There is no setting {unknown[1]} here. `hsizoo {verb} --cfg job` shows those that apply."
    return first.rstrip(".") + f". See `hsizoo {verb} --help`."
