"""Plots of trees, audits and trade-offs. Each draws on `ax`, or on a new figure, and returns it."""

from lambdafair.plots._pairs import pairs
from lambdafair.plots._tradeoff import tradeoff
from lambdafair.plots._trees import leaves, tree

__all__ = ["leaves", "pairs", "tradeoff", "tree"]
