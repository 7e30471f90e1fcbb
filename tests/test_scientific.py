"""Data of more than eight bits, of many bands or planes, and in the formats of science and medicine."""

import io
import struct

import imagecodecs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import pytest
import tifffile
import torch
from helpers import BRIEF, decoded, encoded, rows_of, save_image, shapes
from PIL import Image
from torchvision import transforms
from torchvision.datasets import ImageFolder

import acclimate
from acclimate import AcclimateError
from acclimate.data import scientific
from acclimate.data.decode import Resize
from acclimate.data.layouts import open_images
from acclimate.data.scale import UNIT, Scale, shared_scales
from acclimate.data.store import decode_to_store
from acclimate.data.survey import is_small

COLOUR = shapes(3, shifted=True)[0][1]
GREY = COLOUR[..., 0]
DEEP = GREY.astype(np.uint16) * 16
NOISE = np.random.default_rng(0).integers(20, 200, GREY.shape, np.uint8)


def tiff(array, **options):
    tifffile.imwrite(buffer := io.BytesIO(), array, **options)
    return buffer.getvalue()


def dicom(array, polarity="MONOCHROME2", **tags):
    header = pydicom.Dataset()
    header.SOPClassUID, header.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2.3"
    header.set_pixel_data(array, polarity, array.itemsize * 8, generate_instance_uid=False)
    header.update(tags)
    header.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def spoilt(array, value, count=1):
    array = array.copy()
    array.flat[:count] = value
    return array


def with_bad_exif():
    """Sideways, with a resolution that is text where a number belongs."""
    tags = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0) + struct.pack("<HHI4s", 0x011A, 2, 4, b"abc")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    return encoded(np.rot90(COLOUR).copy(), "JPEG", quality=100, subsampling=0, exif=exif)


