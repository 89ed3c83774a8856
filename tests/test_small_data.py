"""Few classes and few rows."""

import numpy as np
import pytest

import zoo_core
from helpers import log_of, toy_arrays, write_xlsa
from test_shared_space import shared_arrays
from zoo_core.evaluation.calibration import smoothed
from zoo_core.evaluation.metrics import Evaluation, Predictions


def test_the_smoothed_calibration_is_the_mean_weighted_by_exp_h():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=80)
    gaps = rng.normal(size=80) + (labels < 2)
    evaluation = Evaluation(Predictions(labels % 2, 2 + labels % 2, gaps, labels), labels, 2)
    grid = np.linspace(*np.quantile(gaps, [0.005, 0.995]), 400)
    weights = np.exp([evaluation.accuracies(each).harmonic for each in grid])
    assert smoothed(evaluation) == pytest.approx(grid @ weights / weights.sum())


def test_few_classes_are_held_out_many_times_and_few_settings_are_tried(toy):
    result = zoo_core.run("blend", toy)
    assert len({line["pass"] for line in log_of(result)}) == 9
    assert len(result.validation) <= 6


@pytest.mark.parametrize("seen", [2, 3, 4])
def test_very_few_seen_classes_give_a_model_that_answers_with_both_kinds(seen):
    found = []
    for seed in range(3):
        arrays = toy_arrays(classes=seen + 2, unseen=2, per_class=40, seed=seed)
        drawn = {key: each for key, each in arrays.items() if key not in ("train_loc", "val_loc")}
        result = zoo_core.run("blend", write_xlsa(str(seed), drawn))
        assert result.temperature
        found.append((result.seen, result.unseen))
    assert (np.mean(found, 0) > (50, 25)).all()


@pytest.mark.parametrize("rows", [1, 2, 5])
@pytest.mark.parametrize("seen", [2, 3, 9])
def test_with_names_a_few_rows_do_no_harm(seen, rows):
    arrays = shared_arrays(width=256)
    x, y, vectors = arrays["features"].T, arrays["labels"][:, 0] - 1, arrays["att"].T
    x = x + vectors[y]  # a model that knows the classes well
    train = (y < seen) & (np.arange(len(y)) % 20 < rows)
    ours, plain = (
        zoo_core.Classifier(method).fit(x[train], y[train], vectors).score(x[~train], y[~train])
        for method in ("blend", "zeroshot")
    )
    assert ours > plain - 0.01
