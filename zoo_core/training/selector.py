"""What the trainer shows each epoch to."""

from torch import Tensor

from zoo_core.interfaces.data import TrainingData
from zoo_core.model.network import Model


class Selector:
    """Chooses among the epochs of the last stage. This one looks at none, which leaves the model at the last.

    Checkpoints hold its state. Parts never get it, so it may hold the labels that they must not see.
    """

    def observe(self, model: Model, data: TrainingData, epoch: int) -> list[dict[str, object]]:
        """Look at the model after an epoch, from 1, and return any records for the log."""
        return []

    def state_dict(self) -> dict[str, Tensor]:
        return {}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        pass
