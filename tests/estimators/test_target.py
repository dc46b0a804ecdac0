"""The classes of y, the order of its rows, and fits that end in one decision."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lambdafair as lf
from lambdafair._data.alignment import check_row_order
from lambdafair.exceptions import OneDecisionWarning

X = pd.DataFrame({"income": np.arange(300) % 100 * 1.5})
IS_HIGH = X.income > 75


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pd.Categorical, pl.Series])
@pytest.mark.parametrize(
    "classes", [("approved", "Denied"), (" >50K", " <=50K"), ("9", "10"), (True, False), (9, 10)]
)
def test_fit_classes_equal_numpy_unique(classes, convert):
    labels = [classes[is_high] for is_high in IS_HIGH]
    model = lf.FairTreeClassifier(min_fairness=0).fit(X, convert(labels))
    assert model.classes_.tolist() == np.unique(labels).tolist()
    assert model.predict(X).tolist() == labels


def test_fit_ordered_categorical_classes_equal_numpy_unique():
    y = pd.Categorical(np.where(IS_HIGH, "high", "low"), ["low", "medium", "high"], ordered=True)
    assert lf.FairTreeClassifier(min_fairness=0).fit(X, y).classes_.tolist() == ["high", "low"]


def test_fit_two_spellings_of_one_class_raise():
    with pytest.raises(ValueError, match="'Yes' and 'yes '"):
        lf.FairTreeClassifier().fit(X, ["Yes", "yes ", "no"] * 100)


def test_fit_bytes_classes_raise():
    with pytest.raises(TypeError, match="decode"):
        lf.FairTreeClassifier().fit(X, np.where(IS_HIGH, b"yes", b"no"))


@pytest.mark.parametrize("seed", range(5))
def test_row_order_raises_only_for_permutation(seed):
    for first, second in np.random.default_rng(seed).integers(3, size=(40, 2, 3)).tolist():
        indexes = {"X": pd.Index(first), "y": pd.Index(second)}
        if first != second and sorted(first) == sorted(second):
            with pytest.raises(ValueError, match="different orders"):
                check_row_order(**indexes)
        else:
            check_row_order(**indexes)


def test_score_permuted_index_raises():
    model = lf.CertifiedTreeClassifier().fit(X, IS_HIGH)
    with pytest.raises(ValueError, match="X and y have the same index"):
        model.score(X[::-1], IS_HIGH)
    with pytest.raises(ValueError, match="X and sample_weight have the same index"):
        model.score(X, IS_HIGH, X.income[::-1])
    assert model.score(X[::-1], IS_HIGH[::-1]) == np.mean(model.predict(X) == IS_HIGH)


def test_fit_permuted_index_raises():
    model = lf.FairTreeClassifier()
    with pytest.raises(ValueError, match="X and y have the same index"):
        model.fit(X[::-1], IS_HIGH)
    with pytest.raises(ValueError, match="X and sample_weight have the same index"):
        model.fit(X, IS_HIGH, X.income[::-1])
    with pytest.raises(ValueError, match="X_test and y_test have the same index"):
        lf.tradeoff(model, X, IS_HIGH, min_fairness=0, test=(X, IS_HIGH[::-1]))


@pytest.mark.parametrize(
    "estimator", [lf.FairTreeClassifier, lf.CertifiedTreeClassifier, lf.CertifiedForestClassifier]
)
def test_fit_rare_class_warns_of_one_decision(estimator):
    table = pd.DataFrame({"income": np.arange(2000) % 2})
    y = (table.income == 1) & (np.arange(2000) < 500)
    with pytest.warns(OneDecisionWarning, match="same decision, False. If one class is rare"):
        assert not estimator().fit(table, y).predict(table).any()


def test_fit_balancing_to_one_decision_names_cause():
    y = X.income > 130
    model = lf.FairTreeClassifier(1, similarity=lf.Similarity(scales={"income": 100}))
    with pytest.warns(OneDecisionWarning, match=f"Balancing caused this.* {y.sum()} rows"):
        assert not model.fit(X, y).predict(X).any()
    with pytest.warns(OneDecisionWarning, match=r"= \(1.0, 0.0\) the tree.*Balancing"):
        lf.tradeoff(model, X, y, min_fairness=[0, 1])
