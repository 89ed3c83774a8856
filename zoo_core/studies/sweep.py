"""`zoo sweep`: methods x data sets x a grid x seeds. Repeating it skips what has finished."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.progress import Progress
from zoo_core.registry.plugins import Registry
from zoo_core.registry.sources import source_files
from zoo_core.runs.config import RunConfig
from zoo_core.studies.manifest import read_manifest, restarts, stamp_of, write_manifest
from zoo_core.studies.plan import Execution, Sweep, Variant, names

MOST_RUNS = 100_000


def sweep(
    methods: str | Path | Iterable[str | Path],
    datasets: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    seeds: Iterable[int] = (0,),
    grid: Mapping[str, Sequence[Any]] | None = None,
    ray: str | None = None,
    gpu_share: float = 1.0,
    track: str | Sequence[str] = (),
    skip_invalid: bool = False,
    progress: Progress | None = None,
    **shared: Any,
) -> list[dict[str, Any]]:
    """Run every combination in `out`, and return an entry for each; `error` is set where it failed.

    A key of `grid` is a setting (as for `set`), a slot (as for `use`), or one of preset, semantics, input,
    features, epochs, select, unlabelled and shots. `shared` are `run`'s arguments, for every run.
    If any combination cannot run, nothing does, unless `skip_invalid` is set.
    """
    grid = grid or {}
    size = 1
    for values in grid.values():
        size *= len(values)
    if size > MOST_RUNS:
        raise ZooError(
            f"The grid has {size:,} points, and a sweep takes at most {MOST_RUNS:,} runs. Split it up."
        )
    variants = [Variant(changes=dict(zip(grid, values, strict=True))) for values in product(*grid.values())]
    asked = Sweep(names(methods), names(datasets), list(seeds), variants, RunConfig.of(**shared))
    return carry_out(
        asked, Path(out), Execution(ray, gpu_share, track, skip_invalid), Registry(), progress or Progress()
    )


def carry_out(
    sweep: Sweep, out: Path, how: Execution, registry: Registry, progress: Progress
) -> list[dict[str, Any]]:
    size = len(sweep.methods) * len(sweep.datasets) * len(sweep.seeds) * len(sweep.variants)
    if not 0 < size <= MOST_RUNS:
        raise ZooError(f"That is {size:,} runs, and a sweep takes from 1 to {MOST_RUNS:,}.")
    asked = json.dumps(
        [asdict(sweep), str(Path.cwd()), *map(os.environ.get, ("ZOO_DATA_DIR", "ZOO_CACHE_DIR"))], default=str
    )
    sources, before = source_files(registry.modules, (".py", ".toml")), read_manifest(out)
    # If neither the command nor any file that it read has changed, neither has a run's identity. Telling
    # that from sizes and times spares a finished sweep the loading of torch and of its data.
    if before["stamp"] == stamp_of(asked, [*sources, *map(Path, before["read"])]):
        entries = before["entries"][: before["latest"]]
        if all(entry["run"] and (out / entry["run"] / "result.json").exists() for entry in entries):
            progress.say(f"All {len(entries)} runs have finished already.")
            return entries

    from zoo_core.runs.tracking import Trackers
    from zoo_core.studies.runs import SweepRuns

    runs, trackers = SweepRuns(sweep, out, registry, progress), Trackers(how.track, registry, progress)
    runs.resolve(how.skip_invalid)
    for cause in restarts(out, runs.entries, runs.sources):
        progress.say(cause)
    record = (out, runs.entries, stamp_of(asked, [*sources, *runs.read]), list(runs.read), runs.sources)
    write_manifest(*record)
    try:
        runs.run(how, trackers)
    finally:
        write_manifest(*record)
    return runs.entries
