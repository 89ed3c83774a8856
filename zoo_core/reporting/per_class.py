"""`zoo report --per-class`: each class's accuracy, by name."""

from collections import Counter
from statistics import fmean, stdev

from zoo_core.reporting.outcomes import Outcomes
from zoo_core.reporting.sheet import Sheet, plus_minus
from zoo_core.reporting.summary import Block, Record, Row
from zoo_core.reporting.tables import ranked

Key = tuple[bool, str, int]


def _classes(row: Row) -> dict[Key, Record]:
    """Over the row's seeds: the mean accuracy, and the other class that the test rows are most often taken for."""
    runs = list(map(Outcomes.of, row.runs.values()))
    taken: dict[Key, Counter[str]] = {}
    for run in runs:
        keys = {label: key for key, label in run.tested.items()}
        for (true, guess), count in zip(*(each.tolist() for each in run.mistakes()), strict=True):
            taken.setdefault(keys[true], Counter())[run.names[guess]] += count
    found: dict[Key, Record] = {}
    for key in dict.fromkeys(key for run in runs for key in run.tested):
        own = [(run, run.tested[key]) for run in runs if key in run.tested]
        accuracies, rows = (
            [float(run.accuracy[label]) for run, label in own],
            [int(run.rows[label]) for run, label in own],
        )
        other, count = taken[key].most_common(1)[0] if key in taken else (None, 0)
        found[key] = {
            "class": key[1],
            "kind": "seen" if key[0] else "unseen",
            "rows": rows[0],
            "seeds": len(own),
        }
        found[key] |= {"accuracy": fmean(accuracies), "accuracy_sd": stdev(accuracies) if own[1:] else None}
        found[key] |= {"taken_for": other, "taken_for_share": 100 * count / sum(rows) if other else None}
    return dict(sorted(found.items(), key=lambda pair: (pair[0][0], pair[1]["accuracy"])))


def _by_row(block: Block) -> list[tuple[Row, dict[Key, Record]]]:
    return [(row, _classes(row)) for row in ranked(block) if row.runs]


def sheet(block: Block) -> Sheet:
    """The unseen classes first, and on each side those that the best row does worst on."""
    rows = _by_row(block)
    first = rows[0][1] if rows else {}
    cells = [
        [
            "Class",
            "Kind",
            "Rows",
            *(row.label for row, _ in rows),
            *["Most often taken for"] * (len(rows) == 1),
        ]
    ]
    for key, facts in first.items():
        scores = (found.get(key, {}) for _, found in rows)
        cells.append([facts["class"], facts["kind"], str(facts["rows"])])
        cells[-1] += [plus_minus(each.get("accuracy"), each.get("accuracy_sd")) for each in scores]
        if len(rows) == 1:
            cells[-1].append(
                f"{facts['taken_for']} ({facts['taken_for_share']:.0f}%)" if facts["taken_for"] else "-"
            )
    return Sheet(f"{block.title}: each class", cells, [], left=2)


def records(blocks: list[Block]) -> list[dict[str, object]]:
    return [
        {"table": block.title, "method": row.label, **facts}
        for block in blocks
        for row, found in _by_row(block)
        for facts in found.values()
    ]
