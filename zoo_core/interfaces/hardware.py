"""Where a run computes, and in what precision."""

import os
import platform
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from zoo_core.interfaces.errors import ZooError, suggest
from zoo_core.system.memory import is_out_of_memory

PRECISIONS = ("auto", "float32", "bfloat16")
FAST_CUDA = "ZOO_FAST_CUDA"


def fast_cuda(device: torch.device) -> bool:
    """Whether to take the CUDA fast paths. They must be asked for, with `ZOO_FAST_CUDA=1`."""
    return device.type == "cuda" and os.environ.get(FAST_CUDA) == "1"


def to_device(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """From the host to the device. A plain copy would first wait for all that the GPU has queued."""
    return values.pin_memory().to(device, non_blocking=True) if fast_cuda(device) else values.to(device)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Hardware":
        available: dict[str, Callable[[], bool]] = {
            "cuda": torch.cuda.is_available,
            "mps": torch.backends.mps.is_available,
            "cpu": lambda: True,
        }
        if device == "auto":
            device = "cuda" if available["cuda"]() and not _cuda_fault() else "cpu"
        if device not in available:
            raise ZooError(f"No device is called '{device}'. {suggest(device, ['auto', *available])}")
        if not available[device]():
            raise ZooError(f"PyTorch {torch.__version__} finds no {device} device here. Use `--device cpu`.")
        if device == "cuda" and (fault := _cuda_fault()):
            raise ZooError(
                f"PyTorch {torch.__version__} cannot compute on this GPU ({fault}). "
                "Install a build for it, or use `--device cpu`."
            )
        if precision not in PRECISIONS:
            raise ZooError(f"No precision is called '{precision}'. {suggest(precision, PRECISIONS)}")
        if precision == "auto":
            precision = "bfloat16" if _gains_from_bfloat16(torch.device(device)) else "float32"
        return cls(torch.device(device), precision)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bfloat16")

    def describe(self) -> dict[str, Any]:
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        else:
            name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
        threads = torch.get_num_threads()
        facts = {"device": self.device.type, "name": name, "threads": threads, "precision": self.precision}
        return facts | ({"fast_cuda": True} if fast_cuda(self.device) else {})

    def machine(self) -> str:
        """Tells apart the machines that a run may move between. Virtual CPUs of one name can differ in this."""
        return self.describe()["name"] + (" with bfloat16" if _gains_from_bfloat16(self.device) else "")


def _cuda_fault() -> str | None:
    """Why the installed PyTorch runs no kernel on the card, if so. `is_available` only asks the driver."""
    try:
        torch.ones(1, device="cuda").add_(1).item()
    except RuntimeError as error:
        return None if is_out_of_memory(error) else str(error).splitlines()[0]
    return None


def _gains_from_bfloat16(device: torch.device) -> bool:
    """Whether the device has the instructions, and they may be used. Emulation is slower than float32."""
    if device.type != "cpu":
        return fast_cuda(device) and torch.cuda.is_bf16_supported(including_emulation=False)
    has = torch.cpu.get_capabilities()
    native = has.get("amx_bf16") or has.get("avx512_bf16")
    return bool(native and torch.ops.mkldnn._is_mkldnn_bf16_supported())
