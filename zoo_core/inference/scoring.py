"""GZSL's protocol for scikit-learn's searches and cross-validation: a splitter and a scorer."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import recall_score
from sklearn.model_selection import BaseCrossValidator

from zoo_core.data.splits import draw_share
from zoo_core.evaluation.harmonic import harmonic
from zoo_core.interfaces.errors import BadValue


class HeldOutClasses(BaseCrossValidator):
    """Each fold tests on all rows of some classes, and on `seen_share` of each other class's rows.

    Every class is held out in exactly one of the `n_splits` folds.
    """

    def __init__(self, n_splits: int = 3, *, seen_share: float = 0.2, random_state: int = 0) -> None:
        self.n_splits, self.seen_share, self.random_state = n_splits, seen_share, random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The numbers of each fold's training rows and test rows."""
        names, labels = np.unique(np.ravel(y), return_inverse=True)
        if not (2 <= self.n_splits <= len(names) and 0 < self.seen_share < 1):
            raise BadValue(
                f"n_splits must be from 2 to the number of classes in y ({len(names)}), and seen_share between 0 and 1."
            )
        rng, rows = np.random.default_rng(self.random_state), np.arange(len(labels))
        for held in np.array_split(rng.permutation(len(names)), self.n_splits):
            unseen = np.isin(labels, held)
            test = np.union1d(
                rows[unseen], draw_share(rows[~unseen], labels, self.seen_share, rng, rows, rows[:0])
            )
            yield np.setdiff1d(rows, test), test


def harmonic_scorer(estimator: Any, X: ArrayLike, y: ArrayLike) -> float:
    """H from 0 to 1, for `scoring=`; or the per-class accuracy, if `y` has seen classes only or unseen ones only.

    The seen classes are those that the estimator, or the last step of a pipeline, was fitted on.
    """
    last, y, predicted = estimator, np.ravel(y), estimator.predict(X)
    while hasattr(last, "best_estimator_") or hasattr(last, "steps"):
        last = last.best_estimator_ if hasattr(last, "best_estimator_") else last[-1]
    names = np.unique(y)
    hits = recall_score(y, predicted, labels=names, average=None)
    seen = np.isin(names, getattr(last, "seen_classes_", last.classes_))
    return float(
        hits.mean() if seen.all() or not seen.any() else harmonic(hits[~seen].mean(), hits[seen].mean())
    )
