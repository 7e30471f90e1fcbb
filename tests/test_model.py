"""A model that ships: saving, moving, ONNX, scikit-learn and plain torch."""

import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import BRIEF, CLASSES, in_subprocess, python_block, rows_of, save_image, shapes, write_folders
from PIL import Image
from safetensors.torch import load_file
from sklearn.base import clone

import acclimate
from acclimate import AcclimateError

IMAGES, LABELS = shapes(30, shifted=True, seed=5)
FIXTURE = Path(__file__).parent / "fixtures" / "model-v1"


@pytest.fixture(params=["model", "photo_model"])
def either(request):
    return request.getfixturevalue(request.param)


def test_predictions_are_consistent(either):
    probabilities = either.predict_proba(IMAGES)
    assert either.classes == CLASSES
    assert np.allclose(probabilities.sum(1), 1, atol=1e-5)
    assert list(either.predict(IMAGES)) == [CLASSES[number] for number in probabilities.argmax(1)]
    assert np.allclose(either.predict_proba(IMAGES[7]), probabilities[7], atol=0.02)
    assert either.transform(IMAGES).shape == (30, 128)


def test_saving_keeps_the_predictions_and_never_overwrites_unasked(either, tmp_path):
    either.save(tmp_path)
    assert np.array_equal(acclimate.load(tmp_path).predict_proba(IMAGES), either.predict_proba(IMAGES))
    with pytest.raises(AcclimateError, match="already holds"):
        either.save(tmp_path)


def test_a_moved_model_needs_no_data_backbone_or_network(data, local_backbone, tmp_path):
    backbone = shutil.copytree(local_backbone, tmp_path / "backbone")
    model = acclimate.adapt(data.source, data.target, backbone=backbone, effort="quick")
    model.save(tmp_path / "moved")
    shutil.rmtree(backbone)
    offline = {
        **os.environ,
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(tmp_path / "a"),
        "ACCLIMATE_CACHE": str(tmp_path / "b"),
    }
    result = in_subprocess("predict", tmp_path / "moved", data.target, env=offline)
    assert [row["label"] for row in rows_of(result.stdout)] == list(model.predict(data.target))
    config = (tmp_path / "moved/config.json").read_text()
    assert str(tmp_path) not in config and json.loads(config)["licence"] == "mit"


def test_an_unreachable_hub_says_what_to_do(data, tmp_path):
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    result = in_subprocess("adapt", data.source, data.target, "--backbone", "resnet18", env=offline, cwd=tmp_path)
    assert result.returncode == 1 and "--backbone FOLDER" in result.stderr and "Traceback" not in result.stderr
    assert not (tmp_path / "run").exists()


def test_a_fine_tuned_backbone_is_trained_and_saved(data, local_backbone, tmp_path):
    model = acclimate.adapt(data.source, data.target, **{**BRIEF, "backbone": local_backbone}, fine_tune=True)
    model.save(tmp_path)
    before, after = load_file(local_backbone / "model.safetensors"), model.module.network.encoder.model.state_dict()
    changes = [(after[name].cpu() - before[name]).abs().max() for name in after]
    assert all(0 < change < 0.05 for change in changes)  # every layer moved, and from its pretrained weights
    assert np.array_equal(acclimate.load(tmp_path).predict_proba(IMAGES), model.predict_proba(IMAGES))


def test_whole_number_labels_stay_numbers(tmp_path):
    acclimate.adapt((IMAGES, np.array([10, 2, 1] * 10)), IMAGES, **BRIEF).save(tmp_path)
    model = acclimate.load(tmp_path)
    assert model.classes == [1, 2, 10] and model.predict(IMAGES).dtype.kind == "i"


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURE.parent.glob("model-*")))
def test_a_model_of_an_earlier_format_still_opens(name, tmp_path):
    acclimate.load(FIXTURE.with_name(name)).save(tmp_path)  # and survives being saved in today's format
    model = acclimate.load(tmp_path, precision="float32")
    expected = json.loads((FIXTURE.with_name(name) / "expected.json").read_text())
    assert model.classes == CLASSES
    assert np.allclose(model.predict_proba(FIXTURE / "images"), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 99, "new": 1}, "Upgrade"),
        ({"classes": ["a", "b"]}, "do not fit"),
        ({"architecture": "hf-hub:someone/something"}, "no architecture"),
        ({"format_version": None}, "not the config"),
    ],
)
def test_a_config_that_cannot_be_used_is_refused(run, change, cause):
    path = run / "model/config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(AcclimateError, match=cause):
        acclimate.load(run)


