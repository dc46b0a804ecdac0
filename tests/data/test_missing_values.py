"""Missing-value codes and words, outliers, and column types that are easy to misread."""

import json
import pickle
from decimal import Decimal
from io import StringIO

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas._libs.parsers import STR_NA_VALUES
from sklearn.base import clone

import lambdafair as lf
from lambdafair._data.columns import encode_categories, mask_missing_values, read_column
from lambdafair._utils.messages import get_command_wording
from lambdafair.exceptions import ColumnError
from support.golden import KINDS, get_fitted_model, score_with_onnx, to_records

pytestmark = [
    pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FairnessWarning"),
    pytest.mark.filterwarnings("error::lambdafair.exceptions.UnseenLabelWarning"),
]
ROW_COUNT = 400
CODES = {"months": [-7, -9], "rate": ["Exempt"], "job": ["Refused"], "sex": ["U"]}


def make_tables():
    """A table with `CODES`, the same table with NaN in their place, and outcomes."""
    rng = np.random.default_rng(0)
    coded = pd.DataFrame(
        {
            "months": rng.choice([-7, -9, *range(8)], ROW_COUNT),
            "rate": rng.choice(["Exempt", "exempt ", "1.5", "2", "3.25"], ROW_COUNT),
            "job": rng.choice(["REFUSED", "clerk", "cook"], ROW_COUNT),
            "sex": rng.choice(["f", "m", "U"], ROW_COUNT),
        }
    )
    clean = coded.mask(coded.isin([-7, -9, "Exempt", "exempt ", "REFUSED", "U"]))
    clean["rate"] = clean.rate.astype(float)
    risk = clean.iloc[:, :3].isna().sum(axis=1) + (clean.months < 2) + rng.normal(0, 0.3, ROW_COUNT)
    return coded, clean, (risk > 1.5).astype(int)


def fit_model(kind, X, y, missing_values=None):
    model = clone(get_fitted_model(kind)).set_params(protected="sex")
    if kind == "adversarial":
        return model.set_params(missing_values=missing_values).fit(X, y)
    if kind == "fcart":
        model.set_params(min_fairness=0)
    return model.set_params(similarity=lf.Similarity(missing_values=missing_values)).fit(X, y)


@pytest.mark.parametrize("kind", KINDS)
def test_missing_values_in_every_scorer_equal_nan(kind, tmp_path):
    coded, clean, y = make_tables()
    expected = fit_model(kind, clean, y).predict_proba(clean)
    assert np.ptp(expected[:, 1]) > 0.01
    model = fit_model(kind, coded, y, CODES)
    model.save(tmp_path / "model.json")
    for copy in (model, lf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        for table in (coded, clean, pl.from_pandas(coded), coded.astype(str)):
            assert np.array_equal(copy.predict_proba(table), expected)
        actual = [list(copy.predict_proba_one(row).values()) for row in to_records(coded)]
        assert actual == expected.tolist()
    if kind != "adversarial":
        actual, reference = model.explain(coded), model.explain(clean)
        assert actual.contributions.equals(reference.contributions)
        assert actual.values.isna().equals(clean.iloc[:, :3].isna())
    actual = score_with_onnx(model, coded.assign(rate=clean.rate), tmp_path)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("codes", [CODES, [-7, -9, "Exempt", "Refused", "U"]])
def test_audit_with_missing_values_equals_audit_with_nan(codes):
    coded, clean, y = make_tables()
    scores = np.random.default_rng(1).random(ROW_COUNT)
    expected = lf.audit(clean, scores, protected="sex")
    actual = lf.audit(
        coded, scores, protected="sex", similarity=lf.Similarity(missing_values=codes)
    )
    assert actual.similarity.scales == expected.similarity.scales
    assert (actual.n_similar_pairs, actual.fairness) == (
        expected.n_similar_pairs,
        expected.fairness,
    )
    model = fit_model("fair_tree", coded, y, codes)
    assert model.similarity_.missing_values == codes
    assert lf.audit(coded.drop(columns="sex"), model).fairness == model.fairness_


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array([2, -9, 1]), [1, 2]),
        (np.array(["b", "nan", "a"]), ["a", "b"]),
        (pl.Series(["b", "U", "a"], dtype=pl.Enum(["b", "U", "a"])), ["a", "b"]),
        (pd.Series([2**60 + 1, "u", 2**60], dtype="category"), [2**60, 2**60 + 1]),
    ],
)
def test_mask_missing_values_keeps_other_groups(values, expected):
    masked = mask_missing_values("group", values, [-9, "U"])
    assert masked.isna().tolist() == [False, True, False]
    assert masked.dropna().tolist() == expected[::-1]


def test_missing_values_float32_code_is_missing():
    X = pd.DataFrame({"x": np.float32([1, 2000, 999.9] * 40)})
    similarity = lf.Similarity(missing_values={0: 999.9})
    model = lf.FairTreeClassifier(0, similarity=similarity).fit(X, [0, 0, 1] * 40)
    assert model.leaf_table()["constraints"].tolist() == ["x is present", "x is missing"]
    assert model.predict_one({"x": np.float32(999.9)}) == model.predict_one({"x": 999.9}) == 1


@pytest.mark.parametrize(
    ("codes", "message"),
    [({"month": [1]}, "nearest name is 'months'"), ([np.inf], "finite"), ([[1]], "or strings")],
)
def test_missing_values_invalid_raises(codes, message):
    _, clean, y = make_tables()
    with pytest.raises((ValueError, TypeError), match=message):
        fit_model("fair_tree", clean, y, codes)


