import numpy as np
import pytest
from rasterio import features
from scipy import ndimage

from hsizoo.data.cube import Grid
from hsizoo.data.labels import Legend
from hsizoo.io.write import NODATA, UNCLASSIFIED, AreaCounter, write_map, writers


def sieved(folder, index, least, counter=None):
    with write_map(
        folder / "map.npy", Grid(*index.shape), Legend.of(range(1, 10)), sieve=least, counter=counter
    ) as write:
        write(slice(None), slice(None), index)
    return np.load(folder / "map.npy").astype(int) - 1


def drawn(text):
    return np.array([[NODATA if sign == "." else int(sign) for sign in line] for line in text.split()])


def region_sizes(index):
    sizes = np.zeros(index.shape, int)
    for value in np.unique(index):
        regions = ndimage.label(index == value)[0]
        sizes[index == value] = np.bincount(regions.ravel())[regions[index == value]]
    return sizes


@pytest.mark.parametrize(
    ("before", "least", "after"),
    [
        ("0000111 0000221 0000111 0000111", 3, "0000111 0000001 0000111 0000111"),
        ("000 011 000", 2, "000 011 000"),
        ("100 010 000", 2, "000 000 000"),  # corners do not connect
        ("1..00 ...0. 22.00", 4, "1..00 ...0. 22.00"),  # nodata takes no region
        ("000 0.0 000", 4, "000 0.0 000"),  # and is taken by none
        ("....0 .11.0 ..000", 4, "....0 .00.0 ..000"),  # although it is the largest neighbour
        ("0101 1010 0101", 500, "0101 1010 0101"),  # no region is large enough to take the others
    ],
)
def test_small_regions_join_their_largest_neighbour(tmp_path, before, least, after):
    np.testing.assert_array_equal(sieved(tmp_path, drawn(before), least), drawn(after))


@pytest.mark.parametrize(("seed", "blur", "least"), [(0, 0, 4), (2, 0.7, 12), (3, 1.5, 25)])
def test_strips_keep_every_large_region_and_leave_no_more_small_ones(tmp_path, monkeypatch, seed, blur, least):
    random = np.random.default_rng(seed)
    index = ndimage.gaussian_filter(random.normal(size=(61, 75, 5)), (blur, blur, 0)).argmax(2).astype(np.int16)
    index[20:30, 35:] = NODATA
    counter = AreaCounter(Grid(*index.shape))
    whole = sieved(tmp_path, index, least, counter)
    np.testing.assert_array_equal(whole, features.sieve(index, least, mask=index != NODATA))
    kept = region_sizes(index) >= least
    np.testing.assert_array_equal(whole[kept], index[kept])
    assert (region_sizes(whole) < least).sum() < (~kept).sum() / 5
    assert counter.pixels == {value + 1: (whole == value).sum() for value in np.unique(whole[whole >= 0])}

    monkeypatch.setattr(writers, "SIEVED_AT_ONCE", 9 * 75)
    in_strips = sieved(tmp_path, index, least)
    np.testing.assert_array_equal(in_strips[kept], index[kept])
    assert (region_sizes(in_strips) < least).sum() <= (region_sizes(whole) < least).sum()


@pytest.mark.parametrize("ids", [(0, 7), (-4, 300), (3, 2**31), (-1, 2**40)])
def test_any_ids_can_be_sieved_and_unclassified_counts_as_a_class(tmp_path, ids):
    with write_map(tmp_path / "map.npy", Grid(1, 6), Legend.of(ids), thresholded=True, sieve=3) as write:
        write(slice(None), slice(None), np.array([[0, 1, 1, 1, 1, UNCLASSIFIED]]))
    assert np.load(tmp_path / "map.npy").tolist() == [[ids[1]] * 6]
