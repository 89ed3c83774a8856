"""Methods and parts that learn from unlabelled rows."""

from pathlib import Path

from zoo_core.interfaces.hooks import PartEntry, hookimpl

PARTS = [
    (
        "refiner",
        "transclip",
        "transclip:TransCLIP",
        "A mixture of Gaussians on the pool, held to any model's probabilities",
    ),
    (
        "loss",
        "pool_critic",
        "critics:PoolCritic",
        "A WGAN between the pool and synthetic rows of all classes",
    ),
    (
        "loss",
        "descriptor_critic",
        "critics:DescriptorCritic",
        "A WGAN between decoded and real class vectors",
    ),
    (
        "loss",
        "pool_descriptor",
        "critics:PoolDescriptor",
        "The error of class vectors decoded from synthetic rows of all classes",
    ),
]


@hookimpl
def zoo_parts() -> list[PartEntry]:
    return [PartEntry(role, name, f"{__name__}.{target}", summary) for role, name, target, summary in PARTS]


@hookimpl
def zoo_recipes() -> list[Path]:
    return sorted(Path(__file__).parent.glob("recipes/*.toml"))
