"""One run's plots, from what its folder holds."""

import io
import json
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from zoo_core.interfaces.errors import ZooError, extra
from zoo_core.reporting.text import printable

SEEN, UNSEEN, FAINT = "#3b6fb6", "#e07b39", "#8a93a3"
STYLE = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "font.size": 9,
    "legend.frameon": False,
}
Outputs = dict[str, np.ndarray]


def draw(result: dict[str, Any]) -> dict[str, bytes]:
    """PNG files by name: those of the four plots that apply to the run."""
    matplotlib, folder = extra("matplotlib", "plots"), Path(result["run"])
    from matplotlib.figure import Figure

    try:
        outputs = load_file(folder / "test" / "outputs.safetensors")
        card = json.loads((folder / "model.json").read_bytes())
        log = [json.loads(line) for line in (folder / "log.jsonl").read_bytes().splitlines()]
    except (OSError, ValueError, SafetensorError) as error:
        raise ZooError(f"{folder} is incomplete or damaged, and has no plots ({error}).") from error
    names = [name if len(name) <= 26 else f"{name[:25]}…" for name in map(printable, card["class_names"])]
    epochs = [line for line in log if "losses" in line and line["pass"] in ("final", "oracle")]
    plots = {
        "curve": (result["harmonic"] is not None, lambda figure: _curve(figure, outputs, result)),
        "losses": (bool(epochs), lambda figure: _losses(figure, epochs)),
        "classes": (
            bool(len(outputs["label"])),
            lambda figure: _classes(figure, outputs, names, card["sizes"]["seen"]),
        ),
        "embeddings": ("flat_real" in outputs, lambda figure: _embeddings(figure, outputs, names)),
    }
    pictures = {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, (applies, plot) in plots.items():
            if applies:
                figure, out = Figure((6.4, 4.4), dpi=130, layout="constrained"), io.BytesIO()
                plot(figure)
                figure.savefig(out, format="png")
                pictures[name] = out.getvalue()
    return pictures


def _curve(figure: Any, outputs: Outputs, result: dict[str, Any]) -> None:
    axes = figure.subplots()
    axes.fill_between(outputs["curve_unseen"], outputs["curve_seen"], color=SEEN, alpha=0.08)
    axes.plot(
        outputs["curve_unseen"],
        outputs["curve_seen"],
        color=SEEN,
        label=f"every calibration: AUSUC {result['ausuc']:.1f}",
    )
    plain = result["uncalibrated"]
    axes.plot(
        plain["unseen"], plain["seen"], "o", color=FAINT, label=f"uncalibrated: H {plain['harmonic']:.1f}"
    )
    if result["selection"] == "val":
        axes.plot(
            result["unseen"],
            result["seen"],
            "o",
            color=UNSEEN,
            label=f"chosen on validation classes: H {result['harmonic']:.1f}",
        )
    title = f"{result['method']} on {result['data']['name']}, seed {result['seed']}{' (oracle)' if result['oracle'] else ''}"
    axes.set(
        xlim=0,
        ylim=0,
        xlabel="U: accuracy on unseen classes (%)",
        ylabel="S: accuracy on seen classes (%)",
        title=printable(title),
    )
    axes.legend(loc="lower left")


def _losses(figure: Any, epochs: list[dict[str, Any]]) -> None:
    terms = list(dict.fromkeys(term for line in epochs for term in line["losses"]))
    columns = min(len(terms), 3)
    figure.suptitle("Raw loss terms in the final pass", x=0.01, ha="left")
    figure.supxlabel("epoch, counted through all stages", size=9)
    for place, term in enumerate(terms):
        axes = figure.add_subplot(-(-len(terms) // columns), columns, place + 1)
        points = [
            (number, line["losses"][term]) for number, line in enumerate(epochs, 1) if term in line["losses"]
        ]
        axes.plot(
            [number for number, _ in points],
            [each["raw"] for _, each in points],
            ".-",
            color=SEEN,
            markersize=3,
        )
        axes.set_title(f"{term} (x {points[-1][1]['weight']:.3g})", size=8)
        axes.locator_params("x", integer=True, nbins=4, min_n_ticks=1)


def _classes(figure: Any, outputs: Outputs, names: list[str], seen: int) -> None:
    labels, guesses = outputs["label"], outputs["prediction"]
    classes, place, counts = np.unique(labels, return_inverse=True, return_counts=True)
    accuracy = 100 * np.bincount(place, guesses == labels) / counts
    upper, lower = figure.subfigures(2, 1, height_ratios=(2, 3))
    axes, start = upper.subplots(), 0
    for which, colour, word in ((classes < seen, SEEN, "seen"), (classes >= seen, UNSEEN, "unseen")):
        if which.any():
            axes.stairs(
                np.sort(accuracy[which])[::-1],
                start + np.arange(which.sum() + 1),
                fill=True,
                color=colour,
                label=word,
            )
            start += which.sum()
    axes.set(
        ylim=(0, 100), xlim=(0, start), xticks=[], ylabel="%", title="Accuracy of each class, best first"
    )
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=2)
    common = Counter(
        zip(labels[labels != guesses].tolist(), guesses[labels != guesses].tolist(), strict=True)
    ).most_common(8)
    axes = lower.subplots()
    axes.barh(
        range(len(common)),
        [count for _, count in common],
        color=[SEEN if true < seen else UNSEEN for (true, _), _ in common],
    )
    axes.set_yticks(
        range(len(common)), [f"{names[true]} → {names[guess]}" for (true, guess), _ in common], size=8
    )
    axes.invert_yaxis()
    axes.locator_params("x", integer=True)
    axes.set(xlabel="test rows", title="Commonest confusions: true → predicted")


def _embeddings(figure: Any, outputs: Outputs, names: list[str]) -> None:
    axes, handles = figure.subplots(), []
    classes = np.unique(outputs["flat_label"])
    for place, each in enumerate(classes):
        own = outputs["flat_label"] == each
        handles.append(
            axes.scatter(*outputs["flat_real"][own].T, s=14, color=f"C{place}", alpha=0.8, linewidths=0)
        )
        axes.scatter(*outputs["flat_synthetic"][own].T, s=14, color=f"C{place}", marker="x", linewidths=0.7)
    axes.set(
        xticks=[],
        yticks=[],
        xlabel="first principal component",
        ylabel="second",
        title="Unseen classes' embeddings: real (dots), synthetic (crosses)",
    )
    axes.legend(
        handles, [f" {names[each]}" for each in classes], loc="upper left", bbox_to_anchor=(1, 1), fontsize=8
    )
