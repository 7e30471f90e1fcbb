"""The peers' side of each comparison: skada's DANN, and the plain timm loop that a user would write."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from skada.deep import DANN
from skorch.callbacks import Callback
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from acclimate.losses import reverse_gradient
from acclimate.nets.heads import perceptron

BATCH = 64  # from each domain
REVERSAL = 0.1


class Classifier(nn.Module):
    """skada reads the features from a named layer."""

    def __init__(self, encode: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.encode, self.features, self.head = encode, nn.Identity(), nn.Linear(width, classes)

    def forward(self, inputs: Tensor, sample_weight: None = None) -> Tensor:
        encoded = self.encode(inputs)
        return self.head(self.features(encoded if isinstance(encoded, Tensor) else encoded.features))


class Discriminator(nn.Module):
    """That of our `dann`, ending in a sigmoid: skada's own ends in a softmax of one logit, which has no gradient."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = perceptron([width, 256, 256, 1])

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(reverse_gradient(features, REVERSAL)).sigmoid()[:, 0]


class Enough(Exception):
    pass


class AfterStep(Callback):
    def __init__(self, go_on: Callable[[], bool]) -> None:
        self.go_on = go_on

    def on_batch_end(self, net: object, **details: object) -> None:
        if not self.go_on():
            raise Enough


def train_skada(
    classifier: Classifier, source: Tensor, labels: np.ndarray, target: Tensor, go_on: Callable[[], bool]
) -> None:
    """Train in place until `go_on`, which is asked after each step, says no."""
    net = DANN(
        classifier,
        "features",
        domain_classifier=Discriminator(classifier.head.in_features),
        optimizer=torch.optim.Adam,
        lr=1e-3,
        batch_size=BATCH,
        max_epochs=10**6,
        train_split=None,
        verbose=0,
        callbacks=[AfterStep(go_on)],
    )
    unknown = np.full(len(target), -1)
    domains = np.concatenate([np.ones(len(source), int), unknown])
    with suppress(Enough):
        net.fit(torch.cat([source, target]).numpy(), np.concatenate([labels, unknown]), sample_domain=domains)


class Photos(Dataset):
    def __init__(self, files: list[Path], size: int) -> None:
        self.files = files
        self.prepare = transforms.Compose(
            [
                transforms.Resize((size, size), transforms.InterpolationMode.BICUBIC),
                transforms.ToTensor(),
                transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
            ]
        )

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, row: int) -> Tensor:
        return self.prepare(Image.open(self.files[row]).convert("RGB"))


def timm_features(name: str, size: int, files: list[Path]) -> tuple[Tensor, float]:
    """The features of each file, and the seconds that they took once the model was loaded."""
    model = timm.create_model(name, pretrained=True, num_classes=0, img_size=size).eval()
    started = time.monotonic()
    loader = DataLoader(Photos(files, size), batch_size=32, num_workers=torch.get_num_threads())
    with torch.no_grad():
        features = torch.cat([model(batch) for batch in loader])
    return features, time.monotonic() - started
