"""Each format that the importer reads gives the clean files' data set."""

import json
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.io import savemat

import zoo_core
from helpers import refused
from tables import (
    CLASSES,
    FEATURES,
    FILES,
    LABELS,
    NAMES,
    NUMBERS,
    SPLIT,
    VECTORS,
    X,
    Y,
    assert_clean,
    import_files,
)
from test_reader import save_73
from zoo_core import ZooError
from zoo_core.data.importer import parquet, text
from zoo_core.data.importer.formats import read_table
from zoo_core.data.importer.table import Expected


def workbook(frame, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["Collected in 2026"]}).to_excel(book, sheet_name="About", index=False)
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["B1"] = "Our animals"


SAVED = {
    "comma.csv": lambda frame, path: frame.to_csv(path, index=False),
    "index.csv": lambda frame, path: frame.to_csv(path),
    "european.csv": lambda frame, path: frame.to_csv(
        path, index=False, sep=";", decimal=",", encoding="cp1252"
    ),
    "quoted.csv": lambda frame, path: frame.to_csv(path, index=False, quoting=1, decimal=","),
    "unicode.txt": lambda frame, path: frame.to_csv(
        path, index=False, sep="\t", encoding="utf-16", lineterminator="\r\n"
    ),
    "bom.CSV": lambda frame, path: frame.to_csv(
        path, index=False, encoding="utf-8-sig", lineterminator="\r\r\n"
    ),
    "mac.csv": lambda frame, path: frame.to_csv(path, index=False, lineterminator="\r"),
    "bars.psv": lambda frame, path: frame.to_csv(path, index=False, sep="|"),
    "spaces.txt": lambda frame, path: frame.to_csv(path, sep=" ", index_label=False),
    "plain.xlsx": lambda frame, path: frame.to_excel(path),
    "second sheet.xlsx": workbook,
    "plain.parquet": lambda frame, path: frame.to_parquet(path),
    "records.json": lambda frame, path: frame.to_json(path, orient="records"),
    "default.json": lambda frame, path: frame.to_json(path),
    "split.json": lambda frame, path: frame.to_json(path, orient="split"),
    "lines.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("role", ["features", "labels", "classes", "split", "unseen"])
def test_each_table_in_each_format(role, name):
    frames = {
        "features": FEATURES,
        "labels": LABELS,
        "classes": CLASSES,
        "split": pd.DataFrame({"part": SPLIT}),
    }
    SAVED[name](frames.get(role, pd.DataFrame({"name": ["ibis", "jay"]})), name)
    data, _ = assert_clean(**{role: name})
    assert (data.origin["features"], data.origin["attributes"]) == (list("uvwxyz"), ["größe", "b", "c", "d"])
    assert role != "split" or np.array_equal(data.trainval, np.flatnonzero(SPLIT == "train"))


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for key, value in arrays.items():
            file[f"set/{key}"] = value


LISTS = pd.DataFrame({"file": FILES, "embedding": X.tolist(), "animal": Y})
WITH_LABELS = {
    "x.npz": lambda path: np.savez(path, feats=X, names=Y, files=FILES),
    "x.h5": lambda path: hdf5(path, feats=X, y=np.char.encode(Y)),
    "maps.h5": lambda path: hdf5(path, maps=np.tile(X[:, None, None], (1, 2, 2, 1)), y=np.char.encode(Y)),
    "columns.mat": lambda path: savemat(path, {"features": X.T, "labels": Y.astype(object)}),
    "rows.mat": lambda path: savemat(path, {"data": X, "labels": Y}),
    "new.mat": lambda path: save_73(path, {"features": X.T, "labels": Y.astype(object)}),
    "x.pt": lambda path: torch.save({"embeddings": torch.tensor(X), "labels": Y.tolist()}, path),
    "pair.pt": lambda path: torch.save((torch.tensor(X), Y.tolist()), path),
    "lists.parquet": LISTS.to_parquet,
    "lists.csv": LISTS.to_csv,
    "printed.csv": LISTS.assign(embedding=list(X)).to_csv,
    "lists.xlsx": LISTS.to_excel,
    "lists.jsonl": lambda path: LISTS.to_json(path, orient="records", lines=True),
    "wide.csv": FEATURES.assign(animal=Y, code=NUMBERS + 5).to_csv,
}


@pytest.mark.parametrize("name", WITH_LABELS)
def test_features_with_their_labels_in_one_file(name):
    WITH_LABELS[name](name)
    for labels in (None, name, LABELS):
        assert_clean(features=name, labels=labels)


def test_features_by_file_name():
    torch.save(dict(zip(FILES, torch.tensor(X), strict=True)), "x.pt")
    Path("x.json").write_text(json.dumps(dict(zip(FILES, X.tolist(), strict=True))))
    Path("y.json").write_text(json.dumps(dict(zip(FILES[::-1], Y[::-1], strict=True))))
    for name in ("x.pt", "x.json"):
        assert_clean(features=name, labels="y.json")


def words(names, vectors):
    return "".join(
        f"{name.replace(' ', '_')} {' '.join(map(str, row))}\n"
        for name, row in zip(names, vectors, strict=True)
    )


@pytest.mark.parametrize(
    "files",
    [
        {"glove.txt": words(NAMES, VECTORS)},
        {"word2vec.vec": "10 4\n" + words(NAMES, VECTORS)},
        {
            "all.txt": words([",", '"', "the", *NAMES[::-1]], [*VECTORS[:3], *VECTORS[::-1]]),
            "names.txt": "\n".join(NAMES),
        },
        {
            "m.txt": words([""] * 10, VECTORS),
            "names.txt": "\n".join(f"{n} {name}" for n, name in enumerate(NAMES, 1)),
        },
        {"m.txt": words([""] * 10, VECTORS[::-1]), "names.txt": "\n".join(NAMES[::-1]).replace(" ", "+")},
        {
            "m.txt": words(map(str, range(10, 0, -1)), VECTORS[::-1]),
            "n.json": json.dumps(dict(enumerate(NAMES, 1))),
        },
        {"v.json": json.dumps(dict(zip(NAMES, VECTORS.tolist(), strict=True)))},
        {"v.json": CLASSES.set_index("species").to_json()},
        {
            "v.json": json.dumps(
                {
                    "classes": [
                        {"name": name, "has": dict(zip("abcd", row, strict=True))}
                        for name, row in zip(NAMES, VECTORS, strict=True)
                    ]
                }
            )
        },
        {"v.csv": CLASSES.to_csv(index=False) + "mean,1,1,1,1\nstd,2,2,2,2"},
        {
            "all.txt": ". . . 1 2 3 4\n" + words(NAMES, VECTORS).replace("_", " "),
            "n.csv": pd.Series(NAMES).to_csv(index=False),
        },
        {"v.json": CLASSES.set_index("species").to_json(orient="index")},
        {"v.json": json.dumps(CLASSES.rename(columns={"species": "class"}).to_dict("list"))},
        {"v.csv": CLASSES.to_csv(index=False) + "All," + ",".join(map(str, VECTORS.sum(0)))},
        {
            "v.csv": "Source,the lab\nYear,2026\n"
            + CLASSES.to_csv(index=False).replace("d\n", "d\n,cm,kg,s,m\n", 1)
        },
        {"v.csv": CLASSES.set_axis(["species", 400, 410, 420, 430], axis=1).to_csv(index=False)},
    ],
)
def test_class_vectors_as_they_are_published(files):
    for name, content in files.items():
        Path(name).write_text(content, encoding="utf-8")
    assert_clean(classes=list(files))


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_no_pickle_is_run():
    torch.save({"features": Payload()}, "x.pt")
    np.savez("x.npz", features=np.array([Payload()]))
    for name in ("x.pt", "x.npz"):
        with pytest.raises(ZooError, match="never loaded"):
            import_files(features=name)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "name", ["x.npz", "x.h5", "rows.mat", "x.pt", "lists.parquet", "lists.xlsx", "lists.jsonl"]
)
@pytest.mark.parametrize("share", [0, 0.51])
def test_a_damaged_file_is_named(name, share):
    WITH_LABELS[name](name)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(ZooError, match=f"{name} is (cut short|empty)"):
        import_files(features=name)


