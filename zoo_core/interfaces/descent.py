"""Adam and SGD, on torch's fused kernels.

`torch.optim`'s classes import the compiler, which takes over a second, and their bookkeeping costs a small
model as much as the update does. Its functions do neither.
"""

from collections.abc import Iterable
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from zoo_core.interfaces.part import Settings

Beta = Annotated[float, Field(ge=0, lt=1)]
MOMENTS = {"sgd": ("first",), "adam": ("first", "second"), "amsgrad": ("first", "second", "largest")}


class Optimiser(Settings):
    kind: Literal["adam", "amsgrad", "sgd"] = "adam"
    rate: PositiveFloat = 1e-3
    betas: tuple[Beta, Beta] = Field(default=(0.9, 0.999), description="SGD's momentum is the first")
    weight_decay: NonNegativeFloat = Field(default=0.0, description="L2, added to the gradient")


class Descent:
    """Updates those of its weights that have a gradient. `rate` may be changed between steps."""

    def __init__(self, weights: Iterable[Tensor], settings: Optimiser) -> None:
        self.weights, self.settings, self.rate = list(weights), settings, settings.rate
        self.state = {
            name: [torch.zeros_like(each) for each in self.weights] for name in MOMENTS[settings.kind]
        }
        self.state["steps"] = [torch.zeros((), device=each.device) for each in self.weights]

    @torch.no_grad()
    def step(self) -> None:
        due = [
            (place, weight, weight.grad)
            for place, weight in enumerate(self.weights)
            if weight.grad is not None
        ]
        if not due:
            return
        weights, grads = [weight for _, weight, _ in due], [grad for *_, grad in due]
        state = {name: [values[place] for place, *_ in due] for name, values in self.state.items()}
        (first, second), decay = self.settings.betas, self.settings.weight_decay
        if self.settings.kind == "sgd":
            moments: list[Tensor | None] = [each if first else None for each in state["first"]]
            sgd(
                weights,
                grads,
                moments,
                foreach=True,
                weight_decay=decay,
                momentum=first,
                lr=self.rate,
                dampening=0,
                nesterov=False,
                maximize=False,
            )
            return
        adam(
            *(weights, grads, state["first"], state["second"], state.get("largest", []), state["steps"]),
            fused=True,
            amsgrad="largest" in state,
            beta1=first,
            beta2=second,
            lr=self.rate,
            weight_decay=decay,
            eps=1e-8,
            maximize=False,
        )

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None

    def minimise(self, loss: Tensor) -> None:
        """One whole update."""
        loss.backward()
        self.step()
        self.zero_grad()

    def state_dict(self) -> dict[str, Tensor]:
        """The moments, and any gradient that is being summed over several steps."""
        grads = {
            f"grad.{place}": each.grad for place, each in enumerate(self.weights) if each.grad is not None
        }
        return grads | {
            f"{name}.{place}": each
            for name, values in self.state.items()
            for place, each in enumerate(values)
        }

    def load_state_dict(self, saved: dict[str, Tensor]) -> None:
        for key, value in saved.items():
            name, _, place = key.partition(".")
            if name == "grad":
                weight = self.weights[int(place)]
                weight.grad = torch.empty_like(weight).copy_(value)
            else:
                self.state[name][int(place)].copy_(value)
