"""`sample` and `assess`, as an analyst uses them one after the other."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from scipy.spatial.distance import pdist

from hsizoo.cli.launch import _quoted
from hsizoo.configs import CONF
from hsizoo.data.cube import Grid
from hsizoo.data.labels import Legend
from hsizoo.evaluation.areas import suggest
from hsizoo.io.vector.features import read_features
from hsizoo.io.vector.rasterize import in_pixels
from hsizoo.io.write import NODATA, UNCLASSIFIED, scratch, write_map
from hsizoo.io.write.vectors import write_layer
from tests import forms

LEGEND = Legend((2, 5, 9), ("Wheat", "=Blé, dur", "Pond"))
GRID = Grid(60, 80, rasterio.CRS.from_string(forms.CRS).to_wkt(), tuple(forms.TRANSFORM)[:6])
PIXEL_HA = 0.04
TRUTH = np.repeat([0, 1, 2], [2800, 1840, 160]).reshape(60, 80)
MAPPED = np.where(np.random.default_rng(0).random(TRUTH.shape) < 0.25, 0, TRUTH)


@pytest.fixture(autouse=True)
def _without_hydra(monkeypatch):
    """Composing a config takes five times as long as these verbs do. The last test and the manual's go through it."""

    def launch(verb, job, arguments, *_):
        given = (OverridesParser.create().parse_override(_quoted(each, sweeps=False)) for each in arguments)
        defaults = yaml.safe_load((CONF / f"{verb}.yaml").read_text("utf-8"))
        del defaults["defaults"]
        job(defaults | {each.key_or_group: each.value() for each in given})

    for verb in ("sample", "assess"):
        monkeypatch.setattr(f"hsizoo.cli.{verb}.launch", launch)


def save_map(name="map.tif", index=MAPPED, grid=GRID):
    with write_map(name, grid, LEGEND, thresholded=True) as write:
        write(slice(None), slice(None), index)


def pixels_of(name, grid=GRID):
    cols, rows = shapely.get_coordinates(in_pixels(read_features(Path(name)), grid)).T
    return rows.astype(int), cols.astype(int)


def fill_in(name, answer=LEGEND.names.__getitem__, grid=GRID, truth=TRUTH):
    """`answer` turns a legend position into what the user types."""
    path, features = Path(name), read_features(Path(name))
    table = {**features.table, "truth": [answer(each) for each in truth[pixels_of(name, grid)].tolist()]}
    if path.suffix == ".csv":
        rows = list(csv.DictReader(path.read_text("utf-8").splitlines()))
        with path.open("w", newline="", encoding="utf-8") as file:
            lines = ((row | {"truth": truth}).values() for row, truth in zip(rows, table["truth"], strict=True))
            csv.writer(file).writerows([rows[0], *lines])
    else:
        columns = {key: np.array([each if each is None else str(each) for each in table[key]], object) for key in table}
        write_layer(path, features.shapes, columns, features.crs or None, shape_type="Point")


def foreign_points(rows, cols, transform=forms.TRANSFORM, **columns):
    places = zip(*rasterio.transform.xy(transform, list(rows), list(cols)), strict=True)
    forms.vector(Path("points.gpkg"), [{"type": "Point", "coordinates": place} for place in places], **columns)


@pytest.fixture
def assess(hsizoo):
    def run(*settings, points="points.gpkg"):
        said = hsizoo("assess", "map=map.tif", f"reference={points}", "output=a.json", "overwrite=true", *settings)
        return json.loads(Path("a.json").read_text("utf-8")) | {"said": said.out + said.err}

    return run


@pytest.fixture
def points(hsizoo):
    save_map()
    hsizoo("sample", "map=map.tif", "n=300", "output=points.gpkg")
    return "points.gpkg"


def column(result, key):
    return [row[key] for row in result["classes"]]


def holds_the_true_areas(result, truth=TRUTH):
    low, high = np.transpose(column(result, "area_interval_ha"))
    areas = np.bincount(truth.ravel()) * PIXEL_HA
    return ((low <= areas) & (areas <= high)).all()


