"""`zoo report --compare`: each row's H less one method's, with an interval that covers seeds and test classes."""

from dataclasses import asdict, dataclass, fields

import numpy as np

from zoo_core.evaluation.harmonic import harmonic
from zoo_core.interfaces.errors import ZooError, some, suggest
from zoo_core.reporting.outcomes import Outcomes
from zoo_core.reporting.sheet import plus_minus
from zoo_core.reporting.summary import Block, Row


@dataclass(frozen=True)
class Difference:
    """`low`, `high` and `p` are corrected for the number of comparisons, and None where nothing varies to go by."""

    against: str
    mean: float
    low: float | None
    high: float | None
    p: float | None
    seeds: int


def paired(
    unseen: np.ndarray, seen: np.ndarray, comparisons: int
) -> tuple[float, float | None, float | None, float | None]:
    """The mean difference in H, its 95% interval and its p, by Bonferroni's correction.

    Each argument has the per-class accuracies of two methods, [2, seeds, classes]. The variance is the sum of three: that
    of the mean over seeds, and the jackknife's over the unseen and over the seen classes. Its degrees of freedom are
    Satterthwaite's. Noise that is particular to one seed on one class counts twice, so the interval errs on the wide side.
    """
    from scipy import stats

    def gaps(U: np.ndarray, S: np.ndarray) -> np.ndarray:
        return np.subtract(*harmonic(U, S))

    U, S = unseen.mean(2, keepdims=True), seen.mean(2, keepdims=True)
    by_seed = gaps(U, S)[:, 0]
    mean, parts = float(by_seed.mean()), []
    if len(by_seed) > 1:
        parts.append((stats.sem(by_seed) ** 2, len(by_seed) - 1))
    for side, other in ((unseen, S), (seen, U)):
        if (count := side.shape[2]) > 1:
            left_out = gaps((side.sum(2, keepdims=True) - side) / (count - 1), other).mean(0)
            parts.append(((count - 1) * left_out.var(), count - 1))
    if (variance := sum(each for each, _ in parts)) < 1e-18:
        return mean, None, None, None
    spread = stats.t(variance**2 / sum(each**2 / freedom for each, freedom in parts), scale=variance**0.5)
    half = float(spread.isf(0.025 / comparisons))
    return mean, mean - half, mean + half, min(1.0, 2 * comparisons * float(spread.sf(abs(mean))))


def _accuracies(*runs: list[Outcomes]) -> tuple[np.ndarray, np.ndarray]:
    keys = sorted(set.intersection(*(set(run.tested) for each in runs for run in each)))
    found = np.array([[run.accuracy[[run.tested[key] for key in keys]] for run in each] for each in runs])
    is_seen = np.array([key[0] for key in keys])
    return found[..., ~is_seen], found[..., is_seen]


def _baseline(name: str, block: Block, blocks: list[Block]) -> Row | None:
    """The row with that label, or the method's plainest. All blocks of the same test rows get the same one."""
    rows = [row for each in blocks if each.task == block.task for row in each.rows.values() if row.runs]
    found = [row for row in rows if row.label.lower() == name.lower()]
    found = found or [row for row in rows if row.first["method"].lower() == name.lower()]
    found = [row for row in found if row.label.endswith(": full")] or found
    found = [row for row in found if not (row.first["changes"] or row.first.get("features"))] or found
    found = [row for row in found if row.first.get("input", "features") == "features"] or found
    if found[1:]:
        labels = some([f"'{row.label}'" for row in found])
        raise ZooError(f"{block.data} has several rows of {name}: {labels}. Give --compare one of these.")
    return found[0] if found else None


class Differences:
    def __init__(self, name: str, blocks: list[Block]) -> None:
        baselines = [_baseline(name, block, blocks) for block in blocks]
        if not any(baselines):
            known = {row.first["method"] for block in blocks for row in block.rows.values() if row.runs}
            raise ZooError(
                f"No finished run is of '{name}', so nothing can be compared with it. {suggest(name, sorted(known))}"
            )
        pairs = [
            (row, baseline, seeds)
            for block, baseline in zip(blocks, baselines, strict=True)
            for row in block.rows.values()
            if baseline and row is not baseline and row.mean("harmonic") is not None
            if (seeds := sorted(row.runs.keys() & baseline.runs.keys()))
        ]
        self.name, self.header = name, [f"H less {name}'s", "95% interval", "p"]
        self._found: dict[int, Difference] = {}
        opened: dict[str, Outcomes] = {}  # a baseline's runs are read once
        for row, baseline, seeds in pairs:
            runs = [baseline.runs[seed] for seed in seeds]
            opened |= {run["run"]: Outcomes.of(run) for run in runs if run["run"] not in opened}
            own = [Outcomes.of(row.runs[seed]) for seed in seeds]
            found = paired(*_accuracies(own, [opened[run["run"]] for run in runs]), len(pairs))
            self._found[id(row)] = Difference(baseline.label, *found, len(seeds))

    def cells(self, row: Row) -> list[str]:
        if not (found := self._found.get(id(row))):
            return ["-"] * 3
        if found.p is None:
            return [plus_minus(found.mean, sign="+"), "-", "-"]
        mean, low, high = (plus_minus(each, sign="+") for each in (found.mean, found.low, found.high))
        return [mean, f"{low} to {high}", "<0.001" if found.p < 0.001 else f"{found.p:.3f}"]

    def record(self, row: Row) -> dict[str, object]:
        found = self._found.get(id(row))
        values = asdict(found) if found else dict.fromkeys(each.name for each in fields(Difference))
        return {f"compare_{key}": value for key, value in values.items()}

    def notes(self) -> list[str]:
        count = len(self._found)
        notes = [
            f"Differences from {self.name} are paired by seed and by test class. Their intervals cover both, "
            f"and are corrected for {count} comparison{'s' * (count != 1)} (Bonferroni), as is any p. "
            "A row that shares no seed with it has a dash."
        ]
        if any(each.seeds < 2 for each in self._found.values()):
            notes.append(
                "Where two rows share one seed, the interval covers the test classes alone. Run more seeds."
            )
        return notes
