import json
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx_ir
import onnxruntime
import pytest
import torch

from hsizoo import InputError, Scene, export_onnx, save
from hsizoo.checkpoint import export
from hsizoo.checkpoint.onnx_ops import OPSET, TRANSLATIONS
from hsizoo.layers.hog import hog_sort
from tests.zoo import BANDS, IDS, MODELS, fitted, toy_arrays

ROOT = Path(__file__).parents[2]
# The tensor layers have tests of their own below.
FAMILIES = ("cnn2d", "pca:knn", "naive_ae:svm", "raw:tree")
EVERY = dict.fromkeys([*FAMILIES, *MODELS, "dpath_ae:joint"])


def onnx_map(path, cube):
    """By the manual's own recipe."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/checkpoints.md").read_text(encoding="utf-8"), re.DOTALL)
    exec(next(block for block in blocks if "def onnx_map" in block), scope := {})
    return scope["onnx_map"](path, cube)


def gappy_cube():
    """Mixed ground, on which a wrong border or a wrong filling of the gaps changes the map."""
    cube = np.random.default_rng(0).permutation(toy_arrays(seed=1)[0].reshape(-1, BANDS)).reshape(12, 11, BANDS)
    cube[3:7, 4:9] = np.nan
    cube[0, 1, 5:20] = np.inf
    return cube


@pytest.mark.parametrize("case", [pytest.param(c, marks=() if c in FAMILIES else pytest.mark.slow) for c in EVERY])
def test_onnxruntime_reproduces_the_map(case, tmp_path):
    name, _, classifier = case.partition(":")
    model = fitted(name, mixed_precision=False, **({"classifier": classifier} if classifier else {}))
    export_onnx(model, tmp_path / "model.onnx")
    np.testing.assert_array_equal(onnx_map(tmp_path / "model.onnx", gappy_cube()), model.predict_scene(gappy_cube()))


def test_hog_sort_breaks_ties_alike_in_onnxruntime():
    """Stripes and flat ground give equal scores, and gradients that lie exactly on an axis."""

    class Orders(torch.nn.Module):
        def forward(self, maps):
            return hog_sort(maps).order, hog_sort(maps, 3).order

    maps = torch.zeros(3, 1, 7, 7)
    maps[0], maps[1, 0, 3] = torch.tensor([0, 3, 1, 1, 7, 2, 2.0]), 1
    program = torch.onnx.export(Orders().eval(), (maps,), opset_version=OPSET, custom_translation_table=TRANSLATIONS)
    np.testing.assert_array_equal(program(maps), Orders()(maps))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    cube, labels = toy_arrays()
    cube[..., 0] = 7
    scene = Scene.from_arrays(cube, labels, names={2: 'é "x"'}, wavelengths=range(400, 400 + BANDS))
    model, path = fitted("hmd2", scene, epochs=10, patch=5, rank=2), tmp_path_factory.mktemp("onnx") / "model.onnx"
    export_onnx(model, path)
    return model, path


@pytest.mark.parametrize("border", ["zeros", "mirror"])
def test_the_recipe_has_our_borders_and_gaps(exported, border, tmp_path, monkeypatch):
    (model, path), cube = exported, gappy_cube()
    cube[9:, :, 0] = np.nan  # a band that the model does not use
    graph = onnx.load(path)
    next(entry for entry in graph.metadata_props if entry.key == "border").value = json.dumps(border)
    onnx.save(graph, tmp_path / "model.onnx")
    monkeypatch.setattr(model, "border", border)
    ours = model.predict_scene(cube)
    np.testing.assert_array_equal(onnx_map(tmp_path / "model.onnx", cube), ours)
    assert set(np.unique(ours)) == {0, *IDS}


def test_the_graph_describes_itself_and_names_no_local_path(exported):
    session = onnxruntime.InferenceSession(exported[1])
    meta = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert (meta["class_ids"], meta["class_names"][0], meta["wavelengths"][0]) == (list(IDS), 'é "x"', 400)
    assert meta["used_bands"] == list(range(1, BANDS))
    assert session.get_inputs()[0].shape == ["pixels", 5, 5, BANDS]
    ids, probabilities = session.run(None, {"patches": np.full((1, 5, 5, BANDS), np.nan, np.float32)})
    assert ids.tolist() == [meta["nodata_id"]]
    assert np.isnan(probabilities).all()
    onnx.checker.check_model(exported[1])
    assert not any(str(folder).encode() in exported[1].read_bytes() for folder in (ROOT, sys.prefix))


def test_the_command_writes_one_file_and_keeps_it_when_the_next_is_wrong(hsizoo, checkpoint, tmp_path, monkeypatch):
    save(fitted("raw"), checkpoint)
    command = "export", f"checkpoint={checkpoint}", "output=out/model.onnx"
    assert "training spectra" in hsizoo(*command).out
    (written,) = (tmp_path / "out").iterdir()
    content = written.read_bytes()

    save(fitted("raw", classifier="tree"), checkpoint)
    monkeypatch.setattr(export, "_convert", lambda *_: onnx_ir.load(written))
    monkeypatch.setattr(export.PatchClassifier, "forward", lambda _, x: (torch.ones(len(x)), torch.ones(len(x), 3)))
    assert "disagrees" in hsizoo(*command, "overwrite=true", fails=True).err
    assert [file.read_bytes() for file in (tmp_path / "out").iterdir()] == [content]


def test_an_output_never_replaces_the_checkpoint(hsizoo, checkpoint):
    assert "end in one of .onnx" in hsizoo("export", "checkpoint=.", "output=model.txt", fails=True).err
    checkpoint.rename("model.onnx")
    assert "replace the input" in hsizoo("export", "checkpoint=model.onnx", "output=./model.onnx", fails=True).err


def test_a_missing_extra_is_named(trained, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(InputError, match=r"hsizoo\[onnx\]"):
        export_onnx(trained, tmp_path / "model.onnx")
