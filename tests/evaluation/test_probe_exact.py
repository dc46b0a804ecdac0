import json

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import lambdafair as lf
from lambdafair._evaluation.ensembles import importers
from support import ensembles
from support.ensembles import CASES, PROTECTED, fit_case, make_similarity

# XGBoost's own scores are float32.
TOLERANCE = 2e-6


def convert_to_polars(X):
    """The categories get another order than in training."""
    enums = {name: pl.Enum(sorted(X[name].cat.categories)) for name in ("job", "sex")}
    return pl.from_pandas(X).cast(dict.fromkeys(enums, pl.String)).cast(enums)


def assert_neighbors_reproduce(model, X, result, output="probability"):
    found = result.per_person.dropna(subset="feature")
    assert len(found)
    for name, neighbors in found.groupby("feature"):
        rows = X.iloc[neighbors.index]
        changed = ensembles.replace_values(rows, name, neighbors["value"].tolist())
        scores = [ensembles.predict(model, table) for table in (rows, changed)]
        gaps = ensembles.measure_scores(*scores, output)
        np.testing.assert_allclose(neighbors["gap"], gaps, atol=TOLERANCE)
        distances = ensembles.measure_inputs(name, rows[name], changed[name])
        np.testing.assert_allclose(neighbors["distance"], distances, atol=1e-12)


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_probe_on_random_ensemble_equals_exhaustive_search(name, n_classes):
    model, X = fit_case(name, n_classes)
    result = lf.probe(model, X, PROTECTED, make_similarity(), delta=0.03, max_rows=50)
    neighbors = ensembles.list_neighbors(model, X, X.iloc[result.per_person.index])
    expected = neighbors.groupby("row")["excess"].max().clip(lower=0)
    assert result.is_exact
    np.testing.assert_allclose(result.per_person["excess"], expected, atol=TOLERANCE)
    assert result.violation_rate == (expected > 0.03 + 1e-9).mean() > 0
    by_feature = neighbors.groupby(["feature", "row"])[["excess", "flips"]].max()
    counts = (by_feature["excess"] > 0.03 + 1e-9).groupby("feature").sum()
    assert result.by_column["n_violations"].to_dict() == counts.to_dict()
    flips = by_feature["flips"].groupby("feature").sum()[PROTECTED]
    assert result.flips["n_flips"].to_dict() == flips.to_dict()
    assert_neighbors_reproduce(model, X, result)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "tree", "fair_tree"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_probe_under_log_odds_equals_exhaustive_search(name, n_classes):
    model, X = fit_case(name, n_classes)
    similarity = make_similarity(output="log_odds")
    exact, sampled = (
        lf.probe(subject, X, PROTECTED, similarity, max_rows=50)
        for subject in (model, model.predict_proba)
    )
    neighbors = ensembles.list_neighbors(model, X, X.iloc[exact.per_person.index], "log_odds")
    expected = neighbors.groupby("row")["excess"].max().clip(lower=0)
    np.testing.assert_allclose(exact.per_person["excess"], expected, atol=TOLERANCE)
    assert (sampled.per_person["excess"] <= exact.per_person["excess"] + TOLERANCE).all()
    for result in (exact, sampled):
        assert_neighbors_reproduce(model, X, result, "log_odds")


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "forest", "fair_tree"])
def test_cliffs_of_exact_probe_reproduce_their_gaps(name):
    model, X = fit_case(name, 2)
    cliffs = lf.probe(model, X, PROTECTED, make_similarity()).cliffs
    assert {"wide", "count"} <= set(cliffs["column"])
    for column, table in cliffs.replace({"(missing)": None}).groupby("column"):
        low, high = (
            ensembles.replace_values(X.iloc[table["row"]], column, table[end].tolist())
            for end in ("low", "high")
        )
        gaps = ensembles.measure_scores(*(ensembles.predict(model, end) for end in (low, high)))
        np.testing.assert_allclose(table["gap"], gaps, atol=TOLERANCE)
        distances = ensembles.measure_inputs(column, low[column], high[column])
        np.testing.assert_allclose(table["distance"], distances, atol=1e-12)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "histogram"])
def test_probe_of_plain_function_gives_lower_bounds(name):
    model, X = fit_case(name, 2)
    settings = {"monotonic_cst": {"count": 1}, "max_rows": 80}
    exact, sampled = (
        lf.probe(subject, X, PROTECTED, make_similarity(), **settings)
        for subject in (model, lambda table: model.predict_proba(table)[:, 1])
    )
    assert not sampled.is_exact
    assert "lower bounds" in str(sampled)
    assert sampled.to_dict().keys() == exact.to_dict().keys()
    for field in ("excess", "reversal_gap"):
        assert (sampled.per_person[field] <= exact.per_person[field] + TOLERANCE).all()
        assert sampled.per_person[field].sum() > 0
    assert_neighbors_reproduce(model, X, sampled)


