"""The built wheel works away from the checkout."""

import json
import os
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder

from tests.bounds import requirements
from tests.test_layout import MODULES


def test_the_wheel_trains_outside_the_checkout(tmp_path):
    wheel = next(WheelBuilder(str(Path(__file__).parents[1])).build(directory=str(tmp_path), versions=["standard"]))
    ZipFile(wheel).extractall(tmp_path / "site")
    assert [file.name for file in (tmp_path / "site/hydra_plugins").iterdir()] == ["hsizoo_launcher.py"]
    command = [sys.executable, "-m", "hsizoo", "train", "trainer.max_epochs=1", "split.train_fraction=0.05", "-m"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([*command, "hydra.sweep.dir=."], cwd=tmp_path, env=environment, check=True)
    assert json.loads((tmp_path / "0/result.json").read_text())["method"] == "hmd2"
    assert str(tmp_path / "site/hsizoo/conf") in (tmp_path / "0/.hydra/hydra.yaml").read_text()


def test_the_quick_verbs_import_no_torch():
    program = "import sys; from hsizoo.cli import main; main(['list']); main(['train', '--help']);"
    subprocess.run([sys.executable, "-c", program + "assert 'torch' not in sys.modules"], check=True)


def test_another_hydra_program_imports_nothing_of_hsizoo():
    program = "import sys; from hydra.core.plugins import Plugins; Plugins.instance();"
    check = "assert 'hydra_plugins.hsizoo_launcher' in sys.modules and 'hsizoo' not in sys.modules"
    subprocess.run([sys.executable, "-c", program + check], check=True)


def test_every_library_that_is_imported_is_declared():
    libraries = {name.partition(".")[0] for names in MODULES.values() for name in names} - sys.stdlib_module_names
    declared, installed = {name.replace("_", "-") for name in requirements()}, packages_distributions()
    # Triton comes with torch's CUDA builds, and nothing needs it.
    for library in libraries - {"hsizoo", "triton"}:
        assert declared & {name.lower().replace("_", "-") for name in installed[library]}, library
