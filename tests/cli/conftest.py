import json
from types import SimpleNamespace

import numpy as np
import pytest

from hsizoo.cli import main
from tests.zoo import toy_arrays


@pytest.fixture
def hsizoo(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HSIZOO_DATA", str(tmp_path / "scenes"))

    def run(*arguments, fails=False):
        capsys.readouterr()
        try:
            code, last_words = main([str(argument) for argument in arguments]), ""
        except SystemExit as stop:
            code, last_words = (1, stop.code) if isinstance(stop.code, str) else (stop.code, "")
        out, err = capsys.readouterr()
        assert bool(code) == fails, out + err + last_words
        return SimpleNamespace(out=out, err=err + last_words)

    return run


@pytest.fixture
def toy(tmp_path):
    """Writes cube.npy and labels.npy, and gives the arguments of a quick run on them."""
    cube, labels = toy_arrays(rows=24, cols=21)
    np.save(tmp_path / "cube.npy", cube)
    np.save(tmp_path / "labels.npy", labels)
    data = ["data=custom", f"data.cube={tmp_path / 'cube.npy'}", f"data.labels={tmp_path / 'labels.npy'}"]
    return [
        *data,
        "split=random",
        "model=hmd2",
        "model.epochs=2",
        "trainer.accelerator=cpu",
        "trainer.enable_progress_bar=false",
    ]


@pytest.fixture
def result(tmp_path):
    return lambda folder: json.loads((tmp_path / folder / "result.json").read_text(encoding="utf-8"))
