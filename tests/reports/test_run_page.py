import html
import re
import time
from base64 import b64decode
from functools import partial
from io import BytesIO
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hsizoo.data import cube as cube_module
from hsizoo.reports.run import panels
from hsizoo.runs import diagnostics
from tests import campaigns, forms
from tests.cli.conftest import hsizoo, result  # noqa: F401

NAMES = ["<script>alert(1)</script>", '" onload="{{ 7 * 7 }}', "水 & $x$"]
FIELDS = np.arange(36).reshape(6, 6) * 7 // 3 % 3
MISLABELLED = 15


@pytest.fixture
def train(hsizoo, tmp_path):  # noqa: F811
    """36 square fields, of which one has the wrong label. Only the fourth band tells the classes apart."""
    truth = np.kron(FIELDS, np.ones((5, 5), int))
    cube = np.random.default_rng(0).normal(1, 0.05, (30, 30, 6)).astype(np.float32)
    cube[..., 3] += 0.3 * truth
    cube[:2, :3] = np.nan
    campaigns.cube_file(tmp_path / "farm.tif", cube)
    labels = (FIELDS.ravel() + (np.arange(36) == MISLABELLED)) % 3
    boxes = [campaigns.box(5 * row, 5 * col, 5 * row + 4, 5 * col + 4) for row, col in np.ndindex(6, 6)]
    forms.vector(tmp_path / "fields.gpkg", boxes, id=(labels + 1).tolist(), name=[NAMES[each] for each in labels])
    data = "data=custom", "data.cube=farm.tif", "data.labels=fields.gpkg", "data.column=id", "model=lda"
    return lambda *more: hsizoo("train", *data, "trainer.enable_progress_bar=false", *more)


def rows_after(page, heading):
    table = page.partition(f">{heading}</h2>")[2].partition("</table>")[0]
    cells = (re.findall(r"(?s)<td.*?>(.*?)</td>", row) for row in table.split("<tr>")[2:])
    return [[html.unescape(re.sub("<.*?>", "", cell)).strip() for cell in row] for row in cells]


def picture(page, title):
    data = re.search(rf"(?s)<figcaption>{title}</figcaption>.*?base64,([^\"]+)", page)[1]
    return np.asarray(Image.open(BytesIO(b64decode(data))))


def test_the_page_tells_what_the_run_found(train, hsizoo, result, monkeypatch):  # noqa: F811
    monkeypatch.setattr(cube_module, "TILE_VALUES", 6 * 77)
    monkeypatch.setattr(cube_module, "TILE_ROWS", 7)
    monkeypatch.setattr(diagnostics, "_OVERVIEW_SIDE", 10)
    train("split.gap=0", "hydra.run.dir=run")
    page, metrics = Path("run/report.html").read_text("utf-8"), result("run")["metrics"]

    assert "<script" not in page
    assert '" onload' not in page
    assert str(Path.cwd()) not in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:href|src)="([^"]*)', page))
    assert "expect <b>{:.0%} to {:.0%}</b>".format(*metrics["oa_interval"]) in page
    classes = rows_after(page, "Each class")
    assert [row[0] for row in classes] == NAMES
    assert [row[4] for row in classes] == [f"{row['recall']:.0%}" for row in metrics["per_class"]]
    assert [row[1 + n] for n, row in enumerate(rows_after(page, "Which classes are mixed up"))] == [
        row[4][:-1] for row in classes
    ]

    ((_, where, labelled, taken_for, *_),) = rows_after(page, "Labels to check")
    assert where.startswith(f"Feature {MISLABELLED + 1} ")
    assert (labelled, taken_for) == (NAMES[(FIELDS.flat[MISLABELLED] + 1) % 3], NAMES[FIELDS.flat[MISLABELLED]])
    changed = {name: int(share[:-1]) for name, _, share, _ in rows_after(page, "Which wavelengths the model relies on")}
    assert changed.pop("700 nm") > 40
    assert max(changed.values()) < 10

    hsizoo("predict", "checkpoint=run", "input=farm.tif", "output=map.npy", "confidence=best.npy")
    best, shown = np.load("best.npy")[::3, ::3, 0], picture(page, "Confidence")
    np.testing.assert_array_equal(shown[..., 3] == 0, np.isnan(best))
    percent = np.abs(shown[..., None, :3].astype(int) - panels.CONFIDENCE_COLOURS).sum(-1).argmin(-1)
    assert np.nanmedian(np.abs(percent - 100 * best)) <= 0.5
    assert np.corrcoef(percent[best > 0], best[best > 0])[0, 1] > 0.95


@pytest.mark.parametrize(
    ("settings", "words"),
    [("split=all", "nothing here says how accurate"), ("split=random map=labels", "This comes from one split")],
)
def test_a_run_without_folds_promises_no_interval(train, settings, words):
    train(*settings.split(), "hydra.run.dir=run")
    page = Path("run/report.html").read_text("utf-8")
    assert words in page
    assert "95% interval" not in page


def test_the_same_run_gives_the_same_page_on_a_slower_machine(train, monkeypatch):
    train("split=random", "hydra.run.dir=quick")
    monkeypatch.setattr(time, "perf_counter", partial(next, count(0.0, 5.0)))
    train("split=random", "hydra.run.dir=slow")
    page = Path("quick/report.html").read_bytes()
    assert b"Not measured" not in page
    assert page == Path("slow/report.html").read_bytes()


def test_a_slow_model_is_not_permuted_and_a_sweep_has_no_page(train, monkeypatch):
    monkeypatch.setattr(diagnostics, "BUDGET", 1e5)
    train("split=random", "hydra.run.dir=run")
    assert "Not measured" in Path("run/report.html").read_text("utf-8")
    train("split=random", "hydra.sweep.dir=sweep", "-m")
    assert [file.name for file in Path("sweep/0").glob("re*")] == ["result.json"]


def test_a_campaigns_page_shows_some_of_its_images(hsizoo, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(panels, "MOST_IMAGES", 2)
    campaigns.plots(tmp_path, count=3)
    hsizoo("train", "data=custom", "data.cube=plots", "data.labels=crowns.gpkg", "model=lda", "hydra.run.dir=run")
    page = Path("run/report.html").read_text("utf-8")
    assert "2 of the 3 images" in page
    assert page.count("<figcaption>Folds<") == 2
