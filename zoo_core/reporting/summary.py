"""From run folders to rows of means and spreads. Only runs that can be compared share a table."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from zoo_core.interfaces.errors import ZooError
from zoo_core.runs import MANIFEST

Record = dict[str, Any]
SCORES = {"unseen": "U", "seen": "S", "harmonic": "H", "zsl": "ZSL", "ausuc": "AUSUC"}
RULES = {
    "val": "selected on validation classes",
    "last": "last epoch, uncalibrated",
    "test": "oracle: selected on test data, uncalibrated",
}
POOLS = {
    "test": "with the test rows unlabelled",
    "unseen": "oracle: with the unseen test rows unlabelled",
    "separate": "with separate unlabelled rows",
}
NEEDED = (
    *SCORES,
    "method",
    "preset",
    "recipe_hash",
    "code",
    "hardware",
    "seed",
    "selection",
    "data",
    "seconds",
    "changes",
    "versions",
)


@dataclass
class Row:
    """One recipe on one data set, with a run for each seed."""

    label: str
    runs: dict[int, Record] = field(default_factory=dict)
    failed: dict[int, str] = field(default_factory=dict)
    baseline: "Row | None" = None
    listed: bool = False  # whether a sweep asks for one of its runs now, and not only did once

    def values(self, key: str) -> list[float]:
        return [run[key] for run in self.runs.values() if run.get(key) is not None]

    def mean(self, key: str) -> float | None:
        return fmean(self.values(key)) if self.values(key) else None

    def spread(self, key: str) -> float | None:
        """The sample standard deviation, which one seed does not have."""
        return stdev(self.values(key)) if len(self.values(key)) > 1 else None

    @property
    def first(self) -> Record:
        return self.runs[min(self.runs)] if self.runs else {}

    def difference(self, key: str = "harmonic") -> tuple[float, float | None] | None:
        """The mean difference from the baseline over shared seeds, and half its 95% t-interval."""
        others = self.baseline.runs if self.baseline else {}
        pairs = [(run[key], others[seed][key]) for seed, run in self.runs.items() if seed in others]
        gaps = [mine - theirs for mine, theirs in pairs if mine is not None and theirs is not None]
        if len(gaps) < 2:
            return (gaps[0], None) if gaps else None
        from scipy.special import stdtrit

        return fmean(gaps), float(stdtrit(len(gaps) - 1, 0.975)) * stdev(gaps) / len(gaps) ** 0.5


@dataclass
class Block:
    """Rows with the same features, class vectors, split and selection rule."""

    title: str
    rows: dict[tuple[Any, ...], Row] = field(default_factory=dict)
    data: str = ""  # the two halves of the title, less what the inputs are
    protocol: str = ""
    task: tuple[
        Any, ...
    ] = ()  # equal where the test rows, class vectors and protocol are, from photos, maps or features


def _combination(entry: Record) -> tuple[Any, ...]:
    """The sweep, with the method that it varies and the data set; and the variant."""
    return (entry["sweep"], entry.get("flags"), entry["family"], entry["dataset"]), entry["variant"]


def inputs_of(data: Record) -> str:
    """The class vectors' name, and the feature files' if they were chosen among several."""
    return ", ".join(
        filter(
            None,
            [data.get("semantics_label") or data["semantics"], " + ".join(data.get("feature_files", []))],
        )
    )


def setting_of(result: Record) -> str:
    """What training was given beside the seen classes' rows, to go at the end of a title."""
    pool, shots = (result.get("setting", {}).get(key) for key in ("unlabelled", "shots"))
    return (f", {POOLS[pool]}" if pool else "") + (f", {shots} shot{'s' * (shots > 1)}" if shots else "")


def _block_of(result: Record) -> Block:
    data, protocol = result["data"], RULES[result["selection"]] + setting_of(result)
    inputs = [each for each in ("photos", "maps") if each in data["fingerprints"]]
    made_up = ["synthetic"] * (data["version"] == "synthetic")
    title = f"{data['name']} ({', '.join([inputs_of(data), *inputs, *made_up])}), {protocol}"
    task = (protocol, *sorted(pair for pair in data["fingerprints"].items() if pair[0] not in inputs))
    return Block(title, {}, f"{data['name']} ({', '.join([inputs_of(data), *made_up])})", protocol, task)


