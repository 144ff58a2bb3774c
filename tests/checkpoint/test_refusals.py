import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import hsizoo
from hsizoo import InputError
from hsizoo.checkpoint import weights
from hsizoo.checkpoint.meta_check import check_on_meta_device
from hsizoo.cli.inspect import describe
from hsizoo.engine.method import Method
from hsizoo.layers.preprocess import Standardise
from hsizoo.models.recipe import Recipe
from tests.zoo import BANDS, fitted, quiet_trainer, small_model, toy_arrays, toy_scene


def refused(path, words):
    with pytest.raises(InputError, match=words) as error:
        hsizoo.load(path)
    assert path.name in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("kept", [9, 500, -1000, -1])
def test_a_file_cut_anywhere(checkpoint, kept):
    checkpoint.write_bytes(checkpoint.read_bytes()[:kept])
    refused(checkpoint, "cut short")


def test_a_flipped_bit_anywhere(checkpoint):
    whole = checkpoint.read_bytes()
    places = [
        whole.index(b"class 5"),
        whole.index(b'\\"gap\\": 0') + 9,
        *np.linspace(9, len(whole) - 1, 25).astype(int),
    ]
    for place in places:
        checkpoint.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        refused(checkpoint, "")
    assert "does not fit its checksum" in describe(str(checkpoint), None, None)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"ENVI\nsamples = 3\n", "not a safetensors file"),
        (b"\n<!DOCTYPE html><html>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ((2**31).to_bytes(8, "little") + b"{}", "MiB of metadata"),
        (safetensors.torch.save({"weight": torch.ones(2)}), "not an hsizoo checkpoint"),
    ],
    ids=range(6),
)
def test_a_foreign_file(checkpoint, content, words):
    checkpoint.write_bytes(content)
    refused(checkpoint, words)


def test_a_pickle_is_never_run(checkpoint, tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    checkpoint.write_bytes(pickle.dumps(Marker()))
    refused(checkpoint, "pickle")
    assert not (tmp_path / "ran").exists()


def test_lightnings_checkpoint(tmp_path):
    trainer = quiet_trainer(max_epochs=1)
    trainer.fit(small_model("hmd0"), hsizoo.SceneDataModule(toy_scene(), hsizoo.RandomSplit()))
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    refused(tmp_path / "last.ckpt", "Lightning's .ckpt.*model.safetensors")


def test_a_newer_format_is_named_whatever_else_has_changed(edited):
    refused(edited(lambda *_: '{"format": 3}'), "format 3, newer .* Upgrade")


@pytest.mark.parametrize("text", ["", "{", "[]", "null", '"1"', "{}", "[" * 100_000], ids=range(7))
def test_metadata_that_is_no_object(edited, text):
    refused(edited(lambda *_: text), "damaged")


FIELDS = "format hsizoo method arguments class_ids class_names wavelengths magnitude gap training"


@pytest.mark.parametrize("field", FIELDS.split())
def test_a_missing_field(edited, field):
    refused(edited(lambda metadata, _: metadata.__delitem__(field)), f"damaged .no '{field}'")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("format", value) for value in (0, True, 1.5, "1")),
        *(("class_ids", value) for value in ([2, 5], [2, 2, 9], [9, 5, 2], [2, 5, 2**63], [2, 5, 9.0], "259")),
        *(("class_names", value) for value in ("abc", ["a", "b"], ["a", "b", 3], dict.fromkeys("abc"))),
        *(("wavelengths", value) for value in ([], [500.0], [float("nan")] * BANDS, ["500"] * BANDS)),
        *(("magnitude", value) for value in (0, -1, float("inf"), "1", True)),
        *(("gap", value) for value in (-1, 0.5, 10**30)),
        ("method", ["hmd1"]),
        ("arguments", []),
        ("training", None),
        ("origin", 3),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_damaged_field(edited, field, value):
    refused(edited(lambda metadata, _: metadata.update({field: value})), rf"damaged \({field}\)")


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(key=st.sampled_from(["bands", "classes", "rank", "patch", "penalty", "lr", "optimizer", "name"]), value=VALUES)
def test_any_argument_either_works_or_is_refused(trained, checkpoint, edited, key, value):
    hsizoo.save(trained, checkpoint)
    try:
        model = hsizoo.load(edited(lambda metadata, _: metadata["arguments"].update({key: value})))
    except InputError:
        return
    assert model.predict_scene(toy_arrays()[0]).all()


def test_no_path_in_the_file_is_imported(edited):
    refused(edited(lambda metadata, _: metadata.update(method="os.system")), "add --import FILE.py")


