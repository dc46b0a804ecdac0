import json

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import lambdafair as lf
from support import oracles

SCALES = lf.Similarity(scales={"income": 20_000, "age": 10})


class FormulaModel:
    def __init__(self, score):
        self.score = score

    def predict_proba(self, X):
        score = self.score(
            **{name: np.asarray(X[name]) for name in ["income", "age", "sex", "job"]}
        )
        return np.column_stack([1 - score, score])


def smooth(income, **_):
    return 0.2 + income / 400_000


def cliff(income, **_):
    return smooth(income) + 0.3 * (income > 51_234)


@pytest.fixture(scope="module")
def X():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "income": rng.uniform(10_000, 90_000, 600),
            "age": rng.integers(20, 70, 600),
            "sex": pd.Categorical(rng.choice(["f", "m"], 600)),
            "job": pd.Categorical(rng.choice(["cook", "nurse", "pilot"], 600)),
        }
    )


def test_probe_small_slope_gives_ratio_without_cliff(X):
    found = lf.probe(FormulaModel(smooth), X, "sex", SCALES)
    assert found.max_ratio == pytest.approx(20_000 / 400_000)
    assert found.cliffs.empty
    assert found.flips.loc["sex"].tolist() == [0, 0, 0, 0]
    assert "no proof" in str(found)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table, dict])
def test_probe_discontinuity_is_located(X, convert):
    found = lf.probe(FormulaModel(cliff), convert(X), "sex", SCALES)
    (only,) = found.cliffs.itertuples()
    assert (only.column, only.low, only.high, only.distance) == ("income", 51_200, 51_400, 0.01)
    assert found.max_ratio == only.ratio == pytest.approx(30.05)
    assert only.n_rows == (abs((X.income / 200).round() * 200 - 51_300) < 10_000).sum()


def test_probe_drop_against_slope_is_located_at_integers(X):
    def score(age, **_):
        assert age.dtype == X.age.dtype
        assert 20 <= age.min() <= age.max() < 70
        return age / 100 - 0.2 * (age >= 45)

    (only,) = lf.probe(FormulaModel(score), X, "sex", SCALES).cliffs.itertuples()
    assert (only.column, only.low, only.high) == ("age", 44, 45)
    assert only.ratio == pytest.approx(1.9)


@pytest.mark.parametrize("cutoff", [None, 0.4])
def test_probe_protected_dependence_counts_flips(X, cutoff):
    model = FormulaModel(lambda income, sex, **_: smooth(income) + 0.15 * (sex == "m"))
    found = lf.probe(model, X, "sex", SCALES, cutoff=cutoff)
    as_woman, bar = smooth(X.income), cutoff or 0.5
    flips = ((as_woman < bar) & (as_woman + 0.15 >= bar)).sum()
    assert 0 < flips < 600
    assert found.flips.loc["sex"].tolist() == pytest.approx([600, flips, flips / 600, 0.15])
    assert found.max_ratio == np.inf
    assert found.cliffs[["column", "low", "high"]].to_numpy().tolist() == [["sex", "f", "m"]]
    written = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert written["max_ratio"] == "inf"
    assert "row" not in written["cliffs"][0]


@pytest.mark.parametrize(("weight", "ratio"), [(1, 0.3), (0.1, 3), (0, np.inf)])
def test_probe_category_change_within_weight_is_no_cliff(X, weight, ratio):
    model = FormulaModel(lambda job, **_: 0.2 + 0.3 * (job == "pilot"))
    found = lf.probe(model, X, "sex", lf.Similarity(weights={"job": weight}))
    assert found.max_ratio == pytest.approx(ratio)
    assert set(found.cliffs["column"]) == ({"job"} if ratio > 1 else set())
    assert "<table" in found._repr_html_()


def pipeline():
    encode = make_column_transformer((OneHotEncoder(), ["sex", "job"]), remainder=StandardScaler())
    return make_pipeline(encode, DecisionTreeClassifier(max_depth=3, random_state=0))


