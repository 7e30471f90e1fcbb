"""Pretrained timm backbones, from the hub or a local folder."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook

from acclimate.errors import AcclimateError, some_of
from acclimate.nets.trunk import Trunk
from acclimate.runtime.files import read_text
from acclimate.settings import unknown
from acclimate.tracks.blueprint import Blueprint

# DINOv2 was trained at 518 pixels, but loses little at a tenth of the cost.
DINO_PHOTO_SIZE = 168
DINO_SMALL_IMAGE_SIZE = 112
HUB_PREFIXES = ("hf-hub:", "hf_hub:")


def describe(name: str, image_size: int, small_images: bool, frozen: bool) -> Blueprint:
    """The blueprint of a timm name, a name on the hub or a folder, without fetching any weights."""
    import timm

    if name.startswith(HUB_PREFIXES):
        with explained(name):
            facts, architecture, arguments = timm.models.load_model_config_from_hf(name.partition(":")[2])
    elif Path(name).expanduser().is_dir():
        config = _local_config(Path(name := str(Path(name).expanduser())))
        architecture, arguments = config["architecture"], config.get("model_args", {})
        facts = config.get("pretrained_cfg", config)
    else:
        architecture, arguments, facts = name.partition(".")[0], {}, _hub_facts(name)
    if not timm.is_model(architecture):
        raise unknown("backbone", architecture, timm.list_models())
    if "dinov2" in architecture:
        image_size = image_size or (DINO_SMALL_IMAGE_SIZE if small_images else DINO_PHOTO_SIZE)
    data = timm.data.resolve_data_config(pretrained_cfg={"architecture": architecture, **facts})
    image_size = image_size or data["input_size"][-1]
    if facts.get("fixed_input_size"):
        arguments = {**arguments, "img_size": image_size}
    return Blueprint(
        backbone=name,
        image_size=image_size,
        resample="bicubic",
        pretrained=True,
        frozen=frozen,
        architecture=architecture,
        arguments=arguments,
        mean=list(data["mean"]),
        std=list(data["std"]),
        licence=facts.get("license") or "unknown",
        own_pooling=True,
    )


def _local_config(folder: Path) -> dict[str, Any]:
    try:
        config = json.loads(read_text(folder / "config.json"))
        return {**config, "architecture": config["architecture"]}
    except (ValueError, KeyError, TypeError):
        raise AcclimateError(
            f"{folder} is not a timm model. It needs the config.json and model.safetensors of one."
        ) from None


def _hub_facts(name: str) -> dict[str, Any]:
    import timm

    known = timm.list_pretrained()
    if name not in known and name not in {each.partition(".")[0] for each in known}:
        raise unknown("backbone", name, ["compact", *known])
    return timm.models.get_pretrained_cfg(name).to_dict()  # type: ignore[union-attr]


def trunk_around(model: nn.Module, blueprint: Blueprint) -> Trunk:
    return Trunk(model, blueprint.mean, blueprint.std, blueprint.own_pooling, blueprint.image_size, blueprint.resample)


def empty_trunk(blueprint: Blueprint) -> Trunk:
    """The layers alone, for saved weights to fill."""
    import timm

    # A saved model may come from anyone: it must not name a place to fetch from or a checkpoint to open.
    if not timm.is_model(blueprint.architecture) or ":" in blueprint.architecture:
        raise AcclimateError(f"This version of timm has no architecture {blueprint.architecture!r}.")
    model = timm.create_model(
        blueprint.architecture, pretrained=False, checkpoint_path=None, **{**blueprint.arguments, "num_classes": 0}
    )
    return trunk_around(model, blueprint)


def pretrained_trunk(blueprint: Blueprint) -> Trunk:
    import timm

    name = blueprint.backbone
    with explained(name), _missing_keys() as missing:
        model = timm.create_model(
            f"local-dir:{name}" if Path(name).is_dir() else name,
            pretrained=True,
            **{**blueprint.arguments, "num_classes": 0},
        )
    if missing:
        raise AcclimateError(
            f"The weights in {name} do not fit {blueprint.architecture}, which would keep random ones for "
            f"{some_of(sorted(missing), 3)}. Save the timm model's own state_dict, with no prefix on its keys."
        )
    return trunk_around(model, blueprint)


@contextmanager
def _missing_keys() -> Iterator[set[str]]:
    """Collect the weights that a checkpoint lacks. Once it drops the classifier, timm loads leniently and only logs."""
    missing: set[str] = set()
    hooks = {}

    def watch(module: nn.Module, *_: Any) -> None:
        if module not in hooks:
            hooks[module] = module.register_load_state_dict_post_hook(lambda _, keys: missing.update(keys.missing_keys))

    try:
        with register_module_module_registration_hook(watch):
            yield missing
    finally:
        for hook in hooks.values():
            hook.remove()


@contextmanager
def explained(name: str, without_connection: str = "") -> Iterator[None]:
    """Say why a backbone could not be had, and what would help."""
    import timm
    from huggingface_hub import errors

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        yield
    except Exception as error:  # each HTTP client and weight format has exceptions of its own
        if Path(name).is_dir():
            raise AcclimateError(f"Could not load the backbone in {name}: {error}") from error
        known = None if name.startswith(HUB_PREFIXES) else timm.models.get_pretrained_cfg(name)
        page = f"https://huggingface.co/{known.hf_hub_id if known else name.partition(':')[2]}"
        causes = [each for each in (error, error.__cause__, error.__context__) if each]
        offline = errors.LocalEntryNotFoundError | errors.OfflineModeIsEnabled | ConnectionError | TimeoutError
        if any(isinstance(each, errors.GatedRepoError) for each in causes):
            reason = f"It is gated: accept its terms at {page}, and log in with hf auth login."
        elif any(isinstance(each, errors.RepositoryNotFoundError) for each in causes):
            reason = f"There is no {page}, or it is private."
        elif any(
            isinstance(each, offline) or type(each).__module__.startswith(("http", "requests")) for each in causes
        ):
            reason = "Check the connection and try again. Without one, " + (
                without_connection
                or f"copy config.json and model.safetensors from {page} into a folder and pass --backbone FOLDER, "
                "or train from scratch with --backbone compact."
            )
        else:
            reason = f"{type(error).__name__}: {error}"
        raise AcclimateError(f"Could not get {name} from the Hugging Face hub. {reason}") from error
