"""Cuts a timm model into a frozen front and its last stage, whatever its family."""

from typing import Any

import torch
from torch import Tensor, nn

STACKS = ("blocks", "stages", "layers", "features")  # what timm calls a model's run of stages


class _Reached(Exception):
    """Ends a forward pass at the cut."""


def front(model: Any, cut: nn.Module, pixels: Tensor) -> Tensor:
    """What the model feeds to its module `cut`."""

    def stop(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        raise _Reached(inputs[0])

    with cut.register_forward_pre_hook(stop):
        try:
            model.forward_features(pixels)
        except _Reached as reached:
            return reached.args[0]
    raise AssertionError("the cut is a module that the model never calls")


@torch.no_grad()
def last_stage(model: Any, pixels: Tensor) -> list[str] | None:
    """The modules from the last stage on, by name; of a transformer, from its last quarter of blocks on.

    None if calling them in a row does not give what the model gives.
    """
    units: dict[str, nn.Module] = {}
    for name, child in model.named_children():
        inner = {f"{name}.{key}": each for key, each in child.named_children()} if name in STACKS else {}
        units |= inner or {name: child}
    called: list[str] = []
    hooks = [
        unit.register_forward_pre_hook(lambda *_, name=name: called.append(name))
        for name, unit in units.items()
    ]
    expected = model.forward_features(pixels)
    for hook in hooks:
        hook.remove()
    stages = [
        name for name in called if name.startswith((*STACKS, "layer", "s")) and list(units[name].parameters())
    ]
    if len(stages) < 2:
        return None
    names = called[called.index(stages[-max(1, len(stages) // 4)]) :]
    try:
        found = nn.Sequential(*(units[name] for name in names))(front(model, units[names[0]], pixels))
        return names if torch.allclose(found, expected, atol=1e-4) else None
    except (TypeError, RuntimeError):
        return None


@torch.no_grad()
def takes_crops(model: Any, tail: nn.Sequential, pixels: Tensor) -> bool:
    """Whether the front gives [channels, height, width] maps, and the last stage takes them at any size."""
    maps = front(model, tail[0], pixels)
    if maps.ndim != 4 or maps.shape[2] != maps.shape[3] or maps.shape[1] == maps.shape[2]:
        return False
    try:
        return all(tail(maps[..., cut:, cut:]).ndim == 4 for cut in (1, 2) if cut < maps.shape[2] - 1)
    except (AssertionError, RuntimeError):  # attention over fixed positions
        return False
