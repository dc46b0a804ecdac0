"""A table of any library, as named columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api.types import is_scalar

from lambdafair import _core
from lambdafair._data.columns import as_array
from lambdafair._utils.messages import Term, compose_message
from lambdafair._utils.validation import suggest_closest_name

type ColumnRef = str | int
type ColumnRefs = ColumnRef | Iterable[ColumnRef] | None

_COLUMN_OF_X = Term("a column of X", "in --columns")
_OPTIONS = {
    name: Term(name, f"--{name}") for name in ("protected", "scales", "weights", "categorical")
}


@dataclass(frozen=True)
class Frame:
    """Columns without names are called x0, x1 and so on.

    `source` is the table as a pandas, polars or Arrow table or a 2-D array, for other libraries.
    """

    names: list[str]
    named: bool
    n_rows: int
    get_column_at: Callable[[int], Any]
    source: Any = None

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def column(self, name: str) -> Any:
        return self.get_column_at(self.positions[name])

    def resolve_column(self, column: ColumnRef, parameter: str) -> str:
        """The name of a column that the user gave in `parameter`, by name or by position."""
        if isinstance(column, Integral) and not isinstance(column, bool):
            if not self.named and f"x{column}" in self.positions:
                return f"x{column}"
            if -len(self.names) <= column < len(self.names):
                return self.names[column]
            raise ValueError(f"{parameter} names column {column}, but X has {len(self.names)}")
        if isinstance(column, str) and column in self.positions:
            return str(column)
        hint = (
            suggest_closest_name(str(column), self.names)
            if self.named
            else " Its columns have no names."
        )
        option = _OPTIONS.get(parameter, parameter)
        raise ValueError(
            compose_message(t"{option} names {column!r}, which is not {_COLUMN_OF_X}.{hint}")
        )

    def resolve_columns(self, columns: ColumnRefs, parameter: str) -> list[str]:
        return list(
            dict.fromkeys(self.resolve_column(column, parameter) for column in as_refs(columns))
        )

    def align_columns(
        self, inputs: Sequence[str], required_columns: Iterable[str], reader: str
    ) -> Frame:
        """This table under the names of the one that `reader` was fitted on.

        Columns are matched by name; by position only where one of the two tables had no names.
        """
        absent_columns = [name for name in required_columns if name not in self.positions]
        had_names = list(inputs) != _generate_names(len(inputs))
        if self.names == _generate_names(len(self.names)) or (absent_columns and not had_names):
            if len(self.names) != len(inputs):
                raise ValueError(
                    f"X has {len(self.names)} features, but {reader} is expecting {len(inputs)} "
                    "features as input. Without names, columns are matched by position"
                )
            return replace(self, names=list(inputs), named=had_names)
        if absent_columns:
            hint = suggest_closest_name(absent_columns[0], set(self.names) - set(inputs))
            raise ValueError(
                f"X lacks {', '.join(map(repr, absent_columns))}, which {reader} needs.{hint}"
            )
        return self


def as_refs(columns: ColumnRefs) -> list[ColumnRef]:
    """A list of columns, given none, one or several."""
    if columns is None:
        return []
    return (
        list(columns)
        if isinstance(columns, Iterable) and not isinstance(columns, str)
        else [columns]
    )


def read_frame(X: Any) -> Frame:
    """A pandas, polars or Arrow table, a 2-D array, a list of rows or a dict of columns."""
    frame = _build_frame(X)
    if len(frame.positions) < len(frame.names):
        repeated = next(name for name, count in Counter(frame.names).items() if count > 1)
        raise ValueError(f"X has more than one column named {repeated!r}; rename or drop one")
    _check_shape(frame.n_rows, len(frame.names))
    return frame


def _check_shape(*shape: int) -> None:
    axes = [("rows", "sample(s)", _core.MAX_ROWS), ("columns", "feature(s)", _core.MAX_COLUMNS)]
    for count, (axis_name, unit, limit) in zip(shape, axes, strict=True):
        if count == 0:
            raise ValueError(
                f"X has no {axis_name}: 0 {unit} (shape={shape}) while a minimum of 1 is required."
            )
        if count > limit:
            raise ValueError(f"X has {count:,} {axis_name}; the limit is {limit:,}")


def _is_one_row(X: Any) -> bool:
    """Whether X maps names to single values, and not to columns."""
    return isinstance(X, Mapping) and not hasattr(X, "toarray") and all(map(is_scalar, X.values()))


def _build_frame(X: Any) -> Frame:
    if isinstance(X, Frame):
        return X
    if _is_one_row(X):
        X = [dict(X)]
    is_records = isinstance(X, list) and X and isinstance(X[0], Mapping)
    if isinstance(X, Mapping) or is_records or (isinstance(X, np.ndarray) and X.dtype.names):
        if hasattr(X, "toarray"):
            raise _build_sparse_error()
        X = _build_dataframe(X)
    if isinstance(X, pd.DataFrame):
        labels = X.columns.tolist()
        names = [f"x{label}" if isinstance(label, int) else str(label) for label in labels]
        named = not all(isinstance(label, int) for label in labels)
        return Frame(names, named, len(X), lambda position: X[labels[position]], X)
    if not isinstance(X, np.ndarray):
        table = nw.from_native(X, pass_through=True)
        if isinstance(table, nw.LazyFrame):
            raise TypeError("X is a lazy table; collect or compute it first")
        is_stream = hasattr(X, "__arrow_c_stream__") and not nw.dependencies.is_into_series(X)
        if is_stream and not isinstance(table, nw.DataFrame):
            table = nw.from_arrow(X, backend="pyarrow")
        if isinstance(table, nw.DataFrame):
            names, native = table.columns, table.to_native()
            return Frame(
                names, True, len(table), lambda position: table.get_column(names[position]), native
            )
        if hasattr(X, "toarray"):
            raise _build_sparse_error()
    array = as_array(X)
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but has the shape {array.shape}. Reshape your "
            "data with X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row"
        )
    # Before any names are generated for what may be a billion columns.
    _check_shape(*array.shape)
    names = _generate_names(array.shape[1])
    return Frame(names, False, len(array), lambda column: array[:, column], array)


def _build_dataframe(X: Any) -> pd.DataFrame:
    table = pd.DataFrame(X)
    # Beside a missing value pandas turns integers into floats, which merges those from 2**53 up.
    for label, column in table.select_dtypes(np.float64).items():
        if not isinstance(X, np.ndarray) and (column.abs() >= 2**53).any():
            table[label] = pd.DataFrame(X, columns=[label], dtype=object)[label]
    return table


def _generate_names(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


def _build_sparse_error() -> TypeError:
    return TypeError(
        "X is sparse, which is not supported; pass categories as they are, not one-hot"
    )
