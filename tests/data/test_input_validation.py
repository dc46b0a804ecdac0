"""Table formats, dtypes and invalid columns in fit and predict."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lambdafair as lf
from lambdafair.exceptions import ConstantModelWarning, UnseenLabelWarning

ROW_COUNT = 600


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "income": np.where(
                rng.random(ROW_COUNT) < 0.1, np.nan, rng.normal(50, 10, ROW_COUNT).round(1)
            ),
            "age": rng.integers(20, 60, ROW_COUNT),
            "job": rng.choice(
                np.array(["Clerk", "Nurse", "Self employed", None], dtype=object), ROW_COUNT
            ),
            "owner": rng.random(ROW_COUNT) < 0.5,
            "sex": rng.choice(["Female", "Male"], ROW_COUNT),
        }
    )


@pytest.fixture
def y(X):
    noise = np.random.default_rng(1).normal(0, 5, ROW_COUNT)
    return (X.income.fillna(40) + X.age / 2 + 9 * (X.job == "Nurse") + 5 * X.owner + noise > 73) * 1


def fit_tree(X, y, protected=(4,), **similarity):
    model = lf.FairTreeClassifier(protected=protected, min_samples_leaf=10)
    return model.set_params(similarity=lf.Similarity(**similarity)).fit(X, y)


def make_read_only(array):
    array.flags.writeable = False
    return array


FORMS = {
    "object": lambda X: X.astype(object),
    "category": lambda X: X.astype(
        {"job": pd.CategoricalDtype(["x", "Self employed", "Nurse", "Clerk"])}
    ),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow-backed": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "arrow": lambda X: pa.table(X),
    "polars": pl.from_pandas,
    "polars category": lambda X: pl.from_pandas(X).cast({"job": pl.Categorical}),
    "numpy": lambda X: make_read_only(np.ascontiguousarray(X.to_numpy())),
    "fortran": lambda X: np.asfortranarray(X.to_numpy()),
    "lists": lambda X: X.to_numpy().tolist(),
    "records": lambda X: X.to_dict("records"),
    "dict": lambda X: X.to_dict("list"),
    "numbers as text": lambda X: X.assign(income=X.income.map(str).replace("nan", "n/a")),
    "respelt": lambda X: X.assign(job=X.job.mask(X.age < 25, X.job.str.upper() + " ").fillna(" ")),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_fit_any_table_format_gives_same_model(X, y, form):
    clean, other = fit_tree(X, y), fit_tree(form(X), y)
    assert clean.balanced_
    expected, actual = (json.loads(model._fitted.model.to_json()) for model in (clean, other))
    assert actual["predictor"] == expected["predictor"]
    assert [c["kind"] for c in actual["schema"]] == [c["kind"] for c in expected["schema"]]
    assert np.array_equal(clean.predict_proba(form(X)), clean.predict_proba(X))
    assert np.array_equal(other.predict_proba(X), clean.predict_proba(X))


@pytest.mark.parametrize("dtype", ["f4", "f8", ">f8", "i2"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_fit_any_array_layout_gives_same_scores(X, y, dtype, order):
    clean = np.column_stack([X.income.fillna(0).round(), X.age])
    other = make_read_only(np.array(clean, dtype=dtype, order=order))
    expected = fit_tree(clean, y, ()).predict_proba(clean)
    assert np.array_equal(fit_tree(other, y, ()).predict_proba(other[::-1])[::-1], expected)


def test_predict_reordered_columns_and_levels_match_by_name(X, y):
    model = fit_tree(X, y)
    nurses = X[X.job == "Nurse"]
    other = nurses.iloc[:, 3::-1].assign(extra=pd.Timestamp(0)).astype({"job": "category"})
    assert np.array_equal(model.predict_proba(other), model.predict_proba(X)[X.job == "Nurse"])
    with pytest.raises(ValueError, match=r"lacks 'income'.*nearest name is 'Income'"):
        model.predict(X.rename(columns={"income": "Income"}))


def test_predict_integer_column_labels_match_by_label(X, y):
    numbered = X.set_axis(range(5), axis=1)
    model = fit_tree(numbered, y)
    assert np.array_equal(model.predict(numbered[[1, 0, 3, 2]]), model.predict(numbered))


def test_predict_unseen_category_takes_majority_branch_and_warns_once():
    X = pd.DataFrame({"job": ["a"] * 30 + ["b"] * 70})
    model = fit_tree(X, (X.job == "a").to_numpy(), ())
    with pytest.warns(UnseenLabelWarning, match="'job' in 2 of the rows") as caught:
        assert model.predict(pd.DataFrame({"job": ["new", "A", "other"]})).tolist() == [0, 1, 0]
    assert len(caught) == 1


def test_predict_numeric_category_in_any_dtype_scores_equal(X, y):
    X = X.assign(age=X.age // 10)
    model = fit_tree(X, y, categorical=["age"])
    assert model.similarity_.weights["age"] == 1
    for age in [X.age.astype(float), X.age.astype(str), X.age.astype(float).astype(str)]:
        assert np.array_equal(model.predict_proba(X.assign(age=age)), model.predict_proba(X))


INVALID_COLUMNS = {
    "identifier": ([f"id{i}" for i in range(ROW_COUNT)], "like an identifier.*weights="),
    "row number": (np.arange(ROW_COUNT), "running row number"),
    "sampled row number": (
        np.random.default_rng(0).permutation(5 * ROW_COUNT)[:ROW_COUNT],
        "running row number",
    ),
    "row number with doubled rows": (np.r_[0:3, 0 : ROW_COUNT - 3], "running row number"),
    "separators": (["1,200", "900"] * (ROW_COUNT // 2), '"1,200" is not a plain'),
    "currency": (["$5", "$7"] * (ROW_COUNT // 2), r'"\$5" is not a plain'),
    "word among digits": (["1", "2", "3", "lots"] * (ROW_COUNT // 4), '"lots" is not a plain'),
    "infinity": ([np.inf, 1.0] * (ROW_COUNT // 2), "infinity"),
    "dates": (pd.date_range("2020", periods=ROW_COUNT), "dates"),
    "date objects": (pd.date_range("2020", periods=ROW_COUNT).date, "dates"),
    "dates as text": (["31/01/2020", "5 Feb 2021"] * (ROW_COUNT // 2), "dates"),
    "durations": (pd.to_timedelta(np.arange(ROW_COUNT), "D"), "dates or times"),
}


@pytest.mark.parametrize(("values", "message"), INVALID_COLUMNS.values(), ids=INVALID_COLUMNS)
def test_fit_invalid_column_raises_unless_weight_is_zero(X, y, values, message):
    with pytest.raises(ValueError, match=f"column .extra. .*{message}"):
        fit_tree(X.assign(extra=values), y)
    assert (
        fit_tree(X.assign(extra=values), y, weights={"extra": 0}).rules() == fit_tree(X, y).rules()
    )


@pytest.mark.parametrize("name", ["Customer No.", "account_number", "SK_ID_CURR", "loanId"])
def test_fit_sparse_integer_with_identifier_name_raises(X, y, name):
    accounts = np.random.default_rng(0).integers(10**9, 10**10, ROW_COUNT)
    with pytest.raises(ValueError, match="name of an identifier"):
        fit_tree(X.assign(**{name: accounts}), y)
    assert name in fit_tree(X.assign(**{name: accounts}), y, scales={name: 1e9}).similarity_.scales
    assert name in fit_tree(X.assign(**{name: accounts % 7}), y).similarity_.scales
    assert "paid" in fit_tree(X.assign(paid=accounts), y).similarity_.scales


def test_fit_distinct_amounts_accepted(X, y):
    rng = np.random.default_rng(0)
    for values in [
        rng.normal(size=ROW_COUNT),
        rng.choice(90_000, ROW_COUNT, replace=False),
        np.arange(ROW_COUNT) * 10,
    ]:
        assert "extra" in fit_tree(X.assign(extra=values), y, scale="range").similarity_.scales


@pytest.mark.parametrize(
    "parameters", [{"protected": ["incom"]}, {"scales": {"Income": 1}}, {"weights": {"incomes": 0}}]
)
def test_fit_misspelt_column_suggests_nearest_name(X, y, parameters):
    with pytest.raises(ValueError, match="nearest name is 'income'"):
        fit_tree(X, y, **parameters)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda X, y: (X.set_axis(list("abcab"), axis=1), y), "more than one column named 'a'"),
        (lambda X, y: (X[:0], y[:0]), "no rows"),
        (lambda X, y: (X, y.mask(y.index == 7)), "y is missing.*row 7"),
        (lambda X, y: (X, y[1:]), "600 rows, but y has 599"),
    ],
)
def test_fit_malformed_table_raises(X, y, corrupt, message):
    with pytest.raises(ValueError, match=message):
        fit_tree(*corrupt(X, y))


def test_fit_setting_of_wrong_column_type_raises(X, y):
    with pytest.raises(ValueError, match="'age' is numeric, so it takes a scale"):
        fit_tree(X, y, weights={"age": 0.5})
    with pytest.raises(ValueError, match=r"job.*should hold numbers"):
        fit_tree(X, y, scales={"job": 2})
    with pytest.raises(ValueError, match="from 0 to 1"):
        fit_tree(X, y, weights={"job": 2})


def test_predict_infinity_raises(X, y):
    with pytest.raises(ValueError, match=r"income.*infinity"):
        fit_tree(X, y).predict(X.assign(income=-np.inf))


def test_fit_constant_and_empty_columns_give_same_rules(X, y):
    padded = fit_tree(X.assign(one=3.0, word="a", missing=np.nan, blank=None), y)
    assert padded.rules() == fit_tree(X, y).rules()
    assert padded.similarity_.scales["one"] == 1


def test_fit_one_value_and_missing_splits():
    X = pd.DataFrame({"flag": [1.0, np.nan] * 50})
    model = fit_tree(X, X.flag.isna().to_numpy(), ())
    assert model.leaf_table()["constraints"].tolist() == ["flag is present", "flag is missing"]
    assert model.predict(pd.DataFrame({"flag": [1e300, np.nan]})).tolist() == [False, True]


@pytest.mark.parametrize("rows", [1, ROW_COUNT])
def test_fit_one_row_or_class_warns_of_constant_model(X, rows):
    with pytest.warns(ConstantModelWarning):
        model = lf.FairTreeClassifier(0).fit(X[:rows], ["yes"] * rows)
    assert model.predict(X[:1]).tolist() == ["yes"]


@pytest.mark.parametrize("is_upper_majority", [0, 1])
def test_fit_values_equal_in_float32_split(is_upper_majority):
    x = np.repeat([1.0, np.nextafter(1.0, 2)], [30, 70] if is_upper_majority else [70, 30])[:, None]
    model = lf.FairTreeClassifier(0).fit(x, x[:, 0] > 1)
    assert model.rules().startswith("x0 <= 1 ")
    assert model.score(x, x[:, 0] > 1) == 1


@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.OneDecisionWarning")
@pytest.mark.parametrize("n_rows", [2, 3, 4, 50, 101, 1234])
def test_default_scale_without_outliers_equals_clipped_std(n_rows):
    # Without far outliers, whose rule test_missing_values.py checks.
    x = np.random.default_rng(n_rows).exponential(size=n_rows)
    fraction = max(0.01, 1 / (n_rows - 1))
    clipped = np.clip(x, *np.quantile(x, [fraction, 1 - fraction])) if n_rows > 3 else x
    rare = np.arange(n_rows) == 0
    X = pd.DataFrame({"x": [*x, np.nan], "rare": [*(rare * 5.0), np.nan]})
    scales = lf.FairTreeClassifier(0).fit(X, X.x.isna()).similarity_.scales
    assert scales == pytest.approx({"x": clipped.std(), "rare": (rare * 5).std()})
