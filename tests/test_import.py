"""A user's own files, as people really save them."""

import json
import shutil
import tarfile
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import zoo_core
from helpers import quick_run, refused, same, toy_arrays, write_photos, write_xlsa, zoo
from zoo_core import ZooError
from zoo_core.data.load import load_dataset
from zoo_core.data.photos import extraction
from zoo_core.interfaces.backbones import make_backbone, normalised

CLEAN = "class,role,wings,size\nBécasse,seen,1,0.25\ncat,seen,0,1.5\ndog,seen,0,12.125\neel,seen,0,-2\nowl,unseen,1,3\n"
LABELS = ["cat", "Bécasse", "dog", "eel"] * 5
FEATURES = (np.arange(60, dtype=np.float32).reshape(20, 3) - 7) / 8


def imported(table=CLEAN, features="x.npy", labels="y.txt", **more):
    np.save("x.npy", FEATURES)
    Path("y.txt").write_text("\n".join(LABELS), encoding="utf-8")
    Path("classes.csv").write_bytes(table.encode())
    out = f"out{len(list(Path().glob('out*')))}"
    (report,) = zoo_core.import_data(out, features=features, labels=labels, classes="classes.csv", **more)
    return load_dataset(out), report["notes"]


def test_the_clean_table_gives_the_right_values():
    data, notes = imported()
    assert data.class_names == ["Bécasse", "cat", "dog", "eel", "owl"]
    assert data.class_vectors.tolist() == [[1, 0.25], [0, 1.5], [0, 12.125], [0, -2], [1, 3]]
    assert [data.class_names[each] for each in data.labels] == LABELS
    assert (data.counts, notes) == (
        {"seen": 4, "unseen": 1, "trainval": 16, "test_seen": 4, "test_unseen": 0},
        [],
    )


LINES = CLEAN.splitlines()
SAVED_AS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "a BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "a title": "My animals, 2026\n\n" + CLEAN,
    "a padded title": "My animals,,,\n" + CLEAN,
    "a separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "stray spaces": CLEAN.replace(",", " , "),
    "header case": CLEAN.replace("class,role", "Class,ROLE").replace("unseen", "Unseen"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "yes and no": CLEAN.replace("seen,1,", "seen,Yes,").replace("seen,0,", "seen,no,"),
    "another row order": "\n".join([LINES[0], *reversed(LINES[1:])]),
    "an empty last column": CLEAN.replace("\n", ",\n"),
    "an index column": "\n".join(f"{number or ''},{line}" for number, line in enumerate(LINES)),
    "a number for each class": "\n".join(
        f"{7 * number or 'Class No'},{line}" for number, line in enumerate(LINES)
    ),
    "remarks": "\n".join(
        f"{line},{'see above' if number else 'Remarks'}" for number, line in enumerate(LINES)
    ),
    "an attribute called text": CLEAN.replace("wings", "text"),
    "roles as yes and no": CLEAN.replace(",unseen", ",yes").replace(",seen", ",no").replace("role", "unseen"),
    "no header": "\n".join(LINES[1:]),
    "a total": CLEAN + "Total,,2,14.875\n",
    "no role column": CLEAN.replace(",role", "").replace(",unseen", "").replace(",seen", ""),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_spreadsheets_save_it_gives_the_clean_result(form):
    assert same(imported(SAVED_AS[form])[0], imported()[0])


def test_every_kind_of_feature_and_label_file_gives_the_same_data():
    np.savez("x.npz", features=FEATURES, labels=np.array(LABELS))
    save_file({"embeddings": FEATURES}, "x.safetensors")
    np.savetxt("x.csv", FEATURES, delimiter=",")
    np.savetxt("x.txt", FEATURES)
    rows = [[str(number), *map(str, row)] for number, row in enumerate(FEATURES)]
    Path("pandas.csv").write_text("\n".join([",0,1,2", *map(",".join, rows)]))
    Path("excel.csv").write_text(
        "\n".join(["Features", "a;b;c", *(";".join(row[1:]).replace(".", ",") for row in rows)])
    )
    Path("titled.csv").write_text("\n".join(["Features of 2026,,", "", *(",".join(row[1:]) for row in rows)]))
    Path("r.csv").write_text("\n".join(["a,b,c", *map(",".join, rows)]))
    Path("wide.csv").write_text(
        "\n".join(["image_id,1,2,3,target", *(",".join([*row, "4"]) for row in rows)])
    )
    np.save("y.npy", np.array(LABELS))
    Path("y.csv").write_text(
        "\n".join(["id,Label", *(f"{n},{name.upper()}" for n, name in enumerate(LABELS))]), "utf-8"
    )
    clean = imported()[0]
    for features in (
        "x.npz",
        "x.safetensors",
        "x.csv",
        "x.txt",
        "pandas.csv",
        "excel.csv",
        "titled.csv",
        "r.csv",
        "wide.csv",
    ):
        assert same(imported(features=features)[0], clean), features
    for labels in ("y.npy", "y.csv", "x.npz"):
        assert same(imported(labels=labels)[0], clean), labels


def test_all_problems_come_in_one_report_and_nothing_is_written():
    table = CLEAN.replace("0,1.5", "0,").replace("eel", "eels") + "dog,unseen,1,1\nCAT,seen,1,1\n"
    np.save("nan.npy", np.where(np.arange(20)[:, None] == 3, np.nan, FEATURES))
    with pytest.raises(ZooError) as caught:
        imported(table, features="nan.npy")
    for words in (
        "line 3: the cell under 'size' is empty",
        "'dog' is both seen and unseen",
        "more than once",
        "rows 3",
        "Did you mean 'eels'",
    ):
        assert words in str(caught.value)
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"features": "t.npy"},
            "is 3 x 20, but y.txt has 20 labels, one a row. It is transposed, and must be 20 x 3",
        ),
        ({"features": "pickled.npy"}, "never loaded"),
        (
            {"table": "name,Bécasse,cat,dog,eel,owl\nwings,1,0,0,0,1\nsize,1,2,3,4,5\n"},
            "is transposed: it is 2 x 5",
        ),
        ({"table": CLEAN.replace("12.125", '"1,250"')}, "decimals or for thousands"),
        ({"table": CLEAN.replace("unseen", "hidden")}, "must be seen, unseen or val"),
        ({"table": CLEAN.replace("dog", '"dog')}, "quote that is not closed"),
        ({"table": "class;size\nBécasse;1.250\ncat;4\ndog;9\neel;1\nowl;2"}, "decimals or for thousands"),
        ({"features": "gap.csv"}, "line 2: every cell is empty"),
        (
            {"features": "na.csv", "table": CLEAN + "cat,seen,1,1"},
            r"(?s)more than once.*line 1: the cell .* holds 'NA'",
        ),
        ({"labels": "two.csv"}, "Several columns"),
        ({"split": "split.csv"}, "needs the columns `row` and `split`"),
        ({"unseen": ["cat"]}, "both seen"),
    ],
)
def test_a_faulty_input_is_named(arguments, message):
    for name, text in {
        "gap": "1,2\n,\n3,4",
        "na": "NA,NA\n1,2",
        "two": "cat,dog\neel,cat",
        "split": "id,split\n1,test",
    }.items():
        Path(f"{name}.csv").write_text(text)
    np.save("t.npy", FEATURES.T)
    np.save("pickled.npy", np.array([{}]))
    with pytest.raises(ZooError, match=message):
        imported(**arguments)


