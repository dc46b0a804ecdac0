import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import FixedThresholdClassifier

import lambdafair as lf
from support import ensembles
from support.ensembles import CASES, MISSING_CODES, PROTECTED, SCALES, fit_case, make_similarity

RADIUS = 0.15


def enumerate_stability(model, X, rows, cutoff=None):
    """Score one point of every cell that each row's box meets."""
    X = X.astype({"narrow": float, "count": float})
    numbers = {name: np.unique(ensembles.list_thresholds(model, X, name)) for name in SCALES}
    protected_values = {name: ensembles.list_values(model, X, name) for name in PROTECTED}
    points = []
    for index, row in enumerate(rows.to_dict("records")):
        axes = {name: [value] for name, value in row.items()}
        axes |= protected_values
        for name, scale in SCALES.items():
            if not (np.isnan(row[name]) or (name == "count" and row[name] in MISSING_CODES)):
                low, high = row[name] - RADIUS * scale, row[name] + RADIUS * scale
                inner = numbers[name][(numbers[name] > low) & (numbers[name] < high)]
                edges = np.array([low, *inner, high])
                zero = [0.0] if low < 0 < high else []
                axes[name] = [low, high, *zero, *(edges[1:] + edges[:-1]) / 2]
        points += [(index, *point) for point in itertools.product(*axes.values())]
    table = pd.DataFrame(points, columns=["row", *X]).astype(X.dtypes.to_dict())
    scores = ensembles.predict(model, table[list(X)])
    decisions = scores.argmax(axis=1) if cutoff is None else scores[:, 1] >= cutoff
    return (pd.Series(decisions).groupby(table["row"]).nunique() == 1).to_numpy()


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_stability_of_random_ensemble_brackets_enumeration(name, n_classes):
    model, X = fit_case(name, n_classes)
    settings = {"protected": PROTECTED, "similarity": make_similarity()}
    proven = lf.stability(model, X, RADIUS, **settings)[:40]
    possible = lf.stability(model, X, RADIUS, undecided=True, **settings)[:40]
    expected = enumerate_stability(model, X, X[:40])
    assert (proven <= expected).all()
    assert (expected <= possible).all()
    assert (possible & ~proven).sum() <= 2
    assert 0 < proven.sum() < 40


@pytest.mark.parametrize("name", ["lightgbm", "forest"])
def test_stability_with_cutoff_equals_enumeration_and_wrapper(name):
    model, X = fit_case(name, 2)
    settings = {"protected": PROTECTED, "similarity": make_similarity()}
    stable = lf.stability(model, X, RADIUS, cutoff=0.35, **settings)
    np.testing.assert_array_equal(stable[:40], enumerate_stability(model, X, X[:40], 0.35))
    wrapper = FixedThresholdClassifier(model, threshold=0.35)
    np.testing.assert_array_equal(stable, lf.stability(wrapper, X, RADIUS, **settings))


def test_stability_of_certified_model_with_other_similarity_raises():
    X, y = ensembles.make_table(np.random.default_rng(0), 2, **ensembles.DENSE)
    with pytest.raises(ValueError, match="its own `similarity`"):
        lf.stability(lf.CertifiedTreeClassifier().fit(X, y), X, similarity=make_similarity())
