"""`zoo data import`: a user's photos or features, and their classes, become a data set."""

import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from zoo_core.data.catalogue.images import FOLDER
from zoo_core.data.imported import CARD, MAPS, write_imported
from zoo_core.data.importer.plan import ImportConfig, Plan
from zoo_core.data.photos.folders import is_litter
from zoo_core.data.summary import Report, describe
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.progress import Progress
from zoo_core.registry.catalogue import catalogue
from zoo_core.system.files import scratch, staged


def import_data(
    out: str | Path,
    *,
    classes: str | Path | Sequence[str | Path] = (),
    images: str | Path | None = None,
    features: str | Path | None = None,
    labels: str | Path | None = None,
    split: str | Path | None = None,
    unseen: str | Path | Collection[str | Path] = (),
    columns: Mapping[str, str | Collection[str]] | None = None,
    backbone: str | None = None,
    weights: str = "pretrained",
    prompt: str | Sequence[str] = (),
    text_model: str | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    dry_run: bool = False,
    progress: Progress | None = None,
) -> list[Report]:
    """Write a data set to the new or empty folder `out`. The arguments are `zoo data import`'s flags.

    `columns` maps a role to a heading, or to several. Every problem with the inputs is reported in one error,
    before anything slow starts. A dry run stops there, and returns the reading.
    """
    typed, out = str(out), Path(out).expanduser().resolve()
    if out.exists() and (not out.is_dir() or not all(map(is_litter, out.iterdir()))):
        raise ZooError(f"{typed} is in use, and an import never overwrites anything. Choose another folder.")
    config = ImportConfig(
        images=_path(images),
        features=_path(features),
        labels=_path(labels),
        split=_path(split),
        classes=[Path(each).expanduser() for each in _several(classes)],
        unseen=_several(unseen),
        columns=columns or {},
        backbone=backbone,
        weights=weights,
        prompts=[prompt] if isinstance(prompt, str) else prompt,
        text_model=text_model,
        seed=seed,
        device=device,
        precision=precision,
    )
    plan = Plan(config)
    if catalogue().find(typed):
        plan.reading.notes.append(
            f"{typed} is also the name of a built-in data set. Give this one as ./{typed}"
        )
    if dry_run:
        return [plan.report()]
    with _filling(out) as folder:
        data = plan.dataset(out, progress or Progress())
        for file in data.image_files or ():
            (folder / FOLDER / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(Path(images or "").expanduser() / file, folder / FOLDER / file)
        if plan.maps:
            data = replace(data, origin=data.origin | {"maps": plan.maps.write(folder / MAPS)})
        write_imported(data, folder)
    return [describe(data)]


def _path(given: str | Path | None) -> Path | None:
    return Path(given).expanduser() if given else None


def _several(given: str | Path | Collection[str | Path]) -> Collection[str | Path]:
    return [given] if isinstance(given, str | Path) else given


@contextmanager
def _filling(out: Path) -> Iterator[Path]:
    """Yield a hidden folder whose files end up in `out`. A folder that exists stays, since a shell may be in it."""
    if not out.exists():
        with staged(out) as folder:
            folder.mkdir()
            yield folder
        return
    with scratch(out) as folder:
        yield folder
        for path in sorted(folder.iterdir(), key=lambda path: path.name == CARD):
            path.replace(out / path.name)
