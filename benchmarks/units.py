"""Test H as a table's columns are given, and with 20 in other units, 10 of them offset: units.py DATASET METHOD..."""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import show, stored

import zoo_core
from zoo_core.data.dataset import Dataset
from zoo_core.data.load import load_dataset

SCALED, OFFSET = 20, 10


def in_other_units(data: Dataset) -> Dataset:
    """Factors from 0.001 to 1,000, and offsets of about 20 standard deviations."""
    rng, features = np.random.default_rng(0), data.features.astype(np.float64)
    columns = rng.permutation(features.shape[1])[:SCALED]
    features[:, columns[:OFFSET]] += 20 * rng.normal(size=OFFSET) * features[:, columns[:OFFSET]].std(0)
    features[:, columns] *= 10.0 ** rng.choice([-3, -2, -1, 1, 2, 3], SCALED)
    return replace(data, features=features.astype(np.float32))


if __name__ == "__main__":
    given = load_dataset(sys.argv[1])
    with TemporaryDirectory() as home:
        sets = {"given": given, "other_units": in_other_units(given)}
        folders = {name: stored(data, Path(home, name)) for name, data in sets.items()}
        for method in sys.argv[2:]:
            scores = {
                name: zoo_core.run(method, folder, out=Path(home, f"{method}-{name}"), device="cpu").harmonic
                for name, folder in folders.items()
            }
            show({"method": method, **scores})
