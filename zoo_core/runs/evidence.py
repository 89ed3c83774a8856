"""Which of a split's shots and unlabelled rows a recipe trains on, and which it takes in once it is calibrated."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo_core.data.dataset import Dataset
from zoo_core.data.settings import evidence_of, held_out_of
from zoo_core.data.splits import Split
from zoo_core.evaluation.metrics import Evaluation, Predictions
from zoo_core.evaluation.probabilities import Sample
from zoo_core.interfaces.data import Evidence, Inputs
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.roles import Choice
from zoo_core.model.adaptation import Adaptation
from zoo_core.model.fitted import FittedModel
from zoo_core.recipes.check import Wiring, needs_of
from zoo_core.recipes.recipe import Recipe, part_and_options
from zoo_core.registry.catalogue import catalogue
from zoo_core.registry.plugins import Registry


def _classifier(recipe: Recipe, registry: Registry) -> Any:
    return registry.part("classifier", recipe.parts["classifier"]["use"])


def _trains_on_pool(recipe: Recipe, registry: Registry) -> bool:
    needs = (Wiring(link, registry).needs for link in recipe.chain())
    return any("unlabelled" in own for each in needs for slot, own in each.items() if slot != "refiner")


def check_pool(recipe: Recipe, registry: Registry) -> None:
    """Refuse a pool that nothing would read."""
    if "unlabelled" in needs_of(recipe, registry) or _classifier(recipe, registry).adapts:
        return
    ways = [f"`--use refiner={name}`" for name in registry.parts["refiner"]]
    for name in registry.parts["loss"] if "generator" in recipe.parts else ():
        try:
            part, options = part_and_options(registry, "loss", {"use": name})
        except (ZooError, ValueError):
            continue
        ways += [f"`--use pool={name}`"] if "unlabelled" in part.needs(options) else []
    raise ZooError(
        f"{recipe.name} cannot learn from unlabelled rows. Add {' or '.join(ways)}, or run {catalogue().recommended}, "
        "or leave out --unlabelled."
    )


def first_pass(recipe: Recipe, split: Split, dataset: Dataset, registry: Registry) -> Split:
    """A fold for choosing what comes before any adaptation. Rows that only that will take are scored here too."""
    if _trains_on_pool(recipe, registry) or not has_adaptation(recipe, split, registry):
        return split
    shots = None if _classifier(recipe, registry).adapts else split.shots
    taken = split.train if shots is None else np.append(split.train, shots)
    return replace(split, held_out=np.setdiff1d(dataset.trainval, taken), shots=shots, unlabelled=None)


def training_evidence(recipe: Recipe, split: Split, dataset: Dataset, registry: Registry) -> Evidence[Inputs]:
    """Shots that no part takes as such are training rows like any other."""
    classifier = _classifier(recipe, registry)
    if not _trains_on_pool(recipe, registry):
        split = replace(split, unlabelled=None, own_pool=False)
    return evidence_of(split, dataset, shots_as_seen=not (classifier.takes_shots or classifier.adapts))


def has_adaptation(recipe: Recipe, split: Split, registry: Registry) -> bool:
    pool, adapts = split.own_pool or split.unlabelled is not None, _classifier(recipe, registry).adapts
    return (pool and (adapts or "refiner" in recipe.parts)) or (adapts and split.shots is not None)


def adaptation_of(fitted: FittedModel, split: Split, dataset: Dataset, progress: Progress) -> Adaptation:
    evidence = evidence_of(split, dataset)
    pool = evidence.unlabelled if evidence.unlabelled is not None and len(evidence.unlabelled) else None
    scored = split.unlabelled is not None and bool(np.isin(split.unlabelled, split.held_out).any())
    return Adaptation(fitted, evidence.shots, pool, evidence, progress, scored)


def each_adaptation(
    fitted: FittedModel, split: Split, dataset: Dataset, progress: Progress
) -> Iterator[tuple[Choice, Evaluation, Tensor]]:
    """Each way of taking in a fold's shots and pool, how it does on the held-out rows, and a sample of its scores."""
    adaptation, rows = adaptation_of(fitted, split, dataset, progress), held_out_of(split, dataset)
    with torch.no_grad():
        embedded = list(map(fitted.model, fitted.model.batches(rows.inputs, progress)))
    for choice in adaptation.choices():
        sample = Sample(len(rows), len(split.classes))
        chunks = map(sample.taken_from, adaptation.with_choice(choice).scores_of_embedded(embedded))
        yield (
            choice,
            Evaluation(Predictions.of(chunks, split.seen), rows.labels.numpy(), split.seen),
            sample.scores(),
        )
