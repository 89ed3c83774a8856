"""`--reject` answers "none of these" for strangers, and not for rows of unseen classes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import zoo_core
from helpers import refused, toy_arrays, write_xlsa, zoo
from zoo_core.data.load import load_dataset
from zoo_core.model.familiarity import Familiarity


@pytest.mark.parametrize("by_direction", [False, True])
def test_the_held_out_nearness_matches_plain_loops(by_direction):
    rows, labels = torch.randn(13, 5) + 3, torch.tensor([7] + [2, 4, 5] * 4)
    found, placed = (
        Familiarity.of(rows, labels, by_direction, None),
        F.normalize if by_direction else torch.clone,
    )
    rows, seen, unseen = placed(rows), [], []
    for place, row in enumerate(rows):
        for kept, into in ((torch.arange(13) != place, seen), (labels != labels[place], unseen)):
            means = torch.stack([rows[kept & (labels == each)].mean(0) for each in labels[kept].unique()])
            into.append(-(placed(means) - row).square().sum(1).min())
    torch.testing.assert_close(
        (found.seen, found.unseen), tuple(torch.stack(each).sort()[0] for each in (seen, unseen))
    )


@pytest.mark.parametrize(("method", "width"), [("blend", 20), ("cegzsl", 200)])
def test_strangers_are_rejected_and_unseen_classes_hardly(method, width):
    data = load_dataset(write_xlsa("data", toy_arrays(classes=400, unseen=200, per_class=5, width=width)))
    model = zoo_core.load(zoo_core.run(method, "data", select="last").run).with_reject(0.05)
    strangers = np.random.default_rng(0).normal(size=(200, width)) * 2 * data.features.std()
    seen, unseen, others = (
        np.mean([each is None for each in model.predict(rows)])
        for rows in (data.features[data.test_seen], data.features[data.test_unseen], strangers)
    )
    assert max(seen, unseen) < 0.1 < 0.95 < others


def test_a_named_class_is_known_however_unlike_the_seen_ones_it_is():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(12, 200)) + np.r_[[2] * 10, 0, 0][:, None]
    rows = vectors.repeat(30, 0) + rng.normal(size=(360, 200)) / 3
    model = zoo_core.Classifier().fit(rows[:300], np.arange(300) // 30, vectors[:11])
    near = vectors[10] + rng.normal(size=(30, 200)) / 8
    assert (model.rejected(near).mean(), model.rejected(rows[330:]).mean()) == (0, 1)


def test_every_format_says_what_was_rejected(finished):
    np.save("rows.npy", toy_arrays()["features"].T[:2] + np.array([[0], [50]]))
    command = ["predict", finished.run, "rows.npy", "--top-k", 1]
    lines = [
        zoo(*command, "--reject", 0.01, "--format", each).splitlines() for each in ("json", "csv", "table")
    ]
    assert [json.loads(each)["rejected"] for each in lines[0]] == [False, True]
    assert [each.split(",")[-1] for each in lines[1]] == ["rejected", "false", "true"]
    assert ["(none of these)" in each for each in lines[2]] == [False, False, True]
    assert [json.loads(each)["rejected"] for each in zoo(*command, "--json").splitlines()] == [False, False]
    assert "rejected" not in zoo(*command, "--format", "csv")


def test_examples_that_an_update_adds_become_known(toy):
    run, rows = zoo_core.run("blend", toy).run, toy_arrays()["features"].T[:10] + 50
    zoo_core.update(run, "new", features=rows[:8], labels=["kind 11"] * 8)
    before, after = (zoo_core.load(each).with_reject(0.05).predict(rows[8:]) for each in (run, "new"))
    assert (before, None in after) == ([None, None], False)


def test_a_model_without_thresholds_says_so(finished):
    np.save("rows.npy", np.ones((1, 20)))
    path = Path(shutil.copytree(finished.run, "run"), "familiar.safetensors")
    path.write_text("cut")
    assert "damaged" in refused("predict", "run", "rows.npy", "--reject", 0.05)
    path.unlink()
    assert "A new run" in refused("predict", "run", "rows.npy", "--reject", 0.05)
