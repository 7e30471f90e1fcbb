import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import timm
from helpers import BRIEF, same_weights, save_image, shapes, write_folders

import acclimate
from acclimate.data import store
from acclimate.data.decode import Resize
from acclimate.data.layouts import open_images
from acclimate.runtime import cache
from acclimate.runtime.feature_cache import FeatureCache
from acclimate.tracks.extractors import FrozenExtractor

pytestmark = pytest.mark.usefixtures("empty_cache")
KEY = cache.digest("key")


def decoded(folder):
    return store.decode_to_store(open_images(folder, "target"), Resize(32))


def filler(size):
    return lambda folder: (folder / "content").write_bytes(bytes(size))


@pytest.fixture
def encoded(monkeypatch):
    """The size of each batch that a frozen backbone reads."""
    counts, encode = [], FrozenExtractor.encode
    monkeypatch.setattr(
        FrozenExtractor, "encode", lambda self, pixels, *rest: counts.append(len(pixels)) or encode(self, pixels, *rest)
    )
    return counts


def test_a_second_run_neither_decodes_nor_extracts(data, local_backbone, monkeypatch, encoded):
    first = acclimate.adapt(data.source, data.target, **{**BRIEF, "backbone": local_backbone})
    monkeypatch.setattr(store, "_fill", lambda *_: pytest.fail("decoded again"))
    assert same_weights(first, acclimate.adapt(data.source, data.target, **{**BRIEF, "backbone": local_backbone}))
    assert sum(encoded) == 240


def test_no_image_is_encoded_twice_whatever_set_it_is_in(data, local_backbone, tmp_path, encoded, monkeypatch):
    settings = {**BRIEF, "backbone": local_backbone}
    model = acclimate.adapt(data.source, data.target, output=tmp_path / "run", **settings)
    with monkeypatch.context() as patch:
        patch.delattr(timm, "create_model")
        assert acclimate.evaluate(tmp_path / "run", data.target) == acclimate.evaluate(model, data.target)
    encoded.clear()
    grown = np.concatenate([shapes(120, shifted=True)[0], shapes(25, shifted=True, seed=1)[0]])
    model.predict(grown[:130])
    acclimate.compare(
        data.source, grown, ["dann"], score=data.target, backbone=local_backbone, options=BRIEF["options"]
    )
    assert sum(encoded) == 25


def vectors(start, count):
    return {str(number).encode(): np.full(250, number, np.float32) for number in range(start, start + count)}


def add_vectors(start):
    for first in range(start, start + 200, 10):
        FeatureCache(KEY).put(vectors(first, 10))


def test_processes_add_features_side_by_side():
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        list(pool.map(add_vectors, (0, 200)))
    found = FeatureCache(KEY).get(list(vectors(0, 400)))
    assert [vector[0] for vector in found.values()] == list(range(400))


def test_one_extractor_s_features_stay_within_the_bound(monkeypatch):
    monkeypatch.setenv("ACCLIMATE_CACHE_GB", "0.0001")
    add_vectors(0)
    assert cache.entries()[0].size <= 100_000 and FeatureCache(KEY).get([b"0", b"199"]).keys() == {b"199"}


@pytest.mark.parametrize("damaged", [np.float32(7).tobytes(), b"SQLite"])
def test_damaged_features_are_never_served_and_are_replaced(empty_cache, damaged):
    FeatureCache(KEY).put(vectors(7, 1))
    (path,) = empty_cache.rglob("*.sqlite")
    path.write_bytes(path.read_bytes().replace(damaged, bytes(len(damaged)), 1))
    assert not FeatureCache(KEY).get([b"7"])
    FeatureCache(KEY).put(vectors(7, 1))
    assert (FeatureCache(KEY).get([b"7"])[b"7"] == 7).all()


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
