"""Probabilities, their calibration error, and `--unseen-share`."""

import csv
import json

import numpy as np
import pytest
import torch
from scipy.special import softmax

import zoo_core
from helpers import ON_ARRAYS, quick_run, refused, rows_for, toy_arrays, toy_for, zoo
from zoo_core.evaluation.probabilities import Sample, calibration_error, temperature_of

ARRAYS = toy_arrays()
ROWS, LABELS = ARRAYS["features"].T.astype("f4"), ARRAYS["labels"][:, 0] - 1


@pytest.mark.parametrize("temperature", [1e-4, 0.05, 30])
@pytest.mark.parametrize("classes", [2, 300])
def test_the_temperature_that_drew_the_labels_is_found(temperature, classes):
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(5000, classes, generator=generator)
    labels = torch.multinomial(logits.softmax(1), 1, generator=generator)[:, 0]
    assert temperature_of(temperature * logits + 7, (logits.argmax(1) == labels).numpy()) == pytest.approx(
        temperature, rel=0.1
    )


def test_scores_that_are_always_right_or_never_or_all_alike_give_a_usable_temperature():
    scores, labels = torch.eye(4).repeat(5, 1), torch.arange(4).repeat(5)
    for truth, confidence in ((labels, 21 / 22), (labels.roll(1), 1 / 4)):
        assert (scores / temperature_of(scores, (truth == labels).numpy())).softmax(1).max() == pytest.approx(
            confidence, abs=0.02
        )
    assert temperature_of(0 * scores, np.ones(20)) == 1


def test_a_sample_keeps_evenly_spaced_rows_across_chunks():
    scores, sample = torch.randn(2500, 5), Sample(2500, 5)
    for chunk in scores.split(1024):
        sample.taken_from((chunk, chunk))
    assert sample.scores().equal(scores[::5])


def test_the_calibration_error_is_the_weighted_mean_over_bins():
    rng = np.random.default_rng(0)
    confidence, hits = np.append(rng.random(199), 1), rng.random(200) < 0.6
    bins = [(confidence > low / 15) & (confidence <= (low + 1) / 15) for low in range(15)]
    plain = sum(rows.mean() * abs(hits[rows].mean() - confidence[rows].mean()) for rows in bins)
    assert calibration_error(confidence, hits) == pytest.approx(plain)


@pytest.mark.parametrize("method", ON_ARRAYS)
def test_every_method_gives_probabilities_and_reports_their_error(method):
    result = quick_run(toy_for(method), method)
    model = zoo_core.load(result.run)
    test = np.concatenate([ARRAYS["test_seen_loc"], ARRAYS["test_unseen_loc"]])[:, 0] - 1
    rows = rows_for(method, ROWS[test].astype(np.float32))
    found = model.predict_proba(rows)
    np.testing.assert_allclose(found, softmax(model.scores(rows) / result.temperature, 1), atol=1e-5)
    error = calibration_error(found.max(1), model.scores(rows).argmax(1) == LABELS[test])
    assert result.calibration_error == pytest.approx(error, abs=1e-4)


def test_the_unseen_share_scales_the_odds_of_the_unseen_classes(toy):
    model = zoo_core.load(zoo_core.run("blend", toy).run)

    def log_odds(model):
        logits = torch.from_numpy(model.scores(ROWS)).double() / model.card.temperature
        return (logits[:, 9:].logsumexp(1) - logits[:, :9].logsumexp(1)).numpy()

    np.testing.assert_allclose(log_odds(model.with_unseen_share(0.8)), log_odds(model) + np.log(4), atol=1e-3)
    np.testing.assert_array_equal(
        model.with_unseen_share(0.8).with_unseen_share(0.5).scores(ROWS), model.scores(ROWS)
    )
    new, shifted = {"new": np.ones(6)}, model.with_unseen_share(0.1)
    np.testing.assert_array_equal(
        shifted.with_classes(new).scores(ROWS), model.with_classes(new).with_unseen_share(0.1).scores(ROWS)
    )
    assert set(model.with_unseen_share(0).predict(ROWS)) <= set(model.classes[:9])
    assert set(model.with_unseen_share(1).predict(ROWS)) <= set(model.classes[9:])
    with pytest.raises(zoo_core.ZooError, match="from 0 to 1"):
        model.with_unseen_share(float("nan"))


def test_each_format_has_the_probabilities(toy):
    run = zoo_core.run("blend", toy).run
    np.save("x.npy", ROWS[:1])
    best = zoo_core.load(run).with_unseen_share(0.9).predict_proba(ROWS[:1]).max()
    command = ("predict", run, "x.npy", "--unseen-share", 0.9)
    assert json.loads(zoo(*command, "--json"))["top"][0]["probability"] == pytest.approx(best, abs=1e-5)
    (row,) = csv.DictReader(zoo(*command, "--format", "csv").splitlines())
    assert float(row["probability_1"]) == pytest.approx(best, abs=1e-5)
    assert zoo(*command).splitlines()[1].endswith(f"{best:.3f}")


def test_a_model_without_probabilities_says_so_and_still_predicts(toy):
    result = zoo_core.run("blend", toy, select="last")
    np.save("x.npy", ROWS[:1])
    assert result.calibration_error is None
    assert json.loads(zoo("predict", result.run, "x.npy", "--json"))["top"][0]["probability"] is None
    assert "without probabilities" in refused("predict", result.run, "x.npy", "--unseen-share", 0.2)
    with pytest.raises(zoo_core.ZooError, match="without probabilities"):
        zoo_core.load(result.run).predict_proba(ROWS)


def test_a_classifier_and_its_saved_model_agree():
    model = zoo_core.Classifier().fit(ROWS[:90], LABELS[:90], ARRAYS["att"].T)
    model.save("model")
    found = model.predict_proba(ROWS)
    np.testing.assert_array_equal(model.classes_[found.argmax(1)], model.predict(ROWS))
    np.testing.assert_allclose(found, zoo_core.load("model").predict_proba(ROWS), atol=1e-6)


def test_an_unseen_share_moves_classes_with_few_rows_as_far_as_the_others(finished):
    model = zoo_core.load(finished.run)
    model.model.model.shares[0] = 0.5
    even, skewed = (model.with_unseen_share(each).scores(ROWS[:1]) for each in (0.5, 0.9))
    np.testing.assert_allclose(
        (even - skewed)[0], [model.card.temperature * np.log(9)] * 9 + [0] * 3, atol=1e-4
    )
