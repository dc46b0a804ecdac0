"""Random tree ensembles of every supported library, and exhaustive searches of their scores."""

import itertools
import json
import warnings
from copy import deepcopy

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier

import lambdafair as lf

MISSING_CODES = [-7, -8]
SCALES = {"wide": 1.5, "narrow": 0.8, "count": 9.0}
JOB_WEIGHT = 0.05
PROTECTED = ["sex", "age"]
LIGHTGBM = {"num_leaves": 6, "verbose": -1, "n_jobs": 1, "min_data_per_group": 5, "max_bin": 24}
XGBOOST = {"max_depth": 3, "n_jobs": 1, "enable_categorical": True, "max_bin": 24}


def make_similarity(**settings):
    return lf.Similarity(
        scales=SCALES,
        weights={"job": JOB_WEIGHT},
        categorical=["job"],
        missing_values={"count": MISSING_CODES},
        **settings,
    )


def make_table(rng, n_classes, *, has_categories=True, has_nan=True, n_rows=400):
    X = pd.DataFrame(
        {
            "wide": rng.normal(size=n_rows) * (rng.random(n_rows) > 0.2),
            "job": rng.integers(5, size=n_rows),
            "narrow": rng.normal(size=n_rows).astype(np.float32),
            "count": rng.integers(-10, 12, n_rows),
            "sex": rng.integers(2, size=n_rows),
            "age": rng.integers(20, 26, n_rows),
        }
    )
    signal = X.wide + (X.wide == 0) + X.narrow * (X.job % 2) + np.sin(X["count"]) + X.sex * 0.7
    signal += X.age % 3 * 0.3 + rng.normal(size=n_rows) * 0.5
    if has_nan:
        X.loc[rng.random(n_rows) < 0.15 * (signal > 1), "wide"] = np.nan
    if has_categories:
        jobs = np.where((rng.random(n_rows) < 0.1) & has_nan, -1, X.job)
        X["job"] = pd.Categorical.from_codes(jobs, ["nurse", "cook", "pilot", "clerk", "judge"])
        X["sex"] = pd.Categorical.from_codes(X.sex, ["m", "f"])
    return X, pd.qcut(signal, n_classes, labels=False).to_numpy()


def train_lightgbm(X, y):
    objective = {"objective": "multiclass", "num_class": 3} if y.max() > 1 else {}
    parameters = {"objective": "binary", **LIGHTGBM, **objective}
    return lightgbm.train(parameters, lightgbm.Dataset(X, y), 6)


def train_xgboost(X, y):
    objective = {"objective": "multi:softprob", "num_class": 3} if y.max() > 1 else {}
    parameters = {"objective": "binary:logistic", "max_depth": 3, "nthread": 1, "max_bin": 24}
    return xgboost.train(parameters | objective, xgboost.DMatrix(X, y, enable_categorical=True), 6)


def stop_xgboost_early(X, y):
    model = xgboost.XGBClassifier(early_stopping_rounds=3, learning_rate=1, **XGBOOST)
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    return model


def stop_lightgbm_early(X, y):
    parameters = LIGHTGBM | {"learning_rate": 0.8}
    stop = lightgbm.early_stopping(3, verbose=False)
    model = lightgbm.LGBMClassifier(**parameters)
    return model.fit(X[:200], y[:200], eval_X=X[200:], eval_y=y[200:], callbacks=[stop])


def fit_lightgbm(**settings):
    model = lightgbm.LGBMClassifier(n_estimators=6, learning_rate=0.4, **LIGHTGBM, **settings)
    return model.fit


def fit_xgboost(**settings):
    return xgboost.XGBClassifier(n_estimators=6, **XGBOOST, **settings).fit


