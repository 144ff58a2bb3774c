"""Labels as spreadsheets, Google Earth, ENVI, QGIS's plugins and paint programs save them."""

import json
import zipfile

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal
from PIL import Image
from rasterio.warp import transform_geom

from hsizoo.data.cube import ControlPoints, Grid
from hsizoo.errors import InputError
from hsizoo.io.custom import open_scene
from tests import exports, forms
from tests.exports import BLUE, EXPECTED, FIELDS, GRID, RED, box, degrees, labelled, place, read_labels


@pytest.mark.parametrize("form", exports.EXPORTS)
def test_two_fields_read_the_same_in_every_export(tmp_path, form):
    found = labelled(exports.EXPORTS[form](tmp_path), GRID)
    assert_array_equal(found.scene().labels.index, EXPECTED)
    assert found.legend.names == (("#0000ff", "#ff0000") if form == "painted" else ("Maïs", "Soy"))
    if form.startswith(("kml", "kmz", "roi", "scpx", "painted", "classification")):
        assert list(found.legend.colours.values()) == [BLUE, RED]
    if not form.startswith("csv"):
        assert len(np.unique(found.samples.groups)) == 2


@pytest.mark.parametrize(
    ("headings", "coordinates"),
    [
        ("x,y", place),
        ("Easting (m),Northing (m)", place),
        ("POINT_X,POINT_Y", degrees),
        ("Longitude,Latitude", degrees),
        ("lat,long", lambda row, col: degrees(row, col)[::-1]),
        ("row,col", lambda row, col: (int(row), int(col))),
        ("WKT", lambda row, col: ["POINT ({} {})".format(*place(row, col))]),
    ],
)
@pytest.mark.parametrize("european", [False, True])
def test_points_on_a_regular_grid_are_points(tmp_path, headings, coordinates, european):
    pixels = [(row, col) for row in (1, 4) for col in (0, 3, 6)]
    lines = [",".join(map(str, [*coordinates(row + 0.5, col + 0.5), col + 1])) for row, col in pixels]
    text = "\r\n".join([f"{headings},class", *lines, ",,"])
    if european and headings != "WKT":
        text = text.replace(",", ";").replace(".", ",")
    (tmp_path / "plots.csv").write_text(text, encoding="utf-8-sig")
    labels = read_labels(tmp_path / "plots.csv", GRID)
    assert (np.argwhere(labels.index >= 0).tolist(), labels.legend.ids) == (list(map(list, pixels)), (1, 4, 7))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "a,b,class\n1,2,3", "no columns called x and y"),
        ("a.csv", "lon,lat,class\n87 W,40.47,1", "Row 2 .* '87 W' for lon"),
        ("a.txt", "; ROI name: a\n; ROI npts: 2\n; ID X Y\n1 1 1", "cut short"),
        ("a.txt", "; ROI name: a\n; ROI npts: 1\n; B1 B2 B3\n1 1 1", "again with their X and Y"),
        ("a.txt", "; File Dimension: 9 x 9\n; ROI name: a\n; ROI npts: 1\n; X Y\n1 1", "image of 9 x 9 pixels"),
        ("a.xml", '<RegionsOfInterest><Region name="a"><ThresholdDef/></Region></RegionsOfInterest>', "threshold"),
        ("a.kml", "<kml><Document><Placemark>", "damaged"),
        ("a.gpkg", "<OGRVRTDataSource/>", "not a GeoPackage"),
        ("a.evf", "JIMY", "unsupported.* KML"),
        ("a.json", '{"shapes": []}', "unsupported"),
    ],
)
def test_bad_exports(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path / name, GRID)


def test_quoted_coordinates_are_numbers(tmp_path):
    document = json.loads((path := exports.EXPORTS["geojson"](tmp_path)).read_bytes())
    path.write_text(json.dumps(json.loads(json.dumps(document), parse_float=str)))
    assert_array_equal(read_labels(path, GRID).index, EXPECTED)


def test_an_archive_of_several_shapefiles(tmp_path):
    forms.vector(tmp_path / "train.shp", FIELDS, crop=[2, 1])
    forms.vector(tmp_path / "test.shp", FIELDS, crop=[4, 3])
    path = exports.zipped(tmp_path, "both!.zip")
    with pytest.raises(InputError, match=r"data\.layer=NAME: test, train"):
        read_labels(path, GRID)
    found = labelled(path, GRID, layer="test")
    assert (found.legend.ids, found.choices) == ((3, 4), {"layer": "test", "column": "crop"})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("labels.tif", "")
    with pytest.raises(InputError, match="Unpack it"):
        read_labels(path, GRID)


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg", "a.shp"])
def test_polygons_drawn_on_a_cube_without_a_georeference(tmp_path, name, sign):
    shapes = [box(*corners, place=lambda row, col: (col, sign * row)) for corners in ((0, 0, 2, 3), (3, 4, 6, 8))]
    assert_array_equal(
        read_labels(forms.vector(tmp_path / name, shapes, None, crop=[2, 1]), Grid(6, 8)).index, EXPECTED
    )
    with pytest.raises(InputError, match="not georeferenced"):  # longitudes of 3 and latitudes of 4
        read_labels(
            forms.vector(tmp_path / name, [box(0, 0, 9, 9, lambda *at: np.add(at, (300, 400)) / 100)], None, a=[1]),
            Grid(6, 8),
        )


