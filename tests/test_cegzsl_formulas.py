"""Each formula against loops written from the paper, and each fast path against a plain one."""

from math import exp, log

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from helpers import DEVICES, assert_same_gradients, quick_pass
from zoo_baselines.critic import MLPCritic
from zoo_cegzsl.basic import ranking_loss
from zoo_cegzsl.instance import all_positives_loss, one_positive_loss
from zoo_cegzsl.pairs import pair_scores, plain_pair_scores
from zoo_core.interfaces.batch import Batch, Rows
from zoo_core.interfaces.part import Parts, Sizes
from zoo_core.interfaces.roles import Critic

small = st.integers(1, 19)


def naive_instance(z, labels, temperature, paper):
    terms = []
    for i in range(len(z)):
        like = (z @ z[i] / temperature).exp()
        positives = [p for p in range(len(z)) if p != i and labels[p] == labels[i]]
        others = sum(like[j] for j in range(len(z)) if j != i)
        negatives = like[labels != labels[i]].sum()
        if positives:
            shares = [like[p] / (like[p] + negatives if paper else others) for p in positives]
            terms.append(-torch.stack(shares).log().mean())
    return torch.stack(terms).mean() if terms else z.sum() * 0


@given(small, st.integers(1, 6), st.sampled_from([0.05, 0.1, 10.0]))
def test_both_instance_losses_match_their_formulas(rows, classes, temperature):
    z = F.normalize(torch.randn(rows, 5, dtype=torch.float64), dim=1).requires_grad_()
    labels = torch.randint(classes, (rows,))
    code, paper = (naive_instance(z, labels, temperature, form) for form in (False, True))
    assert_same_gradients(all_positives_loss(z, labels, classes, temperature), code, [z])
    assert_same_gradients(one_positive_loss(z, labels, temperature), paper, [z])


def test_the_two_forms_coincide_on_pairs():
    z, labels = F.normalize(torch.randn(1200, 8), dim=1).requires_grad_(), torch.arange(600).repeat(2)
    assert_same_gradients(all_positives_loss(z, labels, 600, 0.1), one_positive_loss(z, labels, 0.1), [z])


def test_instance_loss_worked_on_paper():
    z, labels = torch.tensor([[1.0, 0], [1, 0], [0, 1]]), torch.tensor([0, 0, 1])
    assert all_positives_loss(z, labels, 2, 1.0).item() == pytest.approx(-log(exp(1) / (exp(1) + 1)))


@pytest.mark.parametrize("rows", [1, 4])
def test_no_pair_of_one_class_gives_zero_loss_and_gradient(rows):
    z, labels = torch.randn(rows, 3, requires_grad=True), torch.arange(rows)
    for loss in (all_positives_loss(z, labels, rows, 0.1), one_positive_loss(z, labels, 0.1)):
        assert loss == 0
        assert not torch.autograd.grad(loss, z)[0].any()


