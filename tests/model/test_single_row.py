"""One dict is read exactly as a table's row is."""

import datetime
import enum
import pickle
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import lambdafair as lf
from lambdafair.exceptions import UnseenLabelWarning
from support.golden import KINDS, LOANS, compute_scores, get_fitted_model, make_rows, to_records

ROW = to_records(LOANS.X)[0]
Tenure = enum.StrEnum("Tenure", ["rent"])
LABELS = ["3", "2.5", "true", "rent", "self employed", "café", "0", "9007199254740993", "?"]
VALUES = [
    *[None, np.nan, pd.NA, pd.NaT, "", " ", "N/A", "?", Decimal("NaN"), np.float32("nan")],
    *[3, 3.0, "3.00", " 3 ", "3e0", np.int8(3), np.uint64(3), Decimal(3), 2.5, "2.50", 7, -0.0],
    *[np.float32(2.5), np.float64(2.5), np.float16(2.5), Fraction(5, 2), 2**53 + 1, 2**70],
    *[True, False, np.True_, "TRUE", "Rent", np.str_("rent"), Tenure.rent, "boat", "1,200"],
    *["SELF\tEmployed ", "CAFE\u0301", np.inf, -np.inf, "inf", "1e999"],
    *[datetime.date(2020, 1, 1), 1j, b"rent", [3], {"a": 3}],
]


def outcome(call):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            return call(), [str(warning.message) for warning in caught]
        except (TypeError, ValueError) as error:
            return type(error)


@pytest.mark.parametrize("column", [[*LABELS, None], [-1, 0, 1, 2.5, 3, 7, 2**53, None]])
def test_predict_one_value_types_match_table(column):
    # A class per value, so that two readings cannot share a score.
    X, y = pd.DataFrame({"x": column * 5}), list(range(len(column))) * 5
    model = lf.FairTreeClassifier(0, min_samples_leaf=1).fit(X, y)
    assert model.score(X, y) == 1
    for value in VALUES:
        row = {"x": value}
        fast = outcome(lambda row=row: list(model.predict_proba_one(row).values()))
        assert fast == outcome(lambda row=row: model.predict_proba([row])[0].tolist()), value


@pytest.mark.parametrize("kind", KINDS)
def test_predict_one_is_bit_identical_to_batch(kind):
    model, rows = get_fitted_model(kind), make_rows(200)[:-1]
    assert [list(model.predict_proba_one(row).values()) for row in rows] == compute_scores(
        model, rows
    )
    assert [model.predict_one(row) for row in rows] == model.predict(rows).tolist()


def test_predict_one_builds_no_table(monkeypatch):
    model = get_fitted_model("fair_tree")
    expected = model.predict_proba_one(ROW)
    monkeypatch.setattr("lambdafair._estimators.base.read_frame", None)
    assert (
        model.predict_proba_one({**ROW, "credit_score": np.int64(ROW["credit_score"])}) == expected
    )


def test_predict_one_ignores_order_and_extra_columns():
    model = get_fitted_model("fair_tree")
    bare = {name: ROW[name] for name in reversed(ROW) if name not in LOANS.protected}
    for row in [{**bare, "notes": [1]}, MappingProxyType(ROW), LOANS.X.iloc[0]]:
        assert model.predict_proba_one(row) == dict(enumerate(compute_scores(model, ROW)[0]))


def test_predict_one_absent_column_raises():
    row = {name.replace("income", "incme"): value for name, value in ROW.items()}
    for given in [row, defaultdict(float, row)]:
        with pytest.raises(ValueError, match=r"lacks 'income'.*'incme'"):
            get_fitted_model("fair_tree").predict_proba_one(given)


def test_predict_one_invalid_row_error_names_cause():
    model = get_fitted_model("fair_tree")
    with pytest.raises(ValueError, match=r"income.*1,200"):
        model.predict_proba_one({**ROW, "income": "1,200"})
    with pytest.raises(TypeError, match="not be a list"):
        model.predict_proba_one([ROW])
    with pytest.raises(ValueError, match="more than one column"):
        model.predict_proba_one(pd.concat([LOANS.X.iloc[0]] * 2))
    with pytest.raises(TypeError, match="not a table"):
        model.predict_proba_one(LOANS.X)
    with pytest.raises(NotFittedError):
        lf.FairTreeClassifier().predict_proba_one(ROW)


def test_predict_one_unseen_category_warns_at_caller():
    with pytest.warns(UnseenLabelWarning, match="'housing' in 1") as caught:
        get_fitted_model("fair_tree").predict_proba_one({**ROW, "housing": "boat"})
    assert caught[0].filename == __file__


def test_predict_one_after_refit_uses_new_model():
    model = lf.FairTreeClassifier(0).fit(LOANS.X, LOANS.y)
    before = model.predict_proba_one(ROW)
    assert pickle.loads(pickle.dumps(model)).predict_proba_one(ROW) == before
    assert model.fit(LOANS.X, 1 - LOANS.y).predict_proba_one(ROW)[0] == before[1]


def test_predict_one_is_thread_safe():
    model, rows = get_fitted_model("fair_tree"), to_records(LOANS.X)
    with ThreadPoolExecutor(4) as pool:
        answers = [list(answer.values()) for answer in pool.map(model.predict_proba_one, rows)]
    assert answers == compute_scores(model, rows)
