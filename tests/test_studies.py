"""Sweeps, ablations, tuning and reports."""

import csv
import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from html import escape
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from click.testing import CliRunner

import zoo_core
from helpers import (
    REGISTRY,
    flags,
    needs_latex,
    quick_run,
    refused,
    same_weights,
    shrunk,
    toy_arrays,
    weights_of,
    write_xlsa,
    zoo,
)
from zoo_core.cli import main
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.identity import Identities
from zoo_core.recipes.resolve import resolve
from zoo_core.registry.catalogue import DataFile, catalogue
from zoo_core.studies import attempt
from zoo_core.system.files import sha256

NASTY = "=1+1 <b>&_%$#{x}|\\ ~^[é]鳥"


def rows_of(*folders, **more):
    return json.loads(zoo_core.report(folders, "json", **more))


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).glob("*/result.json")}


def test_a_sweep_covers_its_grid_and_a_seed_trains_as_it_does_alone(toy, finished):
    grid = ["--grid", "gradient_penalty.weight=10,1", "--grid", "class_scaler=span,unit"]
    small = {key: value for key, value in shrunk().items() if key != "class_scaler.components"}
    rows = json.loads(
        zoo(
            "sweep",
            "--method",
            "cegzsl",
            "--dataset",
            toy,
            "--seeds",
            "0-1",
            *grid,
            *flags(small),
            "--out",
            "s",
            "--json",
            "--device",
            "cpu",
        )
    )
    assert [row["seeds"] for row in rows] == [2] * 4
    first = json.loads(Path("s/sweep.json").read_text())["entries"][0]
    assert same_weights(weights_of(zoo_core.evaluate(Path("s", first["run"]))), weights_of(finished))


def test_repeating_a_sweep_runs_only_what_is_new_or_changed():
    write_xlsa("data", toy_arrays())
    zoo_core.sweep("eszsl", "data", "s", seeds=[0, 1])
    before = stamps("s")
    code = "import sys, zoo_core; zoo_core.sweep('eszsl', 'data', 's', seeds=[0, 1]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    zoo_core.sweep("eszsl", "data", "s", seeds=[0, 1, 2])
    assert len(stamps("s")) == 3
    assert before.items() <= stamps("s").items()
    write_xlsa("data", toy_arrays(seed=1))
    zoo_core.sweep("eszsl", "data", "s", seeds=[0, 1, 2])
    assert len(stamps("s")) == 6
    assert [row["seeds"] for row in rows_of("s")] == [3, 3]  # old and new data are not averaged


def test_a_failure_stops_nothing_else_and_shows_with_the_true_seed_count(toy, monkeypatch):
    execute = attempt.execute

    def flaky(job, *rest, **more):
        assert job.seed != 1, "bad luck"
        return execute(job, *rest, **more)

    command = [
        "sweep",
        "--method",
        "eszsl",
        "--method",
        "absent",
        "--skip-invalid",
        "--dataset",
        str(toy),
        "--seeds",
        "0-2",
        "--out",
        "s",
    ]
    with monkeypatch.context() as patch:
        patch.setattr(attempt, "execute", flaky)
        outcome = CliRunner().invoke(main, command)
    assert outcome.exit_code == 1
    for words in ("2 of 3", "bad luck", "0 of 3", "No method is called 'absent'"):
        assert words in outcome.stdout
    assert "2 of 3" in zoo("report", "s")
    assert "3 of 6 runs failed" in CliRunner().invoke(main, command).stderr


def test_every_variant_is_checked_before_any_runs(toy):
    message = refused(
        "ablate", "tik", "--dataset", toy, "--drop", "absent", "--swap", "classifier=softmax", "--out", "s"
    )
    assert all(each in message for each in ("without absent", "needs a generator", "--skip-invalid"))
    message = refused(
        "sweep",
        "--method",
        "sae",
        "--method",
        "dazle",
        "--dataset",
        toy,
        "--grid",
        "shots=1,99",
        "--out",
        "s",
    )
    assert all(each in message for each in ("needs maps", "--shots 99"))
    assert not Path("s").exists()


def test_an_ablation_pairs_seeds_and_weight_zero_is_removal(toy):
    settings = shrunk("tik")
    zoo_core.ablate(
        "tik", toy, "a", drop=["auxiliary"], swap={"auxiliary.weight": 0}, seeds=range(3), set=settings
    )
    full, dropped, zero = rows_of("a")
    entries = json.loads(Path("a/sweep.json").read_text())["entries"]
    scores = np.array(
        [json.loads(Path("a", each["run"], "result.json").read_text())["harmonic"] for each in entries]
    )
    interval = scipy.stats.ttest_rel(scores[3:6], scores[:3]).confidence_interval()
    assert (
        dropped["difference"] - dropped["difference_95"],
        dropped["difference"] + dropped["difference_95"],
    ) == pytest.approx(interval)
    assert (full["difference"], full["harmonic_sd"]) == (None, pytest.approx(scores[:3].std(ddof=1)))
    assert (zero["harmonic"], len(stamps("a"))) == (dropped["harmonic"], 6)


