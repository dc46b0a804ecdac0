"""Observed against predicted rates, with one curve per protected group."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lambdafair._stats.intervals import Floats
from lambdafair.plots._common import BLUE, GREY, INK, RED, escape_text, prepare_axes

CALIBRATION_FIGURE_SIZE = (3.8, 3.4)
# Markers keep the groups apart on a page printed without colour.
_STYLES = list(zip([BLUE, RED, INK, "#1b7837", "#762a83", "#b8860b"], "os^Dvx", strict=True))
_MAX_LABEL_LENGTH = 30
_TICKS = 0.0001, 0.0005, 0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0


def plot_calibration(curves: Mapping[str, Floats], ax: Axes) -> None:
    """Both axes end just above the highest rate, so that rates of a few per cent fill the plot."""
    prepare_axes(ax, CALIBRATION_FIGURE_SIZE)
    limit = 1.05 * max(1e-3, *(curve.max() for curve in curves.values()))
    ax.plot([0, limit], [0, limit], color=GREY, lw=1, ls="--")
    for (label, curve), (color, marker) in zip(curves.items(), _STYLES, strict=False):
        text = label if len(label) <= _MAX_LABEL_LENGTH else f"{label[:_MAX_LABEL_LENGTH]}…"
        ax.plot(
            *curve, color=color, marker=marker, ms=4, lw=1, clip_on=False, label=escape_text(text)
        )
    # Most bins lie near 0, where a linear axis would draw them on top of each other.
    ax.set_xscale("function", functions=(_compute_signed_root, np.square))
    ax.set_yscale("function", functions=(_compute_signed_root, np.square))
    ticks = [0.0]
    for tick in _TICKS:
        if tick <= limit and math.sqrt(tick) - math.sqrt(ticks[-1]) > math.sqrt(limit) / 8:
            ticks.append(tick)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(ticks, [f"{100 * tick:g}%" for tick in ticks])
    ax.set(xlim=(0, limit), ylim=(0, limit), xlabel="predicted rate", ylabel="observed rate")
    ax.legend(loc="best", fontsize="small")


def _compute_signed_root(values: Any) -> Any:
    return np.sign(values) * np.sqrt(np.abs(values))
