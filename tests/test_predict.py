import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import zoo_core
from helpers import (
    ON_ARRAYS,
    quick_run,
    refused,
    rows_for,
    shrunk,
    toy_arrays,
    toy_for,
    write_photos,
    write_xlsa,
    zoo,
)
from zoo_core import ZooError
from zoo_core.data.load import load_dataset


@pytest.mark.parametrize(
    ("method", "front"),
    [*((method, None) for method in ON_ARRAYS), ("cegzsl", "tik"), ("eszsl", "cegzsl")],
)
def test_a_copied_run_predicts_what_it_scored_and_takes_new_classes(method, front):
    data = load_dataset(toy_for(method))
    shutil.move(quick_run("data", method, features=front).run, "moved")
    shutil.rmtree("data")
    shutil.rmtree("cache", ignore_errors=True)
    scored, model = load_file("moved/test/outputs.safetensors"), zoo_core.load("moved")
    rows = rows_for(method, data.features[scored["row"]])
    assert model.predict(rows) == [model.classes[each] for each in scored["prediction"]]
    wider = model.with_classes({"newcomer": data.class_vectors[0][::-1]})
    assert (wider.classes[-1], wider.scores(rows).shape) == ("newcomer", (len(rows), 13))
    if not model.model.model.final_classifier.refits:
        np.testing.assert_allclose(wider.scores(rows)[:, :12], model.scores(rows), atol=1e-4)


@pytest.mark.parametrize(("method", "epochs"), [("blend", None), ("fclswgan", 6)])
def test_a_class_that_is_added_afterwards_is_predicted(method, epochs):
    data = load_dataset("shapes")
    late, vectors = data.unseen[-1], dict(zip(data.class_names, data.class_vectors, strict=True))
    name, names = data.class_names[late], np.array(data.class_names)[data.labels]
    vector = vectors.pop(name)
    zoo_core.Classifier(method, epochs=epochs, select="last").fit(
        data.features[data.trainval], names[data.trainval], vectors
    ).save("model")
    assert (
        zoo_core.load("model")
        .with_classes({name: vector})
        .predict(data.features[data.labels == late])
        .count(name)
        > 10
    )


def test_the_tutorials_commands_on_shapes():
    write_photos(Path())
    header, *rows = Path("classes.csv").read_text().splitlines()
    late = rows.pop()
    Path("classes.csv").write_text("\n".join([header, *rows]))
    Path("more.csv").write_text(
        "\n".join(";".join(reversed(line.split(","))) for line in (header, rows[0], late))
    )
    name = late.split(",")[0]
    shutil.move(f"photos/{name}", "new")
    zoo(
        "data",
        "import",
        "mine",
        "--images",
        "photos",
        "--classes",
        "classes.csv",
        "--backbone",
        "test_resnet",
        "--weights",
        "random",
    )
    zoo("run", "blend", "--dataset", "mine", "--out", "model")
    data, scored = load_dataset("mine"), load_file("model/test/outputs.safetensors")
    for folder in ("mine", "cache"):
        shutil.rmtree(folder)
    tested = [f"./photos/{data.image_files[row]}" for row in scored["row"]]
    lines = [json.loads(line) for line in zoo("predict", "model", *tested, "--json").splitlines()]
    assert [line["input"] for line in lines] == tested
    assert [line["top"][0]["class"] for line in lines] == [
        zoo_core.load("model").classes[each] for each in scored["prediction"]
    ]
    lines = [
        json.loads(line)
        for line in zoo(
            "predict", "model", "./new", "--classes", "more.csv", "--top-k", 99, "--json"
        ).splitlines()
    ]
    assert lines[0]["input"].startswith("./new/")
    assert {each["class"] for each in lines[0]["top"]} == {*data.class_names, name}
    save_file({"features": data.features}, "other.safetensors", {"backbone": "resnet18"})
    assert "recorded as from resnet18" in refused("predict", "model", "other.safetensors")


def test_the_three_formats_agree_and_keep_names_as_text():
    arrays = toy_arrays()
    arrays["allclasses_names"] = "=SUM(A1), " + arrays["allclasses_names"]
    run = zoo_core.run("eszsl", write_xlsa("data", arrays)).run
    np.save("x.npy", arrays["features"].T[:3])
    first = json.loads(zoo("predict", run, "x.npy", "--top-k", 2, "--json").splitlines()[0])
    row = next(csv.DictReader(zoo("predict", run, "x.npy", "--format", "csv").splitlines()))
    assert (first["input"], len(first["top"])) == ("x.npy:0", 2)
    assert first["top"][0]["score"] > first["top"][1]["score"]
    assert (row["class_1"], float(row["score_1"])) == (
        "'" + first["top"][0]["class"],
        first["top"][0]["score"],
    )
    assert first["top"][0]["class"] in zoo("predict", run, "x.npy").splitlines()[1]


@pytest.mark.parametrize("name", ["x.npy", "x.safetensors"])
def test_a_large_file_is_read_in_chunks_and_in_order(finished, name):
    rows = np.random.default_rng(0).normal(size=(9000, 20))
    np.save("x.npy", rows)
    save_file({"features": rows}, "x.safetensors")
    model = zoo_core.load(finished.run)
    found = list(model.top(name, 1))
    assert [each["input"] for each in found] == [f"{name}:{row}" for row in range(9000)]
    assert [each["top"][0]["class"] for each in found] == model.predict(rows)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("wide.npy", "has 21 features a row, and the model takes 20"),
        ("nan.npy", "NaN or infinity in rows 1"),
        ("absent.jpg", "no file or folder"),
        ("x.npy --classes short.csv", "has 2 attributes, and the model's classes have 6"),
        ("x.npy --classes clash.csv", "has kind 1 already"),
    ],
)
def test_what_does_not_fit_the_model_is_refused(finished, arguments, message):
    for name, rows in {
        "wide": np.ones((2, 21)),
        "x": np.ones((2, 20)),
        "nan": np.ones((2, 20)) * [[1], [np.nan]],
    }.items():
        np.save(name, rows)
    Path("short.csv").write_text("class,a,b\nnew,1,2\n")
    Path("clash.csv").write_text("class,a,b,c,d,e,f\nkind 1,1,2,3,4,5,6\n")
    assert message in refused("predict", finished.run, *arguments.split())


def test_the_estimator_is_quiet_and_agrees_with_a_run(capsys):
    arrays = toy_arrays()
    del arrays["train_loc"], arrays["val_loc"]
    data = load_dataset(write_xlsa("data", arrays))
    x, y, test = data.features, data.labels, np.append(data.test_seen, data.test_unseen)
    model = zoo_core.Classifier("cegzsl", set=shrunk()).fit(
        x[data.trainval], y[data.trainval], data.class_vectors
    )
    assert model.score(x[test], y[test]) * 100 == pytest.approx(quick_run("data").harmonic)
    assert np.array_equal(model.predict(x), model.classes_[model.decision_function(x).argmax(1)])
    assert capsys.readouterr() == ("", "")
    assert zoo_core.Classifier(**model.get_params()).set_params(seed=3).get_params() == model.get_params() | {
        "seed": 3
    }
    with pytest.raises(ZooError, match="no class vector: 99"):
        model.fit(x[:2], [0, 99], data.class_vectors)
