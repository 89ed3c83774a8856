"""`--track`: plugins that follow a run."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from zoo_core.interfaces.errors import ZooError, suggest
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.tracking import Record, Started, Tracker
from zoo_core.recipes.document import SECTIONS, leaves
from zoo_core.registry.plugins import Registry
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.resolve import ResolvedRun


def tracker_class(name: str, registry: Registry) -> type[Tracker]:
    if not (entry := registry.trackers.get(name.lower())):
        raise ZooError(
            f"No tracker is called '{name}'. {suggest(name, registry.trackers)}{registry.trouble()}"
        )
    kind = registry.imported(entry.target, "tracker", name.lower())
    if not (isinstance(kind, type) and issubclass(kind, Tracker)):
        raise ZooError(f"The tracker '{name}' must be a subclass of Tracker.")
    return kind


class Trackers:
    """Those that were asked for, each as NAME or NAME=PLACE. They follow one run after another."""

    def __init__(self, asked: str | Iterable[str], registry: Registry, progress: Progress) -> None:
        pairs = (each.partition("=") for each in dict.fromkeys([asked] if isinstance(asked, str) else asked))
        self._all = [
            (name, tracker_class(name.strip(), registry)(place.strip() or None)) for name, _, place in pairs
        ]
        self._following: list[tuple[str, Tracker]] = []
        self._progress = progress

    @contextmanager
    def following(self, run: ResolvedRun, folder: RunFolder) -> Iterator[None]:
        """For a block that writes the run's result."""
        self._following, result = list(self._all), None
        self._tell("start", Started(folder.path.resolve(), settings_of(run)))
        try:
            yield
            result = json.loads(folder.result.read_bytes())
        finally:
            self._tell("finish", result)

    def log(self, record: Record) -> None:
        self._tell("log", record)

    def catch_up(self, run: ResolvedRun, folder: RunFolder) -> None:
        """Tell of a run that has finished elsewhere."""
        with self.following(run, folder):
            for line in folder.log.read_bytes().splitlines():
                self.log(json.loads(line))

    def _tell(self, method: str, news: Any) -> None:
        for name, tracker in list(self._following):
            try:
                line = getattr(tracker, method)(deepcopy(news))
            except Exception as error:  # any library's own, and none of them is worth a run
                self._following.remove((name, tracker))
                line = f"Warning: the tracker '{name}' failed, and the run goes on without it ({type(error).__name__}: {error})."
            if isinstance(line, str):
                self._progress.say(line)


def settings_of(run: ResolvedRun) -> Record:
    found: Record = {"method": run.recipe.name, "preset": run.recipe.preset, "dataset": run.data.name}
    found |= {"semantics": run.data.semantics, "seed": run.seed, "select": run.selection}
    found |= {"unlabelled": run.setting.unlabelled, "shots": run.setting.shots}
    for depth, link in enumerate(reversed(run.recipe.chain())):
        for section in SECTIONS:
            found |= leaves(getattr(link, section), "features." * depth)
    return found
