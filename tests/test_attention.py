"""DAZLE, TransZero and PSVMA against loops written from their descriptions."""

import math

import pytest
import torch
from torch.nn import functional as F

import zoo_core
from helpers import MINI_LM, assert_same_gradients, quick_pass, quick_run, same_weights, toy_for, weights_of
from zoo_attention.losses import debias, self_calibration
from zoo_attention.transzero import geometry
from zoo_attention.words import phrase
from zoo_core.interfaces.layers import Dropout
from zoo_core.testing import bench

pytestmark = pytest.mark.usefixtures("shared_cache")


def published(method, **changes):
    """The paper's parts in float64 with random weights, and three maps."""
    parts, batch = bench(method, preset="paper:CUB", **changes)
    embedder = parts.embedder.double()
    with torch.no_grad():
        for weight in embedder.parameters():
            weight.requires_grad_().normal_(std=0.4)
    return embedder, batch.features("real")[:3]


def same_as(embedder, maps, plain):
    regions = F.normalize(maps.double(), dim=2)
    expected = torch.stack([plain(each) for each in regions])
    assert_same_gradients(embedder(maps)["embedding"], expected, list(embedder.parameters()))


@pytest.mark.parametrize(("gate", "unit"), [(True, False), (False, True)])
def test_dazles_evidence_is_the_gated_product_with_the_attended_feature(gate, unit):
    embedder, maps = published("dazle", set={"embedder.gate": gate, "embedder.unit_words": unit})
    W = embedder.matrices

    def plain(f):
        found = []
        for v in embedder.words.vectors:
            v = v / v.norm() if unit else v
            h = torch.stack([v @ W[1] @ region for region in f]).softmax(0) @ f
            found.append((torch.sigmoid(v @ W[2] @ h) if gate else 1) * (v @ W[0] @ h))
        return torch.stack(found)

    same_as(embedder, maps, plain)


def test_the_geometry_has_sines_and_cosines_of_the_logged_distances():
    numbers = [math.log(3 / 15), math.log(0.001), 0, 0]  # three columns apart, in one row
    angles = torch.tensor([each * 100 * 1000 ** (-q / 8) for each in numbers for q in range(8)])
    torch.testing.assert_close(
        geometry(14)[16, 19], torch.cat([angles.sin(), angles.cos()]), atol=1e-3, rtol=0
    )


def test_transzero_is_one_encoder_layer_and_one_decoder_layer():
    e, maps = published("transzero")

    def attend(layers, queries, memory, bias=0):
        logits = layers.query(queries) @ layers.key(memory).T / math.sqrt(queries.shape[1])
        return layers.out((logits - bias).softmax(1) @ layers.value(memory))

    def plain(f):
        H, q = e.from_regions(f), e.from_words(e.words.vectors)
        U = e.norms[0](H + attend(e.among_regions, H, H, e.from_distances(e.distances).relu()[..., 0]))
        U2 = e.norms[1](H + U)
        memory = e.norms[2](U2 + e.encoder_end(U2))
        q = e.norms[5](q + attend(e.among_words, q, q))
        q = e.norms[3](q + attend(e.to_regions, q, memory))
        o = e.norms[4](q + e.decoder_end(q))
        return torch.stack([v @ e.matrix @ own for v, own in zip(e.words.vectors, o, strict=True)])

    same_as(e, maps, plain)


def plain_block(block, P, X, affinities):
    def att(layers, q, y):
        M = (layers.query(q) @ layers.key(y).T).relu() / math.sqrt(q.shape[1])
        return layers.out(M.softmax(1) @ layers.value(y)), M

    def refine(P):
        found, M = att(block.to_patches, P, X)
        affinities.append(M.amax(1))
        P1 = P + found
        P2 = (1 + block.gate(P1.amax(1)))[:, None] * P1
        return P1 + P2 + block.attribute_end(P2)

    X = X + att(block.to_attributes, X, refine(P + refine(P)))[0]
    X = X + block.mixer(block.mixer_norm(X).T).T
    return X + block.patch_end(X)


def test_psvma_applies_one_block_on_either_side_of_a_layer():
    e, maps = published("psvma", input="maps")
    affinities = []

    def plain(f):
        P = e.head.from_words(e.words.vectors)
        X = e.layer(plain_block(e.head.block, P, e.from_regions(f), affinities))
        return e.head.out(plain_block(e.head.block, P, X, affinities).mean(0))

    same_as(e, maps, plain)
    torch.testing.assert_close(e(maps)["affinities"].flatten(), torch.cat(affinities))


def test_psvmas_last_layer_gets_the_class_token_and_the_positions_again():
    parts, batch = bench("psvma", {"embedder.size": 160}, preset="paper:CUB")
    e, vit, photo, given = parts.embedder, parts.embedder.backbone, batch.features("real")[:1], []
    with vit.blocks[-2].register_forward_hook(lambda *call: given.append(call[2][0, 1:])):
        found = e(photo)["embedding"][0]
    P = e.head.from_words(e.words.vectors)
    X = plain_block(e.head.block, P, given[0], [])
    X = vit.blocks[-1](torch.cat([vit.cls_token[0], X]) + vit.pos_embed)[0, 1:]
    torch.testing.assert_close(
        found, e.head.out(plain_block(e.head.block, P, X, []).mean(0)), atol=1e-5, rtol=1e-3
    )


