"""The built wheel works away from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder


def test_the_wheel_trains_outside_the_checkout(tmp_path):
    wheel = next(WheelBuilder(str(Path(__file__).parents[1])).build(directory=str(tmp_path), versions=["standard"]))
    ZipFile(wheel).extractall(tmp_path / "site")
    command = [sys.executable, "-m", "hsizoo", "train", "trainer.max_epochs=1", "split.train_fraction=0.05"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([*command, "hydra.run.dir=run"], cwd=tmp_path, env=environment, check=True)
    assert json.loads((tmp_path / "run/result.json").read_text())["method"] == "hmd2"
    assert str(tmp_path / "site/hsizoo/conf") in (tmp_path / "run/.hydra/hydra.yaml").read_text()


def test_the_quick_verbs_import_no_torch():
    program = "import sys; from hsizoo.commands import main; main(['list']); main(['train', '--help']);"
    subprocess.run([sys.executable, "-c", program + "assert 'torch' not in sys.modules"], check=True)
