"""`zoo data import`: a user's photos or features, and their classes, become a data set."""

import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data.arrays import same_backbone
from zoo_core.data.catalogue.images import FOLDER
from zoo_core.data.copies import originals_of
from zoo_core.data.dataset import Dataset
from zoo_core.data.imported import BACKBONE, CARD, write_imported
from zoo_core.data.importer.classes import Classes, Wanted, read_classes
from zoo_core.data.importer.descriptions import TEXT_MODEL, embed_descriptions
from zoo_core.data.importer.feature_rows import FeatureRows
from zoo_core.data.importer.labels import class_roles, unseen_names
from zoo_core.data.importer.photo_rows import PhotoRows
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.split import drawn_test, given_test, read_split
from zoo_core.data.photos.folders import is_litter
from zoo_core.data.summary import Report, describe
from zoo_core.interfaces.errors import ZooError, refuse
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress
from zoo_core.registry.catalogue import catalogue
from zoo_core.system.files import scratch, staged


def import_data(
    out: str | Path,
    *,
    classes: str | Path | Sequence[str | Path] = (),
    images: str | Path | None = None,
    features: str | Path | None = None,
    labels: str | Path | None = None,
    split: str | Path | None = None,
    unseen: str | Path | Collection[str | Path] = (),
    columns: Mapping[str, str | Collection[str]] | None = None,
    backbone: str | None = None,
    weights: str = "pretrained",
    text_model: str | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    dry_run: bool = False,
    progress: Progress | None = None,
) -> list[Report]:
    """Write a data set to the new or empty folder `out`. The arguments are `zoo data import`'s flags.

    `columns` maps a role to a heading, or to several. Every problem with the inputs is reported in one error,
    before anything slow starts. A dry run stops there, and returns the reading.
    """
    typed, out = str(out), Path(out).expanduser().resolve()
    if bool(images) == bool(features):
        raise ZooError("Give either --images DIR or --features FILE.")
    if not classes:
        raise ZooError(
            "Give --classes FILE: a table with each class's name, and its attributes or a description."
        )
    if out.exists() and (not out.is_dir() or not all(map(is_litter, out.iterdir()))):
        raise ZooError(f"{typed} is in use, and an import never overwrites anything. Choose another folder.")
    reading = Reading.asking(columns or {})
    with _one_report(reading):
        rows = (
            PhotoRows(_path(images), _path(labels) if labels else None, reading)
            if images
            else FeatureRows(_path(features), _path(labels) if labels else None)
        )
        table = read_classes(
            list(map(_path, _several(classes))), Wanted(rows.names(), bool(text_model)), reading
        )
        found = rows.read(table, reading, with_split=not split)
        places = read_split(_path(split), found.items, reading) if split else found.places
        named = unseen_names(_several(unseen), table.keys, reading)
        roles = class_roles(table, named, found.labels, reading.problems)
        test = (
            given_test(places, found.labels, roles, table.names, reading)
            if places and found.labels.min() >= 0
            else None
        )
        if (roles == "val").any() and (roles == "seen").sum() < 2:
            reading.problems.append(
                "Fewer than two seen classes are left beside the validation classes. Mark fewer as val."
            )
        recorded = rows.table.backbone if isinstance(rows, FeatureRows) else None
        if backbone and recorded and not same_backbone(backbone, recorded):
            reading.problems.append(
                f"{features} is recorded as from {recorded}, not {backbone}. Leave out --backbone."
            )
        reading.check_headings()
    if test is None:
        reading.say("", "split", f"a fifth of each seen class is drawn for the test, from seed {seed}")
    if catalogue().find(typed):
        reading.notes.append(f"{typed} is also the name of a built-in data set. Give this one as ./{typed}")
    if dry_run:
        counts = {
            "rows": len(found.labels),
            "seen": int((roles != "unseen").sum()),
            "unseen": int((roles == "unseen").sum()),
        }
        return [
            {
                "dry_run": True,
                "counts": counts,
                "reading": reading.entries,
                "notes": list(dict.fromkeys(reading.notes)),
            }
        ]

    vectors, origin = _class_vectors(table, text_model)
    with _filling(out) as folder:
        if isinstance(rows, PhotoRows):
            matrix, made = _extract(
                rows, folder, backbone, weights, device, precision, progress or Progress()
            )
        else:
            matrix, made = (
                rows.features.values,
                {"backbone": backbone or recorded, "features": rows.features.names},
            )
        test = drawn_test(found.labels, roles, originals_of(matrix), seed) if test is None else test
        is_unseen = roles[found.labels] == "unseen"
        data = Dataset(
            name=out.name,
            location=str(out),
            features=matrix,
            labels=found.labels,
            class_vectors=vectors,
            class_names=table.names,
            trainval=np.flatnonzero(~test),
            test_seen=np.flatnonzero(test & ~is_unseen),
            test_unseen=np.flatnonzero(is_unseen),
            validation_classes=np.flatnonzero(roles == "val") if (roles == "val").any() else None,
            semantics="sent" if table.descriptions else "att",
            image_files=rows.files if isinstance(rows, PhotoRows) else None,
            origin=origin | made,
            class_texts=table.descriptions,
            reading=reading.entries,
            notes=list(dict.fromkeys(reading.notes)),
        )
        refuse("Nothing was imported", data.problems())
        write_imported(data, folder)
    return [describe(data)]


def _path(given: Any) -> Path:
    return Path(given).expanduser()


def _several(given: str | Path | Collection[str | Path]) -> Collection[str | Path]:
    return [given] if isinstance(given, str | Path) else given


@contextmanager
def _one_report(reading: Reading) -> Iterator[None]:
    try:
        yield
    except ZooError as error:  # nothing further can be checked
        reading.problems.append(str(error).replace("\n", "\n  "))
    refuse("Nothing was imported. Correct these, and run again", reading.problems)


@contextmanager
def _filling(out: Path) -> Iterator[Path]:
    """Yield a hidden folder whose files end up in `out`. A folder that exists stays, since a shell may be in it."""
    if not out.exists():
        with staged(out) as folder:
            folder.mkdir()
            yield folder
        return
    with scratch(out) as folder:
        yield folder
        for path in sorted(folder.iterdir(), key=lambda path: path.name == CARD):
            path.replace(out / path.name)


def _class_vectors(table: Classes, text_model: str | None) -> tuple[np.ndarray, dict[str, Any]]:
    if table.descriptions is None:
        return table.values, {"attributes": table.attributes}
    model = text_model or TEXT_MODEL
    return embed_descriptions(table.names, table.descriptions, model), {"text_model": model}


def _extract(
    rows: PhotoRows,
    folder: Path,
    backbone: str | None,
    weights: str,
    device: str,
    precision: str,
    progress: Progress,
) -> tuple[np.ndarray, dict[str, Any]]:
    """The features and how they were made. The photos and the backbone's weights are copied to `folder`."""
    from zoo_core.data.photos import extraction  # torch, which an import of features does without
    from zoo_core.interfaces.hardware import Hardware

    hardware = Hardware.choose(device, precision)
    extractor = extraction.Extractor.named(backbone or extraction.BACKBONE, weights)
    matrix = extractor.features(Photos.at(rows.paths), hardware, progress, keep=True)
    extractor.save(folder / BACKBONE)
    for path, file in zip(rows.paths, rows.files, strict=True):
        (folder / FOLDER / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / FOLDER / file)
    record = asdict(extractor.record)
    return matrix, {"backbone": record["backbone"], "extraction": record, "precision": hardware.precision}
