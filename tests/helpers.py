"""Small made-up data, small models, and the command line in this process."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file
from scipy.io import savemat

import zoo_core
from zoo_core.cli import main
from zoo_core.data.catalogue import shapes
from zoo_core.data.imported import MAPS, write_imported
from zoo_core.data.importer.maps import GivenMaps
from zoo_core.data.load import load_dataset
from zoo_core.data.settings import evidence_of
from zoo_core.data.splits import final_split
from zoo_core.interfaces.hardware import Hardware
from zoo_core.model.onnx import write_onnx
from zoo_core.model.served import Served
from zoo_core.recipes.check import needs_of
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.resolve import resolve
from zoo_core.registry.plugins import Registry
from zoo_core.testing.host import small_settings
from zoo_core.training.steps import Steps
from zoo_core.training.trainer import Trainer

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
CASES = ROOT / "tests" / "cases"
MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
REGISTRY = Registry()
INPUTS = {name: resolve(RecipeConfig(name), None, REGISTRY).recipe.input for name in REGISTRY.recipes}
ON_FEATURES = [name for name, input in INPUTS.items() if input == "features"]
ON_ARRAYS = [name for name, input in INPUTS.items() if input != "images"]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") or os.environ.get("CI")), reason="needs pdflatex"
)


def toy_arrays(classes=12, unseen=3, per_class=10, width=20, attributes=6, seed=0):
    """The variables of an xlsa17 folder. The features are signed."""
    rng = np.random.default_rng(seed)
    vectors = rng.random((classes, attributes))
    labels = np.arange(classes).repeat(per_class)
    features = (vectors - 0.5)[labels] @ rng.normal(size=(attributes, width))
    features += 0.2 * rng.normal(size=features.shape)
    rows = np.arange(len(labels)) + 1
    seen, test = labels < classes - unseen, rows % 5 == 0
    held = labels >= classes - 2 * unseen
    locs = {
        "trainval_loc": rows[seen & ~test],
        "test_seen_loc": rows[seen & test],
        "test_unseen_loc": rows[~seen],
        "train_loc": rows[seen & ~test & ~held],
        "val_loc": rows[seen & ~test & held],
    }
    names = np.array([f"kind {number}" for number in range(classes)], dtype=object)[:, None]
    arrays = {"features": features.T, "labels": (labels + 1).astype(np.uint16)[:, None], "att": vectors.T}
    return (
        arrays
        | {key: loc.astype(np.uint16)[:, None] for key, loc in locs.items()}
        | {"allclasses_names": names}
    )


def needs_shared_space(method):
    return "shared space" in needs_of(resolve(RecipeConfig(method), None, REGISTRY).recipe, REGISTRY)


def toy_for(method, folder="data", **sizes):
    """The toy set, with its classes' means as their vectors if the method wants those in the features' space."""
    arrays = toy_arrays(**sizes)
    if needs_shared_space(method):
        features, classes = arrays["features"], arrays["att"].shape[1]
        arrays["att"] = features.reshape(len(features), classes, -1).mean(2)
    if INPUTS[method] != "maps":
        return write_xlsa(folder, arrays)
    data, folder = load_dataset(write_xlsa(f"{folder}-pooled", arrays)), Path(folder)
    maps = rows_for(method, data.features)
    folder.mkdir()
    facts = GivenMaps.of("maps", maps.shape, maps.__getitem__).write(folder / MAPS)
    write_imported(replace(data, origin={"maps": facts}), folder)
    return folder


def rows_for(method, features):
    """The features, or maps of four positions whose means they are."""
    if INPUTS.get(method) != "maps":
        return features
    return (
        features[:, None] + 0.1 * np.array([[1], [-1], [2], [-2]]) * np.roll(features, 1, 1)[:, None]
    ).astype("f2")


def write_xlsa(folder, arrays):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    own = ("features", "labels", "image_files")
    savemat(folder / "res101.mat", {key: value for key, value in arrays.items() if key in own})
    savemat(folder / "att_splits.mat", {key: value for key, value in arrays.items() if key not in own})
    return folder


def write_photos(folder):
    """Twelve classes of `shapes` as a user would have them: a folder of six photos each, and a table."""
    lines = [",".join(["class", "role", *shapes.ATTRIBUTES])]
    for number in range(0, 48, 4):
        name = shapes.CLASS_NAMES[number]
        (folder / "photos" / name).mkdir(parents=True)
        for path in shapes.shape_photos(number * shapes.PER_CLASS + np.arange(6)):
            shutil.copy(path, folder / "photos" / name)
        has = [str(int(each in shapes.CLASSES[number])) for each in shapes.ATTRIBUTES]
        lines.append(",".join([name, "unseen" if number >= 36 else "seen", *has]))
    (folder / "classes.csv").write_text("\n".join(lines))


def shrunk(method="cegzsl", **changes):
    """Settings that make a recipe, and any in front of it, train in a blink."""
    registry = Registry()  # with any plugin that the test has added
    return small_settings(resolve(RecipeConfig(method, **changes), "SUN", registry).recipe, registry)


def needs_pool(method):
    return "unlabelled" in needs_of(resolve(RecipeConfig(method), None, REGISTRY).recipe, REGISTRY)


def quick_run(dataset, method="cegzsl", **arguments):
    arguments = {"unlabelled": "test"} | arguments if needs_pool(method) else arguments
    small = shrunk(
        method, **{key: arguments[key] for key in ("preset", "use", "input", "features") if key in arguments}
    )
    return zoo_core.run(
        method, dataset, **{"device": "cpu"} | arguments | {"set": small | arguments.get("set", {})}
    )


def quick_pass(
    dataset, method="cegzsl", set=None, precision="float32", device="cpu", recorder=None, **changes
):
    """A small recipe's final pass, ready to train."""
    config = RecipeConfig(method, set=shrunk(method, **changes) | (set or {}), **changes)
    recipe = resolve(config, None, REGISTRY).recipe
    data = load_dataset(dataset, input=recipe.chain()[0].input, maps=recipe.chain()[0].maps)
    trainer = Trainer(REGISTRY, Hardware.choose(device, precision), recorder=recorder)
    evidence = evidence_of(final_split(data), data)
    return trainer.prepare(trainer.build(recipe, evidence), evidence)


