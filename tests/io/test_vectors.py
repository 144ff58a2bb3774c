import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hsizoo.data.cube import Grid
from hsizoo.errors import InputError
from tests import forms
from tests.exports import EXPECTED, FIELDS, GRID, box, labelled, place, read_labels
from tests.forms import vector as write


def point(row, col):
    return {"type": "Point", "coordinates": place(row + 0.3, col + 0.8)}


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg", ".shp"])
@pytest.mark.parametrize("crs", ["EPSG:4326", forms.CRS, "EPSG:3857"])
def test_polygons_are_reprojected(tmp_path, suffix, crs):
    labels = read_labels(write(tmp_path / f"champs d'été #1{suffix}", FIELDS, crs, crop=["Soy", "maïs"]), GRID)
    assert (labels.legend.ids, labels.legend.names) == ((1, 2), ("maïs", "Soy"))
    assert_array_equal(labels.index, EXPECTED)


def test_a_shapefile_from_windows(tmp_path):
    write(tmp_path / "fields.shp", FIELDS, encoding="cp1252", crop=["Soy", "Maïs"])
    for part in list(tmp_path.iterdir()):
        part.rename(part.with_name(part.name.upper()))
    assert read_labels(tmp_path / "FIELDS.SHP", GRID).legend.names == ("Maïs", "Soy")
    (tmp_path / "FIELDS.DBF").unlink()
    with pytest.raises(InputError, match=r"FIELDS\.dbf is missing"):
        read_labels(tmp_path / "FIELDS.SHP", GRID)


def test_geojson_encodings(tmp_path):
    path = write(tmp_path / "fields.geojson", FIELDS, crop=["Soy", "Maïs"])
    text = json.dumps(json.loads(path.read_bytes()), ensure_ascii=False, indent=1)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_labels(path, GRID).legend.names == ("Maïs", "Soy")
    path.write_text(text, encoding="cp1252")
    with pytest.raises(InputError, match="UTF-8"):
        read_labels(path, GRID)


def test_geojson_typed_by_hand(tmp_path):
    path = write(tmp_path / "a.geojson", FIELDS, forms.CRS, crop=[2, 1])
    document = json.loads(path.read_bytes())
    document["features"][0]["properties"] = {"class": "2", "note": "wet"}
    document["features"][1]["properties"] = {"class": 1, "note": 3, "tags": []}
    path.write_text(json.dumps(document))
    assert_array_equal(read_labels(path, GRID).index, EXPECTED)
    path.write_text(json.dumps(document).replace("Polygon", "polygon", 1))
    with pytest.raises(InputError, match="type 'polygon'"):
        read_labels(path, GRID)


def test_points_overlaps_and_strays(tmp_path, caplog):
    shapes = [box(0, 0, 2, 3), box(0, 0, 1, 1), box(1, 2, 3, 4), point(5, 7), point(50, 0), point(4, 0), None]
    labels = read_labels(write(tmp_path / "a.gpkg", shapes, label=[1, 1, 2, 255, 4, None, 1]), GRID)
    expected = np.full((6, 8), -1)
    expected[:2, :3], expected[1:3, 2:4], expected[1, 2], expected[5, 7] = 0, 1, -1, 2
    assert_array_equal(labels.index, expected)
    assert labels.legend.ids == (1, 2, 255)
    for warning in (
        "1 shapes lie outside",
        "1 pixels lie in shapes of different",
        "no pixel in the cube: class 4",
        "Skipping 2",
    ):
        assert warning in caplog.text


@pytest.mark.parametrize("ids", [[9, 4], [9.0, 4.0], ["9", " 4"]])
def test_an_id_column_takes_names_from_its_twin(tmp_path, ids):
    path = write(tmp_path / "a.gpkg", FIELDS, area=[0.5, 2.5], class_id=ids, class_name=["Corn", "Soy"])
    legend = read_labels(path, GRID).legend
    assert (legend.ids, legend.names) == ((4, 9), ("Soy", "Corn"))


def test_known_names_keep_their_ids(tmp_path):
    path = write(tmp_path / "a.gpkg", FIELDS, crop=["Soy ", "Oats"])
    legend = read_labels(path, GRID, names={1: "Corn", 5: "Soy"}).legend
    assert (legend.ids, legend.names) == ((5, 6), ("Soy", "Oats"))


def test_layers_and_columns_are_listed(tmp_path):
    path = write(tmp_path / "a.gpkg", FIELDS, layer="train", owner=["Ann", "Bo"], crop=["Soy", "Corn"])
    write(path, FIELDS, layer="test", crop=["Soy", "Oats"])
    with pytest.raises(InputError, match=r"data\.layer=NAME: train, test"):
        read_labels(path, GRID)
    with pytest.raises(InputError, match=r"data.column=NAME: owner \(such as Ann\), crop"):
        read_labels(path, GRID, layer="train")
    assert read_labels(path, GRID, layer="train", column="CROP", ignore=["Soy"]).legend.names == ("Corn",)
    assert read_labels(path, GRID, layer="test").legend.names == ("Oats", "Soy")


def test_a_missing_crs(tmp_path, caplog):
    path = write(tmp_path / "a.shp", FIELDS, None, crop=[2, 1])
    assert_array_equal(read_labels(path, GRID).index, EXPECTED)
    assert "has no CRS" in caplog.text
    with pytest.raises(InputError, match="not georeferenced"):
        read_labels(path, Grid(6, 8))
    with pytest.raises(InputError, match="do not fit its CRS"):
        read_labels(write(tmp_path / "a.geojson", FIELDS, None, crop=[2, 1]), GRID)


@pytest.mark.parametrize(
    ("shapes", "values", "message"),
    [
        ([box(50, 50, 60, 60)], [1], "No shape .* covers a pixel"),
        (FIELDS, [0.5, 1.0], "no class id"),
        (FIELDS, ["Corn", "corn"], "Spell them alike"),
        (FIELDS, ["", " "], "No feature"),
        (FIELDS, [0, 0], "labels no pixel"),
        ([], [1], "no features"),
    ],
)
def test_bad_shapes(tmp_path, shapes, values, message):
    with pytest.raises(InputError, match=message):
        read_labels(write(tmp_path / "a.gpkg", shapes, crop=values), GRID)


@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg", "a.shp", "a.dbf"])
def test_a_file_cut_short_is_refused(tmp_path, name):
    path = write(tmp_path / name.replace("dbf", "shp"), FIELDS * 9, crop=["Soy", "Corn"] * 9)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 2 // 3])
    with pytest.raises(InputError, match="cut short"):
        read_labels(path, GRID)


def test_each_pixel_knows_its_feature_and_polygon(tmp_path, caplog):
    dissolved = {
        "type": "MultiPolygon",
        "coordinates": [box(0, 0, 2, 3)["coordinates"], box(4, 0, 6, 1)["coordinates"]],
    }
    path = write(tmp_path / "a.gpkg", [box(50, 0, 51, 1), dissolved, FIELDS[1]], label=[3, 1, 2], farm=["x", "y", "z"])
    found = labelled(path, GRID)
    groups = np.full((GRID.rows, GRID.cols), -1)
    groups[found.samples.rows, found.samples.cols] = found.samples.groups
    assert groups[[0, 5, 5, 2], [0, 0, 7, 7]].tolist() == [0, 1, 2, -1]
    assert (found.features.tolist(), found.attributes["farm"]) == ([1, 1, 2], ["y", "y", "z"])
    assert (found.legend.ids, found.choices) == ((1, 2), {"column": "label"})
    assert "no pixel in the cube: class 3" in caplog.text
