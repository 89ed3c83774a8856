import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from zoo_core.evaluation.metrics import Evaluation, Predictions


def evaluation(scores, labels, seen):
    scores = torch.tensor(scores, dtype=torch.float32)
    chunks = [(chunk, chunk[:, seen:]) for chunk in scores.split(7)]
    return Evaluation(Predictions.of(chunks, seen), np.array(labels), seen)


def naive(scores, labels, seen, calibration):
    predictions = (scores - calibration * (np.arange(scores.shape[1]) < seen)).argmax(1)
    hits = {each: 100 * np.mean(predictions[labels == each] == each) for each in set(labels)}
    return [np.mean([hit for each, hit in hits.items() if (each < seen) == kind]) for kind in (False, True)]


def test_accuracy_is_averaged_over_classes_and_not_rows():
    scores = [[1, 0, 0], [1, 0, 0], [1, 0, 0], [1, 0, 0], [0, 0, 1]]
    found = evaluation(scores, [0, 0, 0, 1, 2], seen=2).metrics(0)
    assert (found.seen, found.unseen, found.zsl) == pytest.approx((50, 100, 100))
    assert found.harmonic == pytest.approx(200 / 3)


@given(st.integers(0, 10_000))
def test_metrics_agree_with_trying_every_calibration(seed):
    rng = np.random.default_rng(seed)
    labels = np.append(rng.integers(0, 7, 40), [0, 6])
    scores = rng.integers(0, 5, (42, 7)) + 2.0 * np.eye(7)[labels]  # whole numbers, so that gaps tie
    points = np.array([naive(scores, labels, 4, calibration) for calibration in np.arange(-8.5, 9)])
    found_all = evaluation(scores, labels, 4)
    found = found_all.metrics(found_all.best_calibration())
    assert found.harmonic == pytest.approx((2 * points.prod(1) / points.sum(1)).max())
    assert [found.unseen, found.seen] == pytest.approx(naive(scores, labels, 4, found_all.best_calibration()))
    assert [found.uncalibrated.unseen, found.uncalibrated.seen] == pytest.approx(naive(scores, labels, 4, 0))
    assert found.ausuc == pytest.approx(np.trapezoid(points[:, 1], points[:, 0]) / 100)
    assert found.zsl == pytest.approx(points[-1, 0])


def test_all_right_is_no_more_than_100():
    labels = np.arange(6).repeat(5)
    found = evaluation(np.eye(6)[labels], labels, seen=3).metrics(0)
    assert (found.unseen, found.seen, found.harmonic, found.zsl, found.ausuc) == (100,) * 5


def test_all_wrong_is_zero_and_left_uncalibrated():
    found_all = evaluation([[0, 1, 0, 0], [1, 0, 0, 1]], [0, 2], seen=2)
    assert (found_all.best_calibration(), found_all.metrics(0).harmonic) == (0, 0)


def test_what_no_row_measures_is_none():
    found = evaluation([[1, 0, 0]], [0], seen=2).metrics(0)
    assert (found.seen, found.unseen, found.harmonic, found.zsl, found.ausuc) == (100, None, None, None, None)
