"""The certified tree under strict policies, the log-odds metric and monotonic constraints."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split

import lambdafair as lf

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FairnessWarning")

OUTPUTS = ["probability", "log_odds"]
_RAMP = re.compile(r"(\w+): from (\S+) to (\S+), (\w+) side")


def make_additive_table(row_count, seed=0):
    """Six features of equal effect, their classes and the true log-odds."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, 6)), columns=list("abcdef"))
    margins = X.to_numpy() @ [1, -1, 1, -1, 1, 1] - 2
    return X, rng.random(row_count) < expit(margins), margins


def compute_leaf_masses(table, X):
    """Per row and leaf, the product of the weights that `constraints` states."""
    masses = np.ones((len(X), len(table)))
    for leaf, constraints in enumerate(table.constraints):
        for name, *ends, side in _RAMP.findall(constraints):
            weight = np.interp(X[name], [float(end.replace(",", "")) for end in ends], [0, 1])
            masses[:, leaf] *= weight if side == "high" else 1 - weight
    return masses


@pytest.mark.parametrize(
    ("strictness", "min_auc", "max_log_loss"), [(5, 0.9, 0.38), (20, 0.865, 0.46)]
)
def test_fit_strict_policy_on_adult_ranks_well(adult, strictness, min_auc, max_log_loss):
    X, X_test, y, y_test = train_test_split(adult.X, adult.y, test_size=0.2, random_state=0)
    similarity = lf.Similarity(strictness=strictness)
    model = lf.CertifiedTreeClassifier(protected=adult.protected, similarity=similarity).fit(X, y)
    scores = model.predict_proba(X_test)[:, 1]
    assert roc_auc_score(y_test, scores) > min_auc
    assert log_loss(y_test, scores) < max_log_loss


@pytest.mark.parametrize("output", OUTPUTS)
def test_fit_strict_policy_uses_every_additive_feature(output):
    (X, y, _), (X_test, y_test, margins) = make_additive_table(4000), make_additive_table(4000, 1)
    similarity = lf.Similarity(strictness=20, output=output)
    model = lf.CertifiedTreeClassifier(similarity=similarity).fit(X, y)
    auc = roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])
    assert auc > roc_auc_score(y_test, margins) - 0.02
    assert model.feature_importances_.min() > 0.05


@pytest.mark.parametrize("limits", [{"max_depth": 3}, {"max_leaf_nodes": 4}])
def test_fit_strict_policy_keeps_size_limits(limits):
    X, y, _ = make_additive_table(2000)
    model = lf.CertifiedTreeClassifier(similarity=lf.Similarity(strictness=20), **limits).fit(X, y)
    assert model.get_depth() <= limits.get("max_depth", 16)
    assert 1 < model.get_n_leaves() <= limits.get("max_leaf_nodes", 8)


def test_fit_strict_policy_any_thread_count_gives_same_bits():
    loans = lf.datasets.make_loans(9000)
    settings = {"protected": loans.protected, "similarity": lf.Similarity(strictness=20)}
    first, second = (
        lf.CertifiedTreeClassifier(n_jobs=n_jobs, **settings).fit(loans.X, loans.y)
        for n_jobs in (1, 3)
    )
    assert np.array_equal(first.predict_proba(loans.X), second.predict_proba(loans.X))


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("strictness", [1, 20])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_leaf_table_alone_gives_scores(output, strictness, n_classes):
    X, _, margins = make_additive_table(900)
    y = pd.qcut(margins, n_classes, labels=False)
    similarity = lf.Similarity(strictness=strictness, output=output)
    model = pickle.loads(pickle.dumps(lf.CertifiedTreeClassifier(similarity=similarity).fit(X, y)))
    table, scores = model.leaf_table(), model.predict_proba(X)
    outputs = compute_leaf_masses(table, X) @ table.filter(like=output).to_numpy()
    expected = outputs if output == "probability" else softmax(outputs, axis=1)
    np.testing.assert_allclose(scores, expected, atol=1e-12)
    means = table.filter(like="mean_score").to_numpy()
    np.testing.assert_allclose(table["size"] @ means, scores.sum(axis=0))
    name = "P" if output == "probability" else "log-odds"
    for value in table[f"{output}_{n_classes - 1}"]:
        assert f"{name}({n_classes - 1}) = {value:.3f})" in model.rules()


