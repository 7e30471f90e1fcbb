"""Determinism, the run folder, and faults during a run."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from unittest.mock import patch

import numpy as np
import pytest
import timm
import torch
from helpers import (
    BRIEF,
    FIXTURES,
    command,
    rows_of,
    same_weights,
    save_image,
    shapes,
    small_data,
    write_folders,
    write_parquet,
)

import acclimate
from acclimate import AcclimateError
from acclimate.methods import method_named, registered
from acclimate.runs.folder import Run
from acclimate.settings import Settings
from acclimate.tracks.budget import Budget, Schedule
from acclimate.tracks.trained import ScratchTrack
from acclimate.training import loop
from acclimate.training.checkpoint import Checkpoint
from acclimate.training.stepper import Stepper


def test_permuting_the_target_s_labels_changes_no_weight(data, tmp_path):
    images, labels = shapes(40, shifted=True)
    permuted = np.random.default_rng(0).permutation(labels)
    targets = [
        write_folders(tmp_path / "true", images, labels),
        write_folders(tmp_path / "permuted", images, permuted),
        write_parquet(tmp_path / "permuted.parquet", images[::-1], permuted),
        images,
    ]
    first, *others = (acclimate.adapt(data.source, target, **BRIEF) for target in targets)
    assert first.summary["adapted"]
    assert all(same_weights(first, other) for other in others)


def test_a_seed_gives_one_result_whatever_is_monitored(data):
    state = torch.get_rng_state()
    first, monitored, other = (
        acclimate.adapt(data.source, data.target, **BRIEF, **more)
        for more in ({}, {"monitor": data.target}, {"seed": 1})
    )
    assert same_weights(first, monitored) and not same_weights(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_the_run_folder(trained_run, data, model):
    names = {"model", "predictions.csv", "summary.json", "report.html", "review.csv", "config.toml", "metrics.jsonl"}
    assert {path.name for path in trained_run.iterdir()} == names | {"inputs.json", "snapshot.safetensors"}
    summary = json.loads((trained_run / "summary.json").read_text())
    assert (summary["method"], summary["backbone"], summary["counts"]["target"]) == ("auto", "compact", 120)
    assert 0 <= summary["estimate"]["low"] <= summary["estimate"]["accuracy"] <= summary["estimate"]["high"] <= 1
    assert summary["seconds"] > 0
    rows = rows_of(trained_run / "predictions.csv")
    assert list(rows[0])[:3] == ["path", "label", "confidence"]
    assert [row["label"] for row in rows] == list(model.predict(data.target))
    assert np.mean([row["path"].split("/")[-2] == row["label"] for row in rows]) > 0.9
    assert [json.loads(line)["step"] for line in (trained_run / "metrics.jsonl").read_text().splitlines()] == [
        100,
        150,
        100,
    ]


def test_a_run_s_config_repeats_it(data, tmp_path):
    first = acclimate.adapt(data.source, data.target, output=tmp_path, seed=3, augment={"blur": False}, **BRIEF)
    assert same_weights(first, acclimate.adapt(data.source, data.target, config=tmp_path / "config.toml"))


def test_a_run_is_never_overwritten_unasked(run, trained_run, data):
    with pytest.raises(AcclimateError, match="already exists"):
        acclimate.adapt(data.source, data.target, output=run, **BRIEF)
    with pytest.raises(AcclimateError, match="does not exist"):
        acclimate.adapt(data.source, "nowhere", output=run, overwrite=True, **BRIEF)
    assert same_weights(run, trained_run)
    (run / "notes.txt").write_text("mine")
    acclimate.adapt(data.source, data.target, output=run, overwrite=True, **BRIEF)
    assert not same_weights(run, trained_run) and (run / "notes.txt").exists()


def test_overwrite_spares_a_folder_that_is_no_run(data, tmp_path):
    save_image(tmp_path / "model" / "portrait.png")
    (tmp_path / "config.toml").write_text("mine = true")
    with pytest.raises(AcclimateError, match="not a run"):
        acclimate.adapt(data.source, data.target, output=tmp_path, overwrite=True, **BRIEF)


def test_two_processes_cannot_share_a_run(data, tmp_path):
    with Run(tmp_path).claimed(Settings()), pytest.raises(AcclimateError, match="Another process"):
        acclimate.adapt(data.source, data.target, output=tmp_path, **BRIEF)


@pytest.fixture
def short_rounds(monkeypatch):
    monkeypatch.setattr(ScratchTrack, "budget", lambda *_: Budget(Schedule(4, 4), 2, 3e-3, 0.02))
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(loop, "CHECKPOINT_PATIENCE", 0)


MORE_TO_RESUME = {
    "dirt-t": {"refine_steps": 4},
    "auto": {"student_steps": 10, "teachers": 2},
    "tripnet": {"labelling": "rounds"},
}


@pytest.mark.parametrize("name", registered())
def test_every_method_resumes_exactly_from_every_round(name, tmp_path, monkeypatch, short_rounds):
    options = {"steps": 4, "batch": 8} | MORE_TO_RESUME.get(name, {})
    settings, save = Settings(method=name, options=options), Checkpoint.save
    unbroken, history = small_data().train(settings)

    def save_and_stop(checkpoint, path):
        save(checkpoint, path)
        raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_stop)
    with patch.object(Stepper, "run", autospec=True, side_effect=Stepper.run) as rounds:
        for _ in history:
            with pytest.raises(KeyboardInterrupt):
                small_data().train(settings, tmp_path)
        resumed, resumed_history = small_data().train(settings, tmp_path)
    assert rounds.call_count == len(history)  # none was trained twice
    assert same_weights(unbroken, resumed) and history == resumed_history
    assert same_weights(unbroken.delivered(), resumed.delivered())


def test_a_checkpoint_of_other_networks_starts_the_training_again(tmp_path, short_rounds):
    small_data().train(Settings(options={"steps": 4, "batch": 8}), tmp_path)
    settings = Settings(options={"steps": 4, "batch": 8, "student_steps": 4})
    assert same_weights(small_data().train(settings, tmp_path)[0], small_data().train(settings)[0])


def test_a_killed_or_interrupted_process_resumes_to_the_same_weights(data, tmp_path, cli):
    config, run = tmp_path / "config.toml", tmp_path / "run"
    config.write_text('backbone = "compact"\n[options]\nwarm_steps = 100\nsteps = 200\nbatch = 8\n')
    arguments = ["adapt", data.source, data.target, "--config", config, "-o"]
    hasty = "import acclimate.training.loop as l, acclimate.cli as c; l.SECONDS_BETWEEN_CHECKPOINTS = 0; c.main()"
    for stop, awaited in ((signal.SIGINT, "inputs.json"), (signal.SIGKILL, "checkpoint.safetensors")):
        line = [sys.executable, "-c", hasty, *command(*arguments, run, "--resume")[3:]]
        with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, preexec_fn=heed_interrupts) as process:
            while not (run / awaited).exists() and process.poll() is None:
                time.sleep(0.01)
            process.send_signal(stop)
            assert "Traceback" not in process.stderr.read()
        assert process.returncode in (130, -signal.SIGKILL)
    assert "has not finished" in cli("predict", run, data.target).err
    assert "Resuming" in cli("adapt", data.source, data.target, "-o", run, "--resume").err
    assert cli(*arguments, tmp_path / "unbroken").code == 0
    assert same_weights(run, tmp_path / "unbroken")


def heed_interrupts():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job would ignore them


def test_resume_refuses_changed_settings_or_data(run, data, tmp_path):
    assert same_weights(acclimate.adapt(data.source, data.target, output=run, resume=True), acclimate.load(run))
    with pytest.raises(AcclimateError, match="seed"):
        acclimate.adapt(data.source, data.target, output=run, resume=True, seed=5)
    source = shutil.copytree(data.source, tmp_path / "source")
    (source / "bar/0.png").rename(source / "ring/0.png")
    for given in ((source, data.target), (data.source, data.target / "bar")):
        with pytest.raises(AcclimateError, match="has changed"):
            acclimate.adapt(*given, output=run, resume=True)


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch, short_rounds):
    def full(descriptor):
        if (tmp_path / "checkpoint.safetensors").exists() and os.fstat(descriptor).st_size > 10_000:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(AcclimateError, match="No space left"):
        small_data().train(Settings(), tmp_path)
    assert Checkpoint.load(tmp_path / "checkpoint.safetensors").step == 2
    assert not list(tmp_path.glob(".*"))


def test_a_loss_that_is_not_finite_stops_the_run(data, tmp_path):
    with pytest.raises(AcclimateError, match="not finite"):
        acclimate.adapt(
            data.source, data.target, output=tmp_path, **{**BRIEF, "options": {"warm_steps": 9, "rate": 1e30}}
        )
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(("sources", "targets"), [(2, 1), (30, 2), (30, 257)])
def test_tiny_sets_and_a_last_batch_of_one(sources, targets, tmp_path):
    acclimate.adapt(shapes(sources), shapes(targets, shifted=True)[0], output=tmp_path, **BRIEF)
    assert len(rows_of(tmp_path / "predictions.csv")) == targets


def test_a_script_without_a_main_guard_works_under_spawn(tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing, numpy\n"
        "from acclimate.data import decode, layouts, store\n"
        "multiprocessing.set_start_method('spawn')\n"
        "images = layouts.open_images(numpy.zeros((9000, 8, 8), 'uint8'), 'target')\n"
        "print(len(store.decode_to_store(images, decode.Resize(16))))\n"
    )
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True, timeout=120) == "9000\n"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("name", registered())
def test_cuda_graphs_repeat_and_resume_exactly(name, tmp_path, monkeypatch):
    monkeypatch.setattr(ScratchTrack, "budget", lambda *_: Budget(Schedule(10, 20), 5, 3e-3, 0.02))
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(loop, "CHECKPOINT_PATIENCE", 0)
    settings, save = Settings(method=name, options={"steps": 20} | MORE_TO_RESUME.get(name, {})), Checkpoint.save
    monkeypatch.setattr(Checkpoint, "save", lambda state, path: len(state.history) == 3 and save(state, path))
    unbroken, history = small_data(device="cuda", precision="auto").train(settings, tmp_path)
    with patch.object(Stepper, "run", autospec=True, side_effect=Stepper.run) as rounds:
        resumed, _ = small_data(device="cuda", precision="auto").train(settings, tmp_path)
    assert rounds.call_count == len(history) - 3
    assert isinstance(resumed, method_named(name)) and same_weights(unbroken, resumed)


def test_a_run_of_an_earlier_format_opens_whole(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    model = acclimate.load(shutil.copytree(FIXTURES / "run-v3", "run"))
    source, target = shapes(12), shapes(6, shifted=True)[0]
    assert list(model.predict(target)) == [row["label"] for row in rows_of(tmp_path / "run/predictions.csv")]
    assert cli("figures", "run").code == 0
    timm.models.save_for_hf(
        model.module.prefix.model, "tiny-vit", model_args=model.blueprint.arguments, safe_serialization=True
    )
    assert acclimate.adapt(source, target, output="run", resume=True).summary == model.summary
    assert acclimate.adapt(source, target, output="run", overwrite=True, **BRIEF).summary != model.summary
