"""Replayed iterations against plain ones: as CUDA graphs, and on a CPU from a tape of their operations."""

from contextlib import nullcontext

import pytest
import torch

from helpers import INPUTS, REGISTRY, quick_pass, same_weights
from zoo_cegzsl.comparator import Relation
from zoo_core.interfaces.batch import Rows
from zoo_core.interfaces.hardware import fast_cuda
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.resolve import resolve
from zoo_core.testing.tape import Tape
from zoo_core.training.replay import CudaGraphs

STEPPED = [name for name in REGISTRY.recipes if resolve(RecipeConfig(name), None, REGISTRY).recipe.stages]
STEPPED = [name for name in STEPPED if name not in ("genzsl", "bivaegan")]  # whose parts are not capturable
CASES = [
    *((name, {}) for name in STEPPED),
    *((name, {"preset": "paper:SUN"}) for name in ("cegzsl", "tfvaegan", "cadavae", "ale")),
    *(("tik", {"preset": preset, "input": "images"}) for preset in ("fast", "paper")),
]
each_case = pytest.mark.parametrize(("method", "changes"), CASES, ids=str)


@pytest.fixture
def trained(toy, photo_set, shared_cache):
    def train(method, changes, **arguments):
        stages = resolve(RecipeConfig(method, **changes), None, REGISTRY).recipe.stages
        settings = {f"{stage}.batches.per_epoch": 4 for stage in stages} | arguments.pop("set", {})
        training = quick_pass(
            photo_set if "input" in changes or INPUTS[method] != "features" else toy,
            method,
            settings,
            **changes,
            **arguments,
        )
        list(training.train(4))
        return training.model.state_dict(), [line["losses"] for line in training.position.log]

    return train


@each_case
def test_a_taped_run_is_a_plain_one(trained, method, changes):
    tape = Tape()
    (weights, losses), plain = trained(method, changes, recorder=tape), trained(method, changes)
    assert tape.plays >= 4
    assert same_weights(weights, plain[0])
    assert losses == plain[1]


@pytest.mark.parametrize(
    ("arguments", "plays"),
    [
        ({}, 14),  # of 16 iterations, one is warmed up and one recorded
        ({"precision": "bfloat16"}, 14),
        ({"set": {"joint.decay": 0.5, "joint.decay_every": 2}}, 12),
        ({"set": {"class_real.ramp": [0, 2]}}, 10),
        ({"set": {"joint.batches.use": "shuffled", "joint.batches.size": 30}}, 10),  # 30, 30, 12: three kinds
        ({"set": {"joint.accumulate": ["comparator"]}}, 0),
    ],
)
def test_a_recording_is_kept_until_a_rate_a_weight_or_a_shape_changes(trained, arguments, plays):
    tape = Tape()
    taped = trained("cegzsl", {}, recorder=tape, **arguments)
    assert same_weights(taped[0], trained("cegzsl", {}, **arguments)[0])
    assert tape.plays == plays


def test_a_part_that_makes_no_promise_runs_plainly(trained, monkeypatch):
    class Theirs(Relation):
        pass

    tape = Tape()
    monkeypatch.setattr(Relation, "capturable", Theirs.capturable)
    assert same_weights(trained("cegzsl", {}, recorder=tape)[0], trained("cegzsl", {})[0])
    assert tape.plays == 0


@each_case
def test_a_step_keeps_to_its_device_and_reads_no_value(
    toy, photo_set, shared_cache, monkeypatch, method, changes
):
    """The meta device has shapes and no values, and refuses to mix with the CPU's tensors."""
    training = quick_pass(
        photo_set if "input" in changes or INPUTS[method] != "features" else toy, method, **changes
    )
    drawn = {
        slot: next(session.batches.stream(session.data, session.rng))
        for slot, (_, session) in training.stages.items()
    }
    training.model.to("meta")
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # which knows no meta device
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    for slot, (stage, session) in training.stages.items():
        rows = Rows(*(each if each is None else each.to("meta") for each in vars(drawn[slot]).values()))
        with stage.running(session):
            stage._class_vectors = stage._class_vectors.to("meta")
            stage.begin_epoch(session, 1, 0)
            for optimiser in stage.optimisers.values():
                optimiser.step = lambda: None  # the fused kernels have no meta form
            terms = stage._iterate_on(session, [rows] * len(stage._updates()))
        assert {term.value.device.type for term in terms} == {"meta"}


def test_the_fast_paths_are_off_unless_asked_for(monkeypatch):
    assert not fast_cuda(torch.device("cuda"))
    monkeypatch.setenv("ZOO_FAST_CUDA", "1")
    assert fast_cuda(torch.device("cuda"))
    assert not fast_cuda(torch.device("cpu"))


class Counted(CudaGraphs):
    recordings = 0

    def record(self, work):
        self.recordings += 1
        return super().record(work)


class Plain(Tape):
    """Does the work anew at each play, with the same kernels as a graph."""

    def record(self, work):
        terms, first = work(), [True]

        def play():
            for held, fresh in zip(terms, terms if first else work(), strict=True):
                held.value.copy_(fresh.value)
            first.clear()

        return terms, play


@pytest.mark.cuda
@each_case
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_cuda_graphs_train_as_plain_steps_do(trained, monkeypatch, method, changes, precision):
    monkeypatch.setenv("ZOO_FAST_CUDA", "1")
    graphs, on = Counted(), {"device": "cuda", "precision": precision}
    replayed, plain = (trained(method, changes, recorder=each, **on)[1] for each in (graphs, Plain()))
    assert graphs.recordings
    for ours, theirs in zip(replayed, plain, strict=True):
        for loss, mean in theirs.items():  # atomic additions make a GPU's sums differ from run to run
            assert ours[loss]["raw"] == pytest.approx(mean["raw"], rel=0.05, abs=0.02), loss
