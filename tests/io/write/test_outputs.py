from pathlib import Path

import numpy as np
import pytest

from hsizoo.data.cube import Grid
from hsizoo.data.labels import Legend
from hsizoo.errors import InputError
from hsizoo.io.write import check_outputs, write_map
from hsizoo.io.write.outputs import MAPS, checked_output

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
    checked_output(outputs[0], MAPS, INPUTS, overwrite=True)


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


@pytest.mark.parametrize(
    ("name", "existing"),
    [
        *((name, name) for name in ("a.tif", "a.png", "a.npy", "a.gpkg")),
        ("a.hdr", "a.img"),
        ("a.bil", "a.hdr"),
        ("a.tif", "a.tif.aux.xml"),
        ("a.tif", "a.tif.ovr"),
    ],
)
def test_a_file_or_a_sidecar_that_exists_goes_only_with_overwrite(name, existing):
    assert checked_output(name, MAPS, INPUTS, overwrite=False) == Path(name)
    Path(existing).write_text("mine")
    with pytest.raises(InputError, match=f"{existing} already exists.*overwrite=true"):
        checked_output(name, MAPS, INPUTS, overwrite=False)
    assert checked_output(name, MAPS, INPUTS, overwrite=True) == Path(name)


def test_a_file_that_is_held_open_is_refused_first_and_costs_no_work_later(monkeypatch):
    """On Windows, a file that another program has open cannot be renamed."""
    before, rename = save_map("map.tif").read_bytes(), Path.rename

    def held(path, target):
        if path.name == "map.tif":
            raise PermissionError(13, "Access is denied")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", held)
    with pytest.raises(InputError, match="open in another program"):
        checked_output("map.tif", MAPS, [], overwrite=True)
    with pytest.raises(InputError, match="The finished work is in unplaced-"):
        save_map("map.tif")
    (kept,) = Path().glob("unplaced-*")
    assert sorted(file.name for file in kept.iterdir()) == ["map.tif", "map.tif.aux.xml"]
    assert (kept / "map.tif").read_bytes() == Path("map.tif").read_bytes() == before
    assert Path("map.tif.aux.xml").exists()
