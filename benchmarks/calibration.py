"""What correcting the calibration for the share of unseen classes gains: calibration.py DATASET...

No test row is used. Each task is cut from a set's training rows, with 40, 50 or 70% of its seen classes as unseen
ones, and a quarter of the rest for validation. Each line is the mean H of three draws.
"""

import sys
from dataclasses import replace
from itertools import product

import numpy as np
from common import show

from zoo_core.data.dataset import Dataset
from zoo_core.data.load import load_dataset
from zoo_core.data.settings import Setting, held_out_of
from zoo_core.data.splits import final_split, validation_split
from zoo_core.interfaces.hardware import Hardware
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.resolve import resolve
from zoo_core.registry.plugins import Registry
from zoo_core.runs import protocol
from zoo_core.training.trainer import Trainer


def task_within(whole: Dataset, share: float, seed: int) -> Dataset:
    def some(classes: np.ndarray, share: float) -> np.ndarray:
        count = max(2, round(share * len(classes)))
        return np.sort(np.random.default_rng(seed).choice(classes, count, replace=False))

    unseen = some(whole.seen, share)
    split = validation_split(replace(whole, validation_classes=unseen), seed)
    is_unseen = np.isin(whole.labels[split.held_out], unseen)
    return replace(
        whole,
        trainval=split.train,
        test_seen=split.held_out[~is_unseen],
        test_unseen=split.held_out[is_unseen],
        validation_classes=some(split.classes[: split.seen], 0.25),
    )


def scores(method: str, data: Dataset, seed: int) -> list[float]:
    """H without the correction, with it, and at the best calibration."""
    registry = Registry()
    recipe = resolve(RecipeConfig(method), None, registry).recipe
    trainer = Trainer(registry, Hardware.choose("cpu", "float32"), seed)
    candidates = protocol.validate(recipe, data, Setting(), trainer)
    fitted = protocol.refit(recipe, data, Setting(), trainer, candidates).fitted
    found = protocol.test(fitted, held_out_of(final_split(data), data), trainer.progress)
    plain = max(candidates, key=lambda candidate: candidate.harmonic).calibration
    return [
        found.accuracies(each).harmonic or 0.0
        for each in (plain, fitted.calibration, found.best_calibration())
    ]


if __name__ == "__main__":
    for whole in map(load_dataset, sys.argv[1:]):
        for method, share in product(("blend", "eszsl", "sae"), (0.4, 0.5, 0.7)):
            draws = [scores(method, task_within(whole, share, seed), seed) for seed in (20, 21, 22)]
            means = dict(zip(("plain", "corrected", "best"), np.mean(draws, 0).tolist(), strict=True))
            show({"data": whole.name, "method": method, "unseen_share": share} | means)
