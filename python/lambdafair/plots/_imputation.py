"""Draws the observed p%-rule against the imputation error."""

from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from lambdafair._utils.optional_dependencies import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_error_curve(
    errors: ArrayLike,
    observed: ArrayLike,
    true_p_rule: float,
    bounds: tuple[float, float],
    threshold: float | None,
    ax: Axes | None,
) -> Axes:
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", extra="plots", purpose="Plotting")
        _, ax = pyplot.subplots(layout="constrained")

    ax.plot(errors, observed, label="observed")
    ax.axhline(true_p_rule, color="black", linestyle="--", label="true")
    if threshold is not None:
        ax.axhline(threshold, color="firebrick", linestyle=":", label=f"threshold {threshold:g}")
    ax.axhspan(*bounds, color="0.92", zorder=0, label="bounds with no assumption")
    ax.set(
        xlim=(0, 1),
        xlabel="total imputation error (the sum of the two groups' error rates)",
        ylabel="p%-rule",
        title="If missingness and errors are independent of the decision",
    )
    ax.legend()
    return ax
