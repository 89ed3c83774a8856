"""The comparator's Triton kernels: on a GPU if there is one, and else under Triton's interpreter."""

import os
import subprocess
import sys

import pytest
import torch

from helpers import assert_same_gradients
from zoo_cegzsl import pairs

gpu_kernels = pytest.importorskip("zoo_cegzsl.gpu_kernels", reason="no Triton")
SHAPES = [(1, 1, 1), (3, 2, 5), (33, 65, 7), (5, 9, 70)]

COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from zoo_cegzsl.gpu_kernels import TILE, _maxima, _sums
for kernel in (_maxima, _sums):
    types = dict(zip(kernel.arg_names, ["*fp32"] * 4 + ["i32"] * 3 + ["constexpr"] * 3, strict=True))
    built = triton.compile(triton.compiler.ASTSource(kernel, types, TILE), target=GPUTarget("cuda", 90, 32))
    assert built.asm["cubin"]
"""


def assert_plain(shape, device, **tolerance):
    rows, classes, width = shape
    sizes = ((rows, width), (classes, width), (width,))
    inputs = [torch.randn(size, device=device, requires_grad=True) for size in sizes]
    assert_same_gradients(pairs.pair_scores(*inputs), pairs.plain_pair_scores(*inputs), inputs, **tolerance)


@pytest.mark.skipif(torch.cuda.is_available(), reason="they run on the GPU")
@pytest.mark.parametrize("shape", SHAPES)
def test_interpreted_kernels_match_plain_scores(monkeypatch, shape):
    used = []
    monkeypatch.setattr(pairs, "_kernels", lambda like: used.append(like) or gpu_kernels)
    assert_plain(shape, "cpu", atol=1e-4, rtol=1e-4)
    assert len(used) == 2


@pytest.mark.cuda
@pytest.mark.parametrize("shape", [*SHAPES, (1024, 645, 1024)])
def test_kernels_match_plain_scores(monkeypatch, shape):
    monkeypatch.setenv("ZOO_FAST_CUDA", "1")
    assert_plain(shape, "cuda", atol=0.02, rtol=1e-3)


def test_kernels_compile_for_an_h100(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", COMPILE], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
