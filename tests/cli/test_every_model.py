import numpy as np
import pytest
import rasterio

from tests import forms
from tests.zoo import slow_but_for, small_settings, toy_arrays


@pytest.mark.parametrize("name", slow_but_for("spreadnet", "hmd2", "cnn2d", "ssftt", "dpath_ae", "svm", "lda", "sam"))
def test_from_an_envi_cube_with_gaps_to_a_georeferenced_map(hsizoo, result, tmp_path, name):
    cube, labels = toy_arrays(rows=7, cols=6)
    cube[0, :2] = -9999
    source = forms.envi(tmp_path, cube, data_ignore_value=-9999)
    data = "data=custom", f"data.cube={source}", f"data.labels={forms.raster(tmp_path, labels.astype('u1'), 'gt.tif')}"
    settings = [f"++model.{key}={value}" for key, value in small_settings(name).items()]
    hsizoo("train", *data, "split=random", f"model={name}", *settings, "model.epochs=1", "hydra.run.dir=run")
    hsizoo("predict", "checkpoint=run", f"input={source}", "output=map.tif")

    with rasterio.open("run/map.tif") as trained, rasterio.open("map.tif") as predicted:
        assert predicted.transform == forms.TRANSFORM
        np.testing.assert_array_equal(predicted.read(1), trained.read(1))
        np.testing.assert_array_equal(predicted.read(1) == 0, cube[..., 0] < 0)
    assert result("run")["method"] == name
