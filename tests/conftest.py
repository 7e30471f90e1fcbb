import json
import os
import shutil
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import shapes, write_folders
from hypothesis import settings
from safetensors.torch import save_file

import acclimate
from acclimate.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    if "ACCLIMATE_DATA" not in os.environ:
        for item in (item for item in items if item.get_closest_marker("long")):
            item.add_marker(pytest.mark.skip(reason="part of the long run, for which ACCLIMATE_DATA is set"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACCLIMATE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCLIMATE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def warned(recwarn):
    """Returns the text of Acclimate's warnings since it was last called."""

    def text():
        messages = [str(each.message) for each in recwarn if each.category is acclimate.AcclimateWarning]
        recwarn.clear()
        return "\n".join(messages)

    warnings.simplefilter("always", acclimate.AcclimateWarning)
    return text


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process, which saves importing torch each time."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["acclimate", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stopped.value.code or 0, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    (root / "brief.toml").write_text('backbone = "compact"\n[options]\nwarm_steps = 6\nsteps = 4\nbatch = 16\n')
    return SimpleNamespace(
        source=write_folders(root / "source", *shapes(120)),
        target=write_folders(root / "target", *shapes(120, shifted=True)),
        brief=root / "brief.toml",
    )


@pytest.fixture(scope="session")
def trained_run(data, tmp_path_factory):
    run = tmp_path_factory.mktemp("trained") / "run"
    options = {"warm_steps": 150, "steps": 100, "batch": 32}
    acclimate.adapt(data.source, data.target, output=run, options=options, monitor=data.target, verbose=False)
    return run


@pytest.fixture
def run(trained_run, tmp_path):
    """A copy of the trained run, which a test may change."""
    return shutil.copytree(trained_run, tmp_path / "run")


@pytest.fixture(scope="session")
def model(trained_run):
    return acclimate.load(trained_run)


@pytest.fixture(scope="session")
def local_backbone(tmp_path_factory):
    """A tiny vision transformer with random weights, laid out as on the hub."""
    import timm

    folder = tmp_path_factory.mktemp("tiny-vit")
    arguments = {"depth": 1, "embed_dim": 48, "patch_size": 8, "img_size": 32}
    torch.manual_seed(0)
    save_file(timm.create_model("vit_tiny_patch16_224", **arguments).state_dict(), folder / "model.safetensors")
    facts = {"input_size": [3, 32, 32], "fixed_input_size": True, "mean": [0.5] * 3, "std": [0.25] * 3}
    facts |= {"license": "mit", "classifier": "head", "num_classes": 1000}
    config = {"architecture": "vit_tiny_patch16_224", "model_args": arguments, "pretrained_cfg": facts}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="session")
def photo_model(data, local_backbone):
    return acclimate.adapt(data.source, data.target, backbone=str(local_backbone), effort="quick", verbose=False)


@pytest.fixture(scope="session")
def real_data():
    if "ACCLIMATE_DATA" not in os.environ:
        pytest.skip("ACCLIMATE_DATA does not name a folder of real data sets")
    return Path(os.environ["ACCLIMATE_DATA"])
