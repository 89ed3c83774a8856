"""What a checkpoint holds of a pass, as named tensors."""

import hashlib
from typing import Any

import torch
from torch import Tensor

from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.stage import Stage
from zoo_core.model.network import Model
from zoo_core.system.tensors import flattened, prefixed, under, unflattened
from zoo_core.training.selector import Selector


def _digest(weight: Tensor) -> bytes:
    return hashlib.sha256(
        weight.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data
    ).digest()


class PassState:
    """Pretrained weights that are still as they were loaded, as a frozen backbone's are, stay out.

    A resumed run loads them again, and their hashes vouch that they are the same.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._loaded: dict[str, bytes] = {}

    def note_pretrained(self) -> None:
        """Call it once the parts have taken on their pretrained weights."""
        self._loaded = {key: _digest(weight) for key, weight in self._model.pretrained_weights().items()}

    def tensors(self, stage: Stage, selector: Selector) -> dict[str, Tensor]:
        found: dict[str, Tensor] = {}
        for name, holder in self._holders(stage, selector).items():
            found |= prefixed(name, flattened(holder.state_dict()))
        for name in (name for name in found.copy() if name.startswith(("model/", "kept/weights/"))):
            key = name.rpartition("/")[2]
            if key in self._loaded and _digest(found[name]) == self._loaded[key]:
                del found[name]
                found[f"pretrained/{name}"] = torch.tensor(list(self._loaded[key]), dtype=torch.uint8)
        return found

    def completed(self, saved: dict[str, Tensor]) -> dict[str, Tensor]:
        """A checkpoint's tensors, with those that it left out."""
        weights, left_out = self._model.pretrained_weights(), under("pretrained", saved)
        keys = {name: name.rpartition("/")[2] for name in left_out}
        if any(self._loaded.get(keys[name]) != bytes(digest.tolist()) for name, digest in left_out.items()):
            raise ZooError(
                "The pretrained weights are not those that this run began with, and its checkpoints do not hold them. "
                "Put the earlier ones back, or start a new run."
            )
        return saved | {name: weights[key].detach().clone() for name, key in keys.items()}

    def restore(self, saved: dict[str, Tensor], stage: Stage, selector: Selector) -> None:
        for name, holder in self._holders(stage, selector).items():
            if (state := under(name, saved)) or not name.startswith("own."):
                holder.load_state_dict(unflattened(state))

    def _holders(self, stage: Stage, selector: Selector) -> dict[str, Any]:
        """With any of torch's optimisers and schedulers that the stage or a part keeps in an attribute."""
        holders = {"model": self._model, "stage": stage, "kept": selector}
        holders |= {f"optimiser.{name}": each for name, each in stage.optimisers.items()}
        for slot, part in {"": stage, **self._model.owned}.items():
            for name, value in vars(part).items():
                if isinstance(value, torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler):
                    holders[f"own.{slot}.{name}"] = value
        return holders