def test_limits_are_checked_from_the_header(finished):
    """None of these files holds the numbers that it declares."""
    for name, shape in (("long", (30_000_000, 4)), ("vast", (19_000_000, 4096)), ("classes", (300_000, 6))):
        with Path(f"{name}.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": shape}
            )
    with zipfile.ZipFile("long.npz", "w") as archive:
        archive.write("long.npy")
    with h5py.File("long.h5", "w") as file:
        file.create_dataset("x", (30_000_000, 4), "f4", chunks=True)
    for name in ("long.npy", "long.npz", "long.h5", "vast.npy"):
        with pytest.raises(ZooError, match=r"limit (is 20,000,000|for arrays is 64 GB)"):
            import_files(features=name)
    Path("classes.csv").write_text("class,a\n" + "".join(f"c{n},0.5\n" for n in range(200_001)))
    for name in ("classes.npy", "classes.csv"):
        assert "limit is 200,000" in refused("predict", finished.run, "x.npy", "--classes", name)
    with pytest.raises(ZooError, match="limit is 200,000"):
        zoo_core.load(finished.run).with_classes(dict.fromkeys(map(str, range(200_000)), (1, 2, 3, 4, 5, 6)))


LARGE = pd.concat(
    [FEATURES.assign(id=10**17 + np.arange(40) + 40 * n, name=Y) for n in range(30)], ignore_index=True
)


