"""A recipe's parts, built for one data set, and the way from raw inputs to scores."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from zoo_core.data.splits import Inputs, Task
from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.errors import ZooError, refuse
from zoo_core.interfaces.memory import keep_freed_memory
from zoo_core.interfaces.part import Part, Parts, Sizes
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.roles import Choice, FinalClassifier, Scaler
from zoo_core.interfaces.tensors import save_tensors
from zoo_core.recipes.check import Wiring
from zoo_core.recipes.recipe import Recipe, part_and_options
from zoo_core.registry.plugins import Registry
from zoo_core.training.seeds import derive, seeded
from zoo_core.training.units import CommonUnits

CPU = torch.device("cpu")
SCALED = {"feature_scaler": "features", "class_scaler": "attributes"}
ROWS_AT_ONCE = 1024


class Model(nn.Module):
    """Owns every part once, and the model in front of it if there is one. `given` are the raw data's sizes."""

    class_vectors: Tensor
    parts: Parts

    def __init__(
        self, recipe: Recipe, given: Sizes, registry: Registry, seed: int, losses: bool = True
    ) -> None:
        super().__init__()
        keep_freed_memory()
        self.recipe, self.given, self.registry, self.seed = recipe, given, registry, seed
        self.register_buffer("class_vectors", torch.zeros(given.classes, given.attributes))
        self.units = CommonUnits()
        self.upstream = recipe.features and Model(recipe.features, given, registry, seed, losses=False)
        self.sizes = (
            replace(
                given,
                features=sum(self.upstream.parts.embedder.widths[name] for name in self.upstream.passed_on()),
            )
            if self.upstream
            else given
        )
        left_out = ("stage",) if losses else ("stage", "loss")
        self._tables = {slot: (role, table) for slot, role, table in recipe.slots() if role not in left_out}
        self._built: dict[str, Part] = {}
        self.parts = Parts(self.sizes, {slot: self._describe(slot) for slot in self._tables}, self._build)
        widths = {size: self._scaler(slot).width for slot, size in SCALED.items() if slot in self.parts}
        self.parts.sizes = replace(self.sizes, **widths)
        self.owned = nn.ModuleDict({slot: self.parts[slot] for slot in self.parts})
        self.eval()

    def _describe(self, slot: str) -> str:
        role, table = self._tables[slot]
        owner = self.registry.owners.get((role, table["use"]))
        return f"{role} '{table['use']}' (slot {slot}, from plugin {owner and owner.name})"

    def _build(self, slot: str) -> Part:
        if slot not in self._built:
            role, table = self._tables[slot]
            part, options = part_and_options(self.registry, role, table)
            width = [getattr(self.sizes, SCALED[slot])] if slot in SCALED else []
            with seeded(derive(self.seed, "start", slot), CPU):
                self._built[slot] = part(options, self.parts, *width)
        return self._built[slot]

    def _scaler(self, slot: str) -> Scaler:
        return cast(Scaler, self.parts[slot])

    @property
    def device(self) -> torch.device:
        return self.class_vectors.device

    @property
    def final_classifier(self) -> FinalClassifier:
        return cast(FinalClassifier, self.parts["classifier"])

    def scaled_class_vectors(self) -> Tensor:
        return self._scale("class_scaler", self.units(self.class_vectors))

    def _scale(self, slot: str, rows: Any) -> Any:
        if slot not in self.parts:
            return rows
        scaler = self._scaler(slot)
        scaled = rows.new_empty(len(rows), scaler.width)
        for target, chunk in zip(scaled.split(ROWS_AT_ONCE), rows.split(ROWS_AT_ONCE), strict=True):
            target.copy_(self.parts.checked(slot, scaler(chunk), target.shape))
        if not scaled.sum().isfinite():
            raise ZooError(
                f"The {self.parts.describe(slot)} gave NaN or infinity. Check the scale of the inputs."
            )
        return scaled

    def learns(self, slot: str) -> bool:
        return any(weight.requires_grad for weight in self.parts[slot].parameters())

    def refuse_untrained_parts(self) -> None:
        wiring = Wiring(self.recipe, self.registry)
        problems = [
            f"{reader} reads {wiring.names[slot]}, whose weights no loss trains. "
            f"Add a loss for it and name it in that step's `update`, or swap it for a part that has no weights."
            for slot, reader in wiring.untrained().items()
            if self.learns(slot)
        ]
        refuse(f"The recipe {self.recipe.name} cannot run", problems)

    def passed_on(self) -> list[str]:
        """The outputs that a recipe behind this one takes. A swapped embedder may lack the ones that were named."""
        return [name for name in self.recipe.passes_on if name in self.parts.embedder.widths] or ["embedding"]

    def _arriving(self, inputs: Inputs, progress: Progress) -> Tensor | Photos:
        """This model's own inputs: the upstream model's embeddings, or what was given."""
        if self.upstream:
            chunks, names = self.upstream.embed(inputs, progress), self.upstream.passed_on()
            return torch.cat([torch.cat([outputs[name] for name in names], 1) for outputs in chunks])
        return inputs if isinstance(inputs, Photos) else torch.asarray(inputs, device=self.device)

    def take_front(self, weights: dict[str, Tensor]) -> None:
        """Take on all that comes between raw and scaled rows: the upstream model and the scalers."""
        front = ("upstream.", "units.", *(f"owned.{slot}." for slot in SCALED))
        self.load_state_dict(
            {key: each for key, each in weights.items() if key.startswith(front)}, strict=False
        )

    @torch.no_grad()
    def adopt(self, task: Task, progress: Progress, fitted: bool = False) -> TrainingData:
        """Fit the scalers on a task's rows and seen classes, and return its data, scaled, on the device."""
        self.class_vectors.copy_(torch.from_numpy(task.class_vectors))
        with seeded(derive(self.seed, "pretrained"), self.device):
            self.parts.embedder.load_pretrained()
        rows: Any = self._arriving(task.train.inputs, progress)
        labels = torch.from_numpy(task.train.labels).to(self.device)
        if not fitted:
            self.units.fit(self.class_vectors[: task.seen])
        classes = self.units(self.class_vectors[: task.seen]), torch.arange(task.seen, device=self.device)
        for slot, fitted_on in (("feature_scaler", (rows, labels)), ("class_scaler", classes)):
            if slot in self.parts and not fitted:
                with seeded(derive(self.seed, "fit", slot), self.device):
                    self._scaler(slot).fit(*fitted_on)
        rows = self.parts.embedder.prepare(self._scale("feature_scaler", rows), progress, training=True)
        return TrainingData(rows, labels, self.scaled_class_vectors(), task.seen)

    def fit_classifier(self, data: TrainingData, choice: Choice | None = None) -> Choice:
        """Fit the final classifier, and return the choice that it has taken on."""
        self.eval()
        with seeded(derive(self.seed, "fit", "classifier"), self.device):
            self.final_classifier.fit(data)
            choices = self.final_classifier.choices()
            choice = choices[len(choices) // 2] if choice is None else choice
            self.final_classifier.choose(choice)
        return choice

    @torch.no_grad()
    def scaled(self, inputs: Inputs, progress: Progress) -> Tensor | Photos:
        """The inputs as the embedder takes them, which training does not change."""
        return self._scale("feature_scaler", self._arriving(inputs, progress))

    def embed(self, inputs: Inputs, progress: Progress) -> Iterator[Outputs]:
        """The embedder's outputs for chunk after chunk of rows."""
        if len(inputs):
            yield from self.embed_scaled(self.scaled(inputs, progress), progress)

    @torch.no_grad()
    def embed_scaled(self, rows: Tensor | Photos, progress: Progress) -> Iterator[Outputs]:
        self.eval()
        for chunk in self.parts.embedder.prepare(rows, progress, training=False).split(ROWS_AT_ONCE):
            yield self.parts.embed(chunk)

    def scores(self, inputs: Inputs, progress: Progress) -> Iterator[tuple[Tensor, Tensor]]:
        """For chunk after chunk of rows: scores over all classes, and over the unseen ones alone."""
        return self.classify(self.embed(inputs, progress))

    @torch.no_grad()
    def classify(self, chunks: Iterable[Outputs]) -> Iterator[tuple[Tensor, Tensor]]:
        vectors = self.final_classifier.class_side(self.scaled_class_vectors())
        for embedded in chunks:
            shape = (len(embedded["embedding"]), len(vectors))
            scores = self.parts.checked("classifier", self.final_classifier(embedded, vectors), shape)
            if not scores.sum().isfinite():
                raise ZooError(
                    f"The {self.parts.describe('classifier')} gave NaN or infinity. "
                    "Lower the learning rate, or check the scale of the inputs."
                )
            unseen = self.final_classifier.unseen_scores(embedded, vectors)
            yield scores, scores[:, self.sizes.seen :] if unseen is None else unseen

    def calibrated(self, chunks: Iterable[Outputs], calibration: float) -> Iterator[Tensor]:
        """Scores over all classes, with `calibration` taken off the seen ones'."""
        for scores, _ in self.classify(chunks):
            scores[:, : self.sizes.seen] -= calibration
            yield scores

    def save(self, path: Path) -> None:
        """Store what predicting needs, which leaves out the losses' own weights and state."""
        losses = tuple(f"owned.{slot}." for slot in self.recipe.losses)
        weights = {key: value for key, value in self.state_dict().items() if not key.startswith(losses)}
        save_tensors(path, weights)

    def load(self, path: Path) -> None:
        """For a model that was built without its losses."""
        self.load_state_dict(load_file(path))
