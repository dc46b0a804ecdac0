"""Read decisions and groups. The group metrics and `lambdafair.imputation` share these rules."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair._data.alignment import check_row_order
from lambdafair._data.columns import encode_categories
from lambdafair._data.groups import Groups, intersect_groups, read_group_column
from lambdafair._data.label_lookup import find_labels
from lambdafair._utils.formatting import POS_LABEL_EQUALS
from lambdafair._utils.messages import POS_LABEL, Y_PRED, Y_TRUE, Term, compose_message

# Above this many distinct values, decisions are treated as scores, and fractions as continuous.
_MAX_DISCRETE_VALUES = 20
_TERMS = {"y_pred": Y_PRED, "y_true": Y_TRUE}


class _Decisions(NamedTuple):
    """Each row's index in `labels`. Numbers and booleans keep their type, so True matches 1."""

    codes: NDArray[np.intp]
    labels: list[Any]


def read_groups(values: Any, name: str = "sensitive_features") -> Groups:
    """The groups of one column, or the non-empty intersections of several."""
    first, *others = (
        _read_group_column(name if label is None else str(label), column)
        for label, column in read_columns(values, name=name)
    )
    return reduce(intersect_groups, others, first)


def read_columns(values: Any, *, name: str) -> list[tuple[Any, Any]]:
    """(column name, column) for each column of a table, a dict, a list of rows or one column."""
    if isinstance(values, Mapping | pd.DataFrame):
        columns = list(values.items())
    elif nw.dependencies.is_into_dataframe(values):
        table = nw.from_native(values, eager_only=True)
        columns = [(column.name, column.to_native()) for column in table.iter_columns()]
    elif _count_dimensions(values) == 2:
        columns = list(pd.DataFrame(values).items())
    elif _count_dimensions(values) == 1:
        columns = [(getattr(values, "name", None), values)]
    else:
        raise ValueError(
            f"{name} must hold a value or a row per sample, not {type(values).__name__}"
        )
    if not columns:
        raise ValueError(f"{name} has no columns")
    return columns


def read_decisions(pos_label: Any, **columns: Any) -> list[NDArray[np.bool_]]:
    """For each named column, whether each row has the favourable label.

    `pos_label=None` is fairlearn's convention: the labels must be 0 and 1, or -1 and 1, and 1 is
    the favourable one.
    """
    encoded = {name: _read_decision_column(name, values) for name, values in columns.items()}
    if pos_label is None:
        _require_zero_one(encoded)
        pos_label = 1
    indices = {name: find_labels(column.labels, [pos_label])[0] for name, column in encoded.items()}
    label_sets = [encoded[name].labels for name, index in indices.items() if index >= 0]
    for name, index in indices.items():
        labels = encoded[name].labels
        # A column may lack pos_label because no row has it, but not because its encoding differs.
        if label_sets:
            has_same_encoding = min(find_labels(label_sets[0], labels)) >= 0
            is_compatible = has_same_encoding or len(labels) == len(label_sets[0]) == 1
        else:
            is_compatible = len(labels) == 1
        if index < 0 and not is_compatible:
            raise ValueError(
                compose_message(
                    t"{POS_LABEL_EQUALS}{pos_label!r} is not among the labels of "
                    t"{_TERMS[name]}: {labels}"
                )
            )
    return [encoded[name].codes == index for name, index in indices.items()]


def require_pos_label(pos_label: Any) -> None:
    if pos_label is None:
        raise ValueError(compose_message(t"{POS_LABEL} must be the favourable decision, not None"))


def check_same_rows(**arguments: Any) -> None:
    """Raise ValueError unless the rows can be aligned by position. Skip arguments that are None."""
    columns = [
        (name, column)
        for name, values in arguments.items()
        if values is not None
        for _, column in read_columns(values, name=name)
    ]
    first, n_rows = columns[0][0], len(columns[0][1])
    for name, column in columns:
        if len(column) != n_rows:
            raise ValueError(f"{first} has {n_rows:,} rows but {name} has {len(column):,}")
    if n_rows == 0:
        raise ValueError(f"{first} has no rows")

    indexed: dict[str, Any] = {}
    for name, values in arguments.items():
        if isinstance(values, Mapping):
            indexed |= {f"{name}[{key!r}]": column for key, column in values.items()}
        else:
            indexed[name] = values
    check_row_order(**indexed)


def _count_dimensions(values: Any) -> int:
    if hasattr(values, "shape"):
        return len(values.shape)
    if not pd.api.types.is_list_like(values, allow_sets=False) or not hasattr(values, "__len__"):
        return 0
    return 2 if len(values) and pd.api.types.is_list_like(values[0]) else 1


def _has_fractions(labels: Sequence[Any]) -> bool:
    numbers = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").to_numpy(float)
    return bool((np.isinf(numbers) | (numbers > np.floor(numbers))).any())


def _get_head_and_all(values: Any) -> tuple[Any, Any]:
    """The first 1,000 rows, then all rows, so that a large continuous column fails early."""
    return getattr(values, "iloc", values)[:1000], values


def _read_group_column(name: str, values: Any) -> Groups:
    for part in _get_head_and_all(values):
        groups = read_group_column(name, part)
        if len(groups.labels) > _MAX_DISCRETE_VALUES and _has_fractions(groups.labels):
            raise ValueError(f"{name!r} is continuous, not categorical; bin it with pd.cut")
    return Groups(groups.codes, groups.names, groups.unknown_labels)


def _read_decision_column(name: str, values: Any) -> _Decisions:
    columns = read_columns(values, name=name)
    term = _TERMS[name]
    advice = Term(
        "pass decisions, such as model.predict(X) or scores >= 0.5", "name a column of decisions"
    )
    if len(columns) > 1:
        raise ValueError(
            compose_message(t"{term} has {len(columns)} columns, like probabilities; {advice}")
        )
    for part in _get_head_and_all(columns[0][1]):
        column = _Decisions(*encode_categories(part, name))
        if len(column.labels) > _MAX_DISCRETE_VALUES or _has_fractions(column.labels):
            raise ValueError(compose_message(t"{term} holds scores or probabilities; {advice}"))
    if n_missing := np.count_nonzero(column.codes < 0):
        raise ValueError(
            compose_message(t"{term} is missing for {n_missing:,} of {len(column.codes):,} rows")
        )
    return column


def _require_zero_one(columns: Mapping[str, _Decisions]) -> None:
    for name, column in columns.items():
        if all(min(find_labels(pair, column.labels)) < 0 for pair in ([0, 1], [-1, 1])):
            raise ValueError(f"{name} holds {column.labels}: set pos_label to the favourable label")
