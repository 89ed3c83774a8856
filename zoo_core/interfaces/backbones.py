"""Image backbones, from timm."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache
from math import isqrt
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.errors import ZooError, extra, suggest
from zoo_core.interfaces.photos import timm_name


def make_backbone(name: str, weights: str = "random", **arguments: Any) -> Any:
    """A timm model without its classifier. `weights` is "pretrained", "random" or a file's path."""
    timm = extra("timm", "images")
    name = timm_name(name)
    if ":" not in name and not timm.is_model(name):  # hf-hub:OWNER/NAME has its configuration there
        raise ZooError(f"timm has no model called '{name}'. {suggest(name, timm.list_models())}")
    if weights not in ("pretrained", "random"):
        if not Path(weights).expanduser().is_file():
            raise ZooError(f"There is no weights file at {weights}. Give a path, 'pretrained' or 'random'.")
        arguments["pretrained_cfg_overlay"] = {"file": str(Path(weights).expanduser())}
    try:
        model = timm.create_model(name, pretrained=weights != "random", num_classes=0, **arguments)
    except Exception as error:  # the hub's client, the file readers and torch each have their own
        cause = " ".join(str(error).split())[:200]
        if weights == "random":
            raise ZooError(f"timm cannot build {name} ({cause}). Check its name and tag.") from error
        raise ZooError(
            f"The weights of {name} could not be loaded ({weights}: {cause}). Download them from "
            f"https://huggingface.co/timm, and give the file's path as the backbone's weights."
        ) from error
    return model.eval().to(memory_format=torch.channels_last)


def blueprint(name: str) -> dict[str, Any]:
    """For a model from the hub or a folder, the arguments with which `make_backbone` builds it offline."""
    from timm.models import _hub, parse_model_name

    source, place = parse_model_name(timm_name(name))
    if source not in ("hf-hub", "local-dir"):
        return {}
    load = _hub.load_model_config_from_hf if source == "hf-hub" else _hub.load_model_config_from_path
    _, architecture, arguments = load(place)
    return {"name": architecture} | {key: value for key, value in arguments.items() if key != "num_classes"}


def made_up_views(height: int, width: int) -> Tensor:
    """Three photos of soft patches of colour, [3, height, width, 3] in uint8, and always the same."""
    patches = 255 * torch.rand(3, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    return F.interpolate(patches, (height, width), mode="bilinear").permute(0, 2, 3, 1).byte().contiguous()


def pixels(backbone: Any, views: Tensor) -> Tensor:
    """[batch, height, width, 3] in uint8 -> what the backbone was trained on, channels last."""
    return normalised(views, backbone.pretrained_cfg["mean"], backbone.pretrained_cfg["std"])


def normalised(views: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    """The same, for a mean and a deviation that are given as shares of white."""
    levels = (
        _levels.__wrapped__ if torch.compiler.is_compiling() else _levels
    )  # a tracer's tensors must not be kept
    centre, spread = (levels(tuple(each), views.device) for each in (mean, std))
    return views.float().sub_(centre).div_(spread).permute(0, 3, 1, 2)


@cache
def _levels(shares: tuple[float, ...], device: torch.device) -> Tensor:
    """Kept, since a copy to a GPU would stall each step."""
    return 255 * torch.tensor(shares, device=device)


def patches(found: Tensor, backbone: Any) -> Tensor:
    """[batch, positions, channels], from a backbone's map or its tokens, less any class and register tokens."""
    if found.ndim == 3:
        return found[:, -(isqrt(found.shape[1] - getattr(backbone, "num_prefix_tokens", 0)) ** 2) :]
    return (found if getattr(backbone, "output_fmt", "") == "NHWC" else found.permute(0, 2, 3, 1)).flatten(
        1, 2
    )


def weights_key(weights: Iterable[Tensor], *settings: object) -> str:
    """A hash of weights and settings, under which what is computed from them can be stored."""
    digest = hashlib.sha256(repr(settings).encode())
    for weight in weights:
        digest.update(weight.detach().cpu().contiguous().numpy().data)
    return digest.hexdigest()[:24]
