import gc
import os
from functools import cache

import pytest
import torch
from hypothesis import settings

import zoo_core
from helpers import MINI_LM, SHARED, quick_run, toy_arrays, write_photos, write_xlsa

# By default, a twentieth of the time goes on walking the libraries' objects.
gc.set_threshold(50_000, 20, 100)
settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")
os.environ |= {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_ETAG_TIMEOUT": "600",  # an inherited one of over 24 days overflows in the hub's HTTP client
}
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read as Triton is imported


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test touches the user's cache or working folder, or can reach the catalogue's real addresses."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ZOO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("ZOO_DATA_MIRROR", "none://no-mirror")
    monkeypatch.delenv("ZOO_DATA_DIR", raising=False)
    monkeypatch.setenv("ZOO_PLUGINS", "")
    monkeypatch.setattr("zoo_core.registry.plugins._ADDED", [])
    monkeypatch.delenv("ZOO_FAST_CUDA", raising=False)
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return write_xlsa(tmp_path_factory.mktemp("data") / "toy", toy_arrays())


@pytest.fixture(scope="session")
def finished(toy, tmp_path_factory):
    """One finished run. Tests that change it take a copy."""
    return quick_run(toy, out=tmp_path_factory.mktemp("runs") / "run")


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs other people's data in ../shared/data, which the repository does not hold")
    return SHARED


@pytest.fixture(scope="session")
def photo_set(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE_DIR", str(folder / "cache"))
        write_photos(folder)
        arguments = {"images": folder / "photos", "classes": folder / "classes.csv"}
        zoo_core.import_data(folder / "set", **arguments, backbone="test_resnet", weights="random")
    return folder / "set"


@pytest.fixture(scope="session")
def text_model():
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(MINI_LM, device="cpu")
    except OSError:
        pytest.skip("needs all-MiniLM-L6-v2 from huggingface.co")


@pytest.fixture
def shared_cache(tmp_path_factory, monkeypatch):
    """One cache for the tests that would each draw and store the same photos."""
    monkeypatch.setenv("ZOO_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="module")
def one_onnx_registry():
    """PyTorch parses its table of ONNX functions for each export, which takes as long as the rest of a small one."""
    from torch.onnx._internal.exporter._registration import ONNXRegistry

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ONNXRegistry, "from_torchlib", staticmethod(cache(ONNXRegistry.from_torchlib)))
        yield
