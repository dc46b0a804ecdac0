"""Copies of a table's rows with one column replaced, in the table's own library and dtypes."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair._data.feature_arrays import RowIndices


class TableEditor:
    """Columns are addressed by position. Each keeps its dtype, since encoders depend on it."""

    def __init__(self, table: Any) -> None:
        if isinstance(table, np.ndarray):
            # A fixed-width string dtype would truncate a longer number.
            table = table.astype(object) if table.dtype.kind in "US" else table
        elif not isinstance(table, pd.DataFrame):
            table = nw.from_native(table, eager_only=True)
        self._table: Any = table

    def has_fixed_levels(self, position: int) -> bool:
        """Whether the column's type cannot hold a number between two of its values."""
        table = self._table
        if isinstance(table, pd.DataFrame):
            dtype = table.dtypes.iloc[position]
            return isinstance(dtype, pd.CategoricalDtype) or dtype.kind == "b"
        return isinstance(table[:, position].dtype, nw.Categorical | nw.Enum | nw.Boolean)

    def take_rows(self, rows: RowIndices) -> Any:
        if isinstance(self._table, pd.DataFrame):
            return self._table.take(rows).reset_index(drop=True)
        return self._table[rows]

    def substitute_values(self, rows: RowIndices, position: int, donors: RowIndices) -> Any:
        """These rows, each with this column's value from its donor row."""
        table = self._table
        if isinstance(table, pd.DataFrame):
            values = table.iloc[donors, position].reset_index(drop=True)
        else:
            values = table[:, position][donors]
        return self._replace_column(rows, position, values)

    def substitute_numbers(
        self, rows: RowIndices, position: int, numbers: NDArray[np.float64]
    ) -> Any:
        table = self._table
        values: Any = numbers
        if isinstance(table, pd.DataFrame):
            values = pd.Series(numbers).astype(table.dtypes.iloc[position])
        elif isinstance(table, nw.DataFrame):
            column = table[:, position]
            values = nw.new_series(column.name, numbers, backend=table.implementation)
            values = values.cast(column.dtype)
        return self._replace_column(rows, position, values)

    def _replace_column(self, rows: RowIndices, position: int, values: Any) -> Any:
        table = self.take_rows(rows)
        if isinstance(table, pd.DataFrame):
            table.isetitem(position, values)
        elif isinstance(table, nw.DataFrame):
            table = table.with_columns(values)
        else:
            table[:, position] = values
        return table


def take_table_rows(table: Any, rows: RowIndices) -> Any:
    """These rows of `table`, in its own library."""
    return nw.to_native(TableEditor(table).take_rows(rows), pass_through=True)
