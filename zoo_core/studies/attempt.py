"""One of a sweep's runs, whose failure stops no other."""

import time
import traceback
from dataclasses import dataclass

from zoo_core.data.dataset import Dataset
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.progress import Progress
from zoo_core.registry.plugins import Registry
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.resolve import ResolvedRun
from zoo_core.runs.run import execute
from zoo_core.runs.tracking import Trackers


@dataclass(frozen=True)
class PendingRun:
    run: ResolvedRun
    data: Dataset
    folder: RunFolder


def attempt(
    pending: PendingRun, registry: Registry, device: str, progress: Progress, trackers: Trackers
) -> str | None:
    """Start or resume it. Returns what went wrong, if anything did."""
    run, folder = pending.run, pending.folder
    try:
        hardware = Hardware.choose(device, run.precision)
        folder.path.mkdir(parents=True, exist_ok=True)
        with folder.claimed():
            if not folder.result.exists():
                execute(
                    run,
                    pending.data,
                    folder,
                    registry,
                    hardware,
                    progress,
                    time.perf_counter(),
                    trackers,
                    keep_checkpoints=False,
                )
    except ZooError as error:
        return str(error)
    except (Exception, SystemExit) as error:  # a fault in one method's code must not stop the others
        progress.say(traceback.format_exc())
        return f"{type(error).__name__}: {error}"
    return None
