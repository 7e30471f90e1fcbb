"""The three commands on real data. They run when ACCLIMATE_DATA names a folder of it."""

import json

import pytest
from helpers import rows_of

import acclimate
from acclimate.data.layouts import open_images
from acclimate.data.survey import Survey
from acclimate.settings import Settings
from acclimate.tracks.choice import SMALL_DINO, choose_blueprint


@pytest.mark.parametrize("name", ["mnist", "usps", "svhn", "synsigns", "gtsrb", "cifar10", "leaves/lab"])
def test_each_set_gets_its_track_and_keeps_its_augmentation(real_data, name):
    blueprint = choose_blueprint(Survey(open_images(real_data / name, "source")), None, Settings(effort="quick"))
    assert blueprint.backbone == (SMALL_DINO if name in ("cifar10", "leaves/lab") else "compact")
    assert blueprint.erasing == []


@pytest.mark.parametrize(
    ("source", "target", "predicted", "count", "floor"),
    [
        ("svhn", "mnist", "mnist/test.parquet", 10_000, 0.975),
        ("office31/dslr", "office31/webcam", "office31/webcam", 795, 0.97),
    ],
)
def test_adapt_predict_and_evaluate(real_data, cli, tmp_path, source, target, predicted, count, floor):
    assert cli("adapt", real_data / source, real_data / target, "-o", tmp_path, "--effort", "quick").code == 0
    prediction = cli("predict", tmp_path, real_data / predicted)
    assert len(rows_of(prediction.out)) == count and "drifted" not in prediction.err
    result = json.loads(cli("evaluate", tmp_path, real_data / target, "--json").out)
    assert result["count"] == count and result["accuracy"] >= floor


def test_the_default_on_a_shift_of_material(real_data, tmp_path):
    source, target = (
        open_images(real_data / "shifts/cracks" / name, "source").sample(150) for name in ("concrete", "brick")
    )
    model = acclimate.adapt(source, target, output=tmp_path, verbose=False)
    assert len(model.summary["members"]) == 4 and acclimate.evaluate(tmp_path, target)["accuracy"] > 0.85
