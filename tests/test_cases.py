"""Small made-up files in shapes that people really have. Each stands for a kind of fault."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import zoo_core
from helpers import CASES, MINI_LM, refused, same, zoo
from zoo_core.data.load import load_dataset
from zoo_core.data.splits import validation_split
from zoo_core.interfaces.photos import open_photo

UNSEEN = "--unseen jack,kettle,lever"
ROWS = "--features features.csv --labels labels.txt"
PHOTOS = "--backbone test_resnet --weights random"


def imported(case, flags):
    shutil.copytree(CASES / case, ".", dirs_exist_ok=True)
    out = f"out{len(list(Path().glob('out*')))}"
    zoo("data", "import", out, *flags.split())
    return load_dataset(out)


def rows_of(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def clean():
    return imported("id-as-attribute", f"{ROWS} --classes classes.csv {UNSEEN}")


def test_the_clean_files(clean):
    assert (clean.features.shape, clean.class_vectors.shape) == ((120, 8), (12, 5))
    assert (len(clean.seen), len(clean.unseen)) == (9, 3)
    np.testing.assert_allclose(clean.class_vectors[0], [0.64, 0.27, 0.04, 0.02, 0.81])
    np.testing.assert_allclose(
        clean.features, np.loadtxt("features.csv", delimiter=",", skiprows=1), atol=1e-6
    )


@pytest.mark.parametrize(
    ("case", "flags"),
    [
        ("id-as-attribute", f"{ROWS} --classes with-id.csv {UNSEEN}"),
        ("vector-in-one-cell", f"{ROWS} --classes classes.csv {UNSEEN}"),
        ("word-vectors", f"{ROWS} --classes glove.txt {UNSEEN}"),
        ("word-vectors", f"{ROWS} --classes pandas.csv {UNSEEN}"),
        (
            "word-vectors",
            f"{ROWS} --classes vectors.npy --classes {CASES}/published-matrix/classes.txt {UNSEEN}",
        ),
        ("class-lists", f"{ROWS} --classes classes.csv --unseen testclasses.txt"),
        ("class-lists", f"--features features.csv --labels numbers.txt --classes classes.csv {UNSEEN}"),
        ("metadata-csv", f"--features features.csv --labels hub.csv --classes all-classes.csv {UNSEEN}"),
    ],
)
def test_gives_the_clean_data_set(clean, case, flags):
    assert same(imported(case, flags), clean)


@pytest.mark.parametrize(
    "classes", ["with-header.txt", "matrix.txt --classes classes.txt", "classes.txt --classes matrix.txt"]
)
def test_published_matrix(clean, classes):
    data = imported("published-matrix", f"{ROWS} --classes {classes} {UNSEEN}")
    np.testing.assert_allclose(data.class_vectors, 100 * clean.class_vectors, rtol=1e-6)
    assert data.class_names == clean.class_names


def test_a_bare_matrix_asks_for_names():
    shutil.copytree(CASES / "word-vectors", ".", dirs_exist_ok=True)
    assert "second --classes" in refused("data", "import", "out", *ROWS.split(), "--classes", "vectors.npy")


@pytest.mark.parametrize("heading", ["img_id", "image_id"])
def test_id_heading(clean, heading):
    flags = f"--features features-{heading}.csv --labels labels-{heading}.csv --classes classes.csv {UNSEEN}"
    data = imported("id-heading", flags)
    order = [int(row[heading]) - 1 for row in rows_of(f"features-{heading}.csv")]
    assert np.array_equal(data.features, clean.features[order])
    assert np.array_equal(data.labels, clean.labels[order])


@pytest.mark.parametrize(
    ("features", "labels"),
    [("features-index.csv", "index"), ("features-image.csv", "image_name"), ("features.npy", "row")],
)
def test_two_id_columns(features, labels):
    right = imported("two-id-columns", "--features features.npy --labels labels.txt --classes classes.csv")
    flags = f"--features {features} --labels labels-{labels}.csv --classes classes.csv"
    assert same(imported("two-id-columns", flags), right)


def test_split_by_index():
    flags = "--features features.csv --labels labels.csv --split split.csv --classes classes.csv"
    data = imported("split-by-index", flags)
    split = {row["index"]: row["split"] for row in rows_of("split.csv")}
    training = [place for place, row in enumerate(rows_of("features.csv")) if split[row["index"]] == "train"]
    assert data.trainval.tolist() == training


@pytest.mark.parametrize("split", ["--split meta.csv", ""])
def test_split_by_file_name(split):
    flags = f"--features features.csv --labels meta.csv {split} --classes classes.csv {UNSEEN}"
    data = imported("split-by-file-name", flags)
    assert list(data.counts.values()) == [9, 3, 72, 18, 30]
    assert {rows_of("meta.csv")[row]["split"] for row in data.trainval} == {"train"}


@pytest.mark.parametrize("seed", range(3))
def test_duplicate_photos(seed):
    data = imported(
        "duplicate-photos", f"--images photos --classes classes.csv --unseen i,j {PHOTOS} --seed {seed}"
    )
    photos = np.array([name.replace(" - Copy", "") for name in data.image_files])
    held = validation_split(data, seed)
    for one, other in ((data.trainval, data.test_seen), (held.train, held.held_out)):
        assert len(other)
        assert not set(photos[one]) & set(photos[other])


def test_attribute_called_label():
    data = imported("attribute-called-label", f"{ROWS} --classes classes.csv {UNSEEN}")
    assert data.origin["attributes"] == ["heavy", "shiny", "round", "Label", "sharp"]
    Path("objects.csv").write_text("object" + Path("classes.csv").read_text())
    assert same(imported("attribute-called-label", f"{ROWS} --classes objects.csv {UNSEEN}"), data)


def test_column_called_y(clean):
    data = imported("column-called-y", f"{ROWS} --classes classes.csv {UNSEEN}")
    assert np.array_equal(data.features, clean.features[:, :3])


@pytest.mark.parametrize("name", ["features.hdf5", "features.mat"])
def test_feature_formats(clean, name):
    data = imported(
        "feature-formats", f"--features {name} --labels labels.txt --classes classes.csv {UNSEEN}"
    )
    np.testing.assert_allclose(data.features, clean.features, atol=1e-3)


def test_column_order():
    zoo_core.run(
        "blend", imported("column-order", f"{ROWS} --classes classes.csv {UNSEEN}").location, out="model"
    )
    for name in ("same.csv", "reversed.csv"):
        assert zoo_core.load("model").predict(name) == ["anvil", "easel", "ingot"]
    Path("other.csv").write_text(Path("same.csv").read_text().replace("f3", "g3"))
    assert "lacks the features 'f3'" in refused("predict", "model", "other.csv")


@pytest.mark.parametrize("name", ["0-12bit", "0-float", "3-12bit", "3-float"])
def test_float_tiff(name):
    deep, plain = (
        open_photo(CASES / "float-tiff/new" / each) for each in (f"{name}.tif", f"{name[0]}-8bit.png")
    )
    np.testing.assert_allclose(np.asarray(deep, int), np.asarray(plain, int), atol=1)


def test_train_val_test_tree():
    data = imported("train-val-test-tree", f"--images tree --classes classes.csv {PHOTOS}")
    assert list(data.counts.values()) == [4, 1, 12, 4, 4]
    assert not any(data.image_files[row].startswith("test/") for row in data.trainval)


def test_metadata_csv():
    data = imported("metadata-csv", f"--images flat --classes classes.csv {PHOTOS}")
    labels = {row["file_name"]: row["label"] for row in rows_of("flat/metadata.csv")}
    assert dict(zip(data.image_files, np.array(data.class_names)[data.labels], strict=True)) == labels
    Path("flat/metadata.csv").rename("labels.csv")
    shutil.move("flat", "loose")
    assert same(
        imported("metadata-csv", f"--images loose --labels labels.csv --classes classes.csv {PHOTOS}"), data
    )


def test_more_vectors_in_one_mat():
    (report,) = json.loads(
        zoo("data", "check", CASES / "more-vectors-in-one-mat/set", "--semantics", "dna", "--json")
    )
    assert (report["semantics"], report["attributes"]) == ("dna", 3)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ("labels.txt", "classes-utf16.txt"),
        ("labels.txt", "classes-cp1252.csv"),
        ("labels-savetxt.txt", "classes-numbered.csv"),
        ("labels-series.csv", "classes-numbered.csv"),
    ],
)
def test_saved_otherwise(labels, classes):
    right = imported("saved-otherwise", "--features features.npy --labels labels.txt --classes classes.csv")
    data = imported("saved-otherwise", f"--features features.npy --labels {labels} --classes {classes}")
    assert np.array_equal(data.class_vectors[data.labels], right.class_vectors[right.labels])
    assert (np.array_equal(data.test_unseen, right.test_unseen), data.counts) == (True, right.counts)
    assert ("größe" in data.origin["attributes"]) == ("cp1252" in classes)


@pytest.fixture
def described(text_model, monkeypatch):
    """Imports with a small text model as the default, since naming one would itself pick the descriptions."""
    monkeypatch.setattr("zoo_core.data.importer.vectors.TEXT_MODEL", MINI_LM)
    return lambda case, name: imported(case, f"{ROWS} --classes {name} {UNSEEN}")


def test_count_beats_description(described, text_model):
    for name in ("published.csv", "renamed.csv"):
        data = described("count-beats-description", name)
        assert (data.semantics, data.class_names[0]) == ("sent", "anvil")
        np.testing.assert_allclose(
            data.class_vectors[0], text_model.encode("A anvil is mostly sharp."), atol=1e-5
        )


def test_json_descriptions(described, text_model):
    first, *others = (
        described("json-descriptions", name) for name in ("descriptions.json", "rows.csv", "columns.csv")
    )
    assert all(same(first, each) for each in others)
    mean = text_model.encode(["A anvil is mostly sharp.", "A anvil is hardly hollow."]).mean(0)
    np.testing.assert_allclose(first.class_vectors[0], mean / np.linalg.norm(mean), atol=1e-5)


def test_long_descriptions(described):
    first, second = (described("long-descriptions", name).class_vectors for name in ("a.csv", "b.csv"))
    assert np.abs(first - second).max(1).min() > 1e-3


def test_unreadable_language(described):
    with pytest.raises(AssertionError, match=r"cannot read most.*--text-model \S+multilingual"):
        described("unreadable-language", "classes.csv")
