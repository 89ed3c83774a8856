"""A data set, and what must be true of every one."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo_core.data.copies import originals_of
from zoo_core.data.limits import excess
from zoo_core.interfaces.errors import ZooError, some
from zoo_core.interfaces.hooks import TEXT
from zoo_core.interfaces.photos import Photos
from zoo_core.registry.catalogue import catalogue

if TYPE_CHECKING:
    from zoo_core.interfaces.maps import Maps

SPLITS = ("trainval", "test_seen", "test_unseen")


@dataclass(frozen=True)
class Dataset:
    """Rows, classes and splits. Labels and row numbers count from 0.

    The seen classes are those with training rows, so no test label has a say in which they are.
    """

    name: str
    location: str
    features: np.ndarray
    labels: np.ndarray
    class_vectors: np.ndarray
    class_names: list[str]
    trainval: np.ndarray
    test_seen: np.ndarray
    test_unseen: np.ndarray
    validation_classes: np.ndarray | None = None
    semantics: str = "att"
    version: str = "local"
    notes: list[str] = field(default_factory=list)
    image_files: list[str] | None = None
    photos: Photos | None = None  # set when a run takes images, and then its inputs
    origin: dict[str, Any] = field(default_factory=dict)  # how an import made the features and class vectors
    reading: list[dict[str, str]] = field(default_factory=list)  # how an import understood the user's files
    feature_files: list[str] = field(default_factory=list)  # their names, if a benchmark's folder has several
    feature_folder: str = ""  # which is above `location` if that holds splits alone
    remarks: list[str] = field(default_factory=list)  # for `zoo data check`; they change no result
    class_texts: list[list[str]] | None = None  # the descriptions that the class vectors were made of
    other_vectors: dict[str, np.ndarray] = field(default_factory=dict)  # beside those of `semantics`
    backbone: Path | None = None  # its weights, where an import made the features or embedded the names
    photo_folder: str = ""  # if the photos are not under `home`
    pool: "np.ndarray | Photos | Maps | None" = None  # unlabelled rows from elsewhere
    pool_location: str = ""
    maps: "Maps | None" = None  # set when a run takes maps, and then its inputs
    sets: tuple[int, ...] = ()  # the widths of `feature_files`, if there are several

    @property
    def takes(self) -> str:
        """The input that it was loaded for."""
        return "images" if self.photos else "maps" if self.maps else "features"

    @property
    def names_are_embedded(self) -> bool:
        """Whether the class vectors are known to be in the features' space."""
        return self.semantics == TEXT and "tower" in self.origin

    @cached_property
    def shares_a_space(self) -> bool:
        """Whether the training rows show that the class vectors are in the features' space."""
        if self.features.shape[1] != self.class_vectors.shape[1]:
            return False
        import torch

        from zoo_core.interfaces.space import MOST_ROWS, share_a_space

        rows = self.trainval[:: len(self.trainval) // MOST_ROWS + 1]
        arrays = (
            self.features[rows],
            np.searchsorted(self.seen, self.labels[rows]),
            self.class_vectors[self.seen],
        )
        features, labels, vectors = map(torch.from_numpy, arrays)
        return share_a_space(features, labels, vectors, self.names_are_embedded)

    def with_semantics(self, semantics: str | None) -> "Dataset":
        """An import, with another of its kinds of class vectors."""
        if semantics is None or semantics == self.semantics:
            return self
        sources = {self.semantics: self.class_vectors, **self.other_vectors}
        if semantics not in sources:
            kinds = " and ".join(f"'{name}'" for name in sources)
            raise ZooError(
                f"{self.location} has {kinds} class vectors only. Set `--semantics {self.semantics}`."
            )
        return replace(self, semantics=semantics, class_vectors=sources.pop(semantics), other_vectors=sources)

    @property
    def semantics_label(self) -> str:
        """What to call the class vectors. A file of attributes may hold a known set's sentences, or embeddings."""
        if not (self.feature_folder and self.semantics == "att"):
            return self.semantics
        shapes = [
            (each.counts["seen"] + each.counts["unseen"], each.sentences_as_att)
            for each in catalogue().datasets.values()
        ]
        if self.class_vectors.shape in shapes:
            return "sentences"
        return "shared space" if self.shares_a_space else self.semantics

    @property
    def model_origin(self) -> dict[str, Any]:
        """`origin`, less how any other class vectors were made."""
        makers = {"tower": TEXT, "text_model": "sent"}
        return {
            key: each
            for key, each in self.origin.items()
            if makers.get(key, self.semantics) == self.semantics
        }

    @property
    def home(self) -> str:
        """Where the features are, and any photos."""
        return self.feature_folder or self.location

    @cached_property
    def originals(self) -> np.ndarray:
        return originals_of(self.features)

    def copy_notes(self) -> list[str]:
        """Test rows that are copies of training rows."""
        test = np.sort(np.concatenate([self.test_seen, self.test_unseen]))
        copies = test[np.isin(self.originals[test], self.originals[self.trainval])].tolist()
        if not copies:
            return []
        what = "photos" if self.image_files else "rows"
        found = [self.image_files[row] if self.image_files else row for row in copies]
        counted = "" if self.image_files else " (counted from 0)"
        return [
            f"These test {what} are copies of training {what}, which can flatter the scores: {some(found)}{counted}."
        ]

    @cached_property
    def seen(self) -> np.ndarray:
        return np.unique(self.labels[self.trainval])

    @cached_property
    def unseen(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.class_vectors)), self.seen)

    @property
    def counts(self) -> dict[str, int]:
        return {key: len(getattr(self, key)) for key in ("seen", "unseen", *SPLITS)}

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """Hashes of the content, whatever file it came from, so that runs can tell what they share."""
        return {
            "features": fingerprint(self.features, self.labels),
            **({"photos": fingerprint(self.photos.digests)} if self.photos else {}),
            **({"maps": fingerprint(self.maps.digests)} if self.maps else {}),
            "class_vectors": fingerprint(self.class_vectors),
            **{f"{name}_vectors": fingerprint(each) for name, each in self.other_vectors.items()},
            **(
                {}
                if self.pool is None
                else {
                    "pool": fingerprint(self.pool if isinstance(self.pool, np.ndarray) else self.pool.digests)
                }
            ),
            "split": fingerprint(self.trainval, self.test_seen, self.test_unseen, self.validation_classes),
        }

    def problems(self) -> list[str]:
        """What would spoil a result. Rows are numbered from 1 here, as in the files."""
        if too_large := excess(self.features.shape, "rows") + excess(self.class_vectors.shape, "classes"):
            return too_large
        rows, classes = len(self.features), len(self.class_vectors)
        if (len(self.labels), len(self.class_names)) != (rows, classes):
            return [
                f"There are {rows} rows for {len(self.labels)} labels, and {classes} vectors for {len(self.class_names)} names."
            ]
        for key, most in {"labels": classes, **dict.fromkeys(SPLITS, rows)}.items():
            if not ((getattr(self, key) >= 0) & (getattr(self, key) < most)).all():
                return [f"The numbers in {key} must be from 0 to {most - 1}."]
        found = []
        for what, values in (("features", self.features), ("class vectors", self.class_vectors)):
            if len(bad := np.flatnonzero(~finite_rows(values))):
                found.append(f"The {what} hold NaN or infinity, in number {some(list(bad + 1))}.")
        for place, first in enumerate(SPLITS):
            own = getattr(self, first)
            if len(np.unique(own)) < len(own):
                found.append(f"The {first} split lists some rows twice.")
            for second in SPLITS[place + 1 :]:
                if len(both := np.intersect1d(own, getattr(self, second))):
                    found.append(f"The {first} and {second} splits share rows {some(list(both + 1))}.")
        if len(leaked := np.intersect1d(self.labels[self.test_unseen], self.seen)):
            found.append(f"Classes in test_unseen also have training rows: {self._names(leaked)}.")
        if len(untaught := np.setdiff1d(self.labels[self.test_seen], self.seen)):
            found.append(f"Classes in test_seen have no training rows: {self._names(untaught)}.")
        if len(self.seen) < 2 and "tower" not in self.origin:
            found.append(f"Training needs rows of two classes or more, and has {len(self.seen)}.")
        elif classes < 2:
            found.append("There is one class, and so nothing to choose. Add others, if only by name.")
        return found

    def _names(self, classes: np.ndarray) -> str:
        return some([self.class_names[each] for each in classes])


def finite_rows(values: np.ndarray) -> np.ndarray:
    """Whether each row is free of NaN and infinity. A row's sum nearly always tells, in one pass."""
    with np.errstate(over="ignore", invalid="ignore"):
        sound = np.isfinite(np.einsum("ij->i", values))
    sound[~sound] = np.isfinite(values[~sound]).all(1)
    return sound


def fingerprint(*arrays: np.ndarray | None) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        if array is not None:
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def vector_warnings(names: list[str], vectors: np.ndarray) -> list[str]:
    """Classes that no method can tell from each other, or from nothing."""
    empty = [name for name, vector in zip(names, vectors, strict=True) if not vector.any()]
    warnings = (
        [f"Warning: these classes' vectors are all zero, and so say nothing: {some(empty)}."] if empty else []
    )
    twins: dict[bytes, list[str]] = {}
    for name, vector in zip(names, vectors + 0.0, strict=True):  # adding 0 makes -0 into 0
        twins.setdefault(vector.tobytes(), []).append(name)
    groups = [" = ".join(group) for group in twins.values() if len(group) > 1]
    return warnings + (
        [f"Warning: these classes have the same vector, and cannot be told apart by it: {some(groups)}."]
        if groups
        else []
    )
