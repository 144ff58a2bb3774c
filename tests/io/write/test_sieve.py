import numpy as np
import pytest
from scipy import ndimage

from hsizoo.data.cube import Grid
from hsizoo.data.labels import Legend
from hsizoo.io.write import NODATA, AreaCounter, sieve, write_map


def sieved(folder, index, least, tally=None):
    with write_map(folder / "map.npy", Grid(*index.shape), Legend.of(range(1, 10)), sieve=least, tally=tally) as write:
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
        ("0000011 0000221 0000011 0000011", 3, "0000011 0000001 0000011 0000011"),  # a tie goes to the lower class
        (
            "0000111 0000221 0000111 0000111",
            3,
            "0000111 0000111 0000111 0000111",
        ),  # the longest border, not the largest
        ("000 011 000", 2, "000 011 000"),
        ("100 010 000", 2, "000 000 000"),  # corners do not connect
        ("1..00 ...0. 22.00", 4, "1..00 ...0. 22.00"),  # nodata neither gives nor takes
        ("0101 1010 0101", 5, "0000 0000 0000"),  # no region is large to begin with
    ],
)
def test_small_regions_join_the_class_along_their_longest_border(tmp_path, before, least, after):
    np.testing.assert_array_equal(sieved(tmp_path, drawn(before), least), drawn(after))


@pytest.mark.parametrize(("seed", "blur", "least"), [(0, 0, 4), (1, 0, 30), (2, 0.7, 12), (3, 1.5, 150), (4, 1, 9)])
def test_windows_leave_no_seam_and_no_small_region(tmp_path, monkeypatch, seed, blur, least):
    random = np.random.default_rng(seed)
    index = ndimage.gaussian_filter(random.normal(size=(61, 75, 5)), (blur, blur, 0)).argmax(2)
    index[20:30, 35:] = NODATA
    whole = sieved(tmp_path, index, least, tally := AreaCounter(Grid(*index.shape)))
    assert region_sizes(whole).min() >= least
    kept = region_sizes(index) >= least
    np.testing.assert_array_equal(whole[kept], index[kept])
    assert tally.pixels == {value + 1: (whole == value).sum() for value in np.unique(whole[whole >= 0])}

    monkeypatch.setattr(sieve, "WINDOW", 16)
    monkeypatch.setattr(sieve, "FIRST_MARGIN", 1)
    np.testing.assert_array_equal(sieved(tmp_path, index, least), whole)
