"""The text of `zoo list`, `info`, `run`, `eval` and `data`, from what `--json` would print."""

from zoo_core.reporting.summary import RULES, SCORES, Record, inputs_of, setting_of
from zoo_core.reporting.text import duration, paragraph, printable, score, table


def _sections(*sections: tuple[str, str]) -> str:
    return "\n\n".join(f"{title}\n{body}".strip("\n") for title, body in sections if body)


def _records(records: list[Record], header: bool = True) -> str:
    heads = [list(records[0])] if header and records else []
    return table([*heads, *(list(record.values()) for record in records)])


def _bullets(lines: list[str]) -> str:
    return "\n".join(paragraph(line, "  - ") for line in lines)


def listing_text(found: dict[str, list[Record]]) -> str:
    titles = {"datasets": "Data sets"}
    return _sections(*((titles.get(kind, kind.capitalize()), _records(rows)) for kind, rows in found.items()))


def info_text(about: Record, whole: bool = False) -> str:
    return {"method": _method if whole else _method_in_short, "part": _part, "dataset": _dataset}[
        about["kind"]
    ](about)


def _method_in_short(about: Record) -> str:
    def slots(*roles: str, but: bool = False) -> str:
        pairs = ([each["slot"], each["use"]] for each in about["parts"] if (each["role"] in roles) != but)
        return ", ".join("=".join(dict.fromkeys(pair)) for pair in pairs)

    epochs = {each["key"]: each["value"] for each in about["settings"]}
    stages = [
        f"{each['slot']} ({epochs[each['slot'] + '.epochs']} epochs)"
        for each in about["parts"]
        if each["role"] == "stage"
    ]
    published = [f"{row['dataset']} {row['harmonic']:.1f}" for row in about["published"] if "harmonic" in row]
    facts = [
        ["Source", about["source"]],
        [
            "Presets",
            "; ".join(
                f"{name} ({', '.join(sets)})" if sets else name for name, sets in about["presets"].items()
            ),
        ],
        ["Input", about["input"]],
        ["Parts", slots("loss", "stage", but=True)],
        ["Losses", slots("loss")],
        ["Stages", ", ".join(stages)],
        ["Published H", ", ".join(published) + " (not measured here)" * bool(published)],
    ]
    more = "--all adds every setting" + " and the departures from the paper" * bool(about["departures"])
    return _sections(
        ("", paragraph(about["summary"], f"{about['name']}: ", "  ")),
        ("", table(each for each in facts if each[1])),
        ("", paragraph(more + (", and --bibtex gives the citation." if about["bibtex"] else "."))),
    )


def diff_text(found: Record) -> str:
    """Each section that differs, as a table of keys and the two values."""
    head = table([["A", found["first"]], ["B", found["second"]]], "")
    sections = [
        (
            name.capitalize(),
            table([["", "A", "B"], *([key, *map(_shown, pair)] for key, pair in found[name].items())]),
        )
        for name in ("recipe", "data", "run", "scores")
        if found.get(name)
    ]
    return _sections(("", head), *sections, ("", "" if found["recipe"] else "The recipes are the same."))


def _shown(value: object) -> object:
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1e4 else value


def _method(about: Record) -> str:
    presets = [f"{name} ({', '.join(sets)})" if sets else name for name, sets in about["presets"].items()]
    chosen = about["preset"] + (f" for {about['dataset']}" if about["dataset"] else "")
    published = [
        [row["dataset"], *(score(row.get(key)) for key in list(SCORES)[:4]), row["note"]]
        for row in about["published"]
    ]
    if published:
        published.insert(0, ["", *(name.rjust(4) for name in list(SCORES.values())[:4]), ""])
    switches = [f"  {what}\n    {flags}" for what, flags in about["switches"].items()]
    return _sections(
        (paragraph(about["summary"], f"{about['name']}: "), paragraph(about["source"]) or " "),
        ("", paragraph(about["idea"])),
        ("", f"Presets: {'; '.join(presets)}" if presets else ""),
        ("", paragraph(about["adapted"] or "")),
        ("Parts", table([part["slot"], part["use"], part["summary"]] for part in about["parts"])),
        (f"Settings of the preset {chosen}; change one with --set KEY=VALUE", _records(about["settings"])),
        (
            "Published scores (not measured here)",
            f"{table(published)}\n{paragraph(about['published_note'], '  ')}" if published else "",
        ),
        ("Departures from the paper", _bullets(about["departures"])),
        ("Switches", "\n".join(switches)),
    )


