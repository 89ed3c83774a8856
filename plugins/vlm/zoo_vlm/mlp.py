"""GenZSL's final classifier."""

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.descent import Descent, Optimiser
from zoo_core.interfaces.fitting import full_batches, real_and_synthetic
from zoo_core.interfaces.options import Count, Width
from zoo_core.interfaces.part import Parts, Settings
from zoo_core.interfaces.roles import FinalClassifier


class MLPSoftmax(FinalClassifier):
    """Two hidden layers with leaky ReLU and dropout, fitted by cross-entropy on real and synthetic rows.

    Its input is centred and divided by one deviation, both of those rows.

    Shapes: embedding [batch, width], [classes, attributes] -> [batch, classes].
    Source: Chen et al., ICML 2025.
    """

    refits = takes_shots = True

    class Options(Settings):
        hidden: Width = 256
        dropout: float = Field(default=0.5, ge=0, lt=1)
        synthetic_per_class: Width = 100
        steps: Count = 1000
        batch: Width = 64
        rate: PositiveFloat = 1e-3

    options: Options

    centre: Tensor
    spread: Tensor

    def __init__(self, options: Options, parts: Parts) -> None:
        super().__init__(options, parts)
        self.network = self._network()
        self.register_buffer("centre", torch.zeros(parts.embedder.widths["embedding"]))
        self.register_buffer("spread", torch.ones(()))

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["generator", "embedder"]

    def _network(self) -> nn.Sequential:
        hidden, dropout = self.options.hidden, self.options.dropout
        return nn.Sequential(
            *(
                nn.Linear(self.parts.embedder.widths["embedding"], hidden),
                nn.LeakyReLU(),
                nn.Dropout(dropout),
            ),
            *(nn.Linear(hidden, hidden), nn.LeakyReLU(), nn.Dropout(dropout)),
            nn.Linear(hidden, self.parts.sizes.classes),
        )

    @torch.enable_grad()
    def fit(self, data: TrainingData) -> None:
        options = self.options
        rows, labels = real_and_synthetic(self.parts, data, options.synthetic_per_class)
        self.centre.copy_(rows.mean(0))
        self.spread.copy_(rows.sub_(self.centre).std().clamp(min=1e-12))
        network = self._network().to(rows.device)
        optimiser = Descent(network.parameters(), Optimiser(rate=options.rate, betas=(0.5, 0.999)))
        for index in full_batches(len(rows), options.batch, options.steps, rows.device):
            optimiser.minimise(F.cross_entropy(network(rows[index] / self.spread), labels[index]))
        self.network.load_state_dict(network.state_dict())

    def forward(self, embedded: Outputs, class_vectors: Tensor) -> Tensor:
        return self.network((embedded["embedding"] - self.centre) / self.spread)
