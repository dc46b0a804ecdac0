"""What fairness costs: one model per combination of constraints, measured on the same rows."""

from collections.abc import Iterable
from typing import Any, overload

from lambdafair._estimators.certified_base import BaseCertifiedClassifier
from lambdafair._estimators.fair_tree import FairTreeClassifier
from lambdafair._evaluation.tradeoff.certified import build_policy_grid, compute_policy_tradeoff
from lambdafair._evaluation.tradeoff.fair_tree import Tradeoff, compute_tree_tradeoff
from lambdafair._evaluation.tradeoff.result import CertifiedTradeoff
from lambdafair._evaluation.tradeoff.splitting import Dataset, TestInput, split_dataset

__all__ = ["CertifiedTradeoff", "Tradeoff", "tradeoff"]

_DEFAULT_TEST_FRACTION = 0.25


@overload
def tradeoff(
    estimator: FairTreeClassifier,
    X: Any,
    y: Any,
    *,
    min_fairness: float | Iterable[float] | None = None,
    delta: float | Iterable[float] | None = None,
    test: TestInput | None = None,
    sample_weight: Any = None,
) -> Tradeoff: ...
@overload
def tradeoff(
    estimator: BaseCertifiedClassifier,
    X: Any,
    y: Any,
    *,
    strictness: float | Iterable[float] | None = None,
    min_p_rule: float | Iterable[float | None] | None = None,
    incumbent: Any = None,
    test: TestInput | None = None,
    sample_weight: Any = None,
    group_probabilities: Any = None,
    cross_validate: bool = False,
) -> CertifiedTradeoff: ...
def tradeoff(
    estimator: FairTreeClassifier | BaseCertifiedClassifier,
    X: Any,
    y: Any,
    *,
    min_fairness: float | Iterable[float] | None = None,
    delta: float | Iterable[float] | None = None,
    strictness: float | Iterable[float] | None = None,
    min_p_rule: float | Iterable[float | None] | None = None,
    incumbent: Any = None,
    test: TestInput | None = None,
    sample_weight: Any = None,
    group_probabilities: Any = None,
    cross_validate: bool = False,
) -> Tradeoff | CertifiedTradeoff:
    """Fit a model for every combination of constraints, and measure what each one costs.

    A certified model is fitted for each `strictness` and `min_p_rule`. A λ-fair tree is grown
    once, and balanced for each `min_fairness` and `delta`.

    Parameters
    ----------
    estimator : certified classifier or FairTreeClassifier
        The source of all other parameters, including the cutoff. It is not modified.
    X : table of shape (n_rows, n_columns)
        The training rows.
    y : array-like of shape (n_rows,)
        The class labels.
    min_fairness : float or iterable of float, default=None
        For a λ-fair tree, the values of λ; 0 gives the tree before balancing. None is
        (0, 0.9, 0.95, 0.99, 0.999, 1).
    delta : float or iterable of float, default=None
        For a λ-fair tree, the values of δ. If None, the estimator's own.
    strictness : float or iterable of float, default=None
        For a certified model, the values of `Similarity.strictness`. None is (1, 5, 20), or the
        estimator's own if `min_p_rule` is given.
    min_p_rule : float or iterable of float or None, default=None
        For a certified forest or scorecard, the minimum p%-rules; None among them is no rule.
        If None, the estimator's own.
    incumbent : array-like or fitted model, default=None
        The scores to compare a certified model with, at the same selection rate: one per row of
        `X_test` if `test` is a tuple, and otherwise of X. They are probabilities of the second
        class, or points that rise with it. A model must not have been trained on the test rows.
    test : tuple or float, default=None
        The held-out rows `(X_test, y_test)`, or the fraction of X to hold out, stratified by
        class. None is 0.25 for a certified model; a λ-fair tree then has only training metrics.
    sample_weight : array-like of shape (n_rows,), default=None
        The weights for fitting. The metrics are unweighted.
    group_probabilities : table of shape (n_rows, n_groups) or dict of them, default=None
        As in `CertifiedForestClassifier.fit`. A tuple `test` then has those of its own rows as a
        third item.
    cross_validate : bool, default=False
        `fit` cross-validates `min_p_rule`, sets `p_rule_met_`, and trains further where small
        groups make the training p%-rule optimistic. False skips that step, so a model with a rule
        may have a lower p%-rule and a higher AUC than `fit` gives. With True every model is that
        of `fit`, and takes longer.

    Returns
    -------
    CertifiedTradeoff or Tradeoff
        The metrics and the fitted model for each combination.

    Examples
    --------
    >>> import lambdafair as lf
    >>> loans = lf.datasets.make_loans(2000)
    >>> model = lf.CertifiedScorecardClassifier(loans.protected, selection_rate=0.7, pos_label=1)
    >>> result = lf.tradeoff(model, loans.X, loans.y, strictness=[1, 5], min_p_rule=[None, 0.8])
    >>> list(result.models)
    [(1.0, None), (1.0, 0.8), (5.0, None), (5.0, 0.8)]
    """
    dataset = Dataset(X, y, sample_weight, group_probabilities)
    if isinstance(estimator, BaseCertifiedClassifier):
        _reject_arguments(estimator, min_fairness=min_fairness, delta=delta)
        grid = build_policy_grid(estimator, strictness, min_p_rule)
        split = split_dataset(dataset, _DEFAULT_TEST_FRACTION if test is None else test, incumbent)
        return compute_policy_tradeoff(estimator, grid, split, cross_validate)
    if not isinstance(estimator, FairTreeClassifier):
        raise TypeError(
            "tradeoff needs a FairTreeClassifier or a certified classifier, not "
            f"{type(estimator).__name__}"
        )
    _reject_arguments(
        estimator,
        strictness=strictness,
        min_p_rule=min_p_rule,
        incumbent=incumbent,
        group_probabilities=group_probabilities,
        cross_validate=cross_validate or None,
    )
    if test is None:
        return compute_tree_tradeoff(estimator, dataset, None, min_fairness, delta)
    split = split_dataset(dataset, test)
    return compute_tree_tradeoff(estimator, split.training, split.test, min_fairness, delta)


def _reject_arguments(estimator: object, **arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(
                f"{name} does not apply to the trade-off of a {type(estimator).__name__}"
            )
