from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image

from hsizoo.data.cube import Grid
from hsizoo.data.labels import Legend
from hsizoo.errors import InputError
from hsizoo.io.write import Cover, check_outputs, write_areas, write_bands, write_map
from hsizoo.io.write.outputs import check_place

INPUTS = ["farm.hdr", "farm.bsq", "labels.tif", "labels.tif.aux.xml"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [*INPUTS, "other.HDR", "other.dat", "old.img", "old.hdr"]:
        Path(name).touch()
    try:
        Path("soft.tif").symlink_to("labels.tif")
    except OSError:
        pytest.skip("Windows makes symbolic links only in developer mode")
    Path("hard.tif").hardlink_to("labels.tif")
    Path("here").symlink_to(".")
    Path("folder.tif").mkdir()


@pytest.mark.parametrize(
    "output",
    [
        "labels.tif",
        "LABELS.TIF",
        "soft.tif",
        "hard.tif",
        "here/labels.tif",
        "new/../labels.tif",
        "farm.img",
        "farm.hdr",
        "farm.bsq.hdr",
    ],
)
def test_no_output_replaces_an_input(output):
    with pytest.raises(InputError, match="would replace the input"):
        check_outputs([output], INPUTS)


def check(outputs):
    check_outputs(outputs, INPUTS)
    check_place(Path(outputs[0]), "map")


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["map.img", "map.dat"], "would both write map.hdr"),
        (["map.tif", "here/Map.TIF"], "would both write"),
        (["other.img"], "the header of other.dat"),
        (["map.jpg"], "must end in one of .tif"),
        (["map"], "must end in"),
        (["."], "must end in"),
        (["folder.tif"], "is a folder"),
    ],
)
def test_other_refusals(outputs, message):
    with pytest.raises(InputError, match=message):
        check(outputs)


def test_namesakes_in_other_formats_and_earlier_outputs_are_allowed():
    check_outputs(["farm.tif", "farm.png", "farm.npy", "farm.csv", "labels.img", "old.hdr", "new/farm.img"], INPUTS)


GRID, LEGEND = Grid(300, 7, "EPSG:32633", (2, 0, 5e5, 0, -2, 4e6)), Legend.of([1, 2])


def save_map(name):
    with write_map(name, GRID, LEGEND) as write:
        write(slice(None), slice(None), np.eye(300, 7, dtype=int))
    return Path(name)


@pytest.mark.parametrize("name", ["map.tif", "map.hdr", "map.bil", "map.png", "map.npy"])
def test_a_map_may_replace_a_map_until_someone_edits_it(name):
    check_place(path := save_map(name), "map")
    if path.suffix == ".png":
        with Image.open(path) as image:
            image.rotate(180).save(path)
    elif path.suffix == ".npy":
        np.load(path, "r+")[0, 0] = 1
    else:
        with rasterio.open(name.replace(".hdr", ".img"), "r+") as file:
            file.write(np.ones((1, 300, 7), np.uint8))
    with pytest.raises(InputError, match=r"has been edited since.*overwrite=true"):
        check_place(path, "map")
    check_place(path, "map", overwrite=True)


def test_overviews_that_a_gis_adds_are_no_edit():
    with rasterio.open(save_map("map.tif"), "r+") as file:
        file.build_overviews([2])
    check_place(Path("map.tif"), "map")


@pytest.mark.parametrize("name", ["best.tif", "best.img", "best.npy"])
def test_one_kind_of_output_does_not_replace_another(name):
    with write_bands(name, GRID, ["a", "b"], kind="probabilities"):
        pass
    check_place(Path(name), "probabilities")
    with pytest.raises(InputError, match="holds probabilities, not map"):
        check_place(Path(name), "map")


@pytest.mark.parametrize(
    ("name", "kind"),
    [("a.tif", "map"), ("a.hdr", "map"), ("a.npy", "map"), ("a.png", "map"), ("a.csv", "areas"), ("a.json", "scores")],
)
def test_a_strangers_file_is_never_replaced(name, kind):
    Path(name).write_text('{"id": "field notes"}')
    with pytest.raises(InputError, match="is not hsizoo's own"):
        check_place(Path(name), kind)


def test_a_table_of_areas_may_replace_one():
    write_areas("areas.csv", LEGEND, Cover([3, 4, 0], [None] * 3))
    check_place(Path("areas.csv"), "areas")


def test_a_file_that_is_held_open_is_refused_first_and_costs_no_work_later(monkeypatch):
    """On Windows, a file that another program has open cannot be renamed."""
    before, rename = save_map("map.tif").read_bytes(), Path.rename

    def held(path, target):
        if path.name == "map.tif":
            raise PermissionError(13, "Access is denied")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", held)
    with pytest.raises(InputError, match="open in another program"):
        check_place(Path("map.tif"), "map", overwrite=True)
    with pytest.raises(InputError, match="The finished work is in unplaced-"):
        save_map("map.tif")
    (kept,) = Path().glob("unplaced-*")
    assert sorted(file.name for file in kept.iterdir()) == ["map.tif", "map.tif.aux.xml"]
    assert (kept / "map.tif").read_bytes() == Path("map.tif").read_bytes() == before
    assert Path("map.tif.aux.xml").exists()
