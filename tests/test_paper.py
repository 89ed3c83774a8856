"""What goes into a paper: wide tables, comparisons, classes, figures, differences and citations."""

import csv
import json
import pickle
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from PIL import Image
from safetensors.numpy import load_file, save_file
from sklearn.metrics import recall_score

import zoo_core
from helpers import REGISTRY, needs_latex, quick_run, refused, toy_arrays, toy_for, write_xlsa, zoo
from zoo_core.reporting.compare import paired
from zoo_core.reporting.figures import SMALL, WIDTH, rendered
from zoo_core.reporting.plots import plots_of


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    home = tmp_path_factory.mktemp("study")
    sets = [  # with fewer seen classes, each run would have nine validation passes
        write_xlsa(home / name, toy_arrays(classes=38, unseen=5, seed=seed))
        for seed, name in enumerate(["one", "two"])
    ]
    zoo_core.sweep(["sae", "conse", "dap"], sets, home / "runs", seeds=range(3))
    return home / "runs"


def records(*folders, **more):
    return json.loads(zoo_core.report(folders, "json", **more))


def test_the_wide_table_has_the_plain_tables_figures_and_marks_the_best_in_every_format(study):
    plain = {(each["method"], each["table"].split(",")[0]): each for each in records(study)}
    wide = records(study, wide=True)
    assert (len(wide), len(plain)) == (3, 6)
    for row in wide:
        for data in ("one (att)", "two (att)"):
            own = plain[row["method"], data]
            assert [row[f"{data} {key}"] for key in "USH"] == [
                own[key] for key in ("unseen", "seen", "harmonic")
            ]
    best = max(wide, key=lambda row: row["two (att) H"])
    assert "two (att) H" in best["best"]
    cell = f"{best['two (att) H']:.1f} ± {best['two (att) H sd']:.1f}"
    marked = {
        "table": f"{cell}*",
        "md": f"**{cell}**",
        "html": f"<b>{cell}</b>".replace("±", "&#177;"),
        "latex": rf"\textbf{{{cell}}}".replace("±", r"$\pm$"),
    }
    for format, words in marked.items():
        assert words in zoo("report", study, "--wide", "--format", format)
    assert len(list(csv.DictReader(zoo("report", study, "--wide", "--format", "csv").splitlines()))) == 3


def test_published_rows_stand_apart_and_other_settings_get_their_own_table(study):
    shutil.copytree(study, "runs")
    for path in Path("runs").glob("dap-one*/result.json"):
        known = {
            "published": {"unseen": 99.9, "seen": 99.9, "harmonic": 99.9},
            "published_note": "An oracle.",
        }
        path.write_text(json.dumps(json.loads(path.read_text()) | known))
    zoo_core.run("sae", study.with_name("one"), shots=1, out="runs/shot")
    lines = zoo("report", "runs", "--wide", "--format", "md").splitlines()
    at = next(place for place, line in enumerate(lines) if "Published, not measured" in line)
    assert lines[at + 1].startswith("| dap | - | 99.9 | 99.9 | 99.9 | - |")
    assert [each["kind"] for each in records("runs", wide=True)] == ["measured"] * 3 + [
        "published",
        "measured",
    ]
    assert "1 shot" in records("runs", wide=True)[-1]["table"]


def test_plain_zero_shot_is_a_row_of_the_wide_table_and_can_be_the_best(study):
    result = zoo_core.run("dap", toy_for("zeroshot", classes=38, unseen=5), select="last", out="run")
    plain, trained = records("run", wide=True)
    (column,) = (key for key in plain if key.endswith(" H"))
    assert (plain["method"], plain[column]) == ("plain zero-shot", result.zero_shot.harmonic)
    assert column in plain["best"] and column not in trained["best"]
    assert "probably met the unseen classes" in zoo("report", "run", "--wide", "--format", "md")
    assert "plain zero-shot" not in zoo("report", study, "--wide").lower()


@pytest.mark.parametrize("flag", ["--wide", "--per-class"])
def test_a_page_has_its_figures_whichever_tables_it_holds(study, flag, monkeypatch):
    monkeypatch.setattr("zoo_core.reporting.report.rendered", lambda *_: {"png": b""})
    pages = (zoo("report", study, "--format", "html", *more) for more in ([], [flag]))
    plain, other = (sorted(re.findall("<summary>(.+?)</summary><img", page)) for page in pages)
    assert len(set(plain)) == 6 and other == plain


