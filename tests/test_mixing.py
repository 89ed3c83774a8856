"""Parts swap freely or are refused by name, and `--features` neither leaks nor goes stale."""

import tomllib
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import zoo_core
from helpers import (
    INPUTS,
    REGISTRY,
    log_of,
    quick_run,
    refused,
    same_weights,
    toy_arrays,
    toy_for,
    weights_of,
    write_xlsa,
    zoo,
)
from zoo_core import ZooError
from zoo_core.data.load import load_dataset
from zoo_core.data.splits import validation_split
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.progress import Progress
from zoo_core.model.fitted import FittedModel
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.resolve import resolve
from zoo_core.recipes.values import parse_value
from zoo_core.testing import check_part
from zoo_core.testing.host import shrunk, tiny_evidence
from zoo_core.training.trainer import Trainer

MUST_TRAIN = tomllib.loads(Path(__file__).with_name("swaps.toml").read_text())
PARTS = [(role, name) for role, entries in REGISTRY.parts.items() for name in entries]
EXPORTED = {  # with their methods, in test_export.py
    (role, table["use"])
    for config in [
        *map(RecipeConfig, REGISTRY.recipes),
        RecipeConfig("psvma", "paper:CUB"),
        RecipeConfig("tik", input="images"),
    ]
    for _, role, table in resolve(config, None, REGISTRY).recipe.slots()
}


@pytest.mark.parametrize(
    ("role", "name"), [each for each in PARTS if each != ("loss", "own")]
)  # see test_scaffold.py
def test_every_bundled_part_keeps_its_contract(role, name, shared_cache, one_onnx_registry, monkeypatch):
    if (role, name) in EXPORTED:
        monkeypatch.setattr("zoo_core.testing.contract._Trial.exports", lambda _: "yes")
    assert check_part(role, name) in ("yes", None)


@pytest.mark.parametrize(("method", "input"), [*INPUTS.items(), ("tik", "images")])
def test_every_part_in_every_slot_of_its_role_trains_or_is_refused_by_name(method, input, shared_cache):
    recipe = resolve(RecipeConfig(method, input=input), None, REGISTRY).recipe
    evidence = tiny_evidence(recipe, REGISTRY)
    slots = [(slot, role) for slot, role, _ in recipe.slots()] + [("batches", "batches")] * bool(
        recipe.stages
    )
    trainer, trained = Trainer(REGISTRY, Hardware.choose("cpu", "float32")), {slot: [] for slot, _ in slots}
    steps = [step for stage in recipe.stages.values() for step in stage.get("steps", {}).values()]
    done = set()  # a loss is trained in one slot of each step, and only built in the step's others
    for slot, role in slots:
        place = tuple(slot in step["losses"] for step in steps) if role == "loss" else slot
        for name in REGISTRY.parts[role]:
            try:
                model = trainer.build(
                    shrunk(RecipeConfig(method, use={slot: name}, input=input), REGISTRY, 1), evidence
                )
            except ZooError as error:
                assert "cannot run" in str(error), (slot, name)
                assert role == "stage" or f"'{name}'" in str(error) or "no loss trains" in str(error), (
                    slot,
                    name,
                )
                continue
            trained[slot].append(name)
            if (place, name) in done:
                continue
            done.add((place, name))
            data = trainer.fit(model, evidence).data
            if role != "loss":
                model.fit_classifier(data)
                assert next(FittedModel.of(model).scores(evidence.inputs[:2], Progress())).shape == (2, 48)
    found = {slot: " ".join(sorted(names)) for slot, names in trained.items()}
    assert found == MUST_TRAIN[f"{method} on {input}"]


@pytest.mark.parametrize(
    ("method", "slot", "part"),
    [
        ("cegzsl", "comparator", "attribute_cosine"),
        ("cegzsl", "masked", "masked_attributes"),
        ("tik", "contrast", "instance_contrast"),
        ("cegzsl", "classifier", "nearest"),
    ],
)
def test_the_documented_mixes_train_and_change_the_model(toy, method, slot, part):
    mixed = quick_run(toy, method, use={slot: part})
    assert not same_weights(weights_of(mixed), weights_of(quick_run(toy, method)))
    assert zoo_core.evaluate(mixed.run).harmonic == mixed.harmonic


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("tik --use classifier=softmax", ["classifier ('softmax') needs a generator", "--use generator="]),
        (
            "cegzsl --use embedder=identity",
            ["instance_real", "projection", "embedder ('identity')", "contrastive"],
        ),
        ("cegzsl --use more=moco", ["more ('moco')", "second view", "feature_views"]),
        ("eszsl --use embedder=semantic", ["embedder ('semantic'), whose weights no loss trains"]),
        ("devise --use type=max_hinge", ["cannot be called 'type'"]),
        ("cegzsl --set joint.optimisers=1e-4", ["stages.joint.optimisers"]),
        ("zerodiff --use r_adversarial=wasserstein", ["trains nothing", "r_adversarial ('wasserstein')"]),
        ("cegzsl --input images", ["cegzsl takes features", "--features"]),
    ],
)
def test_a_mix_that_cannot_work_says_what_is_missing(arguments, words):
    message = refused("run", *arguments.split(), "--dataset", "SUN")
    assert [each for each in words if each not in message] == []


