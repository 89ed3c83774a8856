"""`zoo predict --explain`: the folder of reasons."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from zoo_core.inference.pictures import picture_of
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.photos import Photo, View

LINES = "explanations.jsonl"


def check_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ZooError(f"{folder} is in use, and is never overwritten. Choose another folder for --explain.")


def written(
    explained: Iterable[tuple[Photo | None, dict[str, Any]]], view: View | None, folder: Path
) -> Iterator[dict[str, Any]]:
    """Each record goes to a file of JSON lines. One of a photo is drawn too, and names its `picture`."""
    with ExitStack() as stack:
        for number, (photo, record) in enumerate(explained):
            if not number:  # a refused input leaves no folder
                folder.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context((folder / LINES).open("w", encoding="utf-8"))
            if photo is not None:
                stem = re.sub(r"[^\w.+-]+", "_", Path(str(photo)).stem)[:60]
                record["explanation"]["picture"] = str(path := folder / f"{number:04}-{stem}.png")
                picture_of(photo, view, record).save(path, compress_level=1)
            print(json.dumps(record), file=file, flush=photo is not None)
            yield record