def test_the_worked_example_of_olofsson_et_al(assess, tmp_path):
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    heights, transform = np.array([40, 30, 640, 1290]), rasterio.Affine(30, 0, 425_000, 0, -30, 4e6)
    forms.raster(
        tmp_path, np.repeat(np.uint8([1, 2, 3, 4]), heights * 5000).reshape(-1, 5000), "map.tif", transform=transform
    )
    mapped, truth = np.divmod(np.repeat(np.arange(16), counts.ravel()), 4)
    foreign_points(heights.cumsum()[mapped] - 1, range(len(mapped)), transform, truth=(truth + 1).tolist())
    result = assess()

    def margins(key):
        return [row[key] - row[f"{key}_interval"][0] for row in result["classes"]]

    assert column(result, "mapped_ha") == pytest.approx([18_000, 13_500, 288_000, 580_500])
    assert column(result, "area_ha") == pytest.approx([21_158, 11_686, 285_770, 581_386], abs=0.5)
    around = np.subtract(column(result, "area_interval_ha"), np.c_[column(result, "area_ha")])
    assert around == pytest.approx(np.outer([6158, 3756, 15_510, 16_282], [-1, 1]), abs=0.6)
    assert (result["oa"], np.ptp(result["oa_interval"]) / 2) == pytest.approx((0.95, 0.02), abs=0.005)
    assert column(result, "users_accuracy") == pytest.approx([0.88, 0.73, 0.93, 0.96], abs=0.005)
    assert margins("users_accuracy") == pytest.approx([0.07, 0.10, 0.04, 0.02], abs=0.005)
    assert column(result, "producers_accuracy") == pytest.approx([0.75, 0.85, 0.93, 0.96], abs=0.005)
    assert result["error_matrix"][0] == pytest.approx([0.0176, 0, 0.0013, 0.0011], abs=5e-5)
    # The paper's Eq. 7, written out.
    pixels, rates = heights * 5000, counts / counts.sum(1, keepdims=True)
    terms = pixels[:, None] ** 2 * rates * (1 - rates) / (counts.sum(1, keepdims=True) - 1)
    found = pixels * rates.diagonal() / (pixels @ rates)
    variances = (1 - found) ** 2 * terms.diagonal() + found**2 * (terms.sum(0) - terms.diagonal())
    assert margins("producers_accuracy") == pytest.approx(1.96 * np.sqrt(variances) / (pixels @ rates))
    assert "21,158 (15,000 to 27,315)" in result["said"]


@pytest.mark.parametrize("name", ["Forêt #1!.gpkg", "points.geojson", "points.csv"])
def test_from_a_map_to_its_true_areas(hsizoo, assess, name):
    save_map()
    hsizoo("sample", "map=map.tif", "n=300", f"output={name}")
    table, places = read_features(Path(name)).table, pixels_of(name)
    assert len(set(zip(*places, strict=True))) == 300
    assert set(table["truth"]) == {None}
    assert list(map(int, table["map_id"])) == np.take(LEGEND.ids, MAPPED[places]).tolist()
    assert np.bincount(MAPPED[places]).tolist() == [177, 73, 50]
    assert len(set(MAPPED[places][:20])) == 3
    assert ("'=Blé, dur" if name.endswith(".csv") else "=Blé, dur") in table["map_class"]

    fill_in(name)
    result = assess(points=name)
    assert column(result, "name") == list(LEGEND.names)
    assert column(result, "mapped_ha") == pytest.approx(np.bincount(MAPPED.ravel()) * PIXEL_HA)
    assert holds_the_true_areas(result)
    assert column(result, "area_interval_ha")[1][0] > column(result, "mapped_ha")[1]
    assert result["oa_interval"][0] < (MAPPED == TRUTH).mean() < result["oa_interval"][1]


def test_every_pixel_can_be_drawn_and_strips_change_nothing(hsizoo, points, monkeypatch):
    monkeypatch.setattr(scratch, "STRIP", 7 * 80)
    hsizoo("sample", "map=map.tif", "n=300", "output=strips.gpkg")
    np.testing.assert_array_equal(pixels_of("strips.gpkg"), pixels_of(points))
    hsizoo("sample", "map=map.tif", "n=300", "output=other.gpkg", "seed=1")
    assert not np.array_equal(pixels_of("other.gpkg"), pixels_of(points))
    hsizoo("sample", "map=map.tif", "n=4800", "output=all.gpkg")
    assert len(set(zip(*pixels_of("all.gpkg"), strict=True))) == 4800


