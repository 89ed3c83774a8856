"""Reads a folder in the layout of Xian et al.'s xlsa17.zip: a feature file and `<semantics>_splits.mat`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.data.dataset import SPLITS, Dataset
from zoo_core.data.limits import check_shape
from zoo_core.data.matfile import read_mat, shapes_in
from zoo_core.data.photos.folders import way_on
from zoo_core.interfaces.errors import ZooError, refuse, suggest

SUFFIX = "_splits.mat"


@dataclass(frozen=True)
class Vectors:
    """Class vectors, by their name for `--semantics`: a variable of a split file."""

    name: str
    file: Path
    variable: str = "att"


def semantics_in(folder: Path, further: bool = True) -> dict[str, Vectors]:
    """Each split file's `att`; with `further`, its other matrices of a column for each class.

    A split file in a folder below is named by that folder, if the folder has no features of its own.
    """
    found = {}
    below = (each for each in sorted(folder.iterdir()) if each.is_dir() and not _feature_candidates(each))
    for place in [folder, *below] if _feature_candidates(folder) else [folder]:
        for path in filter(_is_split_file, _mat_files(place)):
            name = path.name[: -len(SUFFIX)]
            name = name if place == folder else f"{place.name}/{name}".removesuffix("/att")
            found[name] = Vectors(name, path)
    for vectors in list(found.values()) if further else ():
        shapes = shapes_in(vectors.file)
        for key, shape in shapes.items():
            if key != "att" and len(shape) == 2 and shape[0] > 1 and shape[1:] == shapes.get("att", ())[1:]:
                name = f"{vectors.name}/{key.removeprefix('att_')}".removeprefix("att/")
                found.setdefault(name, Vectors(name, vectors.file, key))
    return found


def _mat_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.[mM][aA][tT]") if not path.name.startswith("."))


def _is_split_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIX)


def _feature_candidates(folder: Path) -> list[Path]:
    return [path for path in _mat_files(folder) if not _is_split_file(path)]


def vectors_named(folder: Path, semantics: str | None) -> Vectors:
    """Without `semantics`, the attributes, or the only split file there is."""
    for further in (False, True):  # another file's damage must not stand in the way
        found = semantics_in(folder, further)
        wanted = semantics or (next(iter(found)) if len(found) == 1 else "att")
        named = [each for each in found.values() if each.name.lower() == wanted.lower()]
        named = named or [each for each in found.values() if each.variable.lower() == wanted.lower() != "att"]
        if len(named) == 1:
            return named[0]
    raise ZooError(
        f"{folder} has no {wanted}{SUFFIX}, nor one set of such vectors in another. Set --semantics. {suggest(wanted, found)}"
    )


def feature_paths(folder: Path, names: Sequence[str]) -> list[Path]:
    """The named feature files; or else res101.mat, or the only one. A folder of splits takes its parent's."""
    found = _feature_candidates(folder) or _feature_candidates(folder.resolve().parent)
    if not names:
        chosen = [path for path in found if path.name.lower() == "res101.mat"] or found
        chosen = [path for path in chosen if not chosen[1:] or "features" in shapes_in(path)] or chosen
        if chosen[1:]:
            listed = ", ".join(path.name for path in chosen)
            raise ZooError(
                f"{folder} has several files that could hold the features: {listed}. Choose with --feature-file NAME."
            )
        return chosen
    known = {each.lower(): path for path in found for each in (path.stem, path.name, str(path))}
    for name in names:
        if name.lower() not in known:
            raise ZooError(
                f"{folder} has no feature file '{name}'. {suggest(name, [path.name for path in found])}"
            )
    return [known[name.lower()] for name in names]


