"""Predictions as a table, CSV or JSON lines. Each is written as it comes, so memory does not grow."""

import csv
import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, TextIO

from zoo_core.reporting.text import harmless, inert, printable

FORMATS = ("table", "csv", "json")
NONE = "(none of these)"


def write_predictions(
    records: Iterator[dict[str, Any]], format: str, out: TextIO, rejects: bool = False
) -> None:
    """With `rejects`, CSV has a last column that says whether each input was rejected."""
    first = list(islice(records, 1000))  # a mistake in the inputs comes out here, before anything is written
    records = chain(first, records)
    if format == "json":
        out.writelines(json.dumps(record) + "\n" for record in records)
    elif format == "csv":
        writer = csv.writer(out, lineterminator="\n")
        ranks = range(1, len(first[0]["top"]) + 1) if first else ()
        pairs = (f"{what}_{rank}" for rank in ranks for what in ("class", "score"))
        writer.writerow(
            ["input", *pairs, *(f"probability_{rank}" for rank in ranks), *["rejected"] * rejects]
        )
        for record in records:
            cells = (
                cell for each in record["top"] for cell in (inert(harmless(each["class"])), each["score"])
            )
            writer.writerow(
                [
                    inert(harmless(record["input"])),
                    *cells,
                    *(each["probability"] for each in record["top"]),
                    *[json.dumps(record["rejected"])] * rejects,
                ]
            )
    else:
        inputs = max((len(record["input"]) for record in first), default=0)
        classes = max((len(each["class"]) for record in first for each in record["top"]), default=0)
        classes = max(classes, len(NONE) * rejects)
        out.write(f"{'input':{inputs}}  {'class':{classes}}  {'score':>8}  probability\n")
        for record in records:
            if record["rejected"]:
                out.write(f"{printable(record['input']):{inputs}}  {NONE}\n")
                continue
            for rank, each in enumerate(record["top"]):
                name = "" if rank else printable(record["input"])
                chance = "-" if each["probability"] is None else f"{each['probability']:.3f}"
                out.write(
                    f"{name:{inputs}}  {printable(each['class']):{classes}}  {each['score']:8.3f}  {chance:>11}\n"
                )