def test_missing_words_score_as_pandas_nan(tmp_path):
    words = sorted(STR_NA_VALUES)
    size = len(words)
    text = pd.DataFrame({"job": words + ["a"] * 2 * size, "x": ["1", "2"] * size + words})
    parsed = pd.read_csv(StringIO(text.to_csv(index=False)))
    y = parsed.job.isna() | parsed.x.isna()
    for training in (text, parsed):
        model = lf.FairTreeClassifier(0).fit(training, y)
        for table in (text, parsed, text.assign(job=text.job.str.swapcase() + " ")):
            assert model.predict(table).tolist() == y.tolist()
            assert list(map(model.predict_one, to_records(table))) == y.tolist()
            scores = score_with_onnx(model, table.assign(x=parsed.x), tmp_path)
            assert scores[:, 1].tolist() == y.tolist()


def test_missing_words_in_y_stay_classes():
    model = lf.FairTreeClassifier(0).fit([[0], [1]] * 20, ["NA", "None"] * 20)
    assert model.classes_.tolist() == ["NA", "None"]


def test_encode_categories_nan_in_numpy_strings_is_missing():
    codes, labels = encode_categories(np.array(["b", np.nan, "a"]))
    assert (codes.tolist(), labels) == ([1, -1, 0], ["a", "b"])


def test_version_1_category_named_as_missing_word_keeps_its_score(tmp_path):
    X = pd.DataFrame({"job": ["placeholder", None, "cook", "cook"] * 30})
    saved = json.loads(
        lf.FairTreeClassifier(0).fit(X, X.job == "placeholder")._fitted.model.to_json()
    )
    del saved["checksum"], saved["schema"][0]["missing_values"]
    distance = saved["header"]["estimator"]["summaries"]["distance"]
    del distance["missing_values"], distance["has_missing_words"]
    path = tmp_path / "model.json"
    path.write_text(json.dumps(saved | {"version": 1}).replace("placeholder", "n/a"))
    X = X.replace("placeholder", "n/a")
    for _ in range(2):
        model = lf.load(path)
        assert model.predict(X[:3]).tolist() == [True, False, False]
        assert model.predict_one({"job": "N/A"})
        assert lf.audit(X, model).fairness == 1
        with pytest.warns(lf.exceptions.UnseenLabelWarning):
            model.predict_one({"job": "null"})
        model.save(path)


@pytest.mark.parametrize("seed", range(8))
def test_std_scale_with_outliers_equals_definition(seed):
    rng = np.random.default_rng(seed)
    values = rng.standard_cauchy(300 + seed)
    values[: 3 * seed] = 9_999_999
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75])
    kept = values[abs(values - median) <= 20 * (upper - lower)]
    assert len(kept) < len(values)
    expected = np.clip(kept, *np.quantile(kept, [0.01, 0.99])).std()
    actual = lf.FairTreeClassifier(0).fit(values[:, None], values > 0).similarity_.scales["x0"]
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("high", [2, 5000])
def test_std_scale_mostly_zero_column_ignores_sentinel(high):
    rng = np.random.default_rng(0)
    clean = np.where(rng.random(2000) < 0.8, 0, rng.integers(1, high, 2000))
    values = np.r_[clean, [9_999_999] * 40]
    expected = np.clip(clean, *np.quantile(clean, [0.01, 0.99])).std()
    actual = lf.FairTreeClassifier(0).fit(values[:, None], values > 0).similarity_.scales["x0"]
    assert actual == pytest.approx(expected)


def test_invalid_columns_raise_one_error():
    valid = pd.DataFrame(np.tile([[1.0], [2.0]], (20, 6)), columns=list("abcdef"))
    invalid = valid.assign(a=np.inf, b=["1", "2", "3", "x"] * 10, c=pd.Timestamp(0))
    similarity = lf.Similarity(weights={"d": 0.5}, scales={"e": 1e-320, "f": 1}, categorical="f")
    with pytest.raises(ColumnError) as caught:
        lf.FairTreeClassifier(similarity=similarity).fit(invalid, [0, 1] * 20)
    assert [issue.column for issue in caught.value.issues] == list("abcdef")
    assert "--missing-values" in get_command_wording(caught.value)
    model = lf.FairTreeClassifier(0).fit(valid, [0, 1] * 20)
    for table in (invalid, valid.assign(a=np.inf, b=np.inf, c=-np.inf)):
        with pytest.raises(ColumnError) as caught:
            model.predict(table)
        assert [issue.column for issue in caught.value.issues] == list("abc")


CONVERTERS = {
    "arrow": lambda array: pa.chunked_array([array]),
    "polars": pl.Series,
    "pandas": lambda array: pd.Series(pd.arrays.ArrowExtensionArray(array)),
}


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
def test_read_column_arrow_types_are_exact(convert):
    decimals = [Decimal(cents) / 100 for cents in range(-200, 200)]
    actual = read_column("x", convert(pa.array([*decimals, None], pa.decimal128(20, 2))))
    np.testing.assert_array_equal(actual, [*map(float, decimals), np.nan])
    labels = read_column("x", convert(pa.array(["b", None, "a"], pa.string_view())))
    assert (labels.names, labels.codes.tolist()) == (["a", "b"], [2, 0, 1])
    for dtype, start in [(pa.int64(), 2**53), (pa.uint64(), 2**63), (pa.decimal128(30), 10**25)]:
        column = convert(pa.array([start, None, start + 1], dtype))
        labels = read_column("x", column, "categorical")
        assert (labels.names, labels.codes.tolist()) == ([str(start), str(start + 1)], [1, 0, 2])
