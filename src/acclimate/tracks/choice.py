"""Choose the backbone: the compact CNN for small symbol-like images, and pretrained ones for photos."""

from dataclasses import replace
from pathlib import Path

from acclimate.data.imageset import ImageSet
from acclimate.data.survey import Survey, is_small
from acclimate.errors import AcclimateError
from acclimate.settings import Settings
from acclimate.tracks import pretrained, siglip
from acclimate.tracks.blueprint import Blueprint
from acclimate.tracks.frozen import WIDEST_HEAD
from acclimate.tracks.trained import ARCHITECTURES, CUSTOM

SMALL_DINO = "vit_small_patch14_dinov2.lvd142m"
BASE_DINO = "vit_base_patch14_dinov2.lvd142m"
BASE_DINO_UP_TO = 50_000  # images, at the best effort
TUNED_CNN = "resnet18.a1_in1k"


def committee_around(first: Blueprint) -> Blueprint:
    """Images are decoded for the first member, and the others resize them."""
    cnn = pretrained.describe(TUNED_CNN, max(first.image_size // 2, 64), False, True)
    members = [first, siglip.BLUEPRINT, replace(cnn, role="tuned", resample="bilinear")]
    name, licences = (
        " + ".join(Path(each.backbone).name for each in members),
        sorted({each.licence for each in members}),
    )
    return Blueprint(
        name,
        first.image_size,
        first.resample,
        pretrained=True,
        frozen=True,
        licence=", ".join(licences),
        members=members,
    )


def choose_blueprint(survey: Survey, target: ImageSet | None, settings: Settings) -> Blueprint:
    domains = [survey.source] if target is None else [survey.source, target]
    small = [is_small(domain) for domain in domains]
    name = settings.backbone
    if name == "auto" and any(small) and survey.looks_like_symbols():
        name = "compact-raw" if survey.needs_brightness() else "compact"
    elif name == "auto":
        name = BASE_DINO if settings.effort == "best" and sum(map(len, domains)) <= BASE_DINO_UP_TO else SMALL_DINO
    if settings.weights and name != "alexnet":
        raise AcclimateError("The setting weights is for alexnet. Give any other backbone's folder as the backbone.")
    if name == CUSTOM:
        size, is_pretrained = settings.image_size or (224 if settings.fine_tune else 32), settings.fine_tune
    elif built_in := ARCHITECTURES.get(name):
        size, is_pretrained = settings.image_size or built_in.image_size, built_in.load_pretrained is not None
        if size != built_in.image_size and not built_in.any_size:
            raise AcclimateError(f"{name} takes images of {built_in.image_size} pixels only.")
    else:
        blueprint = pretrained.describe(name, settings.image_size, all(small), not settings.fine_tune)
        if settings.effort == "quick":
            return blueprint
        blueprint = replace(blueprint, head_width=WIDEST_HEAD)
        return committee_around(blueprint) if settings.backbone == "auto" and not settings.fine_tune else blueprint
    guarded = settings.augment.guard and not is_pretrained
    erasing = survey.erasing_kinds(standardised=not name.startswith("compact-raw")) if guarded else []
    return Blueprint(name, size, erasing=erasing, pretrained=is_pretrained)
