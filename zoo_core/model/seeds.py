"""Random numbers that repeat, and that leave the caller's own alone."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def derive(seed: int, *purpose: object) -> int:
    """A seed for one purpose, so that adding or dropping a part leaves the others' draws as they were."""
    return int.from_bytes(hashlib.sha256(repr((seed, *purpose)).encode()).digest()[:7])


def reseed(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators for a block, and give the caller's state back after it."""
    accelerator = None if device.type == "cpu" else torch.get_device_module(device)
    before = torch.get_rng_state(), accelerator and accelerator.get_rng_state()
    reseed(seed, device)
    try:
        yield
    finally:
        torch.set_rng_state(before[0])
        if accelerator:
            accelerator.set_rng_state(before[1])
