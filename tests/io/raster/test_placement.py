"""A cube is placed where its file says, and its map lies there too."""

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer

from hsizoo.data.labels import Legend
from hsizoo.io.raster import open_cube
from hsizoo.io.write import write_map
from tests import forms

CUBE = np.ones((6, 7, 4), np.int16)
CALIFORNIA = "{State Plane (NAD 83), 1, 1, 6485000, 1840000, 1, 1, 405, units=Feet}"


def mapped(cube, path):
    with write_map(path, cube.grid, Legend.of([1])) as write:
        write(slice(0, 6), slice(0, 7), np.zeros((6, 7), np.int16))
    return path


@pytest.mark.parametrize("name", ["map.tif", "map.img"])
@pytest.mark.parametrize(
    ("place", "expected"),
    [
        ("11, 11, 500000, 4000000, 2, 2, 10, North, WGS-84, rotation=90", (0, 2, 499980, 2, 0, 3999980)),
        ("1, 1, 500000, 4000000, 2, 4, 10, North, WGS-84, rotation=30", (3**0.5, 2, 500000, 1, -(12**0.5), 4000000)),
        ("1, 1, 500000, 4000000, 2, 2, 10, North, WGS-84, rotation = -60", (1, -(3**0.5), 5e5, -(3**0.5), -1, 4e6)),
        ("1.5, 1.5, 500000, 4000000, 2, 2, 10, North, WGS-84, rotation=0", (2, 0, 499999, 0, -2, 4000001)),
    ],
)
def test_a_grid_turns_about_its_tie_point(tmp_path, place, expected, name):
    cube = open_cube(forms.envi(tmp_path, CUBE, map_info=f"{{UTM, {place}}}"))
    for grid in (cube.grid, open_cube(mapped(cube, tmp_path / name)).grid):
        assert_allclose(grid.transform, expected, rtol=0, atol=1e-8)
        assert rasterio.CRS.from_wkt(grid.crs).to_epsg() == 32610


@pytest.mark.parametrize("name", ["map.tif", "map.img"])
@pytest.mark.parametrize("spelt_out", [True, False])
def test_survey_feet_stay_survey_feet(tmp_path, name, spelt_out):
    wkt = "{" + rasterio.CRS.from_epsg(2229).to_wkt(version="WKT1_ESRI") + "}" if spelt_out else None
    cube = open_cube(forms.envi(tmp_path, CUBE, map_info=CALIFORNIA, coordinate_system_string=wkt))
    with rasterio.open(path := mapped(cube, tmp_path / name)) as file:
        for crs in (rasterio.CRS.from_wkt(cube.grid.crs), rasterio.CRS.from_wkt(open_cube(path).grid.crs), file.crs):
            assert crs.to_epsg() == 2229
        assert file.transform[:6] == (1, 0, 6485000, 0, -1, 1840000)


@pytest.mark.parametrize("name", ["map.tif", "map.img"])
def test_control_points_carry_over(tmp_path, name):
    points = [(col, row, -87 + col / 100 + row / 900, 40 - row / 100, 0) for col in (0, 7) for row in (0, 6)]
    gcps = [GroundControlPoint(row, col, x, y) for col, row, x, y, _ in points]
    cube = open_cube(forms.raster(tmp_path, CUBE, gcps=gcps, crs="EPSG:4326", transform=None))
    with rasterio.open(path := mapped(cube, tmp_path / name)) as file:
        assert_allclose([(each.col, each.row, each.x, each.y, 0) for each in file.gcps[0]], points)
    assert_allclose(open_cube(path).grid.gcps.points, points)
    assert rasterio.CRS.from_wkt(open_cube(path).grid.gcps.crs).to_epsg() == 4326


@pytest.mark.parametrize("name", ["map.tif", "map.img"])
def test_rpcs_carry_over(tmp_path, name):
    one, longitude, latitude = np.eye(20)[:3].tolist()
    rpcs = RPC(100, 500, 40, 0.01, one, [-each for each in latitude], 3, 3, -87, 0.02, one, longitude, 3.5, 4)
    cube = open_cube(forms.raster(tmp_path, CUBE, rpcs=rpcs, crs=None, transform=None))
    with rasterio.open(path := mapped(cube, tmp_path / name)) as file:
        for found in (file.rpcs, RPC.from_gdal(dict(open_cube(path).grid.rpcs))):
            assert_allclose(RPCTransformer(found).xy(1, 5), RPCTransformer(rpcs).xy(1, 5), rtol=1e-12)


def test_a_format_without_a_georeference_says_so(tmp_path, caplog):
    mapped(open_cube(forms.raster(tmp_path, CUBE)), tmp_path / "map.npy")
    assert "cannot hold the cube's georeference" in caplog.text
