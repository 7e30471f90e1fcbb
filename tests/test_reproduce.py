"""Recipes, and the papers' data sets from small files in their official formats."""

import bz2
import pickle
import struct

import numpy as np
import pytest
import torch
import torchvision
from helpers import CLASSES, pixels_of, save_image, shapes, write_folders, write_parquet
from scipy.io import savemat

from acclimate import AcclimateError
from acclimate.nets.papers import WholeMapConvolution
from acclimate.papers.data_sets import READERS, open_named
from acclimate.papers.reproduce import Recipe, recipe_names
from acclimate.pipeline.train import options_of
from acclimate.settings import Settings, changed
from acclimate.tracks import track_for
from acclimate.tracks.blueprint import Blueprint

IMAGES = shapes(3, shifted=True)[0]


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    for kind in ("MNIST", "SVHN", "GTSRB", "CIFAR10", "STL10"):
        monkeypatch.setattr(getattr(torchvision.datasets, kind), "download", lambda _: None)


@pytest.mark.parametrize("name", recipe_names())
def test_every_row_of_every_recipe_is_valid(name):
    recipe = Recipe.named(name)
    assert recipe.table["published"].keys() <= set(recipe.table["rows"])
    assert all(recipe.table[role].split("/")[0] in READERS for role in ("source", "target", "score"))
    for row in recipe.table["rows"]:
        full, quick = (options_of(changed(Settings(), recipe.settings(row, each))) for each in ("best", "quick"))
        assert 0 < quick.steps + quick.warm_steps < full.steps + full.warm_steps


def test_the_literal_row_is_table_5():
    options = options_of(changed(Settings(), Recipe.named("tripnet-svhn-mnist").settings("literal", "best")))
    found = options.beta_sep, options.beta_c, options.beta_p, options.lambda_s, options.lambda_t, options.threshold
    assert found == (1.5, 1, 4, 0.5, 0.8, 0.999)
    assert (options.labelling, options.statistics, options.warm_steps, options.steps) == (
        "same-pass",
        "both",
        20000,
        1000,
    )


@pytest.mark.parametrize(
    ("paper", "row", "published"),
    [pytest.param("tripnet", "wbf", 12.5, marks=pytest.mark.long), ("collab", "collab", 37.5)],
)
def test_reproduce_reports_beside_the_paper_and_continues(cli, tmp_path, paper, row, published):
    for name, split, shifted in (("mnist", "train", False), ("usps", "train", True), ("usps", "test", True)):
        write_parquet(tmp_path / name / f"{split}.parquet", *shapes(12, shifted))
    (tmp_path / "mine.toml").write_text(
        f'paper = "{paper}"\ntitle = "Mine"\nsource = "mnist/train"\ntarget = "usps/train"\nscore = "usps/test"\n'
        f'rows = ["{row}"]\npublished = {{ {row} = {published} }}\nefforts = {{ quick = 0.5 }}\nshorten = ["steps"]\n'
        "settings = { options = { warm_steps = 0, steps = 4, batch = 4 } }\n"
    )
    arguments = ["reproduce", tmp_path / "mine.toml", "--data", tmp_path, "-o", tmp_path / "out", "--effort", "quick"]
    first = cli(*arguments, "--seeds", 1)
    assert "Shortened to 50.0%" in first.out and str(published) in first.out, first.err
    run = tmp_path / "out/mine/quick" / row / "seed-0"
    finished = (run / "summary.json").stat().st_mtime_ns
    assert "±" in cli(*arguments, "--seeds", 2).out
    assert (run / "summary.json").stat().st_mtime_ns == finished
    assert (run / "companions/adaptation/model.safetensors").exists() == (paper == "collab")


