"""One small made-up data set as data frames, to be saved in many ways."""

from pathlib import Path

import numpy as np
import pandas as pd

import zoo_core
from zoo_core.data.load import load_dataset

RNG = np.random.default_rng(0)
NAMES = ["Abbé", "blue whale", "cat", "dog", "eel", "fox", "gnu", "hen", "ibis", "jay"]
VECTORS = RNG.integers(1, 64, (10, 4)) / 64
NUMBERS = np.arange(40) % 10
X = (
    np.round(64 * (VECTORS[NUMBERS] @ RNG.normal(size=(4, 6)) * 3 + 0.2 * RNG.normal(size=(40, 6)))) / 64
).astype("f4")
Y = np.array(NAMES)[NUMBERS]
SPLIT = np.where((np.arange(40) >= 30) | (NUMBERS >= 8), "test", "train")
FEATURES = pd.DataFrame(X, columns=list("uvwxyz"))
LABELS = pd.DataFrame({"animal": Y})
CLASSES = pd.DataFrame({"species": NAMES} | dict(zip(("größe", "b", "c", "d"), VECTORS.T, strict=True)))
FILES = [f"img_{row:03}.jpg" for row in range(40)]


def import_files(**given):
    """The clean files, but for those that are given. A data frame is saved as CSV."""
    arguments = {"features": FEATURES, "labels": LABELS, "classes": CLASSES, "unseen": "ibis,jay"} | given
    for key, value in arguments.items():
        if isinstance(value, pd.DataFrame):
            arguments[key] = f"given-{key}.csv"
            value.to_csv(arguments[key], index=False)
    out = f"out{len(list(Path().glob('out*')))}"
    (report,) = zoo_core.import_data(out, **arguments)
    return load_dataset(out), report


def assert_clean(**given):
    data, report = import_files(**given)
    assert np.array_equal(data.features, X)
    assert np.array_equal(data.labels, NUMBERS)
    assert np.array_equal(data.class_vectors, VECTORS)
    assert data.unseen.tolist() == [8, 9]
    return data, report
