"""One module turns inputs into calibrated scores."""

import torch

import zoo_core
from helpers import toy_arrays
from zoo_core.model.fitted import FittedModel

ROWS = torch.tensor(toy_arrays()["features"].T, dtype=torch.float32)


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
