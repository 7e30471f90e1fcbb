"""Every setting, defined once for the command line, TOML files and Python."""

import dataclasses
import difflib
import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from acclimate.errors import AcclimateError, some_of
from acclimate.runtime.files import read_text

Effort = Literal["quick", "normal", "best"]
WORK: dict[str, int] = {"quick": 1, "normal": 5, "best": 30}
Config = str | os.PathLike[str] | Mapping[str, Any] | None
T = TypeVar("T")


@dataclass(frozen=True)
class Augmentation:
    """Which kinds of change the augmented view may make. See docs/settings.md."""

    rotate: bool = True
    zoom: bool = True
    shift: bool = True
    clutter: bool = True
    invert: bool = True
    saturation: bool = True
    gain: bool = True
    blur: bool = True
    lighting: bool = True
    noise: bool = True
    cutout: bool = True
    crop: bool = True
    mix: bool = True
    dropout: bool = True
    guard: bool = True  # leave out any kind that would erase the labels

    @classmethod
    def only(cls, *kinds: str) -> "Augmentation":
        return cls(**{each.name: each.name in kinds for each in dataclasses.fields(cls)})


@dataclass(frozen=True)
class Settings:
    method: str = "auto"
    backbone: str = "auto"
    effort: Effort = "normal"
    seed: int = 0
    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    image_size: int = 0  # 0 lets the backbone and the images decide
    fine_tune: bool = False  # train a pretrained backbone instead of caching its features
    weights: str = ""  # a local file of AlexNet's weights
    hold_out: bool = True  # keep a tenth of the source out of training, as evidence for the estimate
    class_folders: Literal["auto", "outer", "inner"] = "auto"  # which of two levels of folders holds the classes
    bands: list[int] = field(default_factory=list)  # of images that have more than three, counted from 1
    plane: int | str = ""  # of a stack in depth or time: its number from 1, or max, mean or middle
    names: bool = True  # let a text model read the class names
    descriptions: dict[str, str] = field(default_factory=dict)  # of classes, for it to read in place of their names
    augment: Augmentation = Augmentation()
    options: dict[str, Any] = field(default_factory=dict)  # checked against the method's own Options

    def __post_init__(self) -> None:
        if self.image_size and not 16 <= self.image_size <= 1024:
            raise AcclimateError(f"image_size must be from 16 to 1024, not {self.image_size}.")
        if len(self.bands) > 3 or min(self.bands, default=1) < 1:
            raise AcclimateError(f"bands takes up to three numbers, counted from 1, not {self.bands}.")
        if self.plane == 0 or (isinstance(self.plane, str) and self.plane not in ("", "max", "mean", "middle")):
            raise AcclimateError(f"plane must be max, mean, middle or a number counted from 1, not {self.plane!r}.")


def unknown(kind: str, name: str, known: Iterable[str]) -> AcclimateError:
    choices = list(known)
    close = difflib.get_close_matches(name, choices, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from: {some_of(choices, 20)}."
    return AcclimateError(f"Unknown {kind} {name!r}. {hint}")


def changed(base: T, changes: Mapping[str, Any]) -> T:
    """Copy a frozen dataclass with checked changes. Tables merge with what is there."""
    kinds = get_type_hints(type(base))
    values = {}
    for name, value in changes.items():
        if name not in kinds:
            raise unknown("setting", name, kinds)
        values[name] = _checked(name, value, kinds[name], getattr(base, name))
    return dataclasses.replace(base, **values)  # type: ignore[type-var]


def _checked(name: str, value: Any, kind: Any, current: Any) -> Any:
    from pydantic import ConfigDict, TypeAdapter, ValidationError  # too slow an import for --help

    if hasattr(value, "tolist"):  # NumPy's, as parameter searches hand out
        value = value.tolist()
    if isinstance(value, PurePath):
        value = str(value)
    if isinstance(value, tuple) and get_origin(kind) is list:
        value = list(value)
    if isinstance(value, Mapping) and (dataclasses.is_dataclass(kind) or isinstance(current, dict)):
        return {**current, **value} if isinstance(current, dict) else changed(current, value)
    if get_origin(kind) is Literal and value not in get_args(kind):
        raise AcclimateError(f"The setting {name} must be one of {some_of(get_args(kind))}, not {value!r}.")
    try:
        TypeAdapter(tuple[kind], config=ConfigDict(arbitrary_types_allowed=True)).validate_python((value,), strict=True)
    except ValidationError as error:
        raise AcclimateError(f"The setting {name} cannot be {value!r}. {error.errors()[0]['msg']}.") from None
    if isinstance(value, int | float) and not 0 <= value < (2**63 if kind is int else math.inf):
        raise AcclimateError(f"The setting {name} must be 0 or more, and finite, not {value!r}.")
    return value


def configured(base: Settings, config: Config, given: Mapping[str, Any]) -> Settings:
    """Lay a TOML file or a dict over `base`, and then the settings that were given by name."""
    if config is not None:
        base = changed(base, config if isinstance(config, Mapping) else read_toml(Path(config).expanduser()))
    return changed(base, given)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise AcclimateError(f"{path} is not valid TOML: {error}.") from None
