"""Backbones from transformers: image-text models such as CLIP and SigLIP, and image-only ones such as DINOv2."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from zoo_core.interfaces.backbones import patches
from zoo_core.interfaces.errors import ZooError, extra
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.texts import quietly

TEXTS_AT_ONCE = 32


@contextmanager
def _loading(name: str, way: str) -> Iterator[Any]:
    """transformers, with any failure to load as one message."""
    library = extra("transformers", "images")
    try:
        with quietly():
            yield library
    except ZooError:
        raise
    except Exception as error:  # the hub's client, the file readers and torch each have their own
        cause = " ".join(str(error).split())[:200]
        raise ZooError(f"The backbone {name} could not be loaded ({cause}). {way}") from error


_BY_HAND = "Check its name, or download it and give its folder as --backbone."


def _has_towers(config: Any) -> bool:
    return hasattr(config, "text_config") and hasattr(config, "vision_config")


def has_text_tower(name: str) -> bool:
    """Only the model's configuration is fetched."""
    with _loading(
        name, f"{_BY_HAND} For features with descriptions, --text-model does without it."
    ) as library:
        return _has_towers(library.AutoConfig.from_pretrained(name, trust_remote_code=False))


class _PhotoSide(nn.Module):
    """After any projection into the text's space. A model with no pooled output gives its first token."""

    def __init__(self, model: Any, has_towers: bool) -> None:
        super().__init__()
        self.model: Any = model
        self.has_towers = has_towers

    def forward(self, pixels: Tensor) -> Tensor:
        found = (self.model.get_image_features if self.has_towers else self.model)(pixel_values=pixels)
        pooled = found.get("pooler_output")
        return (found.last_hidden_state[:, 0] if pooled is None else pooled).flatten(1)


class _Unpooled(nn.Module):
    """Patch tokens come after the pooled output, or else the first token."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model: Any = model
        self.any_size = {
            key: True for key in signature(model.forward).parameters if key == "interpolate_pos_encoding"
        }

    def forward(self, pixels: Tensor) -> Tensor:
        found = self.model(pixel_values=pixels, **self.any_size)
        tokens, pooled = found.last_hidden_state, found.get("pooler_output")
        if tokens.ndim != 3:
            return patches(tokens, self.model)
        return torch.cat(
            [(tokens[:, 0] if pooled is None else pooled)[:, None], patches(tokens, self.model)], 1
        )


@dataclass(frozen=True)
class HubModel:
    """A model with its image processor and, if it has a text tower, its tokenizer. No code of its repository is run."""

    name: str
    model: Any
    processor: Any
    tokenizer: Any

    @classmethod
    def named(cls, name: str, weights: str = "pretrained", way: str = _BY_HAND) -> Self:
        """From the hub or a folder. `weights` is "pretrained", "random" or a safetensors file."""
        if weights not in ("pretrained", "random"):
            way = f"If {weights} is another model's, name that with --backbone, such as resnet50.a1_in1k."
        with _loading(name, way) as library, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # "random" weights are the same at each import
            state = None if weights in ("pretrained", "random") else load_file(Path(weights).expanduser())
            config = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
            processor = library.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            kind = library.MODEL_MAPPING[type(config)]
            if weights == "random":
                model = kind(config)
            else:
                model, report = kind.from_pretrained(
                    None if state else name,
                    config=config,
                    state_dict=state,
                    dtype=torch.float32,
                    output_loading_info=True,
                )
                if lost := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
                    raise ValueError(f"the weights lack {lost[0]}")
                if report["missing_keys"]:  # a classifier's checkpoint has no pooler, and a new one is random
                    model.pooler = None
            towers = _has_towers(config)
            tokenizer = (
                library.AutoTokenizer.from_pretrained(name, trust_remote_code=False) if towers else None
            )
        return cls(name, model.eval(), processor, tokenizer)

    @classmethod
    def saved(cls, folder: Path) -> Self:
        if not folder.is_dir():  # or it would be looked for on the hub
            raise ZooError(f"{folder} is missing, and photos and class names need it. Copy it again.")
        return cls.named(str(folder), way="Copy it again.")

    def save(self, folder: Path) -> None:
        """In transformers' own layout."""
        with _loading(self.name, f"Check that {folder.parent} has room."):
            for each in (self.model, self.processor, self.tokenizer):
                if each is not None:
                    each.save_pretrained(folder)
        usual = (folder / "config.json").stat().st_mode  # safetensors leaves its file to the owner alone
        for path in folder.glob("*.safetensors"):
            path.chmod(usual)

    def view(self) -> dict[str, Any]:
        """The processor's steps, as fields of an `Extraction`."""
        from PIL.Image import Resampling

        given = self.processor.to_dict()
        size, crop = given.get("size") or {}, given.get("do_center_crop") and given.get("crop_size")
        if side := size.get("shortest_edge"):
            shown = crop or {"height": side, "width": side}
            share = min(shown["height"], shown["width"]) / side if crop else given.get("crop_pct") or 1
            # ConvNeXt's processor, which ResNets share, squashes from 384 pixels on.
            mode, share = ("squash", 1) if not crop and side >= 384 else ("center", share)
        elif size.get("height"):
            shown = crop or size
            mode, share = "squash", shown["width"] / size["width"]
        else:
            raise ZooError(f"{self.name} takes photos of no fixed size. Choose another --backbone.")
        normalises = given.get("do_normalize", True)
        return {
            "size": shown["width"],
            "height": shown["height"],
            "share": share,
            "mode": mode,
            "resample": Resampling(int(given["resample"])).name.lower(),
            "mean": list(given["image_mean"]) if normalises else [0.0] * 3,
            "std": list(given["image_std"]) if normalises else [1.0] * 3,
        }

    def photo_side(self, pooled: bool = True) -> nn.Module:
        """A module that shares this model's weights, less those of any text tower."""
        if not pooled:
            return _Unpooled(self.model if self.tokenizer is None else self.model.vision_model)
        model = copy(self.model)
        model._modules = {name: each for name, each in model._modules.items() if not name.startswith("text_")}
        return _PhotoSide(model, self.tokenizer is not None)

    @property
    def most_tokens(self) -> int:
        return min(self.model.config.text_config.max_position_embeddings, self.tokenizer.model_max_length)

    @property
    def temperature(self) -> float | None:
        """The one that the model learnt for its cosines."""
        scale = getattr(self.model, "logit_scale", None)
        return None if scale is None else scale.neg().exp().item()

    @torch.no_grad()
    def embed_texts(self, texts: list[str], progress: Progress) -> np.ndarray:
        """Unit vectors, in float32 on the CPU so that a class gets the same one anywhere."""
        # SigLIP reads its output at the last of all positions, as it was trained to.
        padding = "max_length" if self.model.config.model_type.startswith("siglip") else "longest"
        model, found = self.model.cpu(), []
        with progress.task("embedding classes", len(texts), "texts") as advance:
            for start in range(0, len(texts), TEXTS_AT_ONCE):
                some = [text.lower() for text in texts[start : start + TEXTS_AT_ONCE]]
                tokens = self.tokenizer(
                    some, padding=padding, max_length=self.most_tokens, truncation=True, return_tensors="pt"
                )
                found.append(model.get_text_features(**tokens).pooler_output)
                advance(len(some))
        return torch.nn.functional.normalize(torch.cat(found), dim=1).numpy()
