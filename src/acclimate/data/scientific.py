"""TIFF and DICOM, each read by its own library. `size` reads no more than the header."""

import math
from dataclasses import replace
from importlib.util import find_spec
from typing import IO, Any

import numpy as np

from acclimate.data.raster import MAX_PIXELS, Raster, TooLargeError

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
DICOM_SIGNATURE = slice(128, 132), b"DICM"
GDAL_NO_DATA, ORIENTATION = 42113, 274
WHITE_IS_ZERO, BLACK_IS_ZERO, RGB = 0, 1, 2


def _check_size(width: int, height: int, layers: int) -> None:
    if width * height * max(1, layers / 4) > MAX_PIXELS:
        raise TooLargeError


class Tiff:
    def __init__(self, file: IO[bytes]) -> None:
        import tifffile

        self.series: Any = tifffile.TiffFile(file).series[0]
        self.page = self.series.keyframe
        self.size = self.page.imagewidth, self.page.imagelength
        _check_size(*self.size, self.series.size // math.prod(self.size))

    @property
    def needs_conversion(self) -> bool:
        """Palettes, CMYK and the like, which Pillow turns into RGB."""
        return self.page.photometric not in (WHITE_IS_ZERO, BLACK_IS_ZERO, RGB) or self.page.bitspersample < 8

    def raster(self) -> Raster:
        page, axes, array = self.page, self.series.axes, self.series.asarray(maxworkers=1)
        no_data = float(page.tags.valueof(GDAL_NO_DATA, "nan").replace(",", "."))
        if axes in ("QYX", "QQQ") and page.samplesperpixel == 1:  # an array that was saved without naming its axes
            raster = replace(Raster.of_array(array), colour=False, maybe_alpha=False)
        else:
            rows = axes.index("Y") if "Y" in axes else array.ndim - 2 - (page.samplesperpixel > 1)
            bands = [axis for axis, name in enumerate(axes) if name in "SCE"]
            planes = [axis for axis in range(array.ndim) if axis not in (rows, rows + 1, *bands)]
            array = array.transpose(*planes, rows, rows + 1, *bands)
            values = array.reshape(-1, self.size[1], self.size[0], math.prod(array.shape[len(planes) + 2 :]))
            raster = Raster(values, colour=page.photometric == RGB, maybe_alpha=any(page.extrasamples[-1:]))
        orientation = int(page.tags.valueof(ORIENTATION, 1))
        return replace(raster, no_data=no_data, inverted=page.photometric == WHITE_IS_ZERO, orientation=orientation)


class Dicom:
    def __init__(self, file: IO[bytes]) -> None:
        if not find_spec("pydicom"):
            raise ValueError("DICOM needs the dicom extra (pip install pydicom)")
        import pydicom

        self.header: Any = pydicom.dcmread(file, defer_size=1024)
        if "Rows" not in self.header:
            raise ValueError("this DICOM file holds no image")
        self.size = self.header.Columns, self.header.Rows
        _check_size(*self.size, int(self.header.get("NumberOfFrames") or 1))

    def raster(self) -> Raster:
        """As a viewer shows it: in the file's window, if it has one, and with its polarity."""
        from pydicom import pixels

        header = self.header
        stored = values = header.pixel_array
        colour = header.SamplesPerPixel == 3 or header.PhotometricInterpretation == "PALETTE COLOR"
        inverted = header.PhotometricInterpretation == "MONOCHROME1"
        if header.PhotometricInterpretation == "PALETTE COLOR":
            values = pixels.apply_color_lut(stored, header)[..., :3]
        elif not colour:
            values = pixels.apply_modality_lut(stored, header)
            padding = stored == header.get("PixelPaddingValue")
            if header.get("VOILUTSequence") or header.get("WindowWidth"):
                black, white = pixels.apply_voi_lut(np.array([-(2**30), 2**30]), header).astype(float)
                shown = pixels.apply_voi_lut(values.astype(int) if header.get("VOILUTSequence") else values, header)
                values = np.rint(((shown - black) / (white - black)).clip(0, 1) * 255).astype(np.uint8)
                values[padding] = 255 * inverted
            elif padding.any():
                values = np.where(padding, np.nan, values) if values.dtype.kind == "f" else values
        no_data = header.get("PixelPaddingValue") if values is stored else None
        shape = -1, self.size[1], self.size[0], 3 if colour else 1
        return Raster(values.reshape(shape), colour, no_data=no_data, inverted=inverted)
