"""Any method, in the manner of scikit-learn: arrays in, `fit`, `predict` and scores out."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from zoo_core.data.arrays import as_matrix, not_finite
from zoo_core.data.dataset import Dataset
from zoo_core.data.importer.additions import texts_in
from zoo_core.data.importer.features import column_names
from zoo_core.data.importer.vectors import embedded_texts
from zoo_core.data.inputs import in_order_of
from zoo_core.data.pool import with_pool
from zoo_core.data.settings import Setting, evidence_of
from zoo_core.interfaces.data import Labelled
from zoo_core.interfaces.errors import ZooError, refuse, some, suggest
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.check import check_evidence
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.resolve import resolve
from zoo_core.registry.catalogue import catalogue
from zoo_core.registry.plugins import Registry
from zoo_core.runs import protocol
from zoo_core.runs.evidence import check_pool
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.result import Scores, fields_of
from zoo_core.runs.saved import save_model
from zoo_core.training.trainer import Trainer

RECOMMENDED = catalogue().recommended


class Classifier:
    """The arguments are `zoo_core.run`'s. It prints nothing unless it is given a `progress`.

    `backbone`, `prompt` and `text_model` are `import_data`'s, for classes that are given as texts.

    After `fit`, `classes_` holds the labels: the seen ones, then the unseen ones.
    """

    classes_: np.ndarray

    def __init__(
        self,
        method: str | Path = RECOMMENDED,
        *,
        preset: str | None = None,
        features: str | Path | None = None,
        use: Mapping[str, str] | None = None,
        set: Mapping[str, Any] | None = None,
        epochs: int | None = None,
        seed: int = 0,
        select: str = "val",
        device: str = "auto",
        backbone: str | None = None,
        prompt: str | Sequence[str] = (),
        text_model: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.method, self.preset, self.features, self.use, self.set = method, preset, features, use, set
        self.epochs, self.seed, self.select, self.device, self.progress = (
            epochs,
            seed,
            select,
            device,
            progress,
        )
        self.backbone, self.prompt, self.text_model = backbone, prompt, text_model

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in signature(type(self)).parameters}

    def set_params(self, **changes: Any) -> Self:
        for name, value in changes.items():
            if name not in self.get_params():
                raise ZooError(f"There is no parameter '{name}'. {suggest(name, self.get_params())}")
            setattr(self, name, value)
        return self

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        class_vectors: Mapping[Any, Any] | ArrayLike,
        unlabelled: ArrayLike | None = None,
    ) -> Self:
        """`class_vectors` maps each label to its vector, or is a matrix whose rows `y` counts from 0.

        In place of vectors it may hold descriptions. With a `backbone` that reads text, a list of names will do.
        The classes that `y` does not have are the unseen ones. `unlabelled` are further rows, of any class.
        """
        if self.select not in ("val", "last"):
            raise ZooError(f"`select` is '{self.select}'. With no test set here, it must be 'val' or 'last'.")
        registry = Registry()
        config = RecipeConfig(
            self.method, self.preset, self.use or {}, self.set or {}, self.epochs, "features", self.features
        )
        recipe = resolve(config, None, registry).recipe
        rows, none = as_matrix(X, "X"), np.zeros(0, dtype=np.int64)
        names, classes = self._classes(class_vectors, rows.shape[1], np.asarray(y).dtype.kind in "iu")
        classes["origin"]["features"] = column_names(getattr(X, "columns", [""]))
        self._data = data = Dataset(
            name="X",
            location="",
            features=rows,
            labels=_numbered(y, names, len(rows)),
            class_names=list(map(str, names)),
            trainval=np.arange(len(rows)),
            test_seen=none,
            test_unseen=none,
            **classes,
        )
        refuse("Cannot fit", data.problems())
        protocol.check_rows(recipe, data, registry)
        trainer, setting = (
            Trainer(registry, Hardware.choose(self.device), self.seed, self.progress or Progress()),
            Setting(unlabelled=None if unlabelled is None else "separate"),
        )
        if unlabelled is not None:
            check_pool(recipe, registry)
            data = with_pool(data, unlabelled, self.device, trainer.progress)
        check_evidence(
            recipe, evidence_of(replace(setting.final(data, self.seed), train=none), data).offers(), registry
        )
        candidates = protocol.validate(recipe, data, setting, trainer) if self.select == "val" else []
        self._trained = protocol.refit(recipe, data, setting, trainer, candidates)
        self.classes_ = np.array([names[each] for each in setting.final(data, self.seed).classes])
        return self

    def _classes(self, given: Any, width: int, numbered: bool) -> tuple[list[Hashable], dict[str, Any]]:
        """The labels, and the fields of a `Dataset` that say what they are."""
        attributes = column_names(getattr(given, "columns", [""]))
        if hasattr(given, "columns"):  # a data frame's index holds the labels
            given = dict(zip(given.index, np.asarray(given), strict=True))
        elif isinstance(given, list | tuple | np.ndarray) and all(isinstance(each, str) for each in given):
            given = dict(enumerate(given)) if numbered else dict.fromkeys(given)
        if isinstance(given, Mapping) and (texts := texts_in(given)):
            return list(given), embedded_texts(
                list(given),
                texts,
                width,
                self.backbone,
                self.prompt,
                self.text_model,
                self.progress or Progress(),
            )
        vectors = as_matrix(list(given.values()) if isinstance(given, Mapping) else given, "class_vectors")
        names: list[Hashable] = list(given if isinstance(given, Mapping) else range(len(vectors)))
        return names, {"class_vectors": vectors, "origin": {"attributes": attributes}}

    def _rows(self, X: ArrayLike) -> torch.Tensor:
        if not hasattr(self, "classes_"):
            raise ZooError("This classifier has not been fitted. Call `fit` first.")
        rows, width = in_order_of(self._data.origin["features"], X, "X"), self._data.features.shape[1]
        if rows.shape[1] != width:
            raise ZooError(f"X has {rows.shape[1]} features a row, and the classifier was fitted on {width}.")
        refuse("Cannot predict", not_finite("X", [rows]))
        return torch.from_numpy(rows)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's label."""
        best = [scores.argmax(1).cpu().numpy() for scores in self._scores(X)]
        return self.classes_[np.concatenate(best)]

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Calibrated scores, with a column for each of `classes_`."""
        return np.concatenate([scores.cpu().numpy() for scores in self._scores(X)])

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities, with a column for each of `classes_`."""
        scores = torch.from_numpy(self.decision_function(X))
        return self._trained.fitted.probabilities(scores).numpy()

    def _scores(self, X: ArrayLike) -> Iterator[torch.Tensor]:
        rows = self._rows(X)
        return self._trained.fitted.scores(rows, Progress())

    def evaluate(self, X: ArrayLike, y: ArrayLike) -> Scores:
        """U, S, H, ZSL top-1 and AUSUC, in per cent."""
        rows, fitted = self._rows(X), self._trained.fitted
        labels = torch.from_numpy(_numbered(y, self.classes_.tolist(), len(rows)))
        return Scores(
            **fields_of(protocol.test(fitted, Labelled(rows, labels), Progress()).metrics(fitted.calibration))
        )

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """H from 0 to 1; or the per-class accuracy, if `y` has seen classes only or unseen ones only."""
        found = self.evaluate(X, y)
        return next(each for each in (found.harmonic, found.unseen, found.seen) if each is not None) / 100

    def save(self, out: str | Path) -> None:
        """Write a new folder that `zoo predict` and `zoo_core.load` open."""
        with RunFolder.created(out, "") as folder:
            save_model(folder, self._trained, self._data)


def _numbered(y: ArrayLike, names: list[Hashable], rows: int) -> np.ndarray:
    labels, places = np.ravel(y).tolist(), {name: place for place, name in enumerate(names)}
    if len(labels) != rows:
        raise ZooError(f"X has {rows} rows, and y has {len(labels)} labels. Give one label for each row.")
    if strays := [label for label in dict.fromkeys(labels) if label not in places]:
        raise ZooError(f"y has labels that have no class vector: {some(strays)}. Add them to class_vectors.")
    return np.array([places[label] for label in labels], dtype=np.int64)
