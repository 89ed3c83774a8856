"""`zoo predict --explain`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image

import zoo_core
from helpers import quick_run, refused, rows_for, toy_for, zoo
from zoo_core.data.catalogue.shapes import ATTRIBUTES
from zoo_core.data.imported import write_imported
from zoo_core.data.load import load_dataset
from zoo_core.interfaces.progress import Progress


@pytest.mark.parametrize(
    "changes", [{"method": "transzero"}, {"method": "psvma", "preset": "paper:CUB"}], ids=str
)
def test_each_photo_is_drawn_with_attributes_of_its_class(photo_set, shared_cache, changes):
    run, folder = quick_run(photo_set, **changes).run, next(photo_set.glob("images/*"))
    lines = zoo("predict", run, folder, "--explain", "why", "--json").splitlines()
    assert lines == Path("why/explanations.jsonl").read_text().splitlines()
    records = list(map(json.loads, lines))
    assert [each["top"][0]["class"] for each in records] == zoo_core.load(run).predict(folder)
    for record in records:
        assert Image.open(record["explanation"]["picture"]).height > 224
        for each in record["explanation"]["attributes"]:
            assert each["attribute"] in set(ATTRIBUTES) & set(record["top"][0]["class"].split())
    assert any(each["explanation"]["attributes"] for each in records)
    assert "never overwritten" in refused("predict", run, folder, "--explain", "why")


def test_the_regions_are_where_the_evidence_lies():
    data = load_dataset(toy_for("dazle"))
    model = zoo_core.load(quick_run("data", "dazle").run)
    maps = np.tile(data.features[data.trainval].mean(0), (1, 4, 1))
    maps[0, 1] += 4 * (data.features[0] - maps[0, 1])
    (record,) = model.explain(maps, "why")
    assert np.argmax(record["explanation"]["attributes"][0]["regions"]) == 1
    assert [path.name for path in Path("why").iterdir()] == ["explanations.jsonl"]
    assert model.explain(rows_for("dazle", data.features))[119]["input"] == "features:119"


def test_an_unseen_class_names_the_seen_ones_whose_means_make_its_own(toy):
    model, data = zoo_core.load(zoo_core.run("blend", toy).run), load_dataset(toy)
    classifier, vectors = model.model.model.final_classifier, model.model.model.scaled_class_vectors()
    weights = classifier.built_from(vectors)
    torch.testing.assert_close((weights @ classifier.means)[9:], classifier.expected(vectors)[0][9:])
    for record in model.explain(data.features[::7]):
        own, named = model.classes.index(record["top"][0]["class"]), record["explanation"]["built_from"]
        assert [each["class"] for each in named[:1]] == [model.classes[weights[own].argmax()]] * (own >= 9)


def test_training_rows_without_photos_are_not_read(toy):
    data = replace(load_dataset(toy), image_files=None)
    Path("set").mkdir()
    write_imported(data, Path("set"))
    progress = Mock(wraps=Progress())
    model = zoo_core.load(zoo_core.run("blend", "set").run, progress=progress)
    expected = model.explain(data.features[::9])
    Path("set/arrays.safetensors").unlink()
    assert model.explain(data.features[::9]) == expected
    progress.say.assert_not_called()


def test_the_nearest_training_photos_are_shown_while_the_data_is_there(photo_set):
    shutil.copytree(photo_set, "set")
    run, data = zoo_core.run("blend", "set").run, load_dataset("set")
    trained = [str(Path("set/images", data.image_files[row]).resolve()) for row in data.trainval]
    own, other = zoo_core.load(run).explain(
        [trained[3], f"set/images/{data.image_files[data.test_unseen[0]]}"], "why"
    )
    assert own["explanation"]["nearest"][0]["photo"] == trained[3]
    assert {each["photo"] for each in other["explanation"]["nearest"]} < set(trained)
    shutil.rmtree("set")
    assert "nearest" not in zoo_core.load(run).explain(data.features[:1])[0]["explanation"]


def test_a_method_without_reasons_says_so_and_writes_nothing(finished):
    np.save("rows.npy", np.ones((2, 20)))
    assert "gives no reasons" in refused("predict", finished.run, "rows.npy", "--explain", "why")
    assert not Path("why").exists()
