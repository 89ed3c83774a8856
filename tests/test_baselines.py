"""Each baseline's formula on a small case, and each method on `shapes`."""

from math import e, log, sqrt

import numpy as np
import pytest
import scipy.linalg
import torch
from torch.nn import functional as F

import zoo_core
from helpers import (
    ON_FEATURES,
    needs_pool,
    needs_shared_space,
    quick_pass,
    quick_run,
    toy_arrays,
    write_xlsa,
)
from zoo_baselines.cada import Gaussian, alignment
from zoo_baselines.class_norm import ClassNorm
from zoo_baselines.feedback import descriptor_error
from zoo_baselines.ranking import violations, weighted_by_rank
from zoo_baselines.vaegan import divergence
from zoo_baselines.zla import offsets
from zoo_blend.regression import Regression, centred
from zoo_core.interfaces.batch import Batch, Rows
from zoo_core.interfaces.descent import Descent, Optimiser
from zoo_core.interfaces.stage import Weight

RAW = {"feature_scaler": "none", "class_scaler": "none"}


def batch_of(training, epoch=0):
    return Batch(
        Rows(training.data.inputs, training.data.labels),
        training.data.class_vectors,
        training.model.parts,
        epoch,
    )


def matrices(training):
    data = training.data
    return (
        each.double().numpy()
        for each in (data.inputs, F.one_hot(data.labels), data.class_vectors[: data.seen])
    )


@pytest.mark.parametrize(
    "method", [each for each in ON_FEATURES if not (needs_shared_space(each) or needs_pool(each))]
)
def test_each_method_reaches_h_30_on_shapes(method):
    iterative = ".epochs" in " ".join(
        each["key"] for each in zoo_core.info(method)["settings"] if "classifier" not in each["key"]
    )
    assert (
        zoo_core.run(method, "shapes", epochs=3 if iterative else None, set=few_candidates(method)).harmonic
        >= 30
    )


def few_candidates(method):
    return {
        each["key"]: 1 for each in zoo_core.info(method)["settings"] if each["key"].endswith(".candidates")
    }


def test_a_run_at_chance_level_warns():
    arrays = toy_arrays(classes=30, unseen=10, per_class=40)
    arrays["features"] = np.random.default_rng(0).normal(size=arrays["features"].shape)
    assert any("near chance" in note for note in zoo_core.run("eszsl", write_xlsa("noise", arrays)).notes)


def test_eszsl_matches_its_formula_at_every_grid_point_from_one_decomposition(toy, monkeypatch):
    training, calls, eigh = quick_pass(toy, "eszsl", use=RAW), [], torch.linalg.eigh
    monkeypatch.setattr(torch.linalg, "eigh", lambda matrix: calls.append(1) or eigh(matrix))
    training.model.fit_classifier(training.data)
    classifier, (x, y, a) = training.model.final_classifier, matrices(training)
    for choice in classifier.choices():
        classifier.choose(choice)
        left, right = (
            np.linalg.inv(m.T @ m + choice[key] * np.eye(m.shape[1]))
            for m, key in ((x, "alpha"), (a, "beta"))
        )
        np.testing.assert_allclose(classifier.weight, left @ x.T @ y @ a @ right, atol=1e-6)
    assert len(calls) == 2


def test_sae_solves_its_sylvester_equation(toy):
    training = quick_pass(toy, "sae", use=RAW, set={"classifier.weight": 0.7})
    training.model.fit_classifier(training.data)
    x, y, a = matrices(training)
    x, t = x / np.linalg.norm(x, axis=1, keepdims=True), y @ a
    solution = scipy.linalg.solve_sylvester(t.T @ t, 0.7 * x.T @ x, 1.7 * t.T @ x)
    np.testing.assert_allclose(training.model.final_classifier.weight.T, solution, atol=1e-4)


def test_eszsl_matches_the_check_from_outside(shared):
    result = zoo_core.run("eszsl", shared / "FLO-resnet50", preset="paper:CUB", select="last")
    assert (result.choice, (result.zsl, result.harmonic)) == (
        {"alpha": 1000, "beta": 1},
        pytest.approx((53.9, 20.6), abs=0.1),
    )


def test_conse_mixes_the_likeliest_classes_vectors(toy):
    training = quick_pass(toy, "conse", set={"classifier.top": 2, "classifier.temperature": 1})
    training.model.fit_classifier(training.data)
    conse, row, vectors = (
        training.model.final_classifier,
        training.data.inputs[0],
        training.data.class_vectors,
    )
    chances = conse.seen(row).softmax(0)
    mixed = sum(chances[each] * vectors[each] for each in chances.argsort()[-2:])
    torch.testing.assert_close(
        conse({"embedding": row[None]}, vectors)[0], F.cosine_similarity(mixed[None], vectors)
    )


def test_ranking_losses_worked_on_paper():
    violated = violations(torch.tensor([[2.0, 1.5, 3, 0], [5, 0, 0, 0]]), torch.tensor([0, 0]), 1.0)
    assert violated.tolist() == [[0, 0.5, 2, 0], [0, 0, 0, 0]]
    assert weighted_by_rank(violated).tolist() == pytest.approx([1.5 / 2 * 2.5, 0])


