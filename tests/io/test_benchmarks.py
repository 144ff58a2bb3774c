import hashlib
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rasterio
from scipy.io import loadmat, savemat

from hsizoo.errors import InputError
from hsizoo.io.benchmarks import load as loading
from hsizoo.io.benchmarks.catalog import CATALOG
from hsizoo.io.benchmarks.load import data_root, is_on_disk, load_scene

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

# The real label map, the cube's key, and one class with its published size.
SCENES = {
    "indian_pines": ("indian_pines/Indian_pines_gt.mat", "indian_pines_corrected", "Oats", 20),
    "pavia_university": ("pavia_university/PaviaU_gt.mat", "paviaU", "Shadows", 947),
    "pavia_center": ("pavia_centre/Pavia_gt.mat", "pavia", "Water", 65971),
    "salinas": ("salinas/Salinas_gt.mat", "salinas_corrected", "Vinyard_vertical_trellis", 1807),
    "salinas_a": ("salinas_a/SalinasA_gt.mat", "salinasA_corrected", "Lettuce_romaine_5wk", 1525),
    "ksc": ("ksc/KSC_gt.mat", "KSC", "Water", 927),
    "botswana": ("botswana/Botswana_gt.mat", "Botswana", "Exposed soils", 95),
    "loukia": ("hyrank/Loukia_gt.mat", None, "Mixed forest", 1072),
    "dioni": ("hyrank/Dioni_gt.mat", None, "Coastal water", 398),
    "whu_hi_longkou": ("whu_hi_longkou/WHU_Hi_LongKou_gt.mat", "WHU_Hi_LongKou", "Mixed weed", 5229),
    "whu_hi_honghu": ("whu_hi_honghu/WHU_Hi_HongHu_gt.mat", "WHU_Hi_HongHu", "Tree", 4040),
    "whu_hi_hanchuan": ("whu_hi_hanchuan/WHU_Hi_HanChuan_gt.mat", "WHU_Hi_HanChuan", "Water", 75401),
}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(loading, "download", lambda file, _: pytest.fail(f"{file.name} was not found"))


def save(path, array, key="array"):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".mat":
        savemat(path, {key: array}, appendmat=False)
        return
    bands = np.atleast_3d(array).transpose(2, 0, 1)
    driver = "ENVI" if path.suffix == ".bsq" else "GTiff"
    with rasterio.open(path, "w", driver, *bands.shape[::-1], dtype=bands.dtype) as file:
        file.write(bands)


def shrink(monkeypatch, name, folder, cube_name, labels_name, cube=None):
    cube = np.arange(120, dtype=np.int16).reshape(4, 5, 6) if cube is None else cube
    entry = replace(CATALOG[name], shape=(4, 5, 6), labelled=20, wavelengths=None)
    monkeypatch.setitem(CATALOG, name, entry)
    save(folder / cube_name, cube)
    save(folder / labels_name, np.ones((4, 5), np.uint8))
    return cube


@pytest.mark.parametrize("name", SCENES)
def test_a_scene_loads_with_its_real_labels(name, real_data, tmp_path, caplog):
    entry, folder = CATALOG[name], tmp_path / name
    source, key, class_name, size = SCENES[name]
    folder.mkdir()
    if key:
        shutil.copyfile(real_data / source, folder / entry.labels.name)
        save(folder / entry.cube.name, np.zeros(entry.shape, np.uint8, order="F"), key)
    else:
        save(folder / entry.labels.name, loadmat(real_data / source)["label"])
        rasterio.open(
            folder / entry.cube.name,
            "w",
            "GTiff",
            *entry.shape[1::-1],
            entry.shape[2],
            dtype="int16",
            sparse_ok=True,
        ).close()
    scene = load_scene(name, tmp_path)
    legend = scene.labels.legend
    assert scene.cube.shape == entry.shape
    assert dict(zip(legend.ids, legend.names, strict=True)) == entry.classes
    assert (scene.labels.index == legend.names.index(class_name)).sum() == size
    assert max(scene.rgb) < scene.cube.bands
    assert {file.name for file in scene.cube.files} == {entry.cube.name, entry.labels.name}
    assert entry.labels.name not in caplog.text
    assert (f"{entry.cube.name} has another checksum" in caplog.text) == bool(key)
    shutil.rmtree(folder)


