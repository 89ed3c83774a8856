"""Named tensors, on their way to and from a file."""

import errno
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from zoo_core.interfaces.files import staged


def save_tensors(path: Path, tensors: Mapping[str, Tensor], facts: dict[str, str] | None = None) -> None:
    """The file appears whole, or what was there before stays."""
    plain, storages = {}, set()
    for key, value in tensors.items():
        value = value.detach().cpu().contiguous()
        storage = value.untyped_storage().data_ptr()
        plain[key] = value.clone() if storage in storages else value  # safetensors refuses shared memory
        storages.add(storage)
    with staged(path) as staging:
        try:
            save_file(plain, staging, facts)
        except SafetensorError as error:  # it reports a failed write as its own kind of error
            raise OSError(errno.EIO, f"Could not be written: {error}", str(path)) from error


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{key}": value for key, value in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The reverse of `prefixed`."""
    return {key[len(prefix) + 1 :]: value for key, value in tensors.items() if key.startswith(f"{prefix}/")}
