"""Plots as SVG data URIs."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure

# Text stays text, so that the reader's fonts show any script. The salt fixes the element IDs.
_SETTINGS: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "lambdafair"}


def render_svg(plot: Callable[..., Any], subject: Any, size: tuple[float, float]) -> str:
    """An SVG that an <img> shows, and in which a browser therefore runs nothing."""
    svg = io.BytesIO()
    with matplotlib.rc_context(), warnings.catch_warnings():
        # The caller's style, which may pass text to LaTeX, is ignored.
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SETTINGS)
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(size, layout="constrained")
        plot(subject, ax=figure.subplots())
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