@pytest.mark.parametrize(
    ("method", "expected"), [("devise", 8), ("sje", 1), ("ale", sum(1 / r for r in range(1, 9)))]
)
def test_each_hinge_at_a_map_of_zeros(toy, method, expected):
    training = quick_pass(toy, method, set={"hinge.margin": 1})  # all 8 wrong classes violate by 1
    assert training.model.parts["hinge"](batch_of(training)).item() == pytest.approx(expected)


def test_class_norm_divides_by_the_variance_and_keeps_running_values():
    norm = ClassNorm(1)
    assert norm(torch.tensor([[0.0], [4]]))[:, 0].tolist() == pytest.approx([-0.25, 0.25], abs=1e-5)
    assert norm.eval()(torch.tensor([[1.9]])).item() == pytest.approx((1.9 - 0.2) / 1.7, abs=1e-4)


def test_vae_terms_worked_on_paper():
    assert divergence(torch.tensor([[1.0, 0]]), torch.tensor([[0.0, 1]])).item() == pytest.approx(
        (1 + e - 2) / 2
    )
    near, far = (
        Gaussian(torch.zeros(1, 1), torch.zeros(1, 1)),
        Gaussian(torch.tensor([[3.0]]), torch.tensor([[log(25)]])),
    )
    assert alignment(near, far).item() == pytest.approx(5)
    residuals = torch.tensor([[3.0, -4], [0, 0]], requires_grad=True)
    error = descriptor_error(residuals)
    assert error.item() == pytest.approx((27 + 64) / 5 / 2)
    assert torch.autograd.grad(error, residuals)[0].isfinite().all()


def test_cada_errors_match_their_formulas(toy, monkeypatch):
    training = quick_pass(toy, "cadavae")
    parts, batch = training.model.parts, batch_of(training)
    coders, x, a = parts["coders"], batch.rows.inputs, batch.class_vectors[batch.labels]
    monkeypatch.setattr(coders, "sample", lambda code: code.mean)
    zx, za = parts.embedder(x)["embedding"], coders.encode_class(a).chunk(2, 1)[0]
    for slot, first, second in (("reconstruction", zx, za), ("cross", za, zx)):
        expected = (coders.decode_features(first) - x).abs().sum() + (
            coders.decode_class(second) - a
        ).abs().sum()
        torch.testing.assert_close(parts[slot](batch), expected)


def test_vaegan_and_teacher_terms_match_their_formulas(toy):
    training = quick_pass(toy, "fvaegan", preset="paper:CUB")
    parts, batch = training.model.parts, batch_of(training)
    made, x = batch.features("synthetic"), batch.rows.inputs
    torch.testing.assert_close(
        parts["reconstruction"](batch), -(x * made.log() + (1 - x) * (1 - made).log()).sum(1).mean()
    )
    training = quick_pass(toy, "fclswgan")
    parts, batch = training.model.parts, batch_of(training)
    chances = parts["teacher"](batch.features("synthetic")).softmax(1)[range(72), batch.labels]
    torch.testing.assert_close(parts["teacher_synthetic"](batch), -chances.log().mean())


def test_feedback_acts_and_learns_in_every_second_epoch(toy):
    training = quick_pass(toy, "tfvaegan")
    parts = training.model.parts
    for epoch, learns in ((0, False), (1, True)):
        parts["reconstruction"](batch_of(training, epoch)).backward()
        assert (parts["feedback"].layers[0].weight.grad is not None) == learns
    assert parts.embedder.hidden[0].weight.grad is None


@pytest.mark.parametrize(("penalty", "factor"), [(1.2, 1.1), (1.02, 1), (0.5, 1 / 1.1)])
def test_the_penaltys_weight_adapts_after_five_updates(toy, penalty, factor):
    training = quick_pass(toy, "tfvaegan", preset="paper:CUB")
    loss, batch, factors = training.model.parts["gradient_penalty"], batch_of(training), []
    batch.shared(("critic", "wgan"), lambda: (None, torch.tensor(penalty)))
    for _ in range(5):
        loss.after_update(batch)
        factors.append(loss.factor().item())
    assert factors == pytest.approx([1, 1, 1, 1, factor])


def test_a_weight_ramps_and_then_stays():
    assert [Weight(weight=4, ramp=(2, 6)).at(epoch) for epoch in (0, 2, 3, 6, 9)] == [0, 0, 1, 4, 4]


def test_zla_offsets_worked_on_paper():
    assert offsets(torch.tensor([0, 0, 0, 1]), 2, 4, 8).tolist() == pytest.approx(
        [log(6), log(2), -log(2), -log(2)]
    )


@pytest.mark.parametrize("method", ["cegzsl", "fclswgan", "tfvaegan"])
def test_zla_fits_any_generator(toy, method):
    assert quick_run(toy, method, use={"classifier": "zla"}).harmonic is not None


