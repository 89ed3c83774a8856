"""`zoo plugin new --role`."""

import sys
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

import pytest

import zoo_core
from helpers import refused, zoo
from zoo_core.cli.scaffold import ROLES
from zoo_core.interfaces import hooks
from zoo_core.testing import check_part, check_plugin


@pytest.fixture
def installed(monkeypatch):
    def install(role):
        zoo("plugin", "new", "mine", "--role", role)
        monkeypatch.syspath_prepend("mine")
        points = [*entry_points(group=hooks.GROUP), EntryPoint("mine", "zoo_mine", hooks.GROUP)]
        monkeypatch.setattr("zoo_core.registry.plugins.entry_points", lambda group: points)

    yield install
    for name in ("zoo_mine", "zoo_mine.parts"):
        sys.modules.pop(name, None)


def test_every_role_has_a_template():
    assert set(hooks.ROLES) < set(ROLES)


@pytest.mark.parametrize("role", [each for each in ROLES if each != "tracker"])
def test_a_new_part_keeps_its_contract_and_its_recipe_learns(installed, toy, role, monkeypatch):
    installed(role)
    monkeypatch.setattr("zoo_core.testing.contract._Trial.exports", lambda _: "yes")
    assert {each["problem"] for each in check_plugin("mine")} == {None}
    assert (
        zoo_core.run(
            "mine", toy, unlabelled="test" if role == "refiner" else None, select="last", precision="float32"
        ).zsl
        > 60
    )


def test_a_whole_method_is_a_plain_module_in_under_40_lines(installed, toy):
    installed("method")
    assert sum(len(path.read_text().splitlines()) for path in Path("mine/zoo_mine").rglob("*.*")) < 40
    assert check_part("loss", "own") is None
    assert "zoo_core" not in Path("mine/zoo_mine/parts.py").read_text()
    run = zoo_core.run("mine", toy, set={"comparator.temperature": 0.3}, epochs=1).run
    assert zoo_core.load(run).model.model.parts.comparator.module.temperature == 0.3
    assert "valid number" in refused("run", "mine", "--dataset", toy, "--set", "comparator.temperature=warm")
    assert zoo_core.export(run, "model.onnx")["difference"] < 1e-3


def test_a_new_tracker_follows_a_run(installed, toy):
    installed("tracker")
    assert {each["problem"] for each in check_plugin("mine")} == {None}
    assert "test/harmonic" in Path(zoo_core.run("sae", toy, track="mine").run, "lines.txt").read_text()