@pytest.mark.parametrize(
    ("arguments", "lacks"),
    [
        (
            "tik --use classifier=softmax",
            ["generator=mlp", "critic=mlp", "=adversarial", "=gradient_penalty"],
        ),
        ("cegzsl --use more=moco", ["batches=feature_views"]),
        ("dazle --use instance=moco", ["batches=region_views"]),
        ("fclswgan --use generator=vae", ["encoder=vae_encoder"]),
        (
            "fclswgan --use a=class_contrast --use b=instance_contrast",
            ["comparator=", "embedder=contrastive"],
        ),
    ],
)
def test_a_refused_mix_gives_all_the_flags_under_which_it_trains(arguments, lacks):
    method, *given = arguments.split()
    data = toy_for(method)
    added = refused("run", method, *given, "--dataset", data).rpartition("To make it run, add: ")[2].split()
    assert [each for each in lacks if each not in " ".join(added)] == []
    words = given + added
    use, settings = (
        dict(text.split("=") for flag, text in pairwise(words) if flag == own) for own in ("--use", "--set")
    )
    assert quick_run(
        data, method, use=use, set={key: parse_value(each) for key, each in settings.items()}
    ).epoch


def test_an_added_critic_and_generator_are_updated_in_steps_of_their_own():
    use = {"generator": "mlp", "critic": "mlp", "fool": "adversarial", "distance": "wasserstein"}
    steps = resolve(RecipeConfig("sje", use=use), None, REGISTRY).recipe.stages["main"]["steps"].values()
    assert [(each["losses"], each["update"]) for each in steps][1:] == [
        (["distance"], ["critic"]),
        (["fool"], ["generator"]),
    ]


def cached(result):
    return [line["pass"] for line in log_of(result) if "cached" in line]


@pytest.mark.parametrize(
    ("method", "front"), [("cegzsl", "tik"), ("tik", "cegzsl"), ("eszsl", "blend"), ("blend", "cadavae")]
)
def test_any_recipe_feeds_any_other_and_the_chain_is_saved(toy, method, front):
    result = quick_run(toy, method, features=front)
    assert result.features == front
    assert zoo_core.evaluate(result.run).harmonic == result.harmonic
    assert same_weights(
        weights_of(zoo_core.run(Path(result.run, "recipe.toml"), toy, device="cpu")), weights_of(result)
    )


def test_photos_feed_a_recipe_for_features(photo_set):
    result = quick_run(photo_set, features="tik", input="images")
    assert result.input == "images"
    assert len(zoo_core.load(result.run).predict(photo_set / "images")) == len(load_dataset(photo_set).labels)


def test_the_second_run_skips_the_upstream_and_ends_alike(toy):
    first, second = (quick_run(toy, features="tik") for _ in range(2))
    assert (len(cached(first)), len(cached(second))) == (0, 2)
    assert same_weights(weights_of(first), weights_of(second))
    assert len(cached(quick_run(toy, "eszsl", features="tik"))) == 2
    for entry in Path("cache/features").glob("*.safetensors"):
        entry.write_bytes(entry.read_bytes()[:50])
    assert same_weights(weights_of(quick_run(toy, features="tik")), weights_of(first))


def test_a_change_of_seed_recipe_data_or_split_misses_the_cache(toy):
    quick_run(toy, "eszsl", features="tik")
    arrays = toy_arrays()
    changed = {
        "features": arrays | {"features": arrays["features"] + 1e-3},
        "vectors": arrays | {"att": arrays["att"] ** 2},
        "split": arrays | {"trainval_loc": arrays["trainval_loc"][1:]},
    }
    for name, content in changed.items():
        assert not cached(quick_run(write_xlsa(name, content), "eszsl", features="tik")), name
    assert not cached(quick_run(toy, "eszsl", features="tik", seed=1))
    assert not cached(quick_run(toy, "eszsl", features="tik", set={"features.instance.weight": 3}))


def test_validation_features_are_not_trained_on_what_it_holds_out(toy):
    arrays = toy_arrays()
    arrays["features"][:, validation_split(load_dataset(toy), 0).held_out] += np.pi
    quick_run(toy, "eszsl", features="tik")
    assert cached(quick_run(write_xlsa("other", arrays), "eszsl", features="tik")) == [
        "validation, tik features"
    ]


def test_info_prints_a_recipe_that_runs(toy):
    Path("mine.toml").write_text(zoo("info", "eszsl", "--recipe", "--use", "class_scaler=unit"))
    assert (
        zoo_core.run("mine.toml", toy).harmonic
        == zoo_core.run("eszsl", toy, use={"class_scaler": "unit"}).harmonic
    )


def test_a_swapped_generator_keeps_the_end_that_suits_the_features():
    recipe = resolve(
        RecipeConfig("tfvaegan", use={"generator": "vae", "feedback": "none"}), None, REGISTRY
    ).recipe
    assert recipe.parts["generator"]["end"] == "linear"


def test_a_front_that_learns_no_embedding_is_not_trained_and_the_result_says_so(toy):
    result = quick_run(toy, "eszsl", features="fclswgan")
    assert not [line for line in log_of(result) if "losses" in line]
    assert any("learns no embedding" in note for note in result.notes)
