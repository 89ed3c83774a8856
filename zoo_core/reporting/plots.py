"""One run's figures, from what its folder holds."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.interfaces.errors import ZooError
from zoo_core.reporting import class_plots
from zoo_core.reporting.figures import FAINT, SEEN, SMALL, UNSEEN, Plot, short
from zoo_core.reporting.outcomes import Outcomes

BINS = 15  # as the calibration error has


def plots_of(result: dict[str, Any]) -> dict[str, Plot]:
    """By name, those that apply to the run."""
    outcomes, path = Outcomes.of(result), Path(result["run"], "log.jsonl")
    try:
        log = [json.loads(line) for line in path.read_bytes().splitlines()]
    except (OSError, ValueError) as error:
        raise ZooError(f"{path} is missing or damaged, so the run has no plots ({error}).") from error
    epochs, arrays = (
        [line for line in log if "losses" in line and line["pass"] in ("final", "oracle")],
        outcomes.arrays,
    )
    plots = {
        "curve": (result["harmonic"] is not None, partial(_curve, arrays=arrays, result=result)),
        "losses": (bool(epochs), partial(_losses, epochs=epochs)),
        "classes": (bool(outcomes.tested), partial(class_plots.accuracies, outcomes=outcomes)),
        "confusion": (bool(outcomes.tested), partial(class_plots.confusion, outcomes=outcomes)),
        "mistakes": (bool(len(outcomes.mistakes()[1])), partial(class_plots.mistakes, outcomes=outcomes)),
        "reliability": ("confidence" in arrays, partial(_reliability, arrays=arrays, result=result)),
        "embeddings": ("flat_real" in arrays, partial(_embeddings, outcomes=outcomes)),
    }
    return {name: plot for name, (applies, plot) in plots.items() if applies}


def _curve(figure: Any, arrays: dict[str, np.ndarray], result: dict[str, Any]) -> None:
    axes, curve, plain = (
        figure.subplots(),
        (arrays["curve_unseen"], arrays["curve_seen"]),
        result["uncalibrated"],
    )
    axes.fill_between(*curve, color=SEEN, alpha=0.08)
    axes.plot(*curve, color=SEEN, label=f"every calibration: AUSUC {result['ausuc']:.1f}")
    points = [
        (plain, FAINT, "uncalibrated"),
        *[(result, UNSEEN, "chosen by validation")] * (result["selection"] == "val"),
    ]
    for scores, colour, label in points:
        axes.plot(
            scores["unseen"],
            scores["seen"],
            "o",
            color=colour,
            markersize=4,
            label=f"{label}: H {scores['harmonic']:.1f}",
        )
    title = f"{short(result['method'], 14)} on {short(result['data']['name'], 16)}, seed {result['seed']}"
    axes.set(
        xlim=0,
        ylim=0,
        xlabel="U: unseen classes (%)",
        ylabel="S: seen classes (%)",
        title=title + " (oracle)" * result["oracle"],
    )
    axes.legend(loc="lower left")


def _losses(figure: Any, epochs: list[dict[str, Any]]) -> None:
    terms = list(dict.fromkeys(term for line in epochs for term in line["losses"]))
    columns = min(len(terms), 2)
    rows = -(-len(terms) // columns)
    figure.set_figheight(max(2, 0.5 + 0.85 * rows))
    figure.suptitle("Raw loss terms in the final pass", x=0.02, ha="left")
    figure.supxlabel("epoch, counted through all stages")
    for place, term in enumerate(terms):
        axes = figure.add_subplot(rows, columns, place + 1)
        points = {
            number: line["losses"][term] for number, line in enumerate(epochs, 1) if term in line["losses"]
        }
        axes.plot(
            list(points),
            [each["raw"] for each in points.values()],
            ".-",
            color=SEEN,
            markersize=2,
            linewidth=1,
        )
        axes.set_title(short(term, 20), size=SMALL)
        axes.locator_params("x", integer=True, nbins=4, min_n_ticks=1)
        axes.locator_params("y", nbins=3)
        axes.ticklabel_format(axis="y", useOffset=False, style="plain")


def _reliability(figure: Any, arrays: dict[str, np.ndarray], result: dict[str, Any]) -> None:
    confidence, hits = arrays["confidence"], arrays["label"] == arrays["prediction"]
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    counts = np.bincount(bins, minlength=BINS)
    stated, right = (
        np.bincount(bins, each, BINS)[counts > 0] / counts[counts > 0] for each in (confidence, hits)
    )
    figure.set_figheight(3)
    upper, lower = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    upper.plot([0, 1], [0, 1], "--", color=FAINT, linewidth=1, label="perfect")
    upper.plot(stated, right, "o-", color=SEEN, markersize=3, clip_on=False, label="test rows")
    upper.set(
        xlim=(0, 1),
        ylim=(0, 1),
        ylabel="accuracy",
        title=f"Expected calibration error {result['calibration_error']:.3f}",
    )
    upper.legend(loc="upper left")
    lower.stairs(counts, np.linspace(0, 1, BINS + 1), fill=True, color=FAINT)
    lower.set(xlabel="probability of the top class", ylabel="rows")


def _embeddings(figure: Any, outcomes: Outcomes) -> None:
    """A run that stored two principal components alone is shown on those."""
    labels, points = (
        outcomes.arrays["flat_label"],
        np.concatenate([outcomes.arrays[f"flat_{each}"] for each in ("real", "synthetic")]),
    )
    way = "Principal components"
    if points.shape[1] > 2 and len(points) > 4 and np.ptp(points, axis=0).any():
        from sklearn.manifold import TSNE

        way, points = (
            "t-SNE",
            TSNE(perplexity=min(30, len(points) / 4), max_iter=500, random_state=0).fit_transform(points),
        )
    (real, made), classes, handles = np.split(points, 2), np.unique(labels), []
    figure.set_figheight(2.7 + 0.14 * -(-len(classes) // 2))
    axes = figure.subplots()
    for place, each in enumerate(classes):
        handles.append(axes.scatter(*real[labels == each].T, s=7, color=f"C{place}", alpha=0.8, linewidths=0))
        axes.scatter(*made[labels == each].T, s=7, color=f"C{place}", marker="x", linewidths=0.5)
    axes.set(
        xticks=[], yticks=[], title=f"{way} of unseen classes:\nreal rows (dots) and synthetic ones (crosses)"
    )
    names = [
        f" {short(outcomes.names[each], 20)}" for each in classes
    ]  # a label that starts with _ would be hidden
    figure.legend(
        handles,
        names,
        loc="outside lower center",
        ncols=2,
        handletextpad=0,
        columnspacing=0.5,
        markerscale=1.8,
    )