def test_polygons_on_a_swath(tmp_path):
    points = tuple((col, row, *degrees(row, col), 0) for row in (0, 3, 6) for col in (0, 4, 8))
    swath = Grid(6, 8, gcps=ControlPoints(points, rasterio.CRS.from_epsg(4326).to_wkt()))
    path = forms.vector(tmp_path / "a.gpkg", FIELDS, forms.CRS, crop=[2, 1])
    assert_array_equal(read_labels(path, swath).index, EXPECTED)
    with pytest.raises(InputError, match="only RPCs"):
        read_labels(path, Grid(6, 8, rpcs=(("LINE_OFF", "3"),)))


def test_shapes_that_label_nothing_are_counted(tmp_path, caplog):
    dot = {"type": "Point", "coordinates": place(5.5, 0.5)}
    read_labels(forms.vector(tmp_path / "a.gpkg", [dot, dot, box(0, 0, 0.4, 0.4), box(7, 0, 8, 1)], a=[1] * 4), GRID)
    for count in ("1 shapes lie outside", "1 polygons hold no pixel's centre", "1 points share"):
        assert count in caplog.text


@pytest.mark.parametrize(
    "columns",
    [
        {"id": list(range(1, 17))},
        {"name": [f"{crop} {number}" for crop in ("Corn", "Soy") for number in range(8)]},
        {"class_id": list(range(1, 17)), "cover": ["Corn", "Soy"] * 8},
    ],
)
def test_a_column_that_numbers_the_features_raises_a_question(tmp_path, columns):
    path = forms.vector(tmp_path / "a.gpkg", [box(0, n / 2, 6, n / 2 + 0.5) for n in range(16)], **columns)
    with pytest.raises(InputError, match=r"another value for every feature.*data\.column=NAME"):
        read_labels(path, GRID)
    assert read_labels(path, GRID, column=next(iter(columns))).legend


def test_the_chosen_column_and_array_are_named(tmp_path, caplog):
    path = forms.vector(tmp_path / "a.geojson", FIELDS * 2, class_id=[1, 2, 3, 4], macroclass_id=[2, 1, 2, 1])
    assert labelled(path, GRID).choices == {"column": "macroclass_id"}
    assert "from its column macroclass_id" in caplog.text
    path = forms.mat(tmp_path, EXPECTED / 3, gt=EXPECTED + 1)
    assert labelled(path, GRID).choices == {"labels_variable": "gt"}
    assert "Reading gt" in caplog.text
    with pytest.raises(InputError, match=r"cube \(6 x 8 .* gt \(5 x 8 .*labels_variable=NAME"):
        read_labels(forms.mat(tmp_path, EXPECTED + 1, gt=EXPECTED[1:]), GRID)


@pytest.mark.parametrize("background", [(0, 0, 0, 255), (255, 255, 255, 255), (9, 9, 9, 0)])
@pytest.mark.parametrize("mode", ["RGBA", "P"])
def test_the_background_of_a_painting_is_unlabelled(tmp_path, background, mode):
    palette = np.uint8([(*BLUE, 255), (*RED, 255), background])
    image = Image.fromarray(palette[EXPECTED] if mode == "RGBA" else np.uint8(EXPECTED % 3))
    if mode == "P":
        image.putpalette(palette.tobytes(), "RGBA")
    image.save(tmp_path / "a.png")
    scene = open_scene(forms.npy(tmp_path, np.ones((4, 6, 8))), tmp_path / "a.png")
    assert_array_equal(scene.labels.index, EXPECTED)


@pytest.mark.parametrize(
    "names",
    [
        {"#0000FF": "Maïs", "ff0000": "Soy"},
        {"navy": "Maïs", "red": "Soy", "black": "nothing"},
        {"Maïs": "#0000ff", "Soy": "red"},
        ["Maïs", "Soy"],
    ],
)
def test_colours_can_be_named(tmp_path, names):
    path = exports.EXPORTS["painted"](tmp_path)
    assert read_labels(path, GRID, names=names).legend.names == ("Maïs", "Soy")
    with pytest.raises(InputError, match=r"has yellow.* #0000ff, #ff0000"):
        read_labels(path, GRID, names={"yellow": "Rape"})


def test_soft_edges_are_no_classes_and_a_photograph_is_no_painting(tmp_path, caplog):
    pixels = np.uint8([BLUE, RED, (0, 0, 0)])[EXPECTED]
    pixels[2, :3], pixels[5, 0] = (128, 0, 0), (0, 255, 0)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert read_labels(tmp_path / "a.png", GRID).legend.names == ("#0000ff", "#00ff00", "#ff0000")
    assert "3 pixels" in caplog.text
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (20, 20, 3), np.uint8)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="400 colours"):
        read_labels(tmp_path / "a.png", Grid(20, 20))


def test_a_kml_s_folders_and_holes(tmp_path):
    outer, inner = (transform_geom(forms.CRS, "EPSG:4326", box(*at)) for at in ((0, 0, 3, 3), (1, 1, 2, 2)))
    placemark = f"<Placemark><name>Untitled</name>{exports.kml_polygon(outer, inner)}</Placemark>"
    dot = "<Placemark><Point><coordinates>{}, {}, 0</coordinates></Point></Placemark>".format(*degrees(5.5, 5.5))
    folders = f"<Folder><name>Soy</name>{placemark}</Folder><Folder><name>Oats</name>{dot}</Folder>"
    (tmp_path / "a.kml").write_text(f"<kml><Document>{folders}</Document></kml>")
    labels = read_labels(tmp_path / "a.kml", GRID, column="folder")
    assert (labels.legend.names, np.bincount(labels.index.ravel() + 1).tolist()) == (("Oats", "Soy"), [39, 1, 8])
