import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import save_image, shapes, write_folders

import acclimate
from acclimate import cache
from acclimate.data import store
from acclimate.data.decode import Resize
from acclimate.data.layouts import open_images
from acclimate.nets import features

pytestmark = pytest.mark.usefixtures("empty_cache")
KEY = cache.digest("key")


def decoded(folder):
    return store.decode_to_store(open_images(folder, "target"), Resize(32))


def filler(size):
    return lambda folder: (folder / "content").write_bytes(bytes(size))


def test_a_second_run_neither_decodes_nor_extracts(data, local_backbone, monkeypatch):
    settings = {"backbone": str(local_backbone), "options": {"warm_steps": 2, "steps": 2}, "verbose": False}
    first = acclimate.adapt(data.source, data.target, **settings)
    monkeypatch.delattr(store, "decoded_chunks")
    monkeypatch.delattr(features, "FastPrefix")
    assert acclimate.adapt(data.source, data.target, **settings).summary["evidence"] == first.summary["evidence"]


def test_a_change_is_noticed_even_with_the_same_size_and_time(tmp_path):
    path = save_image(tmp_path / "set/a.bmp", np.zeros((8, 8), np.uint8))
    before = path.stat()
    assert decoded(tmp_path / "set").pixels.max() == 0
    time.sleep(0.02)  # a clock tick
    save_image(path, np.full((8, 8), 9, np.uint8))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert decoded(tmp_path / "set").pixels.max() == 9


@pytest.mark.parametrize("name", ["pixels.npy", "index.npz", cache.SEAL])
def test_a_half_written_entry_is_rebuilt(tmp_path, empty_cache, name):
    folder = write_folders(tmp_path / "set", *shapes(6))
    expected = np.array(decoded(folder).pixels)
    os.truncate(next(empty_cache.rglob(name)), 2)
    assert np.array_equal(decoded(folder).pixels, expected)


def test_an_interrupted_fill_leaves_nothing():
    def fail(folder):
        filler(10)(folder)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.fetch("pixels", KEY, fail)
    assert cache.entries() == []


def test_two_runs_at_once_fill_an_entry_once():
    calls = []

    def slow(folder):
        calls.append(folder)
        time.sleep(0.2)
        filler(10)(folder)

    with ThreadPoolExecutor(2) as pool:
        folders = list(pool.map(lambda _: cache.fetch("pixels", KEY, slow), range(2)))
    assert len(calls) == 1
    assert [(folder / "content").stat().st_size for folder in folders] == [10, 10]


def test_the_least_recently_used_entry_goes_first(monkeypatch):
    monkeypatch.setenv("ACCLIMATE_CACHE_GB", "0.0000025")
    for key in "abac":
        cache.fetch("pixels", cache.digest(key), filler(1000))
        time.sleep(0.02)
    assert [entry.path.name for entry in cache.entries()] == [cache.digest("a"), cache.digest("c")]


def test_the_command_shows_and_clears_only_the_cache(cli, empty_cache):
    cache.fetch("features", KEY, filler(2_000_000))
    (empty_cache / "mine.txt").write_text("keep")
    assert "2.0" in cli("cache").out
    assert cli("cache", "--clear").code == 0
    assert cache.entries() == []
    assert (empty_cache / "mine.txt").exists()


def test_the_default_place_is_the_platform_s(monkeypatch):
    from platformdirs import user_cache_path

    monkeypatch.delenv("ACCLIMATE_CACHE")
    assert cache.folder() == user_cache_path("acclimate")
