"""The command line: one module a verb. Only this package knows Hydra."""

import argparse
import importlib
import sys
from importlib.util import find_spec
from pathlib import Path

from hsizoo import __version__
from hsizoo.cli.process import print_any_name, share_the_cores
from hsizoo.errors import InputError
from hsizoo.text import printable

VERBS = {
    "train": "train a model on a scene, score it, and save it with its map",
    "predict": "map a cube with a checkpoint",
    "encode": "write a cube reduced to a checkpoint's codes or features",
    "evaluate": "score a checkpoint on labels that it has not learnt from",
    "sample": "draw points at which to check a map, or suggest where to label next",
    "assess": "estimate a map's accuracy and its classes' true areas from those points",
    "report": "turn runs into tables and figures, for a paper or a browser",
    "inspect": "describe a checkpoint, a cube, a label file or a scene",
    "push": "upload a checkpoint to the Hugging Face Hub, with a model card",
    "export": "write a checkpoint as ONNX, with its preprocessing inside",
    "list": "show the models with their papers, and which scenes are on disk",
}

IMPORTED: list[str] = []  # the modules that the present command has named


def usage() -> str:
    verbs = "".join(f"  {verb:<9} {purpose}\n" for verb, purpose in VERBS.items())
    return (
        "hsizoo labels the pixels of hyperspectral scenes.\n\nusage: hsizoo VERB [setting=value ...]\n\n"
        f"{verbs}\n`hsizoo VERB --help` shows a verb's settings and examples.\n"
        "`--import FILE.py` after any verb makes a method of your own known to it."
    )


def main(argv: list[str] | None = None) -> int:
    verb, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if verb in ("-h", "--help", "--version"):
        print(__version__ if verb == "--version" else usage())
        return 0
    try:
        if verb not in VERBS:
            raise InputError(f"There is no verb {verb!r}. Choose from {', '.join(VERBS)}.")
        share_the_cores()
        print_any_name()
        importlib.import_module(f"{__name__}.{verb}").main(import_own_code(arguments))
    except (InputError, OSError) as error:
        print(*map(printable, f"hsizoo: {error}".split("\n")), sep="\n", file=sys.stderr)  # it may quote a file
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def import_own_code(arguments: list[str]) -> list[str]:
    """Import each `--import FILE.py` or `--import MODULE`, and return the other arguments."""
    parser = argparse.ArgumentParser("hsizoo", add_help=False, allow_abbrev=False)
    parser.add_argument("--import", dest="sources", action="append", default=[], metavar="FILE.py|MODULE")
    given, others = parser.parse_known_args(arguments)
    IMPORTED.clear()
    for source in given.sources:
        name = _put_on_path(Path(source).expanduser()) if source.endswith(".py") else source
        try:
            importlib.import_module(name)
        except (ImportError, SyntaxError) as error:
            raise InputError(f"Cannot import {source}: {error}. --import takes a .py file or a module.") from error
        IMPORTED.append(name)
    return others


def _put_on_path(file: Path) -> str:
    """The file's module name. A config's `_target_`, and a sweep's other processes, then find it by that name."""
    if not file.is_file():
        raise InputError(f"Cannot import {file}: there is no such file.")
    sys.path.append(str(file.absolute().parent))
    found = find_spec(file.stem) if file.stem.isidentifier() else None
    if not (found and found.origin and Path(found.origin).resolve() == file.resolve()):
        raise InputError(f"Cannot import {file}: its name is another module's, or no Python name. Rename it.")
    return file.stem
