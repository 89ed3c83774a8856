"""DAP and FDAT against plain versions, and FDAT against its published table."""

import numpy as np
import pytest
import torch
from sklearn.naive_bayes import GaussianNB

import zoo_core
from helpers import quick_pass
from zoo_baselines.dap import cuts_of
from zoo_core.model.fitted import FittedModel

RAW = {"feature_scaler": "none"}


def fitted(toy, choice=None, **changes):
    training = quick_pass(toy, "dap", **changes)
    training.model.fit_classifier(training.data, choice)
    x, vectors = training.data.inputs, training.data.class_vectors.numpy()
    has = vectors > vectors[:9].mean(0)
    return FittedModel.of(training.model)(x).numpy(), x.double().numpy(), has, has[training.data.labels]


def test_dap_matches_a_discriminant_for_each_attribute(toy):
    scores, x, has, targets = fitted(toy, {"shrinkage": 0.1, "temperature": 2}, use=RAW)
    plain = np.zeros_like(scores)
    for own, target in zip(has.T, targets.T, strict=True):
        means, prior = np.stack([x[~target].mean(0), x[target].mean(0)]), (own[:9].sum() + 1) / 11
        within = np.cov((x - means[target.astype(int)]).T, bias=True) + 0.1 * x.var(0).mean() * np.eye(20)
        odds = (x - means.mean(0)) @ np.linalg.solve(within, means[1] - means[0]) / 2 + np.log(
            prior / (1 - prior)
        )
        yes, no = -np.logaddexp(0, -odds) - np.log(prior), -np.logaddexp(0, odds) - np.log(1 - prior)
        plain += np.where(own, yes[:, None], no[:, None]) / has.shape[1]
    np.testing.assert_allclose(scores, plain, atol=1e-4)


def test_fdat_matches_scikit_learns_naive_bayes(toy):
    scores, x, has, targets = fitted(toy, set={"classifier.components": 3}, preset="paper:TEP")
    centred, axes, kernel = x - x.mean(0), [], np.array([[1, 1 / np.e], [1 / np.e, 1]])
    for target in targets.T:
        sums = np.stack([centred[~target].sum(0), centred[target].sum(0)])
        axes.append(np.linalg.eigh(sums.T @ kernel @ sums + 1e-5 * centred.T @ centred)[1][:, -3:])
    rows = x @ np.hstack(axes)
    found = np.stack([GaussianNB().fit(rows, target).predict(rows) for target in targets.T], 1)
    np.testing.assert_array_equal(scores, -(found[:, None] != has).sum(2))


def test_yes_or_no_attributes_survive_unit_length():
    has = torch.tensor([[1.0, 0, 0, 0], [1, 1, 1, 0], [1, 1, 0, 0]])
    vectors = torch.nn.functional.normalize(has)
    assert torch.equal((vectors > cuts_of(vectors)).float(), has)


@pytest.mark.parametrize(
    ("group", "zsl"), [("groupA", 80.28), ("att", 62.64), ("groupC", 58.96), ("groupD", 72.43)]
)
def test_fdat_reproduces_its_table(shared, group, zsl):
    result = zoo_core.run("dap", shared / "TEP", preset="paper:TEP", semantics=group, select="last")
    assert result.zsl == pytest.approx(zsl, abs=0.1)
