"""A data set's maps: those that were imported with it, or a frozen backbone's, stored once for each photo."""

from collections.abc import Callable
from dataclasses import asdict, replace
from math import isqrt
from pathlib import Path

from zoo_core.data.dataset import Dataset
from zoo_core.data.imported import MAPS
from zoo_core.data.photos.extraction import Extraction, Extractor
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.maps import Maps, MapSource
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress

USUAL_BACKBONE = "resnet50.a1_in1k"  # for photos whose data set has none


def with_maps(
    data: Dataset, source: MapSource | None, photos: Callable[[], Photos], device: str, progress: Progress
) -> Dataset:
    """Its `origin` and `backbone` then say what made the maps, so that a model can make them of other photos."""
    source = source or MapSource()
    if "maps" in data.origin:
        return _imported(data, source)
    if not data.image_files and data.version != "synthetic":
        raise ZooError(
            f"{data.name} has pooled features alone, and this method needs maps. Make a data set of the photos with "
            "`zoo data import --images`, or of stored maps with `--features`."
        )
    found, origin = photos(), dict(data.origin)
    if source.backbone or source.weights != "pretrained" or not ("extraction" in origin and data.backbone):
        name = source.backbone or origin.get("extraction", {}).get("backbone", USUAL_BACKBONE)
        extractor = Extractor.named(name, source.weights)
        origin.pop("tower", None)  # a model keeps one backbone
    else:
        extractor = Extractor.saved(Extraction(**origin["extraction"]), data.backbone.parent)
    extractor, hardware = extractor.for_maps(source.size), Hardware.choose(device)
    record = extractor.record
    maps = extractor.maps(found, hardware, progress)
    origin |= {"backbone": record.backbone, "extraction": asdict(record), "precision": hardware.precision}
    side = isqrt(maps.positions)
    note = f"The maps are {record.backbone}'s at {record.size} pixels: {side} x {side} x {maps.channels}."
    return replace(data, maps=maps, origin=origin, backbone=extractor.stored(), notes=[*data.notes, note])


def _imported(data: Dataset, source: MapSource) -> Dataset:
    path, facts = Path(data.location) / MAPS, data.origin["maps"]
    maps = Maps.all_in(path, facts["digest"])
    if [len(maps), maps.positions, maps.channels] != facts["shape"]:
        raise ZooError(f"{path} is not what was imported. Copy it again, or import the data anew.")
    notes = [f"{data.name}'s own maps are used, and not {source.backbone}'s."] if source.backbone else []
    return replace(data, maps=maps, notes=data.notes + notes)
