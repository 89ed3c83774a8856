"""One run: check the recipe, load the data, train, score the test set once, save."""

import platform
import time
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from zoo_core.data.dataset import Dataset
from zoo_core.data.load import has_photos, load_dataset, name_of
from zoo_core.data.splits import final_split, validation_split
from zoo_core.evaluation.metrics import Metrics
from zoo_core.evaluation.selection import RULES
from zoo_core.experiments import protocol
from zoo_core.experiments.folder import RunFolder
from zoo_core.experiments.result import DataFacts, Result, Validated, fields_of
from zoo_core.interfaces.errors import ZooError, suggest
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.check import Wiring
from zoo_core.recipes.recipe import Recipe
from zoo_core.recipes.resolve import Request, resolve
from zoo_core.registry.plugins import Registry
from zoo_core.training.log import appender
from zoo_core.training.runner import Workshop


def run(
    method: str | Path,
    dataset: str | Path,
    *,
    data_dir: str | Path | None = None,
    semantics: str | None = None,
    preset: str | None = None,
    input: str | None = None,
    features: str | Path | None = None,
    use: Mapping[str, str] | None = None,
    set: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    seed: int = 0,
    select: str = "val",
    device: str = "auto",
    precision: str = "auto",
    out: str | Path | None = None,
    progress: Progress | None = None,
) -> Result:
    """Train a method or recipe file on a data set and score it. The arguments are `zoo run`'s flags."""
    arguments = dict(locals())
    del arguments["progress"]
    return Plan(**arguments).carry_out(progress or Progress())


