import numpy as np
import pytest
import shapely
from rasterio.crs import CRS

from hsizoo.data.cube import Grid
from hsizoo.data.labels import Legend
from hsizoo.errors import InputError
from hsizoo.io.vector.features import read_features
from hsizoo.io.write import NODATA, UNCLASSIFIED, AreaCounter, vectors, write_map
from tests.exports import read_labels

LEGEND = Legend((3, 70_000), ("007", "Blé'); DROP TABLE map; --"), {3: (255, 0, 16)})
UTM = CRS.from_epsg(32616).to_wkt()


def written(path, grid, counter=None, unclassified=False):
    index = np.zeros((grid.rows, grid.cols), int)
    index[5:20, 3:25], index[8:12, 6:10], index[-1] = 1, 0, NODATA
    index[0, 0] = UNCLASSIFIED if unclassified else 0
    with write_map(path, grid, LEGEND, thresholded=unclassified, counter=counter) as write:
        write(slice(None), slice(None), index)
    return index


@pytest.mark.parametrize("place", [(UTM, (20, 0, 5e5, 0, -20, 4e6)), (UTM, (3, 4, 5e5, 4, -3, 4e6)), (None, None)])
def test_the_polygons_give_the_map_back(tmp_path, place):
    grid = Grid(30, 300, *place)
    index = written(path := tmp_path / "Forêt #1!.gpkg", grid)
    labels = read_labels(path, grid, column="class_id")
    np.testing.assert_array_equal(labels.index, index)
    assert labels.legend == LEGEND
    features = read_features(path)
    assert sorted(features.table["pixels"]) == [16, 314, 8370]
    assert "#ff0010" in features.table["colour"]
    assert shapely.is_valid(features.shapes).all()
    assert ("area_ha" in features.table) == bool(grid.crs)


@pytest.mark.parametrize("place", [(UTM, (20, 0, 5e5, 0, -20, 4e6)), ("EPSG:4326", (0.1, 0, 10, 0, -0.05, 80))])
def test_the_polygons_areas_add_up_to_the_pixels(tmp_path, place):
    grid = Grid(30, 40, *place)
    written(tmp_path / "map.gpkg", grid, counter := AreaCounter(grid), unclassified=True)
    table = read_features(tmp_path / "map.gpkg").table
    assert "Unclassified" in table["class_name"]
    for id_ in counter.pixels:
        hectares = np.array(table["area_ha"])[np.equal(table["class_id"], id_)].sum()
        assert hectares == pytest.approx(counter.square_metres(id_) / 1e4, rel=1e-3)


def test_too_many_polygons_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "MAX_CORNERS", 1)
    with pytest.raises(InputError, match="Raise sieve="):
        written(tmp_path / "map.gpkg", Grid(30, 40))
    assert not list(tmp_path.iterdir())
