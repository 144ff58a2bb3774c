"""Imports point one way."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
import torch
from lightning import LightningModule, Trainer

PACKAGE = Path(__file__).parents[1] / "hsizoo"
# A part may import from itself and from the lines below its own.
ORDER = [
    {"__main__"},
    {"cli"},
    {"reports"},
    {"runs"},
    {"checkpoint"},
    {"models"},
    {"engine"},
    {"evaluation"},
    {"data", "io", "preprocessing", "recognition"},
    {"kernels", "layers"},
    {"references"},
    {"configs", "errors", "hashing", "notices", "progress", "text", "__version__"},
]
# The readers build data's cubes, which the DataModule has preprocessed and recognised. A kernel stands in for a layer.
PARTNERS = [{"data", "io", "preprocessing", "recognition"}, {"kernels", "layers"}]
# These import nothing from their own part or above it, so any part may use them.
LEAVES = ("hsizoo.errors", "hsizoo.engine.compat", "hsizoo.models.recipe", "hsizoo.checkpoint.training_info")
LEVEL = {part: level for level, parts in enumerate(ORDER) for part in parts}
HYDRA = {"hydra", "omegaconf"}


def imports(path):
    """Also those inside functions, and those for type checking."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


# hsizoo/__init__.py only gathers the public names.
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): set(imports(path))
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}


def part(name):
    return name.split(".")[1]


@pytest.mark.parametrize("own", sorted(set(map(part, MODULES))))
def test_a_part_imports_only_what_lies_below_it(own):
    def allowed(name):
        library = name.partition(".")[0]
        if library != "hsizoo":
            return own == "cli" or library not in HYDRA
        if part(name) == own or any({own, part(name)} <= each for each in PARTNERS) or name.startswith(LEAVES):
            return True
        return own not in ("kernels", "layers") and LEVEL.get(part(name), -1) > LEVEL[own]

    mine = (module for module in MODULES if part(module) == own)
    assert [(module, name) for module in mine for name in MODULES[module] if not allowed(name)] == []


def test_no_modules_import_each_other_in_a_circle():
    def home(name):
        return name if name in MODULES else name.rpartition(".")[0]

    graph = {module: set(map(home, names)) for module, names in MODULES.items()}
    TopologicalSorter(graph).prepare()


@pytest.mark.parametrize("path", sorted(PACKAGE.glob("models/**/*.py")), ids=lambda path: path.name)
def test_a_model_file_has_no_lightning_hook_device_test_or_backward_pass(path):
    tree = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    defined = {node.name for node in tree if isinstance(node, ast.FunctionDef)} - {"__init__", "forward"}
    assert not defined & (set(dir(LightningModule)) | {"backward"})
    assert not {node.attr for node in tree if isinstance(node, ast.Attribute)} & {
        "is_cpu",
        "is_cuda",
        "trainer",
        "grad",
    }


def test_the_private_names_of_torch_and_lightning_are_in_one_file():
    theirs = {name for owner in (torch, torch.Tensor, torch._C, Trainer, LightningModule()) for name in dir(owner)}
    private = {name for name in theirs if name.startswith("_") and not name.startswith("__")}
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "engine/compat.py"}:
        nodes = ast.walk(ast.parse(path.read_text("utf-8")))
        used = {node.attr for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self"}
        libraries = [name for name in imports(path) if name.startswith(("torch", "lightning"))]
        assert not [name for name in libraries if "._" in name], path
        assert not (libraries and used & private), path


def test_no_folder_is_a_heap():
    sizes = Counter(path.parent for path in PACKAGE.rglob("*.py") if path.name != "__init__.py")
    assert max(sizes.values()) <= 20, sizes.most_common(1)
