"""The verbs as Python calls."""

import inspect
import json
import subprocess
import sys

import numpy as np
import pytest
import yaml

import hsizoo
from hsizoo.configs import CONF
from tests import forms
from tests.manual import fill_in
from tests.zoo import fitted, toy_arrays


@pytest.mark.parametrize("verb", ["predict", "sample", "assess"])
def test_a_call_takes_its_verbs_settings_with_their_defaults(verb):
    settings = yaml.safe_load((CONF / f"{verb}.yaml").read_text("utf-8"))
    del settings["defaults"]
    parameters = inspect.signature(getattr(hsizoo, verb)).parameters.values()
    defaults = {each.name: "???" if each.default is each.empty else each.default for each in parameters}
    defaults.pop("on_image", None)
    assert defaults == settings


def test_from_a_loaded_model_to_an_assessment(tmp_path):
    model, cube = fitted("svm"), toy_arrays()[0]
    source, map_file = forms.raster(tmp_path, cube, "farm.tif"), tmp_path / "map.tif"
    farm = hsizoo.predict(model, source, map_file, colours={2: "gold"}, progress=False)["farm"]
    ids, counts = np.unique(model.predict_scene(cube), return_counts=True)
    assert farm.pixels == dict(zip(ids, counts, strict=True))
    assert farm.hectares[2] == pytest.approx(0.04 * counts[0])
    assert (farm.legend.colours, model.legend.colours) == ({2: (255, 215, 0)}, {})

    plan = hsizoo.sample(map_file, tmp_path / "points.gpkg", n=30)
    assert (plan.points.keys(), sum(plan.points.values())) == (farm.pixels.keys(), 30)
    fill_in(plan.path)
    result = hsizoo.assess(map_file, plan.path, output=tmp_path / "assessment.json")
    assert result["oa"] == 1
    assert json.loads((tmp_path / "assessment.json").read_text("utf-8")) == result
    with pytest.raises(hsizoo.InputError, match="already exists"):
        hsizoo.assess(map_file, plan.path, output=tmp_path / "assessment.json")

    calls = "import sys, hsizoo; hsizoo.sample('map.tif', 'b.csv', n=30); hsizoo.assess('map.tif', 'points.gpkg')"
    subprocess.run(
        [sys.executable, "-c", f"{calls}; assert not {{'torch', 'hydra'}} & sys.modules.keys()"],
        cwd=tmp_path,
        check=True,
    )
