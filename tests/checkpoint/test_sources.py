import sys
import tempfile

import numpy as np
import pytest

from hsizoo import InputError, load
from hsizoo.checkpoint import sources
from tests.zoo import toy_arrays


def test_a_runs_folder_stands_for_its_model(checkpoint, trained):
    assert load(checkpoint.parent).legend == load(str(checkpoint)).legend == trained.legend
    checkpoint.unlink()
    with pytest.raises(InputError, match=r"no checkpoint file at .*model\.safetensors"):
        load(checkpoint.parent)


def test_predict_takes_a_url(hsizoo, https, checkpoint, trained):
    url = https(lambda request: (200, checkpoint.read_bytes()) if request.path == "/m?a=1,2&b=(3)" else (404, b""))
    np.save("cube.npy", cube := toy_arrays()[0])
    hsizoo("predict", f"checkpoint={url}/m?a=1,2&b=(3)", "input=cube.npy", "output=map.npy", "progress=false")
    np.testing.assert_array_equal(np.load("map.npy"), trained.predict_scene(cube))


def test_nothing_is_kept_so_nothing_is_stale(https, checkpoint, edited, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    url = https(lambda _: (200, checkpoint.read_bytes()) if checkpoint.exists() else (503, b""))
    assert load(url).info.gap == 0
    edited(lambda metadata, _: metadata.update(gap=7))
    assert load(url).info.gap == 7
    checkpoint.unlink()
    with pytest.raises(InputError, match="HTTP 503"):
        load(url)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (lambda data: (200, data[:-99], {"Content-Length": len(data)}), "transfer was cut"),
        (lambda data: (200, data[:-99], {"Content-Length": None}), "cut short"),
        (lambda data: (200, b"<!doctype html><title>Sign in</title>"), "a web page"),
        (lambda data: (404, data), "HTTP 404"),
        (lambda data: (403, b""), "private"),
        (lambda data: (200, data, {"Content-Length": 2**40}), "over .* GiB"),
        (lambda data: (200, data * 3, {"Content-Length": None}), "over .* GiB"),
    ],
)
def test_a_bad_answer_is_explained_without_the_links_secrets(https, checkpoint, monkeypatch, reply, words):
    monkeypatch.setattr(sources, "MAX_DOWNLOAD", 2 * checkpoint.stat().st_size)
    url = https(lambda _: reply(checkpoint.read_bytes()))
    with pytest.raises(InputError, match=words) as error:
        load(url.replace("//", "//ana:secret@") + "/model?signature=secret")
    assert f"{url}/model" in str(error.value)
    assert "secret" not in str(error.value)


def test_only_a_trusted_encrypted_connection_is_used(https, serve, checkpoint, monkeypatch):
    asked = []
    plain = serve(lambda request: asked.append(request) or (200, checkpoint.read_bytes()))
    secure = https(lambda _: (302, b"", {"Location": plain}))
    with pytest.raises(InputError, match="an https:// URL"):
        load(plain)
    with pytest.raises(InputError, match="unencrypted"):
        load(secure)
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    with pytest.raises(InputError, match="certificate"):
        load(secure)
    assert not asked


def test_the_hubs_token_goes_to_no_other_server(hub, https, checkpoint, monkeypatch):
    tokens = []
    storage = https(lambda request: tokens.append(request.headers["Authorization"]) or (200, checkpoint.read_bytes()))
    front = https(lambda request: tokens.append(request.headers["Authorization"]) or (302, b"", {"Location": storage}))
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", front + "/{repo_id}")
    load(storage)
    load("hf://ana/crops")
    assert tokens == [None, "Bearer hf_dummy", None]


@pytest.mark.parametrize(
    ("rest", "path"),
    [
        ("", "main/model.safetensors"),
        ("@v2", "v2/model.safetensors"),
        ("/small/hmd.safetensors", "main/small/hmd.safetensors"),
        ("@refs/pr/3/hmd.safetensors", "refs%2Fpr%2F3/hmd.safetensors"),
    ],
)
def test_the_parts_of_a_hub_address(hub, rest, path):
    with pytest.raises(InputError, match="HTTP 404"):
        load(f"hf://ana/crops{rest}")
    assert hub.paths == [f"/ana/crops/resolve/{path}"]


@pytest.mark.parametrize("source", ["hf://crops", "hf://ana/", "hf://ana/a..b", "hf://ana/crops@"])
def test_a_malformed_hub_address(hub, source):
    with pytest.raises(InputError, match=r"not of the form|names no repository"):
        load(source)
    assert not hub.paths


def test_a_missing_extra_is_named(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match=r"hsizoo\[hub\]"):
        load("hf://ana/crops")
