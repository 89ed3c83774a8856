"""Reads a folder in the layout of Xian et al.'s xlsa17.zip: a feature file and `<semantics>_splits.mat`."""

from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data.dataset import SPLITS, Dataset
from zoo_core.data.matfile import read_mat
from zoo_core.interfaces.errors import ZooError, refuse, suggest

SUFFIX = "_splits.mat"


def semantics_in(folder: Path) -> dict[str, Path]:
    """The folder's split files, by the name of their class vectors."""
    return {path.name[: -len(SUFFIX)]: path for path in _mat_files(folder) if _is_split_file(path)}


def _mat_files(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.suffix.lower() == ".mat" and not p.name.startswith("."))


def _is_split_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIX)


def read_folder(folder: Path, semantics: str | None) -> Dataset:
    """Without `semantics`, read the attributes, or the only split file there is."""
    splits = semantics_in(folder)
    candidates = [path for path in _mat_files(folder) if not _is_split_file(path)]
    if not splits or not candidates:
        inside = sorted({str(path.parent) for path in folder.glob(f"*/**/*{SUFFIX}")})
        hint = f" These folders look right: {', '.join(inside[:8])}." if inside else ""
        raise ZooError(f"{folder} needs a feature file (such as res101.mat) and att{SUFFIX}.{hint}")
    wanted = semantics or (next(iter(splits)) if len(splits) == 1 else "att")
    chosen = next((name for name in splits if name.lower() == wanted.lower()), None)
    if chosen is None:
        raise ZooError(f"{folder} has no {wanted}{SUFFIX}. Set --semantics. {suggest(wanted, splits)}")
    official = [path for path in candidates if path.name.lower() == "res101.mat"]
    if len(official or candidates) > 1:
        raise ZooError(
            f"{folder} has several files that could hold the features: "
            f"{', '.join(path.name for path in candidates)}. Keep one, or name it res101.mat."
        )
    return read_files((official or candidates)[0], splits[chosen], folder.resolve().name)


def read_files(feature_file: Path, split_file: Path, name: str) -> Dataset:
    rows = _read(feature_file, ["features", "labels"], ["image_files"])
    locs = [f"{split}_loc" for split in SPLITS]
    split = _read(split_file, ["att", *locs], ["allclasses_names", "train_loc", "val_loc"])

    labels = _indices(rows, "labels", feature_file, None)
    if not len(labels):
        raise ZooError(f"{feature_file} has no labels. Copy the file again.")
    features = _by_column(rows, "features", feature_file, len(labels), f"{len(labels)} labels")
    classes = int(labels.max()) + 1
    vectors = _by_column(split, "att", split_file, classes, f"{classes} classes in {feature_file.name}")
    names = split.get("allclasses_names", [f"class {number + 1}" for number in range(classes)])
    if len(names) != classes:
        raise ZooError(f"{split_file} names {len(names)} classes but has {classes} vectors. Make them agree.")
    trainval, test_seen, test_unseen = (_indices(split, key, split_file, len(labels)) for key in locs)

    validation = None
    if "val_loc" in split:
        # The files of 2018 list test rows under train_loc and val_loc. Only their training rows count.
        def classes_of(key: str) -> np.ndarray:
            listed = _indices(split, key, split_file, len(labels)) if key in split else trainval[:0]
            return np.unique(labels[np.intersect1d(listed, trainval)])

        held_out = classes_of("val_loc")
        apart = not np.isin(held_out, classes_of("train_loc")).any()
        if apart and 0 < len(held_out) < len(np.unique(labels[trainval])) - 1:
            validation = held_out

    dataset = Dataset(
        name=name,
        location=str(split_file.parent.resolve()),
        features=features,
        labels=labels,
        class_vectors=vectors,
        class_names=[str(each) for each in (names if isinstance(names, list) else names.ravel())],
        trainval=trainval,
        test_seen=test_seen,
        test_unseen=test_unseen,
        validation_classes=validation,
        image_files=rows["image_files"] if len(rows.get("image_files", ())) == len(labels) else None,
        semantics=split_file.name[: -len(SUFFIX)],
    )
    heading = (
        f"{feature_file} and {split_file.name} need correcting, or are not a pair with one order of rows"
    )
    refuse(heading, dataset.problems())
    return dataset


def _read(path: Path, required: list[str], optional: list[str]) -> dict[str, Any]:
    content = read_mat(path, required + optional)
    if missing := [name for name in required if not isinstance(content.get(name), np.ndarray)]:
        raise ZooError(
            f"{path} has no numbers under {', '.join(missing)}. If it is cut short, copy it again; "
            f"otherwise save it with {', '.join(required)}."
        )
    return content


def _indices(content: dict[str, Any], key: str, path: Path, most: int | None) -> np.ndarray:
    """MATLAB's numbers from 1, in whatever type they were saved, as int64 from 0."""
    values = np.ravel(content[key])
    if values.dtype.kind not in "uif" or not np.isfinite(values).all() or (values % 1 != 0).any():
        raise ZooError(f"In {path}, {key} must hold whole numbers. Save it again with them.")
    if len(values) and values.min() < 1:
        raise ZooError(f"In {path}, {key} holds {values.min():g}, but MATLAB counts from 1. Add 1 to each.")
    if len(values) and most is not None and values.max() > most:
        raise ZooError(
            f"In {path}, {key} names row {int(values.max())}, but the feature file has {most} rows. "
            "Use the two files of one data set."
        )
    return values.astype(np.int64) - 1


def _by_column(content: dict[str, Any], key: str, path: Path, count: int, what: str) -> np.ndarray:
    """A matrix with a column for each item, as float32 rows."""
    matrix = content.pop(key)
    if matrix.ndim != 2 or matrix.shape[1] != count or not matrix.size:
        fix = "Transpose it." if matrix.shape[0] == count else "Use the two files of one data set."
        shape = " x ".join(map(str, matrix.shape))
        raise ZooError(f"In {path}, {key} is {shape}, but it needs a column for each of the {what}. {fix}")
    return np.ascontiguousarray(matrix.T, dtype=np.float32)
