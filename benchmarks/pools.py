"""What good and bad pools do to a method's H: pools.py METHOD DATASET [SEMANTICS]

Each of five draws halves the test rows. The pools are made from one half, and the other is scored. Strangers are the
rows of half of the unseen classes, which the model is then not told of. Validation and the fit are those of seed 0.
"""

import sys
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from common import show

from zoo_core.data.dataset import Dataset
from zoo_core.data.load import load_dataset
from zoo_core.data.settings import Setting, evidence_of, held_out_of
from zoo_core.data.splits import final_split
from zoo_core.interfaces.data import Inputs, Labelled
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.progress import Progress
from zoo_core.model.adaptation import Adaptation
from zoo_core.model.fitted import FittedModel
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.resolve import resolve
from zoo_core.registry.plugins import Registry
from zoo_core.runs import protocol
from zoo_core.training.trainer import Trainer

DRAWS = 5


def pools(data: Dataset, rows: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    labels, classes, features = data.labels[rows], len(data.class_names), data.features[rows]
    kept = np.minimum(rng.dirichlet(np.full(classes, 0.5)) * classes, 1)
    yield "half", features
    yield "skewed", features[rng.random(len(rows)) < kept[labels]]
    yield "half_absent", features[(rng.random(classes) < 0.5)[labels]]
    yield "seen_only", features[np.isin(labels, data.seen)]
    yield "unseen_only", features[np.isin(labels, data.unseen)]
    yield "one_seen", features[labels == rng.choice(np.intersect1d(labels, data.seen))]
    yield "one_unseen", features[labels == rng.choice(np.intersect1d(labels, data.unseen))]
    yield "ten_rows", features[:10]
    yield "noise", rng.permuted(features, axis=0)


def harmonic(fitted: FittedModel, rows: Labelled[Inputs]) -> float:
    return protocol.test(fitted, rows, Progress()).accuracies(fitted.calibration).harmonic or 0.0


def gains(method: str, data: Dataset) -> dict[str, float]:
    """The mean H with no pool, and each pool's mean change of it."""
    registry = Registry()
    recipe, trainer = (
        resolve(RecipeConfig(method), None, registry).recipe,
        Trainer(registry, Hardware.choose("cpu")),
    )
    best = max(
        protocol.validate(recipe, data, Setting(unlabelled="separate"), trainer),
        key=lambda each: each.harmonic,
    )
    whole, found = final_split(data), dict[str, list[float]]()
    for strangers in (data.unseen[:0], data.unseen[::2]):
        split = replace(whole, classes=whole.classes[~np.isin(whole.classes, strangers)])
        evidence = evidence_of(split, data)
        model = trainer.build(recipe, evidence)
        model.fit_classifier(trainer.fit(model, evidence).data, best.choice)
        start, plain = (
            deepcopy(model.state_dict()),
            FittedModel.of(model, best.calibration + best.correction, best.temperature),
        )
        for seed in range(DRAWS):
            rng = np.random.default_rng(seed)
            given, scored = np.array_split(rng.permutation(whole.held_out), 2)
            rows = held_out_of(
                replace(split, held_out=scored[~np.isin(data.labels[scored], strangers)]), data
            )
            before = harmonic(plain, rows)
            found.setdefault("none", []).extend([] if len(strangers) else [before])
            strange = [("strangers", data.features[given[np.isin(data.labels[given], strangers)]])]
            for name, pool in strange if len(strangers) else pools(data, given, rng):
                adaptation = Adaptation(plain, None, torch.from_numpy(pool), evidence, trainer.progress)
                found.setdefault(name, []).append(
                    harmonic(adaptation.with_choice(best.adapted.choice if best.adapted else None), rows)
                    - before
                )
                model.load_state_dict(start)
    return {name: float(np.mean(each)) for name, each in found.items()}


if __name__ == "__main__":
    dataset = load_dataset(sys.argv[2], next(iter(sys.argv[3:]), None))
    show(
        {"method": sys.argv[1], "data": dataset.name, "semantics": dataset.semantics}
        | gains(sys.argv[1], dataset)
    )