@dataclass
class Plan:
    """A run's arguments. Making one does every check that needs no data."""

    method: str | Path
    dataset: str | Path
    data_dir: str | Path | None = None
    semantics: str | None = None
    preset: str | None = None
    input: str | None = None
    features: str | Path | None = None
    use: Mapping[str, str] | None = None
    set: Mapping[str, Any] | None = None
    epochs: int | None = None
    seed: int = 0
    select: str = "val"
    device: str = "auto"
    precision: str = "auto"
    out: str | Path | None = None

    def __post_init__(self) -> None:
        if self.select not in RULES:
            raise ZooError(f"No selection rule is called '{self.select}'. {suggest(self.select, RULES)}")
        if self.seed < 0:
            raise ZooError(f"The seed is {self.seed}, and must be 0 or more.")
        self.registry = Registry()
        self.request = Request(
            self.method, self.preset, self.use or {}, self.set or {}, self.epochs, self.input, self.features
        )
        self.resolved = resolve(self.request, name_of(self.dataset), self.registry)
        self.hardware = Hardware.choose(self.device, self.precision)
        if self.out:
            RunFolder(self.out).check_free()

    def describe(self) -> dict[str, Any]:
        recipe = self.resolved.recipe
        return {
            "preset": recipe.preset,
            "selection": self.select,
            "hardware": self.hardware.describe(),
            "recipe": recipe.to_toml(),
        }

    def load(self, progress: Progress) -> Dataset:
        recipe = self.resolved.recipe
        semantics = self.semantics or recipe.semantics
        return load_dataset(self.dataset, semantics, self.data_dir, progress, recipe.chain()[0].input)

    def carry_out(self, progress: Progress) -> Result:
        started = time.perf_counter()
        recipe, data = self.resolved.recipe, self.load(progress)
        recipe = recipe.model_copy(update={"semantics": data.semantics})
        notes = [*data.notes, *self._recipe_notes(data), *self._protocol_notes(data)]
        folder = RunFolder.create(self.out, f"{recipe.name}-{data.name}")
        folder.write_recipe(recipe)
        hardware = self.hardware.describe()
        progress.say(
            f"{recipe.name} ({recipe.preset}) on {data.name}: {len(data.trainval):,} training rows, "
            f"{len(data.seen)} seen and {len(data.unseen)} unseen classes; "
            f"{hardware['device']}, {hardware['precision']}"
        )

        shop = Workshop(self.registry, self.hardware, self.seed, progress, appender(folder.log))
        trained = protocol.train(recipe, data, self.select, shop)
        split = final_split(data)
        folder.write_model(
            trained.model, [data.class_names[each] for each in split.classes], trained.calibration
        )
        marking = protocol.mark(trained.model, split.exam(data), progress)
        folder.write_test_outputs(split.held_out, marking, trained.calibration)
        metrics = marking.metrics(trained.calibration)
        result = Result(
            **fields_of(metrics),
            method=recipe.name,
            preset=recipe.preset,
            input=recipe.chain()[0].input,
            features=recipe.features and recipe.features.name,
            adapted=any(link.adapted for link in recipe.chain()),
            trained_on_unseen_vectors=self._reads_unseen_vectors(),
            changes=self.request.flags(),
            selection=self.select,
            oracle=self.select == "test",
            epoch=trained.epoch,
            choice=trained.choice,
            best_harmonic=marking.accuracies(marking.best_calibration()).harmonic,
            calibration=trained.calibration,
            seed=self.seed,
            seconds=round(time.perf_counter() - started, 2),
            run=str(folder.path),
            data=facts_of(data),
            hardware=hardware,
            versions=self._versions(recipe),
            validation=[
                Validated(
                    **fields_of(each.metrics),
                    epoch=each.epoch,
                    choice=each.choice,
                    calibration=each.calibration,
                )
                for each in trained.validation
            ],
            notes=notes + self._score_notes(metrics, data),
        )
        folder.write_result(result)
        return result

    def _reads_unseen_vectors(self) -> bool:
        wirings = [Wiring(link, self.registry) for link in self.resolved.recipe.chain()]
        return any("unseen vectors" in needs for wiring in wirings for needs in wiring.needs.values())

    def _recipe_notes(self, data: Dataset) -> list[str]:
        chain = self.resolved.recipe.chain()
        notes = [link.adapted for link in chain if link.adapted]
        if self.resolved.could_take_images and chain[0].input == "features" and has_photos(data):
            notes.append(f"{data.name} has photos: `--input images` trains {chain[0].name} on them.")
        if self._reads_unseen_vectors():
            notes.append("Training used the unseen classes' vectors, so this run is not strictly inductive.")
        return notes

    def _protocol_notes(self, data: Dataset) -> list[str]:
        if self.select != "val":
            return []
        split = validation_split(data, self.seed)  # refuses data that is too small, before a folder is made
        if data.validation_classes is not None:
            return []
        held = len(split.classes) - split.seen
        return [
            f"{data.name} names no validation classes, so {held} seen classes were drawn from seed {self.seed}."
        ]

    def _score_notes(self, metrics: Metrics, data: Dataset) -> list[str]:
        notes = []
        if self.resolved.recipe.preset == "fast" and (paper := self.resolved.document.paper_flag(data.name)):
            notes.append(
                f"This is the fast preset. `{paper}` gives the published settings, and takes far longer."
            )
        if metrics.unseen is None:
            notes.append("No test row is of an unseen class, so U, H, ZSL and AUSUC cannot be measured.")
        if metrics.seen is None:
            notes.append("No test row is of a seen class, so S, H and AUSUC cannot be measured.")
        chance = 100 / len(data.unseen)
        if metrics.zsl is not None and len(data.unseen) > 1 and metrics.zsl < min(1.5 * chance, chance + 10):
            notes.append(
                f"ZSL top-1 is near chance ({chance:.1f}): the model has learnt little of unseen classes."
            )
        return notes

    def _versions(self, recipe: Recipe) -> dict[str, str]:
        owners = {
            self.registry.owners[role, table["use"]].package
            for link in recipe.chain()
            for _, role, table in link.slots()
        }
        packages = ["gzsl-zoo", "torch", "numpy", *sorted(owner.split()[0] for owner in owners if owner)]
        return {"python": platform.python_version()} | {name: version(name) for name in packages}


def facts_of(data: Dataset) -> DataFacts:
    return DataFacts(**{key: getattr(data, key) for key in DataFacts.model_fields})
