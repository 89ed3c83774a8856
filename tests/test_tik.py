from math import exp, log
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import save_file
from torch.nn import functional as F

import zoo_core
from helpers import REGISTRY, assert_same_gradients, quick_pass, quick_run, refused, zoo
from zoo_core.interfaces.backbones import make_backbone, pixels
from zoo_core.interfaces.batch import Batch, Rows
from zoo_core.interfaces.part import Parts, Sizes
from zoo_core.interfaces.photos import open_photo
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.resolve import resolve
from zoo_core.testing.host import tiny_evidence
from zoo_tik.backbone import Backbone
from zoo_tik.gate import SecondOrderGate, square_root
from zoo_tik.moco import instance_loss
from zoo_tik.semantic import masked, triplet_loss


def whole_batch(training):
    data = training.data
    return Batch(Rows(data.inputs, data.labels, data.inputs), data.class_vectors, training.model.parts)


def test_triplet_worked_on_paper():
    scores = torch.tensor([[0.9, 0.5, 0.1], [0.2, 0.7, 0.4]])
    found = triplet_loss(torch.tensor([0.8, 0.2]), scores, torch.tensor([0, 0]))
    assert found.item() == pytest.approx((0.2 + (0.8 + 0.5)) / 2)


def test_instance_loss_worked_on_paper():
    one, queue = torch.tensor([[1.0, 0]]), torch.tensor([[0.0, 1], [-1, 0]])
    assert instance_loss(one, one, queue, 0.5).item() == pytest.approx(-log(exp(2) / (exp(2) + 1 + exp(-2))))


@given(st.integers(1, 320))
def test_masking_zeroes_its_share_of_a_copy_and_at_least_one_entry(width):
    vectors = torch.ones(300, width)
    zeros = (masked(vectors, 0.5, 0.02) == 0).sum(1)
    assert set(zeros.tolist()) == {0, max(1, int(0.02 * width))}
    assert vectors.all()


def test_the_losses_match_their_formulas_and_share_one_mask(toy):
    training = quick_pass(toy, "tik", set={"comparator.mask_chance": 1, "comparator.mask_share": 0.5})
    parts, batch = training.model.parts, whole_batch(training)
    v, g = parts.embedder(batch.rows.inputs)["embedding"], parts.comparator.encode_masked(batch)
    clean, loss = parts.comparator.encode(batch.class_vectors), parts["reconstruction"]
    triplets, pulls = [], []
    for row, label in enumerate(batch.labels):
        cosines = F.cosine_similarity(v[row, None], clean)
        positive = F.cosine_similarity(v[row], g[row], 0)
        hardest = max(cosine for other, cosine in enumerate(cosines) if other != label)
        triplets.append(1 - positive + (hardest - positive).clamp(min=0))
        pulls.append(1 - cosines[label])
    decoded = loss.decode(torch.cat([loss.visual(v), loss.semantic(g)], 1))
    torch.testing.assert_close(parts["triplet"](batch), torch.stack(triplets).mean())
    torch.testing.assert_close(parts["alignment"](batch), torch.stack(pulls).mean())
    torch.testing.assert_close(loss(batch), (decoded - batch.class_vectors[batch.labels]).square().mean())
    assert not torch.allclose(g, clean[batch.labels])


def test_the_instance_loss_alone_moves_the_trunk(toy):
    training = quick_pass(toy, "tik")
    training.model.parts["instance"](whole_batch(training)).backward()
    assert training.model.parts.embedder.trunk[2].weight.grad.abs().sum() > 0


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_key_encoder_and_queue_change_after_the_update(toy, momentum):
    training = quick_pass(toy, "tik", set={"instance.momentum": momentum, "instance.queue": 100})
    moco, batch = training.model.parts["instance"], whole_batch(training)
    key, query = (each.trunk[0].weight for each in (moco.key_encoder, training.model.parts.embedder))
    queue, before = moco.queue.clone(), key.clone()
    moco(batch)
    assert torch.equal(queue, moco.queue)
    with torch.no_grad():
        keys = moco.key_encoder(batch.rows.second_view)["projection"]
        query += 1
        moco.after_update(batch)
    torch.testing.assert_close(key, momentum * before + (1 - momentum) * query)
    assert torch.equal(moco.queue, torch.cat([queue[72:], keys]))