def read_folder(folder: Path, semantics: str | None, feature_files: Sequence[str] = ()) -> Dataset:
    features = feature_paths(folder, feature_files) if semantics_in(folder, further=False) else []
    if not features:
        inside = sorted({str(path.parent) for path in folder.glob(f"*/**/*{SUFFIX}")})
        hint = f" These folders look right: {', '.join(inside[:8])}." if inside else way_on(folder)
        raise ZooError(
            f"{folder} is no imported data set, and lacks a feature file (such as res101.mat) or att{SUFFIX}.{hint}"
        )
    return replace(
        read_files(features, vectors_named(folder, semantics), folder.resolve().name),
        location=str(folder.resolve()),
    )


def _rows(feature_files: list[Path]) -> tuple[np.ndarray, tuple[int, ...], np.ndarray, Any]:
    """Features, the widths of any sets of them, labels and the photos' paths. Several files' features go side by side."""
    found = []
    for path in feature_files:
        shape = shapes_in(path).get("features", ())
        if len(shape) == 2:
            check_shape(path, (max(shape), min(shape)))
        rows = _read(path, ["features", "labels"], ["image_files"])
        labels = _indices(rows, "labels", path, None)
        if not len(labels):
            raise ZooError(f"{path} has no labels. Copy the file again.")
        found.append(
            (
                _by_column(rows, "features", path, len(labels), f"{len(labels)} labels"),
                labels,
                rows.get("image_files", ()),
            )
        )
        photos = (
            [[Path(name.replace("\\", "/")).name for name in each[2]] for each in (found[0], found[-1])]
            if found[1:]
            else [[]]
        )
        if not np.array_equal(labels, found[0][1]) or (all(photos) and photos[0] != photos[-1]):
            raise ZooError(
                f"{path} and {feature_files[0].name} do not have the same rows in the same order. Use one of them."
            )
    if not found[1:]:
        return found[0][0], (), *found[0][1:]
    return np.hstack([each[0] for each in found]), tuple(each[0].shape[1] for each in found), *found[0][1:]


def read_files(feature_files: list[Path], chosen: Vectors, name: str) -> Dataset:
    feature_file, split_file = feature_files[0], chosen.file
    features, sets, labels, photos = _rows(feature_files)
    locs = [f"{split}_loc" for split in SPLITS]
    split = _read(split_file, [chosen.variable, *locs], ["allclasses_names", "train_loc", "val_loc"])
    classes = int(labels.max()) + 1
    vectors = _by_column(
        split, chosen.variable, split_file, classes, f"{classes} classes in {feature_file.name}"
    )
    names = split.get("allclasses_names", [f"class {number + 1}" for number in range(classes)])
    if len(names) != classes:
        raise ZooError(f"{split_file} names {len(names)} classes but has {classes} vectors. Make them agree.")
    trainval, test_seen, test_unseen = (_indices(split, key, split_file, len(labels)) for key in locs)

    # The files of 2018 list test rows under train_loc and val_loc. Only their training rows count.
    listed = {
        key: _indices(split, key, split_file, len(labels)) for key in ("train_loc", "val_loc") if key in split
    }
    tested = {key: int(np.isin(rows, [*test_seen, *test_unseen]).sum()) for key, rows in listed.items()}
    remarks = [
        f"{split_file.name}: {key} overlaps the test set in {count:,} rows. The zoo neither trains nor validates on them."
        for key, count in tested.items()
        if count
    ]
    held_out, kept = (
        np.unique(labels[np.intersect1d(listed.get(key, trainval[:0]), trainval)])
        for key in ("val_loc", "train_loc")
    )
    usable = not np.isin(held_out, kept).any() and 0 < len(held_out) < len(np.unique(labels[trainval])) - 1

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
        validation_classes=held_out if usable else None,
        image_files=photos if len(photos) == len(labels) else None,
        semantics=chosen.name,
        feature_files=[path.name for path in feature_files]
        if _feature_candidates(feature_file.parent)[1:]
        else [],
        feature_folder=str(feature_file.parent.resolve()),
        remarks=remarks,
        sets=sets,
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
