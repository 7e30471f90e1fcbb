"""Labels as data sets really come: datasets, data frames, splits, batches and tables."""

import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest
import timm.data
import torch
from helpers import BRIEF, CLASSES, content, encoded, save_image, shapes, write_folders
from PIL import Image
from torch.utils.data import Subset
from torchvision.datasets import ImageFolder

import acclimate
from acclimate import AcclimateError
from acclimate.data.classes import classes_of, match_classes
from acclimate.data.layouts import open_images

IMAGES, LABELS = shapes(12)
PLAIN, OTHER = content((IMAGES, LABELS)), shapes(6, seed=1)
OWN_ORDER = {"ring": 0, "bar": 1, "cross": 2}


@pytest.fixture
def folders(tmp_path):
    return write_folders(tmp_path / "set", IMAGES, LABELS)


def write_flat(folder, images=IMAGES):
    return [save_image(folder / f"{row}.png", image) for row, image in enumerate(images)]


def test_a_dataset_s_own_order_of_classes(folders):
    class OwnOrder(ImageFolder):
        def find_classes(self, directory):
            return CLASSES, OWN_ORDER

    assert content(OwnOrder(folders)) == content(timm.data.ImageDataset(str(folders), class_map=OWN_ORDER)) == PLAIN


def test_labels_are_what_the_dataset_serves(folders):
    class AllRings(Subset):
        __getitems__ = None

        def __getitem__(self, row):
            return self.dataset[row][0], 2

    edited = ImageFolder(folders)
    edited.samples = edited.samples[::-3]
    assert open_images(edited, "source").labels == ["ring", "ring", "cross", "bar"]
    assert open_images(AllRings(ImageFolder(folders), range(3)), "source").labels == [2] * 3
    assert content(ImageFolder(folders, target_transform=torch.tensor)) == PLAIN
    assert set(open_images(ImageFolder(folders, target_transform=lambda label: label + 7), "source").labels) == {
        7,
        8,
        9,
    }


def test_classes_that_were_dropped_and_renumbered(folders):
    dataset = ImageFolder(folders)
    dataset.samples, dataset.classes = [(path, label - 1) for path, label in dataset.samples if label], CLASSES[1:]
    assert content(dataset) == [pair for pair in PLAIN if pair[0] != "bar"]


def test_hugging_face_datasets():
    datasets = pytest.importorskip("datasets")
    features = datasets.Features({"photo": datasets.Image(), "shape": datasets.ClassLabel(names=list(OWN_ORDER))})
    columns = {"photo": list(map(Image.fromarray, [*IMAGES, IMAGES[0]])), "shape": [*map(OWN_ORDER.get, LABELS), -1]}
    dataset = datasets.Dataset.from_dict(columns, features)
    undecoded = dataset.cast_column("photo", datasets.Image(decode=False))
    both = datasets.DatasetDict(train=dataset, test=dataset.select([0]))
    for given in (dataset, dataset.shuffle(0), dataset.with_format("torch"), undecoded, both):
        assert content(given) == PLAIN


def test_frames_series_and_arrays_of_paths(tmp_path):
    frame = pd.DataFrame({"image": list(map(str, write_flat(tmp_path))), "label": LABELS}).sample(
        frac=1, random_state=0
    )
    in_memory = frame.assign(image=[Image.open(path) for path in frame.image])
    blank = pd.concat([frame, frame[:1].assign(label=None)]).astype("string")
    pairs = [(frame.image, frame.label), (frame[["image"]], frame[["label"]]), (frame.image.to_numpy(str), frame.label)]
    for given in (frame, frame.astype({"label": "category"}), frame.set_index("image"), in_memory, blank, *pairs):
        assert content(given) == PLAIN
    for given in (frame, frame.image, frame.image.to_numpy(), frame.image.to_numpy(str)):
        assert open_images(given, "predict").names == list(frame.image)


@pytest.mark.parametrize(
    ("train", "test", "unlabelled"),
    [
        ("seg_train/seg_train", "seg_test/seg_test", "seg_pred/seg_pred"),
        ("train", "eval", "test"),
        ("TrainingSet", "TestSet", None),
        ("train/images", "holdout/images", "new"),
        ("Training Data", "Pruefung", None),
    ],
)
def test_splits_are_known_by_their_structure(tmp_path, train, test, unlabelled):
    write_folders(tmp_path / train, IMAGES, LABELS)
    write_folders(tmp_path / test, *OTHER)
    if unlabelled:
        write_flat(tmp_path / unlabelled)
    assert content(tmp_path) == PLAIN and content(tmp_path, "score") == content(OTHER)


