"""Proxy detection: the association of each input with each protected column."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair._data.columns import Column, ColumnType, read_column
from lambdafair._data.frame import Frame, read_frame
from lambdafair._data.groups import MIN_DISCLOSED_SIZE, Groups
from lambdafair._data.similarity import Similarity, resolve_similarity
from lambdafair._evaluation.audit import Audit
from lambdafair._evaluation.model_introspection import get_model_features
from lambdafair._utils.formatting import format_number

_BIN_COUNT = 10
_MAX_CATEGORIES = 1000
_SAMPLE_SIZE = 100_000
# A smaller bin would give a noisy example, and could identify a person.
_MIN_EXAMPLE_SIZE = 30


class _Bins(NamedTuple):
    """Code 0 is a missing value."""

    codes: NDArray[np.intp]
    names: list[str]


def find_excluded_columns(
    X: Any, audit: Audit, model: Any, similarity: Similarity | None
) -> list[str]:
    """The unprotected columns outside the distance that the scores may yet depend on."""
    frame = _align_to_audit(X, audit)
    if model is not None:
        names = get_model_features(model, frame)
    else:
        weights = resolve_similarity(similarity).weights or {}
        names = frame.resolve_columns([name for name in weights if weights[name] == 0], "weights")
    return [name for name in names if name not in (*audit.similarity.columns, *audit.protected)]


def read_inputs(X: Any, audit: Audit, excluded_columns: Iterable[str]) -> dict[str, Column]:
    """The columns of the distance, and the numeric or categorical `excluded_columns`."""
    frame, numeric = _align_to_audit(X, audit), audit.similarity.scales or {}

    def read_input(name: str, kind: ColumnType | None) -> Column:
        missing_values = audit.similarity.get_missing_values(name)
        return read_column(name, frame.column(name), kind, missing_values=missing_values)

    inputs = {
        name: read_input(name, "numeric" if name in numeric else "categorical")
        for name in audit.similarity.columns
    }
    for name in excluded_columns:
        # The page says which columns were checked.
        with suppress(TypeError, ValueError):
            inputs[name] = read_input(name, None)
    return inputs


def _align_to_audit(X: Any, audit: Audit) -> Frame:
    return read_frame(X).align_columns(
        audit.similarity.inputs, audit.similarity.columns, "the distance"
    )


def find_proxies(inputs: Mapping[str, Column], protected: Mapping[str, Groups]) -> pd.DataFrame:
    """Each input's association with each protected column, the strongest first."""
    rows = []
    by_column = {
        name: _pool_rare_bins(_Bins(groups.codes + 1, ["", *groups.names]))
        for name, groups in protected.items()
    }
    for name, column in inputs.items():
        bins = _pool_rare_bins(_bin_column(column))
        for protected_name, groups in by_column.items():
            shape = len(bins.names), len(groups.names)
            counts = np.bincount(bins.codes * shape[1] + groups.codes, minlength=math.prod(shape))
            known = counts.reshape(shape)[:, 1:]
            example = _describe_example(known, bins.names, groups.names[1:])
            rows.append([name, protected_name, compute_cramers_v(known), example])
    table = pd.DataFrame(rows, columns=["input", "protected", "association", "example"])
    return table.sort_values("association", ascending=False, kind="stable", ignore_index=True)


def compute_cramers_v(counts: NDArray[Any]) -> float:
    """Return Cramér's V of a contingency table, with Bergsma's bias correction."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    n, (n_rows, n_columns) = float(counts.sum()), counts.shape
    if min(n_rows, n_columns) < 2 or max(n_rows, n_columns) == n:
        return math.nan
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / n
    phi_squared = ((counts - expected) ** 2 / expected).sum() / n - (n_rows - 1) * (
        n_columns - 1
    ) / (n - 1)
    max_phi_squared = min(size - (size - 1) ** 2 / (n - 1) for size in counts.shape) - 1
    return math.sqrt(min(max(phi_squared, 0) / max_phi_squared, 1))


def _bin_column(column: Column) -> _Bins:
    """Return the categories, or up to ten quantile bins of a numeric column."""
    if not isinstance(column, np.ndarray):
        return _Bins(column.codes.astype(np.intp), ["missing", *column.names])
    present = ~np.isnan(column)
    sample = column[present][:: max(1, len(column) // _SAMPLE_SIZE)]
    edges = np.unique(sample)[:-1]
    if len(edges) >= _BIN_COUNT:
        edges = np.unique(
            np.quantile(sample, np.arange(1, _BIN_COUNT) / _BIN_COUNT, method="lower")
        )
    ends = list(map(format_number, edges.tolist()))
    names = [f"over {low} and up to {high}" for low, high in pairwise(ends)]
    names = [f"up to {ends[0]}", *names, f"over {ends[-1]}"] if ends else ["present"]
    return _Bins(np.where(present, np.searchsorted(edges, column) + 1, 0), ["missing", *names])


def _pool_rare_bins(bins: _Bins) -> _Bins:
    """Pool the bins beyond `_MAX_CATEGORIES`, to limit the size of the contingency table."""
    if len(bins.names) <= _MAX_CATEGORIES:
        return bins
    counts = np.bincount(bins.codes, minlength=len(bins.names))
    kept = [0, *np.argsort(-counts[1:], kind="stable")[:_MAX_CATEGORIES] + 1]
    new_codes = np.full(len(counts), len(kept))
    new_codes[kept] = np.arange(len(kept))
    return _Bins(new_codes[bins.codes], [*(bins.names[code] for code in kept), "a rare label"])


def _describe_example(counts: NDArray[Any], bins: list[str], groups: list[str]) -> str:
    """Describe the bin and group with the largest standardized over-representation."""
    sizes = counts.sum(axis=1, keepdims=True)
    is_allowed = (sizes >= _MIN_EXAMPLE_SIZE) & (counts.sum(axis=0) >= MIN_DISCLOSED_SIZE)
    if not is_allowed.any():
        return ""
    fractions, overall = counts / sizes.clip(1), counts.sum(axis=0) / counts.sum()
    residuals = np.where(is_allowed, (fractions - overall) * np.sqrt(sizes), -np.inf)
    bin_index, group = np.unravel_index(residuals.argmax(), residuals.shape)
    return (
        f"where it is {bins[bin_index]}, {fractions[bin_index, group]:.0%} are {groups[group]}, "
        f"against {overall[group]:.0%} of everybody"
    )