def test_mnist_and_usps(tmp_path):
    raw = tmp_path / "mnist/MNIST/raw"
    raw.mkdir(parents=True)
    for prefix in ("train", "t10k"):
        (raw / f"{prefix}-images-idx3-ubyte").write_bytes(
            struct.pack(">4I", 2051, 3, 32, 32) + IMAGES[..., 0].tobytes()
        )
        (raw / f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2I3B", 2049, 3, 7, 0, 9))
    images = open_named("mnist", "test", tmp_path)
    assert images.labels == ["7", "0", "9"] and np.array_equal(pixels_of(images)[..., 1], IMAGES[..., 0])
    (tmp_path / "usps").mkdir()
    values = " ".join(f"{index}:1" for index in range(1, 257))
    (tmp_path / "usps/usps.bz2").write_bytes(bz2.compress(f"1 {values}\n10 {values}\n".encode()))
    assert open_named("usps", "train", tmp_path).labels == ["0", "9"]


@pytest.mark.parametrize(
    ("name", "split", "file", "zero"),
    [("svhn", "extra", "extra_32x32.mat", 10), ("syndigits", "train", "synth_train_32x32.mat", 0)],
)
def test_matlab_digits(tmp_path, name, split, file, zero):
    (tmp_path / name).mkdir()
    savemat(tmp_path / name / file, {"X": IMAGES.transpose(1, 2, 3, 0), "y": [[zero], [1], [9]]})
    images = open_named(name, split, tmp_path)
    assert images.labels == ["0", "1", "9"] and np.array_equal(pixels_of(images), IMAGES)


def test_both_sets_of_signs_name_their_classes_alike(tmp_path):
    save_image(tmp_path / "synsigns/train/87238.png")
    (tmp_path / "synsigns/train_labelling.txt").write_text("train/87238.png 7 0\n")
    save_image(tmp_path / "gtsrb/GTSRB/Final_Training/Images/00007/00000_00000.ppm")
    save_image(tmp_path / "gtsrb/gtsrb/GTSRB/Final_Test/Images/00000.ppm")
    (tmp_path / "gtsrb/gtsrb/GT-final_test.csv").write_text("Filename;Width;ClassId\n00000.ppm;32;7\n")
    sets = [("synsigns", "train"), ("gtsrb", "train"), ("gtsrb", "test")]
    assert [open_named(*each, tmp_path).labels for each in sets] == [["07"]] * 3


def test_stl_and_cifar_share_nine_classes(tmp_path, monkeypatch):
    monkeypatch.setattr(torchvision.datasets.cifar, "check_integrity", lambda *_: True)
    monkeypatch.setattr(torchvision.datasets.stl10, "check_integrity", lambda *_: True)
    cifar, stl = tmp_path / "cifar10/cifar-10-batches-py", tmp_path / "stl10/stl10_binary"
    cifar.mkdir(parents=True)
    stl.mkdir(parents=True)
    names = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
    (cifar / "batches.meta").write_bytes(pickle.dumps({"label_names": names}))
    (cifar / "test_batch").write_bytes(pickle.dumps({"data": np.zeros((10, 3072), np.uint8), "labels": [*range(10)]}))
    (stl / "class_names.txt").write_text("airplane\nbird\ncar\ncat\ndeer\ndog\nhorse\nmonkey\nship\ntruck\n")
    (stl / "train_X.bin").write_bytes(bytes(10 * 3 * 96 * 96))
    (stl / "train_y.bin").write_bytes(bytes(range(1, 11)))
    source, scored = (Recipe.named("collab-stl-cifar").images(role, tmp_path) for role in ("source", "score"))
    assert source.labels[:3] == ["airplane", "bird", "automobile"]
    assert sorted(source.labels) == scored.labels == [name for name in names if name != "frog"]
    assert pixels_of(source).shape == (9, 32, 32, 3)


def test_office_and_visda(tmp_path):
    write_folders(tmp_path / "office31/amazon/images", IMAGES, CLASSES)
    write_folders(tmp_path / "office31/dslr", IMAGES, CLASSES)
    assert (
        open_named("office31", "amazon", tmp_path).labels == open_named("office31", "dslr", tmp_path).labels == CLASSES
    )
    with pytest.raises(AcclimateError, match="Get it from"):
        open_named("visda", "validation", tmp_path)
    save_image(tmp_path / "visda/validation/trunk01/18ea5222.jpg")
    (tmp_path / "visda/validation/image_list.txt").write_text("trunk01/18ea5222.jpg 11\n")
    assert open_named("visda", "validation", tmp_path).labels == ["truck"]


def test_the_papers_networks_have_their_stated_shapes():
    tripnet, vada = (track_for(Blueprint(name, 32)).new_network(10) for name in ("tripnet-cnn", "vada-cnn"))
    assert (tripnet.width, vada.width, vada.middle_width) == (512, 64, 8 * 8 * 64)
    assert [layer.out_features for layer in tripnet.head if hasattr(layer, "out_features")] == [256, 128, 50, 10]
    assert tripnet.head[1].weight.abs().max().item() == pytest.approx((6 / (512 + 256)) ** 0.5, rel=0.01)


def test_the_whole_map_convolution_is_a_convolution():
    layer, maps = WholeMapConvolution(5, 7, 4, bias=False), torch.randn(3, 5, 4, 4)
    assert torch.allclose(layer(maps), torch.nn.functional.conv2d(maps, layer.weight), atol=1e-5)


def test_alexnet_from_a_local_file_matches_torchvision_s(tmp_path):
    original = torchvision.models.alexnet().eval()
    torch.save(original.state_dict(), tmp_path / "alexnet.pth")
    network = (
        track_for(Blueprint("alexnet", 227, pretrained=True), weights_file=str(tmp_path / "alexnet.pth"))
        .new_network(31)
        .eval()
    )
    images = torch.rand(2, 3, 227, 227)
    latent = original.features(network.encoder[0](images)).flatten(1)
    assert latent.shape[1] == 9216 and torch.allclose(network(images).features, latent, atol=1e-5)
    assert torch.allclose(network.head[:6](latent), original.classifier[:6](latent), atol=1e-5)
