"""TransCLIP (Zanella, Gérin and Ben Ayed, 2024), as the last step of any recipe."""

from itertools import product

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.additions import Additions
from zoo_core.interfaces.batch import Outputs
from zoo_core.interfaces.fitting import CHUNK, Grid, class_sums
from zoo_core.interfaces.options import Count, Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Choice, Refiner

NEIGHBOURS, SUREST, SWEEPS = 3, 8, 5
LEAST_ROWS, LEAST_MARGIN = 3, 0.1


def log_likelihoods(rows: Tensor, means: Tensor, variance: Tensor) -> Tensor:
    """l_ic = -sum_j (x_ij - mu_cj)^2 / 2 v_j, less the term that is the same for all classes."""
    return F.linear(rows, means / variance, -(means.square() / variance).sum(1) / 2)


def neighbour_graph(rows: Tensor) -> Tensor:
    """W + W', sparse, where W_ij = x_i.x_j for the nearest other rows j of each row i."""
    count, found = min(NEIGHBOURS, len(rows) - 1), []
    for start in range(0, len(rows), CHUNK):
        cosines = rows[start : start + CHUNK] @ rows.T
        cosines.diagonal(start).fill_(-2)
        found.append(cosines.topk(count))
    values, ends = (torch.cat(each).flatten() for each in zip(*found, strict=True))
    starts = torch.arange(len(rows), device=rows.device).repeat_interleave(count)
    places = torch.stack([torch.cat([starts, ends]), torch.cat([ends, starts])])
    return torch.sparse_coo_tensor(
        places, values.repeat(2), (len(rows),) * 2, check_invariants=False
    ).coalesce()


def graph_times(graph: Tensor, z: Tensor) -> Tensor:
    """`graph @ z`, as weighted sums of z's rows, which takes half the time of torch's sparse product."""
    starts, ends = graph.indices()
    offsets = torch.searchsorted(starts, torch.arange(len(z), device=z.device))
    return F.embedding_bag(ends, z, offsets, mode="sum", per_sample_weights=graph.values())


class TransCLIP(Refiner):
    """score(x, c) = the model's own + temperature l_c(x) / divisor, where l is a Gaussian's log-likelihood.

    On the pool it alternates z_ic ~ p_ic exp(l_ic / divisor + ((W + W') z)_ic / 6) with mu_c = unit(sum_i z_ic x_i)
    and one diagonal variance. The training rows join both sums, with `anchor` times the pool's weight.
    A pool that is not itself scored may lack classes, so there only those that it bears out are refined.

    Shapes: embedding [batch, width], scores [batch, classes] -> [batch, classes].
    Source: Zanella, Gérin and Ben Ayed, NeurIPS 2024.
    """

    class Options(Settings):
        divisor: Grid = Field(default=[50, 25, 12, 6], description="the paper's is 50")
        anchor: Grid = Field(default=[1, 0.1])
        rounds: Count = 10
        most_rows: Width = Field(
            default=20_000, description="of the pool, since the graph compares all pairs"
        )
        least_variance: PositiveFloat = Field(default=0.01, description="as a share of the mean variance")

    options: Options

    per_class = ("offsets", "means")
    means: Tensor
    variance: Tensor
    weight: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        width = parts.embedder.widths["embedding"]
        self.register_buffer("means", torch.zeros(parts.sizes.classes, width))
        self.register_buffer("variance", torch.ones(width))
        self.register_buffer("weight", torch.zeros(()))

    def choices(self) -> list[Choice]:
        return [
            {"divisor": each, "anchor": anchor}
            for each, anchor in product(self.options.divisor, self.options.anchor)
        ]

    def adapt(self, additions: Additions, choice: Choice) -> None:
        classifier = self.parts.classifier
        side = classifier.class_side(additions.class_vectors)
        step = -(-sum(len(each["embedding"]) for each in additions.unlabelled) // self.options.most_rows)
        pool = [{name: values[::step] for name, values in each.items()} for each in additions.unlabelled]
        rows = torch.cat([F.normalize(each["embedding"], dim=1) for each in pool])
        log_p = (
            (torch.cat([classifier(each, side) for each in pool]) - additions.offsets) / additions.temperature
        ).log_softmax(1)

        graph = additions.once("graph", lambda: neighbour_graph(rows))
        sums, counts, squares = additions.once("anchors", lambda: self._anchors(additions))
        weight = choice["anchor"] * len(rows) / counts.sum().clamp(min=1)
        weight = weight if additions.scored else weight.clamp(min=1)
        sums, counts, squares = weight * sums, weight * counts, weight * squares + rows.square().sum(0)

        z = log_p.exp()
        surest = z.topk(min(SUREST, len(rows)), dim=0)
        means = F.normalize(
            torch.where(counts > 0, sums, (surest.values[..., None] * rows[surest.indices]).sum(0)), dim=1
        )
        variance = torch.full_like(self.variance, 1 / rows.shape[1])
        for _ in range(self.options.rounds):
            logits = log_p + log_likelihoods(rows, means, variance) / choice["divisor"]
            for _ in range(SWEEPS):
                z = (logits + graph_times(graph, z) / (2 * NEIGHBOURS)).softmax(1)
            totals, weights = sums + z.T @ rows, counts + z.sum(0)[:, None]
            means = F.normalize(totals, dim=1)
            variance = (squares - (2 * totals * means - weights * means.square()).sum(0)) / weights.sum()
            variance = variance.clamp(min=(self.options.least_variance * variance.mean()).clamp(min=1e-8))
        self.means.copy_(means)
        if not additions.scored:
            self.means *= self._believed(rows, z, counts[:, 0] > 0)[:, None]
        self.variance.copy_(variance)
        self.weight.fill_(additions.temperature / choice["divisor"])

    def _anchors(self, additions: Additions) -> tuple[Tensor, Tensor, Tensor]:
        """Of the labelled unit rows: each class's sum and count, and each dimension's sum of squares."""
        sums, squares = torch.zeros_like(self.means), torch.zeros_like(self.variance)
        counts = sums.new_zeros(len(sums), 1)
        for embedded, labels in [*additions.training(), *additions.labelled]:
            own = F.normalize(embedded["embedding"], dim=1)
            more, number = class_sums(own, labels, len(sums))
            sums, counts, squares = sums + more, counts + number, squares + own.square().sum(0)
        return sums, counts, squares

    def _believed(self, rows: Tensor, z: Tensor, labelled: Tensor) -> Tensor:
        """The classes with labelled rows, and those with pool rows that are closer to each other than to any such."""
        counts, own = z.sum(0), z.square().sum(0)
        cohesion = (
            (((z.T @ rows).square().sum(1) - own) / (counts.square() - own).clamp(min=1e-6))
            .clamp(min=0)
            .sqrt()
        )
        nearest = (rows @ self.means.T * labelled).amax(1) @ z / counts.clamp(min=1e-6)
        return labelled | ((counts >= LEAST_ROWS) & (nearest < (1 - LEAST_MARGIN) * cohesion))

    def forward(self, embedded: Outputs, scores: Tensor) -> Tensor:
        """The believed classes are ranked anew, with their best score as it was. The others keep theirs."""
        found = log_likelihoods(F.normalize(embedded["embedding"], dim=1), self.means, self.variance)
        refined, others = scores + self.weight * found, ~self.means.any(1)
        before, after = (each.masked_fill(others, -1e30).amax(1, keepdim=True) for each in (scores, refined))
        return torch.where(others, scores, refined + (before - after))