def flags(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def weights_of(result):
    return load_file(Path(result.run) / "weights.safetensors")


def same(first, second):
    return (first.fingerprints, first.class_names) == (second.fingerprints, second.class_names)


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def log_of(result):
    return [json.loads(line) for line in (Path(result.run) / "log.jsonl").read_text().splitlines()]


def zoo(*arguments):
    outcome = CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


def refused(*arguments):
    """The message of a command that must fail, with nothing on standard output."""
    outcome = CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)
    assert outcome.exit_code != 0
    assert not outcome.stdout
    return outcome.stderr


def assert_same_gradients(fast, plain, inputs, **tolerance):
    """Two tensors agree, and so do their gradients under a random weighting."""
    torch.testing.assert_close(fast, plain, **tolerance)
    weighting = torch.randn_like(plain)
    ours, theirs = (
        torch.autograd.grad(value, inputs, weighting, allow_unused=True, materialize_grads=True)
        for value in (fast, plain)
    )
    torch.testing.assert_close(ours, theirs, **tolerance)


def interrupt(monkeypatch, at, act):
    """Call `act` before the run's `at`-th iteration."""
    iterate, count = Steps.iterate, iter(range(10**6))

    def counted(self, session):
        if next(count) == at:
            act()
        return iterate(self, session)

    monkeypatch.setattr(Steps, "iterate", counted)


def assert_exports(fitted, inputs):
    assert write_onnx(Served(fitted), torch.as_tensor(inputs), Path("model.onnx"), {})["difference"] < 1e-3
