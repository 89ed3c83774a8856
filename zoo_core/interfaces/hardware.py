"""Where a run computes, and in what precision."""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from zoo_core.interfaces.errors import ZooError, suggest

PRECISIONS = ("auto", "float32", "bfloat16")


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
            device = "cuda" if available["cuda"]() else "cpu"
        if device not in available:
            raise ZooError(f"No device is called '{device}'. {suggest(device, ['auto', *available])}")
        if not available[device]():
            raise ZooError(f"PyTorch {torch.__version__} finds no {device} device here. Use `--device cpu`.")
        if precision not in PRECISIONS:
            raise ZooError(f"No precision is called '{precision}'. {suggest(precision, PRECISIONS)}")
        if precision == "auto":  # on a GPU, bfloat16 stays a choice until it has been measured there
            precision = "bfloat16" if device == "cpu" and _cpu_has_bfloat16() else "float32"
        return cls(torch.device(device), precision)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bfloat16")

    def describe(self) -> dict[str, Any]:
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        else:
            name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
        threads = torch.get_num_threads()
        return {"device": self.device.type, "name": name, "threads": threads, "precision": self.precision}


def _cpu_has_bfloat16() -> bool:
    """Whether the CPU has the instructions, and oneDNN may use them. Emulation is slower than float32."""
    has = torch.cpu.get_capabilities()
    native = has.get("amx_bf16") or has.get("avx512_bf16")
    return bool(native and torch.ops.mkldnn._is_mkldnn_bf16_supported())
