"""Plots of adversarial training history and of score distributions by group."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair._data.groups import Groups
from lambdafair._utils.optional_dependencies import import_extra
from lambdafair.plots._common import escape_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_history(
    rounds: pd.DataFrame, names: Sequence[str], best_round: int, min_p_rule: float | None
) -> Figure:
    figure, (quality, parity, adversary) = _create_subplots(3)
    quality.plot(rounds["accuracy"], color="black", label="accuracy")
    quality.plot(rounds["auc"], color="gray", label="AUC")
    for name in names:
        (line,) = parity.plot(rounds[f"p_rule[{name}]"], label=escape_text(name))
        band = rounds[f"p_rule_low[{name}]"], rounds[f"p_rule[{name}]"]
        parity.fill_between(rounds.index, *band, color=line.get_color(), alpha=0.15, linewidth=0)
        adversary.plot(rounds[f"adversary_auc[{name}]"], label=escape_text(name))
    if min_p_rule is not None:
        parity.axhline(min_p_rule, color="firebrick", linestyle=":", label=f"goal {min_p_rule:g}")
    adversary.axhline(0.5, color="firebrick", linestyle=":", label="chance")
    titles = ["Classifier", "p%-rule, down to its lower bound", "Adversary's AUC"]
    for axes, title in zip([quality, parity, adversary], titles, strict=True):
        axes.axvline(best_round, color="0.6", linestyle="--", label="round kept")
        axes.set(title=title, xlabel="round")
        axes.legend()
    return figure


def plot_scores(
    probabilities: NDArray[np.float64],
    outcome: Any,
    groups: Mapping[str, Groups],
    cutoff: float,
) -> Figure:
    figure, panels = _create_subplots(len(groups))
    for axes, (name, column) in zip(panels, groups.items(), strict=True):
        for code, label in [*enumerate(column.labels), (-1, "unknown")]:
            if len(group_scores := probabilities[column.codes == code]):
                counts, edges = np.histogram(group_scores, bins=25, range=(0, 1))
                axes.stairs(
                    counts / len(group_scores),
                    edges,
                    label=escape_text(f"{label} ({len(group_scores):,})"),
                )
        axes.axvline(cutoff, color="0.6", linestyle="--")
        axes.set(
            title=escape_text(name),
            xlabel=escape_text(f"probability of {outcome}"),
            ylabel="fraction of the group",
        )
        axes.legend()
    return figure


def _create_subplots(count: int) -> tuple[Figure, list[Axes]]:
    pyplot = import_extra("matplotlib.pyplot", extra="plots", purpose="Plotting")
    size = (4 * count, 3.5)
    figure, axes = pyplot.subplots(1, count, figsize=size, squeeze=False, layout="constrained")
    return figure, list(axes[0])