@given(small, small, st.integers(1, 70) | st.just(1024))
def test_fused_pair_scores_match_plain_ones(rows, classes, width):
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((rows, width), (classes, width), (width,))]
    assert_same_gradients(pair_scores(*inputs), plain_pair_scores(*inputs), inputs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_pair_scores_match_across_threads_and_chunks(device, dtype):
    shapes = ((1301, 131), (103, 131), (131,))
    inputs = [torch.randn(shape, dtype=dtype, device=device, requires_grad=True) for shape in shapes]
    assert_same_gradients(pair_scores(*inputs), plain_pair_scores(*inputs), inputs, atol=5e-3, rtol=1e-3)


def critic_case(rows, classes, dtype, device="cpu"):
    critic = MLPCritic(MLPCritic.Options(hidden=24), Parts(Sizes(7, 3, classes, classes + 1), [], None))
    for weight in critic.to(device, dtype).parameters():
        torch.nn.init.normal_(weight, std=0.5)
    real, fake = torch.randn(2, rows, 7, device=device)
    vectors, labels = torch.randn(classes, 3, device=device), torch.randint(classes, (rows,), device=device)
    mix = torch.rand(rows, 1, device=device)
    return critic, (real.to(dtype), fake.to(dtype), vectors.to(dtype), labels, mix.to(dtype))


@given(small, small)
def test_closed_form_wgan_terms_match_the_formula_row_by_row(rows, classes):
    critic, (real, fake, vectors, labels, mix) = critic_case(rows, classes, torch.float64)
    first = torch.cat([critic.from_features.weight, critic.from_class.weight], 1)

    def judge(x, label):
        return critic.out(F.leaky_relu(first @ torch.cat([x, vectors[label]]) + critic.from_class.bias, 0.2))[
            0
        ]

    terms = []
    for x, x_fake, label, u in zip(real, fake, labels, mix, strict=True):
        between = (u * x + (1 - u) * x_fake).requires_grad_()
        (slope,) = torch.autograd.grad(judge(between, label), between, create_graph=True)
        terms.append(torch.stack([judge(x_fake, label) - judge(x, label), (slope.norm() - 1) ** 2]))
    fast = torch.stack(critic.wgan_terms(real, fake, vectors, labels, mix))
    assert_same_gradients(fast, torch.stack(terms).mean(0), list(critic.parameters()))


@pytest.mark.parametrize("device", DEVICES)
def test_any_critics_autograd_terms_match_the_closed_form(device):
    critic, case = critic_case(32, 5, torch.float32, device)
    fast, plain = torch.stack(critic.wgan_terms(*case)), torch.stack(Critic.wgan_terms(critic, *case))
    assert_same_gradients(fast, plain, list(critic.parameters()), atol=1e-4, rtol=1e-4)


def step_gradient(training, loss, autocast):
    torch.manual_seed(1)
    batch = Batch(
        Rows(training.data.inputs, training.data.labels), training.data.class_vectors, training.model.parts
    )
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        value = training.model.parts[loss](batch)
    weights = [weight for weight in training.model.parameters() if weight.requires_grad]
    return value, torch.cat(
        [each.flatten() for each in torch.autograd.grad(value, weights, materialize_grads=True)]
    )


@pytest.mark.parametrize("loss", ["wasserstein", "gradient_penalty", "instance_synthetic", "class_synthetic"])
def test_bfloat16_gradients_point_the_way_of_float32s(toy, loss):
    training = quick_pass(toy)
    (low, rough), (high, exact) = (step_gradient(training, loss, autocast) for autocast in (True, False))
    assert low.item() == pytest.approx(high.item(), rel=0.03, abs=1e-3)
    assert F.cosine_similarity(rough, exact, 0) > 0.97


def test_class_loss_is_cross_entropy_over_every_concatenated_pair(toy):
    training = quick_pass(toy, set={"class_real.temperature": 0.1})
    parts, data = training.model.parts, training.data
    judge, rows = parts.comparator, Rows(data.inputs[:5], data.labels[:5])
    first = torch.cat([judge.from_embedding.weight, judge.from_class.weight], 1)
    terms = []
    for h, label in zip(parts.embedder(rows.inputs)["embedding"], rows.labels, strict=True):
        hidden = [first @ torch.cat([h, a]) + judge.from_class.bias for a in data.class_vectors[: data.seen]]
        like = (judge.out(F.leaky_relu(torch.stack(hidden), 0.2))[:, 0] / 0.1).exp()
        terms.append(-(like[label] / like.sum()).log())
    fast = parts["class_real"](Batch(rows, data.class_vectors, parts))
    assert_same_gradients(
        fast, torch.stack(terms).mean(), [*judge.parameters(), *parts.embedder.parameters()]
    )


@pytest.mark.parametrize("rows", [3, 40])
def test_generator_is_an_mlp_on_noise_and_class_vector(toy, rows):
    training = quick_pass(toy, preset="paper:SUN")
    generator, vectors, labels = (
        training.model.parts.generator,
        training.data.class_vectors,
        training.data.labels[:rows],
    )
    net = generator.network
    torch.manual_seed(3)
    joined = torch.cat([torch.randn(rows, generator.noise), vectors[labels]], 1)
    hidden = F.linear(
        joined, torch.cat([net.from_noise.weight, net.from_class.weight], 1), net.from_class.bias
    )
    torch.manual_seed(3)
    plain = net.out(F.leaky_relu(hidden, 0.2)).relu()
    assert_same_gradients(generator(vectors, labels), plain, list(generator.parameters()))


def test_ranking_loss_worked_on_paper():
    scores = torch.tensor([[2.0, 1.5, 0], [3, 0, 1]])
    assert ranking_loss(scores, torch.tensor([0, 0]), torch.tensor([1, 2]), 1.0) == pytest.approx(0.25)
