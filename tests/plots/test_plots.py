import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import lambdafair as lf

LOANS = lf.datasets.make_loans(1000)
X = LOANS.X[["income", "credit_score", "housing"]]
RANGE_SIMILARITY = lf.Similarity("range")

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.OneDecisionWarning")


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def tree():
    return lf.FairTreeClassifier(1, similarity=RANGE_SIMILARITY, max_depth=3).fit(X, LOANS.y)


def get_texts(ax):
    return [text.get_text().replace("\n", " ") for text in ax.texts]


@pytest.mark.parametrize("estimator_class", [lf.FairTreeClassifier, lf.CertifiedTreeClassifier])
def test_plot_tree_shows_every_rule_and_leaf(estimator_class, ax):
    model = estimator_class(max_depth=3).fit(X, LOANS.y)
    texts = get_texts(lf.plots.tree(model, ax=ax))
    for line in model.rules().splitlines():
        assert line.lstrip("| ").partition("  ->")[0] in texts
    leaves = model.leaf_table()
    for size, probability in zip(leaves["size"], leaves.iloc[:, -1], strict=True):
        assert f"{probability:.3f} {size} people" in texts


def test_plot_tree_max_depth_aggregates_subtrees(tree, ax):
    collapsed_nodes = [
        text.split() for text in get_texts(lf.plots.tree(tree, 1, ax=ax)) if "leaves" in text
    ]
    assert sum(int(node[3]) for node in collapsed_nodes) == len(X)
    assert sum(int(node[-2]) for node in collapsed_nodes) == tree.get_n_leaves()


def test_plot_tree_without_split_draws_root(ax):
    with pytest.warns(lf.exceptions.ConstantModelWarning):
        model = lf.FairTreeClassifier(0).fit(X, np.zeros(len(X)))
    assert "everybody" in get_texts(lf.plots.tree(model, ax=ax))


def test_plot_leaves_shows_probabilities_before_and_after(tree, ax):
    _, before, after = lf.plots.leaves(tree, label=0, ax=ax).collections
    table = tree.leaf_table().sort_values("before_0")
    np.testing.assert_array_equal(before.get_offsets()[:, 1], table["before_0"])
    np.testing.assert_array_equal(after.get_offsets()[:, 1], table["after_0"])


@pytest.mark.parametrize(("delta", "is_red"), [(0, True), (0.5, False)])
def test_plot_pairs_bins_pair_by_distance_and_score_distance(ax, delta, is_red):
    with pytest.warns(lf.exceptions.FewSimilarPairsWarning):
        audit = lf.audit([[0], [2.5]], [0.1, 0.75], (), lf.Similarity(scales={0: 10}), delta)
    image = lf.plots.pairs(audit, bins=10, ax=ax).images[0].get_array()
    assert np.argwhere(image[..., 3]).tolist() == [[6, 2]]
    assert (image[6, 2, 0] > image[6, 2, 2]) == is_red
    assert ax.lines[0].get_ydata()[0] == delta


def test_plot_tradeoff_draws_one_line_per_delta(tree, ax):
    result = lf.tradeoff(tree, X, LOANS.y, delta=[0, 0.1])
    lines = [line for line in result.plot("accuracy", ax).lines if "δ" in line.get_label()]
    drawn = np.concatenate([line.get_xydata() for line in lines])
    assert len(lines) == 2
    np.testing.assert_array_equal(drawn, result.table[["fairness", "accuracy"]])


def test_plots_dollar_signs_are_escaped(ax):
    table = pd.DataFrame({r"$\oops$": ["$5 to $9", "$_^$"] * 60})
    model = lf.FairTreeClassifier().fit(table, [r"$\a$", r"$\b$"] * 60)
    lf.plots.tree(model, ax=ax)
    lf.plots.leaves(model, ax=ax.figure.add_subplot())
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    assert r"$\oops$ is" in svg.getvalue()
    assert svg.getvalue().count(r">P($\b$)<") == 2


def test_plot_tree_forest_raises_type_error():
    with pytest.raises(TypeError, match="CertifiedForestClassifier is not a single"):
        lf.plots.tree(lf.CertifiedForestClassifier(2).fit(X, LOANS.y))
