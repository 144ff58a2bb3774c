from dataclasses import replace

import pytest

from hsizoo import CountSplit, RandomSplit, Scene, SceneDataModule
from hsizoo.data import cache as cache_module
from hsizoo.data.cache import CubeCache
from tests.zoo import toy_scene


def test_room_is_made_only_from_what_the_present_job_has_not_used(monkeypatch):
    monkeypatch.setattr(cache_module, "ROOM", 100)
    cache = CubeCache()
    for key, size in {"digest": 0, "first": 40, "second": 40}.items():
        cache.keep(key, key, size)
    assert not cache.make_room(30)
    cache.start_job()
    cache.find("first")
    assert cache.make_room(30)
    assert [cache.find(key) for key in ("digest", "first", "second")] == ["digest", "first", None]


def test_a_second_job_on_a_scene_reads_nothing_to_draw_its_split():
    toy, is_readable = toy_scene(), [True]

    def stored(rows, cols):
        return toy.cube.stored(rows, cols) if is_readable else pytest.fail("The cube was read again.")

    scene = Scene.from_labels("own", replace(toy.cube, stored=stored), toy.labels)
    assert len(SceneDataModule(scene, RandomSplit()).split.train)
    is_readable.clear()
    assert len(SceneDataModule(scene, CountSplit(5), seed=1).split.train) == 15