def naive_root(matrix):
    identity = torch.eye(len(matrix), dtype=matrix.dtype)
    y, z = matrix / matrix.trace(), identity
    for _ in range(5):
        t = (3 * identity - z @ y) / 2
        y, z = y @ t, t @ z
    return matrix.trace().sqrt() * y


def test_square_root_matches_the_plain_iteration():
    matrices = (torch.rand(3, 5, 5, dtype=torch.float64) + torch.eye(5)).requires_grad_()
    assert_same_gradients(
        square_root(matrices), torch.stack([naive_root(each) for each in matrices]), [matrices]
    )
    assert not square_root(torch.zeros(1, 3, 3)).any()


def test_second_order_gate_matches_its_formula():
    embedder = type("Maps", (), {"widths": {"map": 6}})
    gate = SecondOrderGate(
        SecondOrderGate.Options(channels=4), Parts(Sizes(0, 2, 3, 4), {}, lambda slot: embedder)
    ).eval()
    maps = torch.randn(1, 6, 3, 3)
    x = gate.reduce(maps)
    one, two = (
        (x * (1 + gate.by_channel(x.mean((2, 3), True))))[0].flatten(1),
        (x * (1 + gate.by_place(x)))[0].flatten(1),
    )
    root = naive_root((one - one.mean(1, True)) @ (two - two.mean(1, True)).T / 9)
    torch.testing.assert_close(gate({"map": maps})[0], gate.logits(root[*torch.tril_indices(4, 4)]))


def test_the_gated_rule_is_the_gate_when_sure_and_else_the_nearest_unseen_class(toy):
    training = quick_pass(toy, "tik", use={"classifier": "gated"}, set={"classifier.threshold": 0.6})
    parts, vectors = training.model.parts, training.data.class_vectors
    embedded = parts.embedder(training.data.inputs)
    sure, seen = parts["gate"](embedded).softmax(1).max(1)
    unseen = 9 + parts.comparator(embedded["embedding"], vectors[9:]).argmax(1)
    assert 0 < (sure >= 0.6).sum() < len(sure)
    assert torch.equal(
        parts["classifier"](embedded, vectors).argmax(1), torch.where(sure >= 0.6, seen, unseen)
    )


def test_unseen_vectors_train_only_on_request_and_are_recorded(toy):
    def weights(negatives, factor):
        training = quick_pass(toy, "tik", set={"triplet.negatives": negatives})
        training.data.class_vectors[9:] *= factor
        list(training.train())
        return training.model.parts.comparator.encode[0][0].weight

    assert torch.equal(weights("seen", 1), weights("seen", -1))
    assert not torch.equal(weights("all", 1), weights("all", -1))
    assert quick_run(toy, "tik", set={"triplet.negatives": "all"}).trained_on_unseen_vectors


def test_stored_features_are_labelled_as_adapted_and_point_to_the_photos():
    result = quick_run("shapes", "tik")
    assert result.adapted
    assert not result.trained_on_unseen_vectors
    assert any("--input images" in note for note in result.notes)
    assert "Dual-Contrastive Embedding Network" in zoo("info", "tik")


def backbone(**options):
    return Backbone(Backbone.Options(**{"weights": "random", "width": 8} | options), None).eval()


