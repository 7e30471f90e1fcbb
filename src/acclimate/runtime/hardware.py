"""The device and the number format to compute in."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from acclimate.errors import AcclimateError, warn

LARGEST_REUSED_BLOCK = 31 * 2**20

Tensors = TypeVar("Tensors", bound=Tensor | tuple[Tensor, ...])


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool

    @property
    def precision(self) -> str:
        return "bfloat16" if self.bfloat16 else "float32"

    def autocast(self) -> AbstractContextManager[object]:
        # The weight cache would go stale between the phases of a step, and inside a CUDA graph.
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False)

    @contextmanager
    def repeatable(self) -> Iterator[None]:
        """Pick cuDNN kernels by rule, not by timing, so that a seed gives one result."""
        # Not `cudnn.flags`, which also reads the TF32 setting, and raises if the caller set that in torch's newer way.
        cudnn = torch.backends.cudnn
        before = cudnn.benchmark, cudnn.deterministic
        cudnn.benchmark, cudnn.deterministic = False, True
        try:
            yield
        finally:
            cudnn.benchmark, cudnn.deterministic = before

    def at_once(self, *passes: Callable[[], Tensors]) -> list[Tensors]:
        """Run passes that share no result. In a CUDA graph they overlap, forward and backward: one fills no GPU."""
        if self.device.type != "cuda" or not torch.cuda.is_current_stream_capturing():
            return [each() for each in passes]
        main, streams, results = torch.cuda.current_stream(), [torch.cuda.Stream() for _ in passes], []
        for stream in streams:
            stream.wait_stream(main)
        for stream, each in zip(streams, passes, strict=True):
            with torch.cuda.stream(stream):
                results.append(each())
        for stream, result in zip(streams, results, strict=True):
            main.wait_stream(stream)
            for tensor in result if isinstance(result, tuple) else [result]:
                tensor.record_stream(main)
        return results


def choose_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    # glibc hands freed blocks back to the system, to be faulted in again next step, until it has freed a larger one.
    torch.empty(LARGEST_REUSED_BLOCK, dtype=torch.uint8, device="cpu")
    chosen = _device(device)
    return Hardware(chosen, _has_native_bfloat16(chosen) if precision == "auto" else precision == "bfloat16")


def _device(name: str) -> torch.device:
    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    automatic = name == "auto"
    if automatic:
        name = next(kind for kind, count in present.items() if count)
    if name == "cuda" and "LOCAL_RANK" in os.environ:  # under torchrun, a GPU for each process
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise AcclimateError(f"Unknown device {name!r}. Use auto, cpu, cuda, cuda:N or mps.") from None
    if (device.index or 0) >= present.get(device.type, 0):
        raise AcclimateError(f"The device {name!r} is not available here. Use --device cpu.")
    if device.type != "cpu" and (fault := _fault_of(device)):
        if not automatic:
            raise AcclimateError(f"The device {name!r} cannot be used: {fault} Use --device cpu.")
        warn(f"Using the CPU, because the GPU cannot be used: {fault}")
        return torch.device("cpu")
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)  # graphs are captured, and processes meet, on the current device
    return device


def _fault_of(device: torch.device) -> str | None:
    """A GPU is counted even if its driver is too old, or if torch has no kernels for it."""
    try:
        (torch.ones(2, 2, device=device) @ torch.ones(2, 2, device=device)).sum().item()
    except (RuntimeError, AssertionError) as error:
        return f"{str(error).strip().splitlines()[0].rstrip('.')}."
    return None


def _has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32, so mere support is not enough."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    # The second is false where oneDNN has been held to an older instruction set, as ONEDNN_MAX_CPU_ISA does.
    native = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return device.type == "cpu" and native
