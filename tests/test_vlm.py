"""The vision-language methods, each against its formula."""

import numpy as np
import pytest
import torch
from scipy.special import log_softmax, softmax

import zoo_core
from helpers import quick_pass, refused, write_xlsa
from test_shared_space import shared_arrays, unit
from zoo_core.interfaces.fitting import ranks_in_class
from zoo_core.model.fitted import FittedModel
from zoo_core.testing import bench
from zoo_vlm.clap import clap_loss

ROWS = shared_arrays()["features"].T[::7].astype("f4")


def fitted(method, choice, **settings):
    """The scores of `ROWS`; and the unit training rows, their labels and the unit class vectors."""
    training = quick_pass(
        write_xlsa("shared", shared_arrays()),
        method,
        {f"classifier.{key}": each for key, each in settings.items()},
    )
    model, data = training.model, training.data
    model.fit_classifier(data, choice)
    scores = FittedModel.of(model)(torch.from_numpy(ROWS)).numpy()
    return (
        scores,
        unit(data.inputs.double().numpy()),
        data.labels.numpy(),
        unit(data.class_vectors.double().numpy()),
    )


def test_zeroshot_is_the_plain_zero_shot_that_every_result_shows():
    result = zoo_core.run("zeroshot", write_xlsa("shared", shared_arrays()))
    assert (result.calibration, result.harmonic) == (0, pytest.approx(result.zero_shot.harmonic))
    assert "shared (shared space)" in zoo_core.report(result.run)


def test_gda():
    scores, x, y, t = fitted("gda", {"alpha": 0.3, "unseen_alpha": 0.5}, neighbours=8)
    means = [x[y == each].mean(0) for each in range(12)]
    scatter = sum(np.outer(row - means[label], row - means[label]) for row, label in zip(x, y, strict=True))
    precision = 64 * np.linalg.inv(scatter + np.trace(scatter) / (len(x) - 1) * np.eye(64))
    means += [(x[np.argsort(-x @ text)[:8]].sum(0) + 2 * text) / 10 for text in t[12:]]
    for row, found in zip(unit(ROWS), scores, strict=True):
        distances = np.array([(row - mean) @ precision @ (row - mean) for mean in [*means, x.mean(0)]])
        gains = (distances[-1] - distances[:-1]) / 2 * np.where(np.arange(16) < 12, 0.3, 0.15)
        np.testing.assert_allclose(found, 100 * t @ row + gains, atol=1e-3)


def test_tip_adapter():
    scores, x, y, t = fitted("tipadapter", {"alpha": 7, "beta": 3}, keys=20)
    expected = 100 * unit(ROWS) @ t.T
    for each in range(12):
        expected[:, each] += 7 * np.exp(-3 * (1 - unit(ROWS) @ x[y == each].T)).mean(1)
    np.testing.assert_allclose(scores, expected, atol=1e-3)


def test_claps_loss_is_the_sum_of_each_probes():
    probes, (texts, rows) = torch.randn(3, 4, 5).double(), torch.randn(2, 4, 5).double()
    holds, labels, expected = torch.rand(3, 4).double(), torch.tensor([0, 2, 2, 3]), 0
    for weights, own in zip(probes, holds, strict=True):
        expected -= log_softmax(100 * rows.numpy() @ unit(weights.numpy()).T, 1)[range(4), labels].mean()
        expected += np.mean([own[each] * ((weights[each] - texts[each]) ** 2).sum() for each in range(4)])
    assert clap_loss(probes, texts, holds, rows, labels) == pytest.approx(expected)


def test_claps_loss_is_finite_for_a_class_vector_of_zeros():
    texts = torch.eye(3, 5) * torch.tensor([[1.0], [0.0], [1.0]])
    assert clap_loss(texts[None], texts, torch.ones(1, 3), torch.rand(3, 5), torch.arange(3)).isfinite()


def test_a_probe_trains_beside_others_as_it_does_alone():
    choice = {"penalty": 0.2, "step": 1}
    alone, among = (fitted("clap", choice, penalty=each, steps=20)[0] for each in (0.2, [5, 0.2, 0.003]))
    np.testing.assert_allclose(among, alone, atol=1e-3)


def test_claps_first_step_follows_the_entropy_and_leaves_unseen_classes():
    scores, x, y, t = fitted("clap", {"penalty": 1, "step": 1}, penalty=1, steps=1, batch=192, rate=0.5)
    pulls = 100 * (softmax(100 * x @ t[:12].T, 1) - np.eye(12)[y]).T @ x / len(x)
    gradient = (pulls - (pulls * t[:12]).sum(1, keepdims=True) * t[:12]) / 10
    weights = np.vstack([10 * t[:12] - 0.5 * gradient, t[12:]])
    np.testing.assert_allclose(scores, 100 * unit(ROWS) @ unit(weights).T, atol=1e-3)


@torch.no_grad()
def test_genzsls_losses():
    parts, batch = bench("genzsl")
    made, mean, log_variance = (each.double().numpy() for each in parts.generator.induced(batch))
    divergence = (mean**2 + np.exp(log_variance) - log_variance - 1).sum(1) / 2
    assert parts["error"](batch) == pytest.approx(
        np.mean(((made - batch.features("real").numpy()) ** 2).sum(1) + divergence), rel=1e-4
    )
    logits = made @ batch.class_vectors[batch.labels].numpy().T / 0.07
    both = [-np.diag(log_softmax(each, 1)).mean() for each in (logits, logits.T)]
    assert parts["contrast"](batch) == pytest.approx(np.mean(both), rel=1e-4)


def test_genzsl_mixes_rows_of_the_two_nearest_other_seen_classes():
    training = quick_pass(write_xlsa("shared", shared_arrays()), "genzsl")
    list(training.train())
    data, t = training.data, unit(shared_arrays()["att"].T)
    first = np.linalg.svd(t[:12])[2][0]
    np.testing.assert_allclose(data.class_vectors, t - np.outer(t @ first, first), atol=1e-5)
    u, rows = unit(data.class_vectors.numpy()), data.features.numpy()
    for label, mixed in enumerate(
        training.model.parts.generator.referent_rows(data.class_vectors, torch.arange(16))
    ):
        one, two = [each for each in np.argsort(-u[:12] @ u[label]) if each != label][:2]
        pairs = 0.8 * rows[data.labels == one][:, None] + 0.2 * rows[data.labels == two]
        assert np.abs(pairs - mixed.numpy()).max(2).min() < 1e-6


def test_ranks_in_class():
    labels = torch.randint(5, (60,))
    assert ranks_in_class(labels).tolist() == [int((labels[:row] == labels[row]).sum()) for row in range(60)]


@pytest.mark.parametrize("method", ["gda", "tipadapter", "clap"])
def test_the_adapters_beat_zero_shot(method):
    result = zoo_core.run(method, write_xlsa("shared", shared_arrays()))
    assert result.harmonic > result.zero_shot.harmonic


def test_attributes_are_refused_and_an_unrelated_space_is_named(toy):
    assert "one vision-language model" in refused("run", "zeroshot", "--dataset", toy)
    arrays = shared_arrays() | {"att": shared_arrays(seed=1)["att"]}
    assert any("share no space" in note for note in zoo_core.run("gda", write_xlsa("apart", arrays)).notes)