@pytest.mark.parametrize("name", ["lightgbm", "forest", "fair_tree"])
def test_probe_with_monotonic_cst_equals_exhaustive_search(name):
    model, X = fit_case(name, 2)
    directions = {"wide": 1, "narrow": -1, "count": 1}
    X = X[~X["count"].isin(ensembles.MISSING_CODES)]
    result = lf.probe(model, X, PROTECTED, make_similarity(), monotonic_cst=directions, max_rows=50)
    neighbors = ensembles.list_neighbors(model, X, X.iloc[result.per_person.index])
    own_counts = X["count"].to_numpy()[result.per_person.index][neighbors["row"]]
    is_code = (neighbors["feature"] == "count") & (neighbors["change"] + own_counts).isin([-7, -8])
    slopes = neighbors["feature"].map(directions) * neighbors["change"] * neighbors["rise"]
    neighbors["reversal"] = neighbors["gap"].where((slopes < 0) & ~is_code, 0)
    expected = neighbors.groupby(["feature", "row"])["reversal"].max()
    np.testing.assert_allclose(
        result.per_person["reversal_gap"], expected.groupby("row").max(), atol=1e-9
    )
    counts = (expected > 1e-9).groupby("feature").sum()[list(directions)]
    assert result.monotonicity["n_reversals"].to_dict() == counts.to_dict()
    assert counts.sum() > 0


def test_probe_of_constrained_model_finds_no_reversal():
    X, y = ensembles.make_table(np.random.default_rng(0), 2)
    model = HistGradientBoostingClassifier(max_iter=8, monotonic_cst={"wide": 1}).fit(X, y)
    for direction, has_reversals in [(1, False), (-1, True)]:
        result = lf.probe(model, X, monotonic_cst={"wide": direction})
        assert (result.monotonicity.loc["wide", "n_reversals"] > 0) == has_reversals


@pytest.mark.parametrize(
    ("n_classes", "monotonic_cst", "message"),
    [
        (2, {"wide": 2}, "1, -1 or 0"),
        (2, {"job": 1}, "not a numeric feature"),
        (2, {"wid": 1}, "nearest name"),
        (3, {"wide": 1}, "two classes"),
    ],
)
def test_probe_with_invalid_monotonic_cst_raises(n_classes, monotonic_cst, message):
    with pytest.raises(ValueError, match=message):
        lf.probe(*fit_case("lightgbm", n_classes), monotonic_cst=monotonic_cst)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: FixedThresholdClassifier(model, threshold=0.3),
        lambda model: FixedThresholdClassifier(model, threshold=0.3, pos_label=0),
        lambda model: FixedThresholdClassifier(
            model, threshold=0.4, response_method="decision_function"
        ),
        lambda model: TunedThresholdClassifierCV(model, scoring="f1", cv=2),
        lambda model: GridSearchCV(model, {"max_iter": [3, 4]}, cv=2),
        make_pipeline,
    ],
)
def test_probe_of_wrapper_is_exact_at_its_cutoff(wrap):
    X, y = ensembles.make_table(np.random.default_rng(0), 2, has_categories=False)
    model = wrap(HistGradientBoostingClassifier(max_iter=5, learning_rate=0.4)).fit(X, y)
    result = lf.probe(model, X, "sex")
    assert result.is_exact
    flips = model.predict(X) != model.predict(X.assign(sex=1 - X.sex))
    assert result.flips.loc["sex", "n_flips"] == flips.sum() > 0


class ShiftedTree(DecisionTreeClassifier):
    def predict_proba(self, X):
        return super().predict_proba(X - 1)


