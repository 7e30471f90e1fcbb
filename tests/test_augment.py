"""Augmentation, and the survey that chooses a track and keeps augmentation from erasing labels."""

from functools import partial

import numpy as np
import pytest
import torch
from helpers import shapes
from PIL import Image, ImageDraw

import acclimate
from acclimate.data.augment import FeatureAugment, PhotoAugment, SymbolAugment
from acclimate.data.domains import Labelled, as_images
from acclimate.data.layouts import open_images
from acclimate.data.survey import Survey
from acclimate.settings import Augmentation, Settings
from acclimate.tracks.choice import BASE_DINO, SMALL_DINO, choose_blueprint

IMAGES = as_images(torch.from_numpy(shapes(32, shifted=True)[0]))
KINDS = {
    **{kind: (lambda on: SymbolAugment(32, on), IMAGES) for kind in (*SymbolAugment.POSES, *SymbolAugment.LOOKS)},
    "crop": (lambda on: PhotoAugment(32, on), IMAGES),
    **dict.fromkeys(("mix", "dropout"), (partial(FeatureAugment, centre=torch.zeros(())), IMAGES.flatten(1))),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_acts_alone_and_can_be_switched_off(kind):
    make, inputs = KINDS[kind]
    torch.manual_seed(0)
    assert (make(Augmentation.only(kind))(inputs) - inputs).abs().max() > 0.02
    assert torch.equal(make(Augmentation.only())(inputs), inputs)


def test_every_setting_is_a_kind():
    assert {*KINDS, "guard"} == vars(Augmentation()).keys()


def test_a_flat_image_stays_finite():
    assert SymbolAugment(32, Augmentation())(torch.zeros(8, 3, 32, 32)).isfinite().all()


def test_balanced_draws_equalise_classes_and_skip_held_out_rows():
    labels, weights = np.array([0] * 90 + [1] * 10), np.array([0] * 5 + [1] * 95, np.float32)
    domain = Labelled(np.zeros((100, 2), np.float32), labels, weights, torch.device("cpu"), torch.Tensor.float)
    domain.reset_weights(balanced=True)
    torch.manual_seed(0)
    drawn = domain.draw(20_000)
    assert drawn.min() == 5
    assert domain.labels[drawn].float().mean() == pytest.approx(0.5, abs=0.02)


def discs(colours, grounds=None, count=120, seed=0):
    random = np.random.default_rng(seed)
    labels, images = np.arange(count) % len(colours), []
    for label in labels:
        image = Image.new("RGB", (32, 32), (int(grounds[label] if grounds else 120) + int(random.integers(-9, 9)),) * 3)
        x, y = random.uniform(6, 10, 2)
        if colours[label]:
            ImageDraw.Draw(image).ellipse([x, y, x + 16, y + 16], colours[label])
        images.append((np.asarray(image) + random.normal(0, 3, (32, 32, 3))).clip(0, 255))
    return np.array(images, np.uint8), labels


def blueprint_for(source, effort="quick"):
    return choose_blueprint(Survey(open_images(source, "source")), None, Settings(effort=effort))


def test_small_symbols_get_the_compact_network_with_all_augmentation():
    blueprint = blueprint_for(shapes(150))
    assert (blueprint.backbone, blueprint.erasing) == ("compact", [])


def test_small_textures_and_large_images_get_a_pretrained_backbone():
    noise = np.random.default_rng(0).integers(256, size=(150, 32, 32, 3), dtype=np.uint8), np.arange(150) % 3
    images, labels = shapes(12)
    large = images.repeat(8, 1).repeat(8, 2), labels
    assert [(each.backbone, each.image_size) for each in map(blueprint_for, (noise, large))] == [
        (SMALL_DINO, 112),
        (SMALL_DINO, 168),
    ]
    for effort, first in (("normal", SMALL_DINO), ("best", BASE_DINO)):
        members = blueprint_for(large, effort).members
        assert [each.backbone for each in members] == [first, "siglip2-base-patch16-224", "resnet18.a1_in1k"]


@pytest.mark.parametrize(
    ("colours", "grounds"), [(["black", "white"], None), (["red", "cyan"], None), ([None, None], [70, 180])]
)
def test_labels_of_colour_or_brightness_survive_the_defaults(colours, grounds):
    source, (target, truth) = discs(colours, grounds), discs(colours, grounds, seed=1)
    model = acclimate.adapt(source, target, options={"warm_steps": 50, "steps": 50, "batch": 32}, verbose=False)
    assert "invert" in model.blueprint.erasing
    assert (model.predict(target) == truth).mean() > 0.95
