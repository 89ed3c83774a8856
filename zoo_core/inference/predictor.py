"""`zoo predict`: a finished run's model, on new photos and features."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from zoo_core.data.dataset import vector_warnings
from zoo_core.data.inputs import FeatureFile
from zoo_core.data.pool import InputReader
from zoo_core.inference.classes import with_classes
from zoo_core.interfaces.errors import some
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.progress import Progress
from zoo_core.model.fitted import FittedModel
from zoo_core.registry.plugins import Registry
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.saved import ModelCard, open_model

Given = ArrayLike | str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Predictor:
    """A trained model. It takes an array of features, or the paths of photos, folders and feature files."""

    model: FittedModel
    card: ModelCard
    folder: RunFolder
    progress: Progress
    unseen_share: float | None = None

    @property
    def classes(self) -> list[str]:
        """The seen ones first. They order the columns of `scores`."""
        return self.card.class_names

    def predict(self, inputs: Given) -> list[str]:
        """The name of each input's best class."""
        return [
            self.classes[each] for _, scores in self._scored(inputs) for each in scores.argmax(1).tolist()
        ]

    def scores(self, inputs: Given) -> np.ndarray:
        """[inputs, classes], calibrated. Higher is better; the scale is the method's own."""
        empty = np.zeros((0, len(self.classes)), dtype=np.float32)
        return np.concatenate([empty, *(scores.cpu().numpy() for _, scores in self._scored(inputs))])

    def predict_proba(self, inputs: Given) -> np.ndarray:
        """[inputs, classes], with rows that sum to 1."""
        return self.model.probabilities(torch.from_numpy(self.scores(inputs))).numpy()

    def with_unseen_share(self, share: float) -> "Predictor":
        """A predictor that expects this share of its inputs from classes without training rows."""
        return replace(self, model=self.model.expecting(share, self.card.calibration), unseen_share=share)

    def top(self, inputs: Given, k: int = 5) -> Iterator[dict[str, Any]]:
        """Each input's `k` best classes, as `zoo predict --json` prints them. They come as they are scored."""
        for names, scores in self._scored(inputs):
            best = scores.topk(min(k, len(self.classes)), dim=1)
            chances = (
                self.model.probabilities(scores).gather(1, best.indices).double().round(decimals=6).tolist()
                if self.model.temperature
                else [[None] * best.indices.shape[1]] * len(scores)
            )
            for name, *ranked in zip(
                names, best.indices.tolist(), best.values.tolist(), chances, strict=True
            ):
                top = [
                    {"class": self.classes[each], "score": round(value, 6), "probability": chance}
                    for each, value, chance in zip(*ranked, strict=True)
                ]
                yield {"input": name, "top": top}

    def with_classes(
        self, classes: str | Path | Sequence[str | Path] | Mapping[str, ArrayLike | str | None]
    ) -> "Predictor":
        """A predictor that also knows these classes: from files, or a mapping of names to vectors or descriptions.

        Where the backbone reads text, a name may map to None.
        """
        from zoo_core.data.importer.additions import new_classes

        known = self.model.class_vectors.cpu().numpy()
        names, vectors = new_classes(
            classes, self.classes, known, self.card.origin, self.folder.path, self.progress
        )
        if not names:
            return self
        self.progress.say(f"Added classes: {some(names, 10)}")
        for warning in vector_warnings(self.classes + names, np.concatenate([known, vectors])):
            self.progress.say(warning)
        card = self.card.model_copy(update={"class_names": self.classes + names})
        model = with_classes(self.model.model, card, self.folder, torch.from_numpy(vectors))
        wider = replace(self, model=model, card=card)
        return wider if self.unseen_share is None else wider.with_unseen_share(self.unseen_share)

    @cached_property
    def reader(self) -> InputReader:
        on_photos, device = self.model.model.takes_photos, self.model.offsets.device.type
        return InputReader(
            self.card.origin, self.card.sizes.features, on_photos, self.folder.path, device, self.progress
        )

    def _scored(self, inputs: Given) -> Iterator[tuple[Sequence[str], torch.Tensor]]:
        for source in self.reader.sources(inputs, "Nothing was predicted"):
            for names, rows in (
                source.chunks() if isinstance(source, FeatureFile) else [(source, self.reader.photos(source))]
            ):
                done = 0
                for scores in self.model.scores(rows, self.progress):
                    yield names[done : (done := done + len(scores))], scores


def load(run: str | Path, device: str = "auto", progress: Progress | None = None) -> Predictor:
    """Open a run's model. It needs neither the training data nor the cache."""
    folder = RunFolder(run)
    return Predictor(
        *open_model(folder, Hardware.choose(device).device, Registry()), folder, progress or Progress()
    )
