"""Choose the backbone: the compact CNN for small symbol-like images, DINOv2 for photos."""

from acclimate.data.imageset import ImageSet
from acclimate.data.symbols import SMALL_SIDE, looks_like_symbols, typical_side
from acclimate.errors import AcclimateError
from acclimate.nets import pretrained
from acclimate.nets.backbone import DESIGNS
from acclimate.nets.blueprint import Blueprint
from acclimate.settings import Settings

SMALL_DINO = "vit_small_patch14_dinov2.lvd142m"
BASE_DINO = "vit_base_patch14_dinov2.lvd142m"
# The base model costs three and a half times as much an image, so each effort affords it up to a count.
BASE_DINO_UP_TO = {"quick": 0, "normal": 7_500, "best": 50_000}


def choose_blueprint(source: ImageSet, target: ImageSet | None, settings: Settings) -> Blueprint:
    domains = [source] if target is None else [source, target]
    sides = [typical_side(domain) for domain in domains]
    name = settings.backbone
    if name == "auto" and min(sides) <= SMALL_SIDE and looks_like_symbols(source):
        name = "compact"
    elif name == "auto":
        name = BASE_DINO if sum(map(len, domains)) <= BASE_DINO_UP_TO[settings.effort] else SMALL_DINO
    if name not in DESIGNS:
        return pretrained.describe(name, settings.image_size, max(sides) <= SMALL_SIDE, not settings.fine_tune)
    if name == "tripnet-cnn" and settings.image_size not in (0, 32):
        raise AcclimateError("tripnet-cnn takes images of 32 pixels only.")
    return Blueprint(name, settings.image_size or DESIGNS[name].image_size)
