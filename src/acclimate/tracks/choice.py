"""Choose the backbone: the compact CNN for small symbol-like images, DINOv2 for photos."""

from dataclasses import replace

from acclimate.data.imageset import ImageSet
from acclimate.data.survey import Survey, is_small
from acclimate.errors import AcclimateError
from acclimate.settings import Settings
from acclimate.tracks import pretrained
from acclimate.tracks.blueprint import Blueprint
from acclimate.tracks.frozen import BASE_DINO, BASE_DINO_UP_TO, SMALL_DINO, WIDEST_HEAD
from acclimate.tracks.trained import ARCHITECTURES, CUSTOM


def choose_blueprint(survey: Survey, target: ImageSet | None, settings: Settings) -> Blueprint:
    domains = [survey.source] if target is None else [survey.source, target]
    small = [is_small(domain) for domain in domains]
    name = settings.backbone
    if name == "auto" and any(small) and survey.looks_like_symbols():
        name = "compact-raw" if survey.needs_brightness() else "compact"
    elif name == "auto":
        name = BASE_DINO if sum(map(len, domains)) <= BASE_DINO_UP_TO[settings.effort] else SMALL_DINO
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
        return blueprint if settings.effort == "quick" else replace(blueprint, head_width=WIDEST_HEAD)
    guarded = settings.augment.guard and not is_pretrained
    erasing = survey.erasing_kinds(standardised=not name.startswith("compact-raw")) if guarded else []
    return Blueprint(name, size, erasing=erasing, pretrained=is_pretrained)
