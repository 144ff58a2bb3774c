import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat
from scipy.spatial.distance import cdist

from hsizoo import AllSplit, CountSplit, InputError, MaskSplit, RandomSplit, Scene, SpatialSplit, load_scene


@pytest.fixture(scope="module")
def pines():
    return load_scene("indian_pines")


def scene_of(labels):
    return Scene.from_arrays(np.zeros((*np.shape(labels), 1)), labels)


def counts(pixels):
    return np.bincount(pixels.targets).tolist()


def distance(one, other):
    return cdist(one.table[:2].T, other.table[:2].T, "chebyshev").min()


@given(st.integers(0, 99), st.sampled_from([RandomSplit, CountSplit]), st.sampled_from([0, 0.3]))
def test_every_label_is_in_exactly_one_part(seed, rule, val_fraction):
    scene = scene_of(np.random.default_rng(seed).choice([0, 3, 7, 200], (12, 9)))
    split = rule(seed=seed, val_fraction=val_fraction)(scene)
    whole = split.train + split.val + split.test
    assert len(whole) == (scene.labels.index >= 0).sum() == whole.mask((12, 9)).sum()
    assert (scene.labels.index[whole.rows, whole.cols] == whole.targets).all()
    assert bool(len(split.val)) == bool(val_fraction)


@pytest.mark.parametrize("rule", [RandomSplit, CountSplit, SpatialSplit])
def test_the_seed_decides_the_split_and_validation_leaves_the_test_pixels_alone(pines, rule):
    assert rule(seed=1)(pines).digest == rule(seed=1)(pines).digest != rule(seed=0)(pines).digest
    np.testing.assert_array_equal(rule(val_fraction=0.4)(pines).test.table, rule()(pines).test.table)


def test_shares_are_rounded_up_exactly(pines):
    assert counts(RandomSplit(0.1)(pines).train)[:4] == [5, 143, 83, 24]


def test_small_classes_keep_a_test_pixel(pines):
    assert counts(RandomSplit(0.9)(scene_of([[1, 1, 2, 3, 3, 3]])).train) == [1, 1, 2]
    assert counts(CountSplit(30)(pines).train) == [30] * 6 + [14, 30, 10] + [30] * 7


@pytest.mark.parametrize("gap", [3, 10])
def test_a_spatial_split_keeps_its_gap_between_all_three_parts(pines, gap):
    split = SpatialSplit(gap=gap, val_fraction=0.4)(pines)
    assert distance(split.train, split.test) > gap
    assert distance(split.val, split.test) > gap
    assert distance(split.train, split.val) == gap + 1
    assert len(np.unique(split.val.targets)) >= 3
    assert min(counts(split.train)) > 0


def test_all_trains_on_every_label(pines):
    split = AllSplit()(pines)
    assert (len(split.train), len(split.test)) == (10249, 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: RandomSplit(1.0),
        lambda: RandomSplit(80),
        lambda: CountSplit(0),
        lambda: SpatialSplit(gap=-1),
        lambda: AllSplit(val_fraction=1),
        lambda: RandomSplit(seed=-1),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(InputError, match="must be"):
        make()


class TestMasks:
    LABELS = np.array([[4, 4, 4, 9, 9, 9], [4, 4, 0, 0, 9, 9]])

    @pytest.fixture
    def split(self, tmp_path):
        def make(train, test=None):
            for name, mask in {"train": train, "test": test or train}.items():
                np.save(tmp_path / name, np.array(mask))
            return MaskSplit(tmp_path / "train.npy", test and tmp_path / "test.npy")(scene_of(self.LABELS))

        return make

    @pytest.mark.parametrize("on", [1, 255, True])
    def test_on_off_masks_take_the_scenes_labels(self, split, on):
        made = split([[on, 0, 0, 0, 0, on], [0, 0, on, 0, 0, 0]])
        assert (made.train.targets.tolist(), len(made.test)) == ([0, 1], 8)

    def test_masks_with_their_own_numbering_also_label_new_pixels(self, split):
        made = split([[2, 0, 0, 0, 0, 1], [0, 0, 2, 0, 0, 0]], [[0, 2, 0, 0, 1, 0], [0, 0, 0, 1, 0, 0]])
        assert (made.train.targets.tolist(), made.test.targets.tolist()) == ([0, 1, 0], [0, 1, 1])

    def test_a_test_mask_of_one_class_keeps_the_training_masks_numbering(self, split):
        made = split([[2, 0, 0, 0, 0, 1], [0] * 6], [[0, 0, 0, 0, 1, 0], [0, 0, 0, 0, 1, 0]])
        assert made.test.targets.tolist() == [1, 1]

    @pytest.mark.parametrize(
        ("train", "test", "words"),
        [
            ([[1] * 6, [0] * 6], [[1] + [0] * 5, [1] * 6], "share 1 pixels"),
            ([[0] * 6] * 2, None, "marks no pixel"),
            ([[1] * 6, [2] * 6], None, "do not follow"),
            ([[2, 0, 0, 0, 0, 1], [0, 0, 3, 0, 0, 0]], None, "Value 3"),
            ([[1] * 5] * 2, None, "5"),
        ],
    )
    def test_unusable_masks_are_refused(self, split, train, test, words):
        with pytest.raises(InputError, match=words):
            split(train, test)

    def test_the_published_indian_pines_masks(self, pines, real_data):
        folder = real_data / "indian_pines/splits"
        split = MaskSplit(folder / "IndianTR123_temp123.tif", folder / "IndianTE123_temp123.tif")(pines)
        sizes = dict(zip(pines.labels.legend.names, counts(split.train), strict=True))
        assert (len(split.train), len(split.test)) == (695, 9671)
        assert [name for name, size in sizes.items() if size == 15] == ["Alfalfa", "Grass-pasture-mowed", "Oats"]
        disjoint = MaskSplit(folder / "indianpines_ts.tif")(pines)
        assert (len(disjoint.train), len(disjoint.test)) == (5689, 4711)

    def test_pavias_masks_label_pixels_that_the_ground_truth_does_not(self, real_data):
        folder = real_data / "pavia_university"
        scene = scene_of(loadmat(folder / "PaviaU_gt.mat")["paviaU_gt"])
        split = MaskSplit(folder / "splits/TRpavia_fixed.mat", folder / "splits/TSpavia_fixed.mat")(scene)
        mask = loadmat(folder / "splits/TRpavia_fixed.mat")["TRpavia_fixed"]
        assert (len(split.train), len(split.test)) == (3921, 40002)
        assert (mask[split.train.rows, split.train.cols] == split.train.targets + 1).all()
