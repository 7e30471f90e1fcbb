"""A sweep over every registered method, and what is particular to `auto`."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from helpers import BRIEF, CLASSES, python_block, same_weights, shapes, small_data

import acclimate
from acclimate.data.domains import Batch, LabelledSample, Sample, Unlabelled
from acclimate.methods import base, method_named, registered
from acclimate.methods.curriculum import admit, evened, vote
from acclimate.methods.shot import centroid_scores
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
    method, _ = small_data().train(settings_for(name))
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
    arrays = small_data(precision=precision, source=(flat, CLASSES * 2), target=flat.repeat(2, 0))
    method, history = arrays.train(replace(settings_for(name), augment=Augmentation.only()))
    assert history and all(tensor.isfinite().all() for tensor in method.state_dict().values())


def test_tripnet_without_a_confident_image_is_finite():
    _, history = small_data().train(settings_for("tripnet", threshold=1.1))
    assert history[-1]["losses"]["target"] == 0


def test_shot_leaves_the_head_alone():
    method, _ = small_data().train(settings_for("shot"))
    assert same_weights(method.network.head, method.unadapted.head)
    assert not same_weights(method.network.encoder, method.unadapted.encoder)


def test_shot_relabels_by_the_nearest_centroid():
    features = torch.tensor([[1.0, 0]] * 4 + [[0, 1.0]] * 4)
    logits = torch.tensor([[5.0, 0, 0]] * 3 + [[0, 5.0, 0]] * 5)
    assert centroid_scores(logits, features).argmax(1).tolist() == [0] * 4 + [1] * 4


def test_training_sees_a_target_without_labels_or_paths():
    target = small_data().new_method(Settings()).job.target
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


def test_more_effort_goes_to_teachers_and_students_and_leaves_the_curriculum_as_it_is():
    plans = [small_data().new_method(Settings(effort=each)).stages() for each in ("quick", "normal", "best")]
    quick, normal, best = ([stage.steps for stage in plan] for plan in plans)
    assert (len(quick), len(normal), len(best)) == (2, 3, 12)
    assert quick == normal[:2] and best[:-1] == 4 * quick + normal


def test_teachers_learn_apart_and_outvote_one_that_has_lost_a_class():
    arrays, settings = small_data(), settings_for("auto", student_steps=1, teachers=3)
    fresh, (method, history) = arrays.new_method(settings), arrays.train(settings)
    alone, _ = arrays.train(settings_for("auto", student_steps=1))
    teachers = [method.network, *method.other_teachers]
    assert len({row["stage"] for row in history}) == 7
    assert same_weights(teachers[0], alone.network)
    assert not any(same_weights(*pair) for pair in combinations([*teachers, *fresh.other_teachers], 2))
    method._fixed_votes.clear()
    with torch.no_grad():
        teachers[0].head.bias[1] = teachers[1].head.bias[1] = teachers[2].head.bias[2] = 1000
    method.stages()[-1].before_round(0)
    assert (method.pseudo.labels == 1).all()


def test_a_student_follows_its_teacher_and_then_itself():
    method, _ = small_data().train(settings_for("auto", student_steps=1))
    method._fixed_votes.clear()
    with torch.no_grad():
        method.network.head.bias[1] = method.students[0].head.bias[2] = 1000
    for progress, expected in ((0.4, 1), (0.5, 2)):
        method.stages()[2].before_round(progress)
        assert (method.pseudo.labels == expected).all()
    assert moved_by(method.stages()[2].phases[0].losses(batch_for(method))["target"], method.students[0].encoder)


def test_the_delivered_student_is_saved_whole_and_can_be_adapted_again(data, tmp_path):
    options = {"warm_steps": 100, "steps": 40, "student_steps": 60, "batch": 16}
    model = acclimate.adapt(data.source, data.target, output=tmp_path, options=options, verbose=False)
    assert model.summary["backbone"] == "compact-wide"
    assert same_weights(model, acclimate.load(tmp_path))
    assert acclimate.evaluate(tmp_path, data.target)["accuracy"] > 0.9
    again = acclimate.adapt(model, data.target, options={"steps": 2}, verbose=False)
    assert again.summary["backbone"] == "compact-wide"


def test_evening_brings_the_classes_shares_together():
    logits = torch.randn(500, 3, generator=torch.Generator().manual_seed(0)) * 3 + torch.tensor([3.0, 0, 0])
    shares = [evened(logits, strength).softmax(1).mean(0)[0] for strength in (0, 0.5, 1)]
    assert shares[0] > 0.55 and shares[0] > shares[1] > shares[2] == pytest.approx(1 / 3, abs=0.02)


def test_tripnet_by_rounds_trains_on_the_pool_s_admitted_labels_alone():
    method, _ = small_data().train(settings_for("tripnet", labelling="rounds", first_share=0.4, last_share=0.4))
    batch = batch_for(method)
    labels, confident = method.pseudo_labels(batch.target, torch.zeros(12, 3))
    assert method.pseudo.admitted.sum() == 12 and torch.equal(confident, method.pseudo.admitted[batch.target.index])
    assert torch.equal(labels, method.pseudo.labels[batch.target.index])


def test_collab_s_head_start_mutes_the_specialist_and_softens_the_target_terms():
    method, _ = small_data().train(settings_for("collab", head_start=0.5))
    batch, terms = batch_for(method), []
    _ = batch.source.augmented, batch.target.augmented
    for progress in (0.4, 0.5):
        torch.manual_seed(0)
        batch.progress.fill_(progress)
        terms.append({name: loss.item() for name, loss in method.losses(batch).items()})
    early, late = terms
    assert early.pop("mutual") == 0 < late["mutual"]
    for name in early:
        assert early[name] == pytest.approx(late[name] / (10 if name in ("entropy", "target_vat") else 1), rel=1e-4)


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
