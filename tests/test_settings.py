"""Another setting needs no change to the trainer, and training never gets a test label."""

import gc
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import zoo_core
from helpers import REGISTRY, quick_run, same_weights, toy_arrays, weights_of, write_xlsa
from zoo_baselines.closed_form import ESZSL
from zoo_core import ZooError
from zoo_core.data.dataset import Dataset
from zoo_core.data.load import load_dataset
from zoo_core.data.settings import Setting, evidence_of, held_out_of
from zoo_core.interfaces.hardware import Hardware
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.resolve import resolve
from zoo_core.runs import protocol
from zoo_core.training.trainer import Trainer


class OneShotAndAPool(Setting):
    def shared_out(self, split, dataset, rng):
        labels = dataset.labels[split.held_out]
        shots = np.array([rng.choice(split.held_out[labels == each]) for each in split.classes[split.seen :]])
        rest = np.setdiff1d(split.held_out, shots)
        return replace(split, held_out=rest, shots=shots, unlabelled=rng.permutation(rest))


def test_a_new_setting_reaches_the_parts_in_validation_and_in_the_refit(toy, monkeypatch):
    given, fit = [], ESZSL.fit
    monkeypatch.setattr(ESZSL, "needs", classmethod(lambda *_: ["unlabelled"]))
    monkeypatch.setattr(ESZSL, "takes_shots", True)
    monkeypatch.setattr(ESZSL, "fit", lambda self, data: given.append(data) or fit(self, data))
    data, setting, trainer = (
        load_dataset(toy),
        OneShotAndAPool(minds_small_data=False),
        Trainer(REGISTRY, Hardware.choose("cpu")),
    )
    recipe = resolve(RecipeConfig("eszsl", set={"folds": 1}), None, REGISTRY).recipe
    trained = protocol.refit(
        recipe, data, setting, trainer, protocol.validate(recipe, data, setting, trainer)
    )
    assert [each.shots.labels.tolist() for each in given] == [[6, 7, 8], [9, 10, 11]]
    assert [len(each.unlabelled) for each in given] == [6 * 2 + 3 * 7, 18 + 3 * 9]
    pool = data.features[setting.final(data, 0).unlabelled]
    torch.testing.assert_close(
        given[1].unlabelled, trained.fitted.model.parts["feature_scaler"](torch.tensor(pool))
    )
    assert (
        len(protocol.test(trained.fitted, held_out_of(setting.final(data, 0), data), trainer.progress).labels)
        == 45
    )
    with pytest.raises(ZooError, match=r"classifier \('eszsl'\) needs unlabelled rows"):
        protocol.refit(recipe, data, Setting(), trainer, [])


def test_evidence_holds_copies_and_no_way_back_to_the_data_set(toy):
    data = load_dataset(toy)
    evidence = evidence_of(OneShotAndAPool().final(data, 0), data)
    waiting, met = [evidence], set()
    while waiting:
        each = waiting.pop()
        assert not isinstance(each, Dataset)
        if isinstance(each, torch.Tensor):
            assert not any(np.shares_memory(each.numpy(), whole) for whole in (data.features, data.labels))
        elif id(each) not in met and not isinstance(each, type):
            met.add(id(each))
            waiting += gc.get_referents(each)
    assert len(evidence) + len(evidence.shots) + len(evidence.unlabelled) == len(data.labels)


def test_a_part_gets_the_texts_and_attribute_names_that_it_needs(toy, monkeypatch):
    given, fit = [], ESZSL.fit
    monkeypatch.setattr(ESZSL, "needs", classmethod(lambda *_: ["texts", "attribute names"]))
    monkeypatch.setattr(ESZSL, "fit", lambda self, data: given.append(data.classes) or fit(self, data))
    quick_run("shapes", "eszsl", select="last")
    assert (given[0].texts[0], given[0].attribute_names[0]) == ([f"a {given[0].names[0]}"], "disc")
    with pytest.raises(ZooError, match="needs the classes' texts"):
        quick_run(toy, "eszsl", out="refused")
    assert not Path("refused").exists()


def test_a_stored_run_keeps_its_validation_split(monkeypatch):
    """One that was begun when copies could fall on both sides."""
    arrays = toy_arrays()
    arrays["features"][:, 1::2] = arrays["features"][:, ::2]
    data = write_xlsa("twins", arrays)
    with monkeypatch.context() as patch:
        patch.setattr(Setting, "asked", lambda *_: Setting(False, False, False))
        whole, short = (quick_run(data, epochs=epochs) for epochs in (2, 1))
    path = Path(short.run, "run.json")
    path.write_text(
        json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key != "setting"})
    )
    resumed = zoo_core.resume(short.run, epochs=2, device="cpu")
    assert resumed.validation == whole.validation != quick_run(data, epochs=2).validation
    assert same_weights(weights_of(resumed), weights_of(whole))
