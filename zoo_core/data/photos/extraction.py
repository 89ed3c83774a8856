"""Features of photos, from a frozen backbone of timm's or of transformers'."""

import shutil
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from zoo_core.data.imported import BACKBONE, BACKBONE_FOLDER
from zoo_core.data.photos.hub import HubModel
from zoo_core.data.photos.names import is_transformer
from zoo_core.data.photos.precision import in_precision
from zoo_core.interfaces.backbones import (
    blueprint,
    made_up_views,
    make_backbone,
    normalised,
    patches,
    weights_key,
)
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.maps import Maps
from zoo_core.interfaces.photos import AT_ONCE, Photo, Photos, View, ahead, read_stored, stacked, stored
from zoo_core.interfaces.progress import Progress
from zoo_core.system.files import cache_dir, staged
from zoo_core.system.tensors import save_tensors


@dataclass(frozen=True)
class Extraction:
    """How features are made. Data sets and models record it."""

    backbone: str
    weights: str  # their hash
    size: int  # the width, in pixels
    share: float  # that the central crop keeps
    resample: str
    mean: list[float]
    std: list[float]
    height: int | None = None  # None for a square
    mode: str = "center"  # timm's crop_mode
    blueprint: dict[str, Any] = field(default_factory=dict)  # of a model that is not one of timm's own
    library: str = "timm"  # or "transformers"
    pooled: bool = True  # False for maps


class _Network(nn.Module):
    """uint8 [batch, height, width, 3] -> float32 [batch, features], or maps [batch, positions, channels]."""

    def __init__(self, backbone: nn.Module, record: Extraction) -> None:
        super().__init__()
        self.backbone, self.record = backbone, record

    def forward(self, views: Tensor) -> Tensor:
        return self.backbone(normalised(views, self.record.mean, self.record.std)).float()


