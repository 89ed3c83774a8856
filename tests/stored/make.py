"""Writes the fixtures of today's formats into a new folder: python tests/stored/make.py tests/stored/format-N

Folders of earlier formats are never written again. They stand for what users have stored. The data is made up.
"""

import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import zoo_core
from helpers import INPUTS, ON_ARRAYS, needs_shared_space, quick_run, rows_for, toy_arrays, toy_for
from zoo_core.training.log import EpochTerms

Path(sys.argv[1]).mkdir()
os.chdir(sys.argv[1])
os.environ["ZOO_CACHE_DIR"] = "cache"
SIZES = {"classes": 8, "unseen": 2, "per_class": 5, "width": 6, "attributes": 3}
arrays = toy_arrays(**SIZES)
np.save("rows.npy", arrays["features"].T.astype(np.float32))
Path("labels.txt").write_text("\n".join(f"kind {label - 1}" for label in arrays["labels"].ravel()))
lines = [f"kind {number},{','.join(map(str, vector))}" for number, vector in enumerate(arrays["att"].T)]
Path("classes.csv").write_text("\n".join(["class,a,b,c", *lines]))
zoo_core.import_data(
    "dataset", features="rows.npy", labels="labels.txt", classes="classes.csv", unseen=["kind 6,kind 7"]
)

quick_run("dataset", out="run", precision="float32")
with (
    suppress(KeyboardInterrupt),
    patch.object(EpochTerms, "add", lambda *_: signal.raise_signal(signal.SIGINT)),
):
    quick_run("dataset", out="stopped", precision="float32")
for method, front in [*((method, None) for method in ON_ARRAYS), ("eszsl", "tik")]:
    special = needs_shared_space(method) or INPUTS[method] == "maps"
    data = toy_for(method, f"cache/{method}", **SIZES) if special else "dataset"
    run = Path(quick_run(data, method, features=front, out=f"models/{method}{'-chain' if front else ''}").run)
    np.save(run / "scores.npy", zoo_core.load(run).scores(rows_for(method, np.load("rows.npy")))[::8])
    for path in list(run.iterdir()):
        if path.suffix not in (".npy", ".safetensors") and path.name != "model.json":
            shutil.rmtree(path) if path.is_dir() else path.unlink()

for path in [*Path().glob("*/run.json"), Path("run/result.json")]:
    record = json.loads(path.read_text())
    record["data"]["location"] = "dataset"
    path.write_text(json.dumps(record, indent=2))
for path in [*Path().glob("*/.lock"), Path("labels.txt"), Path("classes.csv")]:
    path.unlink()
shutil.rmtree("cache")
