"""Tell small symbol-like images, best learnt from scratch, from photos, which need a pretrained backbone."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from acclimate.data.decode import Resize, decode_chunk, open_image
from acclimate.data.domains import as_input
from acclimate.data.imageset import ImageSet

SMALL_SIDE = 96
PROBE_IMAGES = 2000
PROBE_CLASSES = 100
# How often outlines rank the right class above another: digits and signs score 0.94 to 1, CIFAR-10 0.82.
DECISIVE_SHAPE = 0.95
USEFUL_SHAPE = 0.87
# Fine texture relative to contrast: strokes on a plain ground score under 0.1, photos about 0.3.
SMOOTH = 0.15


def typical_side(images: ImageSet) -> float:
    """The median shorter side of a sample, from headers alone."""
    sample = images.sample(64)
    sides = []
    for item in sample.read(range(len(sample))):
        try:
            sides.append(min(open_image(item).size))
        except Exception:  # reported later, when the whole set is decoded
            continue
    return float(np.median(sides)) if sides else np.inf


def looks_like_symbols(source: ImageSet) -> bool:
    """Whether outline alone tells the source's classes apart."""
    names, labels = np.unique([str(label) for label in source.labels or ()], return_inverse=True)
    kept = np.random.default_rng(0).permutation(len(names))[:PROBE_CLASSES]
    sample = source.subset(np.flatnonzero(np.isin(labels, kept)).tolist()).sample(PROBE_IMAGES)
    chunk = decode_chunk(list(sample.read(range(len(sample)))), Resize(32))
    readable = [row for row in range(len(sample)) if row not in chunk.problems]
    present, labels = np.unique([str(label) for label in sample.labels or ()], return_inverse=True)
    if len(present) < 2 or not readable:
        return False
    grey = as_input(torch.from_numpy(chunk.pixels[readable])).mean(1, keepdim=True)
    shape = _pairwise_accuracy(edge_histograms(grey), torch.from_numpy(labels[readable]))
    return shape >= DECISIVE_SHAPE or (shape >= USEFUL_SHAPE and _texture(grey) < SMOOTH)


def edge_histograms(grey: Tensor) -> Tensor:
    """How much edge of each of eight directions lies in each cell of a 7x7 grid, blind to colour and polarity."""
    across = grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2]
    down = grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1]
    strength, angle = across.hypot(down), down.atan2(across)
    cells = [
        F.adaptive_avg_pool2d(strength * (angle - turn * torch.pi / 8).cos().square().square().square(), 7)
        for turn in range(8)
    ]
    return F.normalize(torch.cat(cells, 1).sqrt().flatten(1))


def left_out_scores(features: Tensor, labels: Tensor) -> Tensor:
    """Each image's class scores from a ridge regression fitted on all the others, in closed form."""
    features = torch.cat([features - features.mean(0), torch.ones(len(features), 1)], 1)
    wanted = F.one_hot(labels).float()
    wanted -= wanted.mean(0)
    solved = torch.linalg.solve(features.T @ features + torch.eye(features.shape[1]), features.T)
    leverage = (features * solved.T).sum(1, keepdim=True)
    return (features @ (solved @ wanted) - leverage * wanted) / (1 - leverage)


def _pairwise_accuracy(features: Tensor, labels: Tensor) -> float:
    """Unlike plain accuracy, this does not fall with the number of classes."""
    scores = left_out_scores(features, labels)
    beaten = (scores.gather(1, labels[:, None]) > scores).sum(1)
    return float(beaten.float().mean() / max(scores.shape[1] - 1, 1))


def _texture(grey: Tensor) -> float:
    finest = grey.diff(2, dim=2).diff(2, dim=3).flatten(1).abs().median(1).values
    return float((finest / grey.flatten(1).std(1).clamp_min(1e-6)).median())
