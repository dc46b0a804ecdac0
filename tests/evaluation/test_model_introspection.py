"""Other libraries' models: features match by name, and wrappers are unwrapped."""

import catboost
import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, Normalizer, OneHotEncoder, StandardScaler

import lambdafair as lf
from lambdafair import _core
from lambdafair._evaluation.score_input import predict_decisions, prepare_scored_table

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FewSimilarPairsWarning")

FEATURES = ["net income", "debt"]
LIGHTGBM = {"verbose": -1, "n_jobs": 1}
CATBOOST = {"iterations": 5, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 3)).round(2), columns=["noise", *FEATURES])
    X["sex"] = rng.integers(2, size=400)
    return X, (2 * X["net income"] - X.debt + X.sex + rng.normal(size=400) > 0).astype(int)


def train_lightgbm(X, y, **parameters):
    return lightgbm.train(LIGHTGBM | parameters, lightgbm.Dataset(X, y), 5)


def train_xgboost(X, y, **parameters):
    return xgboost.train({"nthread": 1} | parameters, xgboost.DMatrix(X, y), 5)


def train_catboost(X, y, objective):
    return catboost.CatBoost(CATBOOST | {"loss_function": objective}).fit(X, y)


def fit_model(kind, X, y):
    """A model, and its probabilities for X from the library's own call."""
    is_binary = y.max() == 1
    match kind:
        case "lightgbm.Booster":
            multiclass = {"objective": "multiclass", "num_class": 3}
            model = train_lightgbm(X, y, **({"objective": "binary"} if is_binary else multiclass))
            return model, model.predict(X)
        case "xgboost.Booster":
            binary = {"objective": "binary:logistic"}
            multiclass = {"objective": "multi:softprob", "num_class": 3}
            model = train_xgboost(X, y, **(binary if is_binary else multiclass))
            return model, model.predict(xgboost.DMatrix(X))
        case "CatBoost":
            model = train_catboost(X, y, "Logloss" if is_binary else "MultiClass")
            return model, model.predict(X, prediction_type="Probability")
        case "LGBMClassifier":
            model = lightgbm.LGBMClassifier(n_estimators=5, **LIGHTGBM)
        case "XGBClassifier":
            model = xgboost.XGBClassifier(n_estimators=5, n_jobs=1)
        case "CatBoostClassifier":
            model = catboost.CatBoostClassifier(**CATBOOST)
        case "wrapped CatBoostClassifier":
            model = GridSearchCV(catboost.CatBoostClassifier(**CATBOOST), {"depth": [3]}, cv=2)
    return model, model.fit(X, y).predict_proba(X)


KINDS = [
    "lightgbm.Booster",
    "xgboost.Booster",
    "CatBoost",
    "LGBMClassifier",
    "XGBClassifier",
    "CatBoostClassifier",
    "wrapped CatBoostClassifier",
]


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_audit_reordered_columns_match_by_name(data, kind, class_count):
    X, y = data
    model, scores = fit_model(kind, X[FEATURES], y + (class_count == 3) * (X.debt > 0))
    expected = lf.audit(X[FEATURES], scores)
    reordered = X.iloc[:, ::-1]
    for table in (reordered, pa.RecordBatch.from_pandas(reordered), reordered.to_dict("list")):
        actual = lf.audit(table, model)
        np.testing.assert_allclose(actual.scores, expected.scores)
        assert actual.n_similar_pairs == expected.n_similar_pairs
    assert actual.same_decision() == expected.same_decision()
    with pytest.raises(ValueError, match="lacks 'debt'"):
        lf.audit(X[FEATURES].rename(columns={"debt": "Debt"}), model)


@pytest.mark.parametrize("kind", KINDS)
def test_audit_unnamed_training_table_matches_by_position(data, kind):
    X, y = data
    array = X[FEATURES].to_numpy()
    model, scores = fit_model(kind, array, y)
    for table in (array, pd.DataFrame(array), X[FEATURES]):
        np.testing.assert_allclose(lf.audit(table, model).scores, lf.audit(array, scores).scores)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_booster_in_every_entry_point_is_accepted(data, kind):
    X, y = data
    model, scores = fit_model(kind, X[FEATURES], y)
    scores = scores if scores.ndim == 1 else scores[:, 1]
    np.testing.assert_allclose(lf.repair(X, model)[:, 1], lf.repair(X[FEATURES], scores), atol=1e-4)
    assert lf.FairnessScorer()(model, X) == lf.audit(X[FEATURES], scores).fairness
    assert set(lf.probe(model, X, max_rows=20).by_column.index) == set(FEATURES)
    assert predict_decisions(model, X).tolist() == (scores > 0.5).tolist()


