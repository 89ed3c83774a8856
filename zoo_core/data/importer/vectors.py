"""An import's class vectors: attributes, descriptions through a text model, and names through the backbone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo_core.data.dataset import Dataset
from zoo_core.data.importer.classes import Classes
from zoo_core.data.importer.prompts import Unreadable, checked_prompts, cleaned, embed_classes
from zoo_core.data.photos.names import DEFAULT, reads_text
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.hooks import TEXT
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.texts import TEXT_MODEL, embed_descriptions

if TYPE_CHECKING:
    from zoo_core.data.photos.hub import HubModel


@dataclass
class ClassVectors:
    """`sources` holds [classes, width] by the name that `--semantics` gives. The first is the default."""

    sources: dict[str, np.ndarray] = field(default_factory=dict)
    origin: dict[str, Any] = field(default_factory=dict)
    texts: list[list[str]] | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        table: Classes,
        text_model: str | None,
        tower: HubModel | None,
        prompts: Sequence[str],
        progress: Progress,
    ) -> ClassVectors:
        made = cls(texts=table.descriptions)
        if table.descriptions and (text_model or not tower):
            model = made.origin["text_model"] = text_model or TEXT_MODEL
            made.sources["sent"] = embed_descriptions(table.names, table.descriptions, model)
        if tower:
            made._add_names(table, tower, prompts, progress)
        if table.values.shape[1]:
            made.sources["att"], made.origin["attributes"] = table.values, table.attributes
        return made

    def _add_names(self, table: Classes, tower: HubModel, prompts: Sequence[str], progress: Progress) -> None:
        names = cleaned(table.names)
        try:
            self.sources[TEXT] = embed_classes(tower, names, table.descriptions, prompts, progress)
        except Unreadable as error:
            if not (self.sources or table.values.shape[1]):
                raise
            self.notes.append(f"The class names are not used. {error}")
            return
        self.origin["tower"] = {"prompts": list(prompts), "temperature": tower.temperature}
        described = table.descriptions or [[]] * len(names)
        self.texts = [own or [name] for name, own in zip(names, described, strict=True)]

    def fields(self, width: int) -> dict[str, Any]:
        """Those of a `Dataset` whose features are so wide."""
        default, *others = self.sources
        if TEXT in self.sources and (own := self.sources[TEXT].shape[1]) != width:
            raise ZooError(
                f"The features are {width} wide, and the backbone's embeddings {own}. Give the --backbone that made them."
            )
        return {
            "semantics": default,
            "class_vectors": self.sources[default],
            "other_vectors": {name: self.sources[name] for name in others},
            "class_texts": self.texts,
        }


def embedded_texts(
    labels: list[Any],
    texts: list[list[str]],
    width: int,
    backbone: str | None,
    prompt: str | Sequence[str],
    text_model: str | None,
    progress: Progress,
) -> dict[str, Any]:
    """The fields of a `Dataset` whose classes a program gave as texts. A label that is no text takes its first as a name."""
    extractor, names = None, list(map(str, labels))
    if backbone and not text_model and reads_text(backbone):
        from zoo_core.data.photos.extraction import Extractor

        extractor = Extractor.named(backbone)
        nameless = [
            bool(own) and not isinstance(label, str) for label, own in zip(labels, texts, strict=True)
        ]
        names = [own[0] if bare else name for name, own, bare in zip(names, texts, nameless, strict=True)]
        texts = [own[bare:] for own, bare in zip(texts, nameless, strict=True)]
    elif not all(texts):
        raise ZooError(
            f"Give each class a description, or the `backbone` that made X if it reads text, as {DEFAULT} does."
        )
    table = Classes(Path(), names, [], None, None, np.zeros((len(names), 0), np.float32), texts)
    made = ClassVectors.of(
        table, text_model, extractor.model if extractor else None, checked_prompts(prompt), progress
    )
    return made.fields(width) | {
        "origin": made.origin | {"backbone": backbone},
        "backbone": extractor and extractor.stored(),
    }


def with_telling_vectors(data: Dataset) -> Dataset:
    """Names that say nothing of the training rows, as part numbers do, yield to attributes."""
    if not data.names_are_embedded or data.shares_a_space:
        return data
    note = "The class names say little about the training rows, so "
    if "att" in data.other_vectors:
        return replace(
            data.with_semantics("att"), notes=[*data.notes, f"{note}the attributes are the default."]
        )
    return replace(
        data, notes=[*data.notes, f"{note}unseen classes will hardly be found. Descriptions would help."]
    )
