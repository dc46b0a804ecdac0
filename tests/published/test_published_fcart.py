import itertools
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import wasserstein_distance
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks

import lambdafair as lf
from lambdafair import _core
from lambdafair.published import FCARTClassifier, UnreachableFairnessError
from support.oracles import TOLERANCE, make_random_table, make_random_target

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.ConstantModelWarning")


def naive_leaf_distances(X, leaves, weights=None):
    total = np.zeros((len(X), len(X)))
    for name in X:
        if pd.api.types.is_float_dtype(X[name]):
            x = (X[name] / (X[name].abs().max() or 1)).to_numpy()
            gap, widest = np.isnan(x), max(1, np.nanmax(x) - np.nanmin(x))
            total += np.where(
                gap[:, None] | gap, widest * (gap[:, None] != gap), abs(x[:, None] - x)
            )
        else:
            codes = pd.factorize(X[name])[0]
            total += (weights or {}).get(name, 1) * (codes[:, None] != codes)
    nearest = np.array([total[leaves == f][:, leaves != f].min() for f in range(leaves.max() + 1)])
    return nearest / nearest.max()


def naive_balancing(counts, distances, min_fairness, delta):
    """Algorithms 5.1 to 5.3 and Figure 12. Returns the counts and the fairness where they end."""
    counts, pairs = counts.tolist(), list(itertools.combinations(range(len(counts)), 2))

    def emd(a, b):
        both = zip(sorted(counts[a]), sorted(counts[b]), strict=True)
        return sum(abs(x - y) for x, y in both) / len(counts[a])

    largest = max(emd(*pair) for pair in pairs) or 1

    def is_fair(a, b):
        return emd(a, b) / largest <= min(distances[a], distances[b]) + delta + TOLERANCE

    moved = True
    while True:
        unfair = [pair for pair in pairs if not is_fair(*pair)]
        fairness = (len(pairs) - len(unfair)) / len(pairs)
        if fairness >= min_fairness or not moved:
            return counts, fairness
        moved = False
        for a, b in unfair:
            while not is_fair(a, b):
                differences = [abs(x - y) for x, y in zip(counts[a], counts[b], strict=True)]
                label, k = differences.index(max(differences)), max(differences) // 2
                if k == 0:
                    break
                larger, smaller = (a, b) if counts[a][label] > counts[b][label] else (b, a)
                counts[larger][label] -= k
                counts[smaller][label] += k
                moved = True


def make_table(counts):
    """One label per leaf, holding these numbers of each class."""
    rows = [
        (f"leaf {f}", c)
        for f, row in enumerate(counts)
        for c, n in enumerate(row)
        for _ in range(n)
    ]
    table = pd.DataFrame(rows, columns=["group", "y"])
    return table[["group"]], table["y"]


def balance_counts(counts, distances, min_fairness):
    flat = np.ravel(counts).tolist()
    return _core.balance_counts(_core.Job(1, None), flat, distances, min_fairness, 0.0)


@pytest.mark.parametrize("seed", range(40))
def test_leaf_distances_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    X, _, weights = make_random_table(rng, int(rng.choice([30, 200, 900])))
    if seed % 4 == 0:
        # The search gives up on a sum early only in wide tables.
        X = X.join(pd.DataFrame(rng.normal(size=(len(X), 20))).add_prefix("wide"))
    similarity = lf.Similarity(weights=weights)
    model = FCARTClassifier(0, max_depth=int(rng.integers(1, 9)), similarity=similarity)
    model.fit(X, make_random_target(rng, X, 2))
    expected = naive_leaf_distances(X, model.apply(X), weights)
    np.testing.assert_allclose(model.leaf_distances_, expected, rtol=1e-9)


def test_balancing_matches_pseudocode_and_suggested_delta_succeeds():
    endings = set()
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X = make_random_table(rng, 250)[0]
        y = make_random_target(rng, X, int(rng.integers(2, 4)))
        goal = float(rng.choice([0.3, 0.7, 0.9, 1])), float(rng.choice([0, 0, 0.02]))
        plain = FCARTClassifier(0).fit(X, y)
        before = pd.crosstab(plain.apply(X), y).to_numpy()
        counts, fairness = naive_balancing(before, plain.leaf_distances_, *goal)
        if fairness < goal[0]:
            with pytest.raises(UnreachableFairnessError, match=r"delta=\S+ would do") as caught:
                FCARTClassifier(*goal).fit(X, y)
            error = pickle.loads(pickle.dumps(caught.value))
            assert error.fairness == fairness
            assert FCARTClassifier(goal[0], error.delta).fit(X, y).fairness_ >= goal[0]
            endings.add("stuck")
            continue
        model = FCARTClassifier(*goal).fit(X, y)
        assert (model.leaf_counts_.tolist(), model.fairness_) == (counts, fairness)
        assert (
            model.fairness_before_ == naive_balancing(before, plain.leaf_distances_, 0, goal[1])[1]
        )
        assert model.strict_fairness_ <= model.fairness_
        shares = counts / np.sum(counts, axis=1, keepdims=True)
        np.testing.assert_array_equal(model.predict_proba(X), shares[model.apply(X)])
        endings.add("balanced" if model.balanced_ else "untouched")
    assert endings == {"stuck", "balanced", "untouched"}