def test_booster_without_probabilities_raises(data):
    X, y = data
    for model in (
        train_lightgbm(X, y, objective="regression"),
        train_xgboost(X, y, objective="binary:hinge"),
        train_catboost(X, y, "RMSE"),
    ):
        with pytest.raises(TypeError, match="gives no class probabilities"):
            lf.audit(X, model)


def test_audit_ambiguous_lightgbm_name_raises(data):
    X, y = data
    model, _ = fit_model("LGBMClassifier", X[FEATURES], y)
    with pytest.raises(ValueError, match="both match"):
        lf.audit(X.assign(net_income=X.noise), model)


@pytest.mark.parametrize(
    "steps",
    [
        [make_column_transformer((StandardScaler(), FEATURES))],
        [make_column_transformer(("drop", ["noise"]), remainder="passthrough")],
        [make_column_transformer(("passthrough", slice("net income", "debt")))],
        [make_column_transformer(("passthrough", [False, True, False, True]))],
        [make_column_transformer((StandardScaler(), make_column_selector("debt|sex")))],
        [make_column_transformer((SelectKBest(k=1), [0, 1]), (OneHotEncoder(), ["sex"]))],
        [
            make_column_transformer((OneHotEncoder(), ["sex"]), remainder="passthrough"),
            SelectKBest(k=2),
        ],
        ["passthrough", SimpleImputer(), StandardScaler(), SelectKBest(k=2)],
        [Normalizer(), SelectKBest(k=1)],
        [make_union(SelectKBest(k=1), make_column_transformer(("passthrough", ["sex"])))],
        [RFE(LogisticRegression(), n_features_to_select=2)],
    ],
)
def test_audit_pipeline_counts_only_features_that_change_scores(data, steps):
    X, y = data
    model = make_pipeline(*steps, LogisticRegression()).fit(X, y)
    scores = model.predict_proba(X)
    expected = [
        name
        for name in X
        if not np.array_equal(scores, model.predict_proba(X.assign(**{name: np.roll(X[name], 1)})))
    ]
    for table in (X, X[expected[::-1]], pl.from_pandas(X[expected])):
        actual = lf.audit(table, model)
        assert set(actual.similarity.columns) == set(expected)
        np.testing.assert_allclose(actual.scores, scores[:, 1])
    with pytest.raises(ValueError, match=f"lacks '{expected[0]}'"):
        lf.audit(X.drop(columns=expected[0]), model)


@pytest.mark.parametrize(
    ("wrap", "is_certified"),
    [
        (lambda model: model, True),
        (lambda model: FixedThresholdClassifier(model, threshold=0.8), True),
        (lambda model: TunedThresholdClassifierCV(FrozenEstimator(model), cv=2), True),
        (lambda model: FixedThresholdClassifier(GridSearchCV(model, {}, cv=2)), True),
        (lambda model: CalibratedClassifierCV(model, cv=2), False),
        (lambda model: FixedThresholdClassifier(CalibratedClassifierCV(model, cv=2)), False),
        (lambda model: make_pipeline(CalibratedClassifierCV(FrozenEstimator(model))), False),
    ],
)
def test_audit_wrapped_model_keeps_policy(data, wrap, is_certified):
    X, y = data
    similarity = lf.Similarity(scales={"debt": 3}, weights={"noise": 0})
    inner = lf.CertifiedTreeClassifier(protected="sex", similarity=similarity).fit(X, y)
    model, table = wrap(inner).fit(X, y), X.iloc[:, ::-1]
    result = lf.audit(table, model)
    assert (result.protected, result.distance_from) == (("sex",), "model")
    assert (result.similarity.columns, result.similarity.scales["debt"]) == (tuple(FEATURES), 3)
    assert (
        prepare_scored_table(_core.Job(1, None), table, model, (), None).is_certified
        == is_certified
    )
    decisions = model.predict(X)
    assert result.same_decision() == lf.audit(X, decisions, (), result.similarity).fairness


def test_certificate_under_another_policy_is_lost(data):
    X, y = data
    model, job = lf.CertifiedTreeClassifier(protected="sex").fit(X, y), _core.Job(1, None)
    assert prepare_scored_table(job, X, model, (), model.similarity_).is_certified
    assert not prepare_scored_table(job, X, model, "debt", None).is_certified
    assert not prepare_scored_table(job, X, model, (), lf.Similarity("range")).is_certified
    assert not prepare_scored_table(
        job, X, lf.FairTreeClassifier().fit(X, y), (), None
    ).is_certified


