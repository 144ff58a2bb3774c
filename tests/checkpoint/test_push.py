import re

import pytest
import safetensors.torch
import yaml
from markdown_it import MarkdownIt

from hsizoo import InputError, load, save
from hsizoo.text import printable
from tests.zoo import fitted

PUSH = "push", "checkpoint=model.safetensors", "repo=ana/crops"


def test_a_run_goes_up_privately_and_comes_back(hsizoo, hub, toy, tmp_path, monkeypatch):
    hsizoo("train", *toy, "hydra.run.dir=run")
    said = hsizoo("push", "checkpoint=run", "repo=ana/crops", "license=mit").out
    files = hub.commits[-1]
    assert hub.private
    assert "private" in said
    assert files["model.safetensors"] == (tmp_path / "run/model.safetensors").read_bytes()
    assert not any(str(tmp_path).encode() in content for content in files.values())

    card = files["README.md"].decode()
    assert yaml.safe_load(card.split("---\n")[1])["license"] == "mit"
    assert re.search(r"- OA [\d.]+%.*\n- Leakage: [\d.]+% .* nearest training label scores [\d.]+%", card)
    assert load(said.split("checkpoint=")[1].strip()).legend == load("hf://ana/crops").legend == load("run").legend
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(InputError, match="private or does not exist"):
        load("hf://ana/crops")


def test_a_public_repository_needs_consent(hsizoo, hub, checkpoint):
    hub.private = False
    assert "public=true" in hsizoo(*PUSH, fails=True).err
    assert hub.commits == [{}]
    assert "public repository" in hsizoo(*PUSH, "public=true").out


def test_a_private_repository_stays_private(hsizoo, hub, checkpoint):
    hub.private = True
    assert "stays so" in hsizoo(*PUSH, "public=true").out


def test_replacing_needs_consent_and_the_old_version_keeps_its_address(hsizoo, hub, checkpoint, edited):
    first = hsizoo(*PUSH).out.split("checkpoint=")[1].strip()
    edited(lambda metadata, _: metadata.update(gap=7))
    assert "replace=true" in hsizoo(*PUSH, fails=True).err
    hsizoo(*PUSH, "replace=true")
    assert (load(first).info.gap, load("hf://ana/crops").info.gap) == (0, 7)


@pytest.mark.parametrize("classifier", ["knn", "svm"])
def test_training_spectra_need_consent_whatever_the_metadata_says(hsizoo, hub, checkpoint, edited, classifier):
    save(fitted("raw", classifier=classifier), checkpoint)
    edited(lambda metadata, _: metadata.update(holds_training_spectra=False))
    assert "training_spectra=true" in hsizoo(*PUSH, fails=True).err
    hsizoo(*PUSH, "training_spectra=no", fails=True)
    assert not hub.paths
    hsizoo(*PUSH, "training_spectra=true")
    assert "holds training spectra" in hub.commits[-1]["README.md"].decode()


def test_faults_are_named(hsizoo, hub, checkpoint, monkeypatch):
    assert "user/name" in hsizoo(*PUSH[:2], "repo=crops", fails=True).err
    hub.writable = False
    assert "HTTP 403. The token" in hsizoo(*PUSH, fails=True).err
    monkeypatch.delenv("HF_TOKEN")
    assert "HF_TOKEN" in hsizoo(*PUSH, fails=True).err
    checkpoint.write_bytes(safetensors.torch.save({}))
    assert "not an hsizoo checkpoint" in hsizoo(*PUSH, fails=True).err
    assert hub.commits == [{}]


NAMES = ["<img src=x> | **b** `c` &amp; $x$ \\", "[a](b) ![c](d) ~~e~~ _f_ \x1b[2J", "a\n---\nlicense: x\n1. # b\n<i>"]


def test_the_users_text_stays_text(hsizoo, hub, edited):
    def rename(metadata, _):
        rows = [{"name": name, "test_pixels": 0, "recall": None} for name in NAMES]
        metrics = dict.fromkeys(["oa", "aa", "f1", "kappa"], 0.5) | {"per_class": rows}
        training = {"metrics": metrics, "pixels": {"train": 1, "test": 1}, "leakage": None, "refit": False}
        metadata.update(class_names=NAMES, training=training | {"scene": {"name": NAMES[0]}, "folder": "/home/ana"})

    edited(rename)
    card = hsizoo(*PUSH, "dry_run=true", "license='x: [y'").out
    _, front, body = card.split("---\n", 2)
    assert yaml.safe_load(front)["license"] == "x: [y"
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(body)
    spans = [span for block in blocks for span in block.children or ()]
    assert {span.type for span in spans} == {"text"}
    assert not {block.type for block in blocks} & {"html_block", "hr", "ordered_list_open"}
    assert set(map(printable, NAMES)) <= {span.content for span in spans}
    assert "Not scored" in card
    assert "\x1b" not in card
    assert "/home/ana" not in card
    assert not hub.paths
