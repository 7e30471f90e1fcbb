"""A sweep over every registered method, and what is particular to `auto`."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import BRIEF, CLASSES, python_block, same_weights, shapes, small_problem

import acclimate
from acclimate.data.domains import Batch, LabelledSample, Sample, Unlabelled
from acclimate.methods import base, method_named, registered
from acclimate.methods.curriculum import admit, vote
from acclimate.methods.shot import centroid_labels
from acclimate.settings import Augmentation, Settings
from acclimate.training.muon import orthogonalised

ADAPTING = [name for name in registered() if name != "source-only"]
SUPERVISED = {"source", "discriminator", "heads"}


def settings_for(name, **options):
    eager = {"threshold": 0.0, "source_vat_weight": 1.0}
    known = {key: value for key, value in eager.items() if hasattr(method_named(name).defaults, key)}
    return Settings(method=name, options={"warm_steps": 3, "steps": 4, "batch": 8, **known, **options})


def batch_for(method):
    job = method.job
    return Batch(LabelledSample(job.source, 12, job.augment), Sample(job.target, 12, job.augment), torch.tensor(0.5))


def moved_by(loss, module):
    parameters = [each for each in module.parameters() if each.requires_grad]
    gradients = torch.autograd.grad(loss, parameters, retain_graph=True, allow_unused=True)
    return any(gradient is not None and gradient.abs().max() > 0 for gradient in gradients)


@pytest.mark.parametrize("name", ADAPTING)
def test_each_adaptation_term_moves_an_encoder(name):
    method, _ = small_problem().train(settings_for(name))
    batch, checked = batch_for(method), []
    for phase in (phase for stage in method.stages()[1:] for phase in stage.phases):
        for term, loss in phase.losses(batch).items():
            if term not in SUPERVISED:
                specialist = term.startswith("specialist") or term in ("clustering", "orthogonality")
                assert moved_by(loss, (method.specialist if specialist else method.network).encoder), term
                if name == "collab":
                    assert not moved_by(loss, method.network if specialist else method.specialist), term
                checked.append(term)
    assert checked


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", registered())
def test_identical_images_stay_finite(name, precision):
    flat = np.full((6, 32, 32, 3), 7, np.uint8)
    problem = small_problem(precision=precision, source=(flat, CLASSES * 2), target=flat.repeat(2, 0))
    method, history = problem.train(replace(settings_for(name), augment=Augmentation.only()))
    assert history and all(tensor.isfinite().all() for tensor in method.state_dict().values())


@pytest.mark.parametrize("name", registered())
def test_every_method_learns_on_cached_features(name, local_backbone):
    # Classes of one colour each, which even the random backbone of these tests tells apart.
    (source, labels), (target, _) = shapes(60), shapes(60, seed=1)
    colours = 120 * np.eye(3, dtype=np.uint8)[np.arange(60) % 3, None, None]
    source, target = source // 2 + colours, target // 4 + colours + 30
    options = {"warm_steps": 100, "steps": 40}
    model = acclimate.adapt((source, labels), target, method=name, backbone=local_backbone, options=options)
    assert (model.predict(target) == labels).mean() > 0.9


def test_tripnet_without_a_confident_image_is_finite():
    _, history = small_problem().train(settings_for("tripnet", threshold=1.1))
    assert history[-1]["losses"]["target"] == 0


def test_shot_leaves_the_head_alone():
    method, _ = small_problem().train(settings_for("shot"))
    assert same_weights(method.network.head, method.unadapted.head)
    assert not same_weights(method.network.encoder, method.unadapted.encoder)


def test_shot_relabels_by_the_nearest_centroid():
    features = torch.tensor([[1.0, 0]] * 4 + [[0, 1.0]] * 4)
    logits = torch.tensor([[5.0, 0, 0]] * 3 + [[0, 5.0, 0]] * 5)
    assert centroid_labels(logits, features).tolist() == [0] * 4 + [1] * 4


def test_training_sees_a_target_without_labels_or_paths():
    target = small_problem().new_method(Settings()).job.target
    assert type(target) is Unlabelled
    assert not any(hasattr(target, name) for name in ("labels", "names", "paths"))


def test_admission_favours_confidence_without_starving_a_class_or_equalising():
    labels = torch.tensor([0] * 80 + [1] * 20)
    confidence = torch.cat([torch.linspace(0.99, 0.8, 80), torch.linspace(0.7, 0.5, 20)])
    counts = {
        by_class: labels[admit(confidence, labels, 0.6, by_class)].bincount(minlength=2) for by_class in (0, 0.5, 1)
    }
    assert counts[0].tolist() == [60, 0] and counts[1].tolist() == [48, 12]
    assert 0 < counts[0.5][1] < 12
    assert admit(confidence, labels, 0.6, 0.5)[[0, 79, 80, 99]].tolist() == [True, False, True, False]


def test_the_unadapted_vote_undoes_a_weak_takeover():
    features, logits = torch.randn(48, 4), torch.tensor([[0.0, 0.5]] * 48)
    unadapted = torch.tensor([[3.0, 0.0]] * 48)
    assert vote(logits, features, 3, unadapted, anchor=0.0).argmax(1).all()
    assert not vote(logits, features, 3, unadapted, anchor=0.5).argmax(1).any()


def test_auto_does_not_invent_classes_that_the_target_lacks():
    images, labels = shapes(180, shifted=True)
    target = images[labels == "ring"]
    model = acclimate.adapt(shapes(90), target, options={"warm_steps": 150, "steps": 100, "batch": 32}, verbose=False)
    assert model.summary["class_shares"]["ring"] > 0.95


def test_without_a_shift_auto_delivers_the_source_only_model():
    source, target = shapes(150), shapes(90, seed=1)[0]
    auto, plain = (acclimate.adapt(source, target, method=name, **BRIEF) for name in ("auto", "source-only"))
    assert same_weights(auto, plain)
    assert not auto.summary["adapted"] and "nothing to adapt" in auto.summary["remark"]


def test_muon_evens_out_singular_values():
    torch.manual_seed(0)
    matrix = torch.randn(16, 72) * torch.logspace(0, -1, 16)[:, None]
    values = torch.linalg.svdvals(orthogonalised(matrix))
    assert values.min() > 0.6 and values.max() < 1.3


def test_the_documented_method_and_encoder_run(data, monkeypatch, tmp_path):
    monkeypatch.setattr(base, "_METHODS", dict(base._METHODS))
    monkeypatch.chdir(tmp_path)
    for name, folder in (("labelled", data.source), ("unlabelled", data.target)):
        (tmp_path / name).symlink_to(folder)
    adapt = acclimate.adapt
    monkeypatch.setattr(acclimate, "adapt", lambda *given, **more: adapt(*given, **{**BRIEF, **more}), raising=False)
    method_code, scope = python_block("extending.md", "@register"), {}
    assert len(method_code.splitlines()) < 50
    exec(method_code, scope)
    assert scope["model"].summary["method"] == "mean-matching"
    exec(python_block("extending.md", "encoder="), scope)
    assert same_weights(scope["model"], scope["reloaded"])
    with pytest.raises(acclimate.AcclimateError, match="encoder of its own"):
        acclimate.load("my-model")
