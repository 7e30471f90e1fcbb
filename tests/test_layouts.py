"""Every layout gives the same images and labels as plain class folders."""

import io
import json
import shutil
import tarfile
import unicodedata
import zipfile

import numpy as np
import pytest
import torch
from helpers import CLASSES, content, encoded, save_image, shapes, write_folders, write_parquet
from PIL import Image
from torch.utils.data import ConcatDataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder

from acclimate import AcclimateError
from acclimate.data.classes import MAX_CLASSES, classes_of
from acclimate.data.layouts import open_images

IMAGES, LABELS = shapes(12)
PLAIN = content((IMAGES, LABELS))
OTHER = shapes(6, seed=1)


@pytest.fixture
def folders(tmp_path):
    return write_folders(tmp_path / "set", IMAGES, LABELS)


@pytest.mark.parametrize("level", ["", "images", "set", "train", "data/images"])
def test_class_folders_under_a_wrapper(tmp_path, level):
    write_folders(tmp_path / "set" / level, IMAGES, LABELS)
    assert content(tmp_path / "set") == PLAIN


def test_litter_is_neither_class_nor_image(folders):
    for name in (".ipynb_checkpoints/a.png", "__MACOSX/bar/b.png", "bar/._x.png", "bar/.ipynb_checkpoints/c.png"):
        save_image(folders / name)
    (folders / "bar/Thumbs.db").write_bytes(b"\xd0\xcf")
    (folders / "bar/notes.txt").write_text("hello")
    (folders / "empty").mkdir()
    assert content(folders) == PLAIN
    assert open_images(folders, "source").skipped == [str(folders / "bar/notes.txt")]


def test_odd_extensions_are_still_images(folders):
    for file, name in zip(sorted(folders.glob("bar/*")), ("a.PNG", "b.jpg", "c", "d.dat"), strict=True):
        file.rename(file.with_name(name))
    assert content(folders) == PLAIN


def test_links_are_followed_but_not_in_circles(folders, tmp_path):
    (folders / "ring").rename(tmp_path / "elsewhere")
    (folders / "ring").symlink_to(tmp_path / "elsewhere")
    (folders / "bar/up").symlink_to(folders)
    (folders / "bar/higher").symlink_to(tmp_path)
    (folders / "bar/self").symlink_to(folders / "bar/self")
    assert content(folders) == PLAIN


def test_a_loose_image_is_left_out_and_named(folders, warned):
    save_image(folders / "preview.png")
    assert content(folders) == PLAIN
    assert "preview.png" in warned()


def test_a_target_never_has_labels(folders, tmp_path):
    save_image(tmp_path / "dates/2026/05/a.png")
    save_image(tmp_path / "dates/2026/06/b.png")
    assert len(open_images(tmp_path / "dates", "target")) == 2
    for given in (tmp_path / "dates", folders, (IMAGES, LABELS), write_parquet(tmp_path / "a.parquet", IMAGES, LABELS)):
        assert open_images(given, "target").labels is None


def test_each_role_reads_its_own_split(tmp_path):
    write_folders(tmp_path / "train", IMAGES, LABELS)
    write_folders(tmp_path / "val", *shapes(3, seed=2))
    write_folders(tmp_path / "Test", *OTHER)
    assert content(tmp_path) == PLAIN
    assert content(tmp_path, "score") == content(OTHER)
    assert [len(open_images(tmp_path, role)) for role in ("target", "predict")] == [12, 21]


def test_a_class_may_be_called_train(tmp_path):
    write_folders(tmp_path, IMAGES[:3], ["bus", "car", "train"])
    assert open_images(tmp_path, "source").labels == ["bus", "car", "train"]


def test_class_names(tmp_path):
    write_folders(tmp_path, IMAGES[:5], ["10", "2", "1", "007", unicodedata.normalize("NFD", "café")])
    assert classes_of(open_images(tmp_path, "source").labels, "") == ["1", "2", "007", "10", "café"]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(["cat"] * 3, "only one class"), (["cat", "Cat"], "letter case"), (range(MAX_CLASSES + 1), "limit")],
)
def test_impossible_classes_are_refused(labels, cause):
    with pytest.raises(AcclimateError, match=cause):
        classes_of(labels, "the source")


def test_several_sources_are_matched_by_name(tmp_path):
    first = write_parquet(tmp_path / "a.parquet", IMAGES[:5], LABELS[:5], names=CLASSES[::-1])
    second = write_folders(tmp_path / "b", IMAGES[5:9], LABELS[5:9])
    assert content([first, second, (IMAGES[9:], LABELS[9:])]) == PLAIN


def test_sharded_parquet_with_splits(tmp_path):
    write_parquet(tmp_path / "data/train-00000-of-00002.parquet", IMAGES[:9], LABELS[:9])
    write_parquet(tmp_path / "data/train-00001-of-00002.parquet", IMAGES[9:], LABELS[9:])
    write_parquet(tmp_path / "data/test-00000-of-00001.parquet", *OTHER)
    assert content(tmp_path) == PLAIN
    assert content(tmp_path, "score") == content(OTHER)
    assert content(open_images(tmp_path, "source").subset([1, 8, 10])) == content(
        (IMAGES[[1, 8, 10]], LABELS[[1, 8, 10]])
    )


