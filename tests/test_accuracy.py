"""SpreadNet, the default for users' own data, keeps its accuracy on real scenes of two kinds of land cover."""

from statistics import fmean

import pytest

import hsizoo


@pytest.fixture
def indian_pines():
    return hsizoo.load_scene("indian_pines")


@pytest.fixture
def berlin(real_data):
    folder = real_data / "berlin_hymap"
    return hsizoo.open_scene(folder / "HyMap02_Berlin_Urban_Gradient_2009.hdr", folder / "labels_75.npy", ignore=[5])


# Each floor is two points below the mean OA of seeds 0 to 4 in docs/any-ground.md.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("scene", "rule", "floor"),
    [
        ("indian_pines", hsizoo.CountSplit(30), 0.945),
        ("indian_pines", hsizoo.SpatialSplit(), 0.564),
        ("berlin", hsizoo.CountSplit(30), 0.821),
        ("berlin", hsizoo.SpatialSplit(), 0.844),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, hsizoo.SplitRule) else None,
)
def test_spreadnet_stays_above_its_floor(scene, rule, floor, request):
    def accuracy(seed):
        data = hsizoo.SceneDataModule(request.getfixturevalue(scene), rule, seed=seed)
        options = {"accelerator": "cpu", "enable_progress_bar": False}
        run = hsizoo.train(
            lambda: hsizoo.create_model("spreadnet", data.bands, data.classes), data, options, whole_map=False
        )
        return run.result["metrics"]["oa"]

    assert fmean(map(accuracy, range(5))) >= floor
