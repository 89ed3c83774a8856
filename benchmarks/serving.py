"""A deployed model's speed: serving.py features | photos DATASET [COUNT] | accuracy DATASET PRECISION...

DATASET is an import of photos through an image-text model, such as CUB50 through SigLIP.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import ZOO, apart, made_up, measure, show, stored

import zoo_core
from zoo_core.data.importer.prompts import cleaned
from zoo_core.data.load import load_dataset
from zoo_core.evaluation.harmonic import harmonic

SERVE = (
    "import sys, numpy, onnxruntime; "
    "print(onnxruntime.InferenceSession(sys.argv[1]).run(['scores'], {'inputs': numpy.load(sys.argv[2])})[0].argmax())"
)


def seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def _one_row(run: str, rows: np.ndarray) -> float:
    """Median milliseconds."""
    model = zoo_core.load(run)
    return 1e3 * float(np.median([seconds(partial(model.predict, row[None])) for row in rows]))


def features(folder: Path) -> None:
    """`blend` on made-up data with 1,000 classes and 2,048 features."""
    data, row, file = made_up(8000, 800, 200, 2048, 312), folder / "row.npy", folder / "model.onnx"
    run = zoo_core.run("blend", stored(data, folder / "data"), out=folder / "run", set={"folds": 1}).run
    np.save(row, data.features[:1])
    zoo_core.export(run, file)
    ours, served = (
        measure(each, 3)[0] for each in ([ZOO, "predict", run, row], [sys.executable, "-c", SERVE, file, row])
    )
    show(
        {
            "one row, ms": apart(_one_row, run, data.features[:500]),
            "zoo predict": ours,
            "exported": served,
            "ratio": ours / served,
        }
    )


def _rivals(backbone: str, names: list[str]) -> dict[str, Callable[[list[str]], object]]:
    """transformers' pipeline, and a script that embeds its prompts once. Both as they come, in float32."""
    from PIL import Image
    from transformers import AutoProcessor, pipeline

    piped: Any = pipeline("zero-shot-image-classification", backbone)
    model, processor = piped.model, AutoProcessor.from_pretrained(backbone)
    prompts = processor(
        text=[f"a photo of a {name}." for name in names], padding="max_length", return_tensors="pt"
    )
    texts = torch.nn.functional.normalize(model.get_text_features(**prompts).pooler_output)

    def script(paths: list[str]) -> None:
        for start in range(0, len(paths), 16):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + 16]]
            found = model.get_image_features(**processor(images=images, return_tensors="pt")).pooler_output
            (found @ texts.T).argmax(1)

    return {"pipeline": lambda paths: piped(paths, candidate_labels=names), "script": script}


def photos(folder: Path, dataset: str, count: str = "48") -> None:
    """Photos a second. The pipeline gets a sixteenth of them."""
    run, data = zoo_core.run("blend", dataset, out=folder / "run").run, load_dataset(dataset, input="images")
    assert data.photos is not None
    paths = data.photos.paths[data.test_unseen][: int(count)].tolist()
    with torch.inference_mode():
        sides = _rivals(data.origin["backbone"], cleaned(data.class_names))
    sides |= {each: zoo_core.load(run, precision=each).predict for each in ("auto", "float32", "int8")}
    for name, classify in sides.items():
        some = paths[:: 16 if name == "pipeline" else 1]
        with torch.no_grad():
            classify(some[:1])
            show({"side": name, "photos a second": len(some) / seconds(partial(classify, some))})


def accuracy(folder: Path, dataset: str, *precisions: str) -> None:
    """H on the test photos, with the backbone in each precision."""
    result, data = zoo_core.run("blend", dataset, out=folder / "run"), load_dataset(dataset, input="images")
    assert data.photos is not None
    for precision in precisions:
        model, found = zoo_core.load(result.run, precision=precision), []
        for rows in (data.test_unseen, data.test_seen):
            labels = np.array(data.class_names)[data.labels[rows]]
            hits = np.array(model.predict(data.photos.paths[rows].tolist())) == labels
            found.append(100 * np.mean([hits[labels == each].mean() for each in set(labels)]))
        show(
            {
                "precision": precision,
                "H": float(harmonic(*found)),
                "H of the stored features": result.harmonic,
            }
        )


if __name__ == "__main__":
    os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with tempfile.TemporaryDirectory() as name:
        cases: dict[str, Callable[..., None]] = {"features": features, "photos": photos, "accuracy": accuracy}
        cases[sys.argv[1]](Path(name), *sys.argv[2:])
