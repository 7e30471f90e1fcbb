"""AlexNet as TripNet uses it on Office-31: the 9,216-wide pooled map is the latent, and all of it is trained."""

from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn

from acclimate.errors import AcclimateError
from acclimate.nets.network import Network
from acclimate.runtime.tensors import load_tensors

IMAGE_SIZE = 227


def encoder() -> nn.Module:
    from torchvision.models import alexnet
    from torchvision.transforms import Normalize

    with torch.device("meta"):
        features = alexnet().features
    for layer in features.to_empty(device="cpu"):
        if isinstance(layer, nn.Conv2d):
            layer.reset_parameters()
    return nn.Sequential(Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), features)


def head(width: int, classes: int) -> nn.Module:
    def hidden(before: int) -> list[nn.Module]:
        return [nn.Dropout(), nn.Linear(before, 4096), nn.ReLU()]

    return nn.Sequential(*hidden(width), *hidden(4096), nn.Linear(4096, classes))


def load_imagenet(network: Network, file: str) -> None:
    """Fill all but the last layer from torchvision's weights, or from a file in their format."""
    weights = _weights(file)
    ours = {f"features.{name}": value for name, value in network.encoder.get_submodule("1").state_dict().items()}
    ours |= {f"classifier.{name}": value for name, value in network.head.state_dict().items() if name[0] != "6"}
    if any(name not in weights or weights[name].shape != value.shape for name, value in ours.items()):
        raise AcclimateError(f"{file} does not hold the weights of torchvision's AlexNet.")
    for name, value in ours.items():
        value.copy_(weights[name])


@cache
def _weights(file: str) -> dict[str, Tensor]:
    from torchvision.models import AlexNet_Weights

    if file.endswith(".safetensors"):
        return load_tensors(Path(file))[0]
    try:
        if file:
            return torch.load(file, "cpu", weights_only=True)
        return dict(AlexNet_Weights.IMAGENET1K_V1.get_state_dict(weights_only=True, check_hash=True))
    except Exception as error:  # the network, or the unpickler that refuses anything but tensors
        raise AcclimateError(
            f"Could not load AlexNet's weights ({type(error).__name__}). "
            f"Download {AlexNet_Weights.IMAGENET1K_V1.url} and name the file in the setting `weights`."
        ) from error
