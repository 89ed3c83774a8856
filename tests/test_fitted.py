"""One module turns inputs into calibrated scores, and it exports."""

import numpy as np
import pytest
import torch
from torch.export import Dim, export

import zoo_core
from helpers import REGISTRY, quick_run, toy_arrays, toy_for
from zoo_core.model.fitted import FittedModel

ROWS = torch.tensor(toy_arrays()["features"].T, dtype=torch.float32)


def assert_exports(fitted, inputs):
    graph = export(fitted, (inputs[:5],), dynamic_shapes=({0: Dim("batch")},))
    assert {
        str(node.target).partition(".")[0] for node in graph.graph.nodes if node.op == "call_function"
    } <= {"aten", "<built-in function getitem>", "<built-in function mul>"}
    with torch.no_grad():
        for batch in (inputs[:1], inputs):
            torch.testing.assert_close(graph.module()(batch), fitted(batch), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        *((method, {}) for method in REGISTRY.recipes),
        ("eszsl", {"features": "tik"}),
        ("tik", {"use": {"classifier": "gated"}}),
        ("cegzsl", {"use": {"classifier": "nearest"}}),
        ("cegzsl", {"set": {"embedder.width": 60_000}}),  # a layer that is large enough to swap its factors
        ("cadavae", {"preset": "paper:CUB"}),
    ],
    ids=str,
)
def test_every_method_exports_for_batches_of_any_size(method, changes):
    result = quick_run(toy_for(method), method, **changes)
    model = zoo_core.load(result.run)
    assert_exports(model.model, ROWS)
    assert model.model.offsets.tolist() == pytest.approx([result.calibration] * 9 + [0] * 3)
    np.testing.assert_array_equal(model.scores(ROWS), model.model(ROWS).detach())


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_a_model_of_photos_exports_from_pixels(photo_set, shared_cache, preset):
    fitted = zoo_core.load(
        quick_run(photo_set, "tik", input="images", preset=preset, select="last").run
    ).model
    assert_exports(fitted, torch.randint(256, (7, 64, 64, 3), dtype=torch.uint8))


def test_eval_predict_and_the_estimator_all_call_it(finished, monkeypatch):
    calls, forward = [], FittedModel.forward
    monkeypatch.setattr(FittedModel, "forward", lambda self, *given: calls.append(1) or forward(self, *given))
    labels = toy_arrays()["labels"].ravel()[:90] - 1
    model = zoo_core.Classifier("eszsl", select="last").fit(ROWS[:90], labels, toy_arrays()["att"].T)
    for count, call in enumerate(
        (
            lambda: zoo_core.evaluate(finished.run),
            lambda: zoo_core.load(finished.run).predict(ROWS),
            lambda: model.predict(ROWS),
            lambda: model.decision_function(ROWS),
            lambda: model.score(ROWS[:90], labels),
        ),
        1,
    ):
        call()
        assert len(calls) == count
