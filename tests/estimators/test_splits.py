"""The grower, against a splitter that tries everything."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import lambdafair as lf
from lambdafair import _core
from support import oracles

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.ConstantModelWarning")


def impurity(y, weights, criterion):
    shares = np.bincount(y, weights) / weights.sum()
    shares = shares[shares > 0]
    per_row = 1 - (shares**2).sum() if criterion == "gini" else -(shares * np.log2(shares)).sum()
    return weights.sum() * per_row


def enumerate_splits(X, categorical_split):
    """Each possible split, as the branch of every row."""
    for _, column in X.items():
        if column.dtype == float:
            x = column.to_numpy()
            for value in np.unique(x[~np.isnan(x)]):
                yield from (x > value, ~(x <= value))
        elif categorical_split == "multiway":
            yield pd.factorize(column)[0]
        else:
            codes = pd.factorize(column)[0]
            for size in range(1, len(set(codes))):
                for subset in itertools.combinations(set(codes), size):
                    yield np.isin(codes, subset)


def compute_branches(split, X, model):
    feature = model._fitted.features[split.column]
    values = X[feature.name]
    if isinstance(split, _core.ThresholdSplit):
        above = values.to_numpy() > split.threshold
        return np.where(values.isna(), split.missing_above, above).astype(int), 2
    labels, lists = feature.categories, split.branches
    branch = {code: index for index, codes in enumerate(lists) for code in codes}
    codes = [0 if pd.isna(value) else labels.index(value) + 1 for value in values]
    return np.array([branch.get(code, split.default_branch) for code in codes]), len(lists)


@pytest.mark.parametrize("seed", range(60))
def test_every_node_takes_the_best_split(seed):
    rng = np.random.default_rng(seed)
    X, _, _ = oracles.make_random_table(rng, rng.integers(20, 120) if seed % 10 else 450)
    y = oracles.make_random_target(rng, X, rng.integers(2, 5))
    sample_weight = rng.uniform(0.1, 3, len(X)) if seed % 2 else np.ones(len(X))
    class_weight = {0: 2.5} if seed % 3 == 0 else None
    weights = sample_weight * np.where((y == 0) & bool(class_weight), 2.5, 1)
    criterion, kind = rng.choice(["gini", "entropy"]), ["subsets", "multiway"][seed % 7 == 0]
    min_leaf_size, depth = 1 if kind == "multiway" else int(rng.integers(1, 8)), 4
    model = lf.FairTreeClassifier(
        0,
        max_depth=depth,
        min_samples_leaf=min_leaf_size,
        criterion=criterion,
        max_bins=None,
        categorical_split=kind,
        class_weight=class_weight,
    ).fit(X, y, sample_weight if seed % 2 else None)

    def compute_remaining_impurity(rows, branches):
        parts = [rows[branches == branch] for branch in np.unique(branches)]
        if len(parts) < 2 or min(map(len, parts)) < min_leaf_size:
            return np.inf
        return sum(impurity(y[part], weights[part], criterion) for part in parts)

    nodes, scores = [(np.arange(len(X)), 0)], model.predict_proba(X)
    for split in (node.split for node in model._hard_tree.tree.nodes):
        rows, level = nodes.pop(0)
        best = min(
            (compute_remaining_impurity(rows, s) for s in enumerate_splits(X.iloc[rows], kind)),
            default=np.inf,
        )
        if split is None:
            assert level == depth or len(set(y[rows])) == 1 or best == np.inf
            shares = np.bincount(y[rows], weights[rows], y.max() + 1) / weights[rows].sum()
            np.testing.assert_allclose(scores[rows], np.tile(shares, (len(rows), 1)))
        else:
            branches, n_branches = compute_branches(split, X.iloc[rows], model)
            assert compute_remaining_impurity(rows, branches) == pytest.approx(best, abs=1e-9)
            nodes += [(rows[branches == branch], level + 1) for branch in range(n_branches)]
    assert not nodes


def test_split_binned_threshold_is_near_exact():
    x = np.random.default_rng(0).lognormal(size=(50_000, 1))
    y = x[:, 0] > 2
    binned, exact = (
        lf.FairTreeClassifier(0, max_depth=1, max_bins=b).fit(x, y) for b in (255, None)
    )
    assert exact.score(x, y) == 1
    assert binned.score(x, y) > 0.995
    assert np.bincount(binned.apply(x)).tolist() == binned.leaf_table()["size"].tolist()


def test_split_multiway_pools_rare_categories():
    X = pd.DataFrame({"c": list("a" * 10 + "b" * 10 + "cccddd")})
    model = lf.FairTreeClassifier(0, min_samples_leaf=5, categorical_split="multiway")
    table = model.fit(X, X.c == "a").leaf_table()
    assert dict(zip(table["constraints"], table["size"], strict=True)) == {
        "c is a": 10,
        "c not in {a, c, d}": 10,
        "c in {c, d}": 6,
    }


def test_fit_zero_weight_rows_are_dropped():
    loans = lf.datasets.make_loans(2000)
    kept = np.arange(2000) % 3 > 0
    model = lf.FairTreeClassifier(protected=loans.protected, similarity=lf.Similarity("range"))
    weighted = model.fit(loans.X, loans.y, kept.astype(float))._fitted.model.to_json()
    assert weighted == model.fit(loans.X[kept], loans.y[kept])._fitted.model.to_json()


@pytest.mark.parametrize("model", [lf.FairTreeClassifier(0), lf.CertifiedTreeClassifier()])
def test_split_high_cardinality_wins_only_if_informative(model):
    rng = np.random.default_rng(0)
    town, x = rng.integers(400, size=4000), rng.normal(size=4000)
    X = pd.DataFrame({"x": x, "town": [f"t{code}" for code in town]})
    noise = rng.logistic(size=4000)

    def importance_of_town(y):
        return model.fit(X, y).feature_importances_[1]

    assert importance_of_town(x > noise) < 0.25
    assert importance_of_town(x + 4 * (town % 2) - 2 > noise) > 0.5


@pytest.mark.parametrize(("n_classes", "spread"), [(2, 2.0), (10, 0.0)])
@pytest.mark.parametrize(
    "model",
    [lf.FairTreeClassifier(0), lf.CertifiedTreeClassifier(), lf.CertifiedForestClassifier()],
)
def test_split_informative_categories_survive_bias_correction(model, n_classes, spread):
    rng = np.random.default_rng(0)
    # Ten training rows per town, which is the min_leaf_size that are not pooled.
    town = np.arange(6000) % 300
    X = pd.DataFrame({"x": rng.normal(size=6000), "town": [f"t{code}" for code in town]})
    y, weights = town % n_classes, rng.lognormal(0, spread, 3000)
    assert model.fit(X[:3000], y[:3000], weights).score(X[3000:], y[3000:]) > 0.98


def test_prune_keeps_parent_of_significant_split():
    a, b, c, d, e, _ = (X := np.random.default_rng(0).integers(2, size=(20_000, 6))).T
    y = a & b & c & (d ^ e)
    assert lf.FairTreeClassifier(0, max_depth=8).fit(X, y).score(X, y) == 1


def test_split_rare_categories_do_not_mask_common_ones():
    rng = np.random.default_rng(0)
    job = np.concatenate([rng.integers(2, size=2000), 2 + rng.integers(1000, size=2000)])
    X = pd.DataFrame({"x": rng.normal(size=4000), "job": [f"j{code}" for code in job]})
    y = X.x / 4 + (job == 0) > rng.logistic(size=4000)
    rules = lf.FairTreeClassifier(0, max_depth=1).fit(X, y).rules()
    assert rules.startswith(("job is j0 ", "job is not j0 "))


@pytest.mark.parametrize("label", ["missing", "a, b", "not here", "arts and crafts"])
def test_rules_quote_ambiguous_category(label):
    X = pd.DataFrame({"job": [label, "cook", "cook", None] * 50})
    rules = lf.FairTreeClassifier(0, max_depth=1).fit(X, X.job == label).rules()
    assert f'job is "{label}"  ->' in rules


@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.OneDecisionWarning")
def test_fit_rare_class_auc_matches_shallow_cart():
    def auc(tree, seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(80_000, 4))
        y = X[:, 0] + 0.6 * X[:, 1] + rng.logistic(size=80_000) > 4.4
        scores = tree.fit(X[:40_000], y[:40_000]).predict_proba(X[40_000:])[:, 1]
        return roc_auc_score(y[40_000:], scores)

    peer = DecisionTreeClassifier(max_depth=5, min_samples_leaf=50, random_state=0)
    leads = [auc(lf.FairTreeClassifier(0), seed) - auc(peer, seed) for seed in range(4)]
    assert np.mean(leads) > -0.01
