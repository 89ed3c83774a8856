"""ZeroDiff's two denoisers: R makes a representation r, and G makes features x that go with it."""

from typing import Annotated, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import Batch, TrainingData
from zoo_core.interfaces.layers import normal_linear, wide
from zoo_core.interfaces.options import Carried, Settings, Warm, Width
from zoo_core.interfaces.part import Parts
from zoo_core.interfaces.roles import Generator
from zoo_core.interfaces.starts import GaussianStart, paired
from zoo_zerodiff.conditions import Conditions
from zoo_zerodiff.diffusion import BETAS, Diffusion, Half


class Denoiser(nn.Module):
    """U lrelu(W [z; noisy] + conditions) + c."""

    def __init__(self, noise: int, width: int, hidden: int, conditions: Conditions) -> None:
        super().__init__()
        self.first, self.conditions = normal_linear(noise + width, hidden, bias=False), conditions
        self.out = normal_linear(hidden, width)

    def forward(self, noise: Tensor, noisy: Tensor, *told: Tensor | None) -> Tensor:
        return self.out(
            F.leaky_relu_(self.first(torch.cat([noise, noisy], 1)).add_(self.conditions(*told)), 0.2)
        )


class DiffusionGenerator(Generator, capturable=True):
    """r = R(z, a, r_(t+1), t) and x = G(z', a, r, x_(t+1), t). It samples in one step: at t = 3, from pure noise.

    With `warm`, a fixed `GaussianStart` is added, both networks end at 0, and z' is z.

    Shapes: [classes, attributes], labels [batch] -> [batch, features].
    Source: Ye et al., ICLR 2025.
    """

    class Options(Settings):
        hidden: Width = 4096
        end: Annotated[Literal["sigmoid", "linear"], Carried(when_added="linear")] = Field(
            default="linear", description="sigmoid, as published, needs features in [0, 1]"
        )
        fakes: Literal["denoised", "sampled"] = Field(
            default="sampled",
            description="what a critic is shown; as published, real rows that G has denoised",
        )
        warm: Annotated[NonNegativeFloat, Warm(), Carried()] = Field(
            default=0.0, description="start from a closed form with this ridge"
        )

        @model_validator(mode="after")
        def _can_add(self) -> Self:
            if self.warm and self.end != "linear":
                raise ValueError("a warm start needs a linear end; set warm=0 or end=linear")
            return self

    options: Options

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        sizes, self.diffusion = parts.sizes, Diffusion(parts.sizes)
        widths, hidden = self.diffusion.widths, options.hidden
        self.noise = sizes.features if options.warm else sizes.attributes
        told = Conditions(("class", "step"), sizes.attributes, 0, hidden)
        self.r = Denoiser(self.noise, widths["r"], hidden, told)
        told = Conditions(("class", "step", "representation"), sizes.attributes, widths["r"], hidden)
        self.x = Denoiser(self.noise, widths["x"], hidden, told)
        self.start = GaussianStart(self.noise, sizes.attributes, sizes.features) if options.warm else None
        for network in (self.r, self.x) if options.warm else ():
            nn.init.zeros_(network.out.weight)

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["features"]

    @classmethod
    def offers(cls, options: Options) -> list[str]:
        return ["diffusion", "reconstruction", *(["sigmoid end"] if options.end == "sigmoid" else [])]

    def warm_start(self, data: TrainingData) -> None:
        if self.start:
            self.start.fit(data, self.options.warm)

    def _denoised(
        self,
        half: Half,
        noise: Tensor,
        noisy: Tensor,
        class_vectors: Tensor,
        labels: Tensor,
        step: Tensor,
        r: Tensor | None = None,
    ) -> Tensor:
        made = wide(getattr(self, half)(noise, noisy, class_vectors, labels, step, r))
        if self.start:
            return made + self.diffusion.half_of(self.start(noise, class_vectors, labels), half)
        return made.sigmoid() if self.options.end == "sigmoid" else made

    def _draw(self, labels: Tensor, width: int = 0) -> Tensor:
        return torch.randn(len(labels), width or self.noise, device=labels.device)

    def _sample(self, noise: Tensor, class_vectors: Tensor, labels: Tensor) -> Tensor:
        told, widths = (class_vectors, labels, torch.full_like(labels, len(BETAS) - 1)), self.diffusion.widths
        r = self._denoised("r", noise, self._draw(labels, widths["r"]), *told)
        x = self._denoised(
            "x", noise if self.start else self._draw(labels), self._draw(labels, widths["x"]), *told, r
        )
        return self.diffusion.joined(x, r)

    def forward(self, class_vectors: Tensor, labels: Tensor) -> Tensor:
        return self._sample(self._draw(labels), class_vectors, labels)

    def synthesise(self, class_vectors: Tensor, labels: Tensor) -> Tensor:
        noise = self._draw(labels)
        return self._sample(paired(noise) if self.start else noise, class_vectors, labels)

    def represent(self, batch: Batch) -> Tensor:
        """R's clean r for each real row's noisy one."""
        real = self.diffusion.noised(batch, "r")
        return self._denoised(
            "r", self._draw(batch.labels), real.next, batch.class_vectors, batch.labels, real.step
        )

    def posterior(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The mean and log variance of the encoder's z."""
        given = batch.features("real"), batch.class_vectors, batch.labels
        return batch.shared("posterior", lambda: self.parts["encoder"](*given))

    def reconstruct(self, batch: Batch) -> Tensor:
        """G's clean x for each real row's noisy one, beside its real r. z is the encoder's, if there is one."""

        def compute() -> Tensor:
            real, r = self.diffusion.noised(batch, "x"), self.diffusion.half_of(batch.features("real"), "r")
            code = self._draw(batch.labels)
            if "encoder" in self.parts:
                mean, log_variance = self.posterior(batch)
                code = mean + (log_variance / 2).exp() * code
            x = self._denoised("x", code, real.next, batch.class_vectors, batch.labels, real.step, r)
            return self.diffusion.joined(x, r)

        return batch.shared("reconstruction", compute)

    def imitate(self, batch: Batch) -> Tensor:
        return self.reconstruct(batch) if self.options.fakes == "denoised" else super().imitate(batch)
