import json
import re
import subprocess
import sys

import numpy as np
import pytest
import rasterio
import scipy.io

from hsizoo import save
from tests.zoo import fitted, toy_arrays

NASTY = "a\x1b[2J\x9b\r\nb\u202e\ud800"


def test_a_run(hsizoo, toy):
    hsizoo("train", *toy, "model=cp", "model.rank=3", "hydra.run.dir=run")
    text = hsizoo("inspect", "run").out
    for expected in (r"Method +cp", "rank=3", r"Bands +36", r"9 +class 9", r"OA \d", "Leakage", "no pixel's spectrum"):
        assert re.search(expected, text)


def test_training_spectra_are_mentioned(hsizoo, tmp_path):
    save(fitted("raw"), tmp_path / "named.anyhow")
    assert "holds training spectra" in hsizoo("inspect", "named.anyhow").out


def test_torch_is_not_imported(checkpoint, tmp_path):
    np.save(tmp_path / "cube.npy", toy_arrays()[0])
    code = (
        "import sys; from hsizoo.cli import main\n"
        "assert not any(main(['inspect', source]) for source in sys.argv[1:])\n"
        "assert not {'torch', 'hydra', 'requests'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, checkpoint, tmp_path / "cube.npy", "salinas"], check=True)


@pytest.mark.parametrize(
    "junk", [NASTY, 3, None, [], {"name": NASTY, "train": 1, "total": "x", "oa": 10**400}], ids=range(5)
)
def test_a_strangers_text_never_steers_the_terminal(hsizoo, edited, junk):
    def change(metadata, _):
        training = dict.fromkeys(["scene", "pixels", "metrics", "leakage", "refit", "parameters", "split"], junk)
        metadata.update(method=NASTY, hsizoo=NASTY, origin=NASTY, class_names=[NASTY, "é", "水"], training=training)
        metadata["arguments"][NASTY] = NASTY

    text = hsizoo("inspect", edited(change)).out
    assert text.replace("\n", "").isprintable()
    assert "水" in text
    assert r"a\x1b[2J" in text


def test_a_georeferenced_cube(hsizoo):
    place = {"crs": "EPSG:32616", "transform": rasterio.Affine(20, 0, 500000, 0, -20, 4480000)}
    with rasterio.open("farm.img", "w", "ENVI", 5, 4, 3, dtype="int16", nodata=-999, **place) as file:
        file.write(np.ones((3, 4, 5), np.int16))
    with open("farm.hdr", "a") as header:  # noqa: PTH123
        header.write("wavelength units = Micrometers\nwavelength = {0.45, 0.55, 0.9}\nbbl = {1, 0, 1}\n")
    text = hsizoo("inspect", "farm.hdr").out
    for expected in ("4 x 5 pixels", "3, from 450 to 900 nm", r"Bad bands +1", r"Nodata +-999", "16N", "20 x 20"):
        assert re.search(expected, text)


def test_a_cube_shows_its_range_and_its_likely_fill(hsizoo):
    cube = toy_arrays(rows=20)[0]
    cube[:5] = -9999
    np.save("cube.npy", cube)
    text = hsizoo("inspect", "cube.npy").out
    assert f"from {cube[5:].min():.6g} to {cube.max():.6g}" in text
    assert re.search(r"Likely fill +-9999, .* 25.0% of the pixels", text)


def test_a_file_with_a_cube_and_labels(hsizoo):
    cube, labels = toy_arrays()
    scipy.io.savemat("scene.mat", {"cube": cube, "truth\x1b": labels})
    text = hsizoo("inspect", "scene.mat").out
    assert "Cube cube (12 x 11 x 36 float32)" in text
    assert r"Raster truth\x1b (12 x 11" in text
    assert re.search(rf"Value 5 +{(labels == 5).sum()} pixels", text)


def test_vector_labels(hsizoo, tmp_path):
    point = {"type": "Point", "coordinates": [-87, 40]}
    features = [{"type": "Feature", "geometry": point, "properties": {"crop": name}} for name in ("oat", "oat", "\x07")]
    (tmp_path / "fields.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    text = hsizoo("inspect", "fields.geojson").out
    assert "Point (3)" in text
    assert r"Column crop  \x07 (1), oat (2)" in text


def test_a_scene_by_name_is_not_downloaded(hsizoo):
    text = hsizoo("inspect", "pavia_university").out
    assert "610 x 340" in text
    assert "no, not in" in text
    assert "Asphalt" in text


def test_what_cannot_be_described_is_refused(hsizoo, tmp_path):
    assert "does not exist" in hsizoo("inspect", "absent.tif", fails=True).err
    assert "no checkpoint file" in hsizoo("inspect", tmp_path, fails=True).err
    (tmp_path / "last.ckpt").write_bytes(b"PK\x03\x04")
    assert "never opened" in hsizoo("inspect", "last.ckpt", fails=True).err
    assert "\x1b" not in hsizoo("inspect", "absent\x1b[2J", fails=True).err