def test_balancing_worked_example_matches():
    end = balance_counts([[3, 11], [29, 9]], [0.2, 0.25], 1)
    assert end["largest_emd"] == wasserstein_distance([3, 11], [29, 9]) == 12
    assert (end["counts"], end["fairness_before"], end["fairness"]) == ([16, 11, 16, 9], 0, 1)


def test_flaw_opposite_leaves_are_at_distance_zero():
    X, y = make_table([[10, 0], [0, 10]])
    model = FCARTClassifier(1).fit(X, y)
    assert (model.largest_emd_, model.fairness_) == (0, 1)
    assert np.ptp(model.predict_proba(X)[:, 1]) == 1


def test_flaw_leaves_with_equal_probabilities_are_unfair_if_their_sizes_differ():
    assert balance_counts([[1, 3], [1, 3]], [0.5, 0.5], 0)["fairness"] == 1
    assert balance_counts([[1, 3], [100, 300]], [0.5, 0.5], 0)["fairness"] == 0


@pytest.mark.parametrize(("name", "depth", "share"), [("crime", 8, 0.4), ("german", 3, 0.2)])
def test_flaw_many_fair_leaf_pairs_have_very_different_rates(request, name, depth, share):
    data = request.getfixturevalue(name)
    model = FCARTClassifier(0, max_depth=depth).fit(data.X, data.y)
    counts, distances = model.leaf_counts_, model.leaf_distances_
    a, b = np.triu_indices(len(counts), 1)
    emd = np.abs(np.sort(counts[a]) - np.sort(counts[b])).mean(axis=1)
    fair = emd / emd.max() <= np.minimum(distances[a], distances[b]) + TOLERANCE
    rates = counts[:, 1] / counts.sum(axis=1)
    assert fair.mean() == model.fairness_
    assert (fair & (np.abs(rates[a] - rates[b]) > 0.5)).mean() > share


def test_flaw_balancing_takes_adult_below_the_majority_class(adult):
    X, X_test, y, y_test = train_test_split(adult.X, adult.y, test_size=0.2, random_state=0)
    plain, balanced = (FCARTClassifier(f).fit(X, y).score(X_test, y_test) for f in (0, 0.9))
    assert balanced < 1 - y_test.mean() < 0.84 < plain


def test_flaw_the_compas_accuracy_needs_columns_recorded_after_the_outcome(data_dir, compas):
    raw = lf.datasets.load_compas(violent=True, raw=True)
    X, y = raw.X[[*compas.X, "event"]].assign(two_year_recid=raw.y), raw.X["is_recid"] == 1
    assert FCARTClassifier(0).fit(X, y).score(X, y) > 0.98
    assert FCARTClassifier(0).fit(compas.X, compas.y).score(compas.X, compas.y) < 0.7


def test_scales_are_largest_absolute_values_unless_given():
    X = pd.DataFrame({"a": [-8, 1, 2, 5], "b": [1, 4, 2, 9], "none": np.nan, "sex": list("mfmf")})
    similarity = lf.Similarity(scales={"b": 3})
    model = FCARTClassifier(similarity=similarity).fit(X, [0, 0, 1, 1])
    assert model.similarity_.scales == {"a": 8, "b": 3, "none": 1}
    assert model.similarity_.weights == {"sex": 1}
    assert "sex" not in FCARTClassifier(protected="sex").fit(X, [0, 0, 1, 1]).similarity_.columns


def test_fairness_single_leaf_is_nan():
    with pytest.warns(lf.exceptions.ConstantModelWarning):
        model = FCARTClassifier().fit([[1.5], [2.5]], [1, 1])
    assert np.isnan(pickle.loads(pickle.dumps(model)).fairness_)


def test_import_published_loads_no_heavy_library():
    code = "import sys, lambdafair.published; sys.exit(bool({'numpy', 'sklearn'} & {*sys.modules}))"
    subprocess.run([sys.executable, "-c", code], check=True)


# On some of the checks' tables of 20 rows, whole counts cannot reach λ = 0.8 without any slack.
@parametrize_with_checks([FCARTClassifier(delta=0.25), FCARTClassifier(min_fairness=0)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
