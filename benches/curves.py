"""Accuracy-fairness curves: arrays with one (fairness, accuracy) row per point."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"


def compute_margin(curve: np.ndarray, point: Sequence[float]) -> float:
    """The curve's accuracy at the point's fairness, less the point's accuracy.

    The curve is linear between its points and constant below the least fair one. NaN means that
    it never reaches that fairness.
    """
    fairness, accuracy = curve[np.lexsort(curve.T[::-1])].T
    return float(np.interp(point[0], fairness, accuracy, right=np.nan) - point[1])


def format_margin(margin: float) -> str:
    return "not reached" if np.isnan(margin) else f"{100 * margin:+.1f}"


def draw_curve(ax: Axes, curve: np.ndarray, label: str) -> None:
    ax.plot(*curve[np.lexsort(curve.T[::-1])].T, "o-", color="C0", markersize=4, label=label)
    ax.locator_params(nbins=5)


def save_figure(figure: Figure, file_name: str) -> None:
    figure.savefig(IMAGE_DIRECTORY / file_name, dpi=100, metadata={"Software": None})
