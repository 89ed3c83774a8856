"""Test data chooses nothing, and a run repeats."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo_core
from helpers import log_of, quick_run, same_weights, toy_arrays, weights_of, write_xlsa
from zoo_core import ZooError
from zoo_core.data.load import load_dataset
from zoo_core.data.splits import draw_share, validation_split


def spoiled():
    """The toy data with its test labels shuffled and its test features replaced."""
    arrays, rng = toy_arrays(), np.random.default_rng(1)
    for key in ("test_seen_loc", "test_unseen_loc"):
        rows = arrays[key].ravel() - 1
        arrays["labels"][rows] = rng.permutation(arrays["labels"][rows])
        arrays["features"][:, rows] = 100 * rng.normal(size=(20, len(rows)))
    return arrays


@pytest.mark.parametrize("select", ["val", "last"])
@pytest.mark.parametrize("preset", ["fast", "paper:SUN"])
def test_test_rows_change_no_weight_epoch_or_calibration(toy, select, preset):
    first, second = (
        quick_run(data, select=select, preset=preset) for data in (toy, write_xlsa("other", spoiled()))
    )
    assert same_weights(weights_of(first), weights_of(second))
    assert (first.epoch, first.calibration, first.validation) == (
        second.epoch,
        second.calibration,
        second.validation,
    )
    assert first.data.fingerprints != second.data.fingerprints


def test_validation_rows_that_overlap_the_test_set_are_never_fitted(finished):
    arrays = spoiled()
    test = arrays["test_seen_loc"].ravel()
    held = np.isin(arrays["labels"].ravel()[test - 1], arrays["labels"][arrays["val_loc"] - 1])
    arrays["val_loc"] = np.append(arrays["val_loc"], test[held])
    arrays["train_loc"] = np.append(arrays["train_loc"], test[~held])
    result = quick_run(write_xlsa("leaky", arrays))
    assert result.validation == finished.validation
    assert same_weights(weights_of(result), weights_of(finished))


def test_unseen_class_vectors_do_not_reach_the_validation_pass(finished):
    arrays = toy_arrays()
    arrays["att"][:, -3:] *= -5
    assert quick_run(write_xlsa("other", arrays)).validation == finished.validation


def test_another_seed_gives_other_weights(toy, finished):
    assert not same_weights(weights_of(quick_run(toy, seed=1)), weights_of(finished))


def test_val_refits_to_the_best_validation_epoch(toy):
    result = quick_run(toy, epochs=45, set={"joint.candidates": 20, "joint.batches.per_epoch": 1})
    best = max(result.validation, key=lambda each: each.harmonic)
    assert len(result.validation) == 20
    assert result.validation[-1].epoch == 45
    assert (result.epoch, result.calibration) == (best.epoch, pytest.approx(best.calibration * 6 / 9))
    plain = quick_run(toy, select="last", epochs=result.epoch, set={"joint.batches.per_epoch": 1})
    assert same_weights(weights_of(result), weights_of(plain))
    assert plain.calibration == 0
    assert plain.harmonic == result.uncalibrated.harmonic


def test_the_oracle_keeps_the_best_test_epoch_and_says_so(toy):
    result = quick_run(
        toy, select="test", epochs=6, set={"classifier.least_steps": 40, "classifier.rate": 0.1}
    )
    tried = [line["metrics"]["harmonic"] for line in log_of(result) if "metrics" in line]
    assert result.oracle
    assert len(tried) == 6
    assert result.harmonic == max(tried) == zoo_core.evaluate(result.run).harmonic


def test_a_row_scores_the_same_alone_as_beside_others(toy, finished):
    model, rows = zoo_core.load(finished.run), load_dataset(toy).features
    together = model.scores(rows)
    alone = np.concatenate([model.scores(row[None]) for row in rows[:9]])
    np.testing.assert_allclose(alone, together[:9], atol=2e-5)
    assert model.predict(rows) == [model.classes[each] for each in together.argmax(1)]


def test_missing_validation_classes_come_from_the_seed_and_are_noted():
    arrays = toy_arrays(classes=30, unseen=6)
    del arrays["train_loc"], arrays["val_loc"]
    data = load_dataset(write_xlsa("plain", arrays))
    first, again, other = (validation_split(data, seed).classes.tolist() for seed in (0, 0, 1))
    assert first == again != other
    assert any("drawn from seed 0" in note for note in quick_run("plain").notes)


def test_validation_split_partitions_the_training_rows(toy):
    data = load_dataset(toy)
    split = validation_split(data, 0)
    assert sorted([*split.train, *split.held_out]) == sorted(data.trainval)
    assert set(data.labels[split.train]) == set(split.classes[: split.seen]) == set(range(6))
    assert set(data.labels[split.held_out]) == set(data.seen)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=80))
def test_a_drawn_share_leaves_every_class_a_row(labels):
    labels = np.array(labels)
    drawn = draw_share(
        np.arange(len(labels)), labels, 0.2, np.random.default_rng(0), np.arange(len(labels)), labels[:0]
    )
    for each, count in zip(*np.unique(labels, return_counts=True), strict=True):
        assert (labels[drawn] == each).sum() == min(max(round(count / 5), 1), count - 1)


def test_too_few_rows_for_validation_names_the_way_out():
    arrays = toy_arrays()
    write_xlsa("tiny", arrays | {key: arrays[key][::8] for key in ("trainval_loc", "train_loc", "val_loc")})
    with pytest.raises(ZooError, match="--select last"):
        quick_run("tiny")
    assert not Path("runs").exists()
    assert quick_run("tiny", select="last").zsl is not None
