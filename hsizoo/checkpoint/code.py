"""Whether a method's code has been edited: a digest of its source, and its outputs for a few made-up inputs."""

import ast
import hashlib
import sys
import sysconfig
import tokenize
from collections.abc import Iterable
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

import numpy as np
import torch

from hsizoo.engine.method import Method
from hsizoo.engine.tile_outputs import agree
from hsizoo.layers.batch_norm import evaluating

MODEL_CODE = ("hsizoo.models.", "hsizoo.layers.")  # the part of the zoo that says what a method is
INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))

ROWS, COLUMNS = 3, 16
TOLERANCE = 2e-2  # of the outputs' range, far above what devices and library versions differ by

Probe = list[list[list[float]]]  # a few columns of the preprocessed spectra, of the features and of the logits


def code_digest(names: Iterable[str], *, with_zoo: bool = True) -> str | None:
    """Of these modules and all that they import from the user's own files and, `with_zoo`, from the zoo's models.

    Comments and empty lines do not count. It is None if there is no such code, or it has no file, as in a notebook.
    """
    waiting, visited, digests = list(names), set(), []
    packages = {name.partition(".")[0] for name in waiting} - {"hsizoo", "lightning", "torch"}
    while waiting:
        if (name := waiting.pop()) in visited or (module := sys.modules.get(name)) is None:
            continue
        visited.add(name)
        file, package = str(getattr(module, "__file__", None)), name.partition(".")[0]
        if package == "hsizoo":
            counts = with_zoo and name.startswith(MODEL_CODE)
        else:
            counts = package in packages or not file.startswith(INSTALLED)
        if counts and file.endswith(".py") and Path(file).is_file():
            digest, imported = _read(module, id(module.__spec__))
            digests.append(digest)
            waiting += imported
    return hashlib.sha256("".join(sorted(digests)).encode()).hexdigest() if digests else None


@cache
def _read(module: ModuleType, _version: int) -> tuple[str, list[str]]:
    """Once for each import of the module: a sweep goes on with the code that it loaded, even if the file is edited."""
    with tokenize.open(str(module.__file__)) as file:
        lines = file.readlines()
    imported = []
    for node in ast.walk(ast.parse("".join(lines))):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.__package__)
            imported += [source, *(f"{source}.{alias.name}" for alias in node.names)]
    comments = [
        token.start for token in tokenize.generate_tokens(iter(lines).__next__) if token.type == tokenize.COMMENT
    ]
    for row, column in comments:
        lines[row - 1] = lines[row - 1][:column]
    code = "\n".join(filter(None, map(str.rstrip, lines)))
    return hashlib.sha256(code.encode()).hexdigest(), imported


@torch.no_grad()
def probe(model: Method) -> Probe:
    random = np.random.RandomState(0)  # whose numbers NumPy promises never to change
    preprocess, side = model.preprocess, 2 * model.margin + 1
    assert model.sensor is not None

    def draw(*shape: int) -> torch.Tensor:
        return torch.from_numpy(random.random_sample(shape)).to(preprocess.shift)

    spectra = preprocess.shift + 0.1 * model.sensor.magnitude * draw(ROWS, preprocess.bands)
    patches = 0.7 * draw(ROWS, 1, 1, preprocess.channels) + 0.3 * draw(ROWS, side, side, preprocess.channels)
    with evaluating(model), torch.autocast(model.device.type, enabled=False):
        outputs = preprocess(spectra), model.features(patches).flatten(1), model(patches)
    return [table[:, :: table.shape[1] // COLUMNS + 1].nan_to_num(0, 0, 0).float().tolist() for table in outputs]


def same_outputs(one: Probe, other: Probe) -> bool:
    return all(agree(torch.tensor(a), torch.tensor(b), TOLERANCE) for a, b in zip(one, other, strict=True))
