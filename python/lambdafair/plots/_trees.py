"""A tree's branches, and its leaves before and after balancing."""

import textwrap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lambdafair._data.label_lookup import get_class_index
from lambdafair._model import export_text, export_text_soft
from lambdafair._utils.validation import check_integer
from lambdafair.plots._common import BLUE, GREY, INK, escape_text, prepare_axes
from lambdafair.plots._protocols import HardTree, SoftTree

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    OneTree = HardTree | SoftTree

LEAVES_FIGURE_SIZE = (7.0, 3.8)
_LINE_LENGTH = 28
_LEVEL_INCHES, _ROW_INCHES = 2.0, 0.46
# In levels: the width of a leaf's bar, without and with its text.
_BAR, _MARGIN = 0.45, 1.3
_MAX_TICKS = 30


@dataclass
class _Node:
    depth: int
    text: str
    leaves: list[int] = field(default_factory=list)
    children: list[_Node] = field(default_factory=list)

    def get_terminals(self) -> list[_Node]:
        return [terminal for child in self.children for terminal in child.get_terminals()] or [self]


def tree(
    model: "OneTree", max_depth: int = 4, label: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """Plot the branches of a hard or certified tree, with each leaf's probability.

    For a certified tree, that is the mean score of the leaf's training rows.

    Parameters
    ----------
    model : estimator
        A fitted single tree.
    max_depth : int, default=4
        From 1 to 12. A deeper subtree is shown as the range of its leaves' probabilities.
    label : class, default=None
        The class whose probability is shown. None is the last.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    Examples
    --------
    >>> import lambdafair as lf
    >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
    >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
    >>> ax = lf.plots.tree(model)
    """
    root = _build_layout(model, check_integer("max_depth", max_depth, 1, 12))
    ax = prepare_axes(ax, compute_tree_figure_size(model, max_depth))
    class_index, terminals = _resolve_class_index(model, label), root.get_terminals()
    if isinstance(model, SoftTree):
        probabilities, heading = model._get_mean_scores()[:, class_index], "mean P"
    else:
        probabilities, heading = model._hard_tree.probabilities[:, class_index], "P"
    sizes = _get_sizes(model)
    edge = max(1, *(terminal.depth for terminal in terminals))
    rows = iter(range(len(terminals)))

    def draw(node: _Node) -> float:
        if heights := [draw(child) for child in node.children]:
            y = (heights[0] + heights[-1]) / 2
            ax.plot([node.depth] * 2, [heights[0], heights[-1]], color=GREY, lw=1)
        else:
            y = next(rows)
            _draw_terminal(
                ax, edge + 0.04, y, probabilities[node.leaves], int(sizes[node.leaves].sum())
            )
        if node.text:
            start = max(node.depth - 1, 0)
            ax.plot([start, node.depth if heights else edge], [y, y], color=GREY, lw=1)
            lines = textwrap.wrap(node.text, _LINE_LENGTH, max_lines=2, placeholder=" …")
            text = "\n".join(map(escape_text, lines))
            ax.text(start + 0.04, y - 0.04, text, va="bottom", fontsize=8, color=INK)
        return y

    draw(root)
    heading = escape_text(f"{heading}({model.classes_[class_index]})")
    ax.text(edge + 0.04, -0.6, heading, fontsize=9, weight="bold")
    ax.set(xlim=(-0.02, edge + _MARGIN), ylim=(len(terminals) - 0.5, -1))
    ax.set_axis_off()
    return ax


def compute_tree_figure_size(model: OneTree, max_depth: int = 4) -> tuple[float, float]:
    """The inches that `tree` needs."""
    terminals = _build_layout(model, max_depth).get_terminals()
    levels = max(1, *(terminal.depth for terminal in terminals)) + _MARGIN
    return _LEVEL_INCHES * levels, _ROW_INCHES * (len(terminals) + 1)


def leaves(model: HardTree, label: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Plot each leaf's probability before and after balancing; marker area shows its size.

    Parameters
    ----------
    model : FairTreeClassifier or FCARTClassifier
        A fitted hard tree.
    label : class, default=None
        The class whose probability is shown. None is the last.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    Examples
    --------
    >>> import lambdafair as lf
    >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
    >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
    >>> ax = lf.plots.leaves(model)
    """
    if not isinstance(model, HardTree):
        raise TypeError(f"{type(model).__name__} has no balanced leaves to plot")
    ax, class_index = prepare_axes(ax, LEAVES_FIGURE_SIZE), _resolve_class_index(model, label)
    before = model._hard_tree.probabilities_before[:, class_index]
    order = np.argsort(before, kind="stable")
    before, after, sizes = (
        before[order],
        model._hard_tree.probabilities[order, class_index],
        _get_sizes(model)[order],
    )
    x, areas = np.arange(len(order)), 6 + min(150, 5000 / len(order)) * sizes / sizes.max()
    ax.vlines(x, before, after, color=GREY, lw=0.8, zorder=1)
    ax.scatter(x, before, areas, facecolor="white", edgecolor=GREY, label="before balancing")
    ax.scatter(x, after, areas, color=BLUE, linewidth=0, label="after")
    ax.set_xticks(*((x, list(map(str, order))) if len(order) <= _MAX_TICKS else ([],)))
    # The axis follows the probabilities, which may all be a few per cent.
    ax.set(xlabel="leaves, in order of their probability before balancing")
    ax.set_ylabel(escape_text(f"P({model.classes_[class_index]})"))
    ax.legend(frameon=False, loc="upper left")
    return ax


def _build_layout(model: OneTree, max_depth: int) -> _Node:
    if not isinstance(model, HardTree | SoftTree):
        raise TypeError(f"{type(model).__name__} is not a single lambdafair tree")
    if isinstance(model, SoftTree):
        structure, format_branches = model._soft_tree.tree, export_text_soft.format_branches
    else:
        structure, format_branches = model._hard_tree.tree, export_text.format_branches
    branches = format_branches(model._fitted, structure)
    path: list[_Node] = []
    texts = ["" if branches else "everybody", *branches]
    for node, text in zip(structure.preorder, texts, strict=True):
        depth, leaf = node.depth, node.leaf_index
        if depth <= max_depth:
            path[depth:] = [_Node(depth, text)]
            if depth:
                path[-2].children.append(path[-1])
        if leaf is not None:
            path[-1].leaves.append(leaf)
    return path[0]


def _draw_terminal(
    ax: Axes, x: float, y: float, probabilities: NDArray[np.float64], row_count: int
) -> None:
    low, high = probabilities.min(), probabilities.max()
    for width, color, alpha in [(1, GREY, 0.2), (high, BLUE, 0.35), (low, BLUE, 1)]:
        ax.barh(y, width * _BAR, height=0.4, left=x, color=color, alpha=alpha, linewidth=0)
    text = f"{low:.3f}\n{row_count:,} people"
    if len(probabilities) > 1:
        text = f"{low:.3f} to {high:.3f}\n{row_count:,} people in {len(probabilities):,} leaves"
    ax.text(x + _BAR + 0.04, y, text, va="center", fontsize=7.5, color=INK)


def _resolve_class_index(model: OneTree, label: Any) -> int:
    classes = model.classes_.tolist()
    return len(classes) - 1 if label is None else get_class_index(classes, label, "label")


def _get_sizes(model: OneTree) -> NDArray[np.int64]:
    return np.array((model._hard_tree if isinstance(model, HardTree) else model._metadata).sizes)
