"""A data set's photos and maps, which lie in files, on their way to another machine."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data.dataset import Dataset
from zoo_core.interfaces.maps import Maps
from zoo_core.interfaces.photos import Photos
from zoo_core.system.files import cache_dir, staged

Contents = dict[str, np.ndarray]  # bytes by path. Ray keeps arrays once on each node, for all of its workers


def _on_disk(data: Dataset) -> dict[str, tuple[str, Any]]:
    """Each field that has files, with the name under which it lists them."""
    fields = {key: getattr(data, key) for key in ("photos", "maps", "pool")}
    return {
        key: ("paths" if isinstance(each, Photos) else "files", each)
        for key, each in fields.items()
        if isinstance(each, Photos | Maps)
    }


def contents_of(data: Dataset) -> Contents:
    paths = {str(path) for name, each in _on_disk(data).values() for path in getattr(each, name)}
    return {path: np.memmap(path, mode="r").view(np.ndarray) for path in paths}


def received(data: Dataset, contents: Contents) -> Dataset:
    """The data set, with any files that were sent along in this machine's cache."""
    for key, (name, each) in _on_disk(data).items() if contents else ():
        here: dict[str, Path] = {}
        for path, digest in zip(map(str, getattr(each, name)), each.digests, strict=True):
            if path not in here:
                here[path] = cache_dir() / "received" / hashlib.sha256(digest).hexdigest()[:32]
                if not here[path].exists():
                    with staged(here[path]) as partial:
                        contents[path].tofile(partial)
        moved = [str(here[str(path)]) if name == "paths" else here[str(path)] for path in getattr(each, name)]
        changed: dict[str, Any] = {key: replace(each, **{name: np.array(moved, dtype=object)})}
        data = replace(data, **changed)
    return data
