"""Learning from unlabelled rows."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import softmax
from torch.nn import functional as F

import zoo_core
from helpers import assert_exports, quick_run, refused, same_weights, toy_arrays, weights_of, write_xlsa, zoo
from zoo_blend import pool
from zoo_core.data.load import load_dataset
from zoo_core.data.settings import Setting
from zoo_core.testing import bench
from zoo_transductive.transclip import graph_times, neighbour_graph


def rough_arrays(seed=0):
    """40 classes whose attributes tell only roughly where their rows lie."""
    arrays, rng = (
        toy_arrays(classes=40, unseen=8, per_class=40, width=48, seed=seed),
        np.random.default_rng(seed),
    )
    labels = arrays["labels"][:, 0] - 1
    moved = 0.55 * rng.normal(size=(40, 48))[labels] + 0.7 * rng.normal(size=(len(labels), 48))
    return arrays | {"features": arrays["features"] + moved.T}


@pytest.fixture(scope="module")
def rough(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rough")
    return write_xlsa(folder / "data", rough_arrays()), zoo_core.run(
        "blend", folder / "data", out=folder / "plain"
    )


@pytest.mark.parametrize("method", ["blend", "transclip"])
def test_the_test_rows_help_and_the_model_scores_each_row_alone(rough, method):
    result = zoo_core.run(method, rough[0], unlabelled="test")
    assert result.harmonic > rough[1].harmonic + 5
    assert (result.setting.unlabelled, result.oracle) == ("test", False)
    assert zoo_core.evaluate(result.run).harmonic == result.harmonic
    model, rows = zoo_core.load(result.run), torch.from_numpy(load_dataset(rough[0]).features[::40])
    assert_exports(model.model, rows)
    np.testing.assert_allclose(
        model.with_classes({"new": np.ones(6)}).scores(rows)[:, :40], model.scores(rows), atol=1e-4
    )


@pytest.mark.parametrize(
    ("method", "use"),
    [("blend", {}), ("bivaegan", {}), ("cegzsl", {"pool": "pool_critic"}), ("ale", {"refiner": "transclip"})],
)
def test_shuffling_the_test_labels_changes_nothing_and_the_pool_does(method, use):
    arrays = toy_arrays()
    shuffled, moved = arrays["labels"].copy(), arrays["features"].copy()
    for key in ("test_seen_loc", "test_unseen_loc"):
        rows = arrays[key][:, 0] - 1
        shuffled[rows] = np.random.default_rng(0).permutation(shuffled[rows])
        moved[:, rows] += 0.1
    first, second, third = (
        weights_of(quick_run(write_xlsa(str(number), arrays | change), method, use=use, unlabelled="test"))
        for number, change in enumerate([{}, {"labels": shuffled}, {"features": moved}])
    )
    assert same_weights(first, second)
    assert not same_weights(first, third)


@pytest.mark.parametrize("kind", ["test", "unseen", "separate"])
def test_validation_builds_its_pool_from_training_rows_in_the_same_way(toy, kind):
    data = load_dataset(toy)
    split = Setting(unlabelled=kind).validation(data, 0)
    assert np.isin(split.unlabelled, np.setdiff1d(data.trainval, split.train)).all()
    assert (split.labels_of(split.unlabelled, data) >= split.seen).all() == (kind == "unseen")
    assert np.isin(split.unlabelled, split.held_out).any() == (kind != "separate")


def test_settings_never_share_a_table_and_the_unseen_pool_is_an_oracle(toy):
    np.save("pool.npy", load_dataset(toy).features[::2])
    zoo(
        "sweep",
        "--method",
        "blend",
        "--dataset",
        toy,
        "--grid",
        "unlabelled=none,test,unseen,pool.npy",
        "--out",
        "s",
    )
    assert zoo_core.report("s").count("selected on validation classes") == 4
    results = {
        each["setting"]["unlabelled"]: each
        for each in (json.loads(path.read_text()) for path in Path("s").glob("*/result.json"))
    }
    assert {key: each["oracle"] for key, each in results.items()} == {
        None: False,
        "test": False,
        "unseen": True,
        "separate": False,
    }
    assert "of the test rows are also in the pool" in " ".join(results["separate"]["notes"])
    Path("pool.npy").unlink()
    assert zoo_core.evaluate(results["separate"]["run"]).harmonic == results["separate"]["harmonic"]


def test_a_run_with_a_separate_pool_resumes_only_with_that_pool(toy):
    np.save("pool.npy", rows := load_dataset(toy).features)
    whole, short = (quick_run(toy, "bivaegan", unlabelled="pool.npy", epochs=epochs) for epochs in (2, 1))
    np.save("pool.npy", rows[1:])
    assert "differs in its pool" in refused("resume", short.run, "--epochs", 2)
    np.save("pool.npy", rows)
    assert same_weights(weights_of(zoo_core.resume(short.run, epochs=2, device="cpu")), weights_of(whole))


def test_a_folder_of_photos_is_a_pool(photo_set, shared_cache):
    for method, more in (("blend", {}), ("tik", {"input": "images", "use": {"refiner": "transclip"}})):
        assert (
            quick_run(photo_set, method, unlabelled=photo_set / "images", **more).setting.unlabelled
            == "separate"
        )


def test_what_cannot_use_a_pool_is_refused_with_the_ways_that_can(toy):
    np.save("narrow.npy", np.ones((5, 3)))
    for arguments, words in {
        "eszsl --unlabelled test": "`--use refiner=transclip`, or run blend",
        "cegzsl --unlabelled test": "`--use pool=pool_critic`",
        "transclip": "`--unlabelled test`",
        "blend --unlabelled narrow.npy": "has 3 features a row",
        "blend --unlabelled nowhere": "no file or folder",
    }.items():
        assert words in refused("run", *arguments.split(), "--dataset", toy), arguments
    assert not Path("runs").exists()


@pytest.mark.parametrize("kind", ["seen", "skewed", "one class", "ten rows", "one row", "noise", "strangers"])
def test_a_bad_pool_does_no_harm(rough, kind):
    data, rng = load_dataset(rough[0]), np.random.default_rng(0)
    test = np.concatenate([data.test_seen, data.test_unseen])
    given, scored = data.features[test[::2]], test[1::2]
    labels = data.labels[test[::2]]
    rows = {
        "seen": given[labels < 32],
        "skewed": given[rng.random(len(given)) < (labels % 2) * (labels % 5) / 4],
        "one class": given[labels == 35],
        "ten rows": rng.permutation(given)[:10],
        "one row": given[-1:],
        "noise": rng.permuted(given, axis=0),
        "strangers": rough_arrays(seed=1)["features"].T[:400],
    }[kind]

    def harmonic(run):
        model = zoo_core.load(run)
        right = (
            np.array(model.predict(data.features[scored])) == np.array(data.class_names)[data.labels[scored]]
        )
        return 2 / sum(1 / right[(data.labels[scored] < 32) == seen].mean() for seen in (True, False))

    assert (
        harmonic(zoo_core.update(rough[1].run, "new", unlabelled=rows)["model"])
        > harmonic(rough[1].run) - 0.015
    )


def test_a_separate_pool_leaves_the_first_validation_as_it_was(rough):
    np.save("pool.npy", np.ones((1, 48)))
    assert zoo_core.run("blend", rough[0], unlabelled="pool.npy").validation == rough[1].validation


def test_a_classifier_takes_unlabelled_rows(rough):
    data = load_dataset(rough[0])
    train, test = data.trainval, np.concatenate([data.test_seen, data.test_unseen])
    plain, helped = (
        zoo_core.Classifier().fit(
            data.features[train], data.labels[train], data.class_vectors, unlabelled=rows
        )
        for rows in (None, data.features[test[::2]])
    )
    scored = data.features[test[1::2]], data.labels[test[1::2]]
    assert helped.score(*scored) > plain.score(*scored) + 0.05


def test_blends_assignment_leaves_each_row_out_of_its_own_mean():
    rows, means, scores = (
        F.normalize(torch.randn(9, 5)).double(),
        torch.randn(4, 5).double(),
        torch.randn(9, 4).double(),
    )
    prior = pool.Prior(
        means,
        torch.tensor([30.0, 20, 3, 3]).double(),
        torch.tensor([0, 0, 0.2, 0.1]).double(),
        2,
        0.5,
        torch.ones(2),
    )
    chunk, weights = pool.Chunk(rows, scores, 0.7, prior), (scores / 0.7).softmax(1)
    counts = weights.sum(0)
    chunk.reassign(prior.rows[:, None] * means + weights.T @ rows, counts, prior, 5)
    for place, row in enumerate(rows):
        others = weights * (torch.arange(9) != place)[:, None]
        moved = F.normalize(prior.rows[:, None] * means + others.T @ rows) - F.normalize(means)
        faded = prior.bonuses * (prior.rows / (prior.rows + others.sum(0)) - 1)
        logits = 5 * (scores[place] + moved @ row + faded) + (counts + counts.mean() / 2).log() / 2
        torch.testing.assert_close(chunk.spread(chunk.weights, 4)[place], logits.softmax(0))


def test_transclip_follows_the_papers_updates(toy):
    settings = {
        "refiner.divisor": 20,
        "refiner.anchor": 0.5,
        "refiner.rounds": 3,
        "refiner.least_variance": 1e-9,
    }
    result = zoo_core.run("eszsl", toy, use={"refiner": "transclip"}, set=settings, unlabelled="test")
    fitted, data = zoo_core.load(result.run).model, load_dataset(toy)
    model, refiner = fitted.model, fitted.model.refiner
    with torch.no_grad():
        pooled = model(torch.from_numpy(data.features[np.concatenate([data.test_seen, data.test_unseen])]))
        scores = model.final_classifier(pooled, fitted.class_side) - refiner.offsets
        x, own = (
            F.normalize(each["embedding"]).double().numpy()
            for each in (pooled, model(torch.from_numpy(data.features[data.trainval])))
        )
    p = softmax(scores.double().numpy() / (20 * refiner.weight.item()), 1)
    graph, cosines = np.zeros((len(x), len(x))), x @ x.T
    for row in range(len(x)):
        nearest = np.argsort(-cosines[row])[1:4]
        graph[row, nearest] = cosines[row, nearest]
    anchors = np.eye(12)[data.labels[data.trainval]] * 0.5 * len(x) / len(own)
    surest = [sum(p[row, each] * x[row] for row in np.argsort(-p[:, each])[:8]) for each in range(9, 12)]
    means, variance, z = np.vstack([(anchors.T @ own)[:9], surest]), np.full(x.shape[1], 1 / x.shape[1]), p
    means /= np.linalg.norm(means, axis=1, keepdims=True)
    for _ in range(3):
        likelihood = -0.5 * ((x[:, None] - means) ** 2 / variance).sum(2)
        for _ in range(5):
            z = softmax(np.log(p) + likelihood / 20 + (graph + graph.T) @ z / 6, 1)
        weights, rows = np.vstack([z, anchors]), np.vstack([x, own])
        means = weights.T @ rows
        means /= np.linalg.norm(means, axis=1, keepdims=True)
        variance = np.einsum("ic,icj->j", weights, (rows[:, None] - means) ** 2) / weights.sum()
    np.testing.assert_allclose(refiner.means, means, atol=2e-3)
    np.testing.assert_allclose(refiner.variance, variance, atol=1e-4, rtol=0.02)


def test_the_pools_critic_plays_both_sides_of_a_wgan():
    parts, _ = bench("bivaegan")
    game, width = parts["pool"].double(), parts.sizes.features
    real, fake = torch.randn(6, width).double(), torch.randn(6, width).double().requires_grad_()

    def critic(rows):
        return game.out(F.leaky_relu(game.hidden(rows), 0.2))

    torch.manual_seed(1)
    ours = game.game(real, fake)
    torch.manual_seed(1)
    between = torch.lerp(fake.detach(), real, torch.rand(6, 1).double()).requires_grad_()
    (slopes,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    plain = critic(fake.detach()).mean() - critic(real).mean() + 10 * (slopes.norm(dim=1) - 1).square().mean()
    weights = list(game.parameters())
    torch.testing.assert_close(ours, plain)
    expected = (*torch.autograd.grad(plain, weights), *torch.autograd.grad(-critic(fake).mean(), fake))
    torch.testing.assert_close(torch.autograd.grad(ours, [*weights, fake]), expected)


@pytest.mark.parametrize("rows", [1, 2, 40])
def test_the_graphs_product_is_the_dense_one(rows):
    graph, z = neighbour_graph(F.normalize(torch.randn(rows, 5), dim=1)), torch.rand(rows, 7)
    torch.testing.assert_close(graph_times(graph, z), graph.to_dense() @ z)