def test_splits_inside_the_classes(tmp_path):
    write_folders(tmp_path, IMAGES, [f"{label}/train" for label in LABELS])
    write_folders(tmp_path, OTHER[0], [f"{label}/test" for label in OTHER[1]])
    assert content(tmp_path) == PLAIN and content(tmp_path, "score") == content(OTHER)


@pytest.mark.parametrize(
    "folders",
    [
        ["train_station", "test_tube"],
        ["bus/day1", "bus/day2", "car/day1", "car/day2", "train/day1", "train/day2"],
        ["cat/tabby", "cat/siamese", "dog/pug", "dog/collie"],
    ],
)
def test_classes_that_only_resemble_splits_or_batches(tmp_path, folders):
    write_folders(tmp_path, IMAGES[: len(folders)], folders)
    assert sorted(open_images(tmp_path, "source").labels) == sorted(name.split("/")[0] for name in folders)


@pytest.mark.parametrize("batches", [("batch_1", "batch_2"), ("north", "south")])
def test_two_levels_that_could_be_the_classes_need_a_choice(tmp_path, batches, model):
    write_folders(tmp_path / batches[0], IMAGES[:6], LABELS[:6])
    write_folders(tmp_path / batches[1], IMAGES[6:], LABELS[6:])
    with pytest.raises(AcclimateError, match="--class-folders inner"):
        open_images(tmp_path, "source")
    assert content(tmp_path, class_folders="inner") == PLAIN
    assert set(open_images(tmp_path, "source", class_folders="outer").labels) == set(batches)
    assert list(acclimate.evaluate(model, tmp_path)["per_class"]) == CLASSES
    assert len(open_images(tmp_path, "target")) == 12


def test_adapt_prints_the_classes(cli, data, tmp_path):
    assert (
        "Classes: bar, cross, ring"
        in cli("adapt", data.source, data.target, "--config", data.brief, "-o", tmp_path).err
    )


@pytest.mark.parametrize("extension", [".png", ""])
def test_a_competition_s_layout(tmp_path, extension):
    write_flat(tmp_path / "train_images")
    write_flat(tmp_path / "test_images", OTHER[0])
    ids = [f"{row}{extension}" for row in range(12)]
    pd.DataFrame({"image_id": ids, "diagnosis": LABELS}).to_csv(tmp_path / "train.csv", index=False)
    pd.DataFrame({"image_id": ids[:6], "diagnosis": "bar"}).to_csv(tmp_path / "sample_submission.csv", index=False)
    assert content(tmp_path) == content(tmp_path / "train.csv") == content(tmp_path, "score") == PLAIN


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.parquet", "metadata.jsonl", "labels.xlsx"])
def test_tables_of_every_format_with_a_split_column(tmp_path, name):
    files = [f"images/{path.name}" for path in write_flat(tmp_path / "images", [*IMAGES, *OTHER[0]])]
    frame = pd.DataFrame({"file_name": files, "kind": [*LABELS, *OTHER[1]], "split": ["train"] * 12 + ["Test"] * 6})
    writers = {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}
    path = tmp_path / name
    writers.get(path.suffix[1:], lambda path, index: frame.to_json(path, orient="records", lines=True))(
        path, index=False
    )
    for given in (path, tmp_path):
        assert content(given) == PLAIN and content(given, "score") == content(OTHER)
    assert [len(open_images(path, role)) for role in ("target", "predict")] == [12, 18]


@pytest.mark.parametrize(("kind", "header"), [(int, True), (float, True), (bool, True), (int, False)])
def test_one_hot_columns(tmp_path, warned, kind, header):
    frame = pd.get_dummies(pd.Series(LABELS, [path.name for path in write_flat(tmp_path)]), dtype=kind)
    frame.to_csv(tmp_path / "_classes.csv", header=header)
    expected = PLAIN if header else content((IMAGES, np.searchsorted(CLASSES, LABELS)))
    assert content(tmp_path / "_classes.csv") == content(tmp_path) == expected
    assert ("no header" in warned()) != header


def labels_from(folder, text):
    write_flat(folder, IMAGES[:3])
    (folder / "a.csv").write_text(text)
    return open_images(folder / "a.csv", "source").labels


