"""The calibration follows the share of unseen classes."""

import numpy as np
import pytest
from scipy.optimize import minimize

import zoo_core
from helpers import toy_arrays, write_xlsa
from zoo_core.evaluation.calibration import gap_scale


@pytest.mark.parametrize("seed", range(5))
def test_the_gap_scale_is_a_weighted_logistic_regressions(seed):
    rng = np.random.default_rng(seed)
    is_seen, weights = rng.random(500) < 0.3, rng.random(500)
    gaps = 0.1 * (rng.normal(size=500) + 2 * is_seen) + 5
    signs = np.where(is_seen, 1, -1)
    slope, _ = minimize(lambda p: weights @ np.logaddexp(0, -signs * (p[0] * (gaps - 5) + p[1])), [1, 0]).x
    assert gap_scale(gaps, is_seen, weights) == pytest.approx(1 / slope, rel=0.01)


def test_gaps_that_tell_nothing_or_everything_give_a_bounded_scale():
    gaps, weights = np.arange(10.0), np.ones(10)
    assert gap_scale(gaps, gaps < 5, weights) == gaps.std()
    assert 0 < gap_scale(gaps, gaps >= 5, weights) < 0.5
    assert gap_scale(0 * gaps, gaps < 5, weights) == 0


@pytest.mark.parametrize(("unseen", "lower"), [(8, False), (24, True)])
def test_it_is_lowered_only_where_more_classes_are_unseen_than_validation_held_out(unseen, lower):
    arrays = toy_arrays(classes=40, unseen=unseen)
    data = write_xlsa(
        "data", {key: each for key, each in arrays.items() if key not in ("train_loc", "val_loc")}
    )
    result = zoo_core.run("blend", data)
    chosen = max(result.validation, key=lambda each: each.harmonic).calibration
    assert result.calibration < chosen if lower else result.calibration == chosen
