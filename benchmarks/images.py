"""Photos a second: feature extraction and TIK's fast preset, each beside a plain timm loop.

DATASET is a folder from `zoo data import --images`. The plain loops transform each photo with PIL through
torchvision, and run the whole backbone in float32.
"""

import argparse
import os
import tempfile
import time
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import timm
import torch
from common import final_pass, show
from PIL import Image
from torch.nn import functional as F
from torchvision import transforms

from zoo_core.data.dataset import Dataset
from zoo_core.data.load import load_dataset
from zoo_core.data.photos.extraction import Extractor
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.config import RecipeConfig

MODEL, BATCH = "resnet18.a1_in1k", 32


def opened(paths: Any, transform: Any) -> torch.Tensor:
    return torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])


def extraction(photos: Photos, name: str, hardware: Hardware) -> dict[str, float]:
    model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    extractor = Extractor.named(name)
    with torch.no_grad():
        model(opened(photos.paths[:BATCH], transform))
        started = time.perf_counter()
        theirs = torch.cat(
            [model(opened(photos.paths[at : at + BATCH], transform)) for at in range(0, len(photos), BATCH)]
        )
        plain = len(photos) / (time.perf_counter() - started)
    list(extractor.batches(photos.paths[:BATCH].tolist(), hardware, Progress()))
    started = time.perf_counter()
    ours = torch.from_numpy(extractor.features(photos, hardware, Progress()))
    zoo = len(photos) / (time.perf_counter() - started)
    return {
        "zoo": zoo,
        "plain": plain,
        "ratio": zoo / plain,
        "mean_cosine": F.cosine_similarity(ours, theirs).mean().item(),
    }


def plain_tik(data: Dataset, photos: Photos, steps: int) -> float:
    """Two views, a query and a key encoder, only the last stage trained. It leaves out TIK's heads, in its favour."""
    query: Any = timm.create_model(MODEL, num_classes=len(data.class_vectors)).requires_grad_(False)
    key = deepcopy(query)
    optimiser = torch.optim.Adam(
        [*query.layer4.requires_grad_().parameters(), *query.fc.requires_grad_().parameters()]
    )
    view = transforms.Compose(
        [
            transforms.RandomApply([transforms.RandomRotation(30)]),
            transforms.RandomResizedCrop(224),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(0.45, 0.225),
        ]
    )
    ends = []
    for step in range(steps + 1):
        rows = np.random.default_rng(step).choice(len(photos), BATCH)
        logits, keys = query(opened(photos.paths[rows], view)), key(opened(photos.paths[rows], view))
        loss = F.cross_entropy(logits, torch.from_numpy(data.labels[rows])) + F.cross_entropy(
            logits @ keys.T, torch.arange(BATCH)
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        ends.append(time.perf_counter())
    return steps * BATCH / (ends[-1] - ends[0])


def tik(data: Dataset, photos: Photos, hardware: Hardware, steps: int) -> dict[str, float]:
    data = replace(data, trainval=data.trainval[:: len(data.trainval) // (steps * BATCH)][: steps * BATCH])
    config = RecipeConfig(
        "tik",
        input="images",
        use={"warm_up": "none", "alignment": "none"},
        set={"main.batches.per_epoch": steps, "main.batches.size": BATCH},
        epochs=2,
    )
    training = final_pass(config, data, hardware)
    list(training.train())
    zoo, plain = steps * BATCH / training.position.log[-1]["seconds"], plain_tik(data, photos, steps)
    return {"zoo": zoo, "plain": plain, "ratio": zoo / plain}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--photos", type=int, default=160)
    given, hardware = parser.parse_args(), Hardware.choose("cpu")
    data = load_dataset(given.dataset, input="images")
    assert data.photos
    with tempfile.TemporaryDirectory() as cache:
        os.environ["ZOO_CACHE_DIR"] = cache
        cases = {
            f"extraction, {name}": extraction(data.photos[: given.photos], name, hardware)
            for name in (MODEL, "resnet50.a1_in1k")
        }
        cases["tik, fast"] = tik(data, data.photos, hardware, given.photos // BATCH)
    for name, found in cases.items():
        show({"case": name} | found)


if __name__ == "__main__":
    main()
