"""Named tensors on disk. The safetensors format holds no code, so loading a file never runs any."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from acclimate.errors import AcclimateError
from acclimate.runtime.files import write_bytes

CHECKSUM = "checksum"


def save_tensors(path: Path, tensors: Mapping[str, Tensor], notes: Mapping[str, str] | None = None) -> None:
    plain = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    notes = notes or {}
    write_bytes(path, safetensors.torch.save(plain, {**notes, CHECKSUM: _checksum(plain, notes)}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the notes. Files of format 3 and earlier have no checksum among their notes."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            # Copied, because Windows cannot replace a file that a tensor still maps.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            notes = file.metadata() or {}
    except (safetensors.SafetensorError, OSError) as error:
        raise AcclimateError(f"{path} is missing or damaged: {error}.") from error
    if CHECKSUM in notes and notes[CHECKSUM] != _checksum(tensors, notes):
        raise AcclimateError(f"{path} is damaged: its content does not match its checksum.")
    return tensors, notes


def _checksum(tensors: Mapping[str, Tensor], notes: Mapping[str, str]) -> str:
    checksum = zlib.crc32(repr(sorted(item for item in notes.items() if item[0] != CHECKSUM)).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(name.encode(), checksum)
        checksum = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return str(checksum)


def prefixed(groups: Mapping[str, Mapping[str, Tensor]]) -> dict[str, Tensor]:
    return {f"{group}/{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()}


def unprefixed(tensors: Mapping[str, Tensor], group: str) -> dict[str, Tensor]:
    start = f"{group}/"
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}
