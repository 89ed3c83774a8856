import csv
import gzip
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import loadmat, savemat

import zoo_core
from helpers import refused, toy_arrays, write_xlsa, zoo
from zoo_core.data.catalogue.shapes import make_shapes
from zoo_core.data.dataset import finite_rows
from zoo_core.data.load import load_dataset
from zoo_core.data.splits import validation_split
from zoo_core.registry.catalogue import catalogue


def save_73(path, arrays):
    """As MATLAB's -v7.3 does: HDF5 behind a 512-byte header, columns first, cells as references."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for key, value in arrays.items():
            if value.dtype == object:
                codes = [np.frombuffer(text.encode("utf-16-le"), "<u2")[:, None] for text in value.ravel()]
                cells = [
                    file.create_dataset(f"#refs#/{key}{n}", data=code).ref for n, code in enumerate(codes)
                ]
                file.create_dataset(key, data=[cells], dtype=h5py.ref_dtype)
            else:
                file[key] = value.T
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def test_matlab_73_reads_as_matlab_5(toy):
    Path("new").mkdir()
    for name in ("res101.mat", "att_splits.mat"):
        save_73(f"new/{name}", toy_arrays())
    new, old = load_dataset("new"), load_dataset(toy)
    assert (new.fingerprints, new.class_names) == (old.fingerprints, old.class_names)


def test_number_types_row_vectors_and_file_names_do_not_matter(toy):
    arrays = {
        key: value.T.astype(float) if value.dtype == np.uint16 else value
        for key, value in toy_arrays().items()
    }
    folder = write_xlsa("other", arrays)
    (folder / "res101.mat").rename(folder / "ViT.MAT")
    (folder / "att_splits.mat").rename(folder / "w2v_splits.mat")
    (folder / "._ViT.mat").write_bytes(b"left by a Mac")
    assert load_dataset(folder).fingerprints == load_dataset(toy).fingerprints


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("trainval_loc", lambda a: a["trainval_loc"] - 1, "counts from 1"),
        ("trainval_loc", lambda a: a["trainval_loc"] + 0.5, "whole numbers"),
        ("test_seen_loc", lambda a: a["test_seen_loc"] + 500, "feature file has 120 rows"),
        (
            "test_seen_loc",
            lambda a: np.append(a["test_seen_loc"], 1),
            "trainval and test_seen splits share rows 1",
        ),
        ("test_unseen_loc", lambda a: a["test_seen_loc"], "also have training rows: kind 0"),
        (
            "features",
            lambda a: a["features"].T,
            "is 120 x 20, but it needs a column for each of the 120 labels. Transpose",
        ),
        (
            "features",
            lambda a: a["features"] * np.where(np.arange(120) == 4, np.nan, 1),
            "NaN or infinity, in number 5",
        ),
        ("att", lambda a: a["att"][:, 1:], "att is 6 x 11"),
        ("att", lambda a: "words", "no numbers under att"),
    ],
)
def test_a_faulty_variable_is_named(key, change, message):
    arrays = toy_arrays()
    write_xlsa("bad", arrays | {key: change(arrays)})
    found = refused("data", "check", "bad")
    assert message in found
    assert ".mat" in found


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda old: old[: len(old) // 2], "cut short"),
        (lambda old: b"", "cut short"),
        (lambda old: b"\n<!DOCTYPE html><html>" + old, "web page"),
        (lambda old: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_a_damaged_file_is_named(change, message):
    path = write_xlsa("bad", toy_arrays()) / "res101.mat"
    path.write_bytes(change(path.read_bytes()))
    found = refused("run", "cegzsl", "--dataset", "bad")
    assert message in found
    assert "res101.mat" in found


def test_a_folder_above_the_data_points_at_it():
    write_xlsa("xlsa17/data/SUN", toy_arrays())
    assert "xlsa17/data/SUN" in refused("data", "check", "xlsa17")


@pytest.mark.parametrize(
    ("file", "name", "validation"),
    [
        ("AWA2_binaryAtt_splits.mat", "AWA2", 13),
        ("AWA2_no_validation_att_splits.mat", "AWA2", None),
        ("FLO_no_names_att_splits.mat", "FLO", 20),
        ("SUN_2018_att_splits.mat", "SUN", 65),
    ],
)
def test_split_files_as_they_circulate(shared, file, name, validation):
    if name == "FLO":
        # This file counts rows in the order of the official features, whose labels we do not have.
        split, labels = loadmat(shared / "odd" / file), np.zeros(8189)
        for key, first, count in (("test_unseen_loc", 1, 20), ("val_loc", 21, 20), ("train_loc", 41, 62)):
            labels[split[key].ravel() - 1] = first + np.arange(len(split[key])) % count
    else:
        with gzip.open(shared / "splits" / name / "rows.tsv.gz", "rt") as lines:
            labels = np.array([int(row["label"]) for row in csv.DictReader(lines, delimiter="\t")])
    savemat("res101.mat", {"features": np.ones((2, len(labels))), "labels": labels.astype(np.uint16)})
    shutil.copy(shared / "odd" / file, ".")
    data = load_dataset(".")
    split = validation_split(data, 0)
    assert data.counts == catalogue().datasets[name].counts
    assert validation == (None if data.validation_classes is None else len(data.validation_classes))
    assert sorted([*split.train, *split.held_out]) == sorted(data.trainval)


def test_shapes_is_sound_and_the_same_everywhere():
    shapes = make_shapes()
    assert not shapes.problems()
    assert shapes.counts == catalogue().datasets["shapes"].counts
    assert shapes.fingerprints["features"] == "b1b0165d127087ea"


def test_a_row_is_unsound_only_if_one_of_its_values_is():
    rows = np.array([[3e38, 3e38], [np.inf, -np.inf], [1, np.nan], [1, 2], [0, -np.inf]], dtype=np.float32)
    assert finite_rows(rows).tolist() == [True, False, False, True, False]


def test_one_of_several_feature_files_or_both():
    arrays = toy_arrays()
    write_xlsa("set", arrays).joinpath("res101.mat").rename("set/vgg.mat")
    savemat("set/vit.mat", {"features": arrays["features"][:5] * 2, "labels": arrays["labels"]})
    assert "--feature-file" in refused("run", "eszsl", "--dataset", "set")
    assert "(att, vit.mat)" in zoo(
        "run", "eszsl", "--dataset", "set", "--feature-file", "ViT", "--out", "run"
    )
    assert "(att, vit.mat)" in zoo("eval", "run")
    assert "(att, vit.mat)" in zoo(
        "sweep", "--method", "eszsl", "--dataset", "set", "--feature-file", "vit", "--out", "many"
    )
    both = load_dataset("set", feature_file=["vgg", "vit.mat"]).features
    np.testing.assert_allclose(both, np.vstack([arrays["features"], arrays["features"][:5] * 2]).T, rtol=1e-6)
    savemat("set/vit.mat", {"features": arrays["features"], "labels": arrays["labels"][::-1]})
    assert "same order" in refused("data", "check", "set", "--feature-file", "vgg", "--feature-file", "vit")


def test_folders_of_splits_under_one_feature_file():
    for unseen in (2, 3):
        write_xlsa(f"set/split{unseen}", toy_arrays(unseen=unseen)).joinpath("res101.mat").replace(
            "set/res101.mat"
        )
    assert "split2, split3" in refused("run", "eszsl", "--dataset", "set")
    assert [each["counts"]["unseen"] for each in zoo_core.check_data("set")] == [2, 3]
    for arguments in ({"dataset": "set/split2"}, {"dataset": "set", "semantics": "split2"}):
        result = zoo_core.run("eszsl", **arguments)
        assert (result.data.counts["unseen"], zoo_core.evaluate(result.run).harmonic) == (2, result.harmonic)


def test_check_reports_leaky_validation_lists_and_useless_vectors():
    arrays = toy_arrays()
    arrays["val_loc"] = np.append(arrays["val_loc"], arrays["test_seen_loc"][-2:])
    arrays["att"][:, 1], arrays["att"][:, 2] = arrays["att"][:, 0], 0
    notes = " ".join(
        zoo_core.check_data(write_xlsa("set", arrays | {"original_att": arrays["att"]}))[0]["notes"]
    )
    for words in (
        "val_loc overlaps the test set in 2 rows",
        "kind 0 = kind 1",
        "nothing: kind 2",
        "original_att",
    ):
        assert words in notes
