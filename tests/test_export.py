"""`zoo export`: every model as one ONNX file that scores as the zoo does."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import zoo_core
from helpers import ON_ARRAYS, REGISTRY, ROOT, quick_run, refused, rows_for, toy_arrays, toy_for, zoo
from zoo_core.interfaces.photos import View
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.resolve import resolve
from zoo_core.testing import check_part

pytestmark = pytest.mark.usefixtures("one_onnx_registry")

ROWS = toy_arrays()["features"].T.astype(np.float32)
PLUGIN = """
import torch
from zoo_baselines.scalers import Unit
from zoo_core.interfaces.hooks import PartEntry, hookimpl

class Branches(Unit):
    def forward(self, rows):
        return rows + 0 if rows.sum() > -1e9 else -rows

class Drifts(Unit):
    def forward(self, rows):
        return rows + torch.compiler.is_compiling()

@hookimpl
def zoo_parts():
    return [PartEntry("scaler", name.lower(), f"{__name__}:{name}", "Odd") for name in ("Branches", "Drifts")]
"""


def answers(path, inputs):
    session = onnxruntime.InferenceSession(path)
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, {"inputs": inputs}), strict=True))


def metadata(path):
    stored = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    return {key: json.loads(value) for key, value in stored.items()}


def with_new_parts():
    """Each method that predicts with a part which none before it has."""
    met = set()
    for method in ON_ARRAYS:
        parts = resolve(RecipeConfig(method), None, REGISTRY).recipe.parts
        own = {
            (slot, each["use"])
            for slot, each in parts.items()
            if slot not in ("generator", "critic", "encoder")
        }
        if own - met:
            yield method
        met |= own


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        *((method, {}) for method in with_new_parts()),
        ("eszsl", {"features": "tik", "use": {"features.column_scaler": "deviations"}}),
        ("cegzsl", {"use": {"classifier": "nearest"}}),
        ("cegzsl", {"set": {"embedder.width": 60_000}}),  # a layer that is large enough to swap its factors
        ("cadavae", {"preset": "paper:CUB"}),
    ],
    ids=str,
)
def test_every_methods_parts_export_for_batches_of_any_size(method, changes):
    result = quick_run(toy_for(method), method, **changes)
    zoo_core.export(result.run, "model.onnx")
    rows = rows_for(method, ROWS).astype(np.float32)
    model, found = zoo_core.load(result.run), answers("model.onnx", rows)
    assert model.model.offsets.tolist() == pytest.approx([result.calibration] * 9 + [0] * 3)
    np.testing.assert_allclose(found["scores"], model.scores(rows), atol=1e-3)
    np.testing.assert_allclose(found["probabilities"], model.predict_proba(rows), atol=1e-3)
    assert (list(found), metadata("model.onnx")["classes"]) == (["scores", "probabilities"], model.classes)


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        *(("tik", each) for each in ({}, {"input": "images"}, {"input": "images", "preset": "paper"})),
        ("dazle", {"preset": "paper:CUB"}),
        ("psvma", {"preset": "paper:CUB"}),
        ("finetune", {}),
    ],
    ids=str,
)
def test_a_model_of_photos_exports_with_its_backbone(photo_set, shared_cache, method, changes):
    run = quick_run(photo_set, method, select="last", **changes).run
    zoo("export", run, "--out", "model.onnx")
    photos, view = sorted(photo_set.glob("images/**/*.png"))[::11], metadata("model.onnx")["photos"]
    found = answers("model.onnx", np.stack([View(**view | {"fill": (0, 0, 0)})(each) for each in photos]))
    assert list(found) == ["scores"]
    np.testing.assert_allclose(
        found["scores"], zoo_core.load(run, precision="float32").scores(photos), atol=1e-3
    )


def test_the_documented_lines_serve_photos_without_torch(photo_set):
    run, photo = zoo_core.run("sae", photo_set).run, next(photo_set.glob("images/**/*.png"))
    zoo("export", run, "--out", "model.onnx")
    code = re.search(r"```python\n(import json.*?)```", (ROOT / "docs/deploy.md").read_text(), re.S)[1]
    script = "import sys; sys.modules['torch'] = None\n" + code.replace("photo.jpg", str(photo))
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.startswith(zoo_core.load(run).predict(photo)[0])
    assert zoo_core.export(run, "rows.onnx", input="features")["input"] == ["batch", 96]


def test_added_classes_shares_and_rejection_go_into_the_file_and_no_path_does(finished):
    Path("more.csv").write_text("class,a,b,c,d,e,f\nnew,.1,.9,.3,.8,.5,.2\n")
    zoo(
        "export",
        finished.run,
        "--out",
        "m.onnx",
        "--classes",
        "more.csv",
        "--unseen-share",
        0.9,
        "--reject",
        0.1,
    )
    model, rows = zoo_core.load(finished.run).with_options("more.csv", 0.9, 0.1), np.r_[ROWS, ROWS + 9]
    found = answers("m.onnx", rows)
    np.testing.assert_allclose(found["scores"], model.scores(rows), atol=1e-3)
    assert found["rejected"].tolist() == [each is None for each in model.predict(rows)]
    assert found["rejected"][120:].all()
    assert str(ROOT).encode() not in Path("m.onnx").read_bytes()


def test_a_file_is_never_overwritten(finished):
    Path("m.onnx").write_text("mine")
    assert "exists already" in refused("export", finished.run, "--out", "m.onnx")
    assert "takes features, not images" in refused(
        "export", finished.run, "--out", "n.onnx", "--input", "images"
    )
    assert Path("m.onnx").read_text() == "mine"


@pytest.mark.parametrize(
    ("part", "cause"), [("branches", "ONNX cannot"), ("drifts", "differ from the model's")]
)
def test_a_part_that_does_not_export_leaves_no_file_and_keeps_its_contract(toy, part, cause):
    Path(f"{part}.py").write_text(PLUGIN)
    zoo_core.add_plugin(f"{part}.py")
    run = zoo_core.run("sae", toy, use={"feature_scaler": part}).run
    assert cause in refused("export", run, "--out", "out/m.onnx")
    assert not list(Path("out").iterdir())
    assert check_part("scaler", part).startswith("no. ")


def test_exporting_never_loads_the_runtime_in_the_callers_process(finished):
    code = f"import sys, zoo_core; zoo_core.export({finished.run!r}, 'm.onnx'); assert 'onnxruntime' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
