"""ZeroDiff's noise, critics and losses against plain versions; and `finetune`, which makes its features."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.io import savemat
from torch.nn import functional as F

import zoo_core
from helpers import assert_same_gradients, log_of, quick_run, same_weights, toy_arrays, weights_of, write_xlsa
from zoo_core.data.load import load_dataset
from zoo_core.data.splits import validation_split
from zoo_core.interfaces.batch import Batch, Rows
from zoo_core.interfaces.tuned import TunedBackbone
from zoo_core.testing import bench
from zoo_zerodiff.conditions import step_codes
from zoo_zerodiff.diffusion import BETAS
from zoo_zerodiff.losses import mutual

KEPT = np.cumprod([1, *(1 - np.array(BETAS))])


def test_the_noise_has_the_means_and_variances_of_its_steps():
    parts, batch = bench("zerodiff", preset="paper")
    diffusion, count = parts.generator.diffusion, 20_000
    many = Batch(Rows(torch.full((count, 128), 2.0), torch.zeros(count).long()), batch.class_vectors, parts)
    real = diffusion.noised(many, "r")
    drawn = diffusion.posterior(torch.full_like(real.clean, 3), real)
    for t, b in enumerate(BETAS):
        own, A, after = real.step == t, KEPT[t], KEPT[t + 1]
        mean = (b * math.sqrt(A) * 3 + (1 - A) * math.sqrt(1 - b) * real.next[own]) / (1 - after)
        for rest, variance in (
            (real.now[own] - 2 * math.sqrt(A), 1 - A),
            (real.next[own] - math.sqrt(1 - b) * real.now[own], b),
            (drawn[own] - mean, b * (1 - A) / (1 - after)),
        ):
            assert [rest.mean(), rest.var()] == pytest.approx([0, variance], abs=0.015)


def test_a_steps_code_is_cosines_and_then_sines():
    assert step_codes(5)[2].tolist() == pytest.approx(
        [math.cos(2), math.cos(0.02), math.sin(2), math.sin(0.02), 0], abs=1e-6
    )


def plain_score(judge, rows, real, a, r):
    """One layer on all inputs side by side, with a class vector and a step's code for each row."""
    told, joined = judge.conditions, [(rows, judge.first)]
    joined += [(real.next, judge.from_next)] if judge.from_next else []
    joined += [(a, told.from_class)] if told.from_class else []
    for network, given in ((told.from_step, told.codes[real.step]), (told.from_representation, r)):
        joined += [(network[:3](given), network[3])] if network else []
    inputs, weight = (
        torch.cat([each for each, _ in joined], 1),
        torch.cat([layer.weight for _, layer in joined], 1),
    )
    return judge.out(F.leaky_relu(inputs @ weight.T + told.bias, 0.2))[:, 0]


@pytest.mark.parametrize(("slot", "half"), [("critic", "x"), ("r_critics", "r")])
def test_the_critics_terms_and_gradients_are_autograds(monkeypatch, slot, half):
    parts, batch = bench("zerodiff", preset="paper")
    panel, a = parts[slot].panel, batch.class_vectors[batch.labels]
    for weight in panel.parameters():
        weight.data.normal_(std=0.3)
    real, r = panel.diffusion.noised(batch, half), panel.diffusion.half_of(batch.features("real"), "r")
    monkeypatch.setattr(torch, "rand_like", lambda like: torch.full_like(like, 0.3))
    monkeypatch.setattr(torch, "randn_like", torch.ones_like)
    made, gaps, penalty, realness = torch.rand(real.clean.shape), [], 0, 0
    for judge in panel.judges:
        true, fake = (
            (real.now, panel.diffusion.posterior(made, real)) if judge.from_next else (real.clean, made)
        )
        between = (0.3 * true + 0.7 * fake).requires_grad_()
        (slope,) = torch.autograd.grad(
            plain_score(judge, between, real, a, r).sum(), between, create_graph=True
        )
        realness = realness + plain_score(judge, fake, real, a, r)
        gaps.append(plain_score(judge, fake, real, a, r) - plain_score(judge, true, real, a, r))
        penalty = penalty + (slope.norm(dim=1) - 1).square().mean()
    ours = panel.terms(batch, made)
    found, expected = torch.cat([ours[0].flatten(), ours[1][None]]), torch.cat([*gaps, penalty[None]])
    assert_same_gradients(found, expected, list(panel.parameters()), atol=2e-3, rtol=2e-3)
    torch.testing.assert_close(panel(batch, made), realness, atol=1e-3, rtol=1e-3)


