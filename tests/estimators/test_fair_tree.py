"""FairTreeClassifier as an estimator, and what it says of itself."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import lambdafair as lf
from lambdafair.exceptions import ConstantModelWarning, FewSimilarPairsWarning

EXPECTED_FAILURES = {
    "check_class_weight_classifiers": (
        "no weight changes a pure leaf; scikit-learn's own tree passes only because the check "
        "sets its min_weight_fraction_leaf"
    ),
}


@pytest.fixture(scope="module")
def loans():
    return lf.datasets.make_loans(3000)


@pytest.fixture(scope="module")
def model(loans):
    strict = lf.Similarity(scale="range")
    return lf.FairTreeClassifier(protected=loans.protected, similarity=strict).fit(loans.X, loans.y)


@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FairnessWarning")
@parametrize_with_checks(
    [lf.FairTreeClassifier()], expected_failed_checks=lambda _: EXPECTED_FAILURES
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_works_in_a_pipeline_and_a_grid_search(loans, model):
    pipeline = make_pipeline(FunctionTransformer(), clone(model))
    grid = {"fairtreeclassifier__min_fairness": [0.5, 1.0]}
    search = GridSearchCV(pipeline, grid, scoring="neg_brier_score", cv=2).fit(loans.X, loans.y)
    assert list(search.best_params_.values()) == [0.5]


def test_unpickle_missing_parameter_gets_default(model):
    earlier = pickle.loads(pickle.dumps(model))
    del earlier.stability_cutoff
    assert pickle.loads(pickle.dumps(earlier)).get_params() == model.get_params()


def test_pickle_preserves_scores_and_omits_rows(loans, model):
    pickled = pickle.dumps(model)
    copy = pickle.loads(pickled)
    assert np.array_equal(copy.predict_proba(loans.X), model.predict_proba(loans.X))
    assert (copy.fairness_, copy.similarity_) == (model.fairness_, model.similarity_)
    for name in loans.protected:
        assert not any(
            f'"{value}"'.encode() in pickled for value in loans.X[name].dropna().unique()
        )
    tenfold = lf.datasets.make_loans(30_000)
    shallow = clone(model).set_params(max_depth=2)
    sizes = [len(pickle.dumps(shallow.fit(data.X, data.y))) for data in (loans, tenfold)]
    assert sizes[1] < 1.2 * sizes[0]


def test_predict_single_row_matches_batch(loans, model):
    singly = np.vstack([model.predict_proba(loans.X.iloc[[row]]) for row in range(40)])
    assert np.array_equal(singly, model.predict_proba(loans.X)[:40])


def test_protected_columns_are_never_read(loans):
    model = lf.FairTreeClassifier(0, protected="sex").fit(loans.X, loans.X.sex == loans.X.sex[0])
    importances = pd.Series(model.feature_importances_, model.feature_names_in_)
    assert importances["sex"] == 0
    assert importances.sum() == pytest.approx(1)


def test_importances_equal_normalized_impurity_decrease():
    X = pd.DataFrame({"a": [0, 0, 1, 1] * 5, "b": [0, 1, 0, 1] * 5})
    model = lf.FairTreeClassifier(0).fit(X, X.a & X.b)
    assert model.feature_importances_ == pytest.approx([1 / 3, 2 / 3])


def meets(X, condition):
    """Reads one printed condition back."""
    if match := re.fullmatch(r"\((.*) or missing\)", condition):
        return meets(X, match[1]) | X[re.search(r"[a-z_]+", match[1])[0]].isna()
    if match := re.fullmatch(r"(\w+) (is not|is|not in|in) \{?(.*?)\}?", condition):
        column, labels = X[match[1]], match[3].split(", ")
        text = column.astype(object).where(column.notna(), "missing").map(str)
        return (column.notna() if labels == ["present"] else text.isin(labels)) ^ (
            "not" in match[2]
        )
    return X.eval(condition.replace(",", ""))


def test_printed_constraints_select_exactly_each_leaf(loans, model):
    leaves, table = model.apply(loans.X), model.leaf_table()
    for leaf, constraints in table["constraints"].items():
        selected = np.all([meets(loans.X, part) for part in constraints.split(" and ")], axis=0)
        assert np.array_equal(selected, leaves == leaf)
    assert np.array_equal(table["size"], np.bincount(leaves))
    assert np.array_equal(
        table[["after_0", "after_1"]].to_numpy()[leaves], model.predict_proba(loans.X)
    )


def test_rules_use_input_names_and_units():
    X = pd.DataFrame({"income": [30_000] * 40 + [50_000] * 60, "job": ["Clerk", "Nurse"] * 50})
    y = np.where((X.income > 40_000) & (X.job == "Nurse"), "yes", "no")
    assert lf.FairTreeClassifier().fit(X, y).rules().splitlines() == [
        "job is Nurse",
        "|  income <= 40,000  ->  P(yes) = 0.000  (leaf 0, 20 people)",
        "|  income > 40,000  ->  P(yes) = 1.000  (leaf 1, 30 people)",
        "job is not Nurse  ->  P(yes) = 0.000  (leaf 2, 50 people)",
    ]


def test_summary_unbalanced_tree_reports_no_change(loans, model):
    assert "Before balancing" in model.summary()
    assert (
        "Nothing needed balancing"
        in clone(model).set_params(delta=1).fit(loans.X, loans.y).summary()
    )


def test_without_similar_pairs_fairness_is_undefined(crime):
    with pytest.warns(FewSimilarPairsWarning, match="CertifiedTreeClassifier"):
        model = lf.FairTreeClassifier(protected=crime.protected).fit(crime.X, crime.y)
    assert np.isnan(model.fairness_)
    assert "undefined" in model.summary()


def test_fit_few_similar_pairs_warns(german):
    with pytest.warns(FewSimilarPairsWarning, match="only 5 pairs"):
        lf.FairTreeClassifier(protected=german.protected).fit(german.X, german.y)


def test_fit_balancing_to_constant_model_warns():
    x = np.linspace(0, 1, 200)[:, None]
    with pytest.warns(ConstantModelWarning, match="Lower min_fairness"):
        lf.FairTreeClassifier(1, similarity=lf.Similarity(scales={0: 1e6})).fit(x, x[:, 0] > 0.5)


@pytest.mark.parametrize(
    "bad",
    [
        {"min_fairness": 1.5},
        {"delta": -1},
        {"max_depth": 0},
        {"min_samples_leaf": "few"},
        {"criterion": "twoing"},
        {"max_bins": 1},
        {"class_weight": {"other": 1}},
        {"n_jobs": 0},
    ],
)
def test_fit_invalid_parameter_error_names_it(loans, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        lf.FairTreeClassifier(**bad).fit(loans.X, loans.y)