def summarise(folders: Iterable[str | Path], notes: list[str]) -> list[Block]:
    blocks: dict[tuple[Any, ...], Block] = {}
    lost: list[tuple[Record, str]] = []
    homes: dict[tuple[Any, ...], Row] = {}  # a sweep's combination -> its row
    for result, entry in _runs(folders, notes, lost):
        data = result["data"]
        key = (*sorted(data["fingerprints"].items()), (result["selection"], setting_of(result)))
        block = blocks.setdefault(key, _block_of(result))
        variant = entry["variant"] if entry.get("ablation") else None
        label = f"{entry['family']}: {variant}" if variant else _label(result)
        row = block.rows.setdefault(
            (result["method"], *_makers(result).values(), variant and label), Row(label)
        )
        other = row.runs.setdefault(result["seed"], result)
        if other["run"] != result["run"]:
            same = all(other[score] == result[score] for score in SCORES)
            notes.append(
                f"{result['run']} has the recipe and seed of {other['run']}{'' if same else ' but other scores'}: left out."
            )
        if entry:
            homes[_combination(entry)], row.listed = row, True
    for entry, error in lost:
        place = _combination(entry)
        if place not in homes:
            label = f"{entry['method']} on {entry['dataset']} {entry['variant']}".strip()
            homes[place] = blocks.setdefault((), Block("No run finished")).rows.setdefault(place, Row(label))
        homes[place].failed[entry["seed"]] = error
    for (study, variant), row in homes.items():
        row.baseline = homes.get((study, "full")) if variant != "full" else None
    if not blocks:
        raise ZooError(
            f"There is no finished run in {', '.join(map(str, folders))}. {' '.join(notes)}".strip()
        )
    return _told_apart(blocks)


def _makers(result: Record) -> dict[str, str]:
    """What the runs of one row share, beside their method and their data."""
    return {
        "recipe": result["recipe_hash"][:8],
        "code": result["code"][-8:],
        "precision": result["hardware"]["precision"],
    }


def _label(result: Record) -> str:
    words = [result["method"], *([f"--features {result['features']}"] if result.get("features") else [])]
    words += [] if result["preset"] == "fast" else [f"({result['preset']})"]
    words += [change.removeprefix("--set ").removeprefix("--use ") for change in result["changes"]]
    words += ["(adapted)"] if result.get("adapted") else []
    return " ".join(
        words + (["(trained on unseen vectors)"] if result.get("trained_on_unseen_vectors") else [])
    )


def _told_apart(blocks: dict[tuple[Any, ...], Block]) -> list[Block]:
    """Where two tables or two rows would read alike, say how they differ."""
    titles = [block.title for block in blocks.values()]
    plain = dict(zip(blocks, titles, strict=True))
    every = [(block.title, row) for block in blocks.values() for row in block.rows.values()]
    earlier = {(title, _label(row.first)) for title, row in every if row.runs and not row.listed}
    for key, block in blocks.items():
        twins = [other for other in blocks if plain[other] == plain[key]]
        differing = [
            f"{name.replace('_', ' ')} {value[:6]}"
            for name, value in key[:-1]
            if any((name, value) not in twin for twin in twins)
        ]
        block.title += f" [{', '.join(differing)}]" if differing else ""
        rows = [(row.label, row, _makers(row.first)) for row in block.rows.values() if row.runs]
        for label, row, own in rows:
            apart = [
                f"{key} {value}"
                for key, value in own.items()
                if any(name == label and other[key] != value for name, _, other in rows)
            ]
            row.label += f" [{', '.join(apart)}]" if apart else ""
    for title, row in every:
        row.label += " (current)" if row.listed and (title, _label(row.first)) in earlier else ""
    return list(blocks.values())


def _runs(
    folders: Iterable[str | Path], notes: list[str], lost: list[tuple[Record, str]]
) -> Iterator[tuple[Record, Record]]:
    """Each finished run's result, and its entry in its sweep's manifest if it has one."""
    seen: set[str] = set()
    for folder in map(Path, folders):
        if not folder.is_dir():
            raise ZooError(f"There is no folder at {folder}. Give a run's or a sweep's.")
        for place, inside, files in os.walk(folder):
            inside.sort()
            if os.path.realpath(place) in seen:
                inside.clear()
                continue
            seen.add(os.path.realpath(place))
            if MANIFEST in files and (entries := _entries(Path(place), notes)):
                for entry in entries:
                    run = Path(place, entry["run"])
                    seen.add(os.path.realpath(run))
                    if entry["run"] and (run / "result.json").exists():
                        yield from ((result, entry) for result in _result(run, notes))
                    else:
                        lost.append(
                            (entry, entry["error"] or "It has not finished. Repeat the sweep's command.")
                        )
            elif "result.json" in files:
                inside.clear()
                yield from ((result, {}) for result in _result(Path(place), notes))
            elif "run.json" in files:
                inside.clear()
                notes.append(f"{place} has not finished, and is left out.")


def _entries(folder: Path, notes: list[str]) -> list[Record]:
    try:
        entries = json.loads((folder / MANIFEST).read_bytes())["entries"]
        return [{"family": entries[0]["method"]} | entry | {"sweep": str(folder)} for entry in entries]
    except (ValueError, KeyError, TypeError):
        notes.append(f"{folder / MANIFEST} is damaged, so failed runs are not shown.")
        return []


def _result(folder: Path, notes: list[str]) -> list[Record]:
    path = folder / "result.json"
    try:
        result = json.loads(path.read_bytes())
        if result["format"] == 1 and all(key in result for key in NEEDED):
            return [result | {"run": str(folder), "validation": None}]
    except (ValueError, KeyError, TypeError):
        pass
    notes.append(f"{path} is damaged or from a newer gzsl-zoo, and is left out.")
    return []
