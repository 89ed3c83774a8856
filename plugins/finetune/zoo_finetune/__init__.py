"""A backbone that is trained on the seen classes, for other methods to take their features from."""

from pathlib import Path

from zoo_core.interfaces.hooks import PartEntry, hookimpl

PARTS = [
    ("embedder", "pooled_backbone", "parts:PooledBackbone", "The mean of a timm backbone's final map"),
    ("loss", "seen_entropy", "parts:SeenEntropy", "Cross-entropy of a layer over the seen classes"),
]


@hookimpl
def zoo_parts() -> list[PartEntry]:
    return [PartEntry(role, name, f"{__name__}.{target}", summary) for role, name, target, summary in PARTS]


@hookimpl
def zoo_recipes() -> list[Path]:
    return sorted(Path(__file__).parent.glob("recipes/*.toml"))
