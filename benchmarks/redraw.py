"""Writes a data set again with other unseen classes: redraw.py DATASET SEMANTICS SEED OUT

As many classes as before are unseen, and a fifth of each seen class's rows is for the test.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import stored

from zoo_core.data.load import load_dataset
from zoo_core.data.splits import draw_share


def main(dataset: str, semantics: str, seed: str, out: str) -> None:
    data, rng = load_dataset(dataset, semantics), np.random.default_rng(int(seed))
    unseen = np.isin(data.labels, rng.choice(len(data.class_vectors), len(data.unseen), replace=False))
    rows = np.flatnonzero(~unseen)
    test = draw_share(rows, data.labels, 0.2, rng, data.originals, np.flatnonzero(unseen))
    splits = {"trainval": np.setdiff1d(rows, test), "test_seen": test, "test_unseen": np.flatnonzero(unseen)}
    stored(replace(data, validation_classes=None, **splits), Path(out))  # type: ignore[arg-type]


if __name__ == "__main__":
    main(*sys.argv[1:])
