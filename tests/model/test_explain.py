"""Explanations are Shapley values, add up to the score, and give only true reasons."""

import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad_vec
from scipy.special import logit, softmax

import lambdafair as lf
from lambdafair.exceptions import UnseenLabelWarning
from support.golden import GOLDEN_DIRECTORY, LOANS, TREES, get_fitted_model, to_records

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FewSimilarPairsWarning")


class SavedTree:
    """One tree of a model file, read as docs/model-file.md describes it."""

    def __init__(self, saved, schema):
        self.splits, self.schema, self.gates = saved["tree"], schema, saved.get("gates")
        self.children, first = [], 1
        for split in self.splits:
            count = split and len(split["rule"].get("labels", {}).get("branches", "ab"))
            self.children.append(range(first, first + (count or 0)))
            first += count or 0
        leaves = self.leaves(0)
        values = np.reshape(saved.get("values") or saved["probabilities"], (len(leaves), -1))
        self.values = dict(zip(leaves, values, strict=True))
        weights = dict(zip(leaves, saved["weights"], strict=True))
        self.weights = [sum(map(weights.get, self.leaves(n))) for n in range(len(self.splits))]

    def leaves(self, node):
        return [leaf for child in self.children[node] for leaf in self.leaves(child)] or [node]

    def expected(self, known, node=0):
        """The mean answer when only the columns in `known` are."""
        split, children = self.splits[node], self.children[node]
        if split is None:
            return self.values[node]
        column = self.schema[split["column"]]
        if column["name"] in known:
            shares = self.shares(node, column, known[column["name"]])
        else:
            shares = [self.weights[child] / self.weights[node] for child in children]
        return sum(s * self.expected(known, c) for s, c in zip(shares, children, strict=True) if s)

    def shares(self, node, column, value):
        ((kind, rule),) = self.splits[node]["rule"].items()
        if kind == "threshold":
            branch = int(rule["missing_above"] if value is None else value > rule["at"])
        else:
            labels = column["kind"]["categorical"]["labels"]
            code = 0 if value is None else labels.index(str(value)) + 1
            listing = (b for b, codes in enumerate(rule["branches"]) if code in codes)
            branch = next(listing, rule["otherwise"])
        gate = self.gates[node] if self.gates else {}
        if "step" in gate:
            second = gate["step"]["high" if branch else "low"]
        elif "ramp" in gate and value is not None:
            second = np.interp(value, [gate["ramp"]["from"], gate["ramp"]["to"]], [0, 1])
        else:
            return np.eye(len(self.children[node]))[branch]
        return [1 - second, second]


def brute_force(model, row, path):
    """The base and each column's Shapley value, per class, from every subset of the columns."""
    model.save(path)
    saved = json.loads(path.read_bytes())
    (content,) = saved["predictor"].values()
    trees = [SavedTree(tree, saved["schema"]) for tree in content.get("trees", [content])]
    names = [column["name"] for column in saved["schema"]]
    subsets = (itertools.combinations(names, size) for size in range(len(names) + 1))
    worth = {
        frozenset(known): sum(tree.expected({name: row[name] for name in known}) for tree in trees)
        for known in itertools.chain(*subsets)
    }
    effects = [
        sum(
            (worth[known | {name}] - worth[known]) / math.comb(len(names) - 1, len(known))
            for known in worth
            if name not in known
        )
        / len(names)
        for name in names
    ]
    effects = np.array(effects) + np.zeros((len(names), len(model.classes_)))
    # A centred additive term is its own Shapley value.
    for term in content.get("terms", []):
        column = saved["schema"][term["column"]]
        value, ((kind, shape),) = row[column["name"]], term["shape"].items()
        if kind == "categorical":
            effect = shape["values"][[None, *column["kind"][kind]["labels"]].index(value)]
        elif value is None:
            effect = shape["missing"]
        else:
            effect = np.interp(value, shape["knots"], shape["values"])
        effects[term["column"], term["class"]] += effect
    return worth[frozenset()] + np.array(content.get("intercept", 0)), effects


def make_dataset(seed, n_classes, n_rows=400):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    X["job"], X["town"] = rng.choice(list("pqrst"), (2, n_rows))
    signal = X.a * X.b + X.c + X.job.isin(["p", "s"]) + rng.normal(0, 0.5, n_rows)
    X = X.mask(rng.random(X.shape) < 0.1)
    return X, pd.qcut(signal, n_classes, labels=False), rng.uniform(0.2, 3, n_rows)