@pytest.mark.parametrize(
    "model",
    [
        pipeline(),
        lightgbm.LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1),
        xgboost.XGBClassifier(n_estimators=20, n_jobs=1, enable_categorical=True),
    ],
    ids=["pipeline", "lightgbm", "xgboost"],
)
def test_probe_third_party_model_is_accepted(X, model):
    model.fit(X, X.income > np.where(X.sex == "m", 40_000, 60_000))
    found = lf.probe(model, X, "sex", SCALES)
    swapped = X.assign(
        sex=X.sex.cat.rename_categories(["m", "f"]).cat.reorder_categories(["f", "m"])
    )
    assert (
        found.flips.loc["sex", "n_flips"] == (model.predict(X) != model.predict(swapped)).sum() > 0
    )
    on_income = found.cliffs[found.cliffs["column"] == "income"]
    for threshold in [40_000, 60_000]:
        assert (abs(on_income["low"] - threshold) < 1000).any()
    for position in on_income.head(3).itertuples():
        pair = X.iloc[[position.row] * 2].assign(income=[position.low, position.high])
        assert oracles.compute_score_distances(model.predict_proba(pair))[0, 1] == pytest.approx(
            position.gap, abs=1e-6
        )


def test_probe_model_on_column_subset_is_accepted(X):
    model = LogisticRegression().fit(X[["age"]], X.age > 40)
    found = lf.probe(model, X, "sex")
    assert set(found.cliffs["column"]) == {"age"}
    assert found.flips.loc["sex", "n_changed"] == 0


def test_probe_multiclass_array_with_missing_values_is_accepted():
    rng = np.random.default_rng(1)
    X = np.column_stack([rng.normal(size=(500, 2)), np.ones(500)]).astype(np.float32)
    y = np.digitize(X[:, 0], [0.5]) + 2 * (X[:, 1] > 0)
    X[:20, 0] = np.nan
    found = lf.probe(DecisionTreeClassifier(random_state=0).fit(X, y), X, protected=1)
    assert found.untested == ("x2",)
    assert found.flips.loc["x1", "flip_rate"] == 1
    assert found.cliffs.query("column == 'x0'")["low"].tolist()[0] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("seed", range(6))
def test_probe_certified_model_has_no_ratio_above_one(seed):
    rng = np.random.default_rng(seed)
    X, _, weights = oracles.make_random_table(rng, 400)
    X = X.assign(z=rng.normal(size=400), sex=rng.choice(["f", "m"], 400))
    y = np.digitize(X.z + (X.sex == "m") * 0.3, [0, 1][: 1 + seed % 2])
    settings = {"protected": "sex", "similarity": lf.Similarity(weights=weights)}
    certified = (
        lf.CertifiedForestClassifier(5, **settings)
        if seed > 3
        else lf.CertifiedTreeClassifier(**settings)
    )
    found = lf.probe(certified.fit(X, y), X)
    assert 0.3 < found.max_ratio <= 1
    assert found.cliffs.empty
    assert (found.distance_from, found.protected) == ("model", ("sex",))
    assert lf.probe(lf.FairTreeClassifier(min_fairness=0, **settings).fit(X, y), X).max_ratio > 10


def test_probe_sampling_is_seeded_and_does_not_mutate_input(X):
    before = X.copy()
    first, second = (lf.probe(FormulaModel(cliff), X, "sex", max_rows=50) for _ in range(2))
    assert first.n_rows == 50
    assert first.to_dict() == second.to_dict()
    pd.testing.assert_frame_equal(X, before)


def test_probe_invalid_arguments_raises(X):
    noise = np.random.default_rng(0)
    with pytest.raises(ValueError, match="asked twice"):
        lf.probe(FormulaModel(lambda age, **_: noise.random(len(age))), X)
    with pytest.raises(TypeError, match="fitted model"):
        lf.probe(np.zeros(600), X)
    with pytest.raises(ValueError, match="nothing to try"):
        lf.probe(FormulaModel(smooth), X.head(1))
