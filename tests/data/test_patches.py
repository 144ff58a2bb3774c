from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hsizoo.data import cache, tiles
from hsizoo.data import cube as cube_module
from hsizoo.data import pixels as pixels_module
from hsizoo.data.cube import Cube
from hsizoo.data.patches import PatchDataset, augment
from hsizoo.data.samples import Samples


def dataset_of(array, pixels, margin, border="zeros"):
    return PatchDataset([Cube.from_array(array)], pixels, tiles.Tiler(torch.from_numpy, margin, border))


@given(
    st.tuples(st.integers(1, 14), st.integers(1, 14)),
    st.integers(0, 4),
    st.sampled_from(["zeros", "mirror"]),
    st.sampled_from([14, 80, 10**6]),
)
def test_gathered_patches_equal_slices_of_the_padded_scene(shape, margin, border, tile_values):
    rng = np.random.default_rng(0)
    array = rng.normal(size=(*shape, 2)).astype(np.float32)
    everything = Samples.of(rng.integers(0, 3, shape))
    pixels = everything[rng.permutation(len(everything))[: len(everything) // 3 + 1]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cube_module, "TILE_VALUES", tile_values)
        patches, targets = dataset_of(array, pixels, margin, border)[torch.arange(len(pixels))]

    padded = np.pad(array, [(margin, margin)] * 2 + [(0, 0)], "constant" if border == "zeros" else "symmetric")
    side = 2 * margin + 1
    expected = [padded[row : row + side, col : col + side] for row, col, _ in pixels.table.T]
    np.testing.assert_array_equal(patches, expected)
    np.testing.assert_array_equal(targets, pixels.targets)


def test_only_the_surroundings_of_the_labels_are_held_and_each_pixel_once():
    pixels = Samples.at(np.array([10, 10, 900]), np.array([10, 11, 700]), np.zeros(3, int))
    dataset = dataset_of(np.broadcast_to(np.float32(1), (1000, 1000, 3)), pixels, margin=2)
    assert len(dataset._held[0]) == 5 * 6 + 5 * 5


def test_a_gap_repeats_the_ground_beside_it():
    array = np.full((5, 9, 1), 3, np.float32)
    array[:, 5:] = np.nan
    patches, _ = dataset_of(array, Samples.at(np.array([2]), np.array([4]), np.array([0])), margin=2)[torch.tensor([0])]
    assert (patches == 3).all()


def test_augmented_patches_are_the_eight_flips_and_turns_equally_often():
    patch = np.arange(5 * 5 * 2, dtype=np.float32).reshape(5, 5, 2)
    torch.manual_seed(0)
    patches = augment(torch.from_numpy(patch).repeat(4000, 1, 1, 1))
    ways = [np.rot90(side, turns) for side in (patch, patch[::-1]) for turns in range(4)]
    counts = [(patches.numpy() == way).all((1, 2, 3)).sum() for way in ways]
    assert sum(counts) == 4000
    assert min(counts) > 430


def test_samples_of_several_images_come_in_their_own_order_one_by_one_or_as_a_batch():
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(size, 6, 2)).astype(np.float32) for size in (5, 9, 7)]
    samples = replace(Samples.at(*rng.integers(1, 4, (3, 20))), images=rng.choice([0, 2], 20))
    dataset = PatchDataset(list(map(Cube.from_array, arrays)), samples, tiles.Tiler(torch.from_numpy, 1))
    places = zip(samples.images, samples.rows, samples.cols, strict=True)
    expected = np.array([arrays[image][row - 1 : row + 2, col - 1 : col + 2] for image, row, col in places])
    np.testing.assert_array_equal(dataset[torch.arange(20)][0], expected)
    np.testing.assert_array_equal(next(iter(torch.utils.data.DataLoader(dataset, 20)))[0], expected)
    np.testing.assert_array_equal(dataset.centres(), expected[:, 1, 1])


def test_windows_and_patches_give_each_pixel_its_own_output(monkeypatch):
    monkeypatch.setattr(cube_module, "TILE_VALUES", 400)
    rng = np.random.default_rng(0)
    array, index = rng.normal(size=(40, 40, 1)).astype(np.float32), np.full((40, 40), -1)
    index[1:9, 2:7] = index[30:, 33:] = index[[0, 39], [22, 24]] = 0
    dataset = dataset_of(array, Samples.of(index)[rng.permutation(112)], 2, "mirror")
    kernel, seen = torch.randn(1, 1, 5, 5), []

    def network(images):
        seen.append(images.numel())
        return torch.conv2d(images.permute(0, 3, 1, 2), kernel).permute(0, 2, 3, 1)

    outputs = dataset.apply(network)
    assert sum(seen) == 12 * 9 + 14 * 11 + 2 * 25
    torch.testing.assert_close(outputs, network(dataset[torch.arange(112)][0]).flatten(1))


@pytest.mark.parametrize(("room", "border"), [(10**6, "zeros"), (10**6, "mirror"), (100, "mirror")])
def test_a_large_file_is_read_once_around_its_labels_if_there_is_room(monkeypatch, room, border):
    def stored(rows, cols):
        reads.append(rows)
        return array[rows, cols].copy()

    monkeypatch.setattr(cache, "ROOM", room)
    for module in (pixels_module, cube_module):
        monkeypatch.setattr(module, "TILE_VALUES", 600)
    array, reads = np.random.default_rng(0).normal(size=(40, 30, 2)).astype(np.float32), []
    pixels = Samples.at(np.array([0, 5, 21, 39]), np.array([0, 17, 29, 12]), np.zeros(4, int))
    cube = replace(Cube.from_array(array), stored=stored, files=("cube.tif",), is_computed=True)
    [cube] = pixels_module.cached_near_labels([cube], pixels, cache.CubeCache())
    np.testing.assert_array_equal(pixels_module.spectra_at([cube], pixels), array[pixels.rows, pixels.cols])
    reads.clear()
    for margin in (3, 1):
        kept = PatchDataset([cube], pixels, tiles.Tiler(torch.from_numpy, margin, border))
        assert torch.equal(kept[torch.arange(4)][0], dataset_of(array, pixels, margin, border)[torch.arange(4)][0])
    assert bool(reads) == (room == 100)
    np.testing.assert_array_equal(pixels_module.stored_pixels(cube, np.array([30]), np.array([1])), array[30, 1:2])
