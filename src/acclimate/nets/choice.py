"""Choose the backbone: the compact CNN for small symbol-like images, DINOv2 for photos."""

from dataclasses import replace

from acclimate.data.imageset import ImageSet
from acclimate.data.survey import Survey, is_small
from acclimate.errors import AcclimateError
from acclimate.nets import pretrained
from acclimate.nets.backbone import CUSTOM, DESIGNS, WIDEST_HEAD
from acclimate.nets.blueprint import Blueprint
from acclimate.settings import Settings

SMALL_DINO = "vit_small_patch14_dinov2.lvd142m"
BASE_DINO = "vit_base_patch14_dinov2.lvd142m"
# How many images each effort can pass through the base model, and how many the small one takes in the time of one.
BASE_DINO_UP_TO = {"quick": 0, "normal": 7_500, "best": 50_000}
SPEEDS = {BASE_DINO: 1, SMALL_DINO: 3}
CLOSER_VIEWS = (0.5, 0.7)  # shares of each side, the most useful first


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
    elif design := DESIGNS.get(name):
        size, is_pretrained = settings.image_size or design.image_size, design.load_pretrained is not None
        if size != design.image_size and not design.any_size:
            raise AcclimateError(f"{name} takes images of {design.image_size} pixels only.")
    else:
        blueprint = pretrained.describe(name, settings.image_size, all(small), not settings.fine_tune)
        return blueprint if settings.effort == "quick" else replace(blueprint, head_width=WIDEST_HEAD)
    guarded = settings.augment.guard and not is_pretrained
    erasing = survey.erasing_kinds(standardised=not name.startswith("compact-raw")) if guarded else []
    return Blueprint(name, size, erasing=erasing, pretrained=is_pretrained)


def closer_views(blueprint: Blueprint, settings: Settings, source_count: int, target_count: int) -> tuple[float, ...]:
    """The views of the target's photos that fit in what the whole images leave of the effort."""
    photos = blueprint.frozen and blueprint.image_size > pretrained.DINO_SMALL_IMAGE_SIZE
    if not (photos and settings.augment.crop and source_count and target_count):  # the source vouches for each view
        return ()
    spare = BASE_DINO_UP_TO[settings.effort] * SPEEDS.get(blueprint.backbone, 0) - source_count - target_count
    return CLOSER_VIEWS[: max(0, spare // target_count)]