def test_leaf_table_leaf_without_rows_averages_scores_by_mass():
    X, y, _ = make_additive_table(2000)
    X = pd.DataFrame({name: np.sign(X.a) for name in "abc"})
    model = lf.CertifiedTreeClassifier(similarity=lf.Similarity(strictness=50)).fit(X, y)
    table = model.leaf_table().query("size == 0")
    assert len(table) > 0
    masses = compute_leaf_masses(table, X)
    expected = model.predict_proba(X)[:, 1] @ masses / masses.sum(axis=0)
    np.testing.assert_allclose(table.mean_score_True, expected)


@pytest.mark.parametrize("output", OUTPUTS)
def test_predict_proba_separable_classes_never_reach_0_or_1(output):
    X = pd.DataFrame({"x": np.linspace(0, 1, 5000)})
    similarity = lf.Similarity(scales={"x": 1e-4}, output=output)
    scores = lf.CertifiedTreeClassifier(similarity=similarity).fit(X, X.x > 0.5).predict_proba(X)
    assert 0 < scores.min() < 0.01
    assert scores.max() < 1


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("strictness", [1, 10])
def test_monotonic_cst_true_directions_cost_little(output, strictness):
    (X, y, _), (X_test, y_test, _) = make_additive_table(4000), make_additive_table(4000, 1)
    similarity = lf.Similarity(strictness=strictness, output=output)
    free, constrained = (
        lf.CertifiedTreeClassifier(similarity=similarity, monotonic_cst=signs).fit(X, y)
        for signs in (None, [1, -1, 1, -1, 1, 1])
    )
    aucs = [roc_auc_score(y_test, m.predict_proba(X_test)[:, 1]) for m in (free, constrained)]
    assert aucs[1] > aucs[0] - 0.01


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("seed", range(8))
def test_monotonic_cst_any_directions_hold_on_a_grid(output, seed):
    rng = np.random.default_rng(seed)
    X, _, _ = make_additive_table(1500, seed)
    y = np.sin(2 * X.a) + X.b * X.c + X.d > rng.logistic(size=len(X)) / 3
    X = X.mask(rng.random(X.shape) < 0.05)
    signs = dict(zip("abd", rng.choice([-1, 1], 3).tolist(), strict=True))
    similarity = lf.Similarity(strictness=float(rng.choice([1, 5])), output=output)
    model = lf.CertifiedTreeClassifier(similarity=similarity, monotonic_cst=signs).fit(X, y)
    for name, sign in signs.items():
        grid = X.iloc[np.repeat(np.arange(40), 60)].copy()
        grid[name] = np.tile(np.linspace(-6, 6, 60), 40)
        changes = np.diff(model.predict_proba(grid)[:, 1].reshape(40, 60), axis=1)
        assert (sign * changes).min() >= -1e-12


@pytest.mark.parametrize("output", OUTPUTS)
def test_decision_list_saves_plots_and_exports(output, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y, _ = make_additive_table(600)
    similarity = lf.Similarity(strictness=20, output=output)
    model = lf.CertifiedTreeClassifier(similarity=similarity).fit(X, y)
    model.save(tmp_path / "model.json")
    assert lf.load(tmp_path / "model.json").rules() == model.rules()
    texts = " ".join(text.get_text() for text in lf.plots.tree(model, max_depth=12).texts)
    assert "mean P(True)" in texts
    model.to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    _, scores = session.run(
        None, {item.name: X[[item.name]].to_numpy() for item in session.get_inputs()}
    )
    np.testing.assert_allclose(scores, model.predict_proba(X), atol=1e-12)
