"""Read options, and a file's unmodified cells."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import pyarrow as pa

from lambdafair._io.header import normalize_name
from lambdafair._io.number_parsing import DecimalSeparator
from lambdafair._io.type_conversion import Cells


@dataclass(frozen=True)
class ReadOptions:
    """What to look for in a file. The header is the row that holds the `required_columns`."""

    required_columns: Collection[str]
    # Read where they are present.
    optional_columns: Collection[str] = ()
    # Columns whose text is never a number, so that "007" and "7" stay distinct.
    categorical_columns: Collection[str] = ()
    # By column, the codes for a missing value.
    missing_values: Mapping[str, Collection[str]] = field(default_factory=dict)
    # A saved model's scales, which show where "79.965" is unlikely to be a decimal.
    scales: Mapping[str, float] = field(default_factory=dict)
    sheet: str | None = None
    encoding: str = "utf-8"
    decimal: DecimalSeparator | None = None
    # Whether the other columns are needed too, to be written back.
    read_all_columns: bool = False
    n_jobs: int | None = None


@dataclass(frozen=True)
class FileTable:
    names: list[str]
    columns: list[Cells]
    kind: Literal["csv", "parquet", "excel"]
    separator: str = ","
    has_byte_order_mark: bool = False
    decimal: DecimalSeparator | None = None
    # Diagnostics about excluded rows and empty columns.
    notes: list[str] = field(default_factory=list)
    # By index, the error for each CSV row with too few or too many cells, unless it is a note.
    ragged_rows: Mapping[int, str] = field(default_factory=dict)
    # The columns that were read as numbers, where "1.50" is a quantity and not a code.
    numeric_indices: frozenset[int] = frozenset()

    def with_columns(self, new_columns: Mapping[str, Any]) -> FileTable:
        existing_names = {normalize_name(name) for name in self.names}
        for name in new_columns:
            if normalize_name(name) in existing_names:
                raise ValueError(f"the file already has a column {name!r}; pass another --prefix")
        arrays = [pa.chunked_array([pa.array(values)]) for values in new_columns.values()]
        return replace(self, names=[*self.names, *new_columns], columns=[*self.columns, *arrays])