def test_blend_predicts_means_by_kernel_ridge_regression(toy):
    settings = {"shrinkage": 2, "width": 3, "ridge": 0.3, "smoothing": 0, "doubt": 0}
    training = quick_pass(toy, "blend", set={f"classifier.{key}": value for key, value in settings.items()})
    training.model.fit_classifier(training.data)
    (x, y, _), blend = matrices(training), training.model.final_classifier

    def unit(rows):
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    residuals = x - y @ np.linalg.pinv(y) @ x
    within = residuals.T @ residuals / len(x)
    white = unit(
        x @ scipy.linalg.fractional_matrix_power(within + 2 * within.diagonal().mean() * np.eye(16), -0.5)
    )
    means, a = np.linalg.pinv(y) @ white, unit(training.data.class_vectors.double().numpy())
    spread = a[:9].std(0, ddof=1)
    a = unit((a - a[:9].mean(0)) / np.sqrt(spread + 0.3 * spread.mean()))
    kernel = np.exp(-np.square(a[:, None] - a[:9]).sum(2) / (2 * 3))
    predicted = kernel[9:] @ np.linalg.solve(kernel[:9] + 0.1 * np.eye(9), means)
    scores = blend({"embedding": training.data.inputs}, blend.class_side(training.data.class_vectors))
    np.testing.assert_allclose(scores, white @ unit(np.vstack([means, predicted])).T, atol=1e-4)


def test_blend_learns_from_signed_features():
    assert (
        zoo_core.run("blend", write_xlsa("signed", toy_arrays(classes=40, unseen=8, width=48))).harmonic > 60
    )


@pytest.mark.parametrize("kind", ["adam", "amsgrad", "sgd"])
@pytest.mark.parametrize("first", [0, 0.5])
def test_descent_matches_torchs_optimisers(kind, first):
    ours, theirs = (torch.arange(6.0).requires_grad_() for _ in range(2))
    descent = Descent(
        [ours, torch.ones(1, requires_grad=True)],
        Optimiser(kind=kind, rate=0.1, betas=(first, 0.6), weight_decay=0.1),
    )
    plain = torch.optim.Adam([theirs], 0.1, (float(first), 0.6), weight_decay=0.1, amsgrad=kind == "amsgrad")
    if kind == "sgd":
        plain = torch.optim.SGD([theirs], 0.1, first, weight_decay=0.1)
    for step in range(5):
        descent.minimise(ours.sin().sum() / sqrt(1 + step))
        plain.zero_grad()
        (theirs.sin().sum() / sqrt(1 + step)).backward()
        plain.step()
    torch.testing.assert_close(ours, theirs)
    assert descent.weights[1] == 1  # no gradient, so no decay


def test_blends_kept_regressions_give_what_the_plain_formula_does(toy):
    training = quick_pass(toy, "blend")
    blend, vectors = training.model.final_classifier, training.data.class_vectors
    training.model.fit_classifier(training.data)
    for choice in blend.choices():
        blend.choose(choice)
        for each in (vectors, vectors.flip(1)):
            units, ridge = centred(each, 9), choice["ridge"] / choice["width"]
            kernel = ((units @ units[:9].T - 1) / choice["width"]).exp()
            mix = kernel @ torch.linalg.inv(kernel[:9] + ridge * torch.eye(9))
            torch.testing.assert_close(blend._regression(each)(torch.eye(9)), mix.float(), atol=1e-4, rtol=0)
            left_out = 1 / torch.linalg.inv(kernel[:9] + ridge * torch.eye(9)).diagonal() - ridge
            variance = 1 - (mix * kernel).sum(1) - left_out.mean()
            np.testing.assert_allclose(blend._regression(each).variance, variance[9:], atol=1e-5)


@pytest.mark.parametrize(("landmarks", "tolerance"), [(300, 1e-4), (150, 0.02)])
def test_the_regression_for_many_classes_is_near_the_exact_one(landmarks, tolerance):
    vectors, targets = centred(torch.rand(340, 8), 300), torch.randn(300, 5)
    exact, sketched = (
        Regression.exact(vectors, 300, 3, 0.03),
        Regression.sketched(vectors, 300, 3, 0.03, landmarks),
    )
    assert (sketched(targets) - exact(targets)).abs().mean() < tolerance
    assert (sketched.variance - exact.variance).abs().mean() < tolerance / 50


def test_eszsl_with_signed_targets_matches_its_formula(toy):
    training = quick_pass(toy, "eszsl", {"classifier.signed": True}, use=RAW)
    training.model.fit_classifier(training.data, {"alpha": 2, "beta": 3})
    x, y, a = matrices(training)
    plain = np.linalg.solve(x.T @ x + 2 * np.eye(20), x.T @ (2 * y - 1) @ a) @ np.linalg.inv(
        a.T @ a + 3 * np.eye(6)
    )
    np.testing.assert_allclose(training.model.final_classifier.weight, plain, atol=1e-5)
