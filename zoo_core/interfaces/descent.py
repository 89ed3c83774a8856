"""Optimisers: any of `torch.optim`'s, with clipping and a schedule.

`torch.optim`'s classes import the compiler, which takes over a second, and their bookkeeping costs a small
model as much as the update does. So Adam and SGD go through its functions, which do neither.
"""

from collections.abc import Iterable
from inspect import signature
from math import cos, pi
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from zoo_core.interfaces.errors import suggest
from zoo_core.interfaces.options import Settings

Beta = Annotated[float, Field(ge=0, lt=1)]
MOMENTS = {"sgd": ("first",), "adam": ("first", "second"), "amsgrad": ("first", "second", "largest")}
KINDS = {
    name.lower(): each
    for name, each in vars(torch.optim).items()
    if isinstance(each, type) and torch.optim.Optimizer in each.__mro__[1:]
} | {"amsgrad": torch.optim.Adam}


class Schedule(Settings):
    """The share of an optimiser's rate that each epoch of a stage has."""

    kind: Literal["constant", "cosine", "steps"] = "constant"
    warm_up: NonNegativeInt = Field(default=0, description="epochs over which the rate first rises")
    end: float = Field(default=0.0, ge=0, le=1, description="cosine: the share that it falls to")
    at: list[PositiveInt] = Field(default=[], description="steps: after these epochs")
    factor: PositiveFloat = Field(default=0.1, description="steps: the rate is multiplied by this")

    @model_validator(mode="after")
    def _has_steps(self) -> Self:
        if bool(self.at) != (self.kind == "steps"):
            raise ValueError('give `kind = "steps"` and `at = [EPOCH, ...]` together')
        return self

    def share(self, epoch: int, epochs: int) -> float:
        """`epoch` counts from 0."""
        if epoch < self.warm_up:
            return (epoch + 1) / (self.warm_up + 1)
        if self.kind == "cosine":
            return (
                self.end
                + (1 - self.end) * (1 + cos(pi * (epoch - self.warm_up) / max(epochs - self.warm_up, 1))) / 2
            )
        return self.factor ** sum(epoch >= each for each in self.at)


class Optimiser(Settings):
    kind: Annotated[str, BeforeValidator(lambda name: str(name).lower())] = Field(
        default="adam", description="a class of torch.optim, or amsgrad"
    )
    rate: PositiveFloat = 1e-3
    betas: tuple[Beta, Beta] = Field(default=(0.9, 0.999), description="SGD's momentum is the first")
    weight_decay: NonNegativeFloat = Field(
        default=0.0, description="L2, added to the gradient; AdamW's is decoupled"
    )
    options: dict[str, Any] | None = Field(default=None, description="further arguments of the class")
    clip: PositiveFloat | None = Field(default=None, description="the largest norm of a part's gradient")
    schedule: Annotated[
        Schedule | None, BeforeValidator(lambda given: {"kind": given} if isinstance(given, str) else given)
    ] = None

    @property
    def fused(self) -> bool:
        """Whether it goes through torch's functions, and not a class."""
        return self.kind in MOMENTS and not self.options

    @model_validator(mode="after")
    def _builds(self) -> Self:
        if self.kind not in KINDS:
            raise ValueError(f"torch.optim has no '{self.kind}'. {suggest(self.kind, KINDS).rstrip('.')}")
        if not self.fused:
            try:
                self.build([torch.zeros(1, 1, requires_grad=True)])
            except (TypeError, RuntimeError) as error:
                raise ValueError(f"{self.kind} does not take these settings ({error})") from error
        return self

    def build(self, weights: list[Tensor]) -> list[torch.optim.Optimizer]:
        """One of torch's optimisers. Muon takes matrices alone, so beside it AdamW takes the other weights."""
        kind = KINDS[self.kind]
        takes = signature(kind).parameters
        given: dict[str, Any] = {"lr": self.rate}
        given |= {"betas": self.betas} if "betas" in takes else {}
        given |= {"weight_decay": self.weight_decay} if self.weight_decay or "weight_decay" in takes else {}
        given |= {"momentum": self.betas[0]} if self.kind == "sgd" else {}
        given |= {"amsgrad": True} if self.kind == "amsgrad" else {}
        given |= self.options or {}
        # A step's losses are computed once.
        if self.kind == "lbfgs" and (given.setdefault("max_iter", 1) != 1 or given.get("line_search_fn")):
            raise ValueError("lbfgs makes one iteration a step, with no line search")
        others = [each for each in weights if self.kind == "muon" and each.ndim != 2]
        own = [each for each in weights if self.kind != "muon" or each.ndim == 2]
        found = [kind(own, **given)] if own else []
        return found + (
            [torch.optim.AdamW(others, self.rate, self.betas, weight_decay=self.weight_decay)]
            if others
            else []
        )


class Descent:
    """Updates those of its weights that have a gradient. `rate` may be changed between steps."""

    def __init__(self, weights: Iterable[Tensor], settings: Optimiser) -> None:
        self.weights, self.settings, self.rate = list(weights), settings, settings.rate
        self.state: dict[str, list[Tensor]] = {}
        self._torch = [] if settings.fused else settings.build(self.weights)
        if settings.fused:
            self.state = {
                name: [torch.zeros_like(each) for each in self.weights] for name in MOMENTS[settings.kind]
            }
            self.state["steps"] = [torch.zeros((), device=each.device) for each in self.weights]

    def begin_epoch(self, epoch: int, epochs: int) -> None:
        """Take the rate that the schedule gives this epoch, from 0, of so many."""
        schedule = self.settings.schedule
        self.rate = self.settings.rate * (schedule.share(epoch, epochs) if schedule else 1)

    @torch.no_grad()
    def step(self) -> None:
        due = [place for place, weight in enumerate(self.weights) if weight.grad is not None]
        if not due:
            return
        if self.settings.clip:
            torch.nn.utils.clip_grad_norm_(self.weights, self.settings.clip)
        if self.settings.fused:
            self._fused_step(due)
        for optimiser in self._torch:
            optimiser.param_groups[0]["lr"] = self.rate
            self._torch_step(optimiser)

    def _torch_step(self, optimiser: torch.optim.Optimizer) -> None:
        if self.settings.kind != "sparseadam":
            optimiser.step(
                lambda: 0.0
            )  # LBFGS asks for the loss, and with no line search needs its gradient alone
            return
        dense = [each.grad for each in self.weights]
        for weight, grad in zip(self.weights, dense, strict=True):
            weight.grad = None if grad is None else grad.to_sparse()
        optimiser.step()
        for weight, grad in zip(self.weights, dense, strict=True):
            weight.grad = grad

    def _fused_step(self, due: list[int]) -> None:
        weights = [self.weights[place] for place in due]
        grads = [each.grad for each in weights if each.grad is not None]
        state = {name: [values[place] for place in due] for name, values in self.state.items()}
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

    def state_dict(self) -> dict[str, Any]:
        """The moments, and any gradient that is being summed over several steps."""
        found: dict[str, Any] = {
            f"torch.{place}": each.state_dict() for place, each in enumerate(self._torch)
        }
        for name, values in (self.state | {"grad": [each.grad for each in self.weights]}).items():
            found |= {f"{name}.{place}": each for place, each in enumerate(values) if each is not None}
        return found

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for key, value in saved.items():
            name, _, place = key.partition(".")
            if name == "grad":
                weight = self.weights[int(place)]
                weight.grad = torch.empty_like(weight).copy_(value)
            elif name == "torch":
                self._torch[int(place)].load_state_dict(value)
            else:
                self.state[name][int(place)].copy_(value)
