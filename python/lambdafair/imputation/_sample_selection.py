"""Selects the rows of unknown group whose verification narrows the bounds most."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lambdafair._utils.validation import check_integer
from lambdafair.imputation._bounds import Bounds, bounds, compute_fractional_bounds
from lambdafair.imputation._counts import Counts
from lambdafair.imputation._records import read_records
from lambdafair.metrics._confusion import Floats

_N_SPLITS = 41


@dataclass(frozen=True, eq=False)
class CheckPlan:
    """The rows whose group to verify, and the expected effect on the bounds.

    Attributes
    ----------
    rows : ndarray of shape (n_checks,)
        Row indices, in ascending order.
    bounds : Bounds
        The current bounds.
    expected_bounds : Bounds
        The expected bounds after verification.

    Examples
    --------
    >>> import lambdafair as lf
    >>> y_pred, sex = [1, 0, 1, 1, 1, 0], ["F", "F", "M", "M", None, None]
    >>> plan = lf.imputation.which_to_check(y_pred, sensitive_features=sex, pos_label=1, n_checks=1)
    >>> plan.rows
    array([5])
    """

    rows: NDArray[np.intp]
    bounds: Bounds
    expected_bounds: Bounds


@dataclass(frozen=True)
class _Ranking:
    """Rows with the same decision, in order of verification."""

    rows: NDArray[np.intp]
    #: Row k: the expected count of each group among the first k rows.
    cumulative_counts: Floats


def which_to_check(
    y_pred: Any,
    *,
    sensitive_features: Any,
    pos_label: Any,
    n_checks: int,
    probabilities: Any = None,
) -> CheckPlan:
    """Select the rows of unknown group whose verification is expected to narrow the bounds most.

    The search is over the numbers of selected and rejected rows. Each row's posterior group
    probabilities guide it, but the bounds after verification do not depend on them.

    Parameters
    ----------
    y_pred : array-like of shape (n_samples,)
        Predicted labels, not probabilities.
    sensitive_features : array-like of shape (n_samples,)
        The group of each row, or a missing value if it is unknown.
    pos_label : int, bool or str
        The favourable label.
    n_checks : int
        The number of rows to select.
    probabilities : DataFrame, dict or array-like of shape (n_samples, n_groups), default=None
        Prior group probabilities, as in `p_rule_from_probabilities`. None uses the group
        fractions of the known rows.

    Returns
    -------
    CheckPlan
        The row indices, and the bounds before and after.

    Examples
    --------
    >>> import lambdafair as lf
    >>> y_pred, sex = [1, 0, 1, 1, 1, 0], ["F", "F", "M", "M", None, None]
    >>> plan = lf.imputation.which_to_check(y_pred, sensitive_features=sex, pos_label=1, n_checks=1)
    >>> plan.rows
    array([5])
    """
    records = read_records(y_pred, sensitive_features, pos_label, probabilities)
    counts = records.counts
    check_integer("n_checks", n_checks, 0, counts.unknown)
    rows = np.flatnonzero(records.groups.codes < 0)
    known_mix = np.add(counts.known, 1.0)
    priors = np.broadcast_to(known_mix, (len(rows), len(counts.groups)))
    if records.probabilities is not None:
        priors = np.where(np.isnan(records.probabilities), priors, records.probabilities)
    is_selected = records.selected[rows]
    candidates = product(
        _rank_rows(counts, rows[is_selected], priors[is_selected], selected=True),
        _rank_rows(counts, rows[~is_selected], priors[~is_selected], selected=False),
    )
    min_selected = max(0, n_checks - (counts.unknown - counts.unknown_selected))
    max_selected = min(n_checks, counts.unknown_selected)
    splits = np.unique(np.linspace(min_selected, max_selected, _N_SPLITS).round().astype(int))

    plans = [
        (
            _compute_updated_bounds(
                counts, selected.cumulative_counts[k], rejected.cumulative_counts[n_checks - k]
            ),
            (selected.rows[:k], rejected.rows[: n_checks - k]),
        )
        for (selected, rejected), k in product(candidates, splits)
    ]
    expected, chosen = min(plans, key=lambda plan: _compute_width(plan[0]))
    return CheckPlan(np.sort(np.concatenate(chosen)), bounds(counts), expected)


def _rank_rows(
    counts: Counts, rows: NDArray[np.intp], priors: Floats, *, selected: bool
) -> list[_Ranking]:
    """Sort `rows` by the expected width after one verification, ascending and descending.

    The greedy order can be suboptimal: while `high` is saturated at 1, one row does not change it.
    """
    zeros = np.zeros(len(counts.groups))
    if len(rows) == 0:
        return [_Ranking(rows, zeros[None])]
    # Smoothed, so that no decision rules a group out.
    rates = np.add(counts.known_selected, 1) / np.add(counts.known, 2)
    posteriors = priors * (rates if selected else 1 - rates)
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    widths = [
        _compute_width(
            _compute_updated_bounds(counts, one_hot * selected, one_hot * (not selected))
        )
        for one_hot in np.eye(len(counts.groups))
    ]
    order = np.argsort(posteriors @ widths, kind="stable")
    return [
        _Ranking(rows[indices], np.vstack([zeros, posteriors[indices].cumsum(axis=0)]))
        for indices in (order, order[::-1])
    ]


def _compute_updated_bounds(counts: Counts, selected: Floats, rejected: Floats) -> Bounds:
    """The bounds after these counts of selected and rejected rows are assigned to each group."""
    return Bounds(
        *compute_fractional_bounds(
            counts.known + selected + rejected,
            counts.known_selected + selected,
            counts.unknown_selected - round(selected.sum()),
            counts.unknown - counts.unknown_selected - round(rejected.sum()),
        )
    )


def _compute_width(limits: Bounds) -> float:
    return limits.high - limits.low
