"""Warm starts give the closed forms that they claim to."""

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

import zoo_core
from helpers import REGISTRY, quick_pass, quick_run
from zoo_core.interfaces.starts import class_means, mirrored, regression, start_as
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.document import Document, leaves
from zoo_core.recipes.resolve import resolve


@given(st.integers(3, 12), st.integers(1, 12), st.floats(0.01, 5))
@example(60, 5, 0.01)  # tall enough to go through X'X
def test_the_regression_solves_the_normal_equations_at_any_scale(rows, width, ridge):
    x, y = torch.randn(rows, width).double(), torch.randn(rows, 4).double()
    centred = x - x.mean(0)
    penalty = ridge * centred.square().sum() / min(rows - 1, width) * torch.eye(width)
    plain = centred @ torch.linalg.solve(centred.T @ centred + penalty, centred.T @ y) + y.mean(0)
    torch.testing.assert_close(F.linear(100 * x, *regression(100 * x, y, ridge)), plain)


@pytest.mark.parametrize("rows", [5, 50])
def test_the_regression_gives_no_weight_to_inputs_that_never_vary(rows):
    x, y = torch.randn(rows, 3), torch.randn(rows, 2)
    x[:, 1] = 7
    torch.testing.assert_close(regression(x, y, 0.1)[0][:, 1], torch.zeros(2))
    assert not regression(x[:, 1:2], y, 0.1)[0].any()


@given(st.integers(1, 8), st.integers(0, 5), st.sampled_from([0.0, 0.2, 1.0]), st.integers(0, 3))
def test_two_layers_start_as_any_linear_map(width, more, slope, spare):
    hidden, x = 2 * width + more + spare, torch.randn(9, width)
    network = nn.Sequential(nn.Linear(width, hidden), nn.LeakyReLU(slope), nn.Linear(hidden, 11))
    weight, bias = torch.randn(11, width), torch.randn(11)
    start_as(network, weight, bias, slope, spare)
    torch.testing.assert_close(network(x), F.linear(x, weight, bias), atol=1e-4, rtol=1e-4)


def test_a_relu_of_mirrored_weights_keeps_lengths():
    x = torch.randn(7, 5)
    torch.testing.assert_close((x @ mirrored(torch.eye(5), 13).T).relu().norm(dim=1), x.norm(dim=1))


@torch.no_grad()
def test_a_warm_generator_starts_with_regressed_means_and_the_within_class_covariance(toy):
    training = quick_pass(toy, "fclswgan")
    data, labels = training.data, torch.arange(12).repeat_interleave(2000)
    made = training.model.parts.generator.synthesise(data.class_vectors, labels)
    means, ridge = class_means(data.features, data.labels, 9), training.model.parts.generator.options.warm
    expected = F.linear(data.class_vectors, *regression(data.class_vectors[:9], means, ridge))
    torch.testing.assert_close(class_means(made, labels, 12), expected, atol=1e-3, rtol=0)
    ours, real = (
        each.T.cov(correction=0) for each in (made - expected[labels], data.features - means[data.labels])
    )
    assert (ours - real).norm() < 0.1 * real.norm()


def test_a_warm_softmax_starts_as_the_cosine_to_the_means_whatever_the_generator_adds_to_all(toy):
    training = quick_pass(toy, "fclswgan", {"classifier.rate": 1e-12, "classifier.smoothing": 0})
    model, data = training.model, training.data
    start = model.parts.generator.start
    means = class_means(data.features, data.labels, 9)
    means = torch.cat([means, F.linear(data.class_vectors[9:], start.weight, start.bias)])
    start.bias += 3
    model.fit_classifier(data)
    weight = model.final_classifier.all.weight.detach()
    torch.testing.assert_close(F.normalize(weight), F.normalize(means - means[:9].mean(0)), atol=1e-3, rtol=0)


@pytest.mark.parametrize("method", ["cegzsl", "cadavae", "tik", "zla"])
def test_a_warm_recipe_classifies_unseen_classes_before_any_training(toy, method):
    recipe, data = resolve(RecipeConfig(method), None, REGISTRY).recipe, toy
    still = {
        key.removeprefix("stages."): 1e-12 for key, _ in leaves({"stages": recipe.stages}) if "rate" in key
    }
    assert zoo_core.run(method, data, set=still, epochs=1, select="last").zsl > 80


def test_swapping_a_warm_part_for_a_cold_one_is_noted(toy):
    cold, warm = (
        " ".join(quick_run(toy, *each[:1], use=each[1], select="last").notes)
        for each in (
            ("tik", {"comparator": "relation"}),
            ("tfvaegan", {"generator": "vae", "feedback": "none"}),
        )
    )
    assert "warm start of the comparator" in cold
    assert "warm start" not in warm


@pytest.mark.parametrize(
    "method", [name for name in REGISTRY.recipes if "paper" in Document.find(name, REGISTRY).presets]
)
def test_a_fast_preset_that_differs_from_the_paper_is_adapted_and_keeps_its_losses(method):
    fast, paper = (
        resolve(RecipeConfig(method, preset), "TEP" if method == "dap" else "CUB", REGISTRY).recipe
        for preset in ("fast", "paper")
    )
    assert fast.adapted or fast.digest() == paper.digest()
    assert fast.losses.keys() == paper.losses.keys()
    assert not [key for key, value in leaves(paper.parts) if key.endswith(".warm") and value]


def test_tiks_base_is_the_published_model():
    base = Document.find("tik", REGISTRY).content["parts"]
    assert (base["embedder"]["use"], base["gate"]["use"]) == ("backbone", "second_order_gate")
