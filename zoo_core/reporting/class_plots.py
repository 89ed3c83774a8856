"""The figures that name classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from zoo_core.reporting.figures import FAINT, SEEN, SMALL, UNSEEN, short
from zoo_core.reporting.outcomes import Outcomes

LINE = 0.115  # inches for a name
MOST_BARS, MOST_NAMED, MOST_CELLS = 64, 16, 400


def _kinds(labels: np.ndarray, seen: int) -> Iterator[tuple[np.ndarray, str, str]]:
    """For the unseen and the seen classes, if any are among the labels: which those are, their colour and their word."""
    for own, colour, word in ((labels >= seen, UNSEEN, "unseen"), (labels < seen, SEEN, "seen")):
        if own.any():
            yield own, colour, word


def accuracies(figure: Any, outcomes: Outcomes) -> None:
    """Of more classes than fit a column, each side's worst. Every bar has a dot and a figure, so that 0 is no gap."""
    labels = np.array(list(outcomes.tested.values()))
    labels = labels[np.argsort(outcomes.accuracy[labels], kind="stable")]
    unseen, seen = labels[labels >= outcomes.seen], labels[labels < outcomes.seen]
    unseen = unseen[: max(MOST_BARS // 2, MOST_BARS - len(seen))]
    shown = np.concatenate([unseen, seen[: MOST_BARS - len(unseen)]])
    figure.set_figheight(0.9 + LINE * len(shown))
    axes, places, values = figure.subplots(), np.arange(len(shown)), outcomes.accuracy[shown]
    for own, colour, word in _kinds(shown, outcomes.seen):
        axes.bar_label(
            axes.barh(places[own], values[own], 0.35, color=colour, label=word),
            fmt="%.0f",
            padding=4,
            size=SMALL,
        )
        axes.plot(values[own], places[own], "o", color=colour, markersize=3.5, clip_on=False, zorder=3)
    axes.set_yticks(places, [short(outcomes.names[each]) for each in shown])
    axes.tick_params(axis="y", length=0, pad=5)
    axes.set(xlim=(0, 118), ylim=(len(shown) - 0.4, -0.6), xticks=[0, 50, 100], xlabel="accuracy (%)")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderpad=0, handlelength=1)
    title = (
        "Each class"
        if len(shown) == len(labels)
        else f"The worst of each kind: {len(shown)} of {len(labels):,} classes"
    )
    figure.suptitle(title, x=0.02, ha="left")


def confusion(figure: Any, outcomes: Outcomes) -> None:
    """Each true class's test rows, shared out by the predicted class. Past 400 classes, neighbours share a cell."""
    from matplotlib.colors import PowerNorm

    classes, seen = len(outcomes.names), outcomes.seen
    cells = min(classes, MOST_CELLS)
    counts = np.zeros((cells, cells))
    np.add.at(
        counts,
        tuple(outcomes.arrays[key].astype(np.int64) * cells // classes for key in ("label", "prediction")),
        1,
    )
    figure.set_figheight(3.5)
    axes, shares = figure.subplots(), 100 * counts / counts.sum(1, keepdims=True).clip(min=1)
    image = axes.imshow(
        shares,
        cmap="Blues",
        norm=PowerNorm(0.5, 0, 100),
        interpolation="none",
        extent=(0, classes, classes, 0),
    )
    if 0 < seen < classes:
        axes.axhline(seen, color=UNSEEN, linewidth=0.6)
        axes.axvline(seen, color=UNSEEN, linewidth=0.6)
    if classes <= MOST_NAMED:
        ticks, names, turns = np.arange(classes) + 0.5, [short(name, 16) for name in outcomes.names], (90, 0)
    else:
        sides = {"seen": (0, seen), "unseen": (seen, classes)}
        named = {
            f"{end - start:,} {word}": (start + end) / 2
            for word, (start, end) in sides.items()
            if end > start
        }
        ticks, names, turns = np.array(list(named.values())), list(named), (0, 90)
    axes.set_xticks(ticks, names, rotation=turns[0])
    axes.set_yticks(ticks, names, rotation=turns[1], va="center")
    axes.tick_params(length=0)
    axes.spines[:].set(visible=True, color=FAINT)
    axes.set(xlabel="predicted class", ylabel="true class")
    figure.colorbar(
        image, location="top", shrink=0.8, ticks=[0, 5, 25, 50, 100], label="share of a class's rows (%)"
    )


def mistakes(figure: Any, outcomes: Outcomes) -> None:
    pairs, counts = (each[:8] for each in outcomes.mistakes())
    figure.set_figheight(1 + 2.4 * LINE * len(pairs))
    axes = figure.subplots()
    for own, colour, word in _kinds(pairs[:, 0], outcomes.seen):
        axes.barh(np.flatnonzero(own), counts[own], color=colour, label=f"true class {word}")
    figure.legend(loc="outside lower right", ncols=2, borderpad=0, handlelength=1)
    axes.set_yticks(
        range(len(pairs)),
        [f"{short(outcomes.names[true])}\n→ {short(outcomes.names[guess])}" for true, guess in pairs],
    )
    axes.invert_yaxis()
    axes.locator_params("x", integer=True, nbins=5)
    axes.set(xlabel="test rows")
    figure.suptitle("Commonest mistakes: true → predicted", x=0.02, ha="left")
