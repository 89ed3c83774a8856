"""H against the number of shots, across the tables of a report."""

import textwrap
from typing import Any

from zoo_core.reporting.summary import Block, inputs_of
from zoo_core.reporting.text import printable

Curves = dict[str, dict[int, tuple[float, float]]]  # by label and shots: the mean H and its deviation


def curves_of(blocks: list[Block]) -> Curves:
    """One for each recipe that was run on the same data with several numbers of shots."""
    found: dict[tuple[object, ...], tuple[str, dict[int, tuple[float, float]]]] = {}
    for row in (row for block in blocks for row in block.rows.values()):
        if (mean := row.mean("harmonic")) is not None:
            result, data = row.first, row.first["data"]
            setting = result.get("setting", {})
            key = (row.label, result["selection"], setting.get("unlabelled"), *data["fingerprints"].values())
            label = f"{row.label} on {data['name']} ({inputs_of(data)})" + (", with a pool" if key[2] else "")
            found.setdefault(key, (label, {}))[1][setting.get("shots", 0)] = (
                mean,
                row.spread("harmonic") or 0.0,
            )
    return {label: dict(sorted(points.items())) for label, points in found.values() if len(points) > 1}


def lines_of(curves: Curves) -> list[str]:
    return [
        f"H by shots, {label}: " + ", ".join(f"{shots}: {mean:.1f}" for shots, (mean, _) in points.items())
        for label, points in curves.items()
    ]


def plot(figure: Any, curves: Curves) -> None:
    labels = [textwrap.fill(f" {printable(label)}", 48) for label in curves]
    figure.set_figheight(2.3 + 0.15 * sum(label.count("\n") + 1 for label in labels))
    axes = figure.subplots()
    for label, points in zip(labels, curves.values(), strict=True):
        means, spreads = zip(*points.values(), strict=True)
        axes.errorbar(
            list(points), means, spreads, marker="o", markersize=3, capsize=2, linewidth=1, label=label
        )
    ticks = sorted({shots for points in curves.values() for shots in points})
    axes.set(
        xticks=ticks,
        xlabel="shots of each unseen class",
        ylabel="H (%)",
        title="Mean and deviation over seeds",
    )
    figure.legend(loc="outside lower left")
