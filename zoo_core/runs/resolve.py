"""From what was asked to what will run. That is stored with the run, and can be sent to another machine."""

from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from zoo_core.data.dataset import Dataset
from zoo_core.data.load import load_dataset, name_of
from zoo_core.data.pool import with_pool
from zoo_core.data.settings import Setting, evidence_of
from zoo_core.data.splits import can_validate
from zoo_core.evaluation.selection import RULES
from zoo_core.interfaces.errors import ZooError, refuse, suggest
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.check import Wiring, check_evidence, needs_of
from zoo_core.recipes.recipe import Recipe
from zoo_core.recipes.resolve import ResolvedRecipe, resolve
from zoo_core.registry.catalogue import DatasetEntry, catalogue
from zoo_core.registry.plugins import Registry
from zoo_core.runs.completion import untrained_model, way_to_complete
from zoo_core.runs.config import RunConfig
from zoo_core.runs.evidence import check_pool
from zoo_core.runs.notes import run_notes, setting_notes
from zoo_core.runs.protocol import check_rows
from zoo_core.runs.result import FORMAT, DataFacts
from zoo_core.training.trainer import Trainer


class ResolvedRun(BaseModel):
    """`run.json`."""

    format: int = FORMAT
    recipe: Recipe
    data: DataFacts
    code: str  # a hash of the source and of the files that the recipe names
    seed: int
    selection: str
    precision: str
    machine: str = ""  # the CPU or GPU that last trained it
    setting: Setting = Setting(False, False, False)  # as in a stored run that does not say
    changes: list[str]
    notes: list[str]
    published: dict[str, float] | None  # the paper's scores, if this is the paper's data
    published_note: str


def resolve_recipe(config: RunConfig, registry: Registry) -> ResolvedRecipe:
    """With every check that needs no data."""
    if config.select not in RULES:
        raise ZooError(f"No selection rule is called '{config.select}'. {suggest(config.select, RULES)}")
    dataset, notes = name_of(config.dataset, registry), []
    try:
        resolved = resolve(config, dataset, registry)
        for link in resolved.recipe.chain():
            wiring = Wiring(link, registry)
            idle = bool(wiring.idle())
            if idle or wiring.untrained():
                model = untrained_model(link, registry, losses=idle)
                model.refuse_untrained_parts()
                if link is not resolved.recipe and not model.learns("embedder"):
                    notes.append(
                        f"{link.name} learns no embedding, so --features passes on its scaled features alone."
                    )
    except ZooError as error:
        raise ZooError(f"{error}{way_to_complete(config, dataset, registry)}") from error
    if Setting.asked(config.unlabelled, config.shots).unlabelled:
        check_pool(resolved.recipe, registry)
    return replace(resolved, notes=resolved.notes + notes)


def load_data(config: RunConfig, recipe: Recipe, registry: Registry, progress: Progress) -> Dataset:
    semantics, first = config.semantics or recipe.semantics, recipe.chain()[0]
    try:
        data = load_dataset(
            config.dataset,
            semantics,
            config.data_dir,
            progress,
            first.input,
            config.feature_file,
            registry,
            first.maps,
            config.device,
        )
    except ZooError as error:
        if config.semantics or not semantics or "--semantics" not in str(error):
            raise
        raise ZooError(f"{error} (The recipe or its preset asks for '{semantics}'.)") from error
    separate = Setting.asked(config.unlabelled, config.shots).unlabelled == "separate"
    return (
        with_pool(data, Path(config.unlabelled or "").expanduser(), config.device, progress)
        if separate
        else data
    )


def resolve_run(
    config: RunConfig, resolved: ResolvedRecipe, data: Dataset, registry: Registry, code: str
) -> ResolvedRun:
    """With every check that needs the data, so that no folder is made for a run that cannot start."""
    recipe, setting = resolved.recipe, Setting.asked(config.unlabelled, config.shots)
    if config.seed < 0:
        raise ZooError(f"The seed is {config.seed}, and must be 0 or more.")
    if config.select == "test" and not (len(data.test_seen) and len(data.test_unseen)):
        raise ZooError(
            f"{data.name} lacks seen or unseen test rows, so there is no test H. Use `--select val`."
        )
    refuse(f"{data.name} cannot be run so", setting.problems(data))
    no_rows = replace(setting.final(data, config.seed), train=data.trainval[:0])
    check_evidence(recipe, (evidence := evidence_of(no_rows, data)).offers(), registry)
    if "shared space" in needs_of(
        recipe, registry
    ):  # building it shows whether its parts leave the space whole
        Trainer(registry, Hardware.choose("cpu")).build(recipe, replace(evidence, unlabelled=evidence.inputs))
    notes = run_notes(resolved, data, registry) + setting_notes(setting, data)
    check_rows(recipe, data, registry)
    if config.select == "val" and can_validate(data):
        split = setting.validation(data, config.seed)
        if split.seen == len(data.seen):
            notes.append(
                f"Of {split.seen} seen classes none can be held out, so the balance with unseen ones is a guess."
            )
        elif data.validation_classes is None:
            held = len(split.classes) - split.seen
            notes.append(
                f"{data.name} names no validation classes, so {held} seen classes were drawn from seed {config.seed}."
            )
    paper = resolved.document.presets.get("paper", {})
    table = resolved.document.datasets("paper").get(data.name, {})
    usual = resolved.document.content.get("input", "features")
    inputs = (table.get("semantics", "att"), paper.get("input", usual), None)
    same = (
        not (setting.unlabelled or setting.shots)
        and data.version == "recognised"
        and inputs == (data.semantics, recipe.input, recipe.features)
    )
    return ResolvedRun(
        recipe=recipe.model_copy(update={"semantics": data.semantics}),
        data=DataFacts(**{key: getattr(data, key) for key in DataFacts.model_fields}),
        code=code,
        seed=config.seed,
        selection=config.select,
        precision=config.precision,
        setting=setting,
        changes=config.flags(),
        notes=notes,
        published=table.get("published") if same else None,
        published_note=" ".join(filter(None, [paper.get("note"), table.get("note")])) if same else "",
    )


def load_again(
    facts: DataFacts,
    recipe: Recipe,
    dataset: str | Path | None,
    data_dir: str | Path | None,
    registry: Registry,
    progress: Progress,
    pool: bool = True,
    device: str = "auto",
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
    input, maps = recipe.chain()[0].input, recipe.chain()[0].maps
    data = load_dataset(
        source, facts.semantics, data_dir, progress, input, facts.feature_files, registry, maps, device
    )
    if pool and facts.pool_location:
        data = with_pool(data, facts.pool_location, device, progress)
    expected = {key: value for key, value in facts.fingerprints.items() if pool or key != "pool"}
    if changed := [key for key, value in expected.items() if data.fingerprints.get(key) != value]:
        raise ZooError(
            f"{data.location} is not the data that the run was made with: it differs in its "
            f"{' and '.join(changed).replace('_', ' ')}. Point --dataset at that data, or start a new run."
        )
    return data
