"""`zoo ablate`: a method beside variants of itself, under shared seeds."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.document import Document
from zoo_core.registry.plugins import Registry
from zoo_core.runs.config import RunConfig
from zoo_core.studies.plan import Execution, Sweep, Variant, names
from zoo_core.studies.sweep import carry_out

FULL = "full"


def ablate(
    method: str | Path,
    datasets: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    drop: Iterable[str] = (),
    swap: Iterable[tuple[str, Any]] | Mapping[str, Any] = (),
    seeds: Iterable[int] = (0, 1, 2),
    ray: str | None = None,
    gpu_share: float = 1.0,
    track: str | Sequence[str] = (),
    skip_invalid: bool = False,
    progress: Progress | None = None,
    **shared: Any,
) -> list[dict[str, Any]]:
    """Run the method whole, and once for each change. With no change given, the recipe's own ablations run.

    An item of `drop` is a slot, or several with commas between them. `swap` has (slot, part) or (setting, value).
    """
    variants = [
        Variant(f"without {slots}", changes=dict.fromkeys(map(str.strip, slots.split(",")), "none"))
        for slots in names(drop)
    ]
    variants += [
        Variant(f"{key}={value}", changes={key: value})
        for key, value in (swap.items() if isinstance(swap, Mapping) else swap)
    ]
    registry = Registry()
    if not variants:
        document = Document.find(method, registry)
        for name, changes in document.content.get("ablations", {}).items():
            variants.append(
                Variant(
                    name,
                    changes.get("method"),
                    {key: value for key, value in changes.items() if key != "method"},
                )
            )
        if not variants:
            raise ZooError(f"{document.label} has no ablations of its own. Name some with --drop or --swap.")
    sweep = Sweep(
        [str(method)], names(datasets), list(seeds), [Variant(FULL), *variants], RunConfig.of(**shared)
    )
    return carry_out(
        sweep, Path(out), Execution(ray, gpu_share, track, skip_invalid), registry, progress or Progress()
    )
