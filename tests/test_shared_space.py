"""Features and class vectors from one vision-language model: plain zero-shot, and `blend`'s prior."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import zoo_core
from helpers import assert_exports, quick_pass, toy_arrays, write_xlsa, zoo
from zoo_blend.regression import centred
from zoo_core.interfaces.space import share_a_space


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def shared_arrays(seed=0, width=64):
    """Each class's rows lie near its vector, beyond an offset that is common to all rows."""
    arrays, rng = toy_arrays(classes=16, unseen=4, per_class=20), np.random.default_rng(seed)
    vectors, labels = rng.normal(size=(16, width)), arrays["labels"][:, 0] - 1
    means = vectors + rng.normal(size=vectors.shape) + rng.normal(size=width)
    return arrays | {"att": vectors.T, "features": (means[labels] + 2 * rng.normal(size=(320, width))).T}


def test_a_result_shows_plain_zero_shot_and_says_what_it_rests_on():
    arrays = shared_arrays()
    result = zoo_core.run("eszsl", write_xlsa("shared", arrays))
    labels, nearest = arrays["labels"][:, 0] - 1, (arrays["features"].T @ unit(arrays["att"].T).T).argmax(1)
    for kind in ("seen", "unseen"):  # the classes are of one size
        rows = arrays[f"test_{kind}_loc"][:, 0] - 1
        assert getattr(result.zero_shot, kind) == pytest.approx(100 * np.mean(nearest[rows] == labels[rows]))
    assert any("probably met the unseen classes" in note for note in result.notes)
    assert "plain zero-shot" in zoo("eval", result.run)
    assert f"H {result.zero_shot.harmonic:.1f}. A vision" in zoo_core.report(result.run, "md")


def test_vectors_that_are_merely_as_wide_get_no_prior_and_no_zero_shot():
    data = write_xlsa("wide", toy_arrays(classes=40, unseen=8, width=12, attributes=12))
    result, plain = (zoo_core.run("blend", data, use=use) for use in ({}, {"classifier": "kernel_means"}))
    assert result.zero_shot is None
    assert result.choice == plain.choice | {"prior": 0, "seen_prior": 0}
    assert result.harmonic == pytest.approx(plain.harmonic)
    assert zoo_core.run("blend", data, select="last").choice["prior"] == 0


@pytest.mark.parametrize("classes", [2, 3, 10])
@pytest.mark.parametrize("width", [4, 32, 512])
def test_unrelated_spaces_never_pass_for_one(classes, width):
    generator, labels = torch.Generator().manual_seed(0), torch.arange(classes).repeat(5)
    for _ in range(200):
        means, vectors = torch.rand(2, classes, width, generator=generator)
        assert not share_a_space(means[labels], labels, vectors)


def test_the_prior_follows_its_formula():
    settings = {"shrinkage": 2, "width": 3, "prior_ridge": 0.3, "prior": 1.5, "smoothing": 0, "doubt": 0}
    arrays = shared_arrays()
    training = quick_pass(
        write_xlsa("shared", arrays),
        "blend",
        set={f"classifier.{key}": each for key, each in settings.items()},
    )
    model, data = training.model, training.data
    blend = model.final_classifier
    model.fit_classifier(data, {"shrinkage": 2, "width": 3, "ridge": 0.3, "prior": 1.5, "seen_prior": 0.5})
    rows, t = torch.tensor(arrays["features"].T[:50], dtype=torch.float32), data.class_vectors

    def whitened(each):
        return (model.parts["feature_scaler"](each) * blend.scale).double().numpy()

    means, vectors = blend.means.double().numpy(), centred(t, 12).numpy()
    kernel, texts = (
        np.exp((vectors @ vectors[:12].T - 1) / 3),
        model.parts["feature_scaler"](t).double().numpy(),
    )
    texts = texts - texts[:12].mean(0)
    (slope,), *_ = np.linalg.lstsq(texts[:12].reshape(-1, 1), means.ravel())
    rest = kernel[12:] @ np.linalg.solve(kernel[:12] + 0.1 * np.eye(12), means - slope * texts[:12])
    expected = unit(whitened(rows)) @ unit(np.vstack([means, slope * texts[12:] + rest])).T
    cosines = (F.normalize(rows) @ F.normalize(t).T).numpy()
    ranked = (expected + 0.5 * cosines)[:, :12] * 7.5 / 6.5
    expected += 1.5 * cosines
    expected[:, :12] = ranked - ranked.max(1, keepdims=True) + expected[:, :12].max(1, keepdims=True)
    assert slope > 0
    np.testing.assert_allclose(blend(model(rows), blend.class_side(t)), expected / 2.5, atol=1e-4)


def test_blend_beats_zero_shot_and_its_model_exports_and_takes_new_classes():
    arrays = shared_arrays()
    data = write_xlsa("shared", arrays)
    result, plain = (zoo_core.run("blend", data, use=use) for use in ({}, {"classifier": "kernel_means"}))
    assert result.choice["prior"] > 0
    assert result.harmonic > max(result.zero_shot.harmonic, plain.harmonic)
    model, new = zoo_core.load(result.run), np.random.default_rng(1).normal(size=64)
    assert_exports(model.model, torch.tensor(arrays["features"].T, dtype=torch.float32))
    assert model.with_classes({"new": new}).predict(2 * new[None]) == ["new"]


def test_an_outlying_dimension_of_text_embeddings_is_no_unit_of_its_own():
    arrays = shared_arrays()
    arrays["att"][:8] *= 0.2
    arrays["att"][-1] += 60
    result = zoo_core.run("blend", write_xlsa("outlier", arrays))
    assert not any("different scales" in note for note in result.notes)
    assert zoo_core.load(result.run).model.model.units.ranges is None
