#!/usr/bin/env python3
"""The speed baseline: CE-GZSL's training iteration written straight from its formulas.

One iteration is five critic steps and one generator step, on random data of a benchmark's shape.
  literal  float32; the comparator sees every concatenated (embedding, class vector) pair
  tuned    what a practised PyTorch user would do next: the comparator's first layer split in
           two, that part under torch.compile, fused Adam, and bfloat16 where the hardware has it

Prints one JSON line.  Example: plain_cegzsl.py SUN --mode literal --batch 64
"""

import argparse
import json
import statistics
import time
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FEATURES, HIDDEN, EMBEDDING, PROJECTION, TEMPERATURE = 2048, 4096, 2048, 512, 0.1
PAIRS_AT_ONCE = 1 << 16  # bounds the literal comparator's memory

# seen classes, class-vector size, noise size, comparator width, batch
SHAPES = {
    "AWA2": (40, 85, 85, 2048, 4096),
    "CUB": (150, 1024, 1024, 2048, 2048),
    "FLO": (82, 1024, 512, 1024, 3072),
    "SUN": (645, 102, 102, 1024, 1024),
}


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.LeakyReLU(0.2), nn.Linear(hidden, outputs))


def instance_loss(z: Tensor, y: Tensor) -> Tensor:
    others = ~torch.eye(len(y), dtype=torch.bool, device=y.device)
    similarity = (z @ z.T).float() / TEMPERATURE
    log_p = similarity - similarity.masked_fill(~others, -1e9).logsumexp(1, keepdim=True)
    positives = (y[:, None] == y) & others
    counts = positives.sum(1)
    return -((log_p * positives).sum(1) / counts.clamp(min=1)).sum() / (counts > 0).sum().clamp(min=1)


def pair_scores(u: Tensor, v: Tensor, w: Tensor) -> Tensor:
    return (F.leaky_relu(u[:, None] + v, 0.2) * w).sum(-1)


class Model(nn.Module):
    def __init__(self, shape: str, tuned: bool, device: str) -> None:
        super().__init__()
        classes, width, self.noise, comparator_width, _ = SHAPES[shape]
        self.generator = nn.Sequential(mlp(self.noise + width, HIDDEN, FEATURES), nn.ReLU())
        self.critic = mlp(FEATURES + width, HIDDEN, 1)
        self.embedder = nn.Sequential(nn.Linear(FEATURES, EMBEDDING), nn.ReLU())
        self.head = nn.Linear(EMBEDDING, PROJECTION)
        self.comparator = mlp(EMBEDDING + width, comparator_width, 1)
        self.to(device)
        self.vectors = F.normalize(torch.rand(classes, width, device=device), dim=1)
        self.tuned, self.device = tuned, device
        self.pair_scores = torch.compile(pair_scores) if tuned else pair_scores
        self.judges = nn.ModuleList([self.critic, self.embedder, self.head, self.comparator])
        self.optimisers = [
            torch.optim.Adam(part.parameters(), 1e-4, (0.5, 0.999), fused=tuned)
            for part in (self.judges, self.generator)
        ]

    def autocast(self) -> torch.autocast:
        has = torch.cpu.get_capabilities() if self.device == "cpu" else {}
        native = self.device == "cuda" or bool(has.get("amx_bf16") or has.get("avx512_bf16"))
        return torch.autocast(self.device, torch.bfloat16, enabled=self.tuned and native)

    def generate(self, a: Tensor) -> Tensor:
        return self.generator(torch.cat([torch.randn(len(a), self.noise, device=a.device), a], 1))

    def judge(self, x: Tensor, a: Tensor) -> Tensor:
        return self.critic(torch.cat([x, a], 1)).float()

    def project(self, h: Tensor) -> Tensor:
        return F.normalize(self.head(h), dim=1)

    def backward_with_class_loss(self, loss: Tensor, h: Tensor, y: Tensor, weight: float) -> None:
        if self.tuned:
            first, last = (cast(nn.Linear, self.comparator[place]) for place in (0, 2))
            with self.autocast():
                u = F.linear(h, first.weight[:, :EMBEDDING])
                v = F.linear(self.vectors, first.weight[:, EMBEDDING:], first.bias)
            scores = self.pair_scores(u.float(), v.float(), last.weight[0])
            (loss + weight * F.cross_entropy(scores / TEMPERATURE, y)).backward()
            return
        classes, leaf = len(self.vectors), h.detach().requires_grad_()
        rows = max(1, PAIRS_AT_ONCE // classes)
        for part, labels in zip(leaf.split(rows), y.split(rows), strict=True):
            pairs = torch.cat([part.repeat_interleave(classes, 0), self.vectors.repeat(len(part), 1)], 1)
            scores = self.comparator(pairs).view(len(part), classes) / TEMPERATURE
            (weight * F.cross_entropy(scores, labels, reduction="sum") / len(y)).backward()
        torch.autograd.backward([loss, h], [None, leaf.grad])

    def critic_step(self, x: Tensor, y: Tensor) -> None:
        a = self.vectors[y]
        with self.autocast():
            with torch.no_grad():
                fake = self.generate(a).float()
            mixed = torch.lerp(fake, x, torch.rand(len(x), 1, device=x.device)).requires_grad_()
            (slope,) = torch.autograd.grad(self.judge(mixed, a).sum(), mixed, create_graph=True)
            h = self.embedder(x)
            loss = self.judge(fake, a).mean() - self.judge(x, a).mean()
            loss = loss + 10 * (slope.norm(dim=1) - 1).square().mean() + instance_loss(self.project(h), y)
        self.backward_with_class_loss(loss, h, y, 1.0)

    def generator_step(self, x: Tensor, y: Tensor) -> None:
        a = self.vectors[y]
        with self.autocast():
            fake = self.generate(a)
            h = self.embedder(fake)
            z = self.project(torch.cat([h, self.embedder(x)]))
            loss = -self.judge(fake, a).mean() + 0.01 * instance_loss(z, y.repeat(2))
        self.backward_with_class_loss(loss, h, y, 0.01)

    def iteration(self, batch: int) -> None:
        steps = [(self.critic_step, self.optimisers[0])] * 5 + [(self.generator_step, self.optimisers[1])]
        for step, optimiser in steps:
            self.judges.requires_grad_(optimiser is self.optimisers[0])
            optimiser.zero_grad()
            x = torch.rand(batch, FEATURES, device=self.device)
            step(x, torch.randint(len(self.vectors), (batch,), device=self.device))
            optimiser.step()
        if self.device == "cuda":
            torch.cuda.synchronize()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--mode", choices=["literal", "tuned"], default="literal")
    parser.add_argument("--batch", type=int, help="default: the paper's")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--warmup", type=int, default=1)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    batch = args.batch or SHAPES[args.shape][-1]
    model = Model(args.shape, args.mode == "tuned", args.device)
    times = []
    for _ in range(args.warmup + args.repeats):
        start = time.perf_counter()
        model.iteration(batch)
        times.append(time.perf_counter() - start)
    seconds = statistics.median(times[args.warmup :])
    print(
        json.dumps(vars(args) | {"batch": batch, "seconds": seconds, "samples_per_second": batch / seconds})
    )


if __name__ == "__main__":
    main()
