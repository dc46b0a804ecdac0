"""A scorecard's points, feature by feature."""

import math
from typing import TYPE_CHECKING

import pandas as pd

from lambdafair._model.points import BASE_FEATURE, MISSING_CATEGORY
from lambdafair.plots._common import BLUE, GREY, escape_text, import_matplotlib, prepare_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLUMN_COUNT = 3
_MAX_FEATURES = 60
_MAX_CATEGORIES = 16
_MAX_NAME_LENGTH = 24


def plot_shape_functions(points_table: pd.DataFrame, features: list[str] | None) -> "Figure":
    """One panel per feature, all on one scale; by default those with the widest range of points."""
    terms = points_table[points_table["feature"] != BASE_FEATURE].groupby("feature", sort=False)
    if features is None:
        ranges = terms["points"].max() - terms["points"].min()
        features = ranges.nlargest(_MAX_FEATURES).index.tolist()
    column_count = min(_COLUMN_COUNT, max(1, len(features)))
    row_count = max(1, math.ceil(len(features) / column_count))
    figure = import_matplotlib("pyplot").figure(
        figsize=(3.8 * column_count, 3.0 * row_count + 0.3), layout="constrained"
    )
    panels: list[Axes] = []
    for index, name in enumerate(features):
        shared = panels[0] if panels else None
        ax = figure.add_subplot(row_count, column_count, index + 1, sharey=shared)
        panels.append(prepare_axes(ax, (0, 0)))
        ax.set(title=escape_text(name), ylabel="" if index % column_count else "points")
        ax.axhline(0, color=GREY, linewidth=0.6)
        if name in terms.groups:
            _draw_term(ax, terms.get_group(name))
    figure.suptitle(f"Points by feature (link: {points_table['link'].iloc[0]})")
    return figure


def _draw_term(ax: "Axes", rows: pd.DataFrame) -> None:
    knots = rows.dropna(subset="knot")
    if len(knots):
        ax.plot(knots["knot"], knots["points"], color=BLUE, marker=".", markersize=3)
        if abs(missing := rows["points"].iloc[-1]) > 1e-9:
            ax.axhline(missing, color=GREY, linestyle="--", label=MISSING_CATEGORY)
            ax.legend(frameon=False)
        return
    shown = rows.loc[rows["points"].abs().nlargest(_MAX_CATEGORIES).index].sort_values("points")
    names = [escape_text(name[:_MAX_NAME_LENGTH]) for name in shown["category"]]
    ax.bar(range(len(shown)), shown["points"], color=BLUE)
    ax.set_xticks(range(len(shown)), names, rotation=60, ha="right", fontsize="small")
    if len(rows) > len(shown):
        ax.set_xlabel(f"the {len(shown)} largest effects of {len(rows):,}")
