"""The guard against harm, the estimate, unfamiliar images, drift, and the labelling loop."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import BRIEF, rows_of, same_weights, shapes, small_data, write_folders, write_rows

import acclimate
from acclimate import AcclimateError
from acclimate.assess.assessment import assess, temperature_for
from acclimate.assess.estimate import FITS, estimate_accuracy, measured_accuracy
from acclimate.assess.evidence import Evidence
from acclimate.assess.verdict import verdict_on
from acclimate.settings import Settings

GOOD = Evidence(1, 1, 1, 1, 1, 1, 1, count=1000, crowding=0)
NOISE = np.random.default_rng(0).integers(256, size=(30, 32, 32, 3), dtype=np.uint8)


def test_a_collapsed_network_is_not_delivered_however_confident():
    arrays = small_data(source=shapes(300), target=shapes(90, shifted=True)[0])
    method, _ = arrays.train(Settings(options={"warm_steps": 100, "steps": 2, "batch": 32}))
    assert assess(method).network is method.network
    method.network.head.bias.data[0] = 1000
    assessment = assess(method)
    assert assessment.network is method.unadapted and "undone" in assessment.remark


def test_labels_that_mean_nothing_are_not_called_reliable():
    images, labels = shapes(450)
    source = images, np.random.default_rng(0).permutation(labels)
    options = {"warm_steps": 100, "steps": 100, "batch": 16}
    model = acclimate.adapt(source, shapes(90, shifted=True)[0], **{**BRIEF, "options": options})
    assert model.summary["verdict"] == "unreliable"


@pytest.mark.parametrize("kind", FITS)
@pytest.mark.parametrize("signal", ["agreement", "class_agreement", "support", "decisiveness", "held_out_accuracy"])
def test_weaker_evidence_lowers_the_estimate_and_widens_the_range(kind, signal):
    good, weak = (estimate_accuracy(each, kind[0], FITS[kind]) for each in (GOOD, replace(GOOD, **{signal: 0.4})))
    assert weak.accuracy < good.accuracy and weak.high - weak.low > good.high - good.low
    assert verdict_on(weak) != "reliable"


@pytest.mark.parametrize("kind", FITS)
def test_a_tenth_of_the_target_without_support_is_not_reliable(kind):
    assert verdict_on(estimate_accuracy(GOOD, kind[0], FITS[kind])) == "reliable"
    assert estimate_accuracy(replace(GOOD, support=0.9), kind[0], FITS[kind]).low <= 0.8


def test_a_target_that_all_went_to_one_class_is_not_called_reliable():
    images, labels = shapes(180, shifted=True)
    arrays = small_data(source=shapes(90), target=images[labels == "ring"])
    method, _ = arrays.train(Settings("source-only", options={"warm_steps": 1, "steps": 1, "batch": 8}))
    method.network.head.bias.data[0] = 1000
    evidence = assess(method).evidence
    assert evidence.crowding == pytest.approx(2 / 3)
    assert estimate_accuracy(replace(GOOD, crowding=evidence.crowding), True, FITS[True, True]).low < 0.34
    assert verdict_on(estimate_accuracy(replace(GOOD, crowding=0.3), True, FITS[True, True])) == "reliable"


def test_a_source_that_is_mostly_one_class_has_no_familiarity_and_a_wider_range(local_backbone):
    images, labels = shapes(60)
    model = acclimate.adapt(
        (images, np.where(labels == "ring", "ring", "line")),
        NOISE,
        backbone=local_backbone,
        effort="quick",
        verbose=False,
    )
    assert model.summary["evidence"]["familiarity"] is None
    usual, short = (estimate_accuracy(replace(GOOD, familiarity=each), True, FITS[True, True]) for each in (1, None))
    assert short.low < usual.low and short.accuracy == usual.accuracy


def test_a_small_target_widens_both_sides_of_the_range():
    many, few = (
        estimate_accuracy(replace(GOOD, decisiveness=0.7, count=n), True, FITS[True, True]) for n in (2000, 50)
    )
    assert few.low < many.low < many.accuracy == few.accuracy < many.high < few.high


def test_a_method_that_skips_the_warm_up_cannot_vouch_for_itself():
    arrays = small_data(source=shapes(90), target=NOISE.repeat(4, 0))
    method, _ = arrays.train(Settings("vada", options={"warm_steps": 0, "steps": 2, "batch": 8}))
    method.delivered().head.bias.data[0] = 1000
    method.delivered().head.weight.data.zero_()
    assessment = assess(method)
    assert assessment.evidence.decisiveness == assessment.evidence.agreement == 1
    assert assessment.estimate.low <= assessment.evidence.probe_agreement


def test_wilson_s_interval():
    assert vars(measured_accuracy(40, 50)) == pytest.approx({"accuracy": 0.8, "low": 0.6696, "high": 0.8876}, abs=1e-4)


def test_confidence_is_calibrated_to_the_estimate(trained_run, model):
    logits = torch.randn(500, 5, generator=torch.Generator().manual_seed(0)) * 6
    assert (logits / temperature_for(logits, 0.6)).softmax(1).amax(1).mean() == pytest.approx(0.6, abs=1e-3)
    confidences = [float(row["confidence"]) for row in rows_of(trained_run / "predictions.csv")]
    assert np.mean(confidences) == pytest.approx(model.summary["estimate"]["accuracy"], abs=0.01)


def test_strangers_are_marked_and_drift_is_announced(trained_run, cli, tmp_path):
    usual, labels = shapes(60, shifted=True, seed=3)
    folders = {"usual": usual, "one class": usual[labels == "ring"], "noise": NOISE, "source": shapes(30, seed=3)[0]}
    results = {
        name: cli("predict", trained_run, write_folders(tmp_path / name, images, [""] * len(images)))
        for name, images in folders.items()
    }
    assert [name for name, result in results.items() if "drifted" in result.err] == ["noise", "source"]
    marked = {name: np.mean([row["unfamiliar"] == "1" for row in rows_of(each.out)]) for name, each in results.items()}
    assert marked["usual"] < 0.1 and marked["noise"] > 0.9


def answered(run, kind, answer=lambda row: row["path"].split("/")[-2], count=999):
    rows = rows_of(run / "review.csv")
    for row in [row for row in rows if row["kind"] == kind][:count]:
        row["label"] = answer(row)
    return rows


def test_review_lists_different_images_of_both_kinds(trained_run):
    rows = rows_of(trained_run / "review.csv")
    assert [row["kind"] for row in rows] == ["chosen"] * 70 + ["random"] * 50
    assert len({row["path"] for row in rows}) == 120 and not any(row["label"] for row in rows)


def test_random_rows_measure_and_never_train(trained_run, data, tmp_path):
    plain = acclimate.adapt(data.source, data.target, **BRIEF)
    rows = answered(trained_run, "random", count=30)
    model = acclimate.adapt(data.source, data.target, labels=write_rows(tmp_path / "a.csv", rows), **BRIEF)
    assert same_weights(plain, model)
    paths, truth = zip(*((row["path"], row["label"]) for row in rows if row["label"]), strict=True)
    assert model.summary["measured"]["count"] == 30 and model.summary["estimate_from"] == "labels"
    assert model.summary["estimate"]["accuracy"] == (model.predict(list(paths)) == truth).mean()


def test_chosen_rows_train(trained_run, data, tmp_path):
    swapped = {"bar": "ring", "ring": "bar", "cross": "cross"}
    labels = write_rows(
        tmp_path / "a.csv", answered(trained_run, "chosen", lambda row: swapped[row["path"].split("/")[-2]])
    )
    options = {"warm_steps": 300, "steps": 50, "batch": 32}
    model = acclimate.adapt(data.source, data.target, labels=labels, **{**BRIEF, "options": options})
    assert (model.predict(data.target / "ring") == "bar").mean() > 0.8


def test_a_spreadsheet_s_copy_gives_the_same_result(trained_run, data, tmp_path):
    rows = answered(trained_run, "chosen", count=9)
    saved = [
        {
            "Kind": row["kind"].title(),
            "Path": "\\".join(row["path"].split("/")[-2:]),
            "LABEL": f" {row['label'].upper()}",
        }
        for row in reversed(rows)
    ]
    messy = write_rows(tmp_path / "messy.csv", saved, delimiter=";")
    messy.write_text("\ufeffChecked on Monday;;\n;;\n" + messy.read_text("utf-8-sig"), "utf-8")
    first, second = (
        acclimate.adapt(data.source, data.target, labels=path, **BRIEF)
        for path in (write_rows(tmp_path / "clean.csv", rows), messy)
    )
    assert first.summary["counts"]["reviewed"] == 9 and same_weights(first, second)


def test_answers_carry_over_and_are_never_lost(run, data):
    write_rows(run / "review.csv", answered(run, "chosen", lambda _: "other", count=3))
    filled = (run / "review.csv").read_bytes()
    acclimate.adapt(data.source, data.target, labels=run / "review.csv", output=run, overwrite=True, **BRIEF)
    assert (run / "review-1.csv").read_bytes() == filled
    assert [row["label"] for row in rows_of(run / "review.csv") if row["label"]] == ["other"] * 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label\nbar/0.png,barr", "line 2: 'barr' is not one of"),
        ("path,label\nbar/999.png,bar", "not in the target"),
        ("path,label\nbar/0.png,bar\nbar/0.png,ring", "line 3"),
        ("path,label\nbar/0.png,", "no labels yet"),
        ("hello", "needs a path column"),
    ],
)
def test_a_slip_in_the_labels_is_named(data, tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(AcclimateError, match=cause):
        acclimate.adapt(data.source, data.target, labels=tmp_path / "a.csv", **BRIEF)


def test_every_typo_is_reported_at_once_with_a_suggestion(data):
    with pytest.raises(AcclimateError, match=r"(?s)'barr'.*mean 'bar'.*'rnig'.*mean 'ring'.*999"):
        answers = {"bar/0.png": "barr", "ring/2.png": "rnig", "999.png": "bar"}
        acclimate.adapt(data.source, data.target, labels=answers, **BRIEF)


def test_answers_follow_an_image_s_content_and_not_its_name(trained_run, data, tmp_path):
    frame = pd.DataFrame(answered(trained_run, "chosen", count=9))
    expected = acclimate.adapt(data.source, data.target, labels=frame, **BRIEF)
    images = shapes(120, shifted=True)[0]
    renamed = write_folders(tmp_path / "renamed", images[::-1], [""] * 120)
    for labels in (frame, frame.set_index("path").label):  # by fingerprint, and by the files that the paths name
        assert same_weights(expected, acclimate.adapt(data.source, renamed, labels=labels, **BRIEF))
    other = write_folders(tmp_path / data.target.name, *shapes(120, shifted=True, seed=7))
    gone = frame[["path", "label"]].replace(str(data.target), "/gone/site-a", regex=True)
    for labels in (frame, frame[["path", "label"]], gone):
        with pytest.raises(AcclimateError, match="name"):
            acclimate.adapt(data.source, other, labels=labels, **BRIEF)
    moved = shutil.copytree(data.target, tmp_path / "moved/site-a")
    assert same_weights(expected, acclimate.adapt(data.source, moved, labels=gone, **BRIEF))


@pytest.mark.parametrize("kind", ["chosen", "random"])
def test_resuming_a_finished_run_does_not_ignore_new_answers(run, data, kind):
    with pytest.raises(AcclimateError, match="answers"):
        acclimate.adapt(data.source, data.target, output=run, resume=True, labels=pd.DataFrame(answered(run, kind)))


@pytest.mark.parametrize("method", ["auto", "shot"])
def test_a_saved_model_learns_from_answers(trained_run, data, method):
    swapped = {"bar": "ring", "ring": "bar", "cross": "cross"}
    frame = pd.DataFrame(answered(trained_run, "chosen", lambda row: swapped[row["path"].split("/")[-2]]))
    settings = {"method": method, "options": {"steps": 60, "batch": 16}, "verbose": False}
    plain, taught = (acclimate.adapt(trained_run, data.target, labels=each, **settings) for each in (None, frame))
    as_bar = [each.predict_proba(data.target / "ring")[:, 0].mean() for each in (plain, taught)]
    assert as_bar[1] > as_bar[0] + 0.1
