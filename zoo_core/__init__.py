"""Generalised zero-shot learning. The verbs of the `zoo` command, for Python.

Each loads on first use, so importing this package does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zoo_core.experiments.ablate import ablate as ablate
    from zoo_core.experiments.datasets import add_data as add_data
    from zoo_core.experiments.datasets import check_data as check_data
    from zoo_core.experiments.datasets import fetch_data as fetch_data
    from zoo_core.experiments.estimator import Classifier as Classifier
    from zoo_core.experiments.importing import import_data as import_data
    from zoo_core.experiments.info import info as info
    from zoo_core.experiments.predictor import Predictor as Predictor
    from zoo_core.experiments.predictor import load as load
    from zoo_core.experiments.result import Result as Result
    from zoo_core.experiments.run import evaluate as evaluate
    from zoo_core.experiments.run import resume as resume
    from zoo_core.experiments.run import run as run
    from zoo_core.experiments.sweep import sweep as sweep
    from zoo_core.experiments.tune import tune as tune
    from zoo_core.interfaces.errors import ZooError as ZooError
    from zoo_core.registry.listing import listing as listing
    from zoo_core.registry.plugins import add_plugin as add_plugin
    from zoo_core.reporting.progress import TerminalProgress as TerminalProgress
    from zoo_core.reporting.report import report as report

_HOMES = {
    "Classifier": "experiments.estimator",
    "Predictor": "experiments.predictor",
    "Result": "experiments.result",
    "TerminalProgress": "reporting.progress",
    "ZooError": "interfaces.errors",
    "add_data": "experiments.datasets",
    "add_plugin": "registry.plugins",
    "check_data": "experiments.datasets",
    "evaluate": "experiments.run",
    "fetch_data": "experiments.datasets",
    "import_data": "experiments.importing",
    "info": "experiments.info",
    "listing": "registry.listing",
    "load": "experiments.predictor",
    "resume": "experiments.run",
    "run": "experiments.run",
    "sweep": "experiments.sweep",
    "ablate": "experiments.ablate",
    "tune": "experiments.tune",
    "report": "reporting.report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'zoo_core' has no attribute '{name}'")
    return getattr(import_module(f"zoo_core.{_HOMES[name]}"), name)
