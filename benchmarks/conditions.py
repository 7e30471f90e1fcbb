"""The stress benchmark's tasks, and the unkind things that it does to them."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from accuracy import TASKS
from PIL import Image, ImageDraw, ImageFilter

from acclimate.assess.assessment import assess
from acclimate.data.classes import match_classes
from acclimate.data.layouts import open_images
from acclimate.methods import Method
from acclimate.pipeline.prepare import DecodedData
from acclimate.pipeline.sources import LabelledSource
from acclimate.settings import Settings

MADE_UP = "arrows"
SKETCHED = "amazon-sketch"


@dataclass(frozen=True)
class Case:
    data: DecodedData
    truth: np.ndarray  # the target's classes, for scoring only; -1 for an image of no known class

    def with_target(self, kept: np.ndarray) -> "Case":
        return Case(replace(self.data, target=self.data.target.subset(kept)), self.truth[kept])

    def with_source(self, kept: np.ndarray) -> "Case":
        data = self.data
        return Case(replace(data, source=data.source.subset(kept), source_labels=data.source_labels[kept]), self.truth)

    def class_ranks(self, random: np.random.Generator) -> np.ndarray:
        """Each class's place, from 0 to 1, in a random order of those that the target has."""
        ranks, present = np.ones(len(self.data.classes)), np.unique(self.truth)
        ranks[present] = random.permutation(np.linspace(0, 1, len(present)))
        return ranks

    def accuracy(self, predicted: np.ndarray) -> float:
        return float((predicted == self.truth).mean())


def judged(case: Case, method: Method) -> dict:
    """The accuracy of what a trained method delivers, and its own evidence and estimate."""
    assessment = assess(method)
    return {
        "accuracy": case.accuracy(method.job.infer(assessment.network, method.job.target)[0].argmax(1).cpu().numpy()),
        "frozen": method.job.track.describes_classes,
        "adapted": assessment.adapted,
        "evidence": asdict(assessment.evidence),
        "estimate": asdict(assessment.estimate),
    }


def arrows(random: np.random.Generator, target: bool) -> tuple[np.ndarray, np.ndarray]:
    """Eight classes of one shape, which differ only in colour, brightness or direction."""
    looks = [
        ("red", 0),
        ("cyan", 0),
        ("white", 0),
        ("black", 0),
        ("white", 180),
        ("white", 90),
        ("white", 30),
        ("blue", 0),
    ]
    labels = random.integers(len(looks), size=1600)
    images = []
    for label in labels:
        colour, angle = looks[label]
        ground = int(random.integers(100, 140)) + 15 * target
        image = Image.new("RGB", (64, 64), (ground,) * 3)
        draw = ImageDraw.Draw(image)
        draw.line([10, 32, 44, 32], colour, width=5 + 3 * target)
        draw.polygon([56, 32, 40, 22, 40, 42], colour)
        moved = random.integers(-4, 5, 2).tolist()
        image = image.rotate(angle + random.uniform(-5, 5), translate=moved, fillcolor=(ground,) * 3).reduce(2)
        images.append((np.asarray(image) + random.normal(0, 3 + 9 * target, (32, 32, 3))).clip(0, 255))
    return np.array(images, np.uint8), labels


def sketch(file: Path) -> np.ndarray:
    """A photo as dark outlines on white."""
    grey = Image.open(file).convert("L").resize((168, 168))
    wide, narrow = (np.asarray(grey.filter(ImageFilter.BoxBlur(radius)), float) for radius in (3, 1))
    ink = ((wide - narrow) / (wide - narrow).std() - 0.3).clip(0, 1)
    return (255 * (1 - ink)).astype(np.uint8)


