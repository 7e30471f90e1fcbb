"""A look at a sample of the source: is it symbols or photos, and would any augmentation erase its labels?"""

from contextlib import suppress
from functools import cache, cached_property, partial

import numpy as np
import torch
from torch import Tensor

from acclimate.data import probe
from acclimate.data.augment import SymbolAugment, standardise
from acclimate.data.decode import Resize
from acclimate.data.domains import as_images
from acclimate.data.formats import opened, size_of
from acclimate.data.imageset import ImageSet
from acclimate.data.store import decode_to_store
from acclimate.settings import Augmentation

SMALL_SIDE = 96
SIZE_SAMPLE = 256
SAMPLE_IMAGES = 2000
SAMPLE_CLASSES = 100
# How often the probe ranks the right class above another: digits and signs score 0.94 to 1, CIFAR-10 0.83.
DECISIVE = 0.96
USEFUL = 0.87
# Fine texture relative to contrast: strokes on a plain ground score under 0.1, photos about 0.3.
SMOOTH = 0.15
# A change erases a label if it makes this share of some class look like members of another, beyond chance.
ERASING = 0.08
STANDARD_ERRORS = 3.5
CHANGED_IMAGES = 800
# Clutter and cut-out hide parts of an image, but do not make it resemble another class.
RISKY_KINDS = (*SymbolAugment.POSES, "invert", "saturation", "gain", "blur", "lighting", "noise")


def is_small(images: ImageSet) -> bool:
    """Whether most images are small, from their headers. All are read unless a sample leaves no doubt."""
    share = _small_share(images.sample(SIZE_SAMPLE))
    return (share if abs(share - 0.5) > 0.25 or len(images) <= SIZE_SAMPLE else _small_share(images)) > 0.5


def _small_share(images: ImageSet) -> float:
    small = []
    for item in images.read(range(len(images))):
        with suppress(Exception), opened(item) as image:  # reported later, when the whole set is decoded
            small.append(min(size_of(image)) <= SMALL_SIDE)
    return sum(small) / max(len(small), 1)


class Survey:
    def __init__(self, source: ImageSet) -> None:
        self.source = source
        # The compact network reads the size that is surveyed, so the source is often decoded just once.
        self.store = cache(partial(decode_to_store, source, title="Decoding the source"))

    @cached_property
    def _sample(self) -> tuple[Tensor, Tensor]:
        """A store's first rows are a random sample, whatever the files' names and order."""
        store = self.store(Resize(probe.SIZE))
        names, labels = np.unique(list(map(str, store.labels())), return_inverse=True)
        kept = np.random.default_rng(0).permutation(len(names))[:SAMPLE_CLASSES]
        rows = np.flatnonzero(np.isin(labels, kept))[:SAMPLE_IMAGES]
        _, labels = np.unique(labels[rows], return_inverse=True)
        return as_images(torch.from_numpy(store.pixels[rows])).contiguous(), torch.from_numpy(labels)

    def looks_like_symbols(self) -> bool:
        """Whether outline and colour alone tell the classes apart."""
        images, labels = self._sample
        classes = len(labels.unique())
        if classes < 2:
            return False
        features = _Describer(images)(images)
        # A ridge regression never picks the middle one of three classes in a row; the nearest mean does.
        opinions = (
            probe.left_out_scores(features, labels, classes),
            probe.left_out_closeness(features, labels, classes),
        )
        # Unlike plain accuracy, the share of other classes that score lower does not fall with their number.
        beaten = max(float((scores < scores.gather(1, labels[:, None])).sum(1).float().mean()) for scores in opinions)
        grey = images.mean(1)
        finest = grey.diff(2, dim=1).diff(2, dim=2).flatten(1).abs().median(1).values
        texture = float((finest / grey.flatten(1).std(1).clamp_min(1e-6)).median())
        return beaten / (classes - 1) >= (USEFUL if texture < SMOOTH else DECISIVE)

    def needs_brightness(self) -> bool:
        """Whether standardising each image would erase a label."""
        if len(self._sample[1].unique()) < 2:
            return False
        raw, standardised = (_Lookalikes(*self._sample, mode).of_clean() for mode in (False, True))
        return _rose(raw, standardised, self._sample[1], 3 * ERASING)

    def erasing_kinds(self, standardised: bool) -> list[str]:
        """The kinds of augmentation that would erase a label."""
        images, labels = self._sample
        if len(labels.unique()) < 2:
            return []
        lookalikes = _Lookalikes(images, labels, standardised)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            rows = torch.arange(CHANGED_IMAGES) * len(images) // CHANGED_IMAGES  # a small source repeats
            before = lookalikes.of_clean()[rows]

            def erases(kind: str) -> bool:
                changed = SymbolAugment(probe.SIZE, Augmentation.only(kind))(images[rows])
                return _rose(before, lookalikes.of(changed, rows), labels[rows], ERASING)

            return list(filter(erases, RISKY_KINDS))


class _Describer:
    """Edges, and colours scaled so that whatever varies across these images counts."""

    def __init__(self, images: Tensor) -> None:
        self.colour_scale = 8 * (probe.colour_moments(images).std(0) + 0.02)

    def __call__(self, images: Tensor) -> Tensor:
        edges = torch.cat([probe.edge_histograms(part) for part in images.split(128)])
        return torch.cat([edges, probe.colour_moments(images) / self.colour_scale], 1)


class _Lookalikes:
    """Finds the images that lie among another class's, about as close to one as that one's own kin."""

    def __init__(self, images: Tensor, labels: Tensor, standardised: bool) -> None:
        self.labels = labels
        self.as_seen = (lambda images: standardise(images) / 4) if standardised else (lambda images: images)
        self.describe = _Describer(self.as_seen(images))
        self.clean = self.describe(self.as_seen(images))
        distances = torch.cdist(self.clean, self.clean).fill_diagonal_(torch.inf)
        kin = distances.masked_fill(labels[:, None] != labels, torch.inf).amin(1)
        self.reach = 1.2 * torch.stack(
            [kin[labels == label].quantile(0.5, interpolation="lower") for label in labels.unique()]
        )

    def of(self, changed: Tensor, rows: Tensor) -> Tensor:
        return self._among_others(self.describe(self.as_seen(changed)), rows)

    def of_clean(self) -> Tensor:
        return self._among_others(self.clean, torch.arange(len(self.clean)))

    def _among_others(self, features: Tensor, rows: Tensor) -> Tensor:
        distance, nearest = torch.cdist(features, self.clean).scatter_(1, rows[:, None], torch.inf).min(1)
        found = self.labels[nearest]
        return (found != self.labels[rows]) & (distance <= self.reach[found] + 1e-3)


def _rose(before: Tensor, after: Tensor, labels: Tensor, bar: float) -> bool:
    """Whether the share of marked images rose by `bar`, and beyond chance, in any class."""
    counts = labels.bincount().clamp_min(1)
    gained, lost = (labels.bincount(mask.float()) for mask in (after & ~before, before & ~after))
    return bool(((gained - lost > bar * counts) & (gained - lost > STANDARD_ERRORS * (gained + lost).sqrt())).any())
