"""`zoo sweep`: methods x data sets x a grid x seeds. Repeating it skips what has finished."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.files import write_whole
from zoo_core.interfaces.progress import Progress
from zoo_core.registry.plugins import Registry
from zoo_core.registry.sources import source_files

FORMAT = 1
MANIFEST = "sweep.json"
MOST_RUNS = 100_000


@dataclass(frozen=True)
class Variant:
    """Changes on top of those that all of a sweep's runs share. An ablation gives each a name."""

    name: str = ""
    method: str | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)  # keyed as --grid is


@dataclass(frozen=True)
class Spec:
    """All that a sweep was asked."""

    methods: Sequence[str]
    datasets: Sequence[str]
    seeds: Sequence[int]
    variants: Sequence[Variant]
    data_dir: str | None = None
    semantics: str | None = None
    feature_file: str | Sequence[str] = ()
    preset: str | None = None
    input: str | None = None
    features: str | None = None
    use: Mapping[str, str] | None = None
    set: Mapping[str, Any] | None = None
    epochs: int | None = None
    select: str = "val"
    device: str = "auto"
    precision: str = "auto"


def sweep(
    methods: str | Path | Iterable[str | Path],
    datasets: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    seeds: Iterable[int] = (0,),
    grid: Mapping[str, Sequence[Any]] | None = None,
    ray: str | None = None,
    gpu_share: float = 1.0,
    progress: Progress | None = None,
    **shared: Any,
) -> list[dict[str, Any]]:
    """Run every combination in `out`, and return an entry for each; `error` is set where it failed.

    A key of `grid` is a setting (as for `set`), a slot (as for `use`), or one of preset, semantics, input,
    features, epochs and select. `shared` are `run`'s arguments, for every run.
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
    return carry_out(
        Spec(names(methods), names(datasets), list(seeds), variants, **shared),
        Path(out),
        ray,
        gpu_share,
        progress,
    )


def names(given: str | Path | Iterable[str | Path]) -> list[str]:
    return list(dict.fromkeys(map(str, [given] if isinstance(given, str | Path) else given)))


def carry_out(
    spec: Spec, out: Path, ray: str | None, gpu_share: float, progress: Progress | None
) -> list[dict[str, Any]]:
    progress, registry = progress or Progress(), Registry()
    size = len(spec.methods) * len(spec.datasets) * len(spec.seeds) * len(spec.variants)
    if not 0 < size <= MOST_RUNS:
        raise ZooError(f"That is {size:,} runs, and a sweep takes from 1 to {MOST_RUNS:,}.")
    asked = json.dumps(
        [asdict(spec), str(Path.cwd()), *map(os.environ.get, ("ZOO_DATA_DIR", "ZOO_CACHE_DIR"))], default=str
    )
    sources = source_files(registry.modules, (".py", ".toml"))
    before = read_manifest(out)
    # If neither the command nor any file that it read has changed, neither has a run's identity. Telling
    # that from sizes and times spares a finished sweep the loading of torch and of its data.
    if before and before["stamp"] == _stamp(asked, [*sources, *map(Path, before["read"])]):
        entries = before["entries"]
        if all(entry["run"] and (out / entry["run"] / "result.json").exists() for entry in entries):
            progress.say(f"All {len(entries)} runs have finished already.")
            return entries

    from zoo_core.experiments.batch import Batch

    batch = Batch(spec, out, registry, progress)
    stamp = _stamp(asked, [*sources, *batch.read])

    def record() -> None:
        content = {
            "format": FORMAT,
            "stamp": stamp,
            "read": list(map(str, batch.read)),
            "entries": batch.entries,
        }
        write_whole(out / MANIFEST, json.dumps(content, indent=1))

    record()
    try:
        batch.run(ray, gpu_share)
    finally:
        record()
    return batch.entries


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """None if there is none to go by. The runs' own folders hold everything that matters."""
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None
    return content if isinstance(content, dict) and content.get("format") == FORMAT else None


def _stamp(asked: str, paths: Iterable[Path]) -> str:
    digest = hashlib.sha256(asked.encode())
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            facts = file.stat() if file.is_file() else None
            digest.update(
                repr((str(file), facts and (facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns))).encode()
            )
    return digest.hexdigest()
