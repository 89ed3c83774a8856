"""A few examples of a class."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import zoo_core
from helpers import ON_ARRAYS, quick_run, refused, rows_for, same_weights, toy_for, weights_of, zoo
from test_unlabelled import rough  # noqa: F401 (a fixture)
from zoo_core.data.load import load_dataset
from zoo_core.data.settings import Setting
from zoo_core.interfaces.fitting import settled_shares


def test_shots_are_drawn_from_the_seed_and_fewer_are_among_more(toy):
    data = load_dataset(toy)
    one, three, other = (Setting(shots=count).final(data, seed) for count, seed in ((1, 0), (3, 0), (3, 1)))
    assert np.bincount(data.labels[three.shots]).tolist() == [0] * 9 + [3] * 3
    assert set(one.shots) < set(three.shots) != set(other.shots)
    both = Setting(shots=2, unlabelled="test").validation(data, 0)
    assert len(both.shots) == 6 and np.isin(both.shots, data.trainval).all()
    assert not np.isin(both.shots, np.concatenate([both.held_out, both.unlabelled, both.train])).any()


@pytest.mark.parametrize("method", ON_ARRAYS)
def test_every_method_trains_on_its_shots_and_never_scores_them(method):
    data = load_dataset(toy_for(method))
    result, shots = quick_run("data", method, shots=2), Setting(shots=2).final(data, 0).shots
    scored, model = load_file(Path(result.run, "test/outputs.safetensors")), zoo_core.load(result.run)
    assert sorted([*scored["row"], *shots]) == sorted([*data.test_seen, *data.test_unseen])
    rows = rows_for(method, data.features)
    assert model.predict(rows[scored["row"]]) == [model.classes[each] for each in scored["prediction"]]
    assert (result.setting.shots, zoo_core.evaluate(result.run).unseen) == (2, result.unseen)
    assert model.with_classes({"new": data.class_vectors[0] + 1}).scores(rows).shape == (120, 13)


@pytest.mark.parametrize(
    "method", ["blend", "eszsl", "tik", "cadavae", "fclswgan", "zla", "gda", "tipadapter"]
)
def test_the_shots_reach_the_weights(method, monkeypatch):
    data = load_dataset(toy_for(method))
    first = weights_of(quick_run("data", method, shots=1, select="last"))
    data.features[Setting(shots=1).final(data, 0).shots] += 1
    monkeypatch.setattr("zoo_core.runs.resolve.load_dataset", lambda *_: data)
    assert not same_weights(first, weights_of(quick_run("data", method, shots=1, select="last")))


def test_a_sweep_draws_the_curve_and_it_rises(rough):  # noqa: F811
    printed = zoo("sweep", "--method", "blend", "--dataset", rough[0], "--grid", "shots=0,1,5", "--out", "s")
    line = " ".join(printed.partition("H by shots")[2].split()).partition("(att): ")[2]
    found = [float(each.split(": ")[1].split()[0]) for each in line.split(", ")]
    assert found == sorted(found) and len(found) == 3
    assert Path("s/shots.png").read_bytes().startswith(b"\x89PNG")


def test_too_many_shots_are_refused(toy):
    assert "Take at most 9" in refused("run", "blend", "--dataset", toy, "--shots", 10)


def test_only_classes_with_few_rows_lean_on_their_descriptions():
    labels = torch.arange(5).repeat_interleave(torch.tensor([60, 60, 60, 25, 3]))
    assert settled_shares(labels, 5).tolist() == pytest.approx([1, 1, 1, 1, 3 / 7 * 64 / 60])
    assert settled_shares(torch.arange(4).repeat(2), 4).tolist() == [1] * 4


@pytest.mark.parametrize("rows", [1, 3])
def test_a_class_with_few_rows_does_no_worse_than_its_description_alone(rough, rows):  # noqa: F811
    data = load_dataset(rough[0])
    few = data.test_unseen[(np.arange(320) % 40 < rows) & (np.arange(320) < 160)]
    rest = np.setdiff1d(data.test_unseen[:160], few)
    alone, helped = (
        np.mean(
            zoo_core.Classifier()
            .fit(data.features[each], data.labels[each], data.class_vectors)
            .predict(data.features[rest])
            == data.labels[rest]
        )
        for each in (data.trainval, np.append(data.trainval, few))
    )
    assert helped >= alone