def test_indian_pines_needs_no_download(tmp_path, caplog):
    assert is_on_disk("indian_pines", tmp_path)
    scene = load_scene("indian_pines", tmp_path)
    values = scene.cube.read()
    assert (values.shape, values.min(), values.max()) == ((145, 145, 200), 955, 9604)
    assert (scene.labels.index >= 0).sum() == 10249
    assert not caplog.text
    assert not any(tmp_path.iterdir())


def test_band_centres_equal_the_published_lists(real_data):
    header = (real_data / "indian_pines/indianpines_ds_raw.hdr").read_text()
    flight = np.array(re.search(r"wavelength = \{(.*?)\}", header, re.S)[1].split(","), float)
    kept = np.delete(flight, np.r_[104:109, 150:164, 220] - 1)
    np.testing.assert_allclose(CATALOG["indian_pines"].wavelengths, kept, atol=0.005)
    longkou = np.loadtxt(real_data / "whu_hi_longkou/wavelengths_nm.txt")
    np.testing.assert_allclose(CATALOG["whu_hi_longkou"].wavelengths, longkou, atol=0.01)


def test_the_real_salinas_a_keeps_its_gaps_and_negative_values(real_data, caplog):
    scene = load_scene("salinas_a", real_data)
    assert scene.labels.legend.ids == (1, 10, 11, 12, 13, 14)
    assert scene.cube.read().min() == -9
    assert not caplog.text


def test_purdues_label_map_does_not_pass_for_the_usual_one(real_data, tmp_path, caplog):
    purdue = np.fromfile(real_data / "formats/erdas/92AV3GT.GIS", np.uint8, offset=128).reshape(145, 145)
    save(tmp_path / "Indian_pines_gt.mat", purdue)
    load_scene("indian_pines", tmp_path)
    assert re.search("labels 10,366 pixels.*has 10,249", caplog.text)


def test_the_university_does_not_pass_for_the_centre(tmp_path):
    labels = np.ones((610, 340), np.uint8)
    savemat(tmp_path / "Pavia.mat", {"input": np.zeros((610, 340, 103), np.uint8), "TR": labels, "TE": labels})
    save(tmp_path / "Pavia_gt.mat", np.ones((1096, 715), np.uint8))
    with pytest.raises(InputError, match=r"610 x 340 x 103 \(the size of Pavia University\)"):
        load_scene("pavia_center", tmp_path)


def test_renumbered_classes_are_refused_as_their_names_would_be_wrong(tmp_path):
    save(tmp_path / "SalinasA_gt.mat", np.resize(np.arange(7, dtype=np.uint8), (83, 86)))
    with pytest.raises(InputError, match="class ids that Salinas-A does not have"):
        load_scene("salinas_a", tmp_path)


@pytest.mark.parametrize("dtype", ["uint16", "float64"])
@pytest.mark.parametrize("bands_first", [False, True])
def test_kscs_wrapped_values_become_small_negatives(tmp_path, monkeypatch, dtype, bands_first):
    true = np.arange(-3, 117, dtype=np.int16).reshape(4, 5, 6)
    stored = true.view(np.uint16).astype(dtype)
    shrink(
        monkeypatch,
        "ksc",
        tmp_path,
        "KSC.mat",
        "KSC_gt.mat",
        stored.transpose(2, 0, 1) if bands_first else stored,
    )
    np.testing.assert_array_equal(load_scene("ksc", tmp_path).cube.read(), true)


@pytest.mark.parametrize(
    ("name", "folder", "cube", "labels"),
    [
        ("botswana", "", "BOTSWANA.MAT", "botswana_gt.mat"),
        ("loukia", "HyRANK_satellite/TrainingSet", "Loukia.tif", "Loukia_GT.tif"),
        ("dioni", "dioni/TrainingSet", "Dioni.tif", "Dioni_GT.tif"),
        ("loukia", "", "Loukia.mat", "Loukia_gt.mat"),
        ("whu_hi_honghu", "Matlab_data_format/WHU-Hi-HongHu", "WHU_Hi_HongHu.mat", "WHU_Hi_HongHu_gt.mat"),
        ("whu_hi_honghu", "whu_hi_honghu", "WHU-Hi-HongHu.tif", "WHU-Hi-HongHu_gt.tif"),
        ("whu_hi_honghu", "WHU-Hi-HongHu", "WHU-Hi-HongHu.bsq", "WHU-Hi-HongHu_gt.bsq"),
    ],
)
def test_files_put_there_by_hand_work(tmp_path, monkeypatch, name, folder, cube, labels):
    root = tmp_path / "données [1]"
    assert not is_on_disk(name, root)
    values = shrink(monkeypatch, name, root / folder, cube, labels)
    assert is_on_disk(name, root)
    np.testing.assert_array_equal(load_scene(name, root).cube.read(), values)


