"""A run's settings, resolved and checked. They are stored with it, and can be sent to another machine."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import BaseModel

from zoo_core.data.dataset import Dataset
from zoo_core.data.load import load_dataset, name_of
from zoo_core.data.report import has_photos
from zoo_core.data.splits import validation_split
from zoo_core.evaluation.selection import RULES
from zoo_core.experiments.result import FORMAT, DataFacts
from zoo_core.interfaces.errors import ZooError, suggest
from zoo_core.interfaces.part import Sizes
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.check import Wiring
from zoo_core.recipes.recipe import Recipe
from zoo_core.recipes.resolve import Request, resolve
from zoo_core.registry.catalogue import DatasetEntry, catalogue
from zoo_core.registry.plugins import Registry
from zoo_core.training import units
from zoo_core.training.model import Model
from zoo_core.training.upstream import Identities


class Job(BaseModel):
    """`run.json`."""

    format: int = FORMAT
    recipe: Recipe
    data: DataFacts
    code: str  # a hash of the source and of the files that the recipe names
    seed: int
    selection: str
    precision: str
    machine: str = ""  # the CPU or GPU that last trained it
    keeps_copies_together: bool = False  # in its validation split
    changes: list[str]
    notes: list[str]
    published: dict[str, float] | None  # the paper's scores, if this is the paper's data
    published_note: str


@dataclass
class Plan:
    """What was asked for. Making one does every check that needs no data."""

    request: Request
    dataset: str | Path
    registry: Registry
    data_dir: str | Path | None = None
    semantics: str | None = None
    select: str = "val"
    feature_file: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.select not in RULES:
            raise ZooError(f"No selection rule is called '{self.select}'. {suggest(self.select, RULES)}")
        self.resolved = resolve(self.request, name_of(self.dataset, self.registry), self.registry)
        self.recipe = self.resolved.recipe
        self._idle: list[str] = []  # recipes in front whose embedder has nothing to learn
        for link in self.recipe.chain():
            if Wiring(link, self.registry).untrained():  # only a built part can tell whether it has weights
                model = Model(
                    link, Sizes(features=8, attributes=4, seen=3, classes=4), self.registry, 0, losses=False
                )
                model.refuse_untrained_parts()
                self._idle += [link.name] if link is not self.recipe and not model.learns("embedder") else []
        self.identities = Identities(self.registry)
        self.reads = (self.dataset, self.semantics or self.recipe.semantics, self.recipe.chain()[0].input)

    def load(self, progress: Progress) -> Dataset:
        dataset, semantics, input = self.reads
        try:
            return load_dataset(dataset, semantics, self.data_dir, progress, input, self.feature_file)
        except ZooError as error:
            if self.semantics or not semantics or "--semantics" not in str(error):
                raise
            raise ZooError(f"{error} (The recipe or its preset asks for '{semantics}'.)") from error

    def job(self, data: Dataset, seed: int, precision: str) -> Job:
        if seed < 0:
            raise ZooError(f"The seed is {seed}, and must be 0 or more.")
        paper = self.resolved.document.presets.get("paper", {})
        table = self.resolved.document.datasets("paper").get(data.name, {})
        inputs = (table.get("semantics", "att"), paper.get("input", "features"), None)
        same = data.version == "recognised" and inputs == (
            data.semantics,
            self.recipe.input,
            self.recipe.features,
        )
        return Job(
            recipe=self.recipe.model_copy(update={"semantics": data.semantics}),
            data=facts_of(data),
            code=self.identities.code(self.recipe),
            seed=seed,
            selection=self.select,
            precision=precision,
            keeps_copies_together=True,
            changes=self.request.flags(),
            notes=[
                *data.notes,
                *data.copy_notes(),
                *self._recipe_notes(data),
                *self._protocol_notes(data, seed),
            ],
            published=table.get("published") if same else None,
            published_note=" ".join(filter(None, [paper.get("note"), table.get("note")])) if same else "",
        )

    def _recipe_notes(self, data: Dataset) -> list[str]:
        chain = self.recipe.chain()
        notes = [link.adapted for link in chain if link.adapted]
        notes += [
            f"{name} learns no embedding, so --features passes on its scaled features alone."
            for name in self._idle
        ]
        if self.resolved.could_take_images and chain[0].input == "features" and has_photos(data):
            notes.append(f"{data.name} has photos: `--input images` trains {chain[0].name} on them.")
        if units.in_mixed_units(torch.from_numpy(data.class_vectors[data.seen])):
            notes.append(units.NOTE)
        if reads_unseen_vectors(self.recipe, self.registry):
            notes.append("Training used the unseen classes' vectors, so this run is not strictly inductive.")
        if self.recipe.preset == "fast" and (paper := self.resolved.document.paper_flag(data.name)):
            notes.append(f"This is the fast preset. `{paper}` gives the published settings.")
        return notes

    def _protocol_notes(self, data: Dataset, seed: int) -> list[str]:
        if self.select == "test" and not (len(data.test_seen) and len(data.test_unseen)):
            raise ZooError(
                f"{data.name} lacks seen or unseen test rows, so there is no test H. Use `--select val`."
            )
        if self.select != "val":
            return []
        split = validation_split(data, seed)  # refuses data that is too small, before a folder is made
        if data.validation_classes is not None:
            return []
        held = len(split.classes) - split.seen
        return [
            f"{data.name} names no validation classes, so {held} seen classes were drawn from seed {seed}."
        ]


def reads_unseen_vectors(recipe: Recipe, registry: Registry) -> bool:
    wirings = [Wiring(link, registry) for link in recipe.chain()]
    return any("unseen vectors" in needs for wiring in wirings for needs in wiring.needs.values())


def facts_of(data: Dataset) -> DataFacts:
    return DataFacts(**{key: getattr(data, key) for key in DataFacts.model_fields})


def load_again(
    facts: DataFacts, input: str, dataset: str | Path | None, data_dir: str | Path | None, progress: Progress
) -> Dataset:
    """The data that a run was made with, from where it was or from `dataset`. Other data is refused."""
    source: str | Path | DatasetEntry | None = dataset
    if source is None:
        named = facts.version != "local"
        if Path(facts.location).is_absolute() and Path(facts.location).is_dir() and not (named and data_dir):
            source = Path(facts.location)
        elif named:
            source = catalogue().find(facts.name) or facts.name
        else:
            raise ZooError(
                f"The run's data is no longer at {facts.location}. Say where it is with --dataset."
            )
    data = load_dataset(source, facts.semantics, data_dir, progress, input, facts.feature_files)
    if changed := [key for key, value in facts.fingerprints.items() if data.fingerprints.get(key) != value]:
        raise ZooError(
            f"{data.location} is not the data that the run was made with: it differs in its "
            f"{' and '.join(changed).replace('_', ' ')}. Point --dataset at that data, or start a new run."
        )
    return data