def test_control_characters_in_the_file_stay_out_of_the_message(edited):
    message = refused(edited(lambda metadata, _: metadata["arguments"].update({"\x1b[2J\n": 1})), "Cannot build")
    assert message.isprintable()


@pytest.mark.parametrize(
    ("name", "tensor", "words"),
    [
        ("head.0.bias", None, "do not fit"),
        ("head.0.bias", torch.zeros(3), "do not fit"),
        ("stowaway", torch.zeros(3), "do not fit"),
        ("head.0.bias", torch.zeros(128, dtype=torch.int8), "holds torch.int8"),
        ("head.0.bias", torch.full([128], torch.nan), "not finite"),
        ("head.0.bias", torch.full([128], 1e300, dtype=torch.float64), "not finite"),
        ("scene.usual", torch.zeros(3, 2), "training scene"),
        ("scene.clusters.covariances", torch.zeros(5, 24, 24), "training scene"),
        ("scene.clusters.unit", torch.tensor(torch.nan), "training scene"),
        ("scene.anchors.corrections", -torch.ones(1, 4), "training scene"),
        ("scene.seen.0.hashes", None, "training scene"),
        ("scene.seen.0.salt", torch.zeros(99, dtype=torch.uint8), "training scene"),
    ],
)
def test_a_damaged_tensor(edited, name, tensor, words):
    def change(_, tensors):
        tensors.pop(name, None)
        tensors.update({} if tensor is None else {name: tensor})

    refused(edited(change), words)


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("hmd1", {"bands": 2**31}),
        ("hmd1", {"classes": 2**31}),
        ("hmd1", {"patch": 10**9 + 1}),
        ("hmd1", {"rank": 10**30}),
        ("hmd1", {"rank": [1] * 10_000}),
        ("hmd1", {"patch": 127, "rank": [126, 126, 35]}),
        ("tt", {}),
    ],
)
def test_absurd_sizes_are_refused_before_a_model_takes_memory(edited, monkeypatch, method, arguments):
    def change(metadata, _):
        metadata.update(method=method, arguments=metadata["arguments"] | arguments)

    def create_model(*name, **given):
        devices.append(torch.empty(0).device.type)
        return hsizoo.create_model(*name, **given)

    devices = []
    monkeypatch.setattr(weights, "create_model", create_model)
    refused(edited(change), "damaged|cannot be loaded")
    assert "cpu" not in devices


def test_an_empty_tensor_cannot_vouch_for_a_size(edited):
    def change(metadata, tensors):
        metadata["arguments"]["bands"], tensors["preprocess.shift"] = 2**31, torch.zeros(0, 2**31)

    refused(edited(change), "bands")


@pytest.mark.parametrize(
    ("greed", "words"),
    [
        (lambda model: model.register_buffer("mask", torch.ones(10**6, 10**6), persistent=False), "values"),
        (lambda model: torch.eye(10**6), "values"),
        (lambda model: [model.register_buffer(f"b{n}", torch.ones(2**23), False) for n in range(9)], "values"),
        (lambda model: [torch.nn.Linear(2, 2) for _ in range(2**32)], "layers"),
        (lambda model: torch.nn.ParameterList(torch.ones(1) for _ in range(2**32)), "layers"),
        (lambda model: setattr(model, "margin", 10**6), "margin"),
    ],
)
def test_a_constructor_is_stopped_even_if_it_checks_nothing(greed, words):
    def create():
        model = Method(Standardise(4), 2, 0, Recipe())
        greed(model)
        return model

    with pytest.raises(InputError, match=words):
        check_on_meta_device(
            create, {f"preprocess.{name}": list(t.shape) for name, t in Standardise(4).state_dict().items()}
        )


def test_loading_draws_no_random_number(checkpoint):
    before = torch.get_rng_state()
    hsizoo.load(checkpoint)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_file_names_no_device_and_may_hold_half_precision(trained, edited):
    def halve(_, tensors):
        tensors.update({name: tensor.bfloat16() for name, tensor in tensors.items() if name.startswith("head.0")})

    path, cube = edited(halve), toy_arrays()[0]
    assert b"cpu" not in path.read_bytes()[: 8 + int.from_bytes(path.read_bytes()[:8], "little")]
    assert np.mean(hsizoo.load(path).predict_scene(cube) == trained.predict_scene(cube)) > 0.95


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_file_saved_on_a_gpu_is_the_one_saved_on_a_cpu(tmp_path):
    model = fitted("cnn2d")
    hsizoo.save(model, tmp_path / "cpu")
    hsizoo.save(model.cuda(), tmp_path / "gpu")
    assert (tmp_path / "gpu").read_bytes() == (tmp_path / "cpu").read_bytes()
    assert hsizoo.load(tmp_path / "gpu").device.type == "cpu"
