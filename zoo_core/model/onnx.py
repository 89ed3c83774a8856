"""A served model as an ONNX file, which is checked against it in ONNX Runtime."""

import io
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo_core.interfaces.errors import ZooError, extra
from zoo_core.model.served import Served

TOLERANCE, MOST_BYTES = 1e-3, 2e9  # one ONNX file holds 2 GiB
_RUN = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
inputs = numpy.load(sys.argv[2])
found = [session.run(["scores"], {"inputs": each})[0] for each in (inputs[:1], inputs[1:])]
numpy.save(sys.argv[2], numpy.concatenate(found))
"""


def check_installed() -> None:
    extra("onnxscript", "export")
    if not find_spec("onnxruntime"):
        extra("onnxruntime", "export")


def _scores_in_runtime(path: Path, samples: Tensor) -> np.ndarray:
    """In a process of its own, since only a variable keeps ONNX Runtime from reporting its use to its makers."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder, "rows.npy"), samples.numpy())
        command, quiet = [sys.executable, "-P", "-c", _RUN, path, file], {"ORT_DISABLE_TELEMETRY": "1"}
        done = subprocess.run(list(map(str, command)), env=os.environ | quiet, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr.strip().rpartition("\n")[2])
        return np.load(file)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter logs its progress, and prints half a graph when it fails."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


@torch.no_grad()
def write_onnx(served: Served, samples: Tensor, path: Path, metadata: Mapping[str, str]) -> dict[str, Any]:
    """Return the outputs' names, and the largest difference between the file's and the model's on three or more `samples`."""
    check_installed()
    expected = served(samples := samples.contiguous())
    try:
        with _quiet():
            shapes = ({0: torch.export.Dim.DYNAMIC},)
            traced = torch.export.export(served, (samples[:2],), dynamic_shapes=shapes)
            graph = _converted(traced, list(expected), metadata)
        if (
            size := sum(each.const_value.nbytes for each in graph.model.graph.initializers.values())
        ) > MOST_BYTES:
            raise ZooError(f"The model has {size / 1e9:.1f} GB of weights, and one ONNX file holds 2 GB.")
        graph.save(path, external_data=False)
        found = _scores_in_runtime(path, samples)
    except (ZooError, OSError, MemoryError):
        raise
    except Exception as error:  # the tracer, the converter and the runtime each have their own
        cause = " ".join(str(error.__cause__ or error).split())[:200]
        raise ZooError(
            f"A part does what ONNX cannot ({cause}). In its `forward`, use torch's own operations alone, "
            "and let no value or batch size decide an `if`."
        ) from error
    return {"outputs": list(expected), "difference": _difference(found, expected["scores"].numpy())}


def _converted(traced: Any, outputs: list[str], metadata: Mapping[str, str]) -> Any:
    graph: Any = torch.onnx.export(traced, input_names=["inputs"], output_names=outputs, verbose=False)
    model = graph.model
    for value in (*model.graph.inputs, *model.graph.outputs):
        value.shape = type(value.shape)(["batch", *value.shape[1:]])
    for each in (model.graph, *model.graph.all_nodes()):  # which hold stack traces, with this machine's paths
        each.metadata_props.clear()
    model.metadata_props.update(metadata)
    return graph


def _difference(found: np.ndarray, expected: np.ndarray) -> float:
    """Scores far above 10 may differ in proportion, as their last digits do."""
    difference = float(np.abs(found - expected).max()) if found.shape == expected.shape else np.inf
    if not difference <= TOLERANCE * max(1, np.abs(expected).max() / 10):
        raise ZooError(
            f"The exported scores differ from the model's by {difference:.2g}. "
            "A part may draw random numbers, or compute outside torch."
        )
    return difference