@needs_latex
def test_a_latex_table_of_many_data_sets_stays_on_the_page(study):
    for number in range(5):
        path = Path(shutil.copytree(next(study.glob("sae-one*")), f"runs/{number}"), "result.json")
        result = json.loads(path.read_text())
        result["data"] |= {"name": f"set {number}", "fingerprints": {"features": str(number)}}
        path.write_text(json.dumps(result))
    Path("wide.tex").write_text(zoo("report", "runs", "--wide", "--compare", "sae", "--format", "latex"))
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "wide.tex"], stdin=subprocess.DEVNULL)
    assert b"Overfull" not in log


def test_a_report_refuses_flags_that_it_could_not_all_obey(study):
    assert "one method" in refused("report", study, "--compare", "sae", "--compare", "dap")
    assert "two formats" in refused("report", study, "--json", "--format", "latex")
    Path("taken").touch()
    assert refused("report", study, "--plots", "taken").startswith("Error: taken: ")


def test_with_classes_that_are_all_alike_the_interval_is_the_paired_t_tests():
    scores = np.random.default_rng(0).uniform(40, 60, (2, 5, 1)).repeat(4, 2)
    test = scipy.stats.ttest_rel(*scores[..., 0])
    assert paired(scores, scores, 4)[1:] == pytest.approx(
        [*test.confidence_interval(1 - 0.05 / 4), min(1, 4 * test.pvalue)]
    )


@pytest.mark.parametrize(
    ("by_seed", "by_class", "least", "most"), [(0, 6, 0.92, 0.985), (2, 0, 0.92, 0.985), (1, 4, 0.92, 1)]
)
def test_the_interval_covers_the_truth_when_seeds_and_classes_are_drawn_anew(by_seed, by_class, least, most):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(300):
        shift = by_seed * rng.normal(size=(2, 3, 1))
        unseen, seen = (
            level + shift + by_class * rng.normal(size=(2, 1, count)) for level, count in ((50, 10), (70, 40))
        )
        _, low, high, _ = paired(unseen, seen, 1)
        covered += low < 0 < high
    assert least < covered / 300 < most


def test_compare_pairs_each_row_with_the_method_and_counts_all_comparisons(study):
    rows, alone = records(study, compare="SAE"), records(*study.glob("[sd]a*-one-*"), compare="sae")
    means = {(each["table"], each["method"].split()[0]): each["harmonic"] for each in rows}
    for row in rows:
        expected = (
            None
            if row["method"].startswith("sae")
            else pytest.approx(row["harmonic"] - means[row["table"], "sae"])
        )
        assert row["compare_mean"] == expected
    one, four = (
        next(each for each in found if each["method"].startswith("dap") and "one" in each["table"])
        for found in (alone, rows)
    )
    assert four["compare_low"] < one["compare_low"] < one["compare_high"] < four["compare_high"]
    assert "corrected for 4 comparisons" in " ".join(
        zoo("report", study, "--compare", "sae", "--wide").split()
    )
    assert "Did you mean 'sae'" in refused("report", study, "--compare", "sea")


def test_a_method_on_maps_is_compared_with_one_on_their_pooled_features():
    data = toy_for("dazle")
    dazle, sae = (quick_run(data, method) for method in ("dazle", "sae"))
    assert records("runs", compare="sae")[0]["compare_mean"] == pytest.approx(dazle.harmonic - sae.harmonic)
    assert "test classes alone" in " ".join(zoo("report", "runs", "--compare", "sae").split())


def test_all_inputs_of_one_data_set_are_compared_with_one_row():
    data = toy_for("dazle")
    plain, *others = (
        quick_run(data, *each[:1], features=each[1])
        for each in (("sae", None), ("dazle", None), ("sae", "dazle"))
    )
    found = [row["compare_mean"] for row in records("runs", compare="sae") if row["compare_against"]]
    assert sorted(found) == pytest.approx(sorted(each.harmonic - plain.harmonic for each in others))


@pytest.mark.parametrize("shots", [0, 2])
def test_each_class_is_reported_by_name_with_its_recall(toy, shots):
    result = zoo_core.run("conse", toy, shots=shots, out="run")
    outputs, names = load_file("run/test/outputs.safetensors"), zoo_core.load("run").classes
    recalls = dict(
        zip(names, 100 * recall_score(outputs["label"], outputs["prediction"], average=None), strict=True)
    )
    rows = records("run", per_class=True)
    assert {row["class"]: row["accuracy"] for row in rows} == pytest.approx(recalls)
    assert np.mean([row["accuracy"] for row in rows if row["kind"] == "unseen"]) == pytest.approx(
        result.unseen
    )
    assert [
        row["class"]
        for row in csv.DictReader(zoo("report", "run", "--per-class", "--format", "csv").splitlines())
    ] == [row["class"] for row in rows]
    assert all(name in zoo("report", "run", "--per-class") for name in names)


