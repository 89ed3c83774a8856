"""`zoo export`: a saved model as one ONNX file, from rows or pixels to calibrated scores."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from zoo_core.inference.predictor import Predictor, load
from zoo_core.interfaces.backbones import made_up_views
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.part import Sizes
from zoo_core.interfaces.progress import Progress
from zoo_core.model.onnx import check_installed, write_onnx
from zoo_core.system.files import staged


def export(
    model: str | Path,
    out: str | Path,
    *,
    input: str | None = None,
    classes: str | Path | Sequence[str | Path] | Mapping[str, Any] = (),
    unseen_share: float | None = None,
    reject: float = 0.0,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write the new file `out`, if it scores as the model does. The arguments are `zoo export`'s flags."""
    path, progress = Path(out).expanduser(), progress or Progress()
    if path.exists():
        raise ZooError(f"{out} exists already. Remove it, or choose another --out.")
    check_installed()
    predictor = load(model, "cpu", progress).with_options(classes, unseen_share, reject)
    front, view = _photo_side(predictor, input)
    metadata = {
        "classes": predictor.classes,
        "seen": predictor.model.seen,
        "method": predictor.card.recipe.name,
    }
    if view:
        metadata["photos"] = view
    elif names := predictor.card.origin.get("features"):
        metadata["features"] = names
    served = predictor.served(front)
    samples = made_up_views(view["height"], view["width"]) if view else _rows(predictor.card.sizes)
    progress.say("Exporting, and checking the file against the model.")
    with staged(path) as partial:
        try:
            found = write_onnx(
                served, samples, partial, {key: json.dumps(each) for key, each in metadata.items()}
            )
        except ZooError as error:
            raise ZooError(f"{model} was not exported. {error}") from error
    shape = ["batch", *samples.shape[1:]]
    return {"file": str(path), "bytes": path.stat().st_size, "input": shape, "photos": view, **found}


def _photo_side(predictor: Predictor, input: str | None) -> tuple[nn.Module | None, dict[str, Any] | None]:
    """Any backbone that goes in front of the model, and how photos are cut for it. Neither, for features."""
    model, name = predictor.model.model, predictor.folder.path
    takes = ["images"] * (model.takes == "images" or "extraction" in predictor.card.origin)
    takes += [model.takes] * (model.takes != "images")
    if (input := input or takes[0]) not in takes:
        raise ZooError(f"{name} takes {' or '.join(takes)}, not {input}. Leave out --input.")
    if input != "images":
        return None, None
    if model.takes != "images":
        extractor = predictor.reader.extractor
        return extractor.network(Hardware.choose("cpu", "float32")), asdict(extractor.view)
    embedder = model.first.parts.embedder
    if embedder.view is None:
        raise ZooError(
            f"{name} was not exported. The {embedder.label} must say in `view` how it cuts photos."
        )
    return None, asdict(embedder.view)


def _rows(sizes: Sizes) -> Tensor:
    """Made-up ones: signed, and as a ReLU leaves them."""
    rows = torch.randn(
        16, *filter(None, [sizes.positions]), sizes.features, generator=torch.Generator().manual_seed(0)
    )
    return torch.cat([rows, rows.relu()])
