from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from rasterio.crs import CRS

from hsizoo import Campaign, CountSplit, FoldSplit, InputError, RandomSplit, Scene, SpatialSplit
from hsizoo.data.cube import Grid
from tests import campaigns, forms

WKT = CRS.from_string(forms.CRS).to_wkt()


def scene(ids, corner=None):
    """With a `corner`, it lies there on the common grid."""
    made = Scene.from_arrays(np.ones((*ids.shape, 2)), ids)
    grid = Grid(*ids.shape, WKT, campaigns.at(*corner)[:6]) if corner else made.cube.grid
    return Scene.from_labels(made.name, replace(made.cube, grid=grid), made.labels)


def draw(scenes, **settings):
    return FoldSplit(**settings).draw(Campaign.of(scenes), lambda samples: samples)


def patches(rng, rows, cols, side=4):
    """Squares of three classes, with much unlabelled ground between them."""
    ids = rng.integers(1, 4, (rows // side, cols // side)) * (rng.random((rows // side, cols // side)) < 0.35)
    return np.kron(ids, np.ones((side, side), int))


def flight_lines(seed, count, step):
    """Windows of one labelled ground, `step` columns apart, and a function that gives samples' places on it."""
    ground = patches(np.random.default_rng(seed), 32, 24 + count * step)
    lines = [scene(ground[line : line + 24, line * step :][:, :24], (line, line * step)) for line in range(count)]
    return lines, lambda samples: np.stack([samples.rows + samples.images, samples.cols + step * samples.images], 1)


def least_distance(ours, theirs):
    return np.abs(ours[:, None] - theirs).max(2).min(initial=10**6)


@given(
    st.integers(0, 1000),
    st.integers(1, 5),
    st.sampled_from([0, 12, 24, 40]),
    st.sampled_from([None, "polygon", "image"]),
    st.integers(0, 4),
    st.sampled_from([0, 0.3]),
)
def test_no_group_and_no_ground_is_on_both_sides_of_any_fold(seed, count, step, by, gap, val_fraction):
    lines, places = flight_lines(seed, count, step)
    try:
        folds = draw(lines, by=by, gap=gap, seed=seed, val_fraction=val_fraction, folds=2 + seed % 4)
    except InputError:
        assume(False)
    assume("count" in folds.findings)
    regions = Campaign.of(lines).samples
    for split in folds.splits:
        for one, other in ((split.train, split.test), (split.val, split.test), (split.train, split.val)):
            assert not np.isin(one.groups, other.groups).any()
            assert least_distance(places(one), places(other)) > gap
            if len(one) and len(other):
                assert not np.isin(*(regions.groups[regions.near(side, 0)] for side in (one, other))).any()
    tested = np.hstack([np.vstack([split.test.table, split.test.images]) for split in folds.splits])
    assert np.unique(tested, axis=1).shape == tested.shape


@pytest.mark.parametrize("rule", [RandomSplit(0.5, val_fraction=0.2), CountSplit(5), SpatialSplit(gap=2)])
def test_no_other_split_has_shared_ground_on_both_sides(rule):
    lines, places = flight_lines(1, 3, 10)
    split = rule(lines)
    assert len(np.unique(split.test.images)) == 3
    assert least_distance(places(split.train + split.val), places(split.test)) > getattr(rule, "gap", 0)


def test_each_fold_has_its_share_of_each_class_and_every_label_is_scored():
    ids = np.zeros((100, 120), int)
    ids[::20, ::20] = np.arange(30).reshape(5, 6) % 3 + 1
    folds = draw(scene(ids))
    assert [np.bincount(split.test.targets).tolist() for split in folds.splits] == [[2, 2, 2]] * 5
    assert [len(split.train) for split in folds.splits] == [24] * 5
    assert draw(scene(ids)).digest == folds.digest != draw(scene(ids), seed=1).digest


def test_where_polygons_cover_the_ground_neighbours_are_held_out_together():
    ids = np.kron(np.random.default_rng(0).integers(1, 9, (25, 25)), np.ones((4, 4), int))
    folds = draw(scene(ids))
    assert min(len(split.train) for split in folds.splits) > 0.4 * ids.size
    assert sum(len(split.test) for split in folds.splits) > 0.9 * ids.size


def test_images_are_held_out_where_there_are_enough_on_different_ground():
    ids = [patches(np.random.default_rng(seed), 40, 40) for seed in range(5)]
    assert draw([*map(scene, ids)], gap=2).findings["by"] == "image"
    assert draw([*map(scene, ids[:3])], gap=2).findings["by"] == "region"
    repeated = [scene(ids[0], (0, 0)) for _ in range(5)]
    assert draw(repeated, gap=2).findings["by"] == "region"
    with pytest.raises(InputError, match="No image can be held out"):
        draw(repeated, by="image")
    with pytest.raises(InputError, match=r"split.by must be one of polygon, image, not 'site'"):
        draw(repeated, by="site")


def test_a_class_with_one_group_always_trains():
    ids = np.zeros((4, 100), int)
    ids[:, ::20] = 1, 2, 3, 1, 2
    folds = draw(scene(ids))
    assert folds.findings["one_group"] == ["class 3"]
    assert all(2 in split.train.targets and 2 not in split.test.targets for split in folds.splits)


def test_without_a_class_of_two_groups_the_cut_is_spatial():
    stripes = scene(np.tile(np.repeat([1, 2], 40), (60, 1)))
    folds = draw(stripes)
    assert (folds.findings["instead"], folds.digest) == ("spatial", SpatialSplit()(stripes).digest)
