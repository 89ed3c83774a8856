"""A word vector for each attribute."""

import re
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from zoo_core.interfaces.batch import TrainingData
from zoo_core.interfaces.options import Settings, Width
from zoo_core.interfaces.texts import TEXT_MODEL, embed_phrases


class WordOptions(Settings):
    words: Width = Field(default=300, description="the width of an attribute's word vector")
    text_model: str = Field(
        default=TEXT_MODEL, description="embeds the attributes' names; 'none' learns them"
    )

    def small(self, repeats: int) -> dict[str, Any]:
        return super().small(repeats) | {"text_model": "none"}


def phrase(name: str) -> str:
    """`has_bill_shape::hooked_(seabird)` -> "bill shape hooked"."""
    return " ".join(re.sub(r"^has[\W_]|\(.*?\)|[\W_]", " ", name.lower()).split()) or name


class Words(nn.Module):
    """v_i, at unit length: its name's embedding on the leading axes of all names', or else random."""

    def __init__(self, options: WordOptions, attributes: int) -> None:
        super().__init__()
        self.model = options.text_model
        self.vectors = nn.Parameter(F.normalize(torch.randn(attributes, options.words), dim=1))

    def start(self, data: TrainingData) -> bool:
        """Whether there were names to start from."""
        names = data.classes.attribute_names
        if self.model.lower() == "none" or not names or len(names) != len(self.vectors):
            return False
        found = torch.from_numpy(embed_phrases(list(map(phrase, names)), self.model))
        left, values, _ = torch.linalg.svd(found, full_matrices=False)
        kept = (left * values)[:, : self.vectors.shape[1]]
        turn = nn.init.orthogonal_(
            torch.empty(kept.shape[1], self.vectors.shape[1])
        )  # which fills every entry
        self.vectors.copy_(F.normalize(kept @ turn, dim=1))
        return True

    def forward(self, unit: bool = False) -> Tensor:
        return F.normalize(self.vectors, dim=1) if unit else self.vectors
