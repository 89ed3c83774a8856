"""The semantic contrastive module: the attribute encoder g, masking, and the losses around them."""

from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import Batch, TrainingData
from zoo_core.interfaces.fitting import embeddings_of
from zoo_core.interfaces.layers import per_row, wide
from zoo_core.interfaces.options import Carried, Warm, Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import Comparator, Loss
from zoo_core.interfaces.starts import class_means, regression, start_as

NEAR = 0.9  # the cosine to a seen class's vector above which that class's own unit answers


def layer(inputs: int, outputs: int, slope: float = 0.01) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LeakyReLU(slope))


def masked(vectors: Tensor, chance: float, share: float) -> Tensor:
    """A copy in which each row, with this chance, has this share of its entries (at least one) set to 0."""
    count = max(1, int(share * vectors.shape[1]))
    places = torch.rand_like(vectors).topk(count, dim=1, sorted=False).indices
    chosen = torch.rand(len(vectors), 1, device=vectors.device) < chance
    return torch.where(chosen, vectors.scatter(1, places, 0), vectors)


class AttributeCosine(Comparator, capturable=True):
    """cos(v, g(a)), where g is two layers with leaky ReLUs.

    With `warm`, v is centred on its running mean, and g ends linearly to match. What all embeddings share would
    otherwise make up most of a cosine.

    Shapes: [batch, embedding], [classes, attributes] -> [batch, classes].
    Source: Wang et al., AAAI 2021.
    """

    class Options(Settings):
        hidden: Width = 1024
        slope: float = Field(
            default=0.01, ge=0, le=1, description="of its leaky ReLUs; nearer 1 is nearer linear"
        )
        mask_chance: float = Field(default=0.2, ge=0, le=1, description="that a row's class vector is masked")
        mask_share: float = Field(default=0.02, gt=0, le=1, description="of its entries")
        warm: Annotated[NonNegativeFloat, Warm()] = Field(
            default=0.0, description="start g as the regression of the class means, with this ridge"
        )

    options: Options

    centre: Tensor | None

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        width = parts.embedder.widths["embedding"]
        self.register_buffer("centre", torch.zeros(width) if options.warm else None)
        self.encode = nn.Sequential(
            layer(parts.sizes.attributes, options.hidden, options.slope),
            layer(options.hidden, width, 1 if options.warm else options.slope),
        )

    def warm_start(self, data: TrainingData) -> None:
        """g starts as the linear regression of the class means, and a unit for each class regresses what that leaves."""
        if not self.options.warm:
            return
        rows, vectors = embeddings_of(self.parts, data), data.class_vectors[: data.seen]
        self.centre = rows.mean(0)
        means = class_means(self.unit(rows), data.labels, data.seen)
        means *= vectors.norm() / means.norm().clamp(min=1e-12)
        first, last = (each for each in self.encode.modules() if isinstance(each, nn.Linear))
        own = min(data.seen, (self.options.hidden + 2) // 3)
        start_as(self.encode, *regression(vectors, means, self.options.warm), self.options.slope, own)
        length = vectors[:own].norm(dim=1)
        first.weight[-own:], first.bias[-own:] = F.normalize(vectors[:own], dim=1), -NEAR * length
        weight, bias = regression(self.encode[0](vectors)[:, -own:], means - self.encode(vectors), 1.0)
        last.weight[:, -own:] = weight
        last.bias.add_(bias)

    def after_update(self, batch: Batch) -> None:
        if self.centre is not None:
            self.centre.lerp_(wide(batch.embedded("real")["embedding"]).mean(0), 0.05)

    def unit(self, embeddings: Tensor) -> Tensor:
        return F.normalize(wide(embeddings) if self.centre is None else embeddings - self.centre, dim=1)

    def forward(self, embeddings: Tensor, class_vectors: Tensor) -> Tensor:
        return self.unit(embeddings) @ F.normalize(wide(self.encode(class_vectors)), dim=1).T

    def encode_masked(self, batch: Batch) -> Tensor:
        """g(a~) for each row. A step's losses all see the same masks."""

        def compute() -> Tensor:
            if not self.options.mask_chance:
                return per_row(self.encode(batch.class_vectors), batch.labels)
            vectors = batch.class_vectors[batch.labels]
            return self.encode(masked(vectors, self.options.mask_chance, self.options.mask_share))

        return batch.shared(("masked", id(self)), compute)


def triplet_loss(positive: Tensor, scores: Tensor, labels: Tensor, margin: float = 0) -> Tensor:
    """mean(1 - s+ + max(0, margin + s- - s+)), where s- is the best score of any other class."""
    hardest = scores.scatter(1, labels[:, None], -torch.inf).amax(1)
    return (pull(positive) + (margin + hardest - positive).relu()).mean()


def pull(positive: Tensor) -> Tensor:
    """1 - s+. A cosine never passes 1; another comparator's score would otherwise grow without end."""
    return (1 - positive).relu()


class Alignment(Loss, capturable=True):
    """mean(1 - s+), where s+ is the true class's score, with no masking: the warm-up phase's L_ali.

    Shapes: scores [batch, seen], labels [batch] -> a scalar.
    Source: Wang et al., AAAI 2021.
    """

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["embedder", "comparator"]

    def forward(self, batch: Batch) -> Tensor:
        return pull(batch.scores("real").gather(1, batch.labels[:, None])).mean()


class HardestTriplet(Loss, capturable=True):
    """mean(1 - s+ + max(0, margin + s- - s+)): the main phase's L_ali.

    s- is the best score of another class. s+ is to the masked class vector, where the comparator masks.

    Shapes: scores [batch, seen], labels [batch] -> a scalar.
    Source: Wang et al., AAAI 2021.
    """

    class Options(Settings):
        margin: float = Field(default=0.0, ge=0, le=2)
        negatives: Literal["seen", "all"] = Field(
            default="seen", description="all: the unseen classes' vectors too"
        )

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["embedder", "comparator", *(["unseen vectors"] if options.negatives == "all" else [])]

    def forward(self, batch: Batch) -> Tensor:
        comparator, visual, scores = (
            self.parts.comparator,
            batch.embedded("real")["embedding"],
            batch.scores("real"),
        )
        if isinstance(comparator, AttributeCosine):
            positive = F.cosine_similarity(comparator.unit(visual), wide(comparator.encode_masked(batch)))
        else:
            positive = scores.gather(1, batch.labels[:, None])[:, 0]
        if self.options.negatives == "all":
            scores = torch.cat(
                [scores, self.parts.compare(batch.embedded("real"), batch.unseen_vectors).float()], 1
            )
        return triplet_loss(positive, scores, batch.labels, self.options.margin)


class MaskedAttributes(Loss, capturable=True):
    """L_rec: the squared error of r([p_v(v); p_s(g(a~))]) against the whole clean vector, by entry.

    g and the masks are the comparator's where it has them, and otherwise this loss's own.

    Shapes: embedding [batch, width], [batch, attributes] -> a scalar.
    Source: Wang et al., AAAI 2021.
    """

    class Options(Settings):
        hidden: Width = 1024
        end: Annotated[Literal["relu", "linear"], Carried()] = Field(
            default="linear", description="relu, as published, suits no signed vector"
        )
        own_encoder: AttributeCosine.Options = AttributeCosine.Options()

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        borrows = "comparator" in parts and isinstance(parts.comparator, AttributeCosine)
        self.own = None if borrows else AttributeCosine(options.own_encoder, parts)
        width, hidden = parts.embedder.widths["embedding"], options.hidden
        self.visual, self.semantic = layer(width, hidden), layer(width, hidden)
        end = nn.ReLU() if options.end == "relu" else nn.Identity()
        self.decode = nn.Sequential(layer(2 * hidden, hidden), nn.Linear(hidden, parts.sizes.attributes), end)

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["embedder"]

    def forward(self, batch: Batch) -> Tensor:
        encoder: Any = self.own or self.parts.comparator
        halves = [
            self.visual(batch.embedded("real")["embedding"]),
            self.semantic(encoder.encode_masked(batch)),
        ]
        return F.mse_loss(wide(self.decode(torch.cat(halves, 1))), batch.class_vectors[batch.labels])


class Auxiliary(Loss, capturable=True):
    """L_aux = -mean log softmax(W v + b)_y, over the seen classes.

    Shapes: embedding [batch, width], labels [batch] -> a scalar.
    Source: the code of Wang et al., AAAI 2021.
    """

    def __init__(self, options: Settings, parts: Parts) -> None:
        super().__init__(options, parts)
        self.logits = nn.Linear(parts.embedder.widths["embedding"], parts.sizes.seen)

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["embedder"]

    def forward(self, batch: Batch) -> Tensor:
        return F.cross_entropy(wide(self.logits(batch.embedded("real")["embedding"])), batch.labels)
