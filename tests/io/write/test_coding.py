import numpy as np
import pytest
from scipy.spatial.distance import pdist

from hsizoo.data.labels import Legend
from hsizoo.io.write import NODATA, UNCLASSIFIED, MapCoding, palette
from hsizoo.io.write.coding import NODATA_COLOUR, UNCLASSIFIED_COLOUR


def legend_of(ids):
    return Legend(tuple(ids), tuple(map(str, ids)))


@pytest.mark.parametrize(
    ("ids", "dtype", "nodata", "unclassified"),
    [
        ((1, 10, 14), "uint8", 0, 255),
        ((0, 1), "uint8", 255, 254),
        ((1, 255), "uint8", 0, 254),
        (range(1, 256), "uint16", 0, 256),
        (range(256), "uint16", 256, 257),
        ((111, 523), "uint16", 0, 255),
        ((-5, 3), "int16", 0, 255),
        ((1, 70000), "int32", 0, 255),
    ],
)
def test_ids_nodata_and_unclassified_stay_apart_in_the_smallest_type(ids, dtype, nodata, unclassified):
    encoded = MapCoding.of(legend_of(ids)).encode(np.array([*range(len(ids)), NODATA, UNCLASSIFIED]))
    assert encoded.dtype == dtype
    assert encoded.tolist() == [*ids, nodata, unclassified]


@pytest.mark.parametrize(("ids", "least"), [(range(25), 40), (range(10, 110, 10), 20), (range(1000), 1)])
def test_colours_are_distinct(ids, least):
    assert pdist([*palette(legend_of(ids)).astype(int), NODATA_COLOUR, UNCLASSIFIED_COLOUR]).min() >= least


def test_a_colour_depends_on_the_id_alone():
    np.testing.assert_array_equal(palette(legend_of([10, 40])), palette(legend_of(range(50)))[[10, 40]])


def test_the_users_own_colours_replace_only_their_classes():
    chosen = Legend((1, 2), ("a", "b"), {2: (1, 2, 3)})
    assert palette(chosen).tolist() == [palette(legend_of([1]))[0].tolist(), [1, 2, 3]]
