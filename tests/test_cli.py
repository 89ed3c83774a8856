import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import zoo_core
from helpers import ROOT, flags, refused, shrunk, toy_arrays, write_xlsa, zoo

SCORES = ("unseen", "seen", "harmonic", "zsl", "ausuc", "uncalibrated")


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["list", "parts"], ["run", "--help"]])
def test_listing_and_help_import_nothing_heavy(arguments):
    code = f"import sys; from zoo_core.cli import main; main({arguments}, standalone_mode=False)\n"
    code += "assert not {'torch', 'numpy', 'pydantic'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout


def test_json_is_alone_on_stdout_and_is_what_the_folder_holds(toy):
    result = json.loads(zoo("run", "cegzsl", "--dataset", toy, *flags(shrunk()), "--json"))
    assert {*SCORES, "preset", "selection", "seconds", "run"} <= set(result)
    assert set(result["uncalibrated"]) == {"unseen", "seen", "harmonic"}
    assert result == json.loads(Path(result["run"], "result.json").read_text())
    again = json.loads(zoo("eval", result["run"], "--json"))
    assert [again[key] for key in SCORES] == [result[key] for key in SCORES]


def test_the_summary_marks_an_oracle_and_mentions_the_paper_preset(toy):
    summary = zoo("run", "cegzsl", "--dataset", toy, *flags(shrunk()), "--select", "test", "--out", "it")
    assert "--preset paper" in summary
    assert "oracle" in summary
    assert "oracle" in zoo("eval", "it")


def test_info_shows_sources_published_scores_and_departures():
    text = zoo("info", "cegzsl", "--all", "--preset", "paper", "--dataset", "SUN")
    for words in ("Han, Fu", "recalled", "48.8  38.6  43.1  63.3", "Departures", "instance_real.form=paper"):
        assert words in text


def test_dry_run_touches_nothing():
    assert 'use = "relation"' in zoo("run", "cegzsl", "--dataset", "SUN", "--dry-run")
    assert not list(Path().iterdir())


def test_out_never_overwrites(finished, toy):
    before = Path(finished.run, "result.json").read_bytes()
    assert "never overwrites" in refused("run", "cegzsl", "--dataset", toy, "--out", finished.run)
    assert Path(finished.run, "result.json").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run cegzls --dataset shapes", "Did you mean 'cegzsl'?"),
        ("run cegzsl --dataset AWA3", "Did you mean 'AWA"),
        ("run cegzsl --dataset SUN --semantics sent", "SUN has no 'sent' class vectors"),
        ("run cegzsl --dataset shapes --preset fats", "Did you mean 'fast'?"),
        ("run cegzsl --dataset shapes --set hidden", "is not KEY=VALUE"),
        ("run cegzsl --dataset shapes --out file/run", "Cannot write to file/run"),
        ("eval nowhere", "is not a run folder"),
        ("info nothing-like-it", "No method, part or data set"),
        ("data check SUN", "zoo data fetch"),
    ],
)
def test_a_mistake_gets_one_message(arguments, message):
    Path("file").touch()
    assert message in refused(*arguments.split())


def test_eval_refuses_other_data_and_follows_moved_data(finished, toy):
    assert "differs in its features" in refused(
        "eval", finished.run, "--dataset", write_xlsa("other", toy_arrays(seed=1))
    )
    assert (
        zoo_core.evaluate(finished.run, dataset=shutil.copytree(toy, "moved")).harmonic == finished.harmonic
    )


@pytest.mark.parametrize("file", ["weights.safetensors", "model.json", "result.json"])
def test_a_damaged_run_names_the_file(finished, file):
    path = Path(shutil.copytree(finished.run, "copy")) / file
    path.write_bytes(path.read_bytes()[:100])
    assert str(path) in refused("eval", "copy")


def test_the_wheel_runs_outside_the_checkout(toy):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path("dist").resolve()],
        cwd=ROOT,
        check=True,
        capture_output=True,
    )
    shutil.unpack_archive(next(Path("dist").glob("*.whl")), "site", "zip")
    code = "import sys; sys.path.insert(0, 'site'); import zoo_cegzsl; from zoo_core import cli\n"
    code += (
        f"assert not any(each.__file__.startswith({str(ROOT)!r}) for each in (cli, zoo_cegzsl)); cli.main()"
    )
    arguments = ["run", "cegzsl", "--dataset", str(toy), *flags(shrunk()), "--json"]
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, check=True)
    assert json.loads(done.stdout)["method"] == "cegzsl"
