"""Generalised zero-shot learning. The verbs of the `zoo` command, for Python.

Each loads on first use, so importing this package does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zoo_core.data.commands import add_data as add_data
    from zoo_core.data.commands import check_data as check_data
    from zoo_core.data.commands import fetch_data as fetch_data
    from zoo_core.data.importer.command import import_data as import_data
    from zoo_core.inference.estimator import Classifier as Classifier
    from zoo_core.inference.export import export as export
    from zoo_core.inference.predictor import Predictor as Predictor
    from zoo_core.inference.predictor import load as load
    from zoo_core.inference.scoring import HeldOutClasses as HeldOutClasses
    from zoo_core.inference.scoring import harmonic_scorer as harmonic_scorer
    from zoo_core.inference.update import update as update
    from zoo_core.interfaces.errors import ZooError as ZooError
    from zoo_core.registry.listing import listing as listing
    from zoo_core.registry.plugins import add_plugin as add_plugin
    from zoo_core.reporting.diff import diff as diff
    from zoo_core.reporting.info import info as info
    from zoo_core.reporting.notebook import Report as Report
    from zoo_core.reporting.progress import TerminalProgress as TerminalProgress
    from zoo_core.reporting.report import report as report
    from zoo_core.runs.result import Result as Result
    from zoo_core.runs.resume import evaluate as evaluate
    from zoo_core.runs.resume import resume as resume
    from zoo_core.runs.run import run as run
    from zoo_core.studies.ablate import ablate as ablate
    from zoo_core.studies.sweep import sweep as sweep
    from zoo_core.studies.tune import tune as tune

_HOMES = {
    "Classifier": "inference.estimator",
    "HeldOutClasses": "inference.scoring",
    "Predictor": "inference.predictor",
    "Report": "reporting.notebook",
    "Result": "runs.result",
    "TerminalProgress": "reporting.progress",
    "ZooError": "interfaces.errors",
    "add_data": "data.commands",
    "add_plugin": "registry.plugins",
    "check_data": "data.commands",
    "diff": "reporting.diff",
    "evaluate": "runs.resume",
    "export": "inference.export",
    "harmonic_scorer": "inference.scoring",
    "fetch_data": "data.commands",
    "import_data": "data.importer.command",
    "info": "reporting.info",
    "listing": "registry.listing",
    "load": "inference.predictor",
    "resume": "runs.resume",
    "run": "runs.run",
    "sweep": "studies.sweep",
    "ablate": "studies.ablate",
    "update": "inference.update",
    "tune": "studies.tune",
    "report": "reporting.report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'zoo_core' has no attribute '{name}'")
    return getattr(import_module(f"zoo_core.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