def test_parquet_rows_marked_unlabelled_are_not_the_last_class(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", np.concatenate([IMAGES, OTHER[0]]), [*LABELS, *[None] * 6])
    assert content(path) == PLAIN


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl"])
def test_hugging_face_metadata(tmp_path, name):
    records = [{"file_name": f"pictures/{row}.png", "label": str(label)} for row, label in enumerate(LABELS)]
    for record, image in zip(records, IMAGES, strict=True):
        save_image(tmp_path / "train" / record["file_name"], image)
    write_folders(tmp_path / "test", *OTHER)
    lines = ["file_name,label", *(",".join(each.values()) for each in records)]
    (tmp_path / "train" / name).write_text("\n".join(lines if name.endswith("csv") else map(json.dumps, records)))
    assert content(tmp_path) == PLAIN


def test_npz(tmp_path):
    np.savez(tmp_path / "a.npz", images=IMAGES, labels=LABELS)
    np.savez(tmp_path / "b.npz", IMAGES, np.searchsorted(CLASSES, LABELS), classes=CLASSES)
    np.savez_compressed(tmp_path / "c.npz", x_train=IMAGES, y_train=LABELS[:, None], x_test=OTHER[0], y_test=OTHER[1])
    assert [content(tmp_path / f"{name}.npz") for name in "abc"] == [PLAIN] * 3
    assert content(tmp_path / "c.npz", "score") == content(OTHER)


def test_npz_never_unpickles(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.savez(tmp_path / "a.npz", images=IMAGES, labels=np.array([Trap()] * 12))
    with pytest.raises(AcclimateError, match="pickle"):
        open_images(tmp_path / "a.npz", "source")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_archives(folders, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "packed", kind, tmp_path, "set")
    assert content(archive) == PLAIN
    assert open_images(archive, "target").names[0] == f"{archive}/set/bar/0.png"


@pytest.mark.parametrize("name", ["../../../../escaped.png", "a/../../escaped.png", "..\\escaped.png", "ABSOLUTE"])
def test_archives_stay_in_their_place(tmp_path, empty_cache, name):
    name = name.replace("ABSOLUTE", str(tmp_path / "escaped.png"))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped:
        zipped.writestr(name, encoded(IMAGES[0]))
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    for archive in ("a.zip", "a.tar"):
        with pytest.raises(AcclimateError, match="outside"):
            open_images(tmp_path / archive, "target")
    assert not list(tmp_path.rglob("*escaped.png"))


def test_a_link_out_of_a_tar_is_refused(tmp_path):
    link = tarfile.TarInfo("out")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.addfile(link)
    with pytest.raises(AcclimateError, match="unpack"):
        open_images(tmp_path / "a.tar", "target")


def test_an_archive_that_expands_too_far_is_refused_unwritten(tmp_path, empty_cache):
    member = tarfile.TarInfo("huge.png")
    member.size = 10**12
    (tmp_path / "a.tar").write_bytes(member.tobuf() + bytes(1024))
    with pytest.raises(AcclimateError, match="limit"):
        open_images(tmp_path / "a.tar", "target")
    assert not list(empty_cache.rglob("*.png"))


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.npz", "a.parquet"])
def test_a_damaged_container_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"not what it says" * 9)
    with pytest.raises(AcclimateError, match=name):
        open_images(tmp_path / name, "source")


@pytest.mark.parametrize(
    "form",
    [
        lambda: IMAGES.transpose(0, 3, 1, 2),
        lambda: IMAGES / 255,
        lambda: IMAGES.astype(np.float32),
        lambda: IMAGES.astype(np.int64),
        lambda: torch.from_numpy(IMAGES).permute(0, 3, 1, 2) / 255,
        lambda: list(IMAGES),
        lambda: [Image.fromarray(image) for image in IMAGES],
    ],
)
def test_arrays_in_any_form(form):
    assert content((form(), list(LABELS))) == PLAIN


def test_torch_datasets(folders):
    dataset = ImageFolder(folders)
    assert content(dataset) == PLAIN
    assert content(ConcatDataset([Subset(dataset, range(5)), Subset(dataset, range(5, 12))])) == PLAIN
    numbered = TensorDataset(torch.from_numpy(IMAGES), torch.arange(12) % 3)
    assert open_images(numbered, "source").labels == [0, 1, 2] * 4


def test_a_dataset_s_damaged_file_costs_only_its_row(folders, model):
    (folders / "bar/0.png").write_bytes(b"damaged")
    assert len(open_images(ImageFolder(folders), "source")) == 12
    assert [label is None for label in model.predict(ImageFolder(folders))] == [True] + [False] * 11


def test_one_image_or_two_are_not_mistaken_for_a_pair():
    assert [len(open_images(given, "predict")) for given in (IMAGES[0], list(IMAGES[:2]), IMAGES[:3, ..., 0])] == [
        1,
        2,
        3,
    ]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ((IMAGES, LABELS[:5]), "12 images but 5 labels"),
        ((IMAGES, np.eye(12)), "one label"),
        ((IMAGES.reshape(12, -1), LABELS), "flattened"),
        (IMAGES, "no labels"),
        (iter(IMAGES), "Cannot read images"),
        ("nowhere", "does not exist"),
    ],
)
def test_bad_input_names_its_cause(given, cause):
    with pytest.raises(AcclimateError, match=cause):
        open_images(given, "source")
