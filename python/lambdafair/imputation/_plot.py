"""The observed p%-rule against the imputation error."""

from typing import TYPE_CHECKING

import numpy as np

from lambdafair._utils.validation import check_number
from lambdafair.imputation._bounds import bounds
from lambdafair.imputation._counts import Counts, PerGroup
from lambdafair.imputation._misclassification import MisclassificationModel, read_split
from lambdafair.plots._imputation import plot_error_curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot(
    counts: Counts,
    *,
    threshold: float | None = 0.8,
    error_split: PerGroup | None = None,
    mix: PerGroup | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the observed p%-rule against the total error, with the true value and the bounds.

    Parameters
    ----------
    counts : Counts
        The counts of two groups. The known selection rates are treated as the true ones.
    threshold : float or None, default=0.8
        The p%-rule at which to draw a horizontal line. None omits it.
    error_split : dict or array-like of shape (2,), default=None
        Each group's fraction of the total error. None means 0.5 each.
    mix : dict or array-like of shape (2,), default=None
        Each group's true fraction of the unknown rows. None uses the known rows' fractions.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Examples
    --------
    >>> import lambdafair as lf
    >>> counts = lf.imputation.Counts(
    ...     known=(2400, 5600), known_selected=(720, 2800), unknown=2000, unknown_selected=880
    ... )
    >>> lf.imputation.plot(counts).get_ylabel()
    'p%-rule'
    """
    model = MisclassificationModel.from_counts(counts, mix)
    split = read_split(counts, error_split)
    if threshold is not None:
        check_number("threshold", threshold, 0, 1)
    if reasons := model.explain_undefined():
        raise ValueError(f"the p%-rule is {reasons[0]}")
    errors = np.linspace(0, 1, 101)
    limits = bounds(counts)
    observed = [model.compute_observed_p_rule(e * split) for e in errors]
    return plot_error_curve(
        errors, observed, model.true_p_rule, (limits.low, limits.high), threshold, ax
    )
