"""Whether a method's code has been edited: a digest of its source, and its outputs for a few made-up inputs."""

import ast
import sys
import sysconfig
import tokenize
from collections.abc import Iterable
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
import torch

from hsizoo.engine.fast.shared_pass import agree
from hsizoo.engine.method import Method
from hsizoo.hashing import digest
from hsizoo.layers.batch_norm import evaluating

MODEL_CODE = ("hsizoo.models.", "hsizoo.layers.")  # the part of the zoo that says what a method is
INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))

ROWS, COLUMNS = 3, 16
TOLERANCE = 2e-2  # of the outputs' range, far above what devices and library versions differ by

Probe = list[list[list[float]]]  # a few columns of the preprocessed spectra, of the features and of the logits


class Import(NamedTuple):
    module: str
    name: str  # of what is taken from it; empty if the module itself is imported
    alias: str | None


class Source(NamedTuple):
    body: str  # the digest of a module's code, without its imports, comments and docstrings
    imports: list[Import]


def code_digest(names: Iterable[str], *, with_zoo: bool = True) -> str | None:
    """Of these modules and all that they import from the user's own files and, `with_zoo`, from the zoo's models.

    A module counts by what it holds and not by its name, so moving it changes nothing. The digest is None if there is
    no such code, or it has no file, as in a notebook.
    """
    sources = _reached(list(names), with_zoo)

    def origin(module: str) -> str:
        if module in sources:
            return sources[module].body
        return "hsizoo" if module.partition(".")[0] == "hsizoo" else module

    def with_imports(source: Source) -> str:
        imports = {f"{origin(each.module)} {each.name} {each.alias};" for each in source.imports}
        return digest([source.body, *sorted(imports)])

    return digest(sorted(map(with_imports, sources.values()))) if sources else None


def _reached(waiting: list[str], with_zoo: bool) -> dict[str, Source]:
    """The modules that count, by name."""
    packages = {name.partition(".")[0] for name in waiting} - {"hsizoo", "lightning", "torch"}
    sources: dict[str, Source] = {}
    while waiting:
        name = waiting.pop()
        module = sys.modules.get(name)
        if name in sources or module is None:
            continue
        file, package = str(getattr(module, "__file__", None)), name.partition(".")[0]
        if package == "hsizoo":
            counts = with_zoo and name.startswith(MODEL_CODE)
        else:
            counts = package in packages or not file.startswith(INSTALLED)
        if counts and file.endswith(".py") and Path(file).is_file():
            sources[name] = _read(module, id(module.__spec__))
            for each in sources[name].imports:
                waiting += [each.module, f"{each.module}.{each.name}"]
    return sources


@cache
def _read(module: ModuleType, _version: int) -> Source:
    """Once for each import of the module: a sweep goes on with the code that it loaded, even if the file is edited."""
    with tokenize.open(str(module.__file__)) as file:
        lines = file.readlines()
    tree = ast.parse("".join(lines))
    for token in list(tokenize.generate_tokens(iter(lines).__next__)):
        if token.type == tokenize.COMMENT:
            row, column = token.start
            lines[row - 1] = lines[row - 1][:column]

    imports, left_out = [], list[ast.stmt]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [Import(alias.name, "", alias.asname) for alias in node.names]
            left_out.append(node)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.__package__)
            imports += [Import(source, alias.name, alias.asname) for alias in node.names]
            left_out.append(node)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):  # a docstring
            left_out.append(node)

    # From the last to the first, so that the positions of the others hold. Columns count bytes.
    encoded = [line.encode() for line in lines]
    for statement in sorted(left_out, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        first, last = statement.lineno - 1, (statement.end_lineno or statement.lineno) - 1
        rest = encoded[first][: statement.col_offset] + encoded[last][statement.end_col_offset :]
        encoded[first : last + 1] = [rest]
    return Source(digest([b"\n".join(filter(None, map(bytes.rstrip, encoded)))]), imports)


@torch.no_grad()
def probe(model: Method) -> Probe:
    random = np.random.RandomState(0)  # whose numbers NumPy promises never to change
    preprocess, side = model.preprocess, 2 * model.margin + 1

    def draw(*shape: int) -> torch.Tensor:
        return torch.from_numpy(random.random_sample(shape)).to(preprocess.shift)

    spectra = preprocess.shift + 0.1 * model.info.input_spec.magnitude * draw(ROWS, preprocess.bands)
    patches = 0.7 * draw(ROWS, 1, 1, preprocess.channels) + 0.3 * draw(ROWS, side, side, preprocess.channels)
    with evaluating(model), torch.autocast(model.device.type, enabled=False):
        outputs = preprocess(spectra), model.features(patches).flatten(1), model(patches)
    return [table[:, :: table.shape[1] // COLUMNS + 1].nan_to_num(0, 0, 0).float().tolist() for table in outputs]


def same_outputs(one: Probe, other: Probe) -> bool:
    return all(agree(torch.tensor(a), torch.tensor(b), TOLERANCE) for a, b in zip(one, other, strict=True))
