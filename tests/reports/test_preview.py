from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from hsizoo.data.campaign import Scene
from hsizoo.data.cube import Cube, Grid
from hsizoo.io.write import palette
from hsizoo.reports.run.preview import FALSE_COLOUR, GROUND_TRUTH, write_preview


def pictures(folder, scene):
    write_preview(folder, scene)
    return [np.asarray(Image.open(folder / name)) for name in (FALSE_COLOUR, GROUND_TRUTH)]


def diagonal(**details):
    """A scene in which band k is bright in column k alone."""
    return Scene.from_arrays(np.tile(np.eye(10), (4, 1, 1)), np.tile(np.arange(10) % 3 * 4, (4, 1)), **details)


@pytest.mark.parametrize(
    ("scene", "bands"),
    [
        (Scene.from_labels("a", diagonal().cube, diagonal().labels, (2, 9, 0)), [2, 9, 0]),
        (diagonal(wavelengths=range(450, 1400, 100)), [4, 2, 1]),
        (diagonal(wavelengths=range(1500, 2500, 100)), [8, 4, 1]),
        (Scene.from_labels("a", replace(diagonal().cube, bad_bands=(8, 9)), diagonal().labels), [6, 3, 1]),
    ],
)
def test_the_bands_of_the_false_colour_picture(tmp_path, scene, bands):
    assert pictures(tmp_path, scene)[0][0].argmax(0).tolist() == bands


def test_labels_have_the_maps_colours(tmp_path):
    scene = diagonal()
    assert pictures(tmp_path, scene)[1][0, :3].tolist() == [[255] * 3, *palette(scene.labels.legend).tolist()]


def test_gaps_are_white_and_a_constant_band_does_no_harm(tmp_path):
    values = np.ones((3, 3, 1))
    values[0, 0] = np.nan
    colour, _ = pictures(tmp_path, Scene.from_arrays(values, np.ones((3, 3))))
    assert colour[0, :2].tolist() == [[255] * 3, [0] * 3]


@pytest.mark.parametrize("block", [None, (256, 256)])
def test_a_large_scene_is_thinned_and_read_in_bounded_windows(tmp_path, block):
    rows, cols, bands, windows = 700, 3000, 400, []

    def stored(down, across):
        ramp = np.arange(rows)[down, None, None] + np.arange(cols)[across, None]
        windows.append(ramp.size * bands)
        return np.broadcast_to(ramp, (*ramp.shape[:2], bands))

    small = Scene.from_arrays(np.zeros((rows, cols, 1), np.int8), np.eye(rows, cols))
    colour, truth = pictures(
        tmp_path, Scene.from_labels("a", Cube(Grid(rows, cols), bands, stored, block=block), small.labels)
    )
    assert colour.shape == truth.shape == (234, 1000, 3)
    assert np.array_equal(colour[1:, :-1], colour[:-1, 1:])  # the ramp's diagonals have no seams
    assert max(windows) <= 2**23
