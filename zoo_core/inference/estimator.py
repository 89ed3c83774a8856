"""Any method, as a scikit-learn classifier: arrays in, `fit`, `predict` and scores out."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from zoo_core.data.arrays import as_matrix
from zoo_core.data.dataset import Dataset
from zoo_core.data.importer.additions import texts_in
from zoo_core.data.importer.features import column_names
from zoo_core.data.importer.vectors import embedded_texts
from zoo_core.data.inputs import by_names
from zoo_core.data.pool import with_pool
from zoo_core.data.settings import Setting, evidence_of
from zoo_core.interfaces.data import Labelled
from zoo_core.interfaces.errors import BadValue, ZooError, refuse, some
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.progress import Progress
from zoo_core.model.familiarity import check_reject
from zoo_core.model.served import Served
from zoo_core.recipes.check import check_evidence
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.resolve import resolve
from zoo_core.registry.catalogue import catalogue
from zoo_core.registry.plugins import Registry
from zoo_core.runs import protocol
from zoo_core.runs.evidence import check_pool
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.result import Scores, fields_of
from zoo_core.runs.saved import Stored
from zoo_core.training.trainer import Trainer

RECOMMENDED = catalogue().recommended


class NotFitted(ZooError, NotFittedError):
    pass


@contextmanager
def _as_bad_value() -> Iterator[None]:
    """So that a mistake is caught both as a `ZooError` and, as scikit-learn does, as a `ValueError`."""
    try:
        yield
    except (ZooError, ValueError) as error:
        if isinstance(error, BadValue | NotFitted):
            raise
        raise BadValue(str(error)) from error


class Classifier(ClassifierMixin, BaseEstimator):
    """The arguments are `zoo_core.run`'s. It prints nothing unless it is given a `progress`.

    `class_vectors` is `fit`'s, for where that is called for you. `backbone`, `prompt` and `text_model` are
    `import_data`'s, for classes that are given as texts.

    After `fit`, `classes_` holds all labels in sorted order, and `seen_classes_` those that had rows.
    """

    classes_: np.ndarray
    seen_classes_: np.ndarray

    def __init__(
        self,
        method: str | Path = RECOMMENDED,
        *,
        class_vectors: Mapping[Any, Any] | ArrayLike | None = None,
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
        self.class_vectors, self.backbone, self.prompt, self.text_model = (
            class_vectors,
            backbone,
            prompt,
            text_model,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @_as_bad_value()
    def set_params(self, **changes: Any) -> Self:
        return super().set_params(**changes)

    @_as_bad_value()
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        class_vectors: Mapping[Any, Any] | ArrayLike | None = None,
        unlabelled: ArrayLike | None = None,
    ) -> Self:
        """`class_vectors` maps each label to its vector, or is a matrix whose rows `y` counts from 0.

        In place of vectors it may hold descriptions. With a `backbone` that reads text, a list of names will do.
        The classes that `y` does not have are the unseen ones. `unlabelled` are further rows, of any class.
        With no class vectors, here or in the constructor, the classes are those of `y` and nothing relates them.
        """
        if self.select not in ("val", "last"):
            raise ZooError(f"`select` is '{self.select}'. With no test set here, it must be 'val' or 'last'.")
        registry = Registry()
        config = RecipeConfig(
            self.method, self.preset, self.use or {}, self.set or {}, self.epochs, "features", self.features
        )
        recipe = resolve(config, None, registry).recipe
        X, y = validate_data(self, _plain(X), y, skip_check_array=True)
        rows, y, none = _matrix(X), column_or_1d(y, warn=True), np.zeros(0, dtype=np.int64)
        check_classification_targets(y)
        if len(rows) == 1 and not self.backbone:
            raise ZooError("X has one sample. Give rows of two classes or more.")
        given = self.class_vectors if class_vectors is None else class_vectors
        if given is None:
            given = dict(zip(np.unique(y).tolist(), np.eye(len(np.unique(y))), strict=True))
        names, classes = self._classes(given, rows.shape[1], np.asarray(y).dtype.kind in "iu")
        classes["origin"]["features"] = column_names(getattr(X, "columns", [""]))
        data = Dataset(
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
        self._stored = Stored.of(protocol.refit(recipe, data, setting, trainer, candidates), data)
        self._labels = np.array([names[each] for each in setting.final(data, self.seed).classes])
        self.classes_, self.seen_classes_ = np.sort(self._labels), np.sort(self._labels[: len(data.seen)])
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
            raise NotFitted("This classifier has not been fitted. Call `fit` first.")
        card = self._stored.card
        rows = _matrix(by_names(card.origin["features"], _plain(X), "X"))
        if rows.shape[1] != card.sizes.features:
            raise ZooError(
                f"X has {rows.shape[1]} features, but Classifier is expecting {card.sizes.features} features as input."
            )
        return torch.from_numpy(rows)

    def _scores(self, X: ArrayLike) -> Iterator[torch.Tensor]:
        """With a column for each of `classes_`."""
        rows, order = self._rows(X), torch.from_numpy(self._labels.argsort())
        return (scores.cpu()[:, order] for scores in self._stored.fitted.scores(rows, Progress()))

    @_as_bad_value()
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's label."""
        best = torch.cat([scores.argmax(1) for scores in self._scores(X)])
        return self.classes_[best.numpy()]

    @_as_bad_value()
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Calibrated scores, with a column for each of `classes_`. Of two classes, the second's less the first's."""
        scores = torch.cat(list(self._scores(X))).numpy()
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @_as_bad_value()
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities, with a column for each of `classes_`."""
        scores = torch.cat(list(self._scores(X)))
        return self._stored.fitted.probabilities(scores.double()).numpy()

    @_as_bad_value()
    @torch.no_grad()
    def rejected(self, X: ArrayLike, share: float = 0.05) -> np.ndarray:
        """Whether each row is less familiar than all but this share of known ones."""
        rows, stored = self._rows(X), self._stored
        check_reject(share, stored.familiarity)
        served, batches = (
            Served(stored.fitted, stored.familiarity, share),
            stored.fitted.model.batches(rows, Progress()),
        )
        return (
            torch.cat(list(map(served.rejected, batches))).cpu().numpy()
            if share
            else np.zeros(len(rows), bool)
        )

    @_as_bad_value()
    def evaluate(self, X: ArrayLike, y: ArrayLike) -> Scores:
        """U, S, H, ZSL top-1 and AUSUC, in per cent."""
        rows, fitted = self._rows(X), self._stored.fitted
        labels = torch.from_numpy(_numbered(y, self._labels.tolist(), len(rows)))
        return Scores(
            **fields_of(protocol.test(fitted, Labelled(rows, labels), Progress()).metrics(fitted.calibration))
        )

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """H from 0 to 1; or the per-class accuracy, if `y` has seen classes only or unseen ones only."""
        found = self.evaluate(X, y)
        return next(each for each in (found.harmonic, found.unseen, found.seen) if each is not None) / 100

    def save(self, out: str | Path) -> None:
        """Write a new folder that `zoo predict` and `zoo_core.load` open."""
        if not hasattr(self, "classes_"):
            raise NotFitted("This classifier has not been fitted. Call `fit` first.")
        with RunFolder.created(out, "") as folder:
            self._stored.write(folder)


def _plain(X: Any) -> Any:
    return X.detach().cpu().float().numpy() if isinstance(X, torch.Tensor) else X


def _matrix(X: Any) -> np.ndarray:
    """With scikit-learn's own checks and their words, which its users and tests know."""
    return as_matrix(check_array(X, accept_sparse="csr", allow_nd=True, input_name="X"), "X")


def _numbered(y: ArrayLike, names: list[Hashable], rows: int) -> np.ndarray:
    labels, places = np.ravel(y).tolist(), {name: place for place, name in enumerate(names)}
    if len(labels) != rows:
        raise ZooError(f"X has {rows} rows, and y has {len(labels)} labels. Give one label for each row.")
    if strays := [label for label in dict.fromkeys(labels) if label not in places]:
        raise ZooError(f"y has labels that have no class vector: {some(strays)}. Add them to class_vectors.")
    return np.array([places[label] for label in labels], dtype=np.int64)
