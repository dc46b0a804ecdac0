"""The trade-off between a λ-fair tree's individual fairness and its accuracy."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from lambdafair import _core, plots
from lambdafair._estimators.fair_tree import FairTreeClassifier
from lambdafair._estimators.fit_warnings import RARE_CLASS_ADVICE, is_one_decision
from lambdafair._evaluation.audit import audit
from lambdafair._evaluation.tradeoff.splitting import Dataset, encode_test_target
from lambdafair._stats.pair_fairness import get_low_coverage_warning
from lambdafair._stats.total_variation import compute_total_variation
from lambdafair._utils.execution import create_job
from lambdafair._utils.validation import check_number
from lambdafair.exceptions import FewSimilarPairsWarning, OneDecisionWarning

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DEFAULT_MIN_FAIRNESS = (0, 0.9, 0.95, 0.99, 0.999, 1)


@dataclass(frozen=True, repr=False)
class Tradeoff:
    """The result of `tradeoff` for a λ-fair tree.

    Attributes
    ----------
    table : DataFrame
        A row per constraint: `min_fairness`, `delta`, then on the training rows `fairness`,
        `n_violations`, `mean_change` (the mean total variation distance by which balancing
        moved a score), `accuracy` and `brier`. With test rows also `test_fairness`,
        `test_accuracy` and `test_brier`.
    models : dict
        The fitted tree for each `(min_fairness, delta)`.

    Examples
    --------
    >>> import lambdafair as lf
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y = X[:, 0] > 0
    >>> tree = lf.FairTreeClassifier(max_depth=2)
    >>> result = lf.tradeoff(tree, X, y, min_fairness=[0, 0.9])
    >>> list(result.models)
    [(0.0, 0.0), (0.9, 0.0)]
    """

    __module__ = "lambdafair"

    table: pd.DataFrame
    models: dict[tuple[float, float], FairTreeClassifier] = field(compare=False)

    def plot(self, metric: str = "brier", ax: "Axes | None" = None) -> "Axes":
        """Plot the trade-off with `lambdafair.plots.tradeoff`.

        Parameters
        ----------
        metric : str, default="brier"
            The column of `table` to plot: "brier" or "accuracy".
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on. If None, a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.

        Examples
        --------
        >>> import lambdafair as lf
        >>> import numpy as np
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> y = X[:, 0] > 0
        >>> tree = lf.FairTreeClassifier(max_depth=2)
        >>> result = lf.tradeoff(tree, X, y, min_fairness=[0, 0.9])
        >>> ax = result.plot("accuracy")
        """
        return plots.tradeoff(self, metric, ax)

    def __repr__(self) -> str:
        return self.table.to_string(index=False)

    def _repr_html_(self) -> str:
        return self.table.to_html(index=False, border=0)


def compute_tree_tradeoff(
    estimator: FairTreeClassifier,
    training: Dataset,
    test: Dataset | None,
    min_fairness: float | Iterable[float] | None,
    delta: float | Iterable[float] | None,
) -> Tradeoff:
    """Grow one tree, and balance it for every combination of λ and δ."""
    X, y, sample_weight = training.X, training.y, training.sample_weight
    if min_fairness is None:
        min_fairness = _DEFAULT_MIN_FAIRNESS
    deltas = _validate_grid("delta", estimator.delta if delta is None else delta)
    constraints = [
        (level, d) for d, level in product(deltas, _validate_grid("min_fairness", min_fairness))
    ]
    with create_job(estimator.n_jobs, estimator.verbose) as job:
        prepared, target, tree, summaries = estimator._grow_tree(job, X, y, sample_weight)
        trees = _core.balance_tree(job, prepared.table, tree, constraints, prepared.output)
    models = {}
    for constraint, balanced in zip(constraints, trees, strict=True):
        models[constraint] = clone(estimator).set_params(
            min_fairness=constraint[0], delta=constraint[1]
        )
        models[constraint]._set_fitted_state(prepared, target, balanced, **summaries)

    first = models[constraints[0]]
    if reason := get_low_coverage_warning(first.n_similar_pairs_ or 0, len(target.codes)):
        warnings.warn(f"{reason}, so λ changes little", FewSimilarPairsWarning, stacklevel=3)
    _warn_of_constant_decisions(models)
    leaves = first.apply(X)
    counts = _count_by_leaf_and_class(
        first, leaves if target.rows is None else leaves[target.rows], target.codes
    )
    rows = [_compute_training_metrics(model, counts) for model in models.values()]
    if test is not None:
        leaves = first.apply(test.X)
        counts = _count_by_leaf_and_class(
            first, leaves, encode_test_target(first.classes_.tolist(), test.y, len(leaves))
        )
        for row, model in zip(rows, models.values(), strict=True):
            settings = {"delta": model.delta, "n_jobs": model.n_jobs, "verbose": model.verbose}
            row["test_fairness"] = audit(test.X, model, n_worst=0, **settings).fairness
            row["test_accuracy"], row["test_brier"] = _compute_accuracy_and_brier(model, counts)
    return Tradeoff(pd.DataFrame(rows), models)


def _warn_of_constant_decisions(models: dict[tuple[float, float], FairTreeClassifier]) -> None:
    constraints = [
        constraint
        for constraint, model in models.items()
        if is_one_decision(model._hard_tree.probabilities, model._fitted.cutoff)
    ]
    if constraints:
        tree = models[constraints[0]]
        had_one_decision = is_one_decision(
            tree._hard_tree.probabilities_before, tree._fitted.cutoff
        )
        cause = RARE_CLASS_ADVICE.python if had_one_decision else "Balancing caused this"
        message = (
            f"at (min_fairness, delta) = {', '.join(map(str, constraints))} the tree gives every "
            f"training row the same decision. {cause}"
        )
        warnings.warn(message, OneDecisionWarning, stacklevel=4)


def _validate_grid(name: str, argument: float | Iterable[float]) -> list[float]:
    values = argument if isinstance(argument, Iterable) else [argument]
    if grid := sorted({check_number(name, value, 0, 1) for value in values}):
        return grid
    raise ValueError(f"{name} needs at least one value")


def _count_by_leaf_and_class(
    model: FairTreeClassifier, leaves: NDArray[np.intp], codes: Any
) -> NDArray[np.intp]:
    """Return row counts by leaf and class, which are the same for all of the trees."""
    shape = model.get_n_leaves(), len(model.classes_)
    return np.bincount(leaves * shape[1] + codes, minlength=shape[0] * shape[1]).reshape(shape)


def _compute_training_metrics(
    model: FairTreeClassifier, counts: NDArray[np.intp]
) -> dict[str, Any]:
    score_changes = compute_total_variation(
        model._hard_tree.probabilities, model._hard_tree.probabilities_before
    )
    accuracy, brier = _compute_accuracy_and_brier(model, counts)
    return {
        "min_fairness": model.min_fairness,
        "delta": model.delta,
        "fairness": model.fairness_,
        "n_violations": model.n_violations_,
        "mean_change": np.average(score_changes, weights=counts.sum(axis=1)),
        "accuracy": accuracy,
        "brier": brier,
    }


def _compute_accuracy_and_brier(
    model: FairTreeClassifier, counts: NDArray[np.intp]
) -> tuple[float, float]:
    """Accuracy, and the Brier score: from 0 to 1, as is usual with two classes."""
    probabilities = model._hard_tree.probabilities
    correct_count = counts[np.arange(len(counts)), model._fitted.decide(probabilities)].sum()
    squared_errors = (probabilities**2).sum(axis=1, keepdims=True) - 2 * probabilities + 1
    return correct_count / counts.sum(), (counts * squared_errors).sum() / counts.sum() / 2