def load_case(name: str, data: Path, settings: Settings) -> Case:
    if name == MADE_UP:
        given = [arrows(np.random.default_rng(target), bool(target)) for target in (0, 1)]
    elif name == SKETCHED:
        files = sorted((data / "office31/webcam").rglob("*.jpg"))
        given = [data / "office31/amazon", (np.array(list(map(sketch, files))), [file.parent.name for file in files])]
    else:
        given = [data / folder for folder in TASKS[name]]
    source, target = (open_images(each, "source") for each in given)
    task = LabelledSource(source).prepare(open_images(target, "target"), settings)
    matched = match_classes(target.labels, task.classes)
    truth = np.where(matched.known, matched.numbers, -1)
    return Case(task, truth[task.target.rows])


def as_it_is(case: Case, random: np.random.Generator) -> Case:
    return case


def long_tailed(case: Case, random: np.random.Generator) -> Case:
    counts = np.bincount(case.truth, minlength=len(case.data.classes)).clip(1)
    wanted = np.median(counts) * 20.0 ** -case.class_ranks(random)
    return case.with_target(random.random(len(case.truth)) < (wanted / counts)[case.truth])


def a_third_of_the_classes(case: Case, random: np.random.Generator) -> Case:
    return case.with_target(case.class_ranks(random)[case.truth] <= 1 / 3)


def one_class(case: Case, random: np.random.Generator) -> Case:
    return case.with_target(case.class_ranks(random)[case.truth] == 0)


def two_uneven_classes(case: Case, random: np.random.Generator) -> Case:
    """An eighth of the classes become one class, and the rest another."""
    merged = (case.class_ranks(random) <= 1 / 8).astype(int)
    data = replace(case.data, source_labels=merged[case.data.source_labels], classes=["common", "rare"])
    return Case(data, merged[case.truth])


def unknown_classes(case: Case, random: np.random.Generator) -> Case:
    """A quarter of the classes leave the source, and make up a fifth of the target."""
    known = case.class_ranks(random) > 1 / 4
    numbers = np.where(known, known.cumsum() - 1, -1)
    strange = ~known[case.truth]
    wanted = min(strange.sum(), (~strange).sum() // 4)
    kept = [
        random.permutation(np.flatnonzero(mask))[:count] for mask, count in ((strange, wanted), (~strange, 4 * wanted))
    ]
    case = case.with_source(known[case.data.source_labels]).with_target(np.sort(np.concatenate(kept)))
    classes = [name for name, keep in zip(case.data.classes, known, strict=True) if keep]
    return Case(
        replace(case.data, source_labels=numbers[case.data.source_labels], classes=classes), numbers[case.truth]
    )


def fifty_images(case: Case, random: np.random.Generator) -> Case:
    return case.with_target(random.permutation(len(case.truth)) < 50)


def no_shift(case: Case, random: np.random.Generator) -> Case:
    moved = random.random(len(case.data.source)) < 1 / 3
    case = Case(replace(case.data, target=case.data.source.subset(moved)), case.data.source_labels[moved])
    return case.with_source(~moved)


def wrong_labels(case: Case, random: np.random.Generator) -> Case:
    labels, classes = case.data.source_labels, len(case.data.classes)
    offsets = random.integers(1, classes, len(labels)) * (random.random(len(labels)) < 0.1)
    return Case(replace(case.data, source_labels=(labels + offsets) % classes), case.truth)


def five_a_class(case: Case, random: np.random.Generator) -> Case:
    labels = case.data.source_labels
    kept = [random.permutation(np.flatnonzero(labels == label))[:5] for label in np.unique(labels)]
    return case.with_source(np.sort(np.concatenate(kept)))


CONDITIONS: dict[str, Callable[[Case, np.random.Generator], Case]] = {
    "as-is": as_it_is,
    "long-tail": long_tailed,
    "third": a_third_of_the_classes,
    "one": one_class,
    "lopsided": two_uneven_classes,
    "unknown": unknown_classes,
    "fifty": fifty_images,
    "no-shift": no_shift,
    "noisy": wrong_labels,
    "five-shot": five_a_class,
}
