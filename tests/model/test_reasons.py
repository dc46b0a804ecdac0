"""Directions against brute force, rounding, and reason codes."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import lambdafair as lf
from support.golden import LOANS, get_fitted_model

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FairnessWarning")

FACTORIES = {
    "hard": lambda: lf.FairTreeClassifier(0, max_depth=6, min_samples_leaf=15),
    "tree": lambda: lf.CertifiedTreeClassifier(max_leaf_nodes=12),
    "forest": lf.CertifiedForestClassifier,
    "scorecard": lf.CertifiedScorecardClassifier,
}


def make_table(seed, class_count):
    """A rising, a falling, a U-shaped and an interacting feature."""
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.integers(0, 25, (1500, 4)), columns=list("abcd"), dtype=float)
    X["group"] = generator.choice(["x", "y"], len(X))
    sign = np.where(X.group == "x", 1, -1)
    margin = X.a - X.b + 1.5 * abs(X.c - 12) + sign * (X.d - 12) + generator.normal(0, 4, len(X))
    X.loc[::20, "a"] = np.nan
    return X, pd.qcut(margin, class_count, labels=False)


def compute_gains(model, row, column, class_index):
    """The largest rise in probability from a lower value, and from a higher one."""
    grid = np.append(np.linspace(-40, 65, 841), row[column].item())
    variants = row.iloc[np.zeros(len(grid), dtype=int)].assign(**{column: grid})
    scores = model.predict_proba(variants)[:, class_index]
    return [(scores[side] - scores[-1]).max() for side in (grid < grid[-1], grid > grid[-1])]


@pytest.mark.parametrize(
    ("kind", "class_count", "class_index"),
    [(kind, 2, index) for kind in FACTORIES for index in (0, 1)]
    + [(kind, 3, 2) for kind in ("hard", "tree", "forest")],
)
def test_reasons_directions_match_brute_force(kind, class_count, class_index):
    X, y = make_table(class_index, class_count)
    model = FACTORIES[kind]().fit(X, y)
    reasons = model.explain(X[:60], class_index).reasons(class_index)
    assert {"low", "high"} <= set(reasons.direction)
    for index, reason in reasons.iterrows():
        name, value = reason["column"], X.loc[index, reason["column"]]
        if pd.isna(value):
            assert (reason.direction, reason.text) == ("missing", f"{name} is missing")
            continue
        if name == "group":
            assert (reason.direction, reason.text) == ("category", f"group is {value}")
            continue
        lower, higher = compute_gains(model, X.loc[[index]], name, class_index)
        # Soft trees are scored at some of their breakpoints, and may peak between two of them.
        tolerance = 1e-12 if kind in ("hard", "scorecard") else 0.01
        if reason.direction == "neutral":
            assert reason.text == f"{name} is {value:g}"
            assert min(lower, higher) > 1e-12 or max(lower, higher) < tolerance
        else:
            assert reason.text == f"{name} of {value:g} is {reason.direction}"
            stated, opposite = (higher, lower) if reason.direction == "low" else (lower, higher)
            assert stated > 1e-12
            assert opposite < tolerance


@pytest.mark.parametrize("kind", ["forest", "scorecard"])
def test_reasons_monotone_feature_has_one_direction(kind):
    X, y = make_table(0, 2)
    model = FACTORIES[kind]().set_params(monotonic_cst={"a": 1, "b": -1}).fit(X, y)
    directions = model.explain(X).reasons(1).groupby("column").direction.agg(set)
    assert (directions["a"] - {"missing"}, directions["b"]) == ({"low"}, {"high"})


def test_reasons_rounded_value_stays_on_its_side_of_threshold():
    X = pd.DataFrame({"ratio": [0.25, 0.75] * 20})
    model = lf.FairTreeClassifier(0).fit(X, [1, 0] * 20)
    values = [0.5000004321, np.nextafter(0.5, 1), 0.61234567, 12345.678]
    texts = model.explain(pd.DataFrame({"ratio": values})).reasons(1).text
    printed = [re.fullmatch("ratio of (.*) is high", text)[1] for text in texts]
    assert printed == ["0.5000004", "0.5000000000000001", "0.6123", "12,346"]


def test_reasons_shared_code_sums_contributions_before_ranking():
    codes = {"income": "R1", "debt_ratio": "R1", "loan_amount": "R1", "housing": 7, "purpose": 7}
    explanation = get_fitted_model("certified_forest").explain(LOANS.X[:300])
    reasons = explanation.reasons(1, 3, reason_codes=codes)
    for index, effects in explanation.contributions.iterrows():
        groups = effects.groupby(lambda name: str(codes.get(name, name)))
        sums = groups.sum().sort_values()
        expected = sums[sums < min(0.01 * sums.min(), 0)][:3]
        actual = reasons[reasons.index == index]
        assert actual.code.tolist() == expected.index.tolist()
        assert actual.contribution.tolist() == pytest.approx(expected.tolist())
        assert actual.column.tolist() == groups.idxmin()[expected.index].tolist()


@pytest.mark.parametrize(
    ("codes", "error", "message"),
    [
        ({"incme": "R1"}, ValueError, '"incme" in the reason codes is not a column'),
        ({"income": " "}, ValueError, "blank code"),
        ({"income": ["R1"]}, ValueError, "not text or an integer"),
        (["income"], TypeError, "must map features to codes"),
    ],
)
def test_reasons_invalid_codes_raise(codes, error, message):
    with pytest.raises(error, match=message):
        get_fitted_model("fair_tree").explain(LOANS.X[:2]).reasons(1, reason_codes=codes)


def test_reasons_without_pos_label_use_model_favourable_class():
    X, y = make_table(0, 2)
    explanation = lf.FairTreeClassifier(0, pos_label=0).fit(X, y).explain(X)
    assert explanation.reasons().equals(explanation.reasons(0))
    with pytest.raises(ValueError, match="need pos_label"):
        lf.FairTreeClassifier(0).fit(X, y).explain(X).reasons()


def test_reasons_unnamed_columns_any_thread_count_and_pickle_are_equal():
    X, y = make_table(0, 2)
    array = np.tile(X.drop(columns="group").to_numpy(), (20, 1))
    model = lf.FairTreeClassifier(0).fit(array[: len(y)], y)
    one, three = (model.set_params(n_jobs=count).explain(array) for count in (1, 3))
    assert one.reasons(1).equals(pickle.loads(pickle.dumps(three)).reasons(1))


def test_reasons_for_array_with_last_column_protected_equal_named_table():
    values = np.random.default_rng(0).integers(0, 9, (300, 3))
    y = values[:, 0] > values[:, 1]
    from_array, from_table = (
        lf.CertifiedScorecardClassifier(protected).fit(X, y).explain(X).reasons(True)
        for X, protected in [(values, 2), (pd.DataFrame(values, columns=list("abc")), "c")]
    )
    assert len(from_array) > 0
    assert from_array["contribution"].equals(from_table["contribution"])
