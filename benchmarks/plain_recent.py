"""DAZLE, TransZero, PSVMA, ZeroDiff and fine-tuning as one would first write them: float32 and autograd.

Each function sets a method up at its published sizes for CUB, and returns one that trains an iteration.
"""

from collections.abc import Callable
from typing import Any

import timm
import torch
from plain_baselines import BETAS, HIDDEN, Iteration, descend, divergence, draw, mlp
from torch import Tensor, nn
from torch.nn import functional as F

Draw = Callable[[int], tuple[Tensor, Tensor]]  # so many inputs in float32, and their labels


def _calibrated_entropy(scores: Tensor, labels: Tensor, seen: int, weight: float) -> Tensor:
    offsets = torch.where(torch.arange(scores.shape[1]) < seen, -1, 1)
    return (
        F.cross_entropy(scores, labels) - weight * (scores + offsets).softmax(1)[:, seen:].sum(1).mean().log()
    )


def dazle(rows: Draw, vectors: Tensor, seen: int) -> Iteration:
    V, (W1, W2, W3) = (
        nn.Parameter(torch.randn(vectors.shape[1], 300) / 17),
        map(nn.Parameter, torch.randn(3, 300, 2048)),
    )
    optimiser = torch.optim.RMSprop([V, W1, W2, W3], 1e-4, weight_decay=1e-4, momentum=0.9)

    def iteration(epoch: int) -> None:
        maps, labels = rows(50)
        f = F.normalize(maps, dim=2)
        h = (f @ (V @ W2).T).softmax(1).mT @ f
        evidence = (h * (V @ W1)).sum(2) * (h * (V @ W3)).sum(2).sigmoid()
        descend(_calibrated_entropy(evidence @ vectors.T, labels, seen, 0.1), optimiser)

    return iteration


def transzero(rows: Draw, vectors: Tensor, seen: int) -> Iteration:
    V, W = nn.Parameter(torch.randn(vectors.shape[1], 300) / 17), nn.Parameter(torch.randn(300, 300))
    regions, words, bias, distances = (
        nn.Linear(2048, 300),
        nn.Linear(300, 300),
        nn.Linear(64, 1),
        torch.randn(196, 196, 64),
    )
    attention, norms = (
        nn.MultiheadAttention(300, 1, 0.1, batch_first=True),
        [nn.LayerNorm(300) for _ in range(3)],
    )
    end = nn.Sequential(nn.Linear(300, 512), nn.ReLU(), nn.Dropout(0.4), nn.Linear(512, 300))
    decoder, drop = nn.TransformerDecoderLayer(300, 1, 512, 0.4, batch_first=True), nn.Dropout(0.4)
    networks = nn.ModuleList([regions, words, bias, attention, *norms, end, decoder])
    optimiser = torch.optim.Adam([V, W, *networks.parameters()], 1e-4, weight_decay=1e-4)

    def iteration(epoch: int) -> None:
        maps, labels = rows(50)
        H = regions(F.normalize(maps, dim=2))
        U = norms[0](
            H + drop(attention(H, H, H, attn_mask=-bias(distances)[..., 0].relu(), need_weights=False)[0])
        )
        U = norms[1](H + drop(U))
        evidence = (decoder(words(V).expand(len(H), -1, -1), norms[2](U + drop(end(U)))) * (V @ W)).sum(2)
        loss = _calibrated_entropy(evidence @ vectors.T, labels, seen, 0.3)
        descend(loss + 0.005 * F.mse_loss(evidence, vectors[labels]), optimiser)

    return iteration


