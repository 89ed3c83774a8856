"""`blend`: the zoo's own recipe."""

from pathlib import Path

from zoo_core.interfaces.hooks import PartEntry, hookimpl

PARTS = [
    (
        "scaler",
        "within_class",
        "axes:WithinClassAxes",
        "Principal components, turned to the axes of within-class spread",
    ),
    (
        "classifier",
        "kernel_means",
        "means:KernelMeans",
        "Cosine to class means, predicted by kernel ridge regression",
    ),
    (
        "classifier",
        "prior_means",
        "prior:PriorMeans",
        "kernel_means, starting from plain zero-shot where features and class vectors share a space",
    ),
]


@hookimpl
def zoo_parts() -> list[PartEntry]:
    return [PartEntry(role, name, f"{__name__}.{target}", summary) for role, name, target, summary in PARTS]


@hookimpl
def zoo_recipes() -> list[Path]:
    return sorted(Path(__file__).parent.glob("recipes/*.toml"))
