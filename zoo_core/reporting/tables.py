"""The plain report: a table of scores for each block of runs, as a sheet and as records."""

from zoo_core.reporting.compare import Differences
from zoo_core.reporting.sheet import Sheet, plus_minus
from zoo_core.reporting.summary import SCORES, Block, Row

MET_BEFORE = "A vision-language model has probably met the unseen classes."


def ranked(block: Block) -> list[Row]:
    """Best H first, but an ablation stays in its own order."""
    rows = list(block.rows.values())
    return (
        rows
        if any(row.baseline for row in rows)
        else sorted(rows, key=lambda row: -(row.mean("harmonic") or 0))
    )


def sheet(block: Block, against_paper: bool, compared: Differences | None) -> Sheet:
    rows = ranked(block)
    paired = any(row.baseline for row in rows)
    header = ["Method", "Seeds", *SCORES.values(), *(["H less full's (95%)"] if paired else [])]
    header += compared.header if compared else []
    cells = [[*header, *(["Paper H", "Gap"] if against_paper else []), "Seconds"]]
    notes = []
    for row in rows:
        seeds = f"{len(row.runs)} of {len(row.runs) + len(row.failed)}" if row.failed else str(len(row.runs))
        line = [row.label, seeds, *(plus_minus(row.mean(key), row.spread(key)) for key in SCORES)]
        if paired:
            difference = row.difference()
            line.append(plus_minus(*difference, sign="+") if difference else "-")
        line += compared.cells(row) if compared else []
        if against_paper:
            published = (row.first.get("published") or {}).get("harmonic")
            line += [plus_minus(published), plus_minus(gap(row), sign="+")]
            notes += (
                [f"{row.first['method']}'s published score: {row.first['published_note']}"]
                if published
                else []
            )
        cells.append([*line, plus_minus(row.mean("seconds"))])
        notes += failures(row)
    if plain := next(filter(None, (row.first.get("zero_shot") for row in rows)), None):
        scores = ", ".join(f"{SCORES[key]} {plus_minus(value)}" for key, value in plain.items())
        notes.append(f"Plain zero-shot, with no training: {scores}. {MET_BEFORE}")
    if against_paper and not any(row.first.get("published") for row in rows):
        notes.append("No published score is shown: none is known for these methods on exactly this data.")
    return Sheet(block.title, cells, list(dict.fromkeys(notes)))


def failures(row: Row) -> list[str]:
    seeds = {
        error: [str(seed) for seed, cause in row.failed.items() if cause == error]
        for error in row.failed.values()
    }
    return [
        f"FAILED: {row.label}, seed {', '.join(which)}: {' '.join(error.split())}"
        for error, which in seeds.items()
    ]


def gap(row: Row) -> float | None:
    published, measured = (row.first.get("published") or {}).get("harmonic"), row.mean("harmonic")
    return None if published is None or measured is None else measured - published


def records(
    blocks: list[Block], against_paper: bool, compared: Differences | None
) -> list[dict[str, object]]:
    """One flat record a row, with its numbers unrounded."""
    found = []
    for block in blocks:
        for row in ranked(block):
            record: dict[str, object] = {
                "table": block.title,
                "method": row.label,
                "selection": row.first.get("selection"),
            }
            record |= {"seeds": len(row.runs), "failed": len(row.failed)}
            for key in SCORES:
                record |= {key: row.mean(key), f"{key}_sd": row.spread(key)}
            difference, interval = row.difference() or (None, None)
            record |= {"difference": difference, "difference_95": interval, "seconds": row.mean("seconds")}
            record |= {"oracle_calibrated_harmonic": row.mean("best_harmonic")}
            record |= row.first.get("setting", {"unlabelled": None, "shots": 0})
            if against_paper:
                published = (row.first.get("published") or {}).get("harmonic")
                record |= {
                    "published": published,
                    "gap": gap(row),
                    "published_note": row.first.get("published_note"),
                }
            found.append(record | (compared.record(row) if compared else {}))
    return found
