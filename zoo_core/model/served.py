"""All that a model answers for a batch, as one module. `zoo export` writes it, and `--reject` asks it."""

from torch import Tensor, nn

from zoo_core.model.familiarity import Familiarity
from zoo_core.model.fitted import FittedModel


class Served(nn.Module):
    """`front` turns photos into the model's features. `reject` is the share of known inputs that may be rejected.

    Shapes: what the model or `front` takes -> scores and any probabilities [batch, classes], and rejected [batch].
    """

    def __init__(
        self,
        fitted: FittedModel,
        familiarity: Familiarity | None = None,
        reject: float = 0.0,
        front: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.fitted, self.front, self.familiarity = (
            fitted,
            front or nn.Identity(),
            familiarity if reject else None,
        )
        if self.familiarity:
            self.thresholds = self.familiarity.thresholds(reject, fitted.seen < len(fitted.offsets))
        self.eval()

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        rows = self.front(inputs)
        found = {"scores": self.fitted(rows)}
        if self.fitted.temperature:
            found["probabilities"] = self.fitted.probabilities(found["scores"])
        return found | ({"rejected": self.rejected(rows)} if self.familiarity else {})

    def rejected(self, batch: Tensor) -> Tensor:
        assert self.familiarity is not None
        return self.familiarity(
            self.fitted.model.plain_rows(batch), self.fitted.class_vectors, self.thresholds
        )
