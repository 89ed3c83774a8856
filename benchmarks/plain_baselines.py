"""f-CLSWGAN, TF-VAEGAN and CADA-VAE as one would first write them: float32, autograd and `torch.optim.Adam`.

Each function sets a method up at its published sizes, and returns one that trains an iteration in an epoch.
"""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Iteration = Callable[[int], None]
HIDDEN, BETAS = 4096, (0.5, 0.999)


def mlp(*widths: int, slope: float = 0.2) -> nn.Sequential:
    layers = [each for pair in pairwise(widths) for each in (nn.Linear(*pair), nn.LeakyReLU(slope))]
    return nn.Sequential(*layers[:-1])


def descend(loss: Tensor, *optimisers: torch.optim.Optimizer) -> None:
    """Gradients are computed for these optimisers' weights alone."""
    for optimiser in optimisers:
        optimiser.zero_grad()
    loss.backward(inputs=[weight for each in optimisers for weight in each.param_groups[0]["params"]])
    for optimiser in optimisers:
        optimiser.step()


def draw(features: Tensor, labels: Tensor, vectors: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    index = torch.randperm(len(labels))[:size]
    return features[index], labels[index], vectors[labels[index]]


def critic_loss(critic: nn.Module, real: Tensor, fake: Tensor, a: Tensor) -> Tensor:
    mixed = torch.lerp(fake, real, torch.rand(len(real), 1)).requires_grad_()
    of_real, of_fake, of_mixed = (critic(torch.cat([x, a], 1)) for x in (real, fake, mixed))
    (slope,) = torch.autograd.grad(of_mixed.sum(), mixed, create_graph=True)
    return of_fake.mean() - of_real.mean() + 10 * (slope.norm(dim=1) - 1).square().mean()


def divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    return -0.5 * (1 + log_variance - mean.square() - log_variance.exp()).sum()


def fclswgan(features: Tensor, labels: Tensor, vectors: Tensor) -> Iteration:
    d, k = features.shape[1], vectors.shape[1]
    generator, critic, teacher = mlp(2 * k, HIDDEN, d), mlp(d + k, HIDDEN, 1), nn.Linear(d, len(vectors))
    of_generator, of_critic = (torch.optim.Adam(net.parameters(), 2e-4, BETAS) for net in (generator, critic))

    def generate(a: Tensor) -> Tensor:
        return generator(torch.cat([torch.randn_like(a), a], 1)).relu()

    def iteration(epoch: int) -> None:
        for _ in range(5):
            x, y, a = draw(features, labels, vectors, 64)
            with torch.no_grad():
                fake = generate(a)
            descend(critic_loss(critic, x, fake, a), of_critic)
        fake = generate(a)
        descend(
            0.01 * F.cross_entropy(teacher(fake), y) - critic(torch.cat([fake, a], 1)).mean(), of_generator
        )

    return iteration


def tfvaegan(features: Tensor, labels: Tensor, vectors: Tensor) -> Iteration:
    d, k = features.shape[1], vectors.shape[1]
    encoder, generator = mlp(d + k, HIDDEN, 2 * k, 2 * k), mlp(2 * k, HIDDEN, d)
    critic, decoder, feedback = mlp(d + k, HIDDEN, 1), mlp(d, HIDDEN, k), mlp(HIDDEN, HIDDEN, HIDDEN)
    of_critic, of_decoder, *of_others = (
        torch.optim.Adam(net.parameters(), 1e-4, BETAS)
        for net in (critic, decoder, encoder, generator, feedback)
    )

    def reconstruct(x: Tensor, a: Tensor, epoch: int) -> tuple[Tensor, Tensor]:
        mean, log_variance = encoder(torch.cat([x, a], 1)).chunk(2, 1)
        hidden = generator[:2](torch.cat([mean + (log_variance / 2).exp() * torch.randn_like(mean), a], 1))
        if epoch % 2:
            with torch.no_grad():
                decoded = decoder[:2](generator[2](hidden).sigmoid())
            hidden = hidden + 0.1 * F.leaky_relu(feedback(decoded), 0.2)
        return generator[2](hidden).sigmoid(), divergence(mean, log_variance)

    def descriptor_error(x: Tensor, a: Tensor) -> Tensor:
        residual = F.normalize(decoder(x), dim=1) - a
        return 0.01 * (residual.abs().pow(3).sum(1) / residual.norm(dim=1)).mean()

    def iteration(epoch: int) -> None:
        for _ in range(5):
            x, _, a = draw(features, labels, vectors, 64)
            with torch.no_grad():
                fake, _ = reconstruct(x, a, epoch)
            descend(critic_loss(critic, x, fake, a) + descriptor_error(x, a), of_critic, of_decoder)
        fake, kl = reconstruct(x, a, epoch)
        vae = (F.binary_cross_entropy(fake, x, reduction="sum") + kl) / len(x)
        descend(
            vae - critic(torch.cat([fake, a], 1)).mean() + descriptor_error(fake, a), of_decoder, *of_others
        )

    return iteration


def cadavae(features: Tensor, labels: Tensor, vectors: Tensor) -> Iteration:
    d, k = features.shape[1], vectors.shape[1]
    encoders = mlp(d, 1560, 128, slope=0), mlp(k, 1450, 128, slope=0)
    decoders = mlp(64, 1660, d, slope=0), mlp(64, 665, k, slope=0)
    optimiser = torch.optim.Adam(nn.ModuleList([*encoders, *decoders]).parameters(), 1.5e-4, amsgrad=True)

    def iteration(epoch: int) -> None:
        x, _, a = draw(features, labels, vectors, 50)
        (mean_x, log_x), (mean_a, log_a) = encoders[0](x).chunk(2, 1), encoders[1](a).chunk(2, 1)
        z_x, z_a = mean_x + log_x.exp() * torch.randn(50, 1), mean_a + log_a.exp() * torch.randn(50, 1)
        own = (decoders[0](z_x) - x).abs().sum() + (decoders[1](z_a) - a).abs().sum()
        cross = (decoders[0](z_a) - x).abs().sum() + (decoders[1](z_x) - a).abs().sum()
        kl = divergence(mean_x, log_x) + divergence(mean_a, log_a)
        gaps = torch.cat([mean_x - mean_a, (log_x / 2).exp() - (log_a / 2).exp()], 1)
        descend(own + 0.25 * kl + 2.37 * cross + 8.13 * gaps.norm(dim=1).sum(), optimiser)

    return iteration