def test_whole_numbers_with_a_decimal_zero(tmp_path):
    assert labels_from(tmp_path, "path,label\n0.png,1\n1.png,1.0\n2.png,2.0") == ["1", "1", "2"]
    assert labels_from(tmp_path, "path,label\n0.png,0.5\n1.png,1.0\n2.png,1.10") == ["0.5", "1.0", "1.10"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label\n0.png,cat\n./0.png,dog", "two labels"),
        ("path,label\n0.png,cat\n1.png,dog\n2.png,cat|dog", "lists several"),
        ("path,label\n0.png,\"['cat', 'dog']\"", "lists several"),
        ("path,cat,dog\n0.png,1,0\n1.png,1,1", "line 3.*cat, dog"),
        ("path,cat,dog\n0.png,1,0\n1.png,#N/A,1\n2.png,0,1", "line 3.*N/A"),
        ("0001,cat\n0002,dog", "column named path"),
    ],
)
def test_a_table_that_contradicts_itself_is_refused(tmp_path, text, cause):
    with pytest.raises(AcclimateError, match=cause):
        labels_from(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "remark"),
    [("0.png,640,cat\n1.png,480,dog", "column 2"), ("path,label\n0.png,rust\n1.png,scab\n2.png,rust scab", "several")],
)
def test_a_guess_is_announced(tmp_path, warned, text, remark):
    labels_from(tmp_path, text)
    assert remark in warned()


def test_a_mistyped_split_is_named(tmp_path, warned):
    assert labels_from(tmp_path, "path,label,split\n0.png,a,train\n1.png,b,trian") == ["a"] and "trian" in warned()


def test_images_that_the_metadata_lacks_are_named(tmp_path, warned):
    write_flat(tmp_path, IMAGES[:3])
    (tmp_path / "metadata.csv").write_text("file_name,label\n0.png,a\n1.png,b")
    assert open_images(tmp_path, "source").labels == ["a", "b"] and "2.png" in warned()


def test_a_table_beside_class_folders(folders):
    files = [path.relative_to(folders) for path in sorted(folders.glob("*/*"))]
    pd.DataFrame({"path": files, "label": np.arange(12) // 4}).to_csv(folders / "numbers.csv", index=False)
    assert content(folders) == PLAIN
    pd.DataFrame({"path": files, "label": np.arange(12) % 2}).to_csv(folders / "numbers.csv", index=False)
    with pytest.raises(AcclimateError, match="Give that table"):
        open_images(folders, "source")
    assert content(folders, class_folders="outer") == PLAIN


def test_one_image_in_two_class_folders_is_named(folders, warned):
    save_image(folders / "ring/copy.png", IMAGES[0])
    acclimate.adapt(folders, IMAGES, **BRIEF)
    assert "copy.png" in warned()


@pytest.mark.parametrize(("form", "encoding"), [("NFC", "utf-8"), ("NFD", "utf-8"), ("NFC", "cp437")])
def test_accents_in_a_zip_without_the_flag(tmp_path, form, encoding):
    name = unicodedata.normalize(form, "café").encode(encoding)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped:
        for folder in ("Q" * len(name), "tea"):
            zipped.writestr(f"{folder}/a.png", encoded(IMAGES[0]))
    (tmp_path / "a.zip").write_bytes((tmp_path / "a.zip").read_bytes().replace(b"Q" * len(name), name))
    assert open_images(tmp_path / "a.zip", "source").labels == ["café", "tea"]


def test_a_list_and_a_disk_may_spell_accents_differently(tmp_path):
    file = save_image(tmp_path / "é" / unicodedata.normalize("NFD", "à.png"))
    (tmp_path / "a.csv").write_text("path,label\né/à.png,x")
    assert open_images(tmp_path / "a.csv", "source").names == [str(file)]


def test_the_rule_for_class_names():
    classes = ["Tomato___Late_blight", "0 - zero", "007", "A", "a", "B+", "B-"]
    labels = ["tomato late blight", 0, "7.0", "a", "b-", "B", "tomato"]
    assert match_classes(labels, classes).to_list() == [0, 1, 2, 4, 6, None, None]
    with pytest.raises(AcclimateError, match="separators"):
        classes_of(["late blight", "late_blight"], "the source")


def test_sources_and_scores_match_by_that_rule(model):
    parts = [(IMAGES[:2], ["0 - zero", "Big_cat"]), (IMAGES[2:4], [0, "big cat"])]
    assert open_images(parts, "source").labels == ["0 - zero", "Big_cat"] * 2
    assert acclimate.evaluate(model, (IMAGES, np.char.upper(LABELS))) == acclimate.evaluate(model, (IMAGES, LABELS))
