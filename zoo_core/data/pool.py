"""A user's rows or photos as a model's inputs: the unlabelled pool, and examples for `zoo update`."""

from collections.abc import Iterator, Sequence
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
from zoo_core.interfaces.maps import Maps
from zoo_core.interfaces.photos import Photo, Photos
from zoo_core.interfaces.progress import Progress
from zoo_core.system.files import cache_dir, scratch

if TYPE_CHECKING:
    from zoo_core.data.photos.extraction import Extractor

_LOADING = Lock()  # the libraries' lazy imports and seeds are not safe for threads


@dataclass(frozen=True)
class InputReader:
    """`origin` says how the training features were made, and `folder` has the backbone that made them."""

    origin: dict[str, Any]
    width: int
    takes: str  # a recipe's input
    folder: Path
    device: str
    progress: Progress
    hardware: Hardware | None = None  # for the backbone; by default, as it made the training features
    positions: int = 0  # of maps
    _loaded: list["Extractor"] = field(default_factory=list)

    def sources(self, given: Any, heading: str) -> list[Source]:
        """Checked whole, before any is read."""
        notes: list[str] = []
        sources = gather(given, self.origin.get("features"), self.width, notes, heading, self.positions)
        refuse(heading, [problem for source in sources for problem in self._problems(source)])
        for note in notes:
            self.progress.say(note)
        return sources

    def whole(self, given: Any, heading: str) -> Inputs:
        """All of them at once. Photos' features go through the cache."""
        sources = self.sources(given, heading)
        if self.takes == "images":
            return Photos.at([path for source in sources if isinstance(source, list) for path in source])
        if self.takes == "maps":
            return Maps.joined(list(map(self._stored_maps, sources)))
        rows = torch.empty(
            sum(len(each) if isinstance(each, list) else each.rows for each in sources), self.width
        )
        done = 0
        for source in sources:
            for chunk in (
                [torch.from_numpy(self.extractor.features(Photos.at(source), self._hardware, self.progress))]
                if isinstance(source, list)
                else (each for _, each in source.chunks())
            ):
                rows[done : (done := done + len(chunk))] = chunk
        return rows

    def _stored_maps(self, source: Source) -> Maps:
        if isinstance(source, list):
            return self.extractor.maps(Photos.at(source), self._hardware, self.progress)
        assert source.maps
        with scratch(cache_dir() / "maps") as folder:
            digest = source.maps.write(folder / "maps")["digest"]
            return Maps.all_in((folder / "maps").replace(folder.with_name(f"{digest}.npy")), digest)

    def chunks(self, source: Source) -> Iterator[tuple[Sequence[Photo], Inputs]]:
        """Names and inputs, a few at a time. Nothing is stored."""
        if isinstance(source, FeatureFile):
            yield from source.chunks(self.takes == "maps")
        elif self.takes == "images":
            yield source, Photos.at(source, once=True)
        else:
            done = 0
            for rows in self.extractor.batches(source, self._hardware, self.progress):
                yield source[done : (done := done + len(rows))], torch.from_numpy(rows)

    @property
    def _hardware(self) -> Hardware:
        precision = "auto" if self.origin["precision"] == "bfloat16" else "float32"
        return self.hardware or Hardware.choose(self.device, precision)

    @property
    def extractor(self) -> "Extractor":
        with _LOADING:
            if not self._loaded:
                from zoo_core.data.photos.extraction import Extraction, Extractor

                self._loaded.append(Extractor.saved(Extraction(**self.origin["extraction"]), self.folder))
        return self._loaded[0]

    def _problems(self, source: Source) -> list[str]:
        on_photos, ours = self.takes == "images", self.origin.get("backbone")
        if not isinstance(source, FeatureFile):
            if on_photos or "extraction" in self.origin:
                return []
            return [
                f"{source[0]} is a photo, but the model was trained on features that no recorded backbone made. "
                "Give features, or train on a data set from `zoo data import --images`."
            ]
        if on_photos:
            return [f"{source.name} holds features, but the model was trained on photos. Give photos."]
        if self.takes == "maps" and (source.maps.positions if source.maps else 1) != self.positions:
            return [
                f"{source.name} does not hold maps of {self.positions} positions, which the model takes. "
                f"Give {'photos' if 'extraction' in self.origin else 'maps as they were imported'}."
            ]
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
    width, positions = (data.maps.channels, data.maps.positions) if data.maps else (data.features.shape[1], 0)
    reader = InputReader(data.origin, width, data.takes, folder, device, progress, positions=positions)
    pool = reader.whole(given, "The unlabelled rows cannot be used")
    place = str(Path(given).resolve()) if isinstance(given, str | Path) else ""
    return replace(data, pool=pool.numpy() if isinstance(pool, torch.Tensor) else pool, pool_location=place)
