"""The core's own parts, registered through the same hooks as anyone's."""

from zoo_core.interfaces.hooks import PartEntry, hookimpl


@hookimpl
def zoo_parts() -> list[PartEntry]:
    return [
        PartEntry("loss", "own", "zoo_core.interfaces.plain:OwnLoss", "The `loss` method of a plain module"),
        PartEntry("stage", "steps", "zoo_core.training.steps:Steps", "Repeats a list of optimiser steps"),
        PartEntry(
            "batches", "shuffled", "zoo_core.interfaces.stage:Batches", "Shuffled passes over the rows"
        ),
        PartEntry(
            "batches", "random", "zoo_core.training.draws:RandomDraws", "Independent draws of distinct rows"
        ),
    ]
