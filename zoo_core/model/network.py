"""A recipe's parts, built for one data set, and the way from raw inputs to embeddings."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from zoo_core.interfaces.batch import Outputs, TrainingData
from zoo_core.interfaces.data import Evidence, Inputs, Labelled, RowSource
from zoo_core.interfaces.errors import ZooError, refuse
from zoo_core.interfaces.fitting import settled_shares
from zoo_core.interfaces.hooks import TEXT
from zoo_core.interfaces.maps import pooled
from zoo_core.interfaces.part import Part, Parts, Sizes, left_unchanged
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.roles import Choice, FinalClassifier, Refiner, Scaler
from zoo_core.interfaces.rows import empty_rows
from zoo_core.model.seeds import derive, seeded
from zoo_core.model.units import CommonUnits
from zoo_core.recipes.check import Wiring
from zoo_core.recipes.recipe import Recipe, part_and_options
from zoo_core.registry.plugins import Registry
from zoo_core.system.tensors import save_tensors

CPU = torch.device("cpu")
SCALED = {"column_scaler": "features", "feature_scaler": "features", "class_scaler": "attributes"}
ROWS_AT_ONCE = 1024


class Model(nn.Module):
    """Owns every part once, and the model in front of it if there is one. `given` are the raw data's sizes."""

    class_vectors: Tensor
    parts: Parts

    def __init__(
        self, recipe: Recipe, given: Sizes, registry: Registry, seed: int, losses: bool = True
    ) -> None:
        super().__init__()
        self.recipe, self.given, self.registry, self.seed = recipe, given, registry, seed
        self.register_buffer("class_vectors", torch.zeros(given.classes, given.attributes))
        self.units = CommonUnits()
        self.shares = [1.0] * given.seen  # of the calibration, for each class that is scored as seen
        self.upstream = (
            Model(recipe.features, given, registry, seed, losses=False) if recipe.features else None
        )
        self.sizes = given
        if self.upstream:
            width = sum(self.upstream.parts.embedder.widths[name] for name in self.upstream.passed_on())
            self.sizes = replace(given, features=width, positions=0, sets=())
        left_out = ("stage",) if losses else ("stage", "loss")
        self._tables = {slot: (role, table) for slot, role, table in recipe.slots() if role not in left_out}
        self._built: dict[str, Part] = {}
        self.parts = Parts(self.sizes, {slot: self._describe(slot) for slot in self._tables}, self._build)
        widths: dict[str, Any] = {
            size: self._scaler(slot).width for slot, size in SCALED.items() if slot in self.parts
        }
        sets = self.sizes.sets
        for slot in (slot for slot, size in SCALED.items() if size == "features" and slot in self.parts):
            sets = self._scaler(slot).scaled_sets(sets)
        self.parts.sizes = replace(replace(self.sizes, sets=sets), **widths)
        if losses:
            self._refuse_parted_spaces()
        self.owned = nn.ModuleDict({slot: self.parts[slot] for slot in self.parts})
        self.eval()

    def _refuse_parted_spaces(self) -> None:
        """A part that compares rows with class vectors cannot follow what gives the two different widths."""
        reader = Wiring(self.recipe, self.registry).readers.get("shared space")
        if reader and {self.parts.sizes.features, self.parts.embedder.widths["embedding"]} != {
            self.parts.sizes.attributes
        }:
            between = [self.parts.describe(slot) for slot in (*SCALED, "embedder") if slot in self.parts]
            between += ["--features"] if self.upstream else []
            cause = f"{reader} needs features and class vectors in one space, and one of these parts them"
            refuse(
                f"The recipe {self.recipe.name} cannot run",
                [f"{cause}: {', '.join(between)}. Drop or swap it."],
            )

    def _describe(self, slot: str) -> str:
        role, table = self._tables[slot]
        owner = self.registry.owners.get((role, table["use"]))
        return f"{role} '{table['use']}' (slot {slot}, from plugin {owner and owner.name})"

    def _build(self, slot: str) -> Part:
        if slot not in self._built:
            role, table = self._tables[slot]
            part, options = part_and_options(self.registry, role, table)
            width = [getattr(self.sizes, SCALED[slot])] if slot in SCALED else []
            if slot == "feature_scaler" and "column_scaler" in self.parts:
                width = [self._scaler("column_scaler").width]
            with seeded(derive(self.seed, "start", slot), CPU):
                self._built[slot] = part(options, self.parts, *width)
            self._built[slot].label = self.parts.describe(slot)
        return self._built[slot]

    def _scaler(self, slot: str) -> Scaler:
        return cast(Scaler, self.parts[slot])

    @property
    def device(self) -> torch.device:
        return self.class_vectors.device

    @property
    def first(self) -> "Model":
        """The model of a chain that takes the inputs."""
        return self.upstream.first if self.upstream else self

    @property
    def takes(self) -> str:
        """What its inputs are: "features", "maps" or "images"."""
        return self.recipe.chain()[0].input

    @property
    def final_classifier(self) -> FinalClassifier:
        return cast(FinalClassifier, self.parts["classifier"])

    @property
    def refiner(self) -> Refiner | None:
        return cast(Refiner, self.parts["refiner"]) if "refiner" in self.parts else None

    def scaled_class_vectors(self) -> Tensor:
        return self._scale_all("class_scaler", self.units(self.class_vectors))

    def _scale(self, slot: str, rows: Tensor) -> Tensor:
        if slot not in self.parts:
            return rows
        scaler = self._scaler(slot)
        return self.parts.checked(slot, scaler(rows), (rows.shape[0], scaler.width))

    def _scale_all(self, slot: str, rows: Tensor) -> Tensor:
        if slot not in self.parts:
            return rows
        scaled = empty_rows(rows, len(rows), self._scaler(slot).width)
        for target, chunk in zip(scaled.split(ROWS_AT_ONCE), rows.split(ROWS_AT_ONCE), strict=True):
            target.copy_(self._scale(slot, chunk))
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
        problems = problems or [
            f"{where} trains nothing: no gradient goes from {', '.join(map(wiring.names.__getitem__, step.losses))} "
            f"to {', '.join(step.update)}. Change its `losses` or its `update`."
            for where, step in wiring.idle().items()
            if not any(map(self.learns, step.losses))
        ]
        refuse(f"The recipe {self.recipe.name} cannot run", problems)

    def passed_on(self) -> list[str]:
        """The outputs that a recipe behind this one takes. A swapped embedder may lack the ones that were named."""
        return [name for name in self.recipe.passes_on if name in self.parts.embedder.widths] or ["embedding"]

    def forward(self, batch: Tensor) -> Outputs:
        """The embedder's outputs for one of `batches`."""
        rows = self._from_upstream(batch)
        outputs = self.parts.embed(self._scale("feature_scaler", self._scale("column_scaler", rows)))
        return outputs | {"unscaled": rows} if self.final_classifier.reads_unscaled else outputs

    def plain_rows(self, batch: Tensor) -> Tensor:
        """One of `batches`, before any scaler has dropped the directions in which training rows hardly vary."""
        if self.takes == "features":
            return self.first._scale("column_scaler", batch)
        if self.takes == "maps":
            return pooled(batch)
        outputs = self.first(batch)
        return outputs.get("pooled", outputs["embedding"])

    def _from_upstream(self, batch: Tensor) -> Tensor:
        if not self.upstream:
            return batch
        outputs = self.upstream(batch)
        return torch.cat([outputs[name] for name in self.upstream.passed_on()], 1)

    def batches(self, inputs: Inputs, progress: Progress) -> Iterator[Tensor]:
        """Rows or photos, as `forward` takes them."""
        if self.upstream:
            yield from self.upstream.batches(inputs, progress)
        elif len(inputs):
            source = self._prepared(inputs, progress, training=False)
            yield from (batch.to(self.device) for batch in source.split(ROWS_AT_ONCE))

    def _prepared(self, rows: Inputs, progress: Progress, training: bool) -> RowSource:
        return self.parts.embedder.prepare(rows, progress, training) if isinstance(rows, Photos) else rows

    def _arriving(self, inputs: Inputs, progress: Progress) -> Inputs:
        """This model's own inputs: the upstream model's embeddings, or what was given."""
        if self.upstream:
            return torch.cat([self._from_upstream(batch) for batch in self.batches(inputs, progress)])
        return inputs if isinstance(inputs, Photos) else inputs.to(self.device)

    def _scale_features(self, rows: Inputs) -> Inputs:
        if not isinstance(rows, Tensor):
            return rows
        return self._scale_all("feature_scaler", self._scale_all("column_scaler", rows))

    @torch.no_grad()
    def scaled(self, inputs: Inputs, progress: Progress) -> Inputs:
        """All inputs as far as training does not change them, for `embed_scaled` to take again and again."""
        return self._scale_features(self._arriving(inputs, progress))

    @torch.no_grad()
    def embed_scaled(self, rows: Inputs, progress: Progress) -> Iterator[Outputs]:
        self.eval()
        for batch in self._prepared(rows, progress, training=False).split(ROWS_AT_ONCE):
            yield self.parts.embed(batch)

    @torch.no_grad()
    def load_pretrained(self) -> None:
        """Let each part take on weights from elsewhere, those of a model in front too."""
        if self.upstream:
            self.upstream.load_pretrained()
        for slot in self.parts:
            with seeded(derive(self.seed, "pretrained"), self.device):
                self.parts[slot].load_pretrained()

    @torch.no_grad()
    def warm_start(self, data: TrainingData) -> None:
        """Let each part set its first weights. A checkpoint's then replace them."""
        for slot in dict.fromkeys(["embedder", *self.parts]):
            part = self.parts[slot].eval()
            with seeded(derive(self.seed, "warm", slot), self.device), left_unchanged(part.label, data):
                part.warm_start(data)

    def pretrained_weights(self) -> dict[str, Tensor]:
        """The weights of the parts that take on any, under each key that they have in this model."""
        parts = (each for each in self.modules() if isinstance(each, Part))
        own = {
            id(weight)
            for part in parts
            if type(part).load_pretrained is not Part.load_pretrained
            for weight in part.parameters()
        }
        return {key: each for key, each in self.named_parameters(remove_duplicate=False) if id(each) in own}

    def take_front(self, weights: dict[str, Tensor]) -> None:
        """Take on all that comes between raw and scaled rows: the upstream model and the scalers."""
        front = ("upstream.", "units.", *(f"owned.{slot}." for slot in SCALED))
        self.load_state_dict(
            {key: each for key, each in weights.items() if key.startswith(front)}, strict=False
        )

    @torch.no_grad()
    def training_data(
        self, evidence: Evidence[Inputs], progress: Progress, fit_scalers: bool = True
    ) -> TrainingData:
        """The evidence as the parts get it. The scalers are fitted on the seen classes and their rows alone."""
        self.class_vectors.copy_(evidence.class_vectors)
        rows, labels = self._arriving(evidence.inputs, progress), evidence.labels.to(self.device)
        seen = evidence.seen - evidence.classes.shot_classes
        self.shares = settled_shares(labels[labels < seen], seen).tolist()
        if fit_scalers and len(labels):
            self._fit_scalers(rows, labels, evidence.classes.source == TEXT)

        def prepared(rows: Inputs) -> RowSource:
            return self._prepared(self._scale_features(rows), progress, training=True)

        shots, unlabelled = evidence.shots, evidence.unlabelled
        return TrainingData(
            prepared(rows),
            labels,
            evidence.classes.with_class_vectors(self.scaled_class_vectors()),
            Labelled(prepared(self._arriving(shots.inputs, progress)), shots.labels.to(self.device))
            if shots
            else None,
            None if unlabelled is None else prepared(self._arriving(unlabelled, progress)),
        )

    def _fit_scalers(self, rows: Inputs, labels: Tensor, embedded: bool) -> None:
        vectors = self.class_vectors[: self.sizes.seen]
        if not embedded:
            self.units.fit(vectors, rows, labels)
        self._fit_scaler("class_scaler", self.units(vectors), torch.arange(len(vectors), device=self.device))
        if isinstance(rows, Tensor):
            self._fit_scaler("column_scaler", rows, labels)
            self._fit_scaler("feature_scaler", self._scale_all("column_scaler", rows), labels)

    def _fit_scaler(self, slot: str, rows: Tensor, labels: Tensor) -> None:
        if slot in self.parts:
            with (
                seeded(derive(self.seed, "fit", slot), self.device),
                left_unchanged(self.parts.describe(slot), rows, labels),
            ):
                self._scaler(slot).fit(rows, labels)

    def fit_classifier(self, data: TrainingData, choice: Choice | None = None) -> Choice:
        """Fit the final classifier, and return the choice that it has taken on."""
        classifier = self.eval().final_classifier
        with (
            seeded(derive(self.seed, "fit", "classifier"), self.device),
            left_unchanged(classifier.label, data),
        ):
            classifier.fit(data)
            choices = classifier.choices()
            choice = choices[len(choices) // 2] if choice is None else choice
            classifier.choose(choice)
        return choice

    def weights(self) -> dict[str, Tensor]:
        """What predicting needs, which leaves out the losses' own weights and state."""
        losses = tuple(f"owned.{slot}." for slot in self.recipe.losses)
        return {key: value for key, value in self.state_dict().items() if not key.startswith(losses)}

    def save(self, path: Path) -> None:
        save_tensors(path, self.weights())

    def load(self, path: Path) -> None:
        """For a model that was built without its losses."""
        self.load_state_dict(load_file(path))