def test_pickles_are_never_opened_as_weights_or_checkpoints(run, data, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    for name in ("model/model.safetensors", "checkpoint.safetensors"):
        (run / name).write_bytes(pickle.dumps(Trap()))
    with pytest.raises(AcclimateError, match="damaged"):
        acclimate.load(run)
    (run / "summary.json").unlink()
    with pytest.raises(AcclimateError, match="damaged"):
        acclimate.adapt(data.source, data.target, output=run, resume=True)
    assert not (tmp_path / "sprung").exists()


def test_the_module_is_plain_torch(either):
    images = (torch.from_numpy(IMAGES).permute(0, 3, 1, 2) / 255).to(either.hardware.device).requires_grad_()
    logits = either.module(images)
    logits[:, 0].sum().backward()
    assert np.allclose(logits.softmax(1).detach().cpu(), either.predict_proba(IMAGES), atol=0.08)
    assert images.grad.any()


def test_the_documented_onnx_example_matches_predict(either, tmp_path, monkeypatch, cli):
    import onnxruntime

    monkeypatch.chdir(tmp_path)
    either.save("saved")
    assert cli("export", "saved", "-o", "model.onnx").code == 0
    exact, code = acclimate.load("saved", precision="float32"), python_block("deploying.md", "onnxruntime")
    assert len([line for line in code.splitlines() if line]) <= 10
    for image, size in zip(IMAGES, [(500, 300), (31, 47), (1200, 1600)], strict=False):
        save_image(tmp_path / "photo.jpg", np.asarray(Image.fromarray(image).resize(size)))
        exec(code, scope := {})
        assert scope["label"] == exact.predict("photo.jpg")[0]
        assert np.allclose(scope["probabilities"], exact.predict_proba("photo.jpg")[0], atol=1e-3)
    batch = onnxruntime.InferenceSession("model.onnx").run(None, {"pixels": IMAGES})[0]
    assert np.allclose(batch, exact.predict_proba(IMAGES), atol=1e-3)
    assert str(Path(acclimate.__file__).parent).encode() not in Path("model.onnx").read_bytes()


def test_the_estimator():
    images, labels = shapes(90)
    renamed = {"bar": "10", "cross": "9", "ring": "é"}
    y, truth = ([renamed[label] for label in each] for each in (labels, LABELS))
    estimator = clone(acclimate.AcclimateClassifier(config={"options": {"warm_steps": 150, "steps": 50, "batch": 32}}))
    assert estimator.fit(images, y, X_target=IMAGES).score(IMAGES, truth) > 0.9
    assert list(estimator.classes_) == ["10", "9", "é"]
    assert list(estimator.classes_[estimator.predict_proba(IMAGES).argmax(1)]) == list(estimator.predict(IMAGES))
    assert estimator.transform(IMAGES).shape == (30, 128)
    assert list(pickle.loads(pickle.dumps(estimator)).predict(IMAGES)) == list(estimator.predict(IMAGES))
    assert not hasattr(clone(estimator), "model_")


def test_a_used_photo_model_can_be_pickled(photo_model):
    expected = photo_model.predict_proba(IMAGES)
    assert np.array_equal(pickle.loads(pickle.dumps(photo_model)).predict_proba(IMAGES), expected)


def test_evaluation_matches_classes_by_name(model, tmp_path):
    rings = IMAGES[LABELS == "ring"]
    assert acclimate.evaluate(model, write_folders(tmp_path / "a", rings, ["ring"] * 10))["accuracy"] == 1
    mixed = write_folders(tmp_path / "b", rings, ["ring"] * 8 + ["ant"] * 2)
    (mixed / "ring/damaged.png").write_bytes(b"")
    result = acclimate.evaluate(model, mixed)
    assert (result["accuracy"], result["mean_class_accuracy"], result["count"]) == (0.8, 0.5, 10)
    assert (result["unknown_classes"], result["unreadable"]) == (["ant"], 1)
    with pytest.raises(AcclimateError, match="matched by name"):
        acclimate.evaluate(model, (rings, ["ant"] * 10))


@pytest.mark.parametrize("method", ["auto", "shot"])
def test_a_saved_model_adapts_without_its_source(trained_run, tmp_path, cli, method, data):
    images, labels = shapes(150, shifted=True, seed=4)
    further = write_folders(tmp_path / "further", 255 - images[..., ::-1], labels)
    (tmp_path / "c.toml").write_text("[options]\nsteps = 200\nbatch = 16")
    result = cli(
        "adapt", trained_run, further, "-o", tmp_path / "next", "--method", method, "--config", tmp_path / "c.toml"
    )
    assert result.code == 0, result.err
    assert acclimate.evaluate(tmp_path / "next", further)["accuracy"] > 0.9
    assert acclimate.load(tmp_path / "next").summary["counts"]["source"] == 0
    assert "needs the source" in cli("adapt", trained_run, further, "-o", tmp_path / "no", "--method", "dann").err
    assert "starts from" in cli("adapt", trained_run, further, "-o", trained_run, "--overwrite").err
