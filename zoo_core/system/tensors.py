"""Named tensors, on their way to and from a file."""

import errno
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from zoo_core.system.files import staged, usual_mode


def save_tensors(path: Path, tensors: Mapping[str, Tensor], facts: dict[str, str] | None = None) -> None:
    """The file appears whole, or what was there before stays."""
    plain, storages = {}, set()
    for key, value in tensors.items():
        value = value.detach().cpu().contiguous()
        storage = value.untyped_storage().data_ptr()
        plain[key] = value.clone() if storage in storages else value  # safetensors refuses shared memory
        storages.add(storage)
    with staged(path) as staging, usual_mode(staging):
        try:
            save_file(plain, staging, facts)
        except SafetensorError as error:  # it reports a failed write as its own kind of error
            raise OSError(errno.EIO, f"Could not be written: {error}", str(path)) from error


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{key}": value for key, value in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The reverse of `prefixed`."""
    return {key[len(prefix) + 1 :]: value for key, value in tensors.items() if key.startswith(f"{prefix}/")}


OUTLINE = "outline.json"


def flattened(state: Mapping[str, Any]) -> dict[str, Tensor]:
    """A state that nests numbers and tensors, as an optimiser's does, as tensors alone. Nothing is pickled."""
    if all(isinstance(value, Tensor) for value in state.values()):
        return dict(state)
    tensors: dict[str, Tensor] = {}

    def outline(value: Any) -> Any:
        if isinstance(value, Tensor):
            tensors[key := str(len(tensors))] = value
            return {"tensor": key}
        if isinstance(value, Mapping):
            return {"items": [[key, outline(each)] for key, each in value.items()]}
        if isinstance(value, list | tuple):
            return {"tuple" if isinstance(value, tuple) else "list": list(map(outline, value))}
        return value

    text = json.dumps(outline(state), default=float)
    return tensors | {OUTLINE: torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)}


def unflattened(tensors: dict[str, Tensor]) -> Any:
    def value_of(entry: dict[str, Any]) -> Any:
        ((kind, content),) = entry.items()
        return (
            tensors[content]
            if kind == "tensor"
            else {"items": dict, "tuple": tuple, "list": list}[kind](content)
        )

    return (
        json.loads(tensors[OUTLINE].numpy().tobytes(), object_hook=value_of)
        if OUTLINE in tensors
        else tensors
    )