@pytest.mark.parametrize(
    "change",
    [
        lambda clean: clean,
        lambda clean: clean.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        lambda clean: clean.replace(",", " , "),
        lambda clean: clean.replace("cat", '"a\n""cat"", too"'),
        lambda clean: clean.replace("eel\n", "eel\n\n,,,,,,,\n# a remark\n"),
        lambda clean: clean + clean + "Total,1,1,1,1,1,,\n",
        lambda clean: clean + "0.5,oops,1,1,1,1,7,cat\n",
        lambda clean: clean + "0.5,1\n",
        lambda clean: (
            "u;v;w;x;y;z;id;name\n"
            + f"1;2;1;2;1;2;{10**17};cat\n" * 99
            + clean.partition("\n")[2].replace(",", ";").replace(".", ",")
        ),
        lambda clean: clean.replace("\n", ",\n").replace(",cat", ', "cat"'),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_a_large_file_in_blocks_reads_as_it_does_whole(monkeypatch, change, encoding):
    Path("x.csv").write_bytes(change(LARGE.to_csv(index=False, lineterminator="\n")).encode(encoding))
    whole = read_table(Path("x.csv"), Expected())
    for name, size in (("SMALL", 0), ("START", 500), ("BLOCK", 3000)):
        monkeypatch.setattr(text, name, size)
    blocks = read_table(Path("x.csv"), Expected())
    assert (blocks.block is not None) == (encoding != "utf-16")
    assert (blocks.lines.tolist(), blocks.notes) == (whole.lines.tolist(), whole.notes)
    assert [each.keys for each in blocks.columns[6:]] == [each.keys for each in whole.columns[6:]]
    for columns in (slice(6), slice(1, 4)):
        np.testing.assert_array_equal(*(each.matrix(each.columns[columns], []) for each in (blocks, whole)))


def test_a_row_with_a_cell_too_many_deep_in_a_large_file_is_named(monkeypatch):
    monkeypatch.setattr(text, "SMALL", 0)
    for frame in (LARGE, LARGE[FEATURES.columns]):
        lines = frame.to_csv(index=False).splitlines()
        lines[999] += ",1"
        Path("x.csv").write_text("\n".join(lines), encoding="utf-8")
        with pytest.raises(ZooError, match="Line 1000 has more cells"):
            read_table(Path("x.csv"), Expected())


def test_parquet_in_pieces_keeps_long_ids_and_shows_gaps(monkeypatch):
    monkeypatch.setattr(parquet, "ROWS", 7)
    monkeypatch.setattr(parquet, "COLUMNS", 4)
    ids = 2**62 + np.arange(40)
    for frame in (FEATURES.astype({"u": float}), LISTS[["embedding"]]):
        frame.assign(id=ids).to_parquet("x.parquet", row_group_size=16)
        assert_clean(features="x.parquet", labels=LABELS.assign(key=ids).iloc[::-1])
    FEATURES.mask(X[20, 0] == FEATURES).to_parquet("x.parquet")
    with pytest.raises(ZooError, match=r"NaN or infinity in rows .*20"):
        import_files(features="x.parquet")


@pytest.mark.parametrize("keys", [FILES, [f"s-{row}" for row in range(40)]])
def test_json_as_pandas_writes_it_with_keys_as_the_index(keys):
    pd.DataFrame({"label": Y}, index=keys).iloc[::-1].to_json("labels.json")
    assert_clean(features=FEATURES.assign(file=keys), labels="labels.json")


def test_features_as_pandas_writes_them_with_file_names_as_the_index():
    FEATURES.set_axis(FILES).to_json("x.json")
    assert_clean(features="x.json", labels=LABELS.assign(file=FILES).iloc[::-1])


@pytest.mark.parametrize("start", ["", "file label\n", "# made on Monday\n"])
def test_a_key_and_a_name_with_spaces_on_each_line(start):
    lines = [f"{file} {name}" for file, name in zip(FILES, Y, strict=True)]
    Path("labels.txt").write_text(start + "\n".join(lines[::-1]), encoding="utf-8")
    assert_clean(features=FEATURES.assign(file=FILES), labels="labels.txt")


def test_the_fold_of_a_cross_validation_is_no_feature():
    assert_clean(features=FEATURES.assign(fold=np.arange(40) % 3))


def test_a_first_name_that_could_be_a_heading_is_pointed_out():
    words = {"animal": VECTORS[0] / 2, **dict(zip(NAMES, VECTORS, strict=True))}
    lines = [" ".join([word.replace(" ", "_"), *map(str, vector)]) for word, vector in words.items()]
    Path("glove.txt").write_text("\n".join(lines), encoding="utf-8")
    Path("names.txt").write_text("\n".join(words), encoding="utf-8")
    labels = pd.DataFrame({"label": np.where(NUMBERS >= 8, "cat", Y)})
    _, report = import_files(classes=["glove.txt", "names.txt"], labels=labels, unseen=())
    assert any("'animal' is taken for a class" in note for note in report["notes"])
