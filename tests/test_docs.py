"""The guides' `sh` and `python` blocks run as written, in order. A block that starts with a file name is that file."""

import json
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.features import shapes
from rasterio.warp import transform_geom

import hsizoo
from hsizoo.commands import main
from tests import forms

ROOT = Path(__file__).parents[1]


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(page, *when_training):
        names = {}
        for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8")):
            if file := re.match(r"# (\S+\.\w+)\n", block):
                Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
                Path(file[1]).write_text(block)
            elif language == "python":
                exec(block, names)
            else:
                for line in block.splitlines():
                    verb, *settings = shlex.split(line.partition("hsizoo ")[2])
                    assert main([verb, *settings, *(when_training if verb == "train" else ())]) == 0, line
        return names

    yield run
    sys.modules.pop("centre_net", None)


def test_from_my_cube_to_a_map(follow, tmp_path):
    scene = hsizoo.load_scene("indian_pines")
    cube, index = scene.cube.read().astype(np.uint16)[..., ::5], scene.labels.index
    forms.envi(tmp_path, cube, "farm.img")
    forms.raster(tmp_path, cube[:100], "flight2.tif")
    fields = [
        {
            "type": "Feature",
            "geometry": transform_geom(forms.CRS, "EPSG:4326", outline),
            "properties": {"crop": scene.labels.legend.names[int(position)]},
        }
        for outline, position in shapes(index, np.isin(index, [4, 5, 11, 13]), transform=forms.TRANSFORM)
    ]
    (tmp_path / "fields.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": fields}))

    follow("own-scene.md", "model.epochs=3")
    with rasterio.open("farm/map.tif") as first, rasterio.open("flight2_map.tif") as second:
        assert (first.crs, first.transform) == (second.crs, second.transform) == (forms.CRS, forms.TRANSFORM)
        assert (first.read(1)[index == 13] == 4).mean() > 0.9
    assert "Woods" in Path("flight2_areas.csv").read_text("utf-8")


def test_the_python_api(follow):
    names = follow("python.md")
    assert names["labels"].shape == (145, 145)


def test_adding_a_method_from_outside(follow):
    assert follow("architecture.md", "split.train_fraction=0.1")["model"].name == "centre_net"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
