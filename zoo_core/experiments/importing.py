"""`zoo data import`: a user's photos or features, and a table of classes, become a data set."""

import shutil
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data import assemble
from zoo_core.data.arrays import not_finite, read_features, read_labels, same_backbone
from zoo_core.data.classes import TEXT_MODEL, read_classes, vector_warnings
from zoo_core.data.dataset import Dataset
from zoo_core.data.folders import photos_under, unreadable
from zoo_core.data.images import FOLDER
from zoo_core.data.imported import BACKBONE, write_imported
from zoo_core.data.tables import key_of
from zoo_core.experiments.datasets import Report, describe
from zoo_core.interfaces.errors import ZooError, refuse, some
from zoo_core.interfaces.files import staged
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress


def import_data(
    out: str | Path,
    *,
    classes: str | Path,
    images: str | Path | None = None,
    features: str | Path | None = None,
    labels: str | Path | None = None,
    split: str | Path | None = None,
    unseen: Collection[str] = (),
    backbone: str | None = None,
    weights: str = "pretrained",
    text_model: str | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    progress: Progress | None = None,
) -> list[Report]:
    """Write a data set to the new folder `out`. The arguments are `zoo data import`'s flags.

    Every problem with the inputs is reported in one error, before anything slow starts.
    """
    out = Path(out).expanduser()
    if bool(images) == bool(features) or bool(features) != bool(labels):
        raise ZooError("Give either --images DIR, or --features FILE with --labels FILE.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ZooError(f"{out} is in use, and an import never overwrites anything. Choose another folder.")
    problems: list[str] = []
    table = read_classes(Path(classes), problems, prefer_text=bool(text_model))
    notes = list(table.notes)
    rows: _PhotoRows | _FeatureRows
    try:
        if images:
            rows = _PhotoRows(Path(images), problems, notes)
        else:
            rows = _FeatureRows(
                Path(str(features)), Path(str(labels)), set(map(key_of, table.names)), problems, notes
            )
            if backbone and rows.backbone and not same_backbone(backbone, rows.backbone):
                problems.append(
                    f"{features} is recorded as from {rows.backbone}, not {backbone}. Leave out --backbone."
                )
        numbers = assemble.label_rows(rows.names, table, images or labels, problems)
        roles = assemble.class_roles(
            table, [unseen] if isinstance(unseen, str) else unseen, numbers, problems
        )
        places = assemble.read_split(Path(split), rows.items, problems) if split else None
        known = numbers >= 0
        splits = assemble.split_rows(
            numbers[known], roles, None if places is None else places[known], table.names, seed, problems
        )
    except ZooError as error:  # nothing further can be checked
        problems.append(str(error))
    refuse("Nothing was imported. Correct these, and run again", problems)

    vectors = table.vectors(text_model)
    text = table.descriptions is not None
    origin: dict[str, Any] = (
        {"text_model": text_model or TEXT_MODEL} if text else {"attributes": table.attributes}
    )
    with staged(out) as folder:
        folder.mkdir()
        if isinstance(rows, _PhotoRows):
            matrix, found = rows.extract(folder, backbone, weights, device, precision, progress or Progress())
            notes += rows.repeated(splits["trainval"])
        else:
            matrix, found = rows.matrix, {"backbone": backbone or rows.backbone}
        data = Dataset(
            name=out.resolve().name,
            location=str(out.resolve()),
            features=matrix,
            labels=numbers,
            class_vectors=vectors,
            class_names=table.names,
            semantics="sent" if text else "att",
            image_files=None if isinstance(rows.items, int) else rows.items,
            origin=origin | found,
            **splits,  # type: ignore[arg-type]
        )
        refuse("Nothing was imported", data.problems())
        write_imported(data, folder)
    if places is not None and (places == "val").any() and data.validation_classes is None:
        notes.append(
            "The rows marked val are training rows: validation holds out whole classes, drawn in each run."
        )
    return [describe(data) | {"notes": notes + vector_warnings(table.names, vectors)}]


class _FeatureRows:
    def __init__(
        self, features: Path, labels: Path, known: set[str], problems: list[str], notes: list[str]
    ) -> None:
        given = read_labels(labels, known)
        self.names, self.items = given.names, len(given.names)
        self.backbone: str | None = None
        try:
            found = read_features(features)
        except ZooError as error:
            problems.append(str(error).replace("\n", "\n  "))
            return
        self.matrix, self.backbone, self.names = (
            found.values,
            found.backbone,
            given.in_order_of(found, problems),
        )
        notes += found.notes
        rows, width = self.matrix.shape
        if rows != self.items:
            fix = (
                f"It is transposed, and must be {width} x {rows}."
                if width == self.items
                else "Make them agree."
            )
            problems.append(
                f"{features} is {rows} x {width}, but {labels} has {self.items} labels, one a row. {fix}"
            )
        problems += not_finite(features, [self.matrix])


class _PhotoRows:
    def __init__(self, folder: Path, problems: list[str], notes: list[str]) -> None:
        if not folder.is_dir():
            raise ZooError(
                f"{folder} is not a folder. Give the one that holds a folder of photos for each class."
            )
        found = photos_under(folder, problems, notes)
        if loose := [path for path in found if path.parent == folder]:
            problems.append(f"These photos are in no class's folder: {some(loose)}.")
        self.paths = sorted(
            (path for path in found if path.parent != folder), key=lambda path: key_of(path.as_posix())
        )
        if not self.paths:
            raise ZooError(
                f"{folder} has no folders of photos. Put each class's photos in a folder of its name."
            )
        self.items = [path.relative_to(folder).as_posix() for path in self.paths]
        self.names = [item.partition("/")[0] for item in self.items]
        problems += unreadable(self.paths)

    def extract(
        self,
        folder: Path,
        backbone: str | None,
        weights: str,
        device: str,
        precision: str,
        progress: Progress,
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """The features and how they were made. The photos and the backbone's weights are copied to `folder`."""
        from zoo_core.data import extraction  # torch, which an import of features does without
        from zoo_core.interfaces.hardware import Hardware

        hardware = Hardware.choose(device, precision)
        extractor = extraction.Extractor.named(backbone or extraction.BACKBONE, weights)
        self.photos = Photos.at(self.paths)
        matrix = extractor.features(self.photos, hardware, progress, keep=True)
        extractor.save(folder / BACKBONE)
        for path, item in zip(self.paths, self.items, strict=True):
            (folder / FOLDER / item).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / FOLDER / item)
        record = asdict(extractor.record)
        return matrix, {"backbone": record["backbone"], "extraction": record, "precision": hardware.precision}

    def repeated(self, training: np.ndarray | None) -> list[str]:
        """Test photos that are copies of training photos, and so would flatter the scores."""
        copies = np.isin(self.photos.digests, self.photos.digests[training])
        copies[training] = False
        found = [self.items[row] for row in np.flatnonzero(copies)]
        return (
            [f"These test photos are copies of training photos, which flatters S: {some(found)}."]
            if found
            else []
        )
