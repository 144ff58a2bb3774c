import csv

import numpy as np
import pytest
from rasterio.crs import CRS

from hsizoo.data.cube import Grid
from hsizoo.data.labels import Legend
from hsizoo.io.write import NODATA, UNCLASSIFIED, AreaCounter, scratch, write_areas, write_map

LEGEND = Legend((3, 7), ('Blé, "dur"', "=1+1"))
INDEX = np.repeat([0, 1, NODATA], [30, 60, 10]).reshape(10, 10)


def table(path, grid, index=INDEX):
    with write_map(path / "map.npy", grid, LEGEND, counter=(counter := AreaCounter(grid))) as write:
        write(slice(None), slice(None), index)
    write_areas(path / "areas.csv", LEGEND, counter.cover(LEGEND))
    with (path / "areas.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_pixels_shares_and_names_that_stay_text(tmp_path):
    rows = table(tmp_path, Grid(10, 10), np.where(INDEX == NODATA, UNCLASSIFIED, INDEX))
    assert [list(row.values()) for row in rows] == [
        ["3", 'Blé, "dur"', "30", "0.300000", "", "", "pixel count"],
        ["7", "'=1+1", "60", "0.600000", "", "", "pixel count"],
        ["255", "Unclassified", "10", "0.100000", "", "", "pixel count"],
    ]


def test_a_map_without_data_has_shares_of_zero(tmp_path):
    assert [float(row["share"]) for row in table(tmp_path, Grid(10, 10), np.full((10, 10), NODATA))] == [0, 0]


@pytest.mark.parametrize(
    ("crs", "transform", "pixel"),
    [
        ("EPSG:32616", (20, 0, 5e5, 0, -30, 4e6), 600),
        ("EPSG:32616", (3, 4, 5e5, 4, -3, 4e6), 25),
        ("EPSG:2263", (10, 0, 1e6, 0, -10, 2e5), 9.29034),  # US survey feet
        ("EPSG:4326", (1e-4, 0, 179.9995, 0, -1e-4, 60), 5.5800 * 11.1412),  # the lengths of a degree at 60 N
        ("EPSG:4326", (0, 1e-4, 10, -1e-4, 0, 60), 5.5800 * 11.1412),
        ("EPSG:3857", (10, 0, 0, 0, -10, 8399738), 25.0841),  # at 60 N, a quarter of what it seems
        ("EPSG:3031", (10, 0, 0, 0, -10, 0), 100 / 0.97277**2),  # this projection's scale at the pole
        ("IAU_2015:49900", (1e-4, 0, 0, 0, -1e-4, 60), None),  # Mars
    ],
)
def test_areas_are_ground_areas(tmp_path, crs, transform, pixel):
    row = table(tmp_path, Grid(10, 10, CRS.from_string(crs).to_wkt(), transform))[0]
    if pixel is None:
        assert row["area_m2"] == row["area_ha"] == ""
    else:
        assert float(row["area_m2"]) == pytest.approx(30 * pixel, rel=1e-4)
        assert float(row["area_ha"]) == pytest.approx(30 * pixel / 1e4, rel=1e-4)


def zone(latitude):
    """The square metres of the WGS 84 ellipsoid between the equator and a latitude."""
    sine, eccentricity = np.sin(np.radians(latitude)), 0.0818191908426
    return (
        np.pi
        * 6356752.3142**2
        * (sine / (1 - (eccentricity * sine) ** 2) + np.arctanh(eccentricity * sine) / eccentricity)
    )


def test_each_pixel_of_a_map_in_degrees_has_its_own_area(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "STRIP", 10_000)
    grid = Grid(180, 720, CRS.from_epsg(4326).to_wkt(), (0.5, 0, -180, 0, -0.5, 90))
    rows = table(tmp_path, grid, np.repeat([0, 1], [60 * 720, 120 * 720]).reshape(180, 720))
    assert [float(row["area_m2"]) for row in rows] == pytest.approx([zone(90) - zone(60), zone(60)], rel=1e-4)
