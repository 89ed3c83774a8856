"""A report's tables for a terminal, Markdown, LaTeX, CSV and HTML. In each, users' names stay text."""

import csv
import html
import io
import re
import unicodedata
from dataclasses import dataclass

from zoo_core.reporting.summary import SCORES, Block, Row
from zoo_core.reporting.text import inert, paragraph, printable, table


@dataclass(frozen=True)
class Sheet:
    """A block as text: its title, a header and rows of cells, and what to say under them."""

    title: str
    cells: list[list[str]]
    notes: list[str]


def ranked(block: Block) -> list[Row]:
    """Best H first, but an ablation stays in its own order."""
    rows = list(block.rows.values())
    return (
        rows
        if any(row.baseline for row in rows)
        else sorted(rows, key=lambda row: -(row.mean("harmonic") or 0))
    )


def sheet(block: Block, against_paper: bool) -> Sheet:
    rows = ranked(block)
    paired = any(row.baseline for row in rows)
    header = ["Method", "Seeds", *SCORES.values(), *(["H less full's (95%)"] if paired else [])]
    cells = [[*header, *(["Paper H", "Gap"] if against_paper else []), "Seconds"]]
    notes = []
    for row in rows:
        seeds = f"{len(row.runs)} of {len(row.runs) + len(row.failed)}" if row.failed else str(len(row.runs))
        line = [row.label, seeds, *(_plus_minus(row.mean(key), row.spread(key)) for key in SCORES)]
        if paired:
            difference = row.difference()
            line.append(_plus_minus(*difference, sign="+") if difference else "-")
        if against_paper:
            published = (row.first.get("published") or {}).get("harmonic")
            line += [_plus_minus(published), _plus_minus(gap(row), sign="+")]
            notes += (
                [f"{row.first['method']}'s published score: {row.first['published_note']}"]
                if published
                else []
            )
        cells.append([*line, _plus_minus(row.mean("seconds"))])
        for error in dict.fromkeys(row.failed.values()):
            which = ", ".join(str(seed) for seed, cause in row.failed.items() if cause == error)
            notes.append(f"FAILED: {row.label}, seed {which}: {' '.join(error.split())}")
    if plain := next(filter(None, (row.first.get("zero_shot") for row in rows)), None):
        scores = ", ".join(f"{SCORES[key]} {_plus_minus(value)}" for key, value in plain.items())
        notes.append(
            f"Plain zero-shot, with no training: {scores}. A vision-language model has probably met the unseen classes."
        )
    if against_paper and not any(row.first.get("published") for row in rows):
        notes.append("No published score is shown: none is known for these methods on exactly this data.")
    return Sheet(block.title, cells, list(dict.fromkeys(notes)))


def gap(row: Row) -> float | None:
    published, measured = (row.first.get("published") or {}).get("harmonic"), row.mean("harmonic")
    return None if published is None or measured is None else measured - published


def _plus_minus(value: float | None, spread: float | None = None, sign: str = "") -> str:
    return "-" if value is None else f"{value:{sign}.1f}" + ("" if spread is None else f" ± {spread:.1f}")


def terminal(sheets: list[Sheet], notes: list[str]) -> str:
    parts = [
        "\n".join(
            [
                printable(each.title),
                table(each.cells),
                *(paragraph(printable(note), "  ") for note in each.notes),
            ]
        )
        for each in sheets
    ]
    return "\n\n".join([*parts, "\n".join(paragraph(printable(note)) for note in notes)])


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~#$]|(?<!\w)_|_(?!\w))", r"\\\1", printable(text))


def markdown(sheets: list[Sheet], notes: list[str]) -> str:
    parts = []
    for each in sheets:
        lines = ["| " + " | ".join(map(_markdown, row)) + " |" for row in each.cells]
        lines.insert(1, "|---" + "|--:" * (len(each.cells[0]) - 1) + "|")
        parts += [f"**{_markdown(each.title)}**", "\n".join(lines), *map(_markdown, each.notes)]
    return "\n\n".join([*parts, *map(_markdown, notes)])


LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
}


def _latex(text: str) -> str:
    """pdfLaTeX stops at a letter that its fonts lack, so those beyond Latin-1 become their code points."""

    def spelt(letter: str) -> str:
        known = letter.isascii() or ("\xc0" <= letter <= "\xff" and letter.isalpha())
        return LATEX.get(letter) or (letter if known else f"U+{ord(letter):04X}")

    return "".join(map(spelt, unicodedata.normalize("NFC", printable(text)))).replace("--", "-{}-")


def latex(sheets: list[Sheet], notes: list[str]) -> str:
    """A whole document. Each `tabular` also stands alone in a paper that loads booktabs."""
    lines = [
        r"\documentclass{article}",
        r"\usepackage[T1]{fontenc}",
        r"\usepackage[landscape,margin=2cm]{geometry}",
    ]
    lines += [r"\usepackage{booktabs}", r"\setlength{\parindent}{0pt}", r"\begin{document}"]
    for each in sheets:
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in each.cells)
        lines += ["", rf"\subsection*{{{_latex(each.title)}}}"]
        for start in range(0, len(rows), 30):  # a tabular does not break across pages
            lines += [
                rf"\begin{{tabular}}{{l{'r' * (len(each.cells[0]) - 1)}}}",
                r"\toprule",
                header,
                r"\midrule",
            ]
            lines += [*rows[start : start + 30], r"\bottomrule", r"\end{tabular}", ""]
        lines += [rf"\smallskip {_latex(note)}\par" for note in each.notes]
    return "\n".join([*lines, *(rf"\medskip {_latex(note)}\par" for note in notes), r"\end{document}"])


def records(blocks: list[Block], against_paper: bool) -> list[dict[str, object]]:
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
            found.append(record)
    return found


def comma_separated(rows: list[dict[str, object]]) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(rows[0])
    for row in rows:
        writer.writerow(
            inert(cell) if isinstance(cell, str) else round(cell, 4) if isinstance(cell, float) else cell
            for cell in row.values()
        )
    return out.getvalue().rstrip("\n")


STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.15rem; margin-top: 2.5rem } p { color: #566072 } .wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; width: 100% }
th, td { padding: .3rem .7rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #dde2ea }
th:first-child, td:first-child { text-align: left; white-space: normal }
summary { cursor: pointer; margin-top: .8rem } img { width: 49%; min-width: 20rem; vertical-align: top }
"""


def page(sheets: list[Sheet], notes: list[str], figures: list[list[tuple[str, dict[str, str]]]]) -> str:
    """`figures` has, for each sheet, a caption and pictures (by name, as data addresses) for some of its rows."""
    text = html.escape
    parts = [
        '<!DOCTYPE html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    ]
    parts += [f"<title>gzsl-zoo report</title><style>{STYLE}</style><h1>gzsl-zoo report</h1>"]
    for each, shown in zip(sheets, figures, strict=True):
        rows = [
            "".join(f"<{tag}>{text(cell)}</{tag}>" for cell in row)
            for row, tag in zip(each.cells, ["th"] + ["td"] * len(each.cells), strict=False)
        ]
        parts += [
            f'<h2>{text(each.title)}</h2><div class="wide"><table>',
            *(f"<tr>{row}</tr>" for row in rows),
            "</table></div>",
        ]
        parts += [f"<p>{text(note)}</p>" for note in each.notes]
        for place, (caption, pictures) in enumerate(shown):
            images = "".join(
                f'<img alt="{text(name)}" src="{address}">' for name, address in pictures.items()
            )
            parts.append(
                f"<details{'' if place else ' open'}><summary>{text(caption)}</summary>{images}</details>"
            )
    return (
        "\n".join([*parts, *(f"<p>{text(note)}</p>" for note in notes), "</html>"])
        .encode("ascii", "xmlcharrefreplace")
        .decode()
    )