@pytest.mark.parametrize(
    "model",
    [
        catboost.CatBoostClassifier(3, verbose=False, thread_count=1, allow_writing_files=False),
        make_pipeline(StandardScaler(), DecisionTreeClassifier(max_depth=3)),
        CalibratedClassifierCV(DecisionTreeClassifier(max_depth=3), cv=2),
        lightgbm.LGBMClassifier(n_estimators=3, linear_tree=True, **ensembles.LIGHTGBM),
        xgboost.XGBClassifier(n_estimators=3, booster="gblinear", n_jobs=1),
        ExtraTreesClassifier(2, max_depth=4, categorical_features=["job"], random_state=0),
        LogisticRegression(),
        ShiftedTree(max_depth=3),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names", "ignore:.*gblinear")
def test_probe_of_other_model_is_sampled(model):
    X, y = ensembles.make_table(np.random.default_rng(0), 2, **ensembles.DENSE)
    result = lf.probe(model.fit(X, y), X, PROTECTED, make_similarity(), max_rows=40)
    assert not result.is_exact
    assert result.sampling_reason in " ".join(str(result).split())
    assert_neighbors_reproduce(model, X, result)


def test_probe_with_faulty_import_raises(monkeypatch):
    model, X = fit_case("lightgbm_zero_as_missing", 2)
    monkeypatch.setattr(importers, "_ZERO_IS_MISSING", -1)
    with pytest.raises(ValueError, match="give other probabilities than the model"):
        lf.probe(model, X)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "histogram", "fair_tree"])
@pytest.mark.parametrize("convert", [convert_to_polars, lambda X: X[X.columns[::-1]]])
def test_probe_of_other_table_gives_same_excess(name, convert):
    model, X = fit_case(name, 2)
    first, second = (lf.probe(model, t, PROTECTED, make_similarity()) for t in (X, convert(X)))
    np.testing.assert_allclose(first.per_person["excess"], second.per_person["excess"])


@pytest.mark.parametrize("convert", [pa.table, pd.DataFrame.convert_dtypes])
def test_probe_of_nullable_columns_gives_same_excess(convert):
    model, X = fit_case("lightgbm_without_missing", 2)
    first, second = (lf.probe(model, t, PROTECTED, make_similarity()) for t in (X, convert(X)))
    np.testing.assert_allclose(first.per_person["excess"], second.per_person["excess"])


def test_probe_of_one_group_tries_the_categories_of_the_model():
    model, X = fit_case("lightgbm", 2)
    women = X[X.sex == "f"].assign(sex=lambda table: table.sex.cat.remove_unused_categories())
    assert lf.probe(model, women, "sex").flips.loc["sex", "n_changed"] > 0


def test_probe_covers_all_rows_with_same_bits_for_any_thread_count():
    model, _ = fit_case("lightgbm", 2)
    X, _ = ensembles.make_table(np.random.default_rng(1), 2, n_rows=2500)
    first, second = (lf.probe(FrozenEstimator(model), X, "sex", n_jobs=n) for n in (1, 3))
    assert first.n_rows == len(X)
    pd.testing.assert_frame_equal(first.per_person, second.per_person, check_exact=True)
    pd.testing.assert_frame_equal(first.cliffs, second.cliffs, check_exact=True)
    assert json.loads(json.dumps(first.to_dict(), allow_nan=False))["is_exact"]


def test_max_ratio_with_jump_smaller_than_step_exceeds_one():
    X = np.array([[0.0]] * 1000 + [[0.001]] * 1000)
    y = np.r_[np.arange(1000) < 500, np.arange(1000) < 504]
    result = lf.probe(DecisionTreeClassifier().fit(X, y), X, (), lf.Similarity(scales={0: 1}))
    assert (result.violation_rate, len(result.cliffs)) == (1, 0)
    assert result.max_ratio == pytest.approx(0.004 / 0.0005)


@pytest.mark.parametrize("estimator", [lf.FairTreeClassifier, lf.CertifiedTreeClassifier])
@pytest.mark.parametrize(("cutoff", "threshold"), [(0.3, 0.3), ({0: 0.3}, 0.7)])
@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FewSimilarPairsWarning")
def test_probe_and_stability_use_saved_cutoff(estimator, cutoff, threshold):
    X, y = ensembles.make_table(np.random.default_rng(0), 2, **ensembles.DENSE)
    model = estimator(cutoff=cutoff).fit(X, y)
    result = lf.probe(model, X, "sex")
    flips = model.predict(X) != model.predict(X.assign(sex=1 - X.sex))
    assert result.flips.loc["sex", "n_flips"] == flips.sum()
    assert f"at the cutoff {threshold}" in " ".join(str(result).split())
    stable = lf.stability(model, X)
    np.testing.assert_array_equal(stable, lf.stability(model, X, cutoff=cutoff))
    assert (stable != lf.stability(model, X, cutoff=0.5)).any()


def test_probe_with_sign_per_column_equals_mapping():
    model, X = fit_case("lightgbm", 2)
    from_list, from_mapping = (
        lf.probe(model, X, monotonic_cst=signs, max_rows=20).monotonicity
        for signs in ([-int(name == "wide") for name in X], {"wide": -1})
    )
    assert from_list["direction"].to_dict() == {"wide": -1}
    assert from_list.equals(from_mapping)
