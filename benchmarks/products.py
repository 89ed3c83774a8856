"""The matrix products of a block of code, and the rate at which this machine can do them."""

import re
import time
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
FACTORS_AT = {aten.mm: 0, aten.bmm: 0, aten.mv: 0, aten.addmm: 1, aten.addmm_: 1, aten.baddbmm: 1}
FACTORISATIONS = re.compile(r"linalg_(eigh|svd|qr|solve|cholesky|inv|lstsq)|cholesky")


class Products(TorchDispatchMode):
    """Counts their operations, those in float64 twice. It slows the code down, so time that apart.

    `seconds` is the time inside them and inside factorisations, whose operations are not counted.
    """

    flops, seconds = 0, 0.0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before, started = self.flops, time.perf_counter()
        result = func(*args, **(kwargs or {}))
        seconds = time.perf_counter() - started
        if (at := FACTORS_AT.get(func.overloadpacket)) is not None:
            self.flops += (
                2 * result.numel() * args[at].shape[-1] * (2 if result.dtype == torch.float64 else 1)
            )
        elif func.overloadpacket is aten.convolution:
            self.flops += 2 * result.numel() * args[1][0].numel()
        elif func.overloadpacket is aten.convolution_backward:
            self.flops += 2 * args[0].numel() * args[2][0].numel() * sum(args[-1][:2])
        if self.flops > before or FACTORISATIONS.search(func.__name__):
            self.seconds += seconds
        return result


def peak_gflops(precision: str = "float32") -> float:
    """The best rate of a large product on the CPU."""
    a, b, out = torch.randn(3, 2048, 2048, dtype=getattr(torch, precision))
    times = []
    for _ in range(40):
        started = time.perf_counter()
        torch.mm(a, b, out=out)
        times.append(time.perf_counter() - started)
    return 2 * 2048**3 / min(times) / 1e9