def test_twin_and_empty_vectors_draw_a_warning():
    notes = " ".join(imported(CLEAN.replace("1,3", "0,1.5").replace("0,-2", "0,0"))[1])
    assert "cat = owl" in notes
    assert "all zero, and so say nothing: eel" in notes


def test_a_split_file_and_unseen_by_name():
    Path("split.csv").write_text(
        "row,split\n" + "".join(f"{n},{'test' if n > 15 or n % 4 == 3 else 'Train'}\n" for n in range(20))
    )
    data, _ = imported(SAVED_AS["no role column"], split="split.csv", unseen=["eel,owl"])
    assert (data.test_seen.tolist(), data.test_unseen.tolist()) == ([16, 17, 18], [3, 7, 11, 15, 19])


def test_unseen_classes_with_no_rows_train_and_say_what_cannot_be_measured():
    result = zoo_core.run("blend", imported()[0].location)
    assert (result.unseen, result.harmonic, result.seen is not None, bool(result.validation)) == (
        None,
        None,
        True,
        True,
    )
    assert "cannot be measured" in " ".join(zoo("eval", result.run).split())


def import_photos(out):
    arguments = [
        "--images",
        "photos",
        "--classes",
        "classes.csv",
        "--backbone",
        "test_resnet",
        "--weights",
        "random",
    ]
    return ["data", "import", out, *arguments, "--json"]


def test_litter_is_no_trouble_and_importing_twice_gives_one_fingerprint():
    write_photos(Path())
    (first,) = json.loads(zoo(*import_photos("one")))
    for name in (
        ".DS_Store",
        "solid red disc/Thumbs.db",
        "solid red disc/._0001.png",
        "solid red disc/notes.txt",
    ):
        Path("photos", name).write_bytes(b"litter")
    photo = min(Path("photos").glob("*/0*.png"))
    photo.rename(photo.with_suffix(".PNG"))
    shutil.rmtree("cache")
    (second,) = json.loads(zoo(*import_photos("two")))
    assert first["fingerprints"] == second["fingerprints"]
    assert "notes.txt" in second["notes"][0]
    assert load_dataset("two").origin["extraction"]["size"] == 160
    assert "never overwrites" in refused(*import_photos("two"))


