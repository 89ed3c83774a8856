"""What `--reject 0.05` rejects: rejection.py DATASET STRANGERS [CLASS...]

Both are imports through one backbone. Any classes that are named are left out of the strangers.
"""

import sys
import tempfile

import numpy as np
from common import show

import zoo_core
from zoo_core.data.load import load_dataset


def main(dataset: str, strangers: str, *left_out: str) -> None:
    data, others = load_dataset(dataset), load_dataset(strangers)
    kept = ~np.isin(np.array(others.class_names)[others.labels], left_out)
    rows = {
        "seen": data.features[data.test_seen],
        "unseen": data.features[data.test_unseen],
        "strangers": others.features[kept],
    }
    with tempfile.TemporaryDirectory() as folder:
        model = zoo_core.load(zoo_core.run("blend", dataset, out=folder).run).with_reject(0.05)
        show({name: 100 * model.predict(each).count(None) / len(each) for name, each in rows.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
