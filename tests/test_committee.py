"""Unlike members and the class names, with tiny stand-ins for the backbones. The real ones run beside the real data."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from helpers import rows_of, same_weights, shapes
from PIL import Image

import acclimate
from acclimate import AcclimateError
from acclimate.data.descriptions import read_descriptions
from acclimate.data.layouts import open_images
from acclimate.methods import registered
from acclimate.methods.auto.members import weights_by_agreement
from acclimate.pipeline.sources import LabelledSource
from acclimate.pipeline.train import TrainingData
from acclimate.runtime.hardware import choose_hardware
from acclimate.settings import Settings
from acclimate.tracks import choice, committee, pretrained, siglip, track_for, tuned
from acclimate.tracks.extractors import FrozenExtractor

SOURCE, (TARGET, TRUTH) = shapes(60), shapes(45, shifted=True)
SHORT = {"verbose": False, "options": {"warm_steps": 25, "steps": 25, "batch": 16}}


@pytest.fixture(scope="module")
def tiny_cnn(tmp_path_factory):
    folder, arguments = tmp_path_factory.mktemp("tiny-cnn"), {"channels": [8, 8, 8, 16], "layers": [1, 1, 1, 1]}
    torch.manual_seed(0)
    model = timm.create_model("resnet18", num_classes=0, zero_init_last=False, **arguments)
    timm.models.save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
    return folder


@pytest.fixture
def read(monkeypatch, local_backbone, tiny_cnn):
    """Makes the tiny backbones the default ones. Returns the list of the names that are read."""
    texts = []

    def embed(names):
        texts.append(list(names))
        return torch.randn(len(names), 96, generator=torch.Generator().manual_seed(0))

    monkeypatch.setattr(choice, "is_small", lambda _: False)
    monkeypatch.setattr(choice, "SMALL_DINO", str(local_backbone))
    monkeypatch.setattr(choice, "TUNED_CNN", str(tiny_cnn))
    blueprint = pretrained.describe(str(local_backbone), 0, False, True)
    monkeypatch.setattr(siglip, "BLUEPRINT", replace(blueprint, backbone="reader", role="reads names"))
    monkeypatch.setattr(siglip, "vision_trunk", lambda _: pretrained.pretrained_trunk(blueprint))
    monkeypatch.setattr(siglip, "embed_names", embed)
    monkeypatch.setattr(tuned, "STEPS", 6)
    return texts


def test_the_saved_committee_gives_the_run_s_labels_offline_and_as_onnx(read, tmp_path, monkeypatch, empty_cache):
    import onnxruntime

    model = acclimate.adapt(
        SOURCE, TARGET, output=tmp_path / "run", precision="float32", monitor=(TARGET, TRUTH), **SHORT
    )
    assert sum(model.summary["members"].values()) == pytest.approx(1, abs=0.01)
    assert str(tmp_path.parent) not in (tmp_path / "run/model/config.json").read_text()
    shutil.rmtree(empty_cache)
    for module, name in ((pretrained, "pretrained_trunk"), (siglip, "vision_trunk"), (siglip, "embed_names")):
        monkeypatch.delattr(module, name)
    loaded = acclimate.load(tmp_path / "run", precision="float32")
    assert list(loaded.predict(TARGET)) == [row["label"] for row in rows_of(tmp_path / "run/predictions.csv")]
    assert acclimate.evaluate(loaded, (TARGET, TRUTH))["accuracy"] == model.summary["monitor"]["delivered"]["accuracy"]
    loaded.export(tmp_path / "m.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"pixels": TARGET})[0]
    assert np.allclose(exported, loaded.predict_proba(TARGET), atol=1e-3)
    loaded.save(tmp_path / "again")
    assert np.array_equal(
        acclimate.load(tmp_path / "again", precision="float32").predict_proba(TARGET), loaded.predict_proba(TARGET)
    )
    assert (
        acclimate.adapt(loaded, TARGET, options={"steps": 2}, verbose=False).summary["members"]
        == model.summary["members"]
    )


def test_the_result_depends_neither_on_the_cache_nor_on_the_target_s_order(read, empty_cache):
    first, cached = (acclimate.adapt(SOURCE, target, **SHORT) for target in (TARGET, TARGET[::-1]))
    assert same_weights(first, cached)


def test_every_method_runs_on_a_committee(read):
    options = {"warm_steps": 2, "steps": 2, "batch": 8}
    summaries = acclimate.compare(SOURCE, TARGET, registered(), score=(TARGET, TRUTH), options=options)
    assert [len(each["members"]) > 1 for each in summaries] == [True] * len(registered())


def test_the_cnn_is_tuned_and_only_auto_gives_it_the_target_s_statistics(read):
    data = LabelledSource.open(SOURCE, Settings()).prepare(open_images(TARGET, "target"), Settings())
    published = data.track.members[2].weights
    plain, adapted = (data.arrays_for(Settings(name)).track.members[2] for name in ("source-only", "auto"))
    for name, trained in (("model.layer1.0.conv1.weight", False), ("model.layer4.0.conv1.weight", True)):
        assert torch.equal(plain.weights[name], adapted.weights[name])
        assert torch.equal(plain.weights[name], published[name]) != trained
    assert not torch.equal(plain.weights["model.bn1.running_mean"], adapted.weights["model.bn1.running_mean"])
    assert plain.blueprint.mean[0] < 0.2 < 0.4 < adapted.blueprint.mean[0]


def test_names_descriptions_and_the_setting_that_turns_them_off(read, cli, data, tmp_path):
    (tmp_path / "words.csv").write_text("Class;Description\nRING;a round, hollow shape\n")
    (tmp_path / "c.toml").write_text("[options]\nwarm_steps = 2\nsteps = 2")
    result = cli(
        "adapt",
        data.source,
        data.target,
        "--classes",
        tmp_path / "words.csv",
        "--config",
        tmp_path / "c.toml",
        "-o",
        tmp_path / "run",
    )
    assert "Votes:" in result.out and read == [["bar", "cross", "a round, hollow shape"]]
    assert (
        acclimate.adapt(SOURCE, TARGET, names=False, **SHORT).summary["members"]["class names"] == 0 and len(read) == 1
    )
    with pytest.raises(AcclimateError, match="rnig"):
        acclimate.adapt(SOURCE, TARGET, classes={"rnig": "round"}, **SHORT)


@pytest.mark.parametrize(
    "text",
    [
        "03,a cat, small\n04,a dog",
        'class,description\n03,"a cat, small"\n\n04,a dog',
        "Notes\ndescription\tclass\na cat, small\t03\na dog\t04",
    ],
)
def test_a_table_of_descriptions(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert read_descriptions(tmp_path / "a.csv") == {"03": "a cat, small", "04": "a dog"}


def test_of_a_large_set_the_dear_members_read_only_a_sample(read, monkeypatch, empty_cache):
    monkeypatch.setitem(committee.IMAGES_UP_TO, "normal", 40)
    counts, encode = [], FrozenExtractor.encode

    def counted(self, pixels, hardware):
        counts.append(len(pixels) * (self.blueprint.role == "tuned"))
        return encode(self, pixels, hardware)

    monkeypatch.setattr(FrozenExtractor, "encode", counted)
    model = acclimate.adapt(SOURCE, TARGET, **SHORT)
    assert sum(counts) == 40 and not model.blueprint.members and model.summary["counts"]["reviewed"] == 0


def test_weights_are_cohen_s_kappa():
    labels = torch.tensor([0, 0, 1, 1] * 5)
    right, half, constant = labels, torch.tensor([0, 0, 1, 0] * 5), 0 * labels
    weights = weights_by_agreement(torch.stack([right, half, constant, right], 1), labels, 2, torch.tensor(0.5))
    assert (weights / weights[0]).tolist() == pytest.approx([1, 0.5, 0.02, 0.25], abs=1e-4)


def test_members_teach_each_other_and_a_useless_one_loses_its_vote(read, local_backbone):
    """The first member tells classes 0 and 1 from 2 and 3 in the target, the second the odd from the even."""
    track = track_for(choice.committee_around(pretrained.describe(str(local_backbone), 0, False, True)))
    random, labels = torch.Generator().manual_seed(0), torch.arange(400) % 4
    means = [torch.randn(4, member.width, generator=random) for member in track.members]

    def features(*parts):
        return (torch.cat(parts, 1) + 0.7 * torch.randn(400, track.extractor.width, generator=random)).numpy()

    source = features(*(each[labels] for each in means))
    blurred = [each[labels].lerp(each[labels ^ twin], 0.47) for each, twin in zip(means, (1, 2), strict=False)]
    target = features(*blurred, means[2][torch.randperm(400, generator=random) % 4])
    data = TrainingData(source, labels.numpy(), target, list(range(4)), track, choose_hardware("cpu"))
    method, _ = data.train(Settings(effort="quick", options={"warm_steps": 100, "steps": 150}))
    inputs = torch.from_numpy(target)
    before, after = (
        (each.opinions(inputs) == labels[:, None]).float().mean(0) for each in (method.anchor, method.network)
    )
    assert (after[:2] > before[:2]).all() and method.network.head.weights[2] < 0.15
    assert (method.job.infer(method.network, method.job.target)[0].argmax(1) == labels).float().mean() > before.max()


@pytest.mark.long
def test_siglip_matches_the_transformers_library():
    transformers = pytest.importorskip("transformers")
    theirs = transformers.SiglipModel.from_pretrained(siglip.REPOSITORY).eval()
    tokens = transformers.AutoTokenizer.from_pretrained(siglip.REPOSITORY)(
        ["this is a photo of back pack.", "back pack"], padding="max_length", max_length=64, return_tensors="pt"
    )
    image = torch.tensor(np.asarray(Image.fromarray(TARGET[1]).resize((160, 160)))).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        text = torch.nn.functional.normalize(theirs.text_model(**tokens).pooler_output).mean(0, keepdim=True)
        seen = theirs.vision_model(2 * image - 1, interpolate_pos_encoding=True).pooler_output
        assert torch.cosine_similarity(siglip.vision_trunk(siglip.BLUEPRINT).eval()(image), seen) > 0.9999
    assert torch.cosine_similarity(siglip.embed_names(["Back_pack"]), text) > 0.9999