def test_bad_photos_and_folders_come_in_one_report():
    write_photos(Path())
    photo = min(Path("photos").glob("*/*.png"))
    photo.write_bytes(photo.read_bytes()[:200])
    shutil.copytree("photos/solid red disc", "photos/stranger")
    message = refused(*import_photos("out"))
    assert str(photo) in message
    assert "'stranger', which has no row" in message


def test_interrupted_extraction_goes_on_where_it_was(monkeypatch):
    write_photos(Path())
    seen = []

    def counted(views, *levels):
        seen.append(len(views))
        if len(seen) == 3:
            raise ZooError("interrupted")
        return normalised(views, *levels)

    monkeypatch.setattr(extraction, "normalised", counted)
    refused(*import_photos("out"))
    zoo(*import_photos("out"))
    assert sum(seen) - seen[2] == len(load_dataset("out").labels)


def test_folded_batch_norms_give_the_same_features():
    model = make_backbone("resnet18")
    for name, values in model.state_dict().items():
        if "bn" in name and values.ndim:
            values.uniform_(0.5, 1)
    batch = torch.randn(2, 3, 64, 64)
    torch.testing.assert_close(extraction._folded(model)(batch), model(batch), atol=1e-3, rtol=1e-3)


def test_descriptions_are_embedded_and_can_add_a_class():
    table = 'class,description\nBécasse,a wading bird\ncat,a small feline\ndog,"a pet, which barks"\n'
    table += "eel,a long fish\nowl,a night bird\n"
    try:
        data, _ = imported(table, text_model="sentence-transformers/all-MiniLM-L6-v2")
    except ZooError as error:
        assert "could not be loaded" in str(error)
        pytest.skip("needs all-MiniLM-L6-v2 from huggingface.co")
    assert (data.class_vectors[:4] @ data.class_vectors[4]).argmax() == 0
    model = zoo_core.load(zoo_core.run("blend", data.location).run).with_classes({"shark": "a large fish"})
    assert model.classes[-1] == "shark"
    assert (model.model.class_vectors[:5] @ model.model.class_vectors[5]).argmax() == 3


def test_a_benchmarks_photos_are_matched_to_its_rows():
    arrays = toy_arrays(classes=200, unseen=50, per_class=5)
    names = [f"{label}/photo_{row % 5}.png" for row, label in enumerate(arrays["labels"].ravel())]
    arrays["image_files"] = np.array([f"/home/author/CUB/images//{name}" for name in names], dtype=object)[
        :, None
    ]
    zoo("data", "add", "CUB", write_xlsa("features", arrays))
    assert "zoo data fetch CUB --images" in refused("run", "tik", "--dataset", "CUB", "--input", "images")
    for name in names:
        Path("CUB_200_2011/images", name).parent.mkdir(parents=True, exist_ok=True)
        Path("CUB_200_2011/images", name).write_text(name)
    assert "lacks 995 of the data set's photos" in refused("data", "add", "CUB", "CUB_200_2011/images/7")
    with tarfile.open("CUB_200_2011.tgz", "w:gz") as archive:
        archive.add("CUB_200_2011")
    zoo("data", "add", "CUB", "CUB_200_2011.tgz")
    assert [Path(path).read_text() for path in load_dataset("CUB", input="images").photos.paths] == names
    assert quick_run("CUB", "eszsl").input == "features"


def test_input_past_a_limit_is_refused():
    with Path("huge.csv").open("wb") as file:
        file.truncate(3 * 10**9)  # sparse, so it takes no room
    np.save("wide.npy", np.ones((20, 70_000), dtype=np.float16))
    for features, message in (("huge.csv", "limit for text is 2 GB"), ("wide.npy", "the limit is 65,536")):
        with pytest.raises(ZooError, match=message):
            imported(features=features)


def test_ids_and_not_positions_pair_features_with_labels():
    Path("x.csv").write_text(
        "\n".join(["id,a,b,c", *(f"p{n},{','.join(map(str, row))}" for n, row in enumerate(FEATURES))])
    )
    lines = [f"p{number},{name},dog" for number, name in enumerate(LABELS)]
    Path("y.csv").write_text("\n".join(["ID,class,predicted", *reversed(lines)]), encoding="utf-8")
    assert same(imported(features="x.csv", labels="y.csv")[0], imported()[0])
    Path("y.csv").write_text("\n".join(["ID,class,predicted", "q,cat,dog", *lines[1:]]), encoding="utf-8")
    with pytest.raises(ZooError, match="'id' columns do not hold the same values"):
        imported(features="x.csv", labels="y.csv")
