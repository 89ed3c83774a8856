"""Validation chooses how a table's columns are scaled, and leaves a network's features alone."""

import numpy as np
import pytest
import torch

import zoo_core
from helpers import (
    ON_FEATURES,
    REGISTRY,
    log_of,
    needs_shared_space,
    quick_pass,
    quick_run,
    refused,
    toy_arrays,
    write_xlsa,
)
from zoo_core.data.load import load_dataset
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.resolve import resolve
from zoo_core.runs.scaling import scalings_for


def in_other_units(seed, folder):
    arrays, rng = toy_arrays(), np.random.default_rng(seed)
    arrays["features"] = (arrays["features"] + 20 * rng.normal(size=(20, 1))) * 10.0 ** rng.integers(
        -3, 4, (20, 1)
    )
    return write_xlsa(folder, arrays)


@pytest.mark.parametrize("method", ["blend", "sae", "cegzsl"])
def test_units_and_offsets_of_columns_change_nothing(method):
    first, second = (
        quick_run(in_other_units(seed, f"set{seed}"), method, precision="float32") for seed in (0, 1)
    )
    assert first.scaling == second.scaling is not None
    scaled = [
        zoo_core.load(run.run).model.model.plain_rows(torch.from_numpy(load_dataset(name).features))
        for run, name in ((first, "set0"), (second, "set1"))
    ]
    torch.testing.assert_close(*scaled, atol=1e-3, rtol=0)
    # A trained method's H is too coarse on 18 seen test rows, of which one is worth 3.
    assert method == "cegzsl" or first.harmonic == pytest.approx(second.harmonic, abs=2)
    assert zoo_core.evaluate(first.run).harmonic == first.harmonic
    assert zoo_core.resume(first.run).harmonic == first.harmonic


def test_classes_that_differ_in_spread_alone_are_told_apart():
    arrays, rng = toy_arrays(classes=40, unseen=8, per_class=40, attributes=8), np.random.default_rng(0)
    spreads = np.where(arrays["att"] > 0.8, 10, 1)[:, arrays["labels"].ravel() - 1].repeat(4, 0)
    data = write_xlsa("spread", arrays | {"features": spreads * rng.normal(size=spreads.shape)})
    chosen, plain = (zoo_core.run("blend", data, set=changes) for changes in ({}, {"scalings": []}))
    assert (chosen.scaling[:9], plain.scaling) == ("deviation", None)
    assert chosen.seen > plain.seen + 5


def test_a_chain_scales_what_it_takes_in_and_each_scaling_has_passes_of_its_own():
    result = quick_run(in_other_units(0, "set"), "eszsl", features="tik")
    front = zoo_core.load(result.run).card.recipe.features
    assert front.parts["column_scaler"]["use"] == result.scaling
    assert {"validation, standard, tik features", "validation, deviations, tik features"} <= {
        each["pass"] for each in log_of(result)
    }


def test_a_scaler_that_the_user_names_is_kept_and_a_wrong_name_is_refused():
    data = in_other_units(0, "set")
    result = zoo_core.run("sae", data, use={"column_scaler": "minmax"})
    assert (result.scaling, zoo_core.load(result.run).card.recipe.parts["column_scaler"]["use"]) == (
        None,
        "minmax",
    )
    assert "Did you mean 'standard'" in refused(
        "run", "sae", "--dataset", data, "--set", "scalings=[standart]"
    )


def test_every_fast_preset_on_plain_features_has_the_choice():
    recipes = [
        resolve(RecipeConfig(each), None, REGISTRY).recipe
        for each in ON_FEATURES
        if not needs_shared_space(each)
    ]
    assert [each.name for each in recipes if not each.scalings] == []


def test_a_networks_features_are_validated_once(shared):
    recipe = resolve(RecipeConfig("blend"), None, REGISTRY).recipe
    for each in ("shapes", shared / "FLO-resnet50", shared / "DTD-clip"):
        assert scalings_for(recipe, load_dataset(each)) == [None]


def test_deviations_match_their_formula(toy):
    scaler = quick_pass(toy, "sae", use={"column_scaler": "deviations"}).model.parts["column_scaler"]
    rows = torch.randn(101, 20).exp()
    rows[:, 0], rows[:95, 1] = 7, 0
    scaler.fit(rows, None)
    lower, median, upper = np.percentile(rows, [25, 50, 75], axis=0)
    z = (rows.numpy() - median) / np.r_[1, rows[:, 1].numpy().std(), (upper - lower)[2:] / 1.35]
    np.testing.assert_allclose(scaler(rows), np.c_[np.arcsinh(z), np.log(1 + z**2)], atol=1e-5)
