"""`zoo predict`: a finished run's model, on new photos and features."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from zoo_core.data.dataset import vector_warnings
from zoo_core.data.inputs import RowName
from zoo_core.data.pool import InputReader
from zoo_core.inference.classes import with_classes
from zoo_core.interfaces.errors import ZooError, some
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.photos import Photo
from zoo_core.interfaces.progress import Progress
from zoo_core.model.familiarity import Familiarity, check_reject
from zoo_core.model.fitted import FittedModel
from zoo_core.model.served import Served
from zoo_core.registry.plugins import Registry
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.saved import ModelCard, familiarity_in, open_model

Given = Any  # an array of features; or a path, a PIL image, pixels or a photo's bytes, or a list of those
NewClasses = str | Path | Sequence[str | Path] | Mapping[str, ArrayLike | str | None]


@dataclass(frozen=True)
class Predictor:
    """A trained model. It takes features, photos in memory, or the paths of photos, folders and feature files.

    Several threads may ask it at once.
    """

    model: FittedModel
    card: ModelCard
    folder: RunFolder
    progress: Progress
    reader: InputReader
    unseen_share: float | None = None
    reject: float = 0.0
    familiarity: Familiarity | None = None  # loaded by `with_reject`

    @property
    def classes(self) -> list[str]:
        """The seen ones first. They order the columns of `scores`."""
        return self.card.class_names

    def predict(self, inputs: Given) -> list[Any]:
        """The name of each input's best class, or None for one that is rejected."""
        return [
            None if rejected else self.classes[each]
            for _, _, scores, rejections in self._scored(inputs)
            for each, rejected in zip(scores.argmax(1).tolist(), rejections, strict=True)
        ]

    def scores(self, inputs: Given) -> np.ndarray:
        """[inputs, classes], calibrated. Higher is better; the scale is the method's own."""
        empty = np.zeros((0, len(self.classes)), dtype=np.float32)
        return np.concatenate([empty, *(scores.cpu().numpy() for _, _, scores, _ in self._scored(inputs))])

    def predict_proba(self, inputs: Given) -> np.ndarray:
        """[inputs, classes], with rows that sum to 1."""
        return self.model.probabilities(torch.from_numpy(self.scores(inputs))).numpy()

    def with_unseen_share(self, share: float) -> "Predictor":
        """A predictor that expects this share of its inputs from classes without training rows."""
        return replace(self, model=self.model.expecting(share, self.card.calibration), unseen_share=share)

    def with_reject(self, share: float) -> "Predictor":
        """A predictor that rejects inputs which are less familiar than all but this share of known ones."""
        familiarity = self.familiarity or familiarity_in(self.folder, self.model.model.device)
        check_reject(share, familiarity)
        return replace(self, reject=share, familiarity=familiarity)

    def with_options(self, classes: NewClasses, unseen_share: float | None, reject: float) -> "Predictor":
        """With those of `zoo predict`'s flags that are given."""
        found = self.with_reject(reject) if reject else self
        found = found.with_classes(classes) if classes else found
        return found if unseen_share is None else found.with_unseen_share(unseen_share)

    def served(self, front: nn.Module | None = None) -> Served:
        return Served(self.model, self.familiarity, self.reject, front)

    def top(self, inputs: Given, k: int = 5) -> Iterator[dict[str, Any]]:
        """Each input's `k` best classes, as `zoo predict --json` prints them. They come as they are scored."""
        for names, _, scores, rejections in self._scored(inputs):
            yield from self._records(names, scores, rejections, k)

    def explain(self, inputs: Given, out: str | Path | None = None, k: int = 3) -> list[dict[str, Any]]:
        """`top`'s records, each with the `explanation` of its best class. The new folder `out` gets them as pictures."""
        return list(self.explained(inputs, out, k))

    def explained(self, inputs: Given, out: str | Path | None, k: int) -> Iterator[dict[str, Any]]:
        """The same, as they come."""
        from zoo_core.inference import explain
        from zoo_core.inference.reasons import Reasons

        def found() -> Iterator[tuple[Photo | None, dict[str, Any]]]:
            reasons = Reasons(self.model, self.card, self.folder, self.progress)
            for names, batch, scores, rejections in self._scored(inputs):
                records = self._records(names, scores, rejections, k)
                for name, record, why in zip(
                    names, records, reasons.of(batch, scores.argmax(1).tolist()), strict=True
                ):
                    yield None if isinstance(name, RowName) else name, record | {"explanation": why}

        if out is None:
            return (record for _, record in found())
        explain.check_free(folder := Path(out).expanduser())
        model = self.model.model
        extracts = model.takes == "maps" and "extraction" in self.card.origin
        return explain.written(
            found(), self.reader.extractor.view if extracts else model.first.parts.embedder.view, folder
        )

    def _records(
        self, names: Sequence[Photo], scores: Tensor, rejections: list[bool], k: int
    ) -> Iterator[dict[str, Any]]:
        best = scores.topk(min(k, len(self.classes)), dim=1)
        chances = (
            self.model.probabilities(scores).gather(1, best.indices).double().round(decimals=6).tolist()
            if self.model.temperature
            else [[None] * best.indices.shape[1]] * len(scores)
        )
        for name, rejected, *ranked in zip(
            names, rejections, best.indices.tolist(), best.values.tolist(), chances, strict=True
        ):
            top = [
                {"class": self.classes[each], "score": round(value, 6), "probability": chance}
                for each, value, chance in zip(*ranked, strict=True)
            ]
            yield {"input": str(name), "top": top, "rejected": rejected}

    def with_classes(self, classes: NewClasses) -> "Predictor":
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

    @torch.no_grad()
    def _scored(self, inputs: Given) -> Iterator[tuple[Sequence[Photo], Tensor, Tensor, list[bool]]]:
        """Batch after batch of names, inputs, scores, and whether each input is rejected."""
        served = self.served() if self.reject else None
        for source in self.reader.sources(inputs, "Nothing was predicted"):
            for names, rows in self.reader.chunks(source):
                done = 0
                for batch in self.model.model.batches(rows, self.progress):
                    scores = self.model.finite(self.model(batch))
                    rejections = served.rejected(batch).tolist() if served else [False] * len(scores)
                    yield names[done : (done := done + len(scores))], batch, scores, rejections


def _hardware(device: str, precision: str) -> Hardware:
    if precision != "int8":
        return Hardware.choose(device, precision)
    if device not in ("auto", "cpu"):
        raise ZooError(f"int8 is for a CPU. Choose another --precision for {device}.")
    return Hardware(torch.device("cpu"), precision)


def load(
    run: str | Path, device: str = "auto", progress: Progress | None = None, precision: str = "auto"
) -> Predictor:
    """Open a run's model. It needs neither the training data nor the cache. `precision` is a frozen backbone's."""
    folder, hardware, progress = RunFolder(run), _hardware(device, precision), progress or Progress()
    fitted, card = open_model(folder, hardware.device, Registry())
    reader = InputReader(
        card.origin,
        card.sizes.features,
        fitted.model.takes,
        folder.path,
        hardware.device.type,
        progress,
        hardware,
        card.sizes.positions,
    )
    return Predictor(fitted, card, folder, progress, reader)
