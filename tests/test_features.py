"""What `auto` does on cached features: centring, crops views, and neighbours in a lopsided target."""

import numpy as np
import pytest
import torch
from helpers import BRIEF, rows_of, shapes

import acclimate
from acclimate.data.domains import Sample, Unlabelled, as_images
from acclimate.data.layouts import open_images
from acclimate.methods import registered
from acclimate.methods.curriculum import vote
from acclimate.nets.trunk import middle_of
from acclimate.pipeline.sources import LabelledSource
from acclimate.pipeline.train import TrainingData
from acclimate.runtime.hardware import choose_hardware
from acclimate.settings import Settings
from acclimate.tracks import pretrained, shift, track_for

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
WIDTH = 96  # of the local backbone's features
PROTOTYPES = torch.randn(12, WIDTH, generator=torch.Generator().manual_seed(0))
SHIFT = 1.5 * PROTOTYPES[0] + torch.randn(WIDTH, generator=torch.Generator().manual_seed(5))


def features_of(labels, shift=0.0, seed=0):
    noise = torch.randn(len(labels), WIDTH, generator=torch.Generator().manual_seed(seed))
    return PROTOTYPES[labels] + 0.7 * noise + shift


@pytest.fixture
def arrays_with(local_backbone):
    backbone = track_for(pretrained.describe(str(local_backbone), 0, False, True))

    def make(target, crops=(), device="cpu"):
        labels, hardware = np.arange(360) % 12, choose_hardware(device)
        source, crops = features_of(labels, seed=1).numpy(), [each.numpy() for each in crops]
        return TrainingData(source, labels, target.numpy(), list(range(12)), backbone, hardware, crops=crops)

    return make


def accuracy(method, network, labels):
    return (method.job.infer(network, method.job.target)[0].argmax(1).cpu() == labels).float().mean()


def shift_estimate(target, classes=12):
    source = features_of(torch.arange(360) % classes, seed=1)
    share = shift.share_due_to_shift(shift.shift_size(source, PROTOTYPES[:classes], target))
    return shift.estimated_shift(PROTOTYPES[:classes], target, share)


@pytest.mark.parametrize("classes", [2, 12])
def test_a_shift_is_found_and_a_skewed_mix_of_classes_is_not_taken_for_one(classes):
    every = torch.arange(240) % classes
    assert (shift_estimate(features_of(every, SHIFT), classes) - SHIFT).norm() < 0.15 * SHIFT.norm()
    assert shift_estimate(features_of(every * 0), classes).norm() < 0.15 * PROTOTYPES[0].norm()
    alone = features_of(every[:1], SHIFT)  # one image must not be moved onto the source's mean
    assert shift_estimate(alone, classes).norm() < 0.15 * (alone[0] - PROTOTYPES[:classes].mean(0)).norm()


def test_under_a_large_shift_a_target_of_mostly_one_class_is_not_split():
    labels, skewed = torch.arange(200) % 2, (torch.arange(200) < 10).long()
    centre, source = PROTOTYPES[:2].mean(0), features_of(labels, seed=1)
    across = 2 * PROTOTYPES[5]
    for truth, true_shift in ((skewed, across), (labels, across + 1.5 * (PROTOTYPES[0] - centre))):
        target = features_of(truth, true_shift)
        candidates = [shift.estimated_shift(PROTOTYPES[:2], target, along) for along in shift.ALONG_SHARES]
        chosen = shift.least_splitting(source - centre, labels, target - centre, candidates)
        assert (torch.cdist(target - chosen, PROTOTYPES[:2]).argmin(1) == truth).all()


def test_auto_undoes_a_shift_that_draws_the_target_to_one_class(arrays_with):
    labels = torch.arange(240) % 12
    arrays = arrays_with(features_of(labels, SHIFT))
    plain, auto = (arrays.train(Settings(name, effort="quick"))[0] for name in ("source-only", "auto"))
    assert accuracy(plain, plain.delivered(), labels) < 0.3
    assert accuracy(auto, auto.delivered(), labels) > 0.9
    assert not auto.unadapted.encoder.centre.any() and accuracy(auto, auto.unadapted, labels) < 0.3


def test_only_the_best_effort_delivers_a_head_that_five_teachers_taught(arrays_with):
    labels = torch.arange(240) % 12
    arrays = arrays_with(features_of(labels, SHIFT))
    assert not arrays.new_method(Settings(effort="normal")).students
    auto, _ = arrays.train(Settings(effort="best", options={"warm_steps": 50}))
    teachers, student = [auto.network, *auto.other_teachers], auto.delivered()
    assert len(teachers) == 5 and student not in teachers
    assert all(accuracy(auto, each, labels) > 0.9 for each in (*teachers, student))


def test_auto_keeps_a_target_of_one_class(arrays_with):
    labels = torch.full((120,), 5)
    auto, _ = arrays_with(features_of(labels)).train(Settings(effort="quick"))
    assert auto.adapts and accuracy(auto, auto.delivered(), labels) > 0.98


def test_the_fringe_of_a_dominant_class_does_not_vote_with_the_rare_one():
    angles = torch.cat([torch.linspace(0, 0.3, 176), torch.full((4,), 0.6), torch.linspace(1.9, 2.0, 20)])
    features = torch.stack([angles.cos(), angles.sin()], 1)
    features[:176] *= 1.2
    rare = angles > 1
    logits = 5 * torch.stack([~rare, rare], 1).float()
    assert torch.equal(vote(logits, features, 10).argmax(1).bool(), rare)


