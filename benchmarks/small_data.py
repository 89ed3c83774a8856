"""`blend` on 9 seen and 3 unseen classes that are drawn from a data set: small_data.py DATASET DRAWS [ROWS...]

ROWS are numbers of training rows for each seen class; the default is three quarters of a class. All other rows are tested.
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import show

import zoo_core
from zoo_core.data.dataset import Dataset
from zoo_core.data.imported import write_imported
from zoo_core.data.load import load_dataset

SEEN, UNSEEN = 9, 3


def drawn(whole: Dataset, rows_each: int | None, seed: int) -> Dataset:
    rng = np.random.default_rng(seed)
    classes = rng.permutation(len(whole.class_names))[: SEEN + UNSEEN]
    rows = [rng.permutation(np.flatnonzero(whole.labels == each)) for each in classes]
    labels = np.arange(len(classes)).repeat(list(map(len, rows)))
    trains = np.concatenate([np.arange(len(each)) < (rows_each or 0.75 * len(each)) for each in rows]) & (
        labels < SEEN
    )
    return replace(
        whole,
        features=whole.features[np.concatenate(rows)],
        labels=labels,
        class_vectors=whole.class_vectors[classes],
        class_names=[whole.class_names[each] for each in classes],
        trainval=np.flatnonzero(trains),
        test_seen=np.flatnonzero(~trains & (labels < SEEN)),
        test_unseen=np.flatnonzero(labels >= SEEN),
        validation_classes=None,
        image_files=None,
        class_texts=None,
        other_vectors={},
        backbone=None,
    )


def result_on(data: Dataset) -> zoo_core.Result:
    with TemporaryDirectory() as folder:
        write_imported(data, Path(folder))
        return zoo_core.run("blend", folder, out=Path(folder, "run"), device="cpu")


if __name__ == "__main__":
    whole = load_dataset(sys.argv[1])
    for rows_each in [int(each) for each in sys.argv[3:]] or [0]:
        results = [result_on(drawn(whole, rows_each, seed)) for seed in range(int(sys.argv[2]))]
        scores = np.array([[each.harmonic, each.best_harmonic] for each in results], dtype=float)
        lost = scores[:, 1] - scores[:, 0]
        found = {"harmonic": scores[:, 0].mean(), "lost_mean": lost.mean(), "lost_worst": lost.max()}
        if plain := [each.zero_shot.harmonic for each in results if each.zero_shot]:
            gains = scores[:, 0] - np.array(plain)
            found |= {
                "over_zero_shot": gains.mean(),
                "worst": gains.min(),
                "draws_1_below": (gains < -1).sum(),
            }
        show({"data": whole.name, "rows": rows_each} | {key: float(value) for key, value in found.items()})