SOFT_LABELS = lf.Similarity(weights={"job": 0.4})
ONE_TREE = [
    lf.FairTreeClassifier(0, min_samples_leaf=3),
    lf.FairTreeClassifier(1, similarity=lf.Similarity("range"), categorical_split="multiway"),
    lf.CertifiedTreeClassifier(similarity=SOFT_LABELS),
]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", ONE_TREE)
def test_explain_tree_matches_shapley_values(model, n_classes, tmp_path):
    X, y, weights = make_dataset(n_classes, n_classes)
    model.fit(X, y, weights)
    for row in to_records(X[:6]):
        base, effects = brute_force(model, row, tmp_path / "model.json")
        for label in range(n_classes):
            explanation = model.explain(row, label)
            assert explanation.base[0] == pytest.approx(base[label], abs=1e-12)
            assert np.allclose(explanation.contributions, effects[:, label], rtol=0, atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_explain_forest_matches_scaled_log_odds_shapley_values(n_classes, tmp_path):
    X, y, weights = make_dataset(n_classes, n_classes)
    model = lf.CertifiedForestClassifier(5, similarity=SOFT_LABELS, link="logistic")
    model.fit(X, y, weights)
    for row in to_records(X[:6]):
        usual, effects = brute_force(model, row, tmp_path / "model.json")
        base, scores = softmax(usual), softmax(usual + effects.sum(axis=0))
        for label in range(n_classes):
            explanation = model.explain(row, label)
            # The logarithmic mean, as the integral of the weighted geometric means.
            a, b = base * scores[label], scores * base[label]
            rates, _ = quad_vec(lambda t, a=a, b=b: a**t * b ** (1 - t), 0, 1)
            found = explanation.contributions.iloc[0]
            assert np.allclose(found, (effects[:, [label]] - effects) @ rates, rtol=0, atol=1e-12)
            assert explanation.base[0] == pytest.approx(base[label], abs=1e-12)
            assert base[label] + found.sum() == pytest.approx(explanation.scores[0], abs=1e-12)


@pytest.mark.parametrize("model", [*ONE_TREE, lf.CertifiedForestClassifier(5, link="logistic")])
def test_explain_base_equals_training_mean(model):
    X, y, weights = make_dataset(0, 2)
    # Additive terms are centred on binned values, which are exact with a bin per value.
    X = X.round(1)
    scores = model.fit(X, y, weights).predict_proba(X)[:, 1]
    base = model.explain(X[:1]).base[0]
    if isinstance(model, lf.CertifiedForestClassifier):
        base, scores = logit(base), logit(scores)
    assert base == pytest.approx(np.average(scores, weights=weights), abs=1e-9)


@pytest.mark.parametrize("kind", TREES)
def test_explain_contributions_sum_to_score(kind):
    model = get_fitted_model(kind)
    explanation = model.explain(LOANS.X)
    assert np.array_equal(explanation.scores, model.predict_proba(LOANS.X)[:, 1])
    total = explanation.base + explanation.contributions.sum(axis=1)
    assert np.allclose(total, explanation.scores, rtol=0, atol=1e-12)
    assert list(explanation.contributions) == list(LOANS.X.columns.drop(list(LOANS.protected)))
    assert model.explain(LOANS.X[7:8]).contributions.equals(explanation.contributions[7:8])


@pytest.mark.parametrize("n_columns", [13, 30, 60, 256, 257])
def test_explain_long_paths_sum_to_score_until_limit(n_columns):
    X, y = np.eye(n_columns + 1, n_columns), np.arange(n_columns + 1) < n_columns
    model = lf.FairTreeClassifier(0, max_depth=None, min_samples_leaf=1).fit(X, y)
    assert model.get_depth() == n_columns
    if n_columns > 256:
        with pytest.raises(ValueError, match="at most 256 columns"):
            model.explain(X)
        return
    explanation = model.explain(X)
    assert np.allclose(explanation.base + explanation.contributions.sum(axis=1), y, 0, 1e-11)


def test_explain_any_thread_count_is_bit_identical():
    X, y, _ = make_dataset(0, 2, 9000)
    model = lf.FairTreeClassifier(0).fit(X, y)
    one, three = (model.set_params(n_jobs=n).explain(X).contributions for n in (1, 3))
    assert one.equals(three)


def test_explain_multiclass_uses_predicted_class():
    X, y, _ = make_dataset(1, 3)
    model = lf.FairTreeClassifier(0).fit(X, np.array(["low", "mid", "high"])[y])
    explanation = model.explain(X)
    assert explanation.labels.tolist() == model.predict(X).tolist()
    assert np.allclose(explanation.base + explanation.contributions.sum(axis=1), explanation.scores)
    with pytest.raises(ValueError, match="label='high'"):
        explanation.reasons("high")


@pytest.fixture
def fitted_model():
    """Refuses unless income is high and housing is known. Shoe size plays no part."""
    rows = itertools.product([20_000, 60_000], ["own", None], [38, 44], range(10))
    X = pd.DataFrame([row[:3] for row in rows], columns=["income", "housing", "shoes"])
    y = np.where((X.income > 40_000) & X.housing.notna(), "approve", "refuse")
    return lf.FairTreeClassifier(0, min_samples_leaf=1).fit(X, y)


def test_reasons_list_only_negative_contributions(fitted_model):
    applicants = pd.DataFrame(
        {"income": [21_500, 80_000, 80_000], "housing": ["own", None, "own"], "shoes": 40},
        index=["poor", "unknown", "fine"],
    )
    explanation = fitted_model.explain(applicants)
    applicants.loc[:, "income"] = 0
    reasons = explanation.reasons(pos_label="approve")
    assert reasons.text.to_dict() == {
        "poor": "income of 21,500 is low",
        "unknown": "housing is missing",
    }
    assert reasons.contribution.tolist() == pytest.approx([-0.375, -0.375])
    assert (len(reasons), reasons.value["poor"]) == (2, 21_500)
    assert explanation.top().loc["poor"].column.tolist() == ["income", "housing"]
    assert explanation.top(1).index.tolist() == ["poor", "unknown", "fine"]
    assert "+0.375  income is 21,500" in repr(explanation)
    assert (
        fitted_model.explain({"income": 9e4, "housing": "own", "shoes": 1}).reasons("approve").empty
    )


def test_reasons_omit_negligible_contributions():
    explanation = get_fitted_model("certified_forest").explain(LOANS.X)
    effects, reasons = explanation.contributions, explanation.reasons(1, n=99)
    shares = effects.div(effects.min(axis=1), axis=0)[effects < 0]
    assert (shares < 0.01).any(axis=None)
    assert len(reasons) == (shares > 0.01).sum().sum()


@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.UnseenLabelWarning")
def test_reasons_golden_models_match_crate():
    """`rust/model/tests/reasons.rs` compares the crate's reasons with the same file."""
    rows = json.loads((GOLDEN_DIRECTORY / "expected.json").read_bytes())["rows"]
    negligible_count = 0
    for kind, expected in json.loads((GOLDEN_DIRECTORY / "reasons.json").read_bytes()).items():
        explanation = lf.load(GOLDEN_DIRECTORY / f"{kind}.json").explain(rows)
        columns = explanation.reasons(1, n=99).column
        assert [columns[columns.index == row].tolist() for row in range(len(rows))] == expected
        negligible_count += (explanation.contributions < 0).sum().sum() - len(columns)
    assert negligible_count > 0


def test_explain_unseen_category_keeps_raw_text(fitted_model):
    with pytest.warns(UnseenLabelWarning):
        explanation = fitted_model.explain({"income": 50_000, "housing": "barge", "shoes": 40})
    assert "housing is barge" in explanation.top().text.tolist()


def test_explain_unknown_class_raises(fitted_model):
    row = {"income": 1, "housing": "own", "shoes": 1}
    with pytest.raises(ValueError, match="label is 1, but the classes are"):
        fitted_model.explain(row, label=1)
    with pytest.raises(ValueError, match="pos_label is 'yes'"):
        fitted_model.explain(row).reasons("yes")


@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.ConstantModelWarning")
def test_explain_constant_model_has_no_contributions():
    explanation = lf.FairTreeClassifier(0).fit([[1], [1]], [0, 1]).explain([[5]])
    assert (explanation.base[0], explanation.scores[0], len(explanation.top())) == (0.5, 0.5, 0)