def test_whu_his_zip_works_unopened(tmp_path, monkeypatch):
    folder = tmp_path / "source/Matlab_data_format/WHU-Hi-HongHu"
    values = shrink(monkeypatch, "whu_hi_honghu", folder, "WHU_Hi_HongHu.mat", "WHU_Hi_HongHu_gt.mat")
    shutil.make_archive(tmp_path / "root/Matlab_data_format", "zip", tmp_path / "source")
    np.testing.assert_array_equal(load_scene("whu_hi_honghu", tmp_path / "root").cube.read(), values)


def test_whu_hi_says_where_to_get_it_and_on_which_terms(tmp_path):
    with pytest.raises(InputError, match=r"(?s)WHU_Hi_LongKou\.mat.*rsidea\.whu\.edu\.cn.*Academic use only"):
        load_scene("whu_hi_longkou", tmp_path)


def test_trento_under_both_its_names(tmp_path, monkeypatch):
    for cube, labels in (("Italy_hsi.mat", "allgrd.mat"), ("HSI_Trento.mat", "GT_Trento.mat")):
        values = shrink(monkeypatch, "trento", tmp_path / cube, cube, labels)
        np.testing.assert_array_equal(load_scene("trento", tmp_path / cube).cube.read(), values)


def test_muufl_is_read_from_among_the_fields_of_its_one_struct(tmp_path, caplog):
    entry = CATALOG["muufl"]
    labels = np.full(325 * 220, -1.0)
    labels[: entry.labelled] = np.arange(entry.labelled) % 11 + 1
    cube, plane = np.random.default_rng(0).random(entry.shape, np.float32), np.ones((325, 220))
    lidar = np.array([{"z": np.ones((325, 220, 2))}] * 2, object)
    scene_labels = {"Materials_Type": np.array(["trees", "road"], object), "labels": labels.reshape(325, 220)}
    fields = {"info": {"wavelength": np.linspace(405.8, 1005.3, 64)[:, None], "description": "Gulfport"}, "Data": cube}
    fields |= {"Lat": plane, "Lidar": lidar, "sceneLabels": scene_labels, "RGB": cube[..., :3]}
    (folder := tmp_path / "MUUFLGulfport-0.1/MUUFLGulfportSceneLabels").mkdir(parents=True)
    savemat(folder / entry.cube.name, {"hsi": fields})
    scene = load_scene("muufl", tmp_path)
    np.testing.assert_array_equal(scene.cube.read(), cube)
    np.testing.assert_array_equal(scene.labels.index.ravel() + 1, labels.clip(min=0))
    assert scene.cube.wavelengths[0] == pytest.approx(405.8)
    assert [record.getMessage().count("another checksum") for record in caplog.records] == [1]


def test_a_misspelt_scene_gets_a_suggestion():
    with pytest.raises(InputError, match=r"Did you mean pavia_center\?"):
        load_scene("Pavia_centre")


def test_the_root_is_the_argument_then_the_variable_then_the_cache(monkeypatch):
    monkeypatch.setenv("HSIZOO_DATA", "~/scenes")
    assert data_root("here") == Path("here")
    assert data_root() == Path.home() / "scenes"
    monkeypatch.setenv("HSIZOO_DATA", "")
    assert "hsizoo" in data_root().parts


def test_publisher_urls_follow_mediawikis_rule():
    for entry in CATALOG.values():
        for file in (entry.cube, entry.labels):
            digest = hashlib.md5(file.name.encode()).hexdigest()
            assert "ehu.eus" not in entry.page or file.urls[0].endswith(f"/{digest[0]}/{digest[:2]}/{file.name}")


def test_listing_scenes_imports_nothing_heavy(tmp_path):
    script = (
        "import sys; from hsizoo.io.benchmarks.load import CATALOG, is_on_disk;"
        "[is_on_disk(name, sys.argv[1]) for name in CATALOG];"
        "assert not {'numpy', 'pooch', 'tensorly', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
