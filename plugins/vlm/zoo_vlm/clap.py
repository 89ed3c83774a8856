"""CLAP: a linear probe that is held near the text embeddings."""

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.descent import Descent, Optimiser, Schedule
from zoo_core.interfaces.fitting import CHUNK, Grid, class_sums, embeddings_of, full_batches
from zoo_core.interfaces.options import Count, Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Choice
from zoo_vlm.zero_shot import SCALE, SharedSpaceClassifier, unit_rows


def clap_loss(weights: Tensor, texts: Tensor, holds: Tensor, rows: Tensor, labels: Tensor) -> Tensor:
    """CE(100 x.unit(w)) + mean over classes of lam_c |w_c - T_c|^2, summed over probes that share nothing.

    Shapes: weights [probes, classes, width], texts [classes, width], holds, the lam_c, [probes, classes].
    """
    logits = (weights @ rows.T) * (SCALE / weights.norm(dim=2, keepdim=True).clamp(min=1e-12))
    entropy = F.cross_entropy(logits, labels.expand(len(weights), -1), reduction="sum") / len(labels)
    return entropy + (holds * (weights - texts).square().sum(2)).mean(1).sum()


class CLAP(SharedSpaceClassifier):
    """score(x, c) = 100 x.unit(w_c). A seen class's w_c is trained from its text embedding T_c, by `clap_loss`.

    lam_c is `penalty` times the mean zero-shot probability of c on its own rows. An unseen class keeps T_c.
    A `step` below 1 goes only that share of the way from T_c to the trained w_c.

    Shapes: embedding [batch, width], [classes, width] -> [batch, classes].
    Source: Silva-Rodríguez et al., CVPR 2024.
    """

    class Options(Settings):
        penalty: Grid = Field(default=[0.003, 0.03, 0.2, 1, 5], description="the paper's is 1")
        step: Grid = Field(default=[0.15, 0.25, 0.4, 0.55, 0.7, 0.85, 1], description="the paper's is 1")
        length: PositiveFloat = Field(default=10, description="of T_c, about that of CLIP's before rescaling")
        steps: Count = 300
        batch: Width = 256
        rate: PositiveFloat = 0.1

    options: Options

    offsets: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.register_buffer("offsets", torch.zeros(parts.sizes.seen, parts.sizes.attributes))

    def fit(self, data: TrainingData) -> None:
        rows, texts = (
            embeddings_of(self.parts, data, unit=True),
            F.normalize(data.class_vectors[: data.seen], dim=1),
        )
        chunks = zip(rows.split(CHUNK), data.labels.split(CHUNK), strict=True)
        own = torch.cat(
            [(SCALE * some @ texts.T).softmax(1).gather(1, labels[:, None]) for some, labels in chunks]
        )
        holds = torch.div(*class_sums(own, data.labels, data.seen))[:, 0]
        texts = self.options.length * texts
        trained = self._trained(
            texts, holds.new_tensor(self.options.penalty)[:, None] * holds, rows, data.labels
        )
        self._offsets = dict(zip(self.options.penalty, (trained - texts) / self.options.length, strict=True))

    @torch.enable_grad()
    def _trained(self, texts: Tensor, holds: Tensor, rows: Tensor, labels: Tensor) -> Tensor:
        """A probe for each penalty, all on the same batches."""
        weights, options = texts.repeat(len(holds), 1, 1).requires_grad_(), self.options
        optimiser = Descent(
            [weights], Optimiser(kind="sgd", rate=options.rate, schedule=Schedule(kind="cosine"))
        )
        for step, index in enumerate(full_batches(len(rows), options.batch, options.steps, rows.device)):
            optimiser.begin_epoch(step, options.steps)
            optimiser.minimise(clap_loss(weights, texts, holds, rows[index], labels[index]))
        return weights.detach()

    def choices(self) -> list[Choice]:
        return [
            {"penalty": penalty, "step": step}
            for penalty in self.options.penalty
            for step in self.options.step
        ]

    def choose(self, choice: Choice) -> None:
        self.offsets.copy_(choice["step"] * self._offsets[choice["penalty"]])

    def class_side(self, class_vectors: Tensor) -> Tensor:
        offsets = F.pad(self.offsets, (0, 0, 0, len(class_vectors) - len(self.offsets)))
        return SCALE * F.normalize(F.normalize(class_vectors, dim=1) + offsets, dim=1)

    def forward(self, embedded: Outputs, class_side: Tensor) -> Tensor:
        return unit_rows(embedded) @ class_side.T
