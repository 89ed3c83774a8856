"""A user's rows or photos as a model's inputs: the unlabelled pool, and examples for `zoo update`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import torch

from zoo_core.data.arrays import same_backbone
from zoo_core.data.dataset import Dataset
from zoo_core.data.inputs import FeatureFile, Source, gather
from zoo_core.interfaces.data import Inputs
from zoo_core.interfaces.errors import refuse
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.photos import Photo, Photos
from zoo_core.interfaces.progress import Progress

if TYPE_CHECKING:
    from zoo_core.data.photos.extraction import Extractor

_LOADING = Lock()  # the libraries' lazy imports and seeds are not safe for threads


@dataclass(frozen=True)
class InputReader:
    """`origin` says how the training features were made, and `folder` has the backbone that made them."""

    origin: dict[str, Any]
    width: int
    takes_photos: bool
    folder: Path
    device: str
    progress: Progress
    hardware: Hardware | None = None  # for the backbone; by default, as it made the training features
    _loaded: list["Extractor"] = field(default_factory=list)

    def sources(self, given: Any, heading: str) -> list[Source]:
        """Checked whole, before any is read."""
        notes: list[str] = []
        sources = gather(given, self.origin.get("features"), self.width, notes, heading)
        refuse(heading, [problem for source in sources for problem in self._problems(source)])
        for note in notes:
            self.progress.say(note)
        return sources

    def whole(self, given: Any, heading: str) -> Inputs:
        """All of them at once. Photos' features go through the cache."""
        sources = self.sources(given, heading)
        if self.takes_photos:
            return Photos.at([path for source in sources if isinstance(source, list) for path in source])
        rows = torch.empty(
            sum(len(each) if isinstance(each, list) else each.rows for each in sources), self.width
        )
        done = 0
        for source in sources:
            for chunk in (
                [self._features(source, True)]
                if isinstance(source, list)
                else (each for _, each in source.chunks())
            ):
                rows[done : (done := done + len(chunk))] = chunk
        return rows

    def photos(self, paths: Sequence[Photo]) -> Inputs:
        return Photos.at(paths, once=True) if self.takes_photos else self._features(paths, False)

    def _features(self, paths: Sequence[Photo], keep: bool) -> torch.Tensor:
        precision = "auto" if self.origin["precision"] == "bfloat16" else "float32"
        hardware = self.hardware or Hardware.choose(self.device, precision)
        return torch.from_numpy(self.extractor.features(Photos.at(paths), hardware, self.progress, keep))

    @property
    def extractor(self) -> "Extractor":
        with _LOADING:
            if not self._loaded:
                from zoo_core.data.photos.extraction import Extraction, Extractor

                self._loaded.append(Extractor.saved(Extraction(**self.origin["extraction"]), self.folder))
        return self._loaded[0]

    def _problems(self, source: Source) -> list[str]:
        on_photos, ours = self.takes_photos, self.origin.get("backbone")
        if not isinstance(source, FeatureFile):
            if on_photos or "extraction" in self.origin:
                return []
            return [
                f"{source[0]} is a photo, but the model was trained on features that no recorded backbone made. "
                "Give features, or train on a data set from `zoo data import --images`."
            ]
        if on_photos:
            return [f"{source.name} holds features, but the model was trained on photos. Give photos."]
        if source.width != self.width:
            made = (
                f" Make them with {ours}, or give photos."
                if ours
                else " Make them as the training features were made."
            )
            return [
                f"{source.name} has {source.width} features a row, and the model takes {self.width}.{made}"
            ]
        if source.backbone and ours and not same_backbone(source.backbone, ours):
            return [
                f"{source.name} is recorded as from {source.backbone}, and the model takes features of {ours}."
            ]
        return source.problems()


def with_pool(data: Dataset, given: Any, device: str, progress: Progress) -> Dataset:
    """The data set, with a file of features, a folder of photos or an array as its unlabelled rows."""
    folder = data.backbone.parent if data.backbone else Path(data.location)
    reader = InputReader(data.origin, data.features.shape[1], bool(data.photos), folder, device, progress)
    pool = reader.whole(given, "The unlabelled rows cannot be used")
    place = str(Path(given).resolve()) if isinstance(given, str | Path) else ""
    return replace(data, pool=pool if isinstance(pool, Photos) else pool.numpy(), pool_location=place)