class _Unpooled(nn.Module):
    """Patch tokens come after what the model pools them into, which is mostly its class token."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model: Any = model

    def forward(self, pixels: Tensor) -> Tensor:
        found = self.model.forward_features(pixels)
        if found.ndim != 3:
            return patches(found, self.model)
        return torch.cat(
            [self.model.forward_head(found, pre_logits=True)[:, None], patches(found, self.model)], 1
        )


class Extractor:
    def __init__(self, model: Any, record: Extraction) -> None:
        self.model, self.record = model, record
        self._networks: dict[Hardware, nn.Module] = {}
        self._lock = Lock()
        fill = tuple(round(255 * each * (record.mode == "border")) for each in record.mean)
        self.view = View(
            record.height or record.size, record.size, record.share, record.resample, record.mode, fill
        )

    @classmethod
    def named(cls, name: str, weights: str = "pretrained") -> "Extractor":
        """With the preprocessing that its library gives for these weights."""
        if is_transformer(name):
            hub = HubModel.named(name, weights)
            key = weights_key(hub.model.state_dict().values())
            return cls(hub, Extraction(name, key, **hub.view(), library="transformers"))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # "random" weights are the same at each import
            model = make_backbone(name, weights)
        given, foreign = model.pretrained_cfg, blueprint(name)
        record = Extraction(
            backbone=name if foreign else ".".join(filter(None, [given["architecture"], given.get("tag")])),
            weights=weights_key(model.state_dict().values()),
            size=given["input_size"][-1],
            share=given.get("crop_pct") or 0.875,
            resample=given["interpolation"],
            mean=list(given["mean"]),
            std=list(given["std"]),
            height=given["input_size"][-2],
            mode=given.get("crop_mode") or "center",
            blueprint=foreign,
        )
        return cls(model, record)

    @classmethod
    def saved(cls, record: Extraction, folder: Path) -> "Extractor":
        """From a data set's or a run's folder."""
        if record.library == "transformers":
            return cls(HubModel.saved(folder / BACKBONE_FOLDER), record)
        model, path = make_backbone(**record.blueprint or {"name": record.backbone}), folder / BACKBONE
        try:
            model.load_state_dict(load_file(path))
        except (OSError, SafetensorError, RuntimeError) as error:
            raise ZooError(f"{path} is missing or damaged, and photos need it. Copy it again.") from error
        return cls(model, record)

    def for_maps(self, size: int | None) -> "Extractor":
        """One that gives square maps, of views of this size or of its own. It takes over the model."""
        model, record = self.model, self.record
        size = size or record.size
        if (size, size) != (self.view.height, self.view.width) and hasattr(model, "set_input_size"):
            model.set_input_size(img_size=(size, size))
            record = replace(
                record, blueprint={"name": record.backbone} | record.blueprint | {"img_size": size}
            )
        found = Extractor(model, replace(record, size=size, height=size, pooled=False))
        try:
            with torch.no_grad():
                found.network(Hardware.choose("cpu", "float32"))(made_up_views(size, size)[:1])
        except (AssertionError, AttributeError, RuntimeError, ValueError) as error:
            cause = " ".join(str(error).split())[:200]
            raise ZooError(
                f"{record.backbone} gives no maps at {size} pixels ({cause}). Set another maps.size or maps.backbone."
            ) from error
        return found

    def stored(self) -> Path:
        """Its file or folder in the cache, which data sets and runs link to."""
        home = cache_dir() / "backbones" / weights_key([], asdict(self.record))
        path = home / (BACKBONE_FOLDER if isinstance(self.model, HubModel) else BACKBONE)
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / ".lock"):
            if not _is_whole(path):
                shutil.rmtree(path, ignore_errors=True)
                if isinstance(self.model, HubModel):
                    with staged(path) as folder:
                        self.model.save(folder)
                else:
                    save_tensors(path, self.model.state_dict())
                (home / "state").write_text(_state(path))
        return path

    def network(self, hardware: Hardware) -> nn.Module:
        """From views to features, with its weights prepared once for this hardware."""
        with self._lock:
            if hardware not in self._networks:
                if isinstance(self.model, HubModel):
                    backbone = self.model.photo_side(self.record.pooled)
                else:
                    backbone = _folded(self.model) if self.record.pooled else _Unpooled(_folded(self.model))
                self._networks[hardware] = _Network(
                    in_precision(backbone, hardware, self._sample), self.record
                ).eval()
            return self._networks[hardware]

    def _sample(self) -> Tensor:
        return normalised(made_up_views(self.view.height, self.view.width), self.record.mean, self.record.std)

    def _compute(self, hardware: Hardware, views: np.ndarray) -> np.ndarray:
        with torch.no_grad(), hardware.autocast():
            found = self.network(hardware)(torch.from_numpy(views).to(hardware.device))
        return (found if self.record.pooled else found.half()).contiguous().cpu().numpy()

    def batches(
        self, photos: Sequence[Photo], hardware: Hardware, progress: Progress
    ) -> Iterator[np.ndarray]:
        """Features or maps, as they are made."""
        with progress.task("extracting", len(photos), "photos") as advance:
            for views in stacked(ahead(self.view, photos), AT_ONCE):
                yield self._compute(hardware, views)
                advance(len(views))

    def _files(self, photos: Photos, hardware: Hardware, progress: Progress, label: str) -> list[Path]:
        key = weights_key([], asdict(self.record), hardware.device.type, hardware.precision)
        return stored(photos, key, self.view, partial(self._compute, hardware), progress, label)

    def features(self, photos: Photos, hardware: Hardware, progress: Progress) -> np.ndarray:
        """Each photo's row goes to the cache, so that an interrupted job resumes."""
        return np.stack(list(map(read_stored, self._files(photos, hardware, progress, "extracting"))))

    def maps(self, photos: Photos, hardware: Hardware, progress: Progress) -> Maps:
        """The same, but they stay there."""
        digests = np.char.add(weights_key([], asdict(self.record)).encode(), photos.digests)
        return Maps.one_in_each(self._files(photos, hardware, progress, "storing maps"), digests)


def _state(path: Path) -> str:
    """Sizes and times. An edit through any of a file's links changes them."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return repr([(each.name, each.stat().st_size, each.stat().st_mtime_ns) for each in files])


def _is_whole(path: Path) -> bool:
    noted = path.with_name("state")
    return path.exists() and noted.exists() and noted.read_text() == _state(path)


def _folded(model: Any) -> Any:
    """A copy in which a ResNet's batch norms are part of its convolutions, which saves a pass over each map."""
    model = deepcopy(model)
    if type(model).__name__ == "ResNet":
        for block in list(model.modules()):
            children = list(block.named_children())
            for (name, first), (after, second) in zip(children, children[1:], strict=False):  # noqa: RUF007
                if type(first) is nn.Conv2d and type(second) is nn.BatchNorm2d:
                    setattr(block, name, fuse_conv_bn_eval(first, second))
                    setattr(block, after, nn.Identity())
    return model.to(memory_format=torch.channels_last)
