"""A report's tables for a terminal, Markdown, LaTeX, CSV and HTML. In each, users' names stay text."""

import csv
import html
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import zip_longest

from zoo_core.reporting.sheet import Sheet
from zoo_core.reporting.text import inert, paragraph, printable, table

PAGE_ROWS = 30  # a tabular does not break across pages
# By a sheet's number: a caption and pictures (by name, as data addresses) for some of its rows.
Figures = dict[int, list[tuple[str, dict[str, str]]]]


def _rows(sheet: Sheet, plain: Callable[[str], str], bold: str) -> Iterator[tuple[str | None, list[str]]]:
    """Each row's cells in a format, after the heading of any section that it starts. `bold` has a {} for the text."""
    for at, row in enumerate(sheet.cells):
        cells = [
            bold.format(plain(cell)) if (at, column) in sheet.bold else plain(cell)
            for column, cell in enumerate(row)
        ]
        yield plain(sheet.sections[at]) if at in sheet.sections else None, cells


def _grouped_text(sheet: Sheet) -> str:
    """Columns of numbers that never wrap, under their groups' headings."""
    rows = list(_rows(sheet, printable, "{}*"))
    widths = [max(map(len, column)) + 2 for column in zip(*(cells for _, cells in rows), strict=True)]
    top, start = "  ", 0
    for heading, span in sheet.groups:
        widths[start + span - 1] += max(0, len(heading) + 1 - sum(widths[start : start + span])) + 1
        top, start = top + printable(heading).ljust(sum(widths[start : start + span])), start + span
    lines = [top]
    for section, cells in rows:
        lines += ["", f"  {section}"] * bool(section) + ["  " + "".join(map(str.ljust, cells, widths))]
    return "\n".join(line.rstrip() for line in lines)


def terminal(sheets: list[Sheet], notes: list[str]) -> str:
    parts = [
        "\n".join(
            [
                printable(each.title),
                _grouped_text(each) if each.groups else table(each.cells),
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
        (_, header), *rows = _rows(each, _markdown, "**{}**")
        above = [text for heading, span in each.groups for text in [heading, *[""] * (span - 1)]]
        header = [
            f"{_markdown(group)} {cell}".strip() for group, cell in zip_longest(above, header, fillvalue="")
        ]
        lines = [
            "| " + " | ".join(header) + " |",
            "|---" * each.left + "|--:" * (len(header) - each.left) + "|",
        ]
        for section, cells in rows:
            lines += [f"| *{section}* " + "| " * (len(cells) - 1) + "|"] * bool(section) + [
                "| " + " | ".join(cells) + " |"
            ]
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


def _tabulars(sheet: Sheet) -> Iterator[str]:
    (_, header), *rows = _rows(sheet, _latex, r"\textbf{{{}}}")
    top, rules, start = [], [], 1
    for heading, span in sheet.groups:
        top.append(rf"\multicolumn{{{span}}}{{c}}{{{_latex(heading)}}}")
        rules += [rf"\cmidrule(lr){{{start}-{start + span - 1}}}"] * bool(heading)
        start += span
    for first in range(0, len(rows), PAGE_ROWS):
        yield from (
            r"\fitted{%",
            rf"\begin{{tabular}}{{{'l' * sheet.left}{'r' * (len(header) - sheet.left)}}}",
            r"\toprule",
        )
        yield from (" & ".join(top) + r" \\", " ".join(rules)) if top else ()
        yield from (" & ".join(header) + r" \\", r"\midrule")
        for section, cells in rows[first : first + PAGE_ROWS]:
            yield from (
                (r"\midrule", rf"\multicolumn{{{len(header)}}}{{l}}{{\emph{{{section}}}}} \\")
                if section
                else ()
            )
            yield " & ".join(cells) + r" \\"
        yield from (r"\bottomrule", r"\end{tabular}%", "}", "")


def latex(sheets: list[Sheet], notes: list[str]) -> str:
    """A whole document. Each `tabular` also stands alone in a paper that loads booktabs."""
    lines = [
        r"\documentclass{article}",
        r"\usepackage[T1]{fontenc}",
        r"\usepackage[landscape,margin=2cm]{geometry}",
        r"\usepackage{booktabs}",
        r"\usepackage{graphicx}",
        r"\newcommand{\fitted}[1]{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}",
        r"\setlength{\parindent}{0pt}",
        r"\begin{document}",
    ]
    for each in sheets:
        lines += ["", rf"\subsection*{{{_latex(each.title)}}}", *_tabulars(each)]
        lines += [rf"\smallskip {_latex(note)}\par" for note in each.notes]
    return "\n".join([*lines, *(rf"\medskip {_latex(note)}\par" for note in notes), r"\end{document}"])


def comma_separated(rows: list[dict[str, object]]) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerows(rows[:1])
    for row in rows:
        writer.writerow(
            inert(cell) if isinstance(cell, str) else round(cell, 4) if isinstance(cell, float) else cell
            for cell in row.values()
        )
    return out.getvalue().rstrip("\n")


def html_table(sheet: Sheet, level: int = 2) -> str:
    """With its title, as a heading of this level, and its notes."""
    text = html.escape
    groups = "".join(
        f'<th colspan="{span}" style="text-align: center">{text(heading)}</th>'
        for heading, span in sheet.groups
    )
    rows = [groups] * bool(groups)
    for at, (section, cells) in enumerate(_rows(sheet, text, "<b>{}</b>")):
        tag = "td" if at else "th"
        rows += [f'<th colspan="{len(cells)}" style="text-align: left"><i>{section}</i></th>'] * bool(section)
        left = (' style="text-align: left"' * (column < sheet.left) for column in range(len(cells)))
        rows.append("".join(f"<{tag}{style}>{cell}</{tag}>" for cell, style in zip(cells, left, strict=True)))
    lines = [
        f'<h{level}>{text(sheet.title)}</h{level}><div class="wide"><table>',
        *(f"<tr>{row}</tr>" for row in rows),
    ]
    return "\n".join([*lines, "</table></div>", *(f"<p>{text(note)}</p>" for note in sheet.notes)])


STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.15rem; margin-top: 2.5rem } p { color: #566072 } .wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; width: 100% }
th, td { padding: .3rem .7rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #dde2ea }
td:first-child { white-space: normal }
summary { cursor: pointer; margin-top: .8rem } img { width: 32%; min-width: 18rem; vertical-align: top }
"""


def page(sheets: list[Sheet], notes: list[str], figures: Figures) -> str:
    text = html.escape
    parts = [
        '<!DOCTYPE html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    ]
    parts += [f"<title>gzsl-zoo report</title><style>{STYLE}</style><h1>gzsl-zoo report</h1>"]
    for number, each in enumerate(sheets):
        parts.append(html_table(each))
        for place, (caption, pictures) in enumerate(figures.get(number, ())):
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