def test_the_mutual_loss_has_the_gradient_of_the_codes_one_sided_squares():
    W, A = torch.randn(3, 6, dtype=torch.float64, requires_grad=True), torch.rand(6)

    def both(one, other):
        return (one - other.detach()).square() + (other - one.detach()).square()

    code = (A**0.75 * (both(W[0], W[1]) + both(W[2], W[1])) + both(W[0], W[2])).mean()
    torch.testing.assert_close(mutual(-W, A), code / 2)
    torch.testing.assert_close(*(torch.autograd.grad(each, W) for each in (mutual(-W, A), code)))


def test_the_first_stage_trains_r_alone_and_the_second_g_alone(toy):
    whole = weights_of(quick_run(toy, "zerodiff", select="last"))
    for stage, same, other in (("joint", "r", "x"), ("representations", None, "r")):
        changed = weights_of(quick_run(toy, "zerodiff", select="last", set={f"{stage}.epochs": 1}))
        equal = {
            half: torch.equal(*(each[f"owned.generator.{half}.out.weight"] for each in (whole, changed)))
            for half in "rx"
        }
        assert not equal[other] and equal.get(same, True)


@pytest.mark.parametrize(("preset", "widths"), [("paper", {"x": 20, "r": 7}), ("fast", {"x": 8, "r": 7})])
def test_the_second_feature_file_is_the_representation(preset, widths):
    arrays = toy_arrays()
    write_xlsa("two", arrays)
    savemat("two/second.mat", {"features": np.tanh(arrays["features"][:7]), "labels": arrays["labels"]})
    result = quick_run("two", "zerodiff", preset=preset, feature_file=["res101", "second"])
    parts = zoo_core.load(result.run).model.model.parts
    assert (parts.generator.diffusion.widths, parts.generator.diffusion.r_first) == (widths, False)
    assert parts["encoder"].reads == parts.embedder.reads == widths["x"]
    assert zoo_core.evaluate(result.run).harmonic == result.harmonic


def test_the_seen_classes_layer_starts_as_a_discriminant_and_its_loss_is_cross_entropy(shared_cache):
    parts, batch = bench("finetune", set={"objective.smoothing": 0, "objective.warm": 1})
    rows, labels = batch.embedded("real")["embedding"].detach().double(), batch.labels
    means = torch.stack([rows[labels == each].mean(0) for each in range(36)])
    within = (rows - means[labels]).T @ (rows - means[labels]) / len(rows)
    inverse = torch.linalg.inv(within + within.diagonal().mean() * torch.eye(len(within)))
    apart = rows[:, None] - means
    expected = F.cross_entropy(-((apart @ inverse) * apart).sum(2) / 2, labels)
    assert parts["objective"](batch).item() == pytest.approx(expected.item(), rel=1e-2)


def test_no_held_out_photo_reaches_the_backbone_that_validation_uses(photo_set, shared_cache, monkeypatch):
    given, prepare = [], TunedBackbone.prepare

    def noted(self, photos, progress, training):
        given.extend([{Path(each).parent.name for each in photos.paths}] * training)
        return prepare(self, photos, progress, training)

    monkeypatch.setattr(TunedBackbone, "prepare", noted)
    result, data = (
        quick_run(photo_set, "tfvaegan", features="finetune", input="images", seed=3),
        load_dataset(photo_set),
    )
    split = validation_split(data, 3)
    assert given == [
        {data.class_names[each] for each in own} for own in (split.classes[: split.seen], data.seen)
    ]
    assert len(given[0]) < len(given[1])
    assert "final, finetune features" in {line["pass"] for line in log_of(result)}


def test_supervised_contrast_trains_the_backbone_otherwise(photo_set, shared_cache):
    use, settings = {"objective": "instance_contrast"}, {"main.batches.classes": 4}
    contrast, entropy = (
        quick_run(photo_set, "finetune", use=each, set=settings, select="last") for each in (use, {})
    )
    assert not same_weights(weights_of(contrast), weights_of(entropy))
