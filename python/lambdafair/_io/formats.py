"""Reads and writes a table in the format that its suffix specifies."""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from lambdafair._io.csv_file import read_csv, write_csv
from lambdafair._io.excel import read_excel
from lambdafair._io.excel_writer import write_excel
from lambdafair._io.header import find_best_header, find_column_indices
from lambdafair._io.row_filters import remove_non_data_rows
from lambdafair._io.selection import select_columns
from lambdafair._io.table import FileTable, ReadOptions
from lambdafair._io.type_conversion import convert_numeric_text, to_arrow
from lambdafair._utils.atomic_write import atomic_write
from lambdafair._utils.execution import resolve_n_threads
from lambdafair._utils.messages import get_command_wording
from lambdafair.exceptions import ColumnError

_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_WRITABLE = (".csv", ".tsv", ".txt", ".xlsx", *_PARQUET, "")


def read_table(path: Path, read_options: ReadOptions) -> tuple[FileTable, pa.Table]:
    """Return the unmodified cells of a file's records, and the requested columns, parsed."""
    pa.set_cpu_count(resolve_n_threads(read_options.n_jobs))
    try:
        table = _read_cells(path, read_options)
        if len(table.columns[0]) == 0:
            raise ValueError("there are no rows below the header")
        used, decimal_mark, numeric_indices = select_columns(table, read_options)
    except ColumnError as error:
        issues = [
            i._replace(message=f"{path}: {get_command_wording(i.message)}") for i in error.issues
        ]
        raise ColumnError(issues) from None
    except ValueError as error:
        raise ValueError(f"{path}: {get_command_wording(error)}") from None
    # Formulas read as empty, too, until a spreadsheet has computed and saved them.
    empty_columns = [name for name in used.column_names if used[name].null_count == used.num_rows]
    table.notes.extend(f"column {name!r} has no values" for name in empty_columns)
    decimal_mark = decimal_mark if table.kind == "csv" else None
    return replace(table, decimal=decimal_mark, numeric_indices=numeric_indices), used


def _read_cells(path: Path, read_options: ReadOptions) -> FileTable:
    suffix = path.suffix.lower()
    if suffix in _PARQUET:
        return _read_parquet(path, read_options)
    read = read_excel if suffix in _WORKBOOKS else read_csv
    return remove_non_data_rows(read(path, read_options), read_options)


def _read_parquet(path: Path, read_options: ReadOptions) -> FileTable:
    import pyarrow.parquet

    # Opened here, because Arrow would interpret a name such as "s3://..." as a URI.
    with path.open("rb") as file:
        parquet = pyarrow.parquet.ParquetFile(file)
        names = parquet.schema_arrow.names
        find_best_header([(None, names)], read_options.required_columns)
        used = find_column_indices(
            names, [*read_options.required_columns, *read_options.optional_columns]
        ).values()
        table = parquet.read(
            None if read_options.read_all_columns else [names[index] for index in used]
        )
    return FileTable(table.column_names, table.columns, "parquet")


def check_writable(path: Path | None) -> None:
    if path is not None and path.suffix.lower() not in _WRITABLE:
        raise ValueError(f"cannot write {path}: name a .csv, .tsv, .parquet or .xlsx file")


def write_table(table: FileTable, path: Path | None) -> int:
    """Write the table atomically; if `path` is None, as CSV to standard output.

    Returns the number of CSV cells that were prefixed with ' to prevent formula injection.
    """
    if path is None:
        return write_csv(replace(table, has_byte_order_mark=False), sys.stdout.buffer)
    check_writable(path)
    suffix = path.suffix.lower()
    with atomic_write(path) as temporary_path:
        if suffix == ".xlsx":
            write_excel(_convert_numeric_columns(table), temporary_path)
        elif suffix in _PARQUET:
            _write_parquet(_convert_numeric_columns(table), temporary_path)
        else:
            with temporary_path.open("wb") as file:
                return write_csv(replace(table, separator=_select_separator(table, suffix)), file)
    return 0


def _select_separator(table: FileTable, suffix: str) -> str:
    if suffix == ".tsv":
        return "\t"
    return "," if suffix == ".csv" and table.separator == "\t" else table.separator


def _convert_numeric_columns(table: FileTable) -> FileTable:
    """Convert a CSV file's numeric text to numbers, for typed output formats."""
    if table.kind != "csv":
        return table
    columns = [
        convert_numeric_text(column, table.decimal or ".", index in table.numeric_indices)
        if pa.types.is_string(column.type)
        else column
        for index, column in enumerate(map(to_arrow, table.columns))
    ]
    return replace(table, columns=columns)


def _write_parquet(table: FileTable, path: Path) -> None:
    import pyarrow.parquet

    name, count = Counter(table.names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"Parquet cannot hold {count} columns named {name!r}; write .csv or .xlsx")
    columns = [to_arrow(cells) if isinstance(cells, list) else cells for cells in table.columns]
    with path.open("wb") as file:
        pyarrow.parquet.write_table(pa.table(columns, names=table.names), file)
