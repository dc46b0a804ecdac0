"""Plot of a certified model's predictive performance against its p%-rule and strictness."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lambdafair.plots._common import GREY, INK, RED, escape_text, import_matplotlib, prepare_axes
from lambdafair.plots._protocols import CertifiedTradeoffResult, get_p_rule_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "os^Dvp"
_METRICS = {"auc": "AUC", "log_loss": "log loss (lower is better)", "accuracy": "accuracy"}


def plot_certified_tradeoff(result: CertifiedTradeoffResult, metric: str, ax: Axes | None) -> Axes:
    if metric not in _METRICS:
        raise ValueError(f"metric must be 'auc', 'log_loss' or 'accuracy', not {metric!r}")
    ax = prepare_axes(ax, (7.8, 4.6))
    table = result.table
    # A feature whose p%-rule is undefined for every model would hide the other features.
    features = [n for n in result.protected if table[get_p_rule_columns(n)[0]].notna().any()]
    if features:
        handles = _plot_by_p_rule(ax, table, features, metric)
    else:
        handles = _plot_by_strictness(ax, table, metric)
    handles += [
        _create_handle("Pareto front", marker="o", color=GREY),
        _create_handle("not on the front", marker="o", color=GREY, mfc="white"),
    ]
    ax.set_ylabel(_METRICS[metric])
    ax.set_title(f"On {result.test_row_count:,} test rows", loc="left", fontsize="medium")
    ax.legend(handles=handles, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _plot_by_p_rule(ax: Axes, table: pd.DataFrame, features: list[str], metric: str) -> list[Any]:
    intervals = np.stack([table[list(get_p_rule_columns(name))] for name in features]).min(axis=0)
    table = table.assign(x=intervals[:, 0], low=intervals[:, 1], high=intervals[:, 2])
    is_incumbent = table["model"] == "incumbent"
    table["rule"] = [
        "no min_p_rule" if np.isnan(rule) else f"min_p_rule {rule:g}"
        for rule in table["min_p_rule"]
    ]
    markers = dict(zip(table.loc[~is_incumbent, "rule"].unique(), cycle(_MARKERS)))
    levels = table.groupby("strictness")
    colors = import_matplotlib("cm").viridis(np.linspace(0, 0.75, levels.ngroups))
    handles = []
    for (level, rows), color in zip(levels, colors, strict=True):
        handles += ax.plot(
            rows["x"], rows[metric], color=color, lw=1.2, label=f"strictness {level:g}"
        )
        ax.hlines(rows[metric], rows["low"], rows["high"], color=color, lw=4, alpha=0.2)
        for row in rows.to_dict("records"):
            _plot_point(ax, row["x"], row[metric], markers[row["rule"]], color, row["pareto"])
    if len(markers) > 1:
        handles += [_create_handle(rule, marker=m, color=INK) for rule, m in markers.items()]
    for row in table[is_incumbent].dropna(subset=["x", metric]).to_dict("records"):
        ax.hlines(row[metric], row["low"], row["high"], color=RED, lw=4, alpha=0.2)
        _plot_point(ax, row["x"], row[metric], "*", RED, row["pareto"])
        handles.append(_create_handle("incumbent", marker="*", color=RED, ms=12))
    for rule in table["min_p_rule"].dropna().unique():
        ax.axvline(rule, color=GREY, lw=0.8, ls=":", zorder=0)
    if omitted_count := table["x"].isna().sum():
        handles.append(_create_handle(f"{omitted_count} without a p%-rule: not drawn"))
    prefix = "lowest p%-rule" if len(features) > 1 else "p%-rule"
    ax.set_xlabel(f"{prefix} of {escape_text(', '.join(features))}, with its 95% interval")
    return handles


def _plot_by_strictness(ax: Axes, table: pd.DataFrame, metric: str) -> list[Any]:
    is_incumbent = table["model"] == "incumbent"
    models = table[~is_incumbent]
    for _, rows in models.groupby("min_p_rule", dropna=False):
        ax.plot(rows["strictness"], rows[metric], color=INK, lw=1.2)
    for row in models.to_dict("records"):
        marker = "X" if row["one_decision"] else "o"
        _plot_point(ax, row["strictness"], row[metric], marker, INK, row["pareto"])
    levels = models["strictness"].unique()
    ax.set(xscale="log", xlabel="strictness")
    ax.set_xticks(levels, [f"{level:g}" for level in levels])
    ax.set_xticks([], minor=True)
    handles = [
        ax.axhline(value, color=RED, lw=1.2, ls="--", label="incumbent")
        for value in table.loc[is_incumbent, metric].dropna()
    ]
    if models["one_decision"].any():
        handles.append(_create_handle("one decision", marker="X", color=INK, mfc="white"))
    return handles


def _plot_point(ax: Axes, x: float, y: float, marker: str, color: Any, is_filled: bool) -> None:
    size = 14 if marker == "*" else 7
    ax.plot(x, y, marker=marker, color=color, mfc=color if is_filled else "white", ms=size)


def _create_handle(label: str, **style: Any) -> Any:
    return import_matplotlib("lines").Line2D([], [], ls="", label=label, **style)
