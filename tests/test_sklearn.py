"""`Classifier` inside scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import zoo_core
from helpers import shrunk, toy_arrays
from zoo_core import Classifier, HeldOutClasses, ZooError, harmonic_scorer

ARRAYS = toy_arrays(classes=24)
NAMES = np.array([f"kind {23 - each}" for each in range(24)])
X, Y = ARRAYS["features"].T, NAMES[ARRAYS["labels"].ravel() - 1]
VECTORS = dict(zip(NAMES, ARRAYS["att"].T, strict=True))


# More scalings or larger grids would only repeat each fit on the same code.
FEW = {"scalings": [], "classifier.shrinkage": 1, "classifier.width": 3, "classifier.ridge": 0.1}


@parametrize_with_checks([Classifier(set=FEW)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_each_class_is_held_out_once_and_the_others_are_on_both_sides():
    folds = list(HeldOutClasses(4).split(X, Y))
    assert sorted(name for train, _ in folds for name in set(Y) - set(Y[train])) == sorted(NAMES)
    for train, test in folds:
        assert (sorted([*train, *test]), set(Y[test]), len(train)) == (list(range(240)), set(Y), 18 * 8)
    with pytest.raises(ValueError, match="number of classes"):
        list(HeldOutClasses(30).split(X, Y))


def test_a_search_over_a_pipeline_holds_classes_out_and_scores_h():
    pipeline = make_pipeline(StandardScaler(), Classifier("sae", class_vectors=VECTORS))
    grid = {"classifier__set": [{"feature_scaler.components": count} for count in (1, 8)]}
    search = GridSearchCV(pipeline, grid, cv=HeldOutClasses(), scoring=harmonic_scorer, error_score="raise")
    search.fit(X[:200], Y[:200])
    assert search.best_params_ == {"classifier__set": {"feature_scaler.components": 8}}
    assert harmonic_scorer(search, X, Y) == pytest.approx(search.best_estimator_.score(X, Y))
    assert search.best_score_ > 0.6


def test_frames_and_sparse_rows_cross_validate_as_arrays_do():
    frame = pd.DataFrame(X).add_prefix("x")
    plain, *others = (
        cross_val_score(
            Classifier("sae"), rows, pd.Series(Y), cv=HeldOutClasses(), params={"class_vectors": VECTORS}
        )
        for rows in (X, frame, sparse.csr_matrix(X))
    )
    np.testing.assert_allclose(others, [plain, plain])
    assert plain.min() > 0.6


def test_scikit_learns_metrics_read_the_columns_rightly():
    model = Classifier().fit(X[:200], Y[:200], VECTORS)
    assert (model.classes_.tolist(), model.seen_classes_.tolist()) == (sorted(NAMES), sorted(NAMES[:20]))
    assert log_loss(Y, model.predict_proba(X)) < 1


def test_an_unpickled_classifier_predicts_saves_and_takes_classes():
    model = Classifier("cegzsl", set=shrunk()).fit(X[:200], Y[:200], VECTORS)
    again = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(again.decision_function(X), model.decision_function(X))
    again.save("model")
    assert zoo_core.load("model").predict(sparse.csr_array(X)) == model.predict(X).tolist()
    assert len(zoo_core.load("model").with_classes({"new": np.ones(6)}).classes) == 25


def test_a_mistake_is_both_a_zoo_error_and_a_value_error():
    for call in (
        lambda: Classifier().predict(X),
        lambda: Classifier().fit(X * np.nan, Y),
        lambda: Classifier("none").fit(X, Y),
    ):
        with pytest.raises(ZooError) as caught:
            call()
        assert isinstance(caught.value, ValueError)