def test_ids_and_names_in_any_spelling_agree(assess, points):
    fill_in(points)
    named = assess()["classes"]
    for answer in (LEGEND.ids.__getitem__, [" wheat", "'=BLÉ,  dur", "9.0"].__getitem__):
        fill_in(points, answer)
        assert assess()["classes"] == named


@pytest.mark.parametrize(("name", "grid"), [("map.hdr", GRID), ("map.tif", Grid(60, 80))])
def test_other_maps_give_the_same_shares(hsizoo, assess, points, name, grid):
    fill_in(points)
    expected = assess()
    save_map(name, grid=grid)
    hsizoo("sample", f"map={name}", "n=300", "output=other.gpkg")
    fill_in("other.gpkg", grid=grid)
    result = assess(f"map={name}", points="other.gpkg")
    assert column(result, "area_share") == pytest.approx(column(expected, "area_share"))
    assert column(result, "area_ha") == (column(expected, "area_ha") if grid.crs else [None] * 3)


def test_a_point_stands_for_its_pixels_true_area(hsizoo, assess):
    """From the pole to the equator, with the true classes parted at 30 degrees: each covers about half."""
    grid = Grid(90, 20, rasterio.CRS.from_epsg(4326).to_wkt(), (1, 0, 0, 0, -1, 90))
    truth = np.repeat([0, 1], [60 * 20, 30 * 20]).reshape(90, 20)
    save_map(index=0 * truth, grid=grid)
    hsizoo("sample", "map=map.tif", "n=1800", "output=points.gpkg")
    fill_in("points.gpkg", grid=grid, truth=truth)
    result = assess()
    assert column(result, "area_share") == pytest.approx([0.5, 0.5], abs=0.002)
    assert result["total_ha"] == pytest.approx(510_065_622 * 100 / 2 / 18, rel=1e-4)


def test_unclassified_area_counts_as_wrong_and_towards_its_true_class(hsizoo, assess):
    index = TRUTH.copy()
    index[:, :20], index[:, 70:] = UNCLASSIFIED, NODATA
    save_map(index=index)
    hsizoo("sample", "map=map.tif", "n=300", "output=points.gpkg")
    fill_in("points.gpkg")
    result = assess()
    assert (result["oa"], result["unclassified_share"]) == pytest.approx((5 / 7, 2 / 7))
    assert column(result, "id") == [2, 5, 9]
    assert holds_the_true_areas(result, TRUTH[:, :70])
    assert np.sum(result["error_matrix"], 1)[-1] == pytest.approx(2 / 7)


def test_blank_points_are_counted_and_a_class_without_any_widens_the_intervals(assess, points):
    fill_in(points)
    full = assess()
    fill_in(
        points,
        ["Wheat", "=Blé, dur", "Pond", None, "n/a"].__getitem__,
        truth=np.where(MAPPED == 2, 3 + np.arange(80) % 2, TRUTH),
    )
    result = assess()
    assert result["points"] == {"used": 250, "blank": 50, "off_map": 0}
    assert result["unchecked"] == ["Pond"]
    assert "No point lies in Pond" in result["said"]
    assert column(result, "users_accuracy")[2] is None
    assert column(result, "area_interval_ha")[0][1] == pytest.approx(
        column(full, "area_interval_ha")[0][1] + column(full, "mapped_ha")[2]
    )
    assert column(result, "area_interval_ha")[2][0] < 0.2 * column(full, "area_interval_ha")[2][0]


@pytest.mark.parametrize(("typed", "id_", "name"), [("Reeds", None, "Reeds"), (12, 12, "class 12")])
def test_a_class_that_the_map_lacks_gets_an_area(assess, points, caplog, typed, id_, name):
    truth = np.where(np.arange(80) < 8, 3, TRUTH)
    fill_in(points, [*LEGEND.names, typed].__getitem__, truth=truth)
    result = assess()
    last = result["classes"][-1]
    assert [last[key] for key in ("id", "name", "mapped_ha", "users_accuracy", "producers_accuracy")] == [
        id_,
        name,
        0,
        None,
        0,
    ]
    assert holds_the_true_areas(result, truth)
    assert "The map lacks these classes" in result["said"] + caplog.text


