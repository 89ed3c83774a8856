"""Any of torch's optimisers, schedules and clipping; and what checkpoints hold."""

import signal
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import zoo_core
from helpers import interrupt, quick_pass, quick_run, refused, same_weights, weights_of
from zoo_core import ZooError
from zoo_core.interfaces.backbones import make_backbone
from zoo_core.interfaces.descent import KINDS, Descent, Optimiser
from zoo_core.interfaces.errors import Stopped
from zoo_core.testing.tape import Tape


def stop(monkeypatch, at, *arguments, **others):
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        interrupt(patch, at, lambda: signal.raise_signal(signal.SIGINT))
        quick_run(*arguments, **others, out="run")


@pytest.mark.parametrize(
    ("settings", "plain"),
    [
        (
            {"kind": "AdamW", "weight_decay": 0.1},
            lambda weights: torch.optim.AdamW(weights, 0.1, weight_decay=0.1),
        ),
        (
            {"kind": "rmsprop", "options": {"momentum": 0.5}},
            lambda weights: torch.optim.RMSprop(weights, 0.1, momentum=0.5),
        ),
        (
            {"kind": "sgd", "options": {"nesterov": True}},
            lambda weights: torch.optim.SGD(weights, 0.1, 0.9, nesterov=True),
        ),
        ({"kind": "adam"}, lambda weights: torch.optim.Adam(weights, 0.1)),
    ],
)
def test_clipping_and_a_cosine_schedule_follow_torchs(settings, plain):
    ours, theirs = (torch.arange(1.0, 4).requires_grad_() for _ in range(2))
    descent, optimiser = (
        Descent([ours], Optimiser(**settings, rate=0.1, clip=2, schedule="cosine")),
        plain([theirs]),
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 6)
    for epoch in range(6):
        descent.begin_epoch(epoch, 6)
        descent.minimise(ours.pow(3).sum())
        theirs.grad = 3 * theirs.detach() ** 2
        torch.nn.utils.clip_grad_norm_([theirs], 2)
        optimiser.step()
        schedule.step()
    torch.testing.assert_close(ours, theirs)


def test_a_recipes_rate_warms_up_and_falls_in_steps(toy):
    schedule = {"kind": "steps", "at": [4, 5], "factor": 0.5, "warm_up": 3}
    training = quick_pass(
        toy, set={"joint.epochs": 6, "joint.optimiser.rate": 1e-3, "joint.optimiser.schedule": schedule}
    )
    rates = [training.stages["joint"][0].optimisers["critic"].rate for _ in training.train()]
    assert rates == pytest.approx([0.25e-3, 0.5e-3, 0.75e-3, 1e-3, 0.5e-3, 0.25e-3])


@pytest.mark.parametrize("kind", KINDS)
def test_every_optimiser_trains_and_resumes_exactly(toy, monkeypatch, kind):
    settings = {"joint.optimiser.kind": kind, "joint.optimiser.clip": 1, "joint.optimiser.schedule": "cosine"}
    whole = quick_run(toy, set=settings, select="last")
    stop(monkeypatch, 2, toy, set=settings, select="last")
    assert same_weights(weights_of(zoo_core.resume("run", device="cpu")), weights_of(whole))
    key = "owned.embedder.embed.weight"
    assert not torch.equal(weights_of(whole)[key], quick_pass(toy).model.state_dict()[key])
    assert "cosine schedule" in refused("resume", "run", "--epochs", 9)


def test_clipping_is_replayed_and_torchs_classes_are_not(toy):
    for settings, replayed in (
        ({"joint.optimiser.clip": 0.01}, True),
        ({"joint.optimiser.kind": "adamw"}, False),
    ):
        tape = Tape()
        both = [quick_pass(toy, set=settings, recorder=each) for each in (tape, None)]
        for each in both:
            list(each.train())
        assert (bool(tape.plays), same_weights(*(each.model.state_dict() for each in both))) == (
            replayed,
            True,
        )


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("kind=adamww", "Did you mean 'adamw'"),
        ("options.momentum=0.9", "adam does not take"),
        ("schedule=steps", "at = [EPOCH"),
        ("schedule.warmup=2", "Did you mean 'warm_up'"),
    ],
)
def test_a_faulty_optimiser_is_refused_before_training(setting, message):
    assert message in refused(
        "run", "cegzsl", "--dataset", "shapes", "--set", f"joint.optimiser.{setting}", "--dry-run"
    )


@pytest.mark.parametrize(
    "arguments", [{"select": "test"}, {"select": "last", "method": "sje", "features": "tik"}]
)
def test_a_frozen_backbone_stays_out_of_checkpoints_and_must_not_change(
    photo_set, shared_cache, monkeypatch, arguments
):
    save_file(
        {key: each.contiguous() for key, each in make_backbone("test_resnet").state_dict().items()},
        "mine.safetensors",
    )
    arguments = {"method": "tik", "input": "images"} | arguments
    arguments["set"] = {f"{'features.' * ('features' in arguments)}embedder.weights": "mine.safetensors"}
    stop(monkeypatch, 7 if "features" in arguments else 4, photo_set, **arguments)
    for path in Path("run/checkpoints").iterdir():
        held = [key for key in load_file(path) if not key.startswith("pretrained/")]
        assert not [key for key in held if "backbone.layer1.0.conv" in key]
        assert [key for key in held if "backbone.layer4.0.conv" in key]
    right = Path("mine.safetensors").read_bytes()
    save_file({key: each + 1 for key, each in load_file("mine.safetensors").items()}, "mine.safetensors")
    with pytest.raises(ZooError, match="pretrained weights are not those"):
        zoo_core.resume("run", device="cpu")
    Path("mine.safetensors").write_bytes(right)
    assert same_weights(
        weights_of(zoo_core.resume("run", device="cpu")), weights_of(quick_run(photo_set, **arguments))
    )
