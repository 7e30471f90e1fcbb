"""A model as one ONNX file that carries its own classes and resize rule."""

import copy
import logging
import warnings
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import nn

from acclimate.data.domains import as_images
from acclimate.errors import AcclimateError
from acclimate.runtime.files import write_bytes
from acclimate.runtime.receipts import own_output


class _FromPixels(nn.Module):
    def __init__(self, classifier: nn.Module) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.classifier(as_images(pixels)).softmax(1)


def export_onnx(classifier: nn.Module, size: int, metadata: Mapping[str, str], path: Path) -> None:
    if path.suffix.lower() != ".onnx":
        raise AcclimateError(f"Acclimate exports ONNX only, so {path} would be misnamed. Use {path.stem}.onnx.")
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise AcclimateError("Exporting needs the onnx extra: pip install onnx onnxscript")
    with own_output(path, lambda earlier: b"backbone_licence" in earlier.read_bytes()):
        write_bytes(path, _serialised(classifier, size, metadata))


def _serialised(classifier: nn.Module, size: int, metadata: Mapping[str, str]) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter's own deprecations
        program = torch.onnx.export(
            _FromPixels(copy.deepcopy(classifier).cpu()).eval(),
            (torch.zeros(2, size, size, 3, dtype=torch.uint8),),
            input_names=["pixels"],
            output_names=["probabilities"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, which hold this machine's paths
    for key, value in metadata.items():
        proto.metadata_props.add(key=key, value=value)
    return proto.SerializeToString()
