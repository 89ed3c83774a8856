"""Attributes on different scales."""

import signal

import numpy as np
import pytest
import torch
from scipy.io import loadmat

import zoo_core
from helpers import interrupt, quick_run, same_weights, toy_arrays, weights_of, write_xlsa
from zoo_core.data.load import load_dataset
from zoo_core.model.units import NOTE, in_mixed_units

ARRAYS = toy_arrays(classes=40, unseen=8, attributes=8)


def in_units(factors, offset=0):
    return write_xlsa(f"in {factors} {offset}", ARRAYS | {"att": (ARRAYS["att"].T * factors + offset).T})


@pytest.mark.parametrize("method", ["blend", "sae"])
@pytest.mark.parametrize(
    "factors", [[5000] + [1] * 7, [10] + [1] * 7, [1000] * 5 + [1] * 3, 3.0 ** np.arange(8)]
)
def test_units_do_not_decide_the_score(method, factors):
    plain, mixed = (zoo_core.run(method, in_units(each)) for each in (1, factors))
    assert (NOTE in plain.notes, NOTE in mixed.notes) == (False, True)
    assert mixed.zsl > plain.zsl - 5 > 70


def test_offsets_do_not_hide_that_one_attribute_drowns_the_others():
    plain, mixed = (
        zoo_core.run("blend", each)
        for each in (in_units(1), in_units([100] + [2] * 7, np.array([0] + [60] * 7)))
    )
    assert mixed.zsl > plain.zsl - 5


def test_a_class_that_is_added_later_is_in_the_same_units():
    data = load_dataset(in_units([5000] + [1] * 7))
    model = zoo_core.load(zoo_core.run("blend", data.location).run)
    scores = model.with_classes({"twin": data.class_vectors[-1]}).scores(data.features)
    np.testing.assert_allclose(scores[:, -1], scores[:, -2], atol=1e-5)
    np.testing.assert_allclose(scores[:, :-1], model.scores(data.features), atol=1e-5)


def test_a_resumed_run_keeps_its_units(monkeypatch):
    data = in_units([5000] + [1] * 7)
    whole = quick_run(data)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, 2, lambda: signal.raise_signal(signal.SIGINT))
        quick_run(data, out="cut")
    assert same_weights(weights_of(zoo_core.resume("cut", device="cpu")), weights_of(whole))


def test_no_benchmarks_vectors_are_changed(shared):
    for path in shared.rglob("*_splits.mat"):
        vectors = torch.tensor(loadmat(path)["att"].T, dtype=torch.float32)
        for share in (1, 0.75, 0.5):
            for _ in range(20):
                assert not in_mixed_units(
                    vectors[torch.randperm(len(vectors))[: int(share * len(vectors))]]
                ), path
