"""`zoo report --wide`: methods by data sets. Only runs with one selection rule and one setting share a table."""

from dataclasses import dataclass, field

from zoo_core.reporting.compare import Differences
from zoo_core.reporting.sheet import Sheet, plus_minus
from zoo_core.reporting.summary import SCORES, Block, Record, Row
from zoo_core.reporting.tables import MET_BEFORE, failures

SHOWN = ("unseen", "seen", "harmonic")
PUBLISHED, PLAIN = "Published, not measured here", "plain zero-shot"


@dataclass
class Wide:
    """`rows` has each method's row for each data set."""

    title: str
    columns: list[str] = field(default_factory=list)
    rows: dict[str, dict[str, Row]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def ranked(self) -> list[str]:
        """Those that ran on most data sets first, and then by their mean H."""
        scores = {
            label: [row.mean("harmonic") or 0 for row in rows.values()] for label, rows in self.rows.items()
        }
        return sorted(scores, key=lambda label: (-len(scores[label]), -sum(scores[label])))

    def is_best(self, row: Row, column: str, key: str) -> bool:
        """As it is printed, so that equal figures look alike."""
        means = [each[column].mean(key) for each in self.rows.values() if column in each]
        mean = row.mean(key)
        return mean is not None and round(mean, 1) == max(
            round(each, 1) for each in means if each is not None
        )

    def published(self) -> dict[str, dict[str, Record]]:
        found: dict[str, dict[str, Record]] = {}
        for column, row in (pair for rows in self.rows.values() for pair in rows.items()):
            if row.first.get("published"):
                found.setdefault(row.first["method"], {})[column] = row.first
        return found


def tables_of(blocks: list[Block]) -> list[Wide]:
    tables: dict[str, Wide] = {}
    columns: dict[tuple[object, ...], str] = {}
    for block in blocks:
        table = tables.setdefault(
            block.protocol, Wide(block.protocol[:1].upper() + block.protocol[1:] or block.title)
        )
        table.notes += [note for row in block.rows.values() for note in failures(row)]
        for row in (row for row in block.rows.values() if row.runs):
            if block.task not in columns:
                twins = sum(each.startswith(block.data) for each in table.columns)
                columns[block.task] = block.data + f" [{twins + 1}]" * bool(twins)
                table.columns.append(columns[block.task])
            label = row.label + {"images": " on photos"}.get(row.first.get("input", ""), "")
            while columns[block.task] in table.rows.get(
                label, {}
            ):  # the same flags, on other maps or another pool
                label += "'"
            table.rows.setdefault(label, {})[columns[block.task]] = row
            if plain := {seed: run["zero_shot"] for seed, run in row.runs.items() if run.get("zero_shot")}:
                table.rows.setdefault(PLAIN, {}).setdefault(columns[block.task], Row(PLAIN)).runs |= plain
                table.notes.append(
                    f"Plain zero-shot takes the nearest class vector, with no training. {MET_BEFORE}"
                )
    return list(tables.values())


def sheet(table: Wide, compared: Differences | None) -> Sheet:
    heads = [SCORES[key] for key in SHOWN] + (compared.header[:2] if compared else [])
    cells, bold, notes = [["Method", "Seeds", *heads * len(table.columns)]], set(), list(table.notes)
    for label in table.ranked():
        rows = table.rows[label]
        counts = sorted({len(row.runs) for row in rows.values()})
        line = [label, "-".join(map(str, dict.fromkeys([counts[0], counts[-1]])))]
        for column in table.columns:
            if row := rows.get(column):
                bold |= {
                    (len(cells), len(line) + at)
                    for at, key in enumerate(SHOWN)
                    if table.is_best(row, column, key)
                }
                line += [
                    plus_minus(row.mean(key), row.spread(key) if key == "harmonic" else None) for key in SHOWN
                ]
                line += compared.cells(row)[:2] if compared else []
            else:
                line += ["-"] * len(heads)
        cells.append(line)
    sections = {len(cells): PUBLISHED} if table.published() else {}
    for method, results in table.published().items():
        scores = (results.get(column, {}).get("published", {}) for column in table.columns)
        cells.append(
            [
                method,
                "-",
                *(plus_minus(each.get(key)) for each in scores for key in [*SHOWN, "", ""][: len(heads)]),
            ]
        )
        notes += [f"{method}'s published scores: {each['published_note']}" for each in results.values()]
    groups = [("", 2), *((column, len(heads)) for column in table.columns)]
    return Sheet(table.title, cells, list(dict.fromkeys(notes)), groups, bold, sections)


def records(tables: list[Wide], compared: Differences | None) -> list[dict[str, object]]:
    """One for each line of each table. `best` lists the cells that are bold elsewhere."""
    found: list[dict[str, object]] = []
    for table in tables:
        for label in table.ranked():
            record: dict[str, object] = {"table": table.title, "method": label, "kind": "measured"}
            best = []
            for column, row in (
                (each, table.rows[label][each]) for each in table.columns if each in table.rows[label]
            ):
                values: dict[str, object] = {SCORES[key]: row.mean(key) for key in SHOWN}
                values |= {"H sd": row.spread("harmonic"), "seeds": len(row.runs)}
                values |= compared.record(row) if compared else {}
                record |= {f"{column} {name}": value for name, value in values.items()}
                best += [f"{column} {SCORES[key]}" for key in SHOWN if table.is_best(row, column, key)]
            found.append(record | {"best": "; ".join(best)})
        for method, results in table.published().items():
            scores = {
                f"{column} {SCORES[key]}": each["published"].get(key)
                for column, each in results.items()
                for key in SHOWN
            }
            found.append({"table": table.title, "method": method, "kind": "published", **scores})
    keys = [*dict.fromkeys(key for each in found for key in each if key != "best"), "best"]
    return [{key: each.get(key) for key in keys} for each in found]
