"""`zoo update`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zoo_core
from helpers import quick_run, refused, zoo
from test_names import clip, photos  # noqa: F401 (fixtures)
from test_stored import STORED
from test_unlabelled import rough  # noqa: F401
from zoo_core.data.load import load_dataset


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def accuracy(model, data, rows):
    return np.mean(
        zoo_core.load(model).predict(data.features[rows]) == np.array(data.class_names)[data.labels[rows]]
    )


def test_examples_help_in_one_step_as_in_two_and_the_model_is_left_alone(rough):  # noqa: F811
    data, run = load_dataset(rough[0]), rough[1].run
    before, names = contents(run), np.array(data.class_names)[data.labels]
    shots = data.test_unseen[np.arange(320) % 40 < 4]
    rest = np.setdiff1d(data.test_unseen, shots)
    pd.DataFrame(data.features[shots]).add_prefix("f").assign(label=names[shots]).to_csv(
        "shots.csv", index=False
    )
    report = json.loads(zoo("update", run, "--out", "new", "--features", "shots.csv", "--json"))
    assert report["added"] == {"classes": 0, "examples": 32, "unlabelled": 0}
    assert accuracy("new", data, rest) > accuracy(run, data, rest) + 0.1
    assert accuracy("new", data, data.test_seen) > accuracy(run, data, data.test_seen) - 0.02
    zoo_core.update(run, "a", features=data.features[shots[::2]], labels=names[shots[::2]])
    zoo_core.update("a", "b", features=data.features[shots[1::2]], labels=names[shots[1::2]])
    np.testing.assert_allclose(
        *(zoo_core.load(each).scores(data.features) for each in ("new", "b")), atol=1e-5
    )
    assert contents(run) == before


def test_a_format_1_model_takes_everything_and_keeps_its_calibration():
    old, rows = STORED / "format-1/models/blend", np.load(STORED / "format-1/rows.npy")
    Path("more.csv").write_text("class,a,b,c\nnew,0.1,0.9,0.5")
    np.save("x.npy", rows[:3] * -1)
    Path("y.txt").write_text("new\nnew\nnew")
    zoo("update", old, "--out", "one", "--classes", "more.csv", "--features", "x.npy", "--labels", "y.txt")
    before, after = zoo_core.load(old), zoo_core.load("one")
    assert after.card.calibration == before.card.calibration
    assert (after.scores("x.npy")[:, -1] > before.with_classes("more.csv").scores("x.npy")[:, -1] + 0.1).all()
    zoo_core.update("one", "two", features=rows[5:7], labels=[before.classes[0]] * 2, unlabelled=rows)
    np.testing.assert_allclose(
        zoo_core.load("two").scores(rows)[:, :6], before.scores(rows)[:, :6], atol=1e-3
    )


def test_a_generative_model_refits_and_others_say_what_they_cannot(toy, finished):
    data = load_dataset(toy)
    np.save("x.npy", data.features[-2:])
    Path("y.txt").write_text("kind 11\nkind 11")
    examples = ("--features", "x.npy", "--labels", "y.txt")
    zoo("update", finished.run, "--out", "new", *examples)
    old, new = (zoo_core.load(each) for each in (finished.run, "new"))
    assert not np.allclose(old.scores("x.npy"), new.scores("x.npy"))
    assert new.with_classes({"more": np.ones(6)}).classes[-1] == "more"
    assert "cannot take unlabelled rows" in refused(
        "update", finished.run, "--out", "no", "--unlabelled", "x.npy"
    )
    plain = quick_run(toy, "eszsl").run
    assert "cannot take examples" in refused("update", plain, "--out", "no", *examples)
    zoo_core.update(plain, "wider", classes={"more": np.ones(6)})
    zoo_core.update(quick_run(toy, "transclip").run, "refined", unlabelled=data.features)
    assert zoo_core.load("wider").classes[-1] == "more"
    assert not Path("no").exists()


def test_mistakes_lose_nothing(toy):
    run = zoo_core.run("blend", toy, out="model").run
    np.save("x.npy", np.ones((2, 20)))
    Path("y.txt").write_text("kind_11\nunicorn")
    before = contents(".")
    for arguments, words in {
        "--out new": "Give something to add",
        "--out model/inner --unlabelled x.npy": "never changed",
        "--out . --unlabelled x.npy": "in use",
        "--out new --features x.npy --labels y.txt": "unicorn",
        "--out new --features x.npy": "--labels",
    }.items():
        assert words in refused("update", run, *arguments.split()), arguments
    with pytest.raises(zoo_core.ZooError, match="2 examples and 1 labels"):
        zoo_core.update(run, "new", features="x.npy", labels=["kind 1"])
    assert contents(".") == before


def test_a_folder_of_a_new_class_is_enough_for_a_model_that_goes_by_names(photos):  # noqa: F811
    Path("more").mkdir()
    shutil.move(f"photos/{photos[0]}", "more")
    run = zoo_core.run("blend", "photos").run
    zoo("update", run, "--out", "new", "--images", "more", "--unlabelled", "photos")
    assert Path("new/backbone/model.safetensors").samefile(Path(run, "backbone/model.safetensors"))
    shutil.rmtree(run)
    assert zoo_core.load("new").classes[-1] == photos[0]
    assert len(zoo_core.load("new").predict("more")) == 6