def test_the_middle_of_an_image_is_enlarged():
    images = torch.zeros(1, 3, 32, 32)
    images[..., 8:24, 8:16] = 1
    crops = middle_of(images, 0.5)
    assert crops.shape == images.shape
    assert (crops[..., :12] > 0.99).all() and (crops[..., 20:] < 0.01).all()
    assert torch.equal(middle_of(images, 1.0), images)


def test_training_draws_any_view_of_the_right_image_and_labelling_averages_them():
    rows = np.arange(50, dtype=np.float32)[:, None]
    domain = Unlabelled(rows, torch.device("cpu"), torch.Tensor.float, [rows + 100, rows + 200])
    sample = Sample(domain, 200, lambda each: each)
    assert set((sample.augmented[:, 0] - sample.index).tolist()) == {0, 100, 200}
    assert torch.equal(sample.clean[:, 0], sample.index.float())
    assert np.allclose(next(domain.batches(50, averaged=True)), rows + 100)
    assert np.array_equal(next(domain.batches(50)), rows)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_crops_teach_what_the_whole_images_hide(arrays_with, device):
    labels = torch.arange(240) % 12
    whole = features_of(labels) - 0.9 * PROTOTYPES[labels] + 1  # the class is lost in the clutter
    crops = [features_of(labels, 1, seed) for seed in (2, 3)]
    without, given = (arrays_with(whole, each, device).train(Settings(effort="quick"))[0] for each in ((), crops))
    assert (without.pseudo.labels.cpu() == labels).float().mean() < 0.6
    assert (given.pseudo.labels.cpu() == labels).float().mean() > 0.95
    assert accuracy(given, given.delivered(), labels) > accuracy(without, without.delivered(), labels)


def test_a_view_that_misses_the_subject_is_left_out(arrays_with):
    labels = torch.arange(240) % 12
    telling = features_of(labels, 1, seed=2)
    blank = features_of(labels, 1, seed=3) - PROTOTYPES[labels]
    assert [shift.crop_helps(PROTOTYPES, features_of(labels, 1), crop) for crop in (blank, telling)] == [False, True]


def test_only_auto_pays_for_crops_and_its_model_needs_none(local_backbone, monkeypatch, tmp_path):
    monkeypatch.setattr(shift, "LEAST_GAIN", -1)
    monkeypatch.setattr(shift, "CLOSER", 0)
    monkeypatch.setattr(pretrained, "DINO_SMALL_IMAGE_SIZE", 16)
    source, target = shapes(60), shapes(60, shifted=True)[0]
    settings = Settings(backbone=str(local_backbone), effort="best")
    task = LabelledSource(open_images(source, "source")).prepare(open_images(target, "target"), settings)
    arrays = task.arrays_for(settings)
    assert len({each.tobytes() for each in (arrays.target, *arrays.crops)}) == 3
    assert not task.arrays_for(Settings("dann")).crops
    model = acclimate.adapt(source, target, backbone=local_backbone, output=tmp_path, options={"steps": 25})
    assert np.array_equal(acclimate.load(tmp_path).predict_proba(target), model.predict_proba(target))


@pytest.mark.parametrize("name", registered())
def test_every_method_but_the_baseline_gains_under_a_shift(name, arrays_with):
    labels = torch.arange(240) % 12
    arrays = arrays_with(features_of(labels, PROTOTYPES[0]))
    options = {"warm_steps": 100, "steps": 150}
    # At their default weight, the entropy and VAT terms draw this whole target into the class that it leans to.
    gentle = {"target_weight": 0.01, "domain_weight": 0.5} if name in ("vada", "dirt-t", "collab") else {}
    method, _ = arrays.train(Settings(name, options=options | gentle))
    plain, _ = arrays.train(Settings("source-only", options=options))
    gain = accuracy(method, method.delivered(), labels) - accuracy(plain, plain.delivered(), labels)
    assert gain == 0 if name == "source-only" else gain > 0.1


@pytest.mark.parametrize("magnified", ["source", "target", None])
def test_a_domain_is_zoomed_to_the_other_s_scale_and_the_model_keeps_the_zoom(
    magnified, local_backbone, monkeypatch, tmp_path
):
    monkeypatch.setattr(pretrained, "DINO_SMALL_IMAGE_SIZE", 16)
    images = {name: shapes(96, seed=seed)[0] for seed, name in enumerate(("source", "target"))}
    if magnified:
        images[magnified] = middle_of(as_images(torch.tensor(images[magnified])), 0.5).clamp(0, 1).numpy()
    settings = {**BRIEF, "backbone": local_backbone, "effort": "quick"}
    model = acclimate.adapt((images["source"], shapes(96)[1]), images["target"], output=tmp_path, **settings)
    assert model.blueprint.zoom == (0.5 if magnified == "source" else 1)
    assert [row["label"] for row in rows_of(tmp_path / "predictions.csv")] == list(
        acclimate.load(tmp_path).predict(images["target"])
    )
    plain = acclimate.adapt((images["source"], shapes(96)[1]), images["target"], method="source-only", **settings)
    assert plain.blueprint.zoom == 1
