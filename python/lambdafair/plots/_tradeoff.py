"""Plot of individual fairness against predictive performance."""

from itertools import cycle
from typing import TYPE_CHECKING

from lambdafair.plots._certified_tradeoff import plot_certified_tradeoff
from lambdafair.plots._common import INK, import_matplotlib, prepare_axes
from lambdafair.plots._protocols import CertifiedTradeoffResult, TradeoffResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "o+xs^Dv*p"
_METRICS = {
    "brier": "Brier score (lower is better)",
    "accuracy": "accuracy",
}


def tradeoff(result: TradeoffResult, metric: str | None = None, ax: "Axes | None" = None) -> "Axes":
    """Plot fairness against `metric`.

    A λ-fair tree has a line per δ and a point per λ. A certified model has a line per strictness,
    with its lowest p%-rule on the horizontal axis, or without protected features its strictness.

    Parameters
    ----------
    result : Tradeoff or CertifiedTradeoff
        The result of `lambdafair.tradeoff`. Its test metrics are plotted if it has any, and
        otherwise its training metrics.
    metric : str, default=None
        The metric on the vertical axis: "brier" or "accuracy" for a λ-fair tree, and "auc",
        "log_loss" or "accuracy" for a certified model. None is the first.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Examples
    --------
    >>> import lambdafair as lf
    >>> loans = lf.datasets.make_loans(500)
    >>> X = loans.X[["income", "credit_score"]]
    >>> result = lf.tradeoff(lf.FairTreeClassifier(max_depth=3), X, loans.y)
    >>> lf.plots.tradeoff(result, "accuracy").get_ylabel()
    'accuracy'
    """
    if isinstance(result, CertifiedTradeoffResult):
        return plot_certified_tradeoff(result, metric or "auc", ax)
    metric = metric or "brier"
    if metric not in _METRICS:
        raise ValueError(f"metric must be 'brier' or 'accuracy', not {metric!r}")
    ax = prepare_axes(ax, (7.2, 4.4))
    prefix, subset = ("test_", "test") if "test_fairness" in result.table else ("", "training")
    x, y = f"{prefix}fairness", f"{prefix}{metric}"
    markers = dict(zip(result.table["min_fairness"].unique(), cycle(_MARKERS)))
    handles = []
    for delta, rows in result.table.groupby("delta"):
        (line,) = ax.plot(rows[x], rows[y], lw=1.2, label=f"δ = {delta:g}")
        handles.append(line)
        for level, *point in rows[["min_fairness", x, y]].to_numpy():
            # Hollow, since all values of λ that the tree already satisfies coincide.
            ax.plot(*point, markers[level], color=line.get_color(), fillstyle="none", ms=8)
    Line2D = import_matplotlib("lines").Line2D
    for level, marker in markers.items():
        style = {"marker": marker, "ls": "", "color": INK, "fillstyle": "none"}
        handles.append(Line2D([], [], label=f"λ = {level:g}", **style))
    ax.set(xlabel=f"fairness on the {subset} people", ylabel=_METRICS[metric])
    ax.legend(handles=handles, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