SMALL = {"max_depth": 3, "random_state": 0}
NUMERIC = {"has_categories": False}
DENSE = {"has_categories": False, "has_nan": False}
# By name, a function that fits a model, and the options of `make_table`.
TRAINERS = {
    "lightgbm": (fit_lightgbm(), {}),
    "lightgbm_zero_as_missing": (fit_lightgbm(zero_as_missing=True), {}),
    "lightgbm_without_missing": (fit_lightgbm(use_missing=False, sigmoid=0.7), NUMERIC),
    "lightgbm_forest": (fit_lightgbm(boosting_type="rf", subsample=0.6, subsample_freq=1), {}),
    "lightgbm_integer_categories": (
        lambda X, y: fit_lightgbm()(X, y, categorical_feature=["job", "age"]),
        NUMERIC,
    ),
    "lightgbm_stopped": (stop_lightgbm_early, {}),
    "lightgbm_booster": (train_lightgbm, {}),
    "xgboost": (fit_xgboost(), {}),
    "xgboost_partitions": (fit_xgboost(max_cat_to_onehot=1, num_parallel_tree=2), {}),
    "xgboost_missing_zero": (fit_xgboost(missing=0), DENSE),
    "xgboost_dart": (fit_xgboost(rate_drop=0.5), NUMERIC),
    "xgboost_stopped": (stop_xgboost_early, {}),
    "xgboost_booster": (train_xgboost, {}),
    "tree": (DecisionTreeClassifier(max_depth=5, random_state=0).fit, NUMERIC),
    "forest": (RandomForestClassifier(5, **SMALL).fit, NUMERIC),
    "extra_trees": (ExtraTreesClassifier(5, max_features=None, **SMALL).fit, NUMERIC),
    "boosting": (GradientBoostingClassifier(n_estimators=4, learning_rate=0.5, **SMALL).fit, DENSE),
    "boosting_stopped": (
        GradientBoostingClassifier(n_iter_no_change=1, learning_rate=1, **SMALL).fit,
        DENSE,
    ),
    "histogram": (
        HistGradientBoostingClassifier(max_iter=5, learning_rate=0.4, max_bins=24, **SMALL).fit,
        {},
    ),
    "fair_tree": (
        lf.FairTreeClassifier(min_fairness=0, max_depth=5, similarity=make_similarity()).fit,
        {},
    ),
}
BINARY_TRAINERS = {
    "categorical_forest": (
        RandomForestClassifier(5, categorical_features="from_dtype", **SMALL).fit,
        {},
    ),
    "exponential": (
        GradientBoostingClassifier(n_estimators=4, loss="exponential", **SMALL).fit,
        DENSE,
    ),
}
CASES = [*itertools.product(TRAINERS, [2, 3]), *itertools.product(BINARY_TRAINERS, [2])]


def fit_case(name, n_classes, seed=0):
    fit, table_options = (TRAINERS | BINARY_TRAINERS)[name]
    X, y = make_table(np.random.default_rng([seed, *name.encode()]), n_classes, **table_options)
    with warnings.catch_warnings():
        # scikit-learn's forests emit this about their own encoded categories.
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return deepcopy(fit)(X, y), X


def predict(model, X):
    if isinstance(model, xgboost.Booster):
        scores = model.predict(xgboost.DMatrix(X, enable_categorical=True))
    else:
        scores = model.predict(X) if isinstance(model, lightgbm.Booster) else model.predict_proba(X)
    scores = scores.astype(np.float64)
    return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores


