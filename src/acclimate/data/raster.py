"""Images as arrays of any depth, with any number of bands and planes, and their reduction to a picture."""

from dataclasses import dataclass

import numpy as np

from acclimate.data.reading import Reading

MAX_PIXELS = 175_000_000
CHANNELS = (1, 3, 4)


class TooLargeError(ValueError):
    def __str__(self) -> str:
        return f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"


@dataclass(frozen=True)
class Raster:
    values: np.ndarray  # (planes, height, width, bands)
    colour: bool = False  # the first three bands are known to be red, green and blue
    maybe_alpha: bool = False  # the last band may be transparency
    maybe_planes: bool = False  # nothing says whether the bands are really a stack
    no_data: float | None = None
    inverted: bool = False  # zero is white
    orientation: int = 1  # as in EXIF

    @classmethod
    def of_array(cls, array: np.ndarray, no_data: float | None = None) -> "Raster":
        """An array whose axes have no names. The shorter of the first and the last holds the bands."""
        if array.ndim == 2:
            array = array[..., None]
        elif array.ndim != 3:
            raise ValueError(f"an array of shape {array.shape} is not an image")
        elif array.shape[2] not in CHANNELS and array.shape[0] < array.shape[2]:
            array = array.transpose(1, 2, 0)
        bands = array.shape[2]
        values = array.astype(np.uint8) * 255 if array.dtype == bool else array
        return cls(values[None], bands in (3, 4), bands in (2, 4), maybe_planes=True, no_data=no_data)

    @property
    def kind(self) -> str | None:
        """Which of a set's scales applies; None for eight bits, which need none."""
        return None if self.values.dtype == np.uint8 else "float" if self.values.dtype.kind == "f" else "integer"

    def picture(self, reading: Reading) -> tuple[np.ndarray, np.ndarray | None]:
        """The chosen values, (height, width, 1 to 3) with NaN for no data, and their opacity in bytes if any."""
        values, opacity = self.values, None
        if self.maybe_alpha and len(values) == 1 and (opacity := _opacity(values[0, ..., -1])) is not None:
            values = values[..., :-1]
        count = values.shape[3]
        if self.maybe_planes and count > 3 and not self.colour and reading.plane and not reading.bands:
            values = values.transpose(3, 1, 2, 0)
        elif count > 3:
            values = values[..., self._bands(count, reading)]
        if self.kind:
            missing = values == self.no_data if self.no_data is not None else None
            values = values.astype(np.float32 if values.itemsize < 8 else np.float64)
            if missing is not None:
                values[missing] = np.nan
        return _plane(values, reading.plane), opacity

    def _bands(self, count: int, reading: Reading) -> list[int]:
        if not reading.bands and self.colour:
            return [0, 1, 2]
        if not reading.bands:
            otherwise = ", or the setting plane if they are a stack" if self.maybe_planes else ""
            raise ValueError(
                f"it has {count} bands; choose up to three with the setting bands (--bands 3,2,1){otherwise}"
            )
        if max(reading.bands) > count:
            raise ValueError(f"it has {count} bands, and the setting bands asks for band {max(reading.bands)}")
        return [band - 1 for band in reading.bands]


def _plane(stack: np.ndarray, choice: int | str) -> np.ndarray:
    if len(stack) == 1:
        return stack[0]
    if choice == "max":
        return np.fmax.reduce(stack)
    if choice == "mean":
        return np.nanmean(stack, 0).astype(stack.dtype)
    if choice == "middle":
        return stack[len(stack) // 2]
    if isinstance(choice, int) and choice <= len(stack):
        return stack[choice - 1]
    raise ValueError(
        f"it is a stack of {len(stack)} planes; choose with the setting plane (--plane max, mean, middle or a number)"
    )


def _opacity(band: np.ndarray) -> np.ndarray | None:
    """Writers call any fourth band alpha, near infrared included. True alpha is mostly clear or opaque."""
    full = 1 if band.dtype.kind == "f" and band.max() <= 1 else 65535 if band.max() > 255 else 255
    opacity = np.rint(np.nan_to_num(band / full).clip(0, 1) * 255).astype(np.uint8)
    is_alpha = opacity.max() == 255 and np.mean((opacity < 5) | (opacity > 250)) > 0.5
    return opacity if is_alpha else None