def test_an_ablation_drops_a_loss_that_all_its_runs_were_given(toy):
    given = {"use": {"more": "sum_hinge"}, "set": shrunk("sje") | {"more.weight": 2}}
    zoo_core.ablate("sje", toy, "a", drop=["more"], seeds=[0], **given)
    recipes = [path.read_text() for path in Path("a").glob("**/recipe.toml")]
    assert sorted("sum_hinge" in each for each in recipes) == [False, True]


@pytest.mark.parametrize(
    ("method", "stage", "names"),
    [
        ("cegzsl", "joint", ["instance", "class", "neither", "basic"]),
        ("tik", "main", ["instance", "masking", "reconstruction"]),
    ],
)
def test_the_papers_ablations_are_ready_made(toy, method, stage, names):
    small = {f"{stage}.batches.per_epoch": 1} | ({"classifier.least_steps": 1} if method == "cegzsl" else {})
    text = zoo(
        "ablate",
        method,
        "--dataset",
        toy,
        "--seeds",
        "0",
        "--epochs",
        1,
        "--select",
        "last",
        *flags(small),
        "--out",
        "a",
    )
    assert all(name in text for name in names)


def test_tuning_never_reads_test_rows_resumes_and_writes_a_recipe_that_runs(toy):
    arrays = toy_arrays()
    arrays["features"][:, arrays["test_unseen_loc"].ravel() - 1] = 0
    arguments = {"epochs": 3, "set": {"main.batches.per_epoch": 2}}
    whole = zoo_core.tune("sje", write_xlsa("blank", arrays), "whole", trials=9, **arguments)
    zoo_core.tune("sje", toy, "t", trials=4, **arguments)
    found = zoo_core.tune("sje", toy, "t", trials=9, **arguments)
    assert found | {"recipe": ""} == whole | {"recipe": ""}
    assert found["best"] >= found["start"]
    result = zoo_core.run(found["recipe"], toy)
    assert (result.preset, max(each.harmonic for each in result.validation)) == ("tuned", found["best"])
    assert "another recipe" in refused("tune", "sje", "--dataset", toy, "--out", "t")


def test_tuning_stops_when_its_time_is_up(toy):
    assert zoo_core.tune("sje", toy, "t", trials=1000, minutes=1e-6, epochs=1)["trials"] == 1


def test_runs_that_cannot_be_compared_get_tables_of_their_own(toy):
    other = write_xlsa("elsewhere/toy", toy_arrays() | {"att": toy_arrays(seed=1)["att"]})
    for data, select, seed in (
        (toy, "val", 0),
        (toy, "val", 0),
        (toy, "val", 1),
        (toy, "test", 0),
        (other, "val", 0),
    ):
        zoo_core.run("eszsl", data, select=select, seed=seed)
    rows = rows_of("runs")
    assert [row["seeds"] for row in rows] == [2, 1, 1]
    assert "oracle" in rows[1]["table"]
    assert "class vectors" in rows[2]["table"]
    assert "left out" in zoo("report", "runs")


def test_the_gap_to_the_paper_shows_on_the_published_data_alone(monkeypatch):
    folder = write_xlsa("data/APY", toy_arrays(classes=32, unseen=12))
    zoo_core.run("eszsl", "APY", data_dir="data", out="strange")
    for name in ("res101.mat", "att_splits.mat"):
        monkeypatch.setitem(
            catalogue().datasets["APY"].files, name, DataFile("xlsa17.zip", sha256(folder / name))
        )
    known = zoo_core.run("eszsl", "APY", data_dir="data", out="known")
    assert rows_of("strange", against="paper")[0]["gap"] is None
    assert rows_of("known", against="paper")[0]["gap"] == pytest.approx(known.harmonic - 4.6)
    assert "uncalibrated, from Xian" in " ".join(zoo("report", "known", "--against", "paper").split())


@pytest.fixture
def nasty():
    arrays = toy_arrays()
    arrays["allclasses_names"] = "$\\oops$ " + arrays["allclasses_names"]
    return quick_run(write_xlsa(NASTY, arrays), out="run").run


