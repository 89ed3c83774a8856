"""Registers FREE's parts and recipe. Torch stays out of this file, so that `zoo list` is instant."""

from pathlib import Path

from zoo_core.interfaces.hooks import PartEntry, hookimpl

ZOO_API = 1


@hookimpl
def zoo_parts() -> list[PartEntry]:
    return [
        PartEntry("embedder", "refined", "zoo_free.parts:Refined", "FREE's feature refinement module"),
        PartEntry("loss", "margin_centre", "zoo_free.parts:MarginCentre", "FREE's margin centre loss"),
    ]


@hookimpl
def zoo_recipes() -> list[Path]:
    return [Path(__file__).with_name("free.toml")]
