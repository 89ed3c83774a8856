"""What users stored with any release must open, whole, in this one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import zoo_core
from helpers import rows_for, weights_of
from zoo_core.data import imported
from zoo_core.runs import result
from zoo_core.training import checkpoints

STORED = Path(__file__).parent / "stored"
each_format = pytest.mark.parametrize("folder", sorted(STORED.glob("format-*")), ids=lambda path: path.name)


def test_todays_formats_have_fixtures():
    for module, record in ((imported, "dataset/dataset.json"), (result, "run/result.json")):
        assert module.FORMAT in [
            json.loads(path.read_text())["format"] for path in STORED.glob(f"*/{record}")
        ]
    assert checkpoints.FORMAT == result.FORMAT


@each_format
def test_a_stored_run_scores_as_it_did_on_its_stored_data(folder):
    stored = json.loads((folder / "run" / "result.json").read_text())
    again = zoo_core.evaluate(folder / "run", dataset=folder / "dataset")
    assert (again.harmonic, again.ausuc) == pytest.approx((stored["harmonic"], stored["ausuc"]))
    assert zoo_core.report(folder / "run", "html").count("<img") == 6


@each_format
def test_a_stored_checkpoint_resumes(folder):
    assert checkpoints.Checkpoints(folder / "stopped" / "checkpoints").load("validation")[0].iteration == 1
    resumed = zoo_core.resume(
        shutil.copytree(folder / "stopped", "run"), dataset=folder / "dataset", device="cpu"
    )
    whole = zoo_core.evaluate(folder / "run", dataset=folder / "dataset")
    generator = [
        {key: value for key, value in weights_of(each).items() if "generator" in key}
        for each in (resumed, whole)
    ]
    torch.testing.assert_close(*generator, atol=0.01, rtol=0)  # another machine rounds otherwise


@pytest.mark.parametrize(
    "model", sorted(STORED.glob("format-*/models/*")), ids=lambda path: f"{path.parents[1].name}-{path.name}"
)
def test_a_stored_model_gives_the_scores_that_it_gave(model):
    opened = zoo_core.load(model)
    rows = rows_for(model.name, np.load(model.parents[1] / "rows.npy"))
    np.testing.assert_allclose(opened.scores(rows)[::8], np.load(model / "scores.npy"), atol=1e-4, rtol=1e-4)
    assert opened.with_classes({"new": np.arange(opened.card.sizes.attributes)}).scores(rows).shape == (40, 9)
