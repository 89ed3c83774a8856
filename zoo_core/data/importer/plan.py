"""An import in its two halves: the quick reading of the files, and the slow making of features and class vectors."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data.arrays import same_backbone
from zoo_core.data.copies import originals_of
from zoo_core.data.dataset import Dataset
from zoo_core.data.importer.classes import Classes, Wanted, read_classes
from zoo_core.data.importer.feature_rows import FeatureRows
from zoo_core.data.importer.labels import class_roles, unseen_names
from zoo_core.data.importer.maps import GivenMaps
from zoo_core.data.importer.photo_rows import PhotoRows
from zoo_core.data.importer.prompts import checked_prompts
from zoo_core.data.importer.reading import Reading
from zoo_core.data.importer.split import drawn_test, given_test, read_split
from zoo_core.data.importer.vectors import ClassVectors, with_telling_vectors
from zoo_core.data.photos import names
from zoo_core.data.summary import Report
from zoo_core.interfaces.errors import ZooError, refuse
from zoo_core.interfaces.hooks import TEXT
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress


@dataclass(frozen=True, kw_only=True)
class ImportConfig:
    """`zoo data import`'s flags."""

    images: Path | None = None
    features: Path | None = None
    labels: Path | None = None
    split: Path | None = None
    classes: Sequence[Path] = ()
    unseen: Collection[str | Path] = ()
    columns: Mapping[str, str | Collection[str]] = field(default_factory=dict)
    backbone: str | None = None
    weights: str = "pretrained"
    prompts: Sequence[str] = ()
    text_model: str | None = None
    seed: int = 0
    device: str = "auto"
    precision: str = "auto"


