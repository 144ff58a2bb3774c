import os
import shutil

import pytest

from hsizoo.io.write import record as record_module
from hsizoo.io.write.record import Record


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "maps").mkdir()
    files = [tmp_path / "maps/a.tif", tmp_path / "areas.csv"]
    for file in files:
        file.write_text("first")
        os.utime(file, (0, 0))
    Record(tmp_path / "maps", "predict").add({file: file for file in files}, "job", {"pixels": 3})
    return tmp_path / "maps"


def test_a_file_is_known_until_it_is_edited_and_only_to_its_own_verb(folder):
    record = Record(folder, "predict")
    assert record.find(folder / "a.tif")[-2:] == ("job", {"pixels": 3})
    assert Record(folder, "report").find(folder / "a.tif") is None
    (folder / "a.tif").write_text("First")
    assert record.find(folder / "a.tif") is None


def test_a_copy_is_read_once_and_the_original_never(folder, tmp_path_factory, monkeypatch):
    read, sha256 = [], record_module._sha256
    monkeypatch.setattr(record_module, "_sha256", lambda file: read.append(file) or sha256(file))
    copy = shutil.copytree(folder.parent, tmp_path_factory.mktemp("copy") / "all", copy_function=shutil.copyfile)
    for root in (folder.parent, copy, copy):
        assert Record(root / "maps", "predict").find(root / "areas.csv").job == "job"
    assert read == [copy / "areas.csv"]


def test_a_kill_before_a_file_moves_or_within_a_line_loses_nothing(folder):
    (folder / "staged").write_text("second")
    record = Record(folder, "predict")
    with record.path.open("a") as file:
        file.write('\n{"name": "a.t')
    record.add({folder / "a.tif": folder / "staged"}, "next")
    assert Record(folder, "predict").find(folder / "a.tif").job == "job"
    (folder / "staged").replace(folder / "a.tif")
    assert Record(folder, "predict").find(folder / "a.tif").job == "next"
