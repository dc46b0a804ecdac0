"""Axes creation, colours and text escaping for all plots."""

from types import ModuleType
from typing import TYPE_CHECKING

from lambdafair._utils.formatting import escape_control_characters
from lambdafair._utils.optional_dependencies import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A colour-blind safe palette.
BLUE, RED, GREY, INK = "#2166ac", "#c4451c", "#8a919c", "#1f2933"


def import_matplotlib(module: str) -> ModuleType:
    return import_extra(f"matplotlib.{module}", extra="plots", purpose="Plotting")


def prepare_axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    """The given axes, or new ones of this size in inches."""
    ax = ax or import_matplotlib("pyplot").subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def escape_text(text: object) -> str:
    """Matplotlib reads text between dollars as a formula, and hides a label that starts with _."""
    text = escape_control_characters(str(text)).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
