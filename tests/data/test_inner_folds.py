from dataclasses import replace

import numpy as np
import pytest

from hsizoo.data.samples import Samples
from hsizoo.data.splits.inner import FAR_ROUNDS, MARGIN, InnerFolds


def kept(folds, fold):
    return folds.samples[np.delete(np.arange(len(folds.samples)), fold.removed)]


def squares(side, count):
    """Squares of two classes in turn, with a gap between them."""
    index = np.full((side, count * (side + 1)), -1)
    for number in range(count):
        index[:, number * (side + 1) :][:, :side] = number % 2
    return Samples.of(index)


@pytest.mark.parametrize("seed", range(3))
def test_far_folds_hold_out_whole_groups_and_score_each_sample_once_a_round(seed):
    folds = InnerFolds(squares(4, 12), 2, seed)
    far = [fold for fold in folds.each if fold.far]
    assert not any(np.isin(folds.samples.groups[fold.scored], kept(folds, fold).groups).any() for fold in far)
    assert (np.bincount(np.concatenate([fold.scored for fold in far])) == FAR_ROUNDS).all()


def test_far_folds_hold_out_whole_images():
    one = squares(3, 4)
    parts = [replace(one, images=one.images + image, groups=one.groups + 4 * image) for image in range(6)]
    folds = InnerFolds(sum(parts[1:], parts[0]), 2, 0)
    for fold in folds.each:
        assert np.isin(folds.samples.images[fold.scored], kept(folds, fold).images).any() != fold.far


def test_a_class_that_is_one_field_is_cut_with_a_margin():
    folds = InnerFolds(Samples.of(np.repeat([[0], [1]], 100, 1)), 2, 0)
    for fold in (fold for fold in folds.each if fold.far):
        ours, theirs = folds.samples[fold.scored], kept(folds, fold)
        assert not ours[ours.targets == 0].near(theirs[theirs.targets == 0], MARGIN).any()


@pytest.mark.parametrize("sizes", [(1, 1), (1, 2, 3), (2, 2), (50, 1, 4)])
@pytest.mark.parametrize("located", [True, False])
def test_every_class_trains_in_every_fold(sizes, located):
    targets = np.repeat(np.arange(len(sizes)), sizes)
    folds = InnerFolds(Samples.of(targets[None]) if located else Samples.of_spectra(targets), len(sizes), 0)
    assert bool(folds.each) == (max(sizes) > 1)
    assert all(len(np.unique(kept(folds, fold).targets)) == len(sizes) for fold in folds.each)


def test_many_samples_are_thinned_but_a_small_class_stays_whole():
    folds = InnerFolds(Samples.of_spectra(np.repeat([0, 1], [3000, 3])), 2, 0, most=200)
    assert np.bincount(folds.samples.targets).tolist() == [197, 3]
    assert np.bincount(folds.samples.targets, folds.weights(np.array([3, 1]), 200)) == pytest.approx([150, 50])


def test_scatter_tells_single_pixels_from_polygons():
    assert InnerFolds(squares(1, 9), 2, 0).scatter == 1
    assert InnerFolds(squares(20, 2), 2, 0).scatter < 0.1