def test_probe_threshold_wrapper_flips_follow_predict(data):
    X, y = data
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.99).fit(X, y)
    expected = (model.predict(X) != model.predict(X.assign(sex=1 - X.sex))).sum()
    assert lf.probe(model, X, "sex").flips.loc["sex", "n_flips"] == expected
    assert lf.probe(model, X, "sex", cutoff=0.5).flips.loc["sex", "n_flips"] != expected


def test_probe_numeric_category_with_scale_steps_between_levels(data):
    X, _ = data
    term = np.resize([12, 24, 36, 60], len(X))
    table = X[["debt"]].assign(term=pd.Categorical(term))
    model = lightgbm.LGBMClassifier(n_estimators=20, **LIGHTGBM).fit(table, term > 30)
    cliffs = lf.probe(model, table, similarity=lf.Similarity(scales={"term": 100})).cliffs
    assert cliffs[["column", "low", "high", "distance"]].values.tolist() == [["term", 24, 36, 0.12]]


def test_probe_one_hot_encoded_number_steps_between_levels():
    table = pd.DataFrame({"term": np.resize([12, 24, 36, 60], 400)})
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(table, table.term > 30)
    cliffs = lf.probe(model, table, similarity=lf.Similarity(scales={"term": 100})).cliffs
    assert cliffs[["low", "high"]].values.tolist() == [[24, 36]]


def test_probe_missing_code_inside_range_is_no_cliff():
    months = np.resize(np.arange(80, 120), 800)
    table, y = pd.DataFrame({"months": months}), (months == 99) | (months > 105)
    model = lf.CertifiedTreeClassifier(similarity=lf.Similarity(missing_values=[99])).fit(table, y)
    assert model.predict([[99], [98]]).tolist() == [True, False]
    assert lf.probe(model, table).cliffs.empty


def test_scorer_multimetric_search_with_sample_weight_scores(data):
    X, y = data
    scoring = {"fairness": lf.FairnessScorer("sex"), "accuracy": "accuracy"}
    folds = [(np.arange(200), np.arange(200, 400))]
    search = GridSearchCV(LogisticRegression(), {}, scoring=scoring, refit=False, cv=folds)
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        search.fit(X, y, sample_weight=np.ones(len(X)))
    expected = lf.audit(X[200:], LogisticRegression().fit(X[:200], y[:200]), "sex").fairness
    assert search.cv_results_["mean_test_fairness"] == pytest.approx([expected])


def test_audit_arrow_stream_is_read_once(data):
    X, y = data
    model = LogisticRegression().fit(X, y)
    stream = pa.Table.from_pandas(X.iloc[:, ::-1]).to_reader(max_chunksize=150)
    np.testing.assert_allclose(lf.audit(stream, model).scores, model.predict_proba(X)[:, 1])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, lambda X: dd.from_pandas(X, 3)])
def test_audit_function_transformer_dropped_columns_do_not_count(data, convert):
    X, y = data
    X = X.assign(outcome=y, rare=np.arange(len(X)) == 7)

    def select_columns(table):
        is_highest = np.asarray(table["noise"]) == X["noise"].max()
        return np.column_stack([table["debt"], is_highest, table["rare"]])

    model = make_pipeline(FunctionTransformer(select_columns), LogisticRegression()).fit(X, y)
    result = lf.audit(convert(X), model, protected="sex")
    expected = lf.audit(X, model, "sex", lf.Similarity(weights={"net income": 0, "outcome": 0}))
    assert result.similarity.columns == ("noise", "debt", "rare")
    assert result.fairness == expected.fairness


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("kind", ["lightgbm.Booster", "LGBMClassifier"])
def test_audit_lightgbm_categories_outside_pandas_give_same_scores(data, kind, convert):
    X, y = data
    X = X.assign(sex=pd.Categorical.from_codes(X["sex"], ["f", "m"]))
    if kind == "lightgbm.Booster":
        model = train_lightgbm(X, y, objective="binary")
    else:
        model = lightgbm.LGBMClassifier(n_estimators=20, **LIGHTGBM).fit(X, y)
    reordered = X.assign(sex=X["sex"].cat.reorder_categories(["m", "f"]))
    scores = lf.audit(convert(reordered), model, "sex").scores
    np.testing.assert_array_equal(scores, lf.audit(X, model, "sex").scores)