def test_figures_are_one_column_wide_with_legible_text_that_stays_inside(finished):
    for name, plot in plots_of(finished.model_dump()).items():
        figures = []
        rendered(lambda figure, plot=plot, figures=figures: (plot(figure), figures.append(figure)), ["svg"])
        texts = [
            each
            for each in figures[0].findobj(lambda each: hasattr(each, "get_fontsize"))
            if getattr(each, "get_text", str)()
        ]
        assert min(each.get_fontsize() for each in texts) >= SMALL, name
        box = figures[0].get_tightbbox()
        assert box.x0 > -0.02 and box.x1 < WIDTH + 0.02, name


def test_figures_come_as_pdf_and_svg_and_a_class_at_zero_is_named_and_marked(toy):
    for shots in (0, 1):
        zoo_core.run("sae", toy, select="last", shots=shots, out=f"runs/{shots}")
    outputs = load_file("runs/0/test/outputs.safetensors")
    outputs["prediction"][outputs["label"] == 11] = 0
    save_file(outputs, "runs/0/test/outputs.safetensors")
    zoo("report", "runs", "--plots", "plots", *(f"--plot-format={kind}" for kind in ("pdf", "svg", "png")))
    assert Path("plots/shots.pdf").read_bytes().startswith(b"%PDF")
    assert Image.open("plots/0-confusion.png").width == round(300 * WIDTH)
    words = re.findall(r">([^<]+)</text>", Path("plots/0-classes.svg").read_text())
    assert "kind 11" in words and words.count("0") >= 2
    assert "true class unseen" in Path("plots/0-mistakes.svg").read_text()


def test_flowers_sentence_vectors_are_not_called_attributes():
    data = write_xlsa("flowers", toy_arrays(classes=102, unseen=20, per_class=5, attributes=1024))
    assert "flowers (sentences)" in zoo("run", "conse", "--dataset", data, "--select", "last", "--out", "run")
    assert "flowers (sentences)" in zoo("report", "run")


def test_results_and_reports_are_tables_in_a_notebook_and_data_frames(study, finished):
    assert finished.to_frame().loc[0, "harmonic"] == finished.harmonic
    assert f">{finished.harmonic:4.1f}</td>" in finished._repr_html_()
    report = zoo_core.report(study, wide=True)
    assert isinstance(report, str) and pickle.loads(pickle.dumps(report)) == report
    assert report._repr_html_().count("<table>") == 1
    assert report.to_frame().to_dict("records") == records(study, wide=True)
    assert {"run", "report", "Classifier"} <= set(dir(zoo_core))
    assert all(getattr(zoo_core, name).__doc__ for name in dir(zoo_core))


def test_diff_names_what_differs_and_nothing_else(toy):
    first = zoo_core.run("sae", toy)
    second = zoo_core.run(
        "sae",
        write_xlsa("toy", toy_arrays() | {"att": toy_arrays(seed=1)["att"]}),
        seed=2,
        set={"feature_scaler.power": 1},
    )
    found = zoo_core.diff(first.run, second.run)
    assert found["recipe"] == {"feature_scaler.power": [0.5, 1]}
    assert (list(found["data"]), found["run"]["seed"]) == (["hash of class_vectors"], [0, 2])
    assert found["scores"]["H"] == [first.harmonic, second.harmonic]
    assert "The recipes are the same" in zoo("diff", first.run, "sae")
    assert zoo_core.diff("fvaegan", "tfvaegan")["recipe"]["feedback"] == [None, "feedback"]
    assert "generator.hidden" in zoo("diff", "cegzsl", "cegzsl@paper:SUN")
    assert "no run's folder" in refused("diff", "nowhere", "sae")


@pytest.mark.parametrize("method", REGISTRY.recipes)
def test_info_fits_a_screen_and_a_published_method_has_bibtex(method, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert len(zoo("info", method).splitlines()) <= 24
    about = zoo_core.info(method)
    assert about["idea"]
    if method == "blend":
        assert "no BibTeX entry" in refused("info", method, "--bibtex")
        return
    entry = zoo("info", method, "--bibtex")
    surname, title, year = re.match(
        r"@\w+\{\w+,\s+author = \{(.+?),.+title = \{\{(.+)\}\},.+year = \{(\d+)\},\s+\}", entry, re.S
    ).groups()
    assert about["source"].startswith(surname) and title in about["source"] and year in about["source"]
