"""Assumption-free bounds on the p%-rule when some groups are unknown."""

from dataclasses import dataclass

import numpy as np

from lambdafair.imputation._counts import Counts, require_counts
from lambdafair.metrics._confusion import Floats, divide

# Above this many selected unknown rows, the integrality gap is below the printed precision.
_MAX_SCAN = 2_000_000


@dataclass(frozen=True)
class Bounds:
    """The range of the p%-rule over all assignments of the unknown rows to groups.

    Attributes
    ----------
    low, high : float
        The minimum and the maximum, in [0, 1], or NaN if no row is selected.

    Examples
    --------
    >>> import lambdafair as lf
    >>> counts = lf.imputation.Counts(
    ...     known=(2400, 5600), known_selected=(720, 2800), unknown=2000, unknown_selected=880
    ... )
    >>> bounds = lf.imputation.bounds(counts)
    >>> round(bounds.low, 2), round(bounds.high, 2)
    (0.36, 1.0)
    """

    low: float
    high: float


def bounds(counts: Counts) -> Bounds:
    """Compute bounds on the p%-rule that hold for any groups of the unknown rows.

    The bounds are tight, except that with three or more groups `high` is that of the continuous
    relaxation, which can be slightly higher. If a group has no known row they are 0 and 1.

    Parameters
    ----------
    counts : Counts
        The counts of two or more groups.

    Returns
    -------
    Bounds
        The minimum and maximum p%-rule; NaN if no row is selected.

    Examples
    --------
    >>> import lambdafair as lf
    >>> counts = lf.imputation.Counts(
    ...     known=(2400, 5600), known_selected=(720, 2800), unknown=2000, unknown_selected=880
    ... )
    >>> bounds = lf.imputation.bounds(counts)
    >>> round(bounds.low, 2), round(bounds.high, 2)
    (0.36, 1.0)
    """
    require_counts(counts)
    known, selected = np.array(counts.known, float), np.array(counts.known_selected, float)
    n_selected, n_rejected = counts.unknown_selected, counts.unknown - counts.unknown_selected
    low, high = compute_fractional_bounds(known, selected, n_selected, n_rejected)
    if len(known) == 2 and high == 1 and known.all() and n_selected <= _MAX_SCAN:
        high = _maximize_integer_p_rule(known, selected, n_selected, n_rejected)
    return Bounds(low, high)


def compute_fractional_bounds(
    known: Floats, selected: Floats, n_selected: int, n_rejected: int
) -> tuple[float, float]:
    """The bounds of the continuous relaxation, which may split an unknown row between groups."""
    if selected.sum() + n_selected == 0:
        return np.nan, np.nan
    if not known.all():
        return 0.0, 1.0

    # Minimum: assign all rejected rows to one group, and all selected rows to another.
    floors, ceilings = (
        selected / (known + n_rejected),
        (selected + n_selected) / (known + n_selected),
    )
    second, best = np.sort(ceilings)[-2:]
    low = np.nanmin(divide(floors, np.where(ceilings == best, second, best)))

    # Maximum, by water-filling: selected rows raise the lowest rates, rejected lower the highest.
    ascending = np.argsort(selected / known)
    descending = ascending[::-1]
    raised = (
        (selected[ascending].cumsum() + n_selected) / (known[ascending].cumsum() + n_selected)
    ).min()
    lowered = (selected[descending].cumsum() / (known[descending].cumsum() + n_rejected)).max()
    return float(low), 1.0 if raised >= lowered else float(raised / lowered)


def _maximize_integer_p_rule(
    known: Floats, selected: Floats, n_selected: int, n_rejected: int
) -> float:
    """The maximum p%-rule of two groups over integer assignments.

    For each number of selected rows assigned to group 0, the optimal number of rejected rows is the
    floor or ceiling of the number that gives it the overall rate.
    """
    n_rows, total_selected = known.sum() + n_selected + n_rejected, selected.sum() + n_selected
    assigned = np.arange(n_selected + 1)
    group_selected = selected[0] + assigned
    parity_rejected = group_selected * n_rows / total_selected - known[0] - assigned
    best = 0.0
    for rejected in np.floor(parity_rejected), np.ceil(parity_rejected):
        size = known[0] + assigned + np.clip(rejected, 0, n_rejected)
        rate0, rate1 = group_selected / size, (total_selected - group_selected) / (n_rows - size)
        best = max(best, float((np.minimum(rate0, rate1) / np.maximum(rate0, rate1)).max()))
    return best
