"""Acclimate removes or replaces only what it can prove that it wrote, and notices damage to its own files."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import BRIEF, in_subprocess, rows_of, same_weights, save_image, shapes, write_folders, write_rows

import acclimate
from acclimate import AcclimateError
from acclimate.runs.folder import Run
from acclimate.runtime import cache
from acclimate.settings import Settings
from acclimate.training import loop
from acclimate.training.checkpoint import Checkpoint


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[-len(content) // 3] ^= 0x40
    path.write_bytes(content)


def test_clearing_and_eviction_spare_the_user_s_folders(cli, empty_cache, data, monkeypatch):
    for name in ("archives/2019/a.png", f"features/{'0' * 32}/a.png", "pixels/x.partial/a.png"):
        save_image(empty_cache / name)
    mine = contents(empty_cache)
    monkeypatch.setenv("ACCLIMATE_CACHE_GB", "0")
    assert cli("inspect", data.source, data.target).code == 0 and len(cache.entries()) == 1
    assert cli("cache", "--clear").code == 0 and not cache.entries()
    assert mine.items() <= contents(empty_cache).items()


def test_damage_of_the_same_size_in_the_cache_changes_no_result(data, local_backbone, empty_cache):
    settings = {**BRIEF, "backbone": local_backbone}
    first = acclimate.adapt(data.source, data.target, **settings)
    for path in (path for path, content in contents(empty_cache).items() if content):
        flip_a_byte(path)
    assert same_weights(first, acclimate.adapt(data.source, data.target, **settings))


@pytest.mark.parametrize("text", ["file_name,label\na.png,cat\n", "path,label,confidence,unfamiliar\na.png,cat,1,no\n"])
def test_predict_does_not_replace_someone_s_table(cli, trained_run, data, tmp_path, text):
    (tmp_path / "mine.csv").write_text(text)
    result = cli("predict", trained_run, data.target, "-o", tmp_path / "mine.csv")
    assert result.code == 1 and "Not overwriting" in result.err and (tmp_path / "mine.csv").read_text() == text


def test_predict_replaces_its_own_table_until_it_is_edited(cli, trained_run, data, tmp_path):
    table = tmp_path / "out.csv"
    assert [cli("predict", trained_run, data.target, "-o", table).code for _ in range(2)] == [0, 0]
    assert list(tmp_path.iterdir()) == [table]
    table.write_text(edited := table.read_text().replace(",bar,", ",ring,", 1))
    assert cli("predict", trained_run, data.target, "-o", table).code == 1 and table.read_text() == edited
    moved = table.rename(tmp_path / "moved.csv")  # now there is no receipt to tell by
    assert cli("predict", trained_run, data.target, "-o", moved).code == 0
    assert (tmp_path / "moved-1.csv").read_text() == edited


def test_save_and_export_spare_other_models(model, local_backbone, tmp_path):
    shutil.copytree(local_backbone, tmp_path / "timm")
    (tmp_path / "theirs.onnx").write_bytes(b"another model")
    before = contents(tmp_path)
    with pytest.raises(AcclimateError, match="not Acclimate's"):
        model.save(tmp_path / "timm", overwrite=True)
    with pytest.raises(AcclimateError, match="Not overwriting"):
        model.export(tmp_path / "theirs.onnx")
    with pytest.raises(AcclimateError, match="ONNX only"):
        model.export(tmp_path / "m.tflite")
    assert contents(tmp_path) == before


def test_a_tilde_is_the_home_folder(model, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    model.save("~/m")
    assert same_weights(acclimate.load("~/m"), model) and (tmp_path / "m").is_dir()


@pytest.mark.parametrize("inputs", ['{"data": "train.csv"}', "[1, 2]"])
@pytest.mark.parametrize("flag", ["overwrite", "resume"])
def test_an_inputs_file_does_not_make_a_folder_a_run(data, tmp_path, inputs, flag):
    save_image(tmp_path / "model/portrait.png")
    (tmp_path / "inputs.json").write_text(inputs)
    before = contents(tmp_path)
    with pytest.raises(AcclimateError):
        acclimate.adapt(data.source, data.target, output=tmp_path, **{flag: True}, **BRIEF)
    assert contents(tmp_path) == before


def test_overwrite_keeps_whatever_was_added_or_edited(run, data):
    write_rows(run / "review.csv", [row | {"my answer": "bar"} for row in rows_of(run / "review.csv")])
    (run / "predictions.csv").write_text((run / "predictions.csv").read_text().replace(",bar,", ",ring,", 1))
    (run / "model/notes.txt").write_text("mine")
    kept = [(run / name).read_bytes() for name in ("review.csv", "predictions.csv", "model/notes.txt")]
    for _ in range(2):
        acclimate.adapt(data.source, data.target, output=run, overwrite=True, **BRIEF)
    assert [(run / name).read_bytes() for name in ("review-1.csv", "predictions-1.csv", "model/notes.txt")] == kept
    assert not [*run.glob("*-2.*"), *run.glob("config-*"), *run.glob(".*")]


@pytest.fixture
def interrupting(monkeypatch):
    """Ctrl-C arrives after the next checkpoint."""
    save = Checkpoint.save

    def save_and_stop(checkpoint, path):
        save(checkpoint, path)
        monkeypatch.setattr(Checkpoint, "save", save)
        raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(Checkpoint, "save", save_and_stop)


@pytest.mark.parametrize("flags", [["--overwrite", "--resume"], ["--resume"]])
def test_the_old_run_stays_until_the_new_one_is_whole(cli, run, data, interrupting, flags):
    before, arguments = contents(run), ["adapt", data.source, data.target, "--config", data.brief, "-o", run]
    stopped = cli(*arguments, "--overwrite")
    assert stopped.code == 130 and "repeat the command with --resume" in stopped.err
    assert before.items() <= contents(run).items() and acclimate.load(run).summary
    assert "Resuming" in cli(*arguments, *flags).err
    assert same_weights(acclimate.load(run), acclimate.adapt(data.source, data.target, **BRIEF))


@pytest.mark.parametrize("moves", range(0, 10, 3))
def test_an_interruption_while_results_move_into_place_loses_nothing(run, data, monkeypatch, moves):
    replace, done = Path.replace, []

    def replace_or_stop(path, place):
        if not path.name.startswith(".") and len(done) == moves:
            raise KeyboardInterrupt
        done.extend([path] * (not path.name.startswith(".")))
        return replace(path, place)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_or_stop)
        acclimate.adapt(data.source, data.target, output=run, overwrite=True, **BRIEF)
    resumed = acclimate.adapt(data.source, data.target, output=run, resume=True)
    assert same_weights(resumed, acclimate.adapt(data.source, data.target, **BRIEF)) and not list(run.glob(".*"))


def test_a_process_with_another_cache_cannot_enter_a_run(data, tmp_path):
    with Run(tmp_path / "run").claimed(Settings()):
        environment = {**os.environ, "ACCLIMATE_CACHE": str(tmp_path / "other")}
        result = in_subprocess("adapt", data.source, data.target, "-o", tmp_path / "run", env=environment)
    assert result.returncode == 1 and "Another process" in result.stderr


def test_damage_of_the_same_size_in_a_checkpoint_or_model_is_noticed(cli, data, run, tmp_path, interrupting):
    arguments = ["adapt", data.source, data.target, "--config", data.brief, "-o", tmp_path / "new", "--resume"]
    cli(*arguments)
    flip_a_byte(tmp_path / "new/checkpoint.safetensors")
    flip_a_byte(run / "model/model.safetensors")
    assert "checksum" in cli(*arguments).err and "checksum" in cli("predict", run, data.target).err


def test_a_loaded_model_does_not_map_its_file(run):
    model = acclimate.load(run)
    maps = Path("/proc/self/maps")
    if not maps.exists():
        pytest.skip("needs Linux")
    assert model.classes and str(run) not in maps.read_text()


@pytest.mark.parametrize("damage", [b"", b"{}", b"[1]", b"\xff\x00<!--evaluation-->", b"<!--evaluation-->"])
def test_damage_to_a_run_s_other_files_never_blocks_its_model(cli, run, data, model, damage):
    for name in ("summary.json", "inputs.json", "report.html"):
        (run / name).write_bytes(damage)
    assert np.array_equal(acclimate.load(run).predict(data.target), model.predict(data.target))
    assert "accuracy" in json.loads(cli("evaluate", run, data.target, "--json").out)
    for arguments in (("figures", run), ("adapt", data.source, data.target, "-o", run, "--resume")):
        result = cli(*arguments)
        assert result.code == 1 and "damaged" in result.err


def test_the_report_shows_no_absolute_path(tmp_path, local_backbone):
    source = [write_folders(tmp_path / name, *shapes(6, seed=seed)) for seed, name in enumerate("ab")]
    acclimate.adapt(source, source[0], output=tmp_path / "run", **{**BRIEF, "backbone": local_backbone})
    page = (tmp_path / "run/report.html").read_text()
    assert "bar/0.png" in page and tmp_path.parent.name not in page
