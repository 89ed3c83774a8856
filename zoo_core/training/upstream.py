"""What `--features` trains first is kept in the cache, under a key that covers all it depends on."""

import json
from collections.abc import Callable

import numpy as np
from safetensors import SafetensorError

from zoo_core.data.dataset import fingerprint
from zoo_core.interfaces.data import Evidence, Inputs
from zoo_core.interfaces.maps import Maps
from zoo_core.interfaces.photos import Photos
from zoo_core.model.network import Model
from zoo_core.system.files import cache_dir


def fingerprint_of(evidence: Evidence[Inputs]) -> str:
    arrays = (each.digests if isinstance(each, Photos | Maps) else each for each in evidence.arrays())
    classes = evidence.classes
    read = json.dumps([classes.names, classes.texts, classes.attribute_names, evidence.sets])
    return fingerprint(
        *(np.asarray(each) for each in arrays if each is not None), np.frombuffer(read.encode(), np.uint8)
    )


def load_or_train(model: Model, key: str, train: Callable[[], Model]) -> bool:
    """Give `model` the weights stored under `key`, training them if need be. True if they were there."""
    from filelock import FileLock

    path = cache_dir() / "features" / f"{key}.safetensors"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):  # of runs that start together, one trains
        try:
            model.load(path)
        except (FileNotFoundError, SafetensorError):
            train().save(path)
            model.load(path)
            return False
    return True