def test_self_calibration_has_its_mean_inside_the_logarithm():
    scores = torch.randn(5, 7, dtype=torch.float64, requires_grad=True)
    chances = (scores + torch.tensor([-1] * 4 + [1] * 3)).softmax(1)
    assert_same_gradients(self_calibration(scores, 4, 2), -chances[:, 4:].sum(1).mean().log(), [scores])
    assert self_calibration(scores, 7, 2) == 0


def test_debias_is_a_hinge_on_the_mean_and_on_the_deviation():
    scores = torch.randn(9, 7, dtype=torch.float64, requires_grad=True)
    plain = sum(
        (s[:4].mean() - s[4:].mean()).clamp(min=0) + (s[:4].std() - s[4:].std()).clamp(min=0) for s in scores
    )
    assert_same_gradients(debias(scores, 4), plain / 9, [scores])
    assert debias(scores, 7) == 0
    assert debias(scores, 6).isfinite()


def test_the_other_losses_match_their_formulas():
    parts, batch = bench("transzero", preset="paper:CUB")
    e, wanted = batch.embedded("real")["embedding"], batch.class_vectors[batch.labels]
    torch.testing.assert_close(
        parts["entropy"](batch), F.cross_entropy(e @ batch.all_vectors.T, batch.labels)
    )
    torch.testing.assert_close(parts["regression"](batch), (e - wanted).square().mean())
    torch.testing.assert_close(
        parts.classifier({"embedding": e}, batch.all_vectors) - 1,
        e @ batch.all_vectors.T + torch.tensor([-1] * 36 + [1] * 12),
    )
    parts, batch = bench("psvma")
    wanted, found = batch.class_vectors[batch.labels], batch.embedded("real")["affinities"].chunk(4, 1)
    torch.testing.assert_close(parts["affinity"](batch), sum(F.mse_loss(u, wanted) for u in found))


@pytest.mark.parametrize("class_token", [False, True])
def test_whitened_regions_have_the_whitened_pooled_features_as_their_mean(class_token):
    parts, batch = bench("dazle")
    regions, maps = parts.embedder.regions, batch.features("real")[:5].float()
    pooled = maps[:, 3] if class_token else maps.mean(1)
    maps = torch.cat([pooled[:, None], maps], 1) if class_token else maps
    expected = F.normalize(F.normalize(pooled.sqrt(), dim=1) @ regions.axes.T + regions.shift, dim=1)
    assert regions(maps).shape[1] == 9
    torch.testing.assert_close(regions(maps).mean(1), expected, atol=0.03, rtol=0)


@pytest.mark.parametrize("method", ["dazle", "transzero", "psvma"])
def test_a_warm_start_scores_by_the_cosine_to_each_predicted_mean(method):
    parts, batch = bench(method)
    embedded, means = batch.embedded("real"), batch.all_vectors @ parts.embedder.start
    expected = 25 * parts.embedder.regions.centre(batch.features("real")) @ F.normalize(means, dim=1).T
    torch.testing.assert_close(parts.compare(embedded, batch.all_vectors), expected, atol=1e-2, rtol=0)


@pytest.mark.parametrize("method", ["dazle", "transzero", "psvma"])
def test_each_network_learns_without_its_closed_form(method):
    settings = {
        "embedder.warm": 0,
        "main.optimiser.rate": 1e-2,
        "main.epochs": 6,
        "main.batches.per_epoch": 15,
    }
    result = quick_run(toy_for(method), method, set=settings | {"comparator.scale": 5}, select="last")
    assert result.zsl > 60


def test_dropout_keeps_the_mean_and_drops_its_share():
    dropped = Dropout(0.3)(torch.ones(1001, 301))
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.005)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.7])


def test_word_vectors_keep_the_angles_between_the_names_embeddings(photo_set, text_model):
    assert phrase("has_bill_shape::hooked_(seabird)") == "bill shape hooked"
    run = quick_pass(photo_set, "psvma", set={"embedder.text_model": MINI_LM})
    words, names = run.model.parts.embedder.words.vectors, run.data.classes.attribute_names
    expected = torch.from_numpy(text_model.encode(names, normalize_embeddings=True))
    torch.testing.assert_close(words @ words.T, expected @ expected.T, atol=1e-4, rtol=0)
    assert not words.requires_grad
    unnamed = quick_pass(toy_for("psvma"), "psvma", set={"embedder.text_model": "never/loaded"})
    assert unnamed.model.parts.embedder.words.vectors.requires_grad


def test_tiks_instance_loss_trains_in_dazle():
    data, views = toy_for("dazle"), {"batches": "region_views"}
    mixed, plain = (quick_run(data, "dazle", use=views | more) for more in ({"instance": "moco"}, {}))
    assert not same_weights(weights_of(mixed), weights_of(plain))


def test_cegzsl_trains_on_transzeros_features(photo_set):
    result = quick_run(photo_set, features="transzero", input="images")
    assert (result.input, result.trained_on_unseen_vectors) == ("maps", True)
    assert zoo_core.evaluate(result.run).harmonic == result.harmonic
    assert len(zoo_core.load(result.run).predict(photo_set / "images")) == 72


def test_balanced_batches_have_distinct_classes_with_equally_many_rows():
    run = quick_pass(toy_for("psvma"), "psvma", set={"main.batches.size": 40, "main.batches.classes": 4})
    session = run.stages["main"][1]
    index = next(session.batches.draws(run.data, session.rng))
    assert run.data.labels[index].unique(return_counts=True)[1].tolist() == [10] * 4
    assert len(index.unique()) == 32  # each class has 8