def test_points_drawn_from_an_earlier_map_keep_their_odds(hsizoo, assess, points):
    fill_in(points)
    first = assess()
    save_map(index=np.where(TRUTH == 2, 0, TRUTH))
    result = assess()
    # Taken as a sample of the new map's classes, the 50 points of the pond would make it six times as large.
    assert column(result, "area_ha") == pytest.approx(column(first, "area_ha"))
    assert result["oa"] == pytest.approx(1 - column(first, "area_share")[2])

    save_map(index=MAPPED[:, :40], grid=Grid(60, 40, GRID.crs, GRID.transform))
    part = assess()
    assert part["points"]["off_map"] > 100
    assert holds_the_true_areas(part, TRUTH[:, :40])

    save_map(index=np.tile(MAPPED, 2), grid=Grid(60, 160, GRID.crs, GRID.transform))
    assert "drawn from another map" in hsizoo("assess", "map=map.tif", f"reference={points}", fails=True).err


def test_another_programs_map_takes_its_names_and_nodata_from_settings(hsizoo, assess, tmp_path):
    ids = np.where(np.arange(80) < 20, 0, np.take(LEGEND.ids, TRUTH))
    forms.raster(tmp_path, ids.astype(np.float32), "map.tif")
    rows, cols = np.divmod(np.arange(0, 4800, 37), 80)
    rows, cols = rows[cols >= 20], cols[cols >= 20]
    foreign_points(rows, cols, Klasse=np.take(["a", "b", "c"], TRUTH[rows, cols]).tolist(), seen=[1] * len(rows))
    command = "assess", "map=map.tif", "reference=points.gpkg"
    assert "with column=NAME: Klasse" in hsizoo(*command, fails=True).err
    assert "names={1:wheat" in hsizoo(*command, "column=klasse", fails=True).err
    settings = "column=klasse", "names={2:a,5:b,9:c}"
    assert "add nodata=0" in hsizoo(*command, *settings, fails=True).err
    result = assess(*settings, "nodata=0")
    assert (result["oa"], result["total_ha"]) == pytest.approx((1, 3600 * PIXEL_HA))
    assert "only if the points were drawn at random" in " ".join(result["said"].split())


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([None] * 3, "No point of points.gpkg on the map has its truth filled in"),
        (["Mais", "Reis", "Pond"], "classes that the map does not know: '"),
        (["Wheat", "=Blé, dur", "Ponds"], "Did you mean 'Pond'?"),
        ([2, 5, 2.5], "2.5, which is no class id"),
        ([2, None, 9], "No point with a true class lies in =Blé, dur"),
    ],
)
def test_answers_that_cannot_be_used_are_named(hsizoo, points, answers, message):
    fill_in(points, answers.__getitem__)
    assert message in hsizoo("assess", "map=map.tif", f"reference={points}", "output=a.json", fails=True).err
    assert not Path("a.json").exists()


def test_a_reference_that_is_off_the_map_or_no_sample_is_refused(hsizoo):
    save_map()
    command = "assess", "map=map.tif", "reference=points.gpkg"
    foreign_points([-5, 700], [3, 3], truth=[2, 5])
    assert "None of the 2 points of points.gpkg lies on a pixel of map.tif" in hsizoo(*command, fails=True).err
    forms.vector(
        Path("points.gpkg"), [shapely.box(500_000, 4_479_000, 500_100, 4_480_000).__geo_interface__], truth=[2]
    )
    assert "holds polygons or lines" in hsizoo(*command, fails=True).err
    assert "takes a file of points" in hsizoo("assess", "map=map.tif", "reference=map.tif", fails=True).err
    assert "takes a raster" in hsizoo("assess", "map=points.gpkg", "reference=points.gpkg", fails=True).err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("", "Give either n="),
        ("n=100 standard_error=0.02", "Give either n="),
        ("n=5", "3 classes of 2 points need n=6"),
        ("n=100 minimum=40", "need n=120"),
        ("n=5000", "more than the map's 4,800 pixels"),
        ("standard_error=2", "standard_error must be a number above 0 and below 0.5"),
        ("n=50 names=[a,b]", "names must give each class id its name"),
        ("n=50 output=points.tif", "must end in one of .gpkg, .geojson, .csv"),
        ("n=50 map=shares.tif", "class ids are whole numbers"),
        ("n=50 map=many.tif", "it is no class map"),
        ("n=5 confidence=many.tif", "takes values from 0 to 1"),
        ("n=5 confidence=small.tif", "not on the grid of map.tif"),
    ],
)
def test_a_sample_that_cannot_be_drawn_is_refused(hsizoo, tmp_path, settings, message):
    save_map()
    forms.raster(tmp_path, np.full((60, 80), 0.5), "shares.tif")
    forms.raster(tmp_path, np.full((6, 8), 0.5), "small.tif")
    forms.raster(tmp_path, np.arange(4800.0).reshape(60, 80), "many.tif")
    assert message in hsizoo("sample", "map=map.tif", "output=points.gpkg", *settings.split(), fails=True).err


