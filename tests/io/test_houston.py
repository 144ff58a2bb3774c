"""Houston 2013 in the forms in which it circulates. Its label map is the sum of two official masks."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.io import savemat

from hsizoo import InputError, MaskSplit, load_scene
from hsizoo.cli import main
from hsizoo.io.benchmarks.catalog import CATALOG
from hsizoo.io.benchmarks.load import is_on_disk
from tests import forms
from tests.zoo import toy_arrays

CONTEST = "2013_IEEE_GRSS_DF_Contest_"
CUBE = toy_arrays(rows=6, cols=9)[0]
LABELS = np.tile(np.repeat([1, 2, 3], 3), (6, 1)).astype(np.uint8)
TRAIN, TEST = (
    LABELS * (np.arange(6) < 2)[:, None].astype(np.uint8),
    LABELS * (np.arange(6) > 2)[:, None].astype(np.uint8),
)


def roi_text(path, mask, interleaved):
    """The publisher's file has each region's pixels below its name. ENVI's own export names all the regions first."""
    heads, bodies = [], []
    for id_ in range(1, mask.max() + 1):
        pixels = np.argwhere(mask == id_) + 1
        heads.append(f";\n; ROI name: region_{99 - id_}\n; ROI rgb value: {{0, 205, 0}}\n; ROI npts: {len(pixels)}\n")
        bodies.append("".join(f"{n:7} {col:5} {row:4}\n" for n, (row, col) in enumerate(pixels, 1)) + "\n")
    columns, size = ";    ID     X    Y\n", f"; File Dimension: {mask.shape[1]} x {mask.shape[0]}\n"
    parts = map(columns.join, zip(heads, bodies, strict=True)) if interleaved else [size, *heads, columns, *bodies]
    path.write_text(f"; ENVI Output of ROIs (4.8)\n; Number of ROIs: {len(heads)}\n" + "".join(parts))


def publishers_zip(root, test_mask=True):
    (folder := root / "packed/2013_DFTC").mkdir(parents=True)
    forms.raster(folder, CUBE, f"{CONTEST}CASI.tif")
    roi_text(folder / f"{CONTEST}Samples_TR.txt", TRAIN, interleaved=True)
    shutil.make_archive(root / "2013_DFTC", "zip", folder.parent)
    shutil.rmtree(folder.parent)
    if test_mask:
        roi_text(root / f"{CONTEST}Samples_VA.txt", TEST, interleaved=False)


def rasters(root):
    (folder := root / "2013_DFTC").mkdir()
    forms.raster(folder, CUBE, f"{CONTEST}CASI.tif")
    for name, mask in (("TR", TRAIN), ("VA", TEST)):
        forms.raster(folder, mask, f"{CONTEST}Samples_{name}.tif")


def three_files(root):
    (folder := root / "Houston2013").mkdir()
    for name, array in {"HSI": CUBE, "TRLabel": TRAIN, "TSLabel": TEST}.items():
        savemat(folder / f"{name}.mat", {name: array})


def one_file(root):
    savemat(root / "Houston.mat", {"input": CUBE, "TR": TRAIN, "TE": TEST})


@pytest.fixture
def small(monkeypatch):
    entry = replace(CATALOG["houston2013"], shape=CUBE.shape, labelled=45, rgb=(0, 1, 2), wavelengths=None)
    monkeypatch.setitem(CATALOG, "houston2013", entry)


@pytest.mark.parametrize("write", [publishers_zip, rasters, three_files, one_file])
def test_each_form_gives_the_official_split(small, tmp_path, write):
    assert not is_on_disk("houston2013", tmp_path)
    write(tmp_path)
    assert is_on_disk("houston2013", tmp_path)
    scene = load_scene("houston2013", tmp_path)
    np.testing.assert_array_equal(scene.cube.read(), CUBE)
    np.testing.assert_array_equal(scene.labels.index + 1, TRAIN + TEST)
    split = MaskSplit()(scene)
    np.testing.assert_array_equal([split.train.mask(CUBE.shape), split.test.mask(CUBE.shape)], [TRAIN > 0, TEST > 0])
    assert scene.labels.legend.names == ("Healthy grass", "Stressed grass", "Synthetic grass")


def test_the_zip_alone_lacks_a_readable_test_mask(small, tmp_path):
    publishers_zip(tmp_path, test_mask=False)
    assert not is_on_disk("houston2013", tmp_path)
    with pytest.raises(InputError, match=r"(?s)Samples_VA.txt is not in.*binary .roi.*TSLabel.mat"):
        load_scene("houston2013", tmp_path)


def test_a_sweep_takes_the_masks_and_says_when_a_copy_has_none(small, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = ["train", "-m", "data=houston2013", f"data.root={tmp_path}", "split=fixed", "model=lda", "side_by_side=1"]
    savemat("Houston.mat", {"img": CUBE})
    savemat("Houston_gt.mat", {"labels": TRAIN + TEST})
    assert (load_scene("houston2013", tmp_path).labels.index >= 0).sum() == 45
    assert main([*command, "hydra.sweep.dir=sweep"]) == 1
    assert re.search(r"(?s)Missing masks for split=fixed.*TSLabel.mat", capsys.readouterr().err)
    one_file(tmp_path)
    assert not main([*command, "hydra.sweep.dir=sweep"])
    assert json.loads((tmp_path / "sweep/0/result.json").read_text())["pixels"] == {"train": 18, "val": 0, "test": 27}


def test_the_real_training_pixels_at_the_true_size(real_data, tmp_path, caplog):
    real, entry = np.load(real_data / "spectra/houston2013.npz"), CATALOG["houston2013"]
    train, test = np.zeros((2, *entry.shape[:2]), np.uint8)
    train[*real["rc"].T] = real["y"]
    test.flat[np.flatnonzero(train == 0)[:12_197]] = np.arange(12_197) * 15 // 12_197 + 1
    roi_text(tmp_path / f"{CONTEST}Samples_TR.txt", train, interleaved=True)
    roi_text(tmp_path / f"{CONTEST}Samples_VA.txt", test, interleaved=False)
    np.lib.format.open_memmap(tmp_path / f"{CONTEST}CASI.npy", "w+", np.uint8, entry.shape)
    scene = load_scene("houston2013", tmp_path)
    np.testing.assert_array_equal(scene.masks(), [train, test])
    assert (len(scene.cube.wavelengths), len(MaskSplit()(scene).train)) == (144, 2_832)
    assert not caplog.text


def test_other_scenes_have_no_official_masks():
    with pytest.raises(InputError, match=r"Give split\.train="):
        MaskSplit()(load_scene("indian_pines"))