def test_the_paper_preset_is_resnet_101_with_a_28_by_28_map():
    settings = {each["key"]: each["value"] for each in zoo_core.info("tik", preset="paper")["settings"]}
    options = {key: settings[f"embedder.{key}"] for key in ("model", "size", "trained", "last_stride_one")}
    with torch.no_grad():
        outputs = backbone(**options)(torch.zeros(1, 448, 448, 3, dtype=torch.uint8))
    assert options["model"].startswith("resnet101")
    assert outputs["map"].shape == (1, 2048, 28, 28)


@pytest.mark.parametrize("model", ["test_resnet", "test_vit", "test_convnext", "test_efficientnet"])
def test_stored_maps_give_what_the_whole_backbone_gives(model):
    photos = tiny_evidence(
        resolve(RecipeConfig("tik", input="images"), None, REGISTRY).recipe, REGISTRY
    ).inputs[:3]
    cut, whole = (backbone(model=model, size=64, trained=trained) for trained in ("last", "all"))
    whole.load_state_dict(cut.state_dict())
    with torch.no_grad():
        fast, plain = (
            each(next(each.prepare(photos, Progress(), False).split(8)))["map"] for each in (cut, whole)
        )
    torch.testing.assert_close(fast, plain, atol=0.01 * plain.abs().max(), rtol=0.01)
    assert (
        0
        < sum(each.requires_grad for each in cut.backbone.parameters())
        < len(list(cut.backbone.parameters()))
    )


def test_a_local_weights_file_is_used():
    donor = make_backbone("test_resnet")
    save_file({key: value.contiguous() for key, value in donor.state_dict().items()}, "own.safetensors")
    embedder = backbone(model="test_resnet", size=64, weights="own.safetensors")
    embedder.load_pretrained()
    views = torch.randint(255, (1, 64, 64, 3))
    assert torch.equal(embedder.backbone(pixels(donor, views)), donor(pixels(donor, views)))


def test_the_warm_up_leaves_the_backbone_and_the_decoder_alone(photo_set):
    training = quick_pass(photo_set, "tik", preset="paper", input="images")
    del training.stages["main"]
    before = {key: value.clone() for key, value in training.model.owned.state_dict().items()}
    list(training.train())
    moved = [
        key for key, value in training.model.owned.state_dict().items() if not torch.equal(value, before[key])
    ]
    assert {key.split(".")[0] for key in moved} == {"embedder", "comparator", "gate", "auxiliary"}
    assert not [key for key in moved if "backbone" in key or "running" in key or "query" in key]


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_tik_trains_on_photos_and_scores_again(photo_set, preset):
    result = quick_run(photo_set, "tik", preset=preset, input="images")
    assert (result.input, result.adapted) == ("images", preset == "fast")
    assert zoo_core.evaluate(result.run).harmonic == result.harmonic


def test_without_photos_the_way_out_is_named(toy):
    assert "--input features" in refused("run", "tik", "--dataset", toy, "--preset", "paper")


def test_photos_load_as_they_look():
    upright = np.zeros((4, 2, 3), dtype=np.uint8)
    upright[0] = 255
    turned, exif = Image.fromarray(np.rot90(upright)), Image.Exif()
    exif[0x0112] = 6
    turned.save("turned.png", exif=exif)
    Image.new("RGBA", (2, 2), (255, 0, 0, 0)).save("clear.png")
    Image.new("L", (2, 2), 90).save("grey.png")
    Image.fromarray(np.full((2, 2), 90 * 257, dtype=np.uint16)).save("deep.png")
    assert np.array_equal(open_photo("turned.png"), upright)
    for name, value in (("clear.png", 255), ("grey.png", 90), ("deep.png", 90)):
        assert np.array_equal(open_photo(Path(name)), np.full((2, 2, 3), value)), name


@pytest.mark.parametrize(
    ("model", "crops"), [("resnet18", True), ("levit_128s", False), ("coatnet_nano_rw_224", False)]
)
def test_maps_are_cropped_only_for_a_last_stage_that_takes_any_size(model, crops):
    assert backbone(model=model)._crops == crops
