"""`zoo update`: a saved model takes in classes, labelled examples and unlabelled rows, and is saved anew."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from zoo_core.data.imported import backbone_in
from zoo_core.data.importer.examples import read_examples
from zoo_core.data.importer.words import key_of
from zoo_core.inference.classes import refitted, stored_rows
from zoo_core.inference.predictor import Given, Predictor, load
from zoo_core.interfaces.data import Inputs, Labelled
from zoo_core.interfaces.errors import ZooError, refuse, some
from zoo_core.interfaces.progress import Progress
from zoo_core.model.adaptation import Adaptation
from zoo_core.model.fitted import FittedModel
from zoo_core.registry.catalogue import catalogue
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.known import plain_rows_of
from zoo_core.runs.saved import Stored, familiarity_in

NOTHING = "Nothing was updated"


def update(
    model: str | Path,
    out: str | Path,
    *,
    classes: str | Path | Sequence[str | Path] | Mapping[str, Any] = (),
    images: str | Path | None = None,
    features: Given | None = None,
    labels: str | Path | Sequence[str] | None = None,
    unlabelled: Given | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write the model, with all that is added, to the new folder `out`. The arguments are `zoo update`'s flags.

    `features` and `unlabelled` may be arrays, and `labels` a list of class names.
    """
    has_examples = images is not None or features is not None
    if not (classes or has_examples or unlabelled is not None):
        raise ZooError(
            "Give something to add: --classes, --images, --features with --labels, or --unlabelled."
        )
    if (images is not None and features is not None) or (labels is not None and not has_examples):
        raise ZooError("Give the examples as either --images DIR or --features FILE, with any --labels.")
    if Path(out).expanduser().resolve().is_relative_to(Path(model).expanduser().resolve()):
        raise ZooError(f"{model} is never changed. Choose an --out that is outside it.")
    RunFolder(out).check_free()
    old = load(model, device, progress)
    refuse(NOTHING, _beyond(old, has_examples, unlabelled is not None))
    new, examples = old.with_classes(classes) if classes else old, None
    if has_examples:
        new, examples = _with_examples(new, images, features, labels)
    pool = None if unlabelled is None else new.reader.whole(unlabelled, NOTHING)

    fitted, rows = new.model, None
    if fitted.model.final_classifier.refits:
        rows = stored_rows(old.folder, fitted.model)
        if examples:
            more = cast(torch.Tensor, fitted.model.scaled(examples.inputs, new.progress))
            rows = Labelled(
                torch.cat([rows.inputs, more]), torch.cat([rows.labels, examples.labels.to(rows.labels)])
            )
            refitted(fitted.model, new.card, rows)
            fitted = FittedModel.of(fitted.model, fitted.calibration, fitted.temperature)
    if pool is not None or (examples and fitted.model.final_classifier.adapts):
        fitted = Adaptation(fitted, examples, pool, None, new.progress).with_choice()
    added = {
        "classes": len(new.classes) - len(old.classes),
        "examples": len(examples or ()),
        "unlabelled": 0 if pool is None else len(pool),
    }
    card = new.card.model_copy(
        update={"calibration": fitted.calibration, "updates": [*new.card.updates, added]}
    )
    familiarity = familiarity_in(old.folder, fitted.model.device)
    if familiarity and examples:
        familiarity.add(plain_rows_of(fitted.model, examples.inputs), examples.labels.to(fitted.model.device))
    with RunFolder.created(out, "") as folder:
        Stored(fitted, card, rows, familiarity, backbone_in(old.folder.path)).write(folder)
    return {"model": str(folder.path), "added": added, "classes": len(new.classes)}


def _beyond(predictor: Predictor, examples: bool, pool: bool) -> list[str]:
    """What this method cannot take once it is trained."""
    model, name = predictor.model.model, predictor.card.recipe.name
    classifier, best = model.final_classifier, catalogue().recommended
    problems = []
    if examples and not (classifier.adapts or (classifier.refits and classifier.takes_shots)):
        problems.append(
            f"{name} cannot take examples once it is trained. Add them to the data set and run again, "
            f"or use a {best} model. --classes alone works."
        )
    if pool and not (classifier.adapts or model.refiner):
        problems.append(
            f"{name} cannot take unlabelled rows once it is trained. Give them to `zoo run --unlabelled`, "
            f"or use a {best} model. --classes alone works."
        )
    return problems


def _with_examples(
    predictor: Predictor, images: str | Path | None, features: Any, labels: Any
) -> tuple[Predictor, Labelled[Inputs]]:
    """A model that goes by names takes a new class from its examples' label."""
    by_name = "tower" in predictor.card.origin
    given, names = read_examples(
        images, features, labels, predictor.classes, by_name, predictor.card.origin, predictor.progress
    )
    known = set(map(key_of, predictor.classes))
    if new := list({key_of(name): name for name in sorted(set(names)) if key_of(name) not in known}.values()):
        if not by_name:
            raise ZooError(
                f"The model has no class {some(new)}. Correct the labels, or describe it with --classes."
            )
        predictor = predictor.with_classes(dict.fromkeys(new))
    inputs = predictor.reader.whole(given, NOTHING)
    if len(inputs) != len(names):
        raise ZooError(f"There are {len(inputs)} examples and {len(names)} labels. Give one label for each.")
    places = {key_of(name): place for place, name in enumerate(predictor.classes)}
    return predictor, Labelled(inputs, torch.from_numpy(np.array([places[key_of(name)] for name in names])))
