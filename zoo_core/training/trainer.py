"""The one training loop."""

from contextlib import closing
from dataclasses import dataclass, field
from typing import cast

import torch

from zoo_core.interfaces.data import Evidence, Inputs, TrainingData
from zoo_core.interfaces.errors import some
from zoo_core.interfaces.hardware import Hardware, fast_cuda
from zoo_core.interfaces.maps import Maps
from zoo_core.interfaces.part import Sizes
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.roles import FinalClassifier, Refiner, Scaler
from zoo_core.interfaces.stage import Batches, Session, Stage
from zoo_core.model.network import Model
from zoo_core.model.seeds import derive, seeded
from zoo_core.recipes.check import check_evidence
from zoo_core.recipes.identity import Identities
from zoo_core.recipes.recipe import Recipe, part_and_options, weight_of
from zoo_core.registry.plugins import Registry
from zoo_core.system.memory import Discarded
from zoo_core.system.tensors import under
from zoo_core.training.checkpoints import Checkpoints
from zoo_core.training.log import Write
from zoo_core.training.passes import TrainingPass
from zoo_core.training.replay import CudaGraphs, Recorder
from zoo_core.training.selector import Selector
from zoo_core.training.state import PassState
from zoo_core.training.steps import Steps
from zoo_core.training.upstream import fingerprint_of, load_or_train

_MODELS = Discarded()  # of all passes and runs: a model and its parts refer to each other


@dataclass(frozen=True)
class Trainer:
    """Holds what stays the same through a run. It is given evidence, and knows of no data set or setting."""

    registry: Registry
    hardware: Hardware
    seed: int = 0
    progress: Progress = field(default_factory=Progress)
    log: Write = lambda record: None
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    recorder: Recorder | None = None  # in place of CUDA's graphs, which `fast_cuda` turns on

    def build(self, recipe: Recipe, evidence: Evidence[Inputs]) -> Model:
        """A recipe's parts at the evidence's sizes, untrained."""
        check_evidence(recipe, evidence.offers(), self.registry, refiner=False)
        inputs, counts = (
            evidence.inputs,
            (evidence.class_vectors.shape[1], evidence.seen, len(evidence.classes)),
        )
        if isinstance(inputs, Maps):
            sizes = Sizes(inputs.channels, *counts, inputs.positions)
        else:
            sizes = Sizes(0 if isinstance(inputs, Photos) else inputs.shape[1], *counts, sets=evidence.sets)
        _MODELS.collect()
        model = Model(recipe, sizes, self.registry, self.seed).to(self.hardware.device)
        _MODELS.add(sum(each.nbytes for each in (*model.parameters(), *model.buffers())))
        model.refuse_untrained_parts()
        return model

    def fit(
        self,
        model: Model,
        evidence: Evidence[Inputs],
        selector: Selector | None = None,
        name: str = "final",
        epochs: int | None = None,
        then: float = 0,
    ) -> TrainingPass:
        """Train, from the checkpoint of this `name` if there is one, and show the selector each epoch of the last stage.

        `epochs` cuts that stage short. `then` says how much training follows, as a multiple of this.
        """
        done = self.prepare(model, evidence, selector, name)
        with closing(done.train(epochs, then)) as finished:
            for epoch in finished:
                for record in done.selector.observe(model, done.data, epoch):
                    done.log(record)
        return done

    def prepare(
        self,
        model: Model,
        evidence: Evidence[Inputs],
        selector: Selector | None = None,
        name: str = "final",
        key: str = "",
    ) -> TrainingPass:
        """All that comes before the first step: pretrained weights, the model in front, the scalers and the stages.

        A checkpoint is taken up only under the `key` that it was saved with.
        """
        key, state = f"{name} {key}".strip(), PassState(model)
        model.load_pretrained()
        state.note_pretrained()
        position, saved = self.checkpoints.load(key)
        saved = state.completed(saved)
        if saved:  # fitted again on other hardware, the front would give other rows than these weights know
            with self.checkpoints.fitting():
                model.take_front(under("model", saved))
        elif model.upstream:
            self._train_upstream(model.upstream, evidence, name)
        data = model.training_data(evidence, self.progress, fit_scalers=not saved)
        model.warm_start(data)
        stages = {slot: self._stage(model, data, slot) for slot in model.recipe.stages}
        return TrainingPass(
            name,
            key,
            model,
            data,
            stages,
            selector or Selector(),
            state,
            (position, saved),
            self.checkpoints,
            self.progress,
            self.log,
        )

    def _train_upstream(self, upstream: Model, evidence: Evidence[Inputs], name: str) -> None:
        """To its last epoch and on this pass's own evidence, so that it sees no row or class that is held out."""
        recipe, name = upstream.recipe, f"{name}, {upstream.recipe.name} features"
        content = fingerprint_of(evidence)
        key = Identities(self.registry).of(
            recipe, content, self.seed, self.hardware.describe(), torch.__version__
        )

        def train() -> Model:
            own = self.prepare(self.build(recipe, evidence), evidence, None, name, key)
            if upstream.learns("embedder"):  # nothing else reaches the next recipe
                list(own.train())
            return own.model

        if load_or_train(upstream, key, train):
            self.progress.say(f"{name}: from the cache")
            self.log({"pass": name, "cached": key})

    def _stage(self, model: Model, data: TrainingData, slot: str) -> tuple[Stage, Session]:
        recipe, parts, registry = model.recipe, model.parts, self.registry
        stage, options = part_and_options(registry, "stage", recipe.stages[slot])
        batches = None
        if table := recipe.stages[slot].get("batches"):
            part, drawing = part_and_options(registry, "batches", table)
            batches = cast(Batches, part(drawing, parts))
        weights = {loss: weight_of(table) for loss, table in recipe.losses.items()}
        session = Session(data, weights, batches, torch.Generator(), self.hardware.autocast)
        with seeded(derive(self.seed, "start", slot), model.device):
            built = cast(Stage, stage(options, parts).to(model.device))
        if isinstance(built, Steps):
            built.recorder = self._recorder(model, slot, batches)
        return built, session

    def _recorder(self, model: Model, stage: str, batches: Batches | None) -> Recorder | None:
        if not (self.recorder or fast_cuda(model.device)):
            return None
        parts = model.parts
        trained = [slot for slot in parts if not isinstance(parts[slot], Scaler | FinalClassifier | Refiner)]
        plain = [parts.describe(slot) for slot in trained if not parts[slot].capturable]
        plain += [] if batches and batches.capturable else ["batches"]
        if plain:
            self.progress.say(f"Stage '{stage}' runs without CUDA graphs. Not capturable: {some(plain)}.")
            return None
        return self.recorder or CudaGraphs()