def _part(about: Record) -> str:
    sections = []
    for part in about["roles"]:
        title = f"{about['name']} ({part['role']}, from {part['plugin']}): {part['summary']}"
        sections += [(title, part["about"] or " "), ("Options", _records(part["options"]))]
        sections += [
            ("With those defaults, it", table([key, part[key]] for key in ("needs", "offers") if part[key]))
        ]
    return _sections(*sections)


def _counts(counts: dict[str, int]) -> list[list[str]]:
    return [
        ["classes", "{seen} seen, {unseen} unseen".format(**counts)],
        [
            "rows",
            "{trainval:,} training, {test_seen:,} test seen, {test_unseen:,} test unseen".format(**counts),
        ],
    ]


def _dataset(about: Record) -> str:
    if "counts" not in about:
        return "{name}: {summary}\n`zoo data check {name}` loads and describes it.".format(**about)
    facts = [*_counts(about["counts"]), ["credit", about["citation"]], ["licence", about["licence"]]]
    files = [[file["file"], "here" if file["here"] else "not here", file["from"]] for file in about["files"]]
    return _sections(
        (f"{about['name']}: {about['summary']}", table(facts)), (f"Files in {about['folder']}", table(files))
    )


def _reading(entries: list[Record]) -> str:
    """Under each file, what was read from it."""
    files: dict[str, list[list[str]]] = {}
    for entry in entries:
        files.setdefault(printable(entry["file"]), []).append([entry["what"], entry["read"]])
    return "\n".join(
        f"  {file}\n{table(rows, '    ')}" if file else table(rows) for file, rows in files.items()
    )


def data_text(reports: list[Record]) -> str:
    sections = []
    for report in reports:
        sections.append(("Reading", _reading(report["reading"])))
        if report.get("dry_run"):
            counts = "{rows:,} items of {seen} seen and {unseen} unseen classes".format(**report["counts"])
            sections.append(
                (
                    "Nothing was written",
                    table([["found", counts], *(["note", note] for note in report["notes"])]),
                )
            )
            continue
        facts = [
            *_counts(report["counts"]),
            [
                "validation",
                f"{report['validation_classes'] or 'no'} classes named"
                + ("" if report["validation_classes"] else "; a run draws them from its seed"),
            ],
            ["widths", f"{report['features']} features, class vectors of {report['attributes']}"],
            *([["maps", f"{report['positions']} positions each"]] if report["positions"] else []),
            ["photos", "here" if report["photos"] else "none"],
            *([key.replace("_", " "), report[key]] for key in ("backbone", "text_model") if report[key]),
            *(["prompt", prompt] for prompt in report["prompts"] or ()),
            *(["also has", f"--semantics {name}"] for name in report["other_semantics"]),
            ["version", report["version"]],
            *(["note", note] for note in report["notes"]),
        ]
        sections.append(
            (f"{report['name']} ({inputs_of(report)}) is sound: {report['location']}", table(facts))
        )
    return _sections(*sections)


def result_parts(result: Record) -> tuple[str, list[list[str]], list[list[str]]]:
    """A title, the table of scores, and further facts."""
    rule = RULES[result["selection"]]
    label = result["method"] + (f" with {result['features']} features" if result["features"] else "")
    label += " (adapted)" if result["adapted"] else ""
    title = label + " on {data[name]} ({0}), preset {preset}, seed {seed}".format(
        inputs_of(result["data"]), **result
    )
    title += setting_of(result)
    rows = [["", *(name.rjust(4) for name in SCORES.values())]]
    rows.append(["test (oracle)" if result["oracle"] else "test", *(score(result[key]) for key in SCORES)])
    if result["selection"] == "val":
        rows.append(["uncalibrated", *(score(value) for value in result["uncalibrated"].values()), "", ""])
    if result["zero_shot"]:
        rows.append(["plain zero-shot", *(score(value) for value in result["zero_shot"].values()), "", ""])
    chosen = [f"epoch {result['epoch']}"] if result["epoch"] else []
    chosen += [f"{key} {value:g}" for key, value in result["choice"].items()]
    chosen += [f"calibration {result['calibration']:.3g}"] if result["selection"] == "val" else []
    error = result["calibration_error"]
    facts = [
        ["Selection", f"{rule}: {', '.join(chosen)}" if chosen else rule],
        *([["Confidence", f"expected calibration error {error:.3f}"]] if error is not None else []),
        *([["Changes", " ".join(result["changes"])]] if result["changes"] else []),
        [
            "Time",
            f"{duration(result['seconds'])} on {result['hardware']['name']} ({result['hardware']['device']})",
        ],
        ["Run", result["run"]],
        *(["Note", note] for note in result["notes"]),
    ]
    return title, rows, facts


def result_text(result: Record) -> str:
    title, rows, facts = result_parts(result)
    return f"{title}\n\n{table(rows)}\n\n{table(facts, indent='')}"