def list_thresholds(model, X, name):
    """The thresholds on one column, from each library's own description of its trees."""
    index = X.columns.get_loc(name)
    if isinstance(model, lightgbm.Booster | lightgbm.LGBMModel):
        nodes = getattr(model, "booster_", model).trees_to_dataframe()
        # LightGBM reads smaller magnitudes as 0.
        zero = float(np.float32(1e-35))
        return [-zero, zero, *nodes["threshold"][nodes["split_feature"] == name]]
    if isinstance(model, xgboost.Booster | xgboost.XGBModel):
        booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
        content = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
        pairs = [
            zip(tree["split_indices"], tree["split_conditions"], strict=True)
            for tree in content.get("gbtree", content)["model"]["trees"]
        ]
        return [0.0, *(value for feature, value in itertools.chain(*pairs) if feature == index)]
    if isinstance(model, lf.FairTreeClassifier):
        splits = json.loads(model._fitted.model.to_json())["predictor"]["tree"]["tree"]
        return [s["rule"]["threshold"]["at"] for s in splits if s and s["column"] == index]
    if isinstance(model, HistGradientBoostingClassifier):
        nodes = np.concatenate([tree.nodes for trees in model._predictors for tree in trees])
        return nodes["num_threshold"].tolist()
    trees = [tree.tree_ for tree in np.ravel(getattr(model, "estimators_", [model]))]
    return [value for tree in trees for value in tree.threshold[tree.feature == index]]


def list_values(model, X, name):
    """Every category or whole number; for floats, those on either side of each threshold."""
    column = X[name]
    infos = model.booster_.dump_model()["feature_infos"] if hasattr(model, "booster_") else {}
    is_categorical = bool(infos.get(name, {}).get("values"))
    if name == "age" and not is_categorical:
        return [-1, 0, *range(20, 26), 99]
    if name in ("job", "sex", "age"):
        return column.drop_duplicates().tolist()
    if name == "count":
        return list(range(-30, 30))
    thresholds = np.unique(list_thresholds(model, X, name))
    thresholds = thresholds[np.abs(thresholds) < 1e30]
    single = thresholds.astype(np.float32)
    around = [np.nextafter(single, np.float32(side)) for side in (-np.inf, np.inf)]
    # A model that rounds to float32 changes its score halfway between two of them.
    halfway = [(single.astype(np.float64) + other) / 2 for other in around]
    points = np.concatenate([thresholds, single, *halfway]).astype(column.dtype)
    sides = [np.nextafter(points, column.dtype.type(side)) for side in (-np.inf, np.inf)]
    return np.unique([points, *sides]).tolist()


def replace_values(X, name, values):
    return X.assign(**{name: pd.Series(values, X.index, dtype=object).astype(X[name].dtype)})


def measure_inputs(name, first, second):
    if name in PROTECTED:
        return np.zeros(len(first))
    if name == "job":
        return JOB_WEIGHT * (first.astype(object).fillna("") != second.astype(object).fillna(""))
    first, second = (
        column.astype(float).mask(column.isin(MISSING_CODES) & (name == "count"))
        for column in (first, second)
    )
    distances = ((first - second).abs() / SCALES[name]).clip(upper=1)
    return distances.fillna((first.isna() != second.isna()).astype(float))


def measure_scores(first, second, output="probability"):
    if output == "probability":
        return np.abs(first - second).sum(axis=1) / 2
    logs = np.log(first.clip(1e-6, 1 - 1e-6) / second.clip(1e-6, 1 - 1e-6))
    return np.minimum(np.ptp(logs, axis=1) / 4, 1)


def list_neighbors(model, X, rows, output="probability"):
    """Every single-feature neighbour of `rows` that can matter, scored by the model itself."""
    scores, tables = predict(model, rows), []
    for name in X:
        values = list_values(model, X, name)
        indices = np.arange(len(rows)).repeat(len(values))
        original = rows.iloc[indices].reset_index(drop=True)
        changed = replace_values(original, name, values * len(rows))
        new_scores = predict(model, changed)
        table = {
            "row": indices,
            "feature": name,
            "distance": measure_inputs(name, original[name], changed[name]),
            "gap": measure_scores(scores[indices], new_scores, output),
            "rise": new_scores[:, 1] - scores[indices, 1],
            "flips": new_scores.argmax(axis=1) != scores[indices].argmax(axis=1),
        }
        if name in SCALES:
            table["change"] = changed[name] - original[name]
        tables.append(pd.DataFrame(table))
    return pd.concat(tables).eval("excess = gap - distance")
