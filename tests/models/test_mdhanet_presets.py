import math

import numpy as np
import pytest
from hydra import compose, initialize_config_dir
from hydra.utils import instantiate

from hsizoo.configs import CONF
from hsizoo.data.campaign import Scene
from hsizoo.io.raster import read_plane

TABLE_1 = {
    "indian_pines": "5 143 83 24 49 73 3 48 2 98 246 60 21 127 39 10",
    "whu_hi_longkou": "35 9 4 64 5 12 68 8 6",
    "whu_hi_honghu": "141 36 219 1633 63 446 242 41 109 124 111 90 226 74 11 73 31 33 88 35 14 41",
    "whu_hi_hanchuan": "895 456 206 108 24 91 119 360 190 211 339 74 183 372 23 1509",
}


def configure(experiment, *overrides):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return compose("train", [f"experiment={experiment}", *overrides], return_hydra_config=True)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], (19, 5, 0.1)),
        (["data=whu_hi_longkou"], (9, 3, 0.001)),
        (["data=whu_hi_honghu"], (19, 3, 0.01)),
        (["data=whu_hi_hanchuan"], (19, 9, 0.02)),
        (["data=salinas"], (19, 5, 0.1)),
        (["data=whu_hi_longkou", "model=msdan"], (9, None, 0.001)),
        (["data=whu_hi_longkou", "model.window=7", "split.train_fraction=0.5"], (9, 7, 0.5)),
    ],
)
def test_the_preset_follows_the_scene(overrides, expected):
    config = configure("mdhanet_paper", *overrides)
    assert (config.model.patch, config.model.get("window"), config.split.train_fraction) == expected


@pytest.mark.parametrize(("experiment", "settings"), [("mdhanet_ablation", 4), ("mdhanet_window", 5)])
def test_sweeps_vary_settings_that_mdhanet_has(experiment, settings):
    config = configure(experiment, "data=whu_hi_longkou")
    swept = dict(config.hydra.sweeper.params)
    assert (swept.pop("model"), swept.pop("seed"), config.model.patch) == ("mdhanet", "range(5)", 9)
    assert all(key.removeprefix("model.") in config.model for key in swept)
    assert math.prod(len(values.split(",")) for values in swept.values()) == settings


@pytest.mark.parametrize("name", TABLE_1)
def test_training_counts_match_table_1(real_data, name):
    labels = read_plane(next((real_data / name).glob("*_gt.mat")))
    scene = Scene.from_arrays(np.zeros((*labels.shape, 2), np.float32), labels)
    split = instantiate(configure("mdhanet_paper", f"data={name}").split)(scene)
    assert np.bincount(split.train.targets).tolist() == [int(count) for count in TABLE_1[name].split()]