class Plan:
    """Reads the files as it is made, and reports all of their problems in one error."""

    def __init__(self, config: ImportConfig) -> None:
        if config.images and config.features:
            raise ZooError("Give either --images DIR or --features FILE.")
        if not (config.images or config.features or config.classes):
            raise ZooError("Give --images DIR, --features FILE, or --classes FILE alone.")
        if not (config.images or config.features) and (config.labels or config.split):
            raise ZooError("--labels and --split need the items: give --images DIR or --features FILE.")
        self.config, self.prompts = config, checked_prompts(config.prompts)
        self.reading = Reading.asking(config.columns)
        self.embeds_names = False
        try:
            self._read()
        except ZooError as error:  # nothing further can be checked
            self.reading.problems.append(str(error).replace("\n", "\n  "))
        refuse("Nothing was imported. Correct these, and run again", self.reading.problems)
        if self.test is None and self.rows:
            self.reading.say(
                "", "split", f"a fifth of each seen class is drawn for the test, from seed {config.seed}"
            )

    def _read(self) -> None:
        config, reading = self.config, self.reading
        self.rows: PhotoRows | FeatureRows | None = None
        self.backbone: str | None = config.backbone or names.DEFAULT
        if config.images:
            self.rows = PhotoRows(config.images, config.labels, reading)
        elif config.features:
            self.rows = FeatureRows(config.features, config.labels)
            recorded = self.rows.table.backbone
            self.backbone = config.backbone or recorded
            if config.backbone and recorded and not same_backbone(config.backbone, recorded):
                reading.problems.append(
                    f"{config.features} is recorded as from {recorded}, not {config.backbone}. Leave out --backbone."
                )
        self.table = table = self._classes()
        self.labels, places = np.zeros(0, dtype=np.int64), None
        if self.rows:
            found = self.rows.read(table, reading, with_split=not config.split)
            self.labels = found.labels
            places = read_split(config.split, found.items, reading) if config.split else found.places
        named = unseen_names(config.unseen, table.keys, reading)
        self.roles = class_roles(table, named, self.labels, reading.problems)
        self.test = (
            given_test(places, self.labels, self.roles, table.names, reading)
            if places and self.labels.min() >= 0
            else None
        )
        if (self.roles == "val").any() and (self.roles == "seen").sum() < 2:
            reading.problems.append(
                "Fewer than two seen classes are left beside the validation classes. Mark fewer as val."
            )
        if not self.embeds_names and (config.prompts or not self.rows):
            what = "--prompt" if config.prompts else "A data set with no photos or features"
            reading.problems.append(f"{what} needs a --backbone that reads text, such as {names.DEFAULT}.")
        reading.check_headings()

    def _classes(self) -> Classes:
        rows, paths = self.rows, self.config.classes
        if paths:
            known = rows.names() if rows else ()
            wanted = Wanted(known, bool(self.config.text_model), by_name=self._takes_names)
            table = read_classes(paths, wanted, self.reading)
            further = not (table.values.shape[1] or table.ids or table.roles or table.keys & set(known))
            if not (rows and self.embeds_names and further and not self.config.text_model):
                return table
            self.reading.note(
                table.path, "It has none of the items' classes, so its classes are added to theirs."
            )
            return table.with_names(rows.class_names(self.reading))
        if not (rows and not self.config.text_model and self._takes_names(False)):
            raise ZooError(
                "Give --classes FILE: a table with each class's name, and its attributes or a description. "
                f"Names alone do with a --backbone that reads text, such as {names.DEFAULT}."
            )
        source = self.config.labels or self.config.images or self.config.features
        return Classes.none(Path(source or "")).with_names(rows.class_names(self.reading))

    def _takes_names(self, has_vectors: bool) -> bool:
        """The backbone of features that were made elsewhere is looked up only if the classes have need of it."""
        if self.backbone and not (self.config.features and has_vectors and not self.config.prompts):
            self.embeds_names = names.reads_text(self.backbone)
        return self.embeds_names

    def report(self) -> Report:
        """That of a dry run."""
        unseen = int((self.roles == "unseen").sum())
        return {
            "dry_run": True,
            "counts": {"rows": len(self.labels), "seen": len(self.roles) - unseen, "unseen": unseen},
            "reading": self.reading.entries,
            "notes": list(dict.fromkeys(self.reading.notes)),
        }

    @property
    def maps(self) -> GivenMaps | None:
        return self.rows.table.maps if isinstance(self.rows, FeatureRows) else None

    def dataset(self, location: Path, progress: Progress) -> Dataset:
        config, rows, labels, roles = self.config, self.rows, self.labels, self.roles
        extractor = None
        if self.embeds_names or isinstance(rows, PhotoRows):
            from zoo_core.data.photos.extraction import (
                Extractor,  # torch, which an import of features does without
            )
            from zoo_core.interfaces.hardware import Hardware

            hardware = Hardware.choose(config.device, config.precision)
            extractor = Extractor.named(self.backbone or names.DEFAULT, config.weights)
        tower = extractor.model if extractor and self.embeds_names else None
        vectors = ClassVectors.of(self.table, config.text_model, tower, self.prompts, progress)
        if isinstance(rows, FeatureRows):
            matrix = rows.features.values
            made: dict[str, Any] = {"backbone": self.backbone, "features": rows.features.names}
        else:
            assert extractor
            matrix = (
                extractor.features(Photos.at(rows.paths), hardware, progress)
                if rows
                else np.zeros((0, vectors.sources[TEXT].shape[1]), dtype=np.float32)
            )
            record = asdict(extractor.record)
            made = {"backbone": record["backbone"], "extraction": record, "precision": hardware.precision}
        test = (
            drawn_test(labels, roles, originals_of(matrix), config.seed) if self.test is None else self.test
        )
        is_unseen = roles[labels] == "unseen"
        data = Dataset(
            **vectors.fields(matrix.shape[1]),
            name=location.name,
            location=str(location),
            features=matrix,
            labels=labels,
            class_names=self.table.names,
            trainval=np.flatnonzero(~test),
            test_seen=np.flatnonzero(test & ~is_unseen),
            test_unseen=np.flatnonzero(is_unseen),
            validation_classes=np.flatnonzero(roles == "val") if (roles == "val").any() else None,
            image_files=rows.files if isinstance(rows, PhotoRows) else None,
            origin=vectors.origin | made,
            backbone=extractor.stored() if extractor else None,
            reading=self.reading.entries,
            notes=list(dict.fromkeys(self.reading.notes + vectors.notes)),
        )
        refuse("Nothing was imported", data.problems())
        return with_telling_vectors(data)