def test_the_standard_error_that_was_asked_for_is_met(hsizoo, assess):
    save_map()
    hsizoo("sample", "map=map.tif", "standard_error=0.02", "output=points.gpkg")
    fill_in("points.gpkg")
    assert 0.01 < np.ptp(assess()["oa_interval"]) / 2 / 1.96 < 0.02


@pytest.mark.parametrize("name", ["points.gpkg", "points.csv"])
def test_not_even_blank_points_are_replaced(hsizoo, name):
    save_map()
    command = "sample", "map=map.tif", "n=30", f"output={name}"
    hsizoo(*command)
    before = Path(name).read_bytes()
    assert "never replaces" in hsizoo(*command, "seed=1", fails=True).err
    assert Path(name).read_bytes() == before


def test_a_spreadsheet_may_restyle_the_points_but_none_may_be_added(hsizoo, assess):
    save_map()
    hsizoo("sample", "map=map.tif", "n=100", "output=points.csv")
    fill_in(path := Path("points.csv"))
    expected = assess(points=path)
    headings, *rows = csv.reader(path.read_text("utf-8").splitlines())
    lines = [[heading.upper().replace("_", " ") for heading in headings]]
    lines += [[*row[:-2], f"{int(row[-2]):,}", row[-1]] for row in rows]
    path.write_text("\n".join(map(";".join, lines)), "utf-8-sig")
    assert assess(points=path) == expected
    path.write_text("\n".join(map(";".join, [*lines, [*rows[0][:5], "", "", "", "", "Pond"]])), "utf-8")
    assert "1 points were added" in hsizoo("assess", "map=map.tif", f"reference={path}", fails=True).err


@pytest.mark.parametrize("cells", [2**17, 500])
@pytest.mark.parametrize("kind", ["confidence", "novelty"])
def test_suggestions_are_doubtful_varied_and_far_apart(hsizoo, tmp_path, monkeypatch, kind, cells):
    monkeypatch.setattr(suggest, "_CELLS", cells)
    save_map(index=np.where(np.arange(80) < 50, NODATA, TRUTH))
    doubt = np.random.default_rng(0).uniform(0, 0.02, TRUTH.shape) + 0.5 * (np.arange(80) // 20 % 2)
    doubt[10:14, 70:74] += 0.2  # the very worst pixels all lie together
    doubt[:2] = np.nan
    forms.raster(tmp_path, 1 - doubt if kind == "confidence" else 40 * doubt, "layer.tif")
    command = "sample", "map=map.tif", f"{kind}=layer.tif", "n=10"
    hsizoo(*command, "output=next.gpkg")
    rows, cols = pixels_of("next.gpkg")
    assert doubt[rows[0], cols[0]] > 0.7
    assert (doubt[rows, cols] > 0.5).all()
    assert cols.min() >= 60
    assert pdist(np.c_[rows, cols]).min() > 6
    assert len(set(TRUTH[rows, cols])) == 3

    fill_in("next.gpkg")
    assert "no probability sample" in hsizoo("assess", "map=map.tif", "reference=next.gpkg", fails=True).err
    monkeypatch.setattr(scratch, "STRIP", 8 * 80)
    hsizoo(*command, "output=strips.gpkg")
    np.testing.assert_array_equal(pixels_of("strips.gpkg"), (rows, cols))


def test_neither_verb_imports_torch(points):
    fill_in(points)
    commands = ["sample", "map=map.tif", "n=30", "output=b.csv"], ["assess", "map=map.tif", f"reference={points}"]
    program = f"import sys; from hsizoo.cli import main; assert not any(map(main, {commands}));"
    subprocess.run([sys.executable, "-c", program + "assert 'torch' not in sys.modules"], check=True)
