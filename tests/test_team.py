"""Two CPU processes under torchrun."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import rows_of, same_weights, shapes, write_folders

import acclimate
from acclimate import losses
from acclimate.methods import registered

TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]


def on_two(*arguments):
    done = subprocess.run([*TORCHRUN, *map(str, arguments)], capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def members(data, local_backbone, tmp_path_factory):
    """What each process saw in team_member.py."""
    folder = tmp_path_factory.mktemp("team")
    many = write_folders(folder / "many", *shapes(600, shifted=True, seed=8))
    on_two(Path(__file__).with_name("team_member.py"), data.source, many, local_backbone, folder)
    return [torch.load(folder / f"{rank}.pt", weights_only=False) for rank in (0, 1)]


def test_every_method_trains_in_step(members):
    first, second = (each["weights"] for each in members)
    assert first.keys() == {*registered(), "students"}
    for name in first:
        assert all(torch.equal(first[name][key], second[name][key]) for key in first[name]), name


@pytest.mark.parametrize("work", ["decoded", "encoded", "labelled"])
def test_work_is_split_and_none_is_done_twice(members, work):
    counts = [each[work] for each in members]
    assert sum(counts) == 600 and min(counts) > 200


def test_split_work_gives_what_one_process_gets(members):
    for each in members:
        assert np.array_equal(each["pixels"], members[0]["pixels_alone"])
        assert np.allclose(each["features"], members[0]["features_alone"], atol=0.05)


def test_a_loss_on_class_centres_has_the_gradient_of_the_whole_batch(members):
    features = members[0]["batch"].requires_grad_()
    losses.separability(features, torch.arange(8) % 3, torch.ones(8, dtype=torch.bool), 3).backward()
    assert torch.allclose(torch.cat([each["gradient"] for each in members]) / 2, features.grad, atol=1e-5)


def test_predict_writes_what_one_process_does(trained_run, tmp_path, cli):
    images = write_folders(tmp_path / "images", *shapes(700, shifted=True))
    (images / "ring/broken.png").write_bytes(b"no image")
    done, alone = on_two("-m", "acclimate", "predict", trained_run, images), cli("predict", trained_run, images)
    assert [row[:2] for row in map(list, map(dict.values, rows_of(done.stdout)))] == [
        [row["path"], row["label"]] for row in rows_of(alone.out)
    ]
    assert done.stderr.count("broken.png") == 1


def test_a_killed_job_resumes_and_matches_one_process(data, trained_run, tmp_path):
    config, run = tmp_path / "config.toml", tmp_path / "run"
    config.write_text("[options]\nwarm_steps = 150\nsteps = 100\nbatch = 32\n")
    hasty = tmp_path / "hasty.py"
    hasty.write_text(
        "import os, pathlib, acclimate.training.loop as loop, acclimate.cli as cli\n"
        "pathlib.Path(__file__).with_name(os.environ['RANK']).write_text(str(os.getpid()))\n"
        "loop.SECONDS_BETWEEN_CHECKPOINTS = 0\ncli.main()\n"
    )
    arguments = ["adapt", data.source, data.target, "--device", "cpu", "--config", config, "-o"]
    with subprocess.Popen([*TORCHRUN, *map(str, [hasty, *arguments, run])], stderr=subprocess.DEVNULL) as job:
        while not (run / "checkpoint.safetensors").exists() and job.poll() is None:
            time.sleep(0.01)
        os.kill(int((tmp_path / "1").read_text()), signal.SIGKILL)
    assert job.returncode and not (run / "summary.json").exists()
    assert "Resuming" in on_two("-m", "acclimate", *arguments, run, "--resume").stderr
    on_two("-m", "acclimate", *arguments, tmp_path / "unbroken")
    assert same_weights(run, tmp_path / "unbroken")
    together, alone = (acclimate.evaluate(each, data.target)["accuracy"] for each in (run, trained_run))
    assert together >= alone - 0.01
