"""What Acclimate assumes of timm, of the hub and of the hardware."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import pytest
import timm
import torch
from helpers import BRIEF
from huggingface_hub.errors import GatedRepoError
from safetensors.torch import load_file, save_file

import acclimate
from acclimate import AcclimateError
from acclimate.data.domains import Unlabelled
from acclimate.runtime.hardware import choose_hardware
from acclimate.tracks import pretrained


@pytest.mark.parametrize("rename", [lambda key: f"module.x.{key}", lambda key: key.replace("norm2", "other")])
def test_a_checkpoint_whose_keys_do_not_match_is_refused(local_backbone, data, tmp_path, rename):
    weights = shutil.copytree(local_backbone, tmp_path / "backbone") / "model.safetensors"
    save_file({rename(key): value.clone() for key, value in load_file(weights).items()}, weights)
    with pytest.raises(AcclimateError, match="do not fit"):
        acclimate.adapt(data.source, data.target, backbone=weights.parent)


@pytest.mark.parametrize(
    "name", ["vit_wee_patch16_reg1_gap_256", "eva02_tiny_patch14_224", "vit_base_patch16_siglip_224", "resnet18"]
)
def test_features_come_from_the_model_s_own_pooling_and_norm(name):
    blueprint = pretrained.describe(name, 112, False, True)
    smaller = {"depth": 1} if "patch" in name else {}
    trunk = pretrained.empty_trunk(replace(blueprint, arguments=blueprint.arguments | smaller)).eval()
    images = torch.rand(2, 3, 112, 112)
    own = trunk.model((images - trunk.mean) / trunk.std)
    assert torch.cosine_similarity(trunk(images), own).min() > 0.9999


def test_the_same_weights_in_another_architecture_get_their_own_features(local_backbone, data, tmp_path):
    config = shutil.copytree(local_backbone, tmp_path / "backbone") / "config.json"
    content = json.loads(config.read_text())
    content["model_args"]["num_heads"] = 1
    config.write_text(json.dumps(content))
    first, second = (
        acclimate.adapt(data.source, data.target, **{**BRIEF, "backbone": each})
        for each in (local_backbone, config.parent)
    )
    assert not torch.equal(first.profile.centre, second.profile.centre)


def test_a_name_on_the_hub(data, real_data, tmp_path):
    model = acclimate.adapt(
        data.source, data.target, **{**BRIEF, "backbone": "hf-hub:timm/resnet18.a1_in1k"}, image_size=32
    )
    model.save(tmp_path)
    assert acclimate.load(tmp_path).blueprint.architecture == "resnet18"


@pytest.mark.parametrize(
    ("error", "cause"),
    [(GatedRepoError("no", response=Mock(headers={})), "gated"), (ImportError("cannot import x"), "cannot import x")],
)
def test_not_every_failure_is_the_connection(monkeypatch, error, cause):
    monkeypatch.setattr(timm, "create_model", Mock(side_effect=error))
    with pytest.raises(AcclimateError, match=cause) as refusal:
        pretrained.pretrained_trunk(pretrained.describe("resnet18", 0, False, True))
    assert "connection" not in str(refusal.value)


@pytest.mark.skipif(torch.cuda.is_available() or torch.backends.mps.is_available(), reason="the GPU works")
def test_a_gpu_that_is_counted_but_unusable(monkeypatch, warned):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert choose_hardware().device.type == "cpu" and "GPU cannot be used" in warned()
    with pytest.raises(AcclimateError, match="cannot be used"):
        choose_hardware("cuda")


def test_rows_are_drawn_evenly_with_a_32_bit_generator(monkeypatch):
    randint = torch.randint
    monkeypatch.setattr(torch, "randint", lambda *arguments, **options: randint(*arguments, **options) % 2**32)
    torch.manual_seed(0)
    assert (
        Unlabelled(torch.zeros(4, 1).numpy(), torch.device("cpu"), torch.Tensor.float).draw(4000).bincount().min() > 900
    )


def test_torch_s_newer_precision_settings_do_no_harm(trained_run, data):
    code = "import sys, torch, acclimate; torch.backends.cudnn.conv.fp32_precision = 'ieee'\n"
    code += "print(len(acclimate.load(sys.argv[1]).predict(sys.argv[2])))"
    assert subprocess.check_output([sys.executable, "-c", code, trained_run, data.target]) == b"120\n"