PALETTE = Image.fromarray(COLOUR).quantize(256)
NO_DATA = [(42113, "s", 0, "-9999")]
WINDOW = {"RescaleSlope": 1, "RescaleIntercept": -1000, "WindowCenter": 128, "WindowWidth": 256}
TWINS = {
    "hot pixel": (lambda: tiff(spoilt(DEEP, 65535)), GREY, {}),
    "10 bits": (lambda: tiff(DEEP // 4), GREY, {}),
    "12-bit colour": (lambda: tiff(COLOUR * np.uint16(16), photometric="rgb", compression="lzw"), COLOUR, {}),
    "12-bit colour png": (lambda: bytes(imagecodecs.png_encode(COLOUR * np.uint16(16))), COLOUR, {}),
    "float colour": (lambda: tiff(COLOUR / np.float32(255), photometric="rgb"), COLOUR, {}),
    "planar": (lambda: tiff(COLOUR.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"), COLOUR, {}),
    "white is zero": (lambda: tiff(4095 - DEEP, photometric="miniswhite"), GREY, {}),
    "no data": (lambda: tiff(spoilt(GREY / 255, -9999, 99), extratags=NO_DATA), spoilt(GREY, 0, 99), {}),
    "sideways tiff": (lambda: tiff(np.rot90(DEEP), extratags=[(274, "H", 1, 6)]), GREY, {}),
    "palette tiff": (lambda: encoded(PALETTE, "TIFF"), np.asarray(PALETTE.convert("RGB")), {}),
    "channels": (lambda: tiff(COLOUR.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}), COLOUR, {}),
    "two channels": (
        lambda: tiff(np.stack([NOISE, GREY]), imagej=True, metadata={"axes": "CYX"}),
        np.dstack([NOISE, GREY, 0 * GREY]),
        {},
    ),
    "infrared called alpha": (lambda: tiff(np.dstack([COLOUR, NOISE]), photometric="rgb"), COLOUR, {}),
    "true alpha": (
        lambda: tiff(np.dstack([0 * COLOUR, (GREY > 99) * np.uint8(255)])),
        (GREY <= 99) * np.uint8(255),
        {},
    ),
    "bands": (
        lambda: tiff(np.dstack([NOISE] * 10 + [COLOUR[..., ::-1]]), photometric="minisblack", planarconfig="contig"),
        COLOUR,
        {"bands": (13, 12, 11)},
    ),
    "bands in an array": (lambda: np.stack([NOISE] * 5 + [GREY]), GREY, {"bands": (6,)}),
    "projection": (
        lambda: tiff(np.stack([DEEP // 2, DEEP]), imagej=True, metadata={"axes": "ZYX"}),
        GREY,
        {"plane": "max"},
    ),
    "unnamed stack": (lambda: tiff(np.stack([NOISE] * 5 + [GREY])), GREY, {"plane": 6}),
    "dicom": (lambda: dicom(DEEP), GREY, {}),
    "dicom colour": (lambda: dicom(COLOUR, "RGB"), COLOUR, {}),
    "dicom window": (lambda: dicom(GREY + np.uint16(1000), **WINDOW), GREY, {}),
    "dicom polarity": (lambda: dicom(1255 - GREY.astype(np.uint16), "MONOCHROME1", **WINDOW), GREY, {}),
    "dicom frames": (lambda: dicom(np.stack([0 * DEEP, DEEP, 0 * DEEP])), GREY, {"plane": "middle"}),
    "malformed exif": (with_bad_exif, COLOUR, {}),
}


@pytest.mark.parametrize("kind", TWINS)
def test_a_file_decodes_like_its_plain_twin(kind):
    make, twin, reading = TWINS[kind]
    chunk = decoded([make()], **reading)
    assert not chunk.problems
    assert np.abs(chunk.pixels.astype(int) - decoded([twin]).pixels).mean() < 1.5


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.tif", tiff(np.dstack([DEEP] * 13), photometric="minisblack", planarconfig="contig"), "--bands"),
        ("a.tif", tiff(np.stack([DEEP] * 5), imagej=True, metadata={"axes": "TYX"}), "--plane"),
        ("no-extension", dicom(np.stack([DEEP] * 2)), "--plane"),
        ("a.nii.gz", b"a volume", "convert it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_needs_a_choice_keeps_its_row_and_names_the_remedy(
    cli, trained_run, tmp_path, name, content, cause
):
    save_image(tmp_path / "plain.png")
    (tmp_path / name).write_bytes(content)
    result = cli("predict", trained_run, tmp_path)
    assert len(rows_of(result.out)) == 2 and cause in result.err and "damaged" not in result.err
    chosen = rows_of(cli("predict", trained_run, tmp_path, "--bands", "1", "--plane", "max").out)
    assert bool(chosen[0]["label"]) == cause.startswith("--")


def frames(*peaks):
    glow = np.exp(-((np.mgrid[:32, :32] - 16) ** 2).sum(0) / 60)
    return [(peak * glow).astype(np.uint16) for peak in peaks]


def test_a_set_has_one_scale_whatever_one_frame_holds():
    images = [*frames(*[3900] * 10, 230), np.full((32, 32), 65535, np.uint16)]
    assert decoded(images).pixels.max((1, 2, 3))[-3:].tolist() == [243, 14, 255]


def test_the_scale_comes_from_the_whole_set_in_any_order():
    images = frames(*range(100, 900), *range(3000, 3100))
    first, second = (decode_to_store(open_images(each, "target"), Resize(32)) for each in (images, images[::-1]))
    assert first.scales == {"integer": Scale(0, 4095)} and np.array_equal(first.pixels, second.pixels)


def test_a_narrow_band_of_values_is_stretched():
    assert decoded([GREY + np.uint16(30_000)]).pixels.std() > 40


def test_a_model_keeps_its_scale_and_bands_and_a_dim_target_stays_dim(tmp_path):
    source = frames(*range(300, 600, 20), *range(2500, 4000, 100)), ["dim"] * 15 + ["bright"] * 15
    settings = {**BRIEF, "backbone": "compact-raw", "options": {"warm_steps": 60, "steps": 0, "batch": 16}}
    acclimate.adapt(source, frames(400, 500, 600), bands=[2], **settings).save(tmp_path)
    model = acclimate.load(tmp_path)
    assert model.reading.expected == {"integer": Scale(0, 4095)} and list(model.reading.bands) == [2]
    assert [model.predict(frame)[0] for frame in frames(3000, 400, 230)] == ["bright", "dim", "dim"]


def test_unlike_instruments_keep_their_own_scales(warned):
    twelve, sixteen = ({"integer": Scale(0, top)} for top in (4095, 65535))
    assert shared_scales(twelve, sixteen) == twelve
    for image, expected in ((DEEP * 16, twelve), (GREY / 1, {"float": UNIT}), (GREY / 255, {"float": Scale(0, 255)})):
        assert np.abs(decoded([image], expected=expected).pixels[0, ..., 0] - GREY.astype(int)).max() <= 1
        assert "their own scale" in warned()


@pytest.mark.parametrize(
    ("mean", "std", "visible"),
    [
        ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], False),
        ([0.5], [0.5], False),
        ([0.9, 0.1, 0.3], [0.1, 2, 1], True),
    ],
)
def test_normalised_tensors_give_the_original_pixels(data, mean, std, visible):
    dataset = ImageFolder(data.target, transforms.Compose([transforms.ToTensor(), transforms.Normalize(mean, std)]))
    given = torch.utils.data.Subset(dataset, range(120)) if visible else torch.stack([image for image, _ in dataset])
    assert np.array_equal(decoded(given).pixels, decoded(ImageFolder(data.target)).pixels)


def test_the_order_of_the_files_does_not_decide_whether_they_are_small():
    images = [np.zeros((side, side), np.uint8) for side in [32] * 501 + [100] * 499]
    for seed in range(8):
        assert is_small(open_images([images[row] for row in np.random.default_rng(seed).permutation(1000)], "target"))


def test_rows_line_up_at_every_size():
    photos = [encoded(Image.fromarray(each).resize((300, 300)), "JPEG") for each in shapes(9)[0]]
    small, large = (
        decode_to_store(open_images([*photos, *shapes(9)[0]], "target"), Resize(size)) for size in (16, 168)
    )
    assert np.array_equal(small.rows, large.rows) and len(set(small.identities)) == 18


def test_a_failure_does_not_outlive_its_cause(tmp_path, monkeypatch):
    save_image(tmp_path / "a.png")
    (tmp_path / "b.dcm").write_bytes(dicom(DEEP))
    with monkeypatch.context() as patch:
        patch.setattr(scientific, "find_spec", lambda _: None)
        assert "dicom extra" in decode_to_store(open_images(tmp_path, "target"), Resize(32)).problems[1]
    assert len(decode_to_store(open_images(tmp_path, "target"), Resize(32))) == 2


@pytest.mark.parametrize("cell", ["a.png", {"bytes": None, "path": "a.png"}])
def test_a_parquet_of_paths_notices_an_edited_image(tmp_path, cell):
    kind = pa.string() if isinstance(cell, str) else pa.struct({"bytes": pa.binary(), "path": pa.string()})
    pq.write_table(pa.table({"image": pa.array([cell], kind)}), tmp_path / "set.parquet")
    for level in (0, 9):
        save_image(tmp_path / "a.png", np.full((8 + level, 8), level, np.uint8))
        assert decode_to_store(open_images(tmp_path / "set.parquet", "target"), Resize(32)).pixels.max() == level


@pytest.mark.parametrize("setting", [{"bands": [0]}, {"bands": [1, 2, 3, 4]}, {"bands": ["red"]}, {"plane": "top"}])
def test_impossible_choices_are_refused(data, setting):
    with pytest.raises(AcclimateError, match=next(iter(setting))):
        acclimate.adapt(data.source, data.target, **setting)