def test_names_stay_text_in_every_format(nasty):
    assert next(csv.DictReader(zoo("report", nasty, "--format", "csv").splitlines()))["table"].startswith(
        f"'{NASTY}"
    )
    assert r"\<b\>\&" in zoo("report", nasty, "--format", "md")
    page = zoo("report", nasty, "--format", "html")
    assert escape(NASTY).encode("ascii", "xmlcharrefreplace").decode() in page
    assert re.findall(r'src="(\w+):', page) == ["data"] * 7
    zoo("report", nasty, "--plots", "plots")
    assert len(list(Path("plots").glob("*.png"))) == 7


@needs_latex
@pytest.mark.parametrize("more", [[], ["--wide", "--per-class"]], ids=str)
def test_latex_compiles(nasty, more):
    Path("report.tex").write_text(zoo("report", nasty, *more, "--format", "latex"), encoding="utf-8")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "report.tex"], capture_output=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stdout.decode()[-600:]


def test_runs_of_another_precision_are_not_averaged_and_a_sweeps_run_is_not_extended(toy):
    zoo_core.sweep("sje", toy, "s", seeds=[0, 1], epochs=1, precision="float32")
    (entry,) = zoo_core.sweep("sje", toy, "s", epochs=1, precision="bfloat16")
    assert sorted((row["seeds"], row["method"].split()[-1]) for row in rows_of("s")) == [
        (1, "bfloat16]"),
        (2, "float32]"),
    ]
    assert "part of a sweep" in refused("resume", Path("s", entry["run"]), "--epochs", 2)


def test_a_runs_identity_leaves_out_what_cannot_change_its_numbers():
    sources = Identities(REGISTRY).sources(resolve(RecipeConfig("eszsl"), None, REGISTRY).recipe)
    assert {
        "zoo_baselines.closed_form",
        "zoo_core.interfaces.fitting",
        "zoo_core.data.splits",
        "zoo_core.training.passes",
    } <= set(sources)
    assert not [name for name in sources if re.search("cli|reporting|importer|studies|zla|zoo_tik", name)]
    assert "zoo_cegzsl.kernels" in Identities(REGISTRY).sources(
        resolve(RecipeConfig("cegzsl"), None, REGISTRY).recipe
    )


@pytest.mark.parametrize("named", [False, True])
def test_a_link_that_points_elsewhere_starts_the_runs_anew(named):
    for seed in (0, 1):
        write_xlsa(f"version{seed}/APY", toy_arrays(classes=32, unseen=12, seed=seed))
    runs = []
    for seed in (0, 1):
        Path("latest").unlink(missing_ok=True)
        Path("latest").symlink_to(f"version{seed}")
        runs += zoo_core.sweep("eszsl", "APY" if named else "latest/APY", "s", data_dir="latest")
    assert len({each["run"] for each in runs}) == len(stamps("s")) == 2
    (current,) = (row for row in rows_of("s") if "(current)" in row["method"])
    assert current["harmonic"] == json.loads(Path("s", runs[1]["run"], "result.json").read_text())["harmonic"]


def test_a_second_sweep_keeps_the_first_ones_failures_and_ablations(toy):
    zoo_core.ablate(
        "eszsl",
        toy,
        "s",
        swap={"class_scaler": "unit", "embedder": "absent"},
        seeds=[0, 1],
        skip_invalid=True,
    )
    before = rows_of("s")
    assert (sum(row["failed"] for row in before), sum(row["difference"] is not None for row in before)) == (
        2,
        1,
    )
    zoo_core.ablate("sae", toy, "s", swap={"class_scaler": "unit"}, seeds=[0, 1])
    assert [each["method"] for each in zoo_core.sweep("conse", toy, "s")] == ["conse"]
    assert all(row in rows_of("s") for row in before)


def test_a_search_stays_in_its_folder_and_its_first_trial_has_parameters(toy):
    found = zoo_core.tune("sje", toy, "a?b#c%20", trials=2, epochs=1)
    assert sorted(path.name for path in Path().iterdir()) == ["a?b#c%20"]
    with closing(sqlite3.connect("a?b#c%20/study.db")) as study:
        counts = study.execute("select count(*) from trial_params group by trial_id").fetchall()
    assert counts == [(len(found["settings"]),)] * 2


def test_tuning_on_several_data_sets_scores_their_mean(toy):
    sets = [toy, write_xlsa("other", toy_arrays(seed=1))]
    first, second, both = (
        zoo_core.tune("sae", each, f"study{place}", trials=1)["start"]
        for place, each in enumerate([*sets, sets])
    )
    assert both == pytest.approx((first + second) / 2) != first
