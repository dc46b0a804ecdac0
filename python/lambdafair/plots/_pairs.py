"""Histogram of similar pairs by feature distance and score distance."""

from typing import TYPE_CHECKING

import numpy as np

from lambdafair._stats.output_metric import compute_output_distance
from lambdafair._utils.formatting import format_percent
from lambdafair._utils.validation import check_integer
from lambdafair.plots._common import BLUE, INK, RED, import_matplotlib, prepare_axes
from lambdafair.plots._protocols import AuditResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PAIRS_FIGURE_SIZE = (5.4, 4.8)
_MAX_BINS = 1000


def pairs(audit: AuditResult, bins: int = 50, ax: "Axes | None" = None) -> "Axes":
    """Plot the similar pairs of an audit by feature distance and score distance.

    Pairs above the line violate the Lipschitz condition. Opacity is logarithmic in the pair count.
    A bin that the line crosses is red if it contains any violation. If the scores span a narrow
    range, both axes end just above the largest possible gap; no pair beyond that can violate.

    Parameters
    ----------
    audit : Audit
        The result of `lambdafair.audit`.
    bins : int, default=50
        The number of bins on each axis.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Examples
    --------
    >>> import lambdafair as lf
    >>> X = lf.datasets.make_loans(300).X[["income", "credit_score"]]
    >>> audit = lf.audit(X, (X["income"] > 50_000) * (X["credit_score"] / 1000))
    >>> lf.plots.pairs(audit, bins=20).images[0].get_size()
    (20, 20)
    """
    ax = prepare_axes(ax, PAIRS_FIGURE_SIZE)
    colors, Patch = import_matplotlib("colors"), import_matplotlib("patches").Patch
    zoom = _compute_zoom(audit, check_integer("bins", bins, 1, _MAX_BINS))
    histogram, limit = audit.histogram(bins * zoom, bins * zoom), 1 / zoom
    has_violations = histogram.violations[:bins, :bins] > 0
    counts = np.where(histogram.violations > 0, histogram.violations, histogram.pairs)[:bins, :bins]
    opacity = 0.2 + 0.8 * np.log(counts.clip(1)) / np.log(counts.max(initial=2))
    hues = np.where(has_violations[..., None], colors.to_rgb(RED), colors.to_rgb(BLUE))
    image = np.dstack([hues, opacity.clip(max=1) * (counts > 0)]).transpose(1, 0, 2)
    extent = 0, limit, 0, limit
    ax.imshow(image, origin="lower", extent=extent, aspect="auto", interpolation="none")

    name = f"the bound: distance + {audit.delta:g}" if audit.delta else "the bound: the distance"
    (bound,) = ax.plot([0, 1], [audit.delta, 1 + audit.delta], color=INK, lw=1.2, label=name)
    n_satisfied = audit.n_similar_pairs - audit.n_violations
    handles = [
        Patch(color=RED, label=f"{audit.n_violations:,} pairs above it"),
        Patch(color=BLUE, label=f"{n_satisfied:,} pairs within it"),
    ]
    ax.legend(handles=[bound, *handles], loc="upper left", fontsize="small", framealpha=0.85)
    title = f"{format_percent(audit.fairness)} of similar pairs treated alike"
    if audit.caution:
        title = "Too few similar pairs to rely on" if audit.n_similar_pairs else "No similar pairs"
    ax.set(xlim=(0, limit), ylim=(0, limit), title=title)
    unit = " (log-odds / 4, at most 1)" if audit.similarity.output == "log_odds" else ""
    note = "\n(pairs further apart are all within the bound)" if zoom > 1 else ""
    ax.set(xlabel=f"distance between two people{note}", ylabel=f"gap between their scores{unit}")
    return ax


def _compute_zoom(audit: AuditResult, bins: int) -> int:
    """The largest integer k such that every score distance is below 1 / k."""
    if (scores := audit.scores).ndim > 1:
        return 1
    low, high = np.array([[[scores.min()]], [[scores.max()]]])
    spread = compute_output_distance(low, high, output=audit.similarity.output).item()
    return max(1, min(int(0.999 / spread), _MAX_BINS // bins)) if spread else 1