def psvma(rows: Draw, vectors: Tensor, seen: int) -> Iteration:
    def normed(*layers: nn.Module) -> nn.Sequential:
        return nn.Sequential(nn.LayerNorm(768), *layers)

    k, words = vectors.shape[1], torch.randn(vectors.shape[1], 300) / 17
    vit: Any = timm.create_model("vit_base_patch16_224", num_classes=0)
    attentions = [[*(normed(nn.Linear(768, 768)) for _ in range(3)), nn.Linear(768, 768)] for _ in range(2)]
    gate = nn.Sequential(nn.Linear(k, 11), nn.GELU(), nn.Linear(11, k), nn.Sigmoid())
    ends = [normed(nn.Linear(768, hidden), nn.GELU(), nn.Linear(hidden, 768)) for hidden in (768, 3072)]
    mixer = nn.Sequential(nn.Linear(196, 512), nn.GELU(), nn.Linear(512, 512), nn.GELU(), nn.Linear(512, 196))
    first, last, norm = nn.Linear(300, 768, bias=False), nn.Linear(768, k, bias=False), nn.LayerNorm(768)
    networks = nn.ModuleList([vit, *attentions[0], *attentions[1], gate, *ends, mixer, first, last, norm])
    optimiser = torch.optim.SGD(networks.parameters(), 1e-3, 0.9, weight_decay=1e-4)

    def att(which: int, q: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        query, key, value, out = attentions[which]
        M = (query(q) @ key(y).mT).relu() / 768**0.5
        return out(M.softmax(2) @ value(y)), M

    def refine(P: Tensor, X: Tensor, affinities: list[Tensor]) -> Tensor:
        found, M = att(0, P, X)
        affinities.append(M.amax(2))
        P2 = (1 + gate((P + found).amax(2)))[..., None] * (P + found)
        return P + found + P2 + ends[0](P2)

    def block(P: Tensor, X: Tensor, affinities: list[Tensor]) -> Tensor:
        X = X + att(1, X, refine(P + refine(P, X, affinities), X, affinities))[0]
        X = X + mixer(norm(X).mT).mT
        return X + ends[1](X)

    def iteration(epoch: int) -> None:
        (photos, labels), affinities = rows(32), list[Tensor]()
        P = first(words).expand(len(photos), -1, -1)
        X = block(P, vit.blocks[:-1](vit._pos_embed(vit.patch_embed(photos)))[:, 1:], affinities)
        e = last(block(P, vit.blocks[-1](vit._pos_embed(X))[:, 1:], affinities).mean(1))
        ours, others = (25 * F.normalize(e, dim=1) @ vectors.T).tensor_split([seen], 1)
        debias = (ours.mean(1) - others.mean(1)).relu() + (ours.std(1) - others.std(1)).relu()
        loss = F.cross_entropy(ours, labels) + 0.001 * debias.mean()
        descend(loss + 0.5 * sum(F.mse_loss(u, vectors[labels]) for u in affinities), optimiser)

    return iteration


def finetune(rows: Draw, vectors: Tensor, seen: int) -> Iteration:
    network = timm.create_model("resnet101", num_classes=seen)
    optimiser = torch.optim.SGD(network.parameters(), 0.0025, 0.9, weight_decay=1e-4)

    def iteration(epoch: int) -> None:
        photos, labels = rows(32)
        descend(F.cross_entropy(network(photos), labels), optimiser)

    return iteration


def zerodiff(features: Tensor, labels: Tensor, vectors: Tensor) -> Iteration:
    """Its second stage. `features` are x and r, side by side."""
    d, k = features.shape[1] // 2, vectors.shape[1]
    b, codes = torch.tensor([0.4783, 0.8492, 0.9564, 0.9874]), torch.randn(4, k)
    A = torch.cat([torch.ones(1), (1 - b).cumprod(0)])
    T, C = (
        [nn.Sequential(nn.Linear(width, k), nn.SiLU(), nn.Linear(k, k)) for _ in range(3)] for width in (k, d)
    )
    G, E, decoder = mlp(4 * k + d, HIDDEN, d), mlp(d + k, HIDDEN, 2 * k, 2 * k), mlp(d, HIDDEN, k)
    critics = [mlp(d + k, HIDDEN, 1), mlp(2 * d + 3 * k, HIDDEN, 1), mlp(d + k, HIDDEN, 1)]
    of_critics, of_generator = (
        torch.optim.Adam(nn.ModuleList(each).parameters(), 5e-4, BETAS)
        for each in ([*critics, decoder, T[1], *C[1:]], [G, E, T[0], C[0]])
    )

    def cases(row: Tensor, a: Tensor) -> tuple[list[tuple[Tensor, Tensor, Tensor]], Tensor, Tensor]:
        """Each critic's real rows, generated rows and conditions; A_t; and the KL term."""
        (x, r), t = row.chunk(2, 1), torch.randint(4, (len(row),))
        kept, beta, left = A[t, None], b[t, None], 1 - A[t + 1, None]
        now = kept.sqrt() * x + (1 - kept).sqrt() * torch.randn_like(x)
        after = (1 - beta).sqrt() * now + beta.sqrt() * torch.randn_like(x)
        mean, log_variance = E(torch.cat([x, a], 1)).chunk(2, 1)
        z = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        made = G(torch.cat([z, a, C[0](r), after, T[0](codes[t])], 1)).sigmoid()
        noisy = (beta * kept.sqrt() * made + (1 - kept) * (1 - beta).sqrt() * after) / left
        noisy = noisy + (beta * (1 - kept) / left).sqrt() * torch.randn_like(x)
        told = torch.cat([after, a, C[1](r), T[1](codes[t])], 1)
        return (
            [(x, made, a), (now, noisy, told), (x, made, C[2](r))],
            kept[:, 0],
            divergence(mean, log_variance),
        )

    def descriptor_error(x: Tensor, a: Tensor) -> Tensor:
        residual = F.normalize(decoder(x), dim=1) - a
        return (residual.abs().pow(3).sum(1) / residual.norm(dim=1)).mean()

    def iteration(epoch: int) -> None:
        for _ in range(5):
            row, _, a = draw(features, labels, vectors, 64)
            (found, kept, _), W, loss = cases(row, a), [], descriptor_error(row[:, :d], a)
            for critic, (real, fake, told) in zip(critics, found, strict=True):
                mixed = torch.lerp(fake.detach(), real, torch.rand(len(real), 1)).requires_grad_()
                of_real, of_fake, of_mixed = (
                    critic(torch.cat([x, told], 1))[:, 0] for x in (real, fake.detach(), mixed)
                )
                (slope,) = torch.autograd.grad(of_mixed.sum(), mixed, create_graph=True)
                W.append(of_real - of_fake)
                loss = loss + 10 * (10 * (slope.norm(dim=1) - 1).square().mean() - W[-1].mean())
            mutual = kept**0.75 * ((W[0] - W[1]) ** 2 + (W[2] - W[1]) ** 2) + (W[0] - W[2]) ** 2
            descend(loss + 5 * mutual.mean(), of_critics)
        found, _, kl = cases(row, a)
        x, made, _ = found[0]
        realness = sum(
            critic(torch.cat(each[1:], 1)).mean() for critic, each in zip(critics, found, strict=True)
        )
        vae = (F.binary_cross_entropy(made, x, reduction="sum") + kl) / len(x)
        descend(vae - 10 * realness + descriptor_error(made, a), of_generator)

    return iteration
