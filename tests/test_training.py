import shlex
from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import zoo_core
from helpers import (
    flags,
    log_of,
    quick_pass,
    quick_run,
    same_weights,
    shrunk,
    toy_arrays,
    weights_of,
    write_xlsa,
    zoo,
)
from zoo_baselines.scalers import MinMax, Span
from zoo_core import ZooError
from zoo_core.interfaces.part import Parts, Sizes
from zoo_core.interfaces.stage import Batches
from zoo_core.training.draws import RandomDraws


def moved(training):
    """The slots whose weights training changes."""
    before = deepcopy(training.model.owned)
    list(training.train())
    return {
        slot
        for slot, part in training.model.owned.items()
        if not same_weights(part.state_dict(), before[slot].state_dict())
    }


def without(*losses):
    return dict.fromkeys(losses, "none")


def test_generator_step_leaves_embedder_unchanged(toy):
    training = quick_pass(toy)
    del training.stages["joint"][0].options.steps["critic"]
    assert moved(training) == {"generator"}


def test_critic_step_leaves_generator_unchanged(toy):
    training = quick_pass(toy)
    del training.stages["joint"][0].options.steps["generator"]
    assert moved(training) == {"critic", "embedder", "comparator"}


def test_embedder_can_learn_from_synthetic_rows(toy):
    training = quick_pass(toy, set={"joint.steps.generator.update": ["generator", "embedder"]})
    del training.stages["joint"][0].options.steps["critic"]
    assert moved(training) == {"generator", "embedder"}


def test_a_part_that_is_read_and_never_trained_is_refused(toy):
    with pytest.raises(ZooError, match=r"reads comparator \('relation'\), whose weights no loss trains"):
        quick_run(toy, use=without("class_real"))


def test_every_switch_in_info_changes_the_training(toy, finished):
    for number, switch in enumerate(zoo_core.info("cegzsl")["switches"].values()):
        zoo(
            "run",
            "cegzsl",
            "--dataset",
            toy,
            *flags(shrunk()),
            *shlex.split(switch),
            "--out",
            number,
            "--device",
            "cpu",
        )
        assert not same_weights(weights_of(zoo_core.evaluate(str(number))), weights_of(finished)), switch


def test_weight_zero_is_removal(toy):
    zero = quick_run(toy, set={"instance_synthetic.weight": 0})
    assert same_weights(weights_of(zero), weights_of(quick_run(toy, use=without("instance_synthetic"))))


@pytest.mark.parametrize("method", ["cegzsl", "cegzsl-basic"])
@pytest.mark.parametrize("preset", ["fast", "paper:SUN"])
@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ({}, {"joint.batches.size": 1}),
        ({}, {"joint.batches.size": 71, "joint.batches.use": "shuffled"}),  # 72 rows
        ({"width": 1, "attributes": 1}, {}),
        ({"width": 531, "classes": 4, "unseen": 1, "per_class": 5}, {}),
    ],
)
def test_awkward_batches_and_widths_train(method, preset, shape, settings):
    result = quick_run(write_xlsa("odd", toy_arrays(**shape)), method, preset=preset, set=settings, epochs=1)
    assert all(weight.isfinite().all() for weight in weights_of(result).values())


def test_bfloat16_trains_and_saves_full_precision(toy):
    result = quick_run(toy, precision="bfloat16")
    assert result.hardware["precision"] == "bfloat16"
    assert {weight.dtype for weight in weights_of(result).values()} == {torch.float32}


def test_a_loss_that_is_not_finite_stops_the_run_and_is_named(toy):
    with pytest.raises(ZooError, match=r"'class_real' became nan in step 'critic', iteration 1 of epoch 1"):
        quick_run(toy, set={"class_real.temperature": 1e-300})


def test_log_holds_each_raw_term_and_its_weight(finished):
    lines = [line for line in log_of(finished) if "losses" in line]
    assert [line["pass"] for line in lines] == ["validation"] * 2 + ["final"] * finished.epoch
    assert len(lines[0]["losses"]) == 7
    assert lines[0]["losses"]["gradient_penalty"]["weight"] == 10
    assert 0.5 < lines[0]["losses"]["gradient_penalty"]["raw"] <= 1  # a new critic is nearly flat


def test_rates_decay_on_schedule(toy):
    training = quick_pass(
        toy, set={"joint.decay": 0.5, "joint.decay_every": 2, "joint.epochs": 5, "joint.optimiser.rate": 1e-3}
    )
    stage = training.stages["joint"][0]
    rates = [stage.optimisers["critic"].rate for _ in training.train()]
    assert rates == pytest.approx([1e-3, 1e-3, 5e-4, 5e-4, 2.5e-4])


def test_a_run_leaves_the_callers_random_state_alone(toy):
    before = torch.get_rng_state()
    quick_run(toy)
    assert torch.equal(before, torch.get_rng_state())


@given(st.integers(2, 60), st.integers(2, 70))
def test_a_shuffled_epoch_covers_each_row_once_and_has_no_batch_of_one(rows, size):
    batches = Batches(Batches.Options(size=size), None)
    stream = batches.indices(rows, torch.Generator())
    drawn = [next(stream) for _ in range(batches.per_epoch(rows))]
    assert sorted(torch.cat(drawn).tolist()) == list(range(rows))
    assert min(map(len, drawn)) > 1
    assert len(
        set(next(RandomDraws(batches.options, None).indices(rows, torch.Generator())).tolist())
    ) == min(rows, size)


def test_minmax_does_not_clip_and_survives_a_constant_column():
    scaler = MinMax(None, None, 2)
    scaler.fit(torch.tensor([[-1.0, 5], [3, 5]]), None)
    assert scaler(torch.tensor([[7.0, 6]])).tolist() == [[2, 1]]


def test_span_keeps_the_angles_between_centred_seen_classes():
    vectors = torch.nn.functional.normalize(torch.rand(6, 40), dim=1)
    scaler = Span(Span.Options(whiten=0, length=1), Parts(Sizes(1, 40, 6, 9), [], None), 40)
    scaler.fit(vectors, None)
    centred = torch.nn.functional.normalize(vectors - vectors.mean(0), dim=1)
    assert scaler.width == 5
    np.testing.assert_allclose(scaler(vectors) @ scaler(vectors).T, centred @ centred.T, atol=1e-4)
