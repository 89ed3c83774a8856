from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

import zoo_core
from helpers import REGISTRY, quick_run, refused, same_weights, weights_of, zoo
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.resolve import resolve
from zoo_core.recipes.values import parse_value
from zoo_core.registry.plugins import Registry


@pytest.mark.parametrize("method", REGISTRY.recipes)
def test_every_preset_resolves_and_its_toml_resolves_to_itself(method):
    presets = zoo_core.info(method)["presets"]
    assert "fast" in presets
    for preset, datasets in presets.items():
        for dataset in datasets or [None]:
            recipe = resolve(RecipeConfig(method, preset), dataset, REGISTRY).recipe
            Path("copy.toml").write_text(recipe.to_toml())
            assert resolve(RecipeConfig("copy.toml"), None, REGISTRY).recipe == recipe


def test_a_runs_recipe_file_repeats_the_run(toy, finished):
    again = zoo_core.run(Path(finished.run) / "recipe.toml", toy, device="cpu")
    assert same_weights(weights_of(again), weights_of(finished))


def test_suns_paper_preset_has_the_published_settings():
    settings = {
        each["key"]: each for each in zoo_core.info("cegzsl", preset="paper", dataset="SUN")["settings"]
    }
    expected = {
        "joint.epochs": 1000,
        "joint.batches.size": 1024,
        "joint.optimiser.rate": 5e-5,
        "joint.steps.critic.times": 5,
        "comparator.hidden": 1024,
        "generator.noise": 102,
        "class_synthetic.weight": 0.01,
    }
    assert {key: settings[key]["value"] for key in expected} == expected
    assert "recalled" in settings["joint.batches.size"]["source"]


def test_paper_on_other_data_asks_whose_settings_to_borrow(toy):
    Path("FLO-resnet50").mkdir()
    assert "preset as `paper:FLO`" in refused(
        "run", "cegzsl", "--dataset", "FLO-resnet50", "--preset", "paper"
    )
    assert quick_run(toy, preset="paper:flo", epochs=1).preset == "paper:FLO"


def test_all_mistakes_come_in_one_message_before_any_data_loads():
    mistakes = ["--set", "generator.hiden=3", "--set", "joint.optimiser.rate=-1", "--use", "critic=mpl"]
    mistakes += ["--set", "joint.optimiser.beats=1", "--use", "comparater=relation", "--set", "rate=1"]
    message = refused("run", "cegzsl", "--dataset", "SUN", *mistakes)
    for words in (
        "'hidden'",
        "greater than 0",
        "'mlp'",
        "'betas'",
        "'comparator'",
        "or joint.optimiser.rate",
    ):
        assert words in message
    assert not Path("cache").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("parts = [", "is not TOML"),
        ("parts = 3", "parts = 3"),
        ("[prats]", "Did you mean 'parts'?"),
        ("[parts]\nembedder = {}", 'needs `use = "NAME"`'),
        ("[parts]\nembedder = 'identity'", "parts.embedder"),
        ("[parts]\nembeder = {use = 'identity'}", "Did you mean 'embedder'?"),
        ("[parts]\nembedder = {use = 'identity'}", "There is no classifier"),
        ("[presets.fast]\nepochs = 3", "presets.fast.epochs"),
        ("[stages.one]\nsteps = 3", "stages.one.steps"),
    ],
)
def test_a_faulty_recipe_file_is_named(content, message):
    Path("my.toml").write_text(content)
    found = refused("run", "my.toml", "--dataset", "shapes")
    assert message in found
    assert "my.toml" in found


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-3", 1e-3), ("paper", "paper"), ("[a, b]", ["a", "b"]), ("[0.5,0.9]", [0.5, 0.9]), ("True", True)],
)
def test_values_are_read_as_people_type_them(text, value):
    assert parse_value(text) == value


def test_a_broken_or_greedy_plugin_is_named_and_the_rest_work(monkeypatch, tmp_path):
    Path("quits.py").write_text("raise SystemExit('no licence')")
    monkeypatch.syspath_prepend(tmp_path)
    names = {"a_quitter": "quits", "a_twin": "zoo_cegzsl", "cegzsl": "zoo_cegzsl"}
    registry = Registry(EntryPoint(name, module, "gzsl_zoo") for name, module in names.items())
    problems = {plugin.name: " ".join(plugin.problems) for plugin in registry.plugins}
    assert "no licence" in problems["a_quitter"]
    assert "plugin 'cegzsl' has that name" in problems["a_twin"]
    assert registry.owners["method", "cegzsl"].name == "cegzsl"


def test_every_registered_name_has_an_info_page():
    found = zoo_core.listing("methods", "parts", "datasets")
    for entry in (entry for entries in found.values() for entry in entries):
        assert entry["name"] in zoo("info", entry["name"])


def test_a_generator_in_an_empty_slot_can_make_signed_features():
    use = {
        "generator": "mlp",
        "critic": "mlp",
        "classifier": "softmax",
        "fool": "adversarial",
        "judge": "wasserstein",
    }
    assert (
        resolve(RecipeConfig("ale", use=use), None, Registry()).recipe.parts["generator"]["end"] == "linear"
    )
