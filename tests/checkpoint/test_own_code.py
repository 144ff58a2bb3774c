"""A checkpoint or a finished run is never taken for one of other code."""

import sys

import pytest
import torch
from torch import nn

import hsizoo as zoo
from hsizoo.layers.tensor import HMD
from hsizoo.models import methods
from hsizoo.models.tensor import HMD1
from tests.zoo import BANDS, fitted

NETWORK = """
from hsizoo.models.tensor import HMD0
from my_settings import GAIN, SMOOTHING

class Mine(HMD0):
    def features(self, patches):  # {remark}
        return super().features(patches) * GAIN

    def loss(self, patches, targets):
        return super().loss(patches, targets)[0] + SMOOTHING
"""


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Writes the user's two files, and forgets them as a new process would."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(gain=1, smoothing=0, remark=""):
        (tmp_path / "my_net.py").write_text(NETWORK.format(remark=remark))
        (tmp_path / "my_settings.py").write_text(f"GAIN, SMOOTHING = {gain}, {smoothing}")
        for name in ("my_net", "my_settings"):
            sys.modules.pop(name, None)

    yield write
    write()


def test_after_an_edit_runs_are_repeated_reported_apart_and_old_checkpoints_say_so(hsizoo, toy, edit):
    def train(seed):
        model = "model=hmd0", "model._target_=my_net.Mine", "model.patch=7"
        return hsizoo("train", "--import", "my_net.py", *toy, *model, f"seed={seed}", f"hydra.run.dir=runs/{seed}").out

    def predict(**options):
        files = "checkpoint=runs/1", "input=cube.npy", "output=map.tif", "overwrite=true"
        return hsizoo("predict", "--import", "my_net.py", *files, "overwrite=true", **options).err

    edit()
    train(0), train(1)
    edit(remark="only a comment")
    assert "Already finished" in train(0)
    assert "has changed" not in predict()

    edit(smoothing=1)
    assert "has changed since runs/1/model.safetensors was saved, but gives the same outputs" in predict()
    edit(gain=-1)
    assert "computes other outputs" in predict(fails=True)
    assert "Already finished" not in train(0)
    rows = [line for line in hsizoo("report", "runs=runs").out.splitlines() if line.startswith("Mine")]
    assert len(rows) == 2


def test_moving_a_module_repeats_no_run(hsizoo, toy, edit, tmp_path):
    def train(module):
        model = "model=hmd0", f"model._target_={module}.Mine", "model.patch=7", "model.epochs=1"
        return hsizoo("train", "--import", f"{module}.py", *toy, *model, "hydra.run.dir=run").out

    edit()
    assert "takes Lightning's own loop, since Mine.features is your own code" in train("my_net")
    (tmp_path / "my_settings.py").rename(tmp_path / "moved_settings.py")
    moved = NETWORK.format(remark="").replace("my_settings", "moved_settings")
    (tmp_path / "moved_net.py").write_text(f'"""With a docstring."""\n{moved}')
    assert "Already finished" in train("moved_net")
    for name in ("moved_net", "moved_settings"):
        del sys.modules[name]
    (tmp_path / "moved_net.py").write_text(moved.replace("import HMD0", "import HMD1 as HMD0"))
    assert "Saved in" in train("moved_net")


def test_an_edit_inside_the_zoo_is_noticed_too(checkpoint, monkeypatch):
    along_bands = HMD.along_bands
    monkeypatch.setattr(HMD, "along_bands", lambda *arguments: along_bands(*arguments).abs())
    with pytest.raises(zoo.InputError, match="computes other outputs"):
        zoo.load(checkpoint)


@pytest.mark.parametrize(
    ("layer", "words"), [(nn.Tanh(), "changed after it was built"), (nn.PReLU(), "other layers than its class")]
)
def test_a_model_that_would_load_as_another_is_not_saved(layer, words, tmp_path):
    model = fitted("hmd1")
    model.head[2] = layer
    with pytest.raises(zoo.InputError, match=words):
        zoo.save(model, tmp_path / "model.safetensors")
    assert not list(tmp_path.iterdir())


def test_a_subclass_cannot_take_a_name_of_the_zoos(trained, tmp_path):
    class Impostor(HMD1):
        name = "hmd1"

    model = Impostor(BANDS, 3, patch=7)
    model.info = trained.info
    assert methods()["hmd1"] is HMD1
    with pytest.raises(zoo.InputError, match="would load as the zoo's"):
        zoo.save(model, tmp_path / "model.safetensors")


def test_saving_draws_no_random_number(trained, tmp_path):
    before = torch.get_rng_state()
    zoo.save(trained, tmp_path / "model.safetensors")
    assert torch.equal(torch.get_rng_state(), before)
