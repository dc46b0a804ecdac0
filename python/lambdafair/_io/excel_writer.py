"""Writes a table as an Excel workbook. A value that Excel cannot hold exactly becomes text."""

import datetime
import math
import tempfile
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from lambdafair._io.table import FileTable
from lambdafair._io.type_conversion import MAX_EXACT_INTEGER, Cells, to_text
from lambdafair._utils.optional_dependencies import import_extra

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 1_048_576, 16_384, 32_767
_TIME_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
# Excel has no dates before 1900, and counts a 29 February in that year.
_MIN_DATE = datetime.date(1900, 3, 1)


class _ExactFloat(float):
    """XlsxWriter formats a number to 16 digits, but a float can need 17."""

    def __format__(self, format_spec: str) -> str:
        return repr(self).removesuffix(".0").upper()


def write_excel(table: FileTable, path: Path) -> None:
    xlsxwriter = import_extra("xlsxwriter", extra="files", purpose="Writing a workbook")
    if len(table.columns[0]) >= _MAX_ROWS or len(table.columns) > _MAX_COLUMNS:
        raise ValueError("the table is too large for an Excel sheet; write .csv or .parquet")
    # XlsxWriter buffers rows in temporary files, which must be removed on failure too.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        options = {"constant_memory": True, "tmpdir": temporary_directory}
        try:
            with xlsxwriter.Workbook(path, options) as book:
                _add_sheet(book, table)
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None


def _add_sheet(book: Any, table: FileTable) -> None:
    columns = list(map(_to_values, table.columns))
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    formats = {
        cell_type: book.add_format({"num_format": f}) for cell_type, f in _TIME_FORMATS.items()
    }
    for index, name in enumerate(table.names):
        # Wide enough for a date and time, which would otherwise show as "####".
        sheet.set_column(index, index, min(max(len(name) + 2, 18), 40))
        sheet.write_string(0, index, name)
    for row, cells in enumerate(zip(*columns, strict=True), start=1):
        for index, cell in enumerate(cells):
            cell_type = type(cell)
            if _is_exact_number(cell):
                sheet.write_number(row, index, _ExactFloat(cell) if cell_type is float else cell)
            elif cell_type is bool:
                sheet.write_boolean(row, index, cell)
            elif _is_exact_time(cell):
                cell_format = formats.get(cell_type, formats[datetime.datetime])
                sheet.write_datetime(row, index, cell, cell_format)
            elif cell is not None and cell == cell:
                # Never `write`, which would make "=1+1" a formula.
                sheet.write_string(row, index, _check_text_length(str(cell), table.names[index]))


def _to_values(cells: Cells) -> list[Any]:
    if isinstance(cells, list):
        return cells
    if pa.types.is_float32(cells.type):
        # Widening would turn 0.1 into 0.10000000149011612.
        cells = to_text(cells).cast(pa.float64())
    try:
        values = cells.to_pylist()
    except OverflowError:
        # Python has no dates outside the years 1 to 9999.
        return to_text(cells).to_pylist()
    return to_text(cells).to_pylist() if bytes in map(type, values) else values


def _is_exact_time(cell: Any) -> bool:
    if isinstance(cell, datetime.timedelta):
        return cell.days >= 0 and not cell % datetime.timedelta(milliseconds=1)
    if isinstance(cell, datetime.date) and cell.toordinal() < _MIN_DATE.toordinal():
        return False
    if isinstance(cell, datetime.datetime | datetime.time):
        return not (cell.tzinfo or cell.microsecond % 1000 or getattr(cell, "nanosecond", 0))
    return isinstance(cell, datetime.date)


def _is_exact_number(cell: Any) -> bool:
    if type(cell) is float:
        return math.isfinite(cell)
    if type(cell) is Decimal:
        return len(cell.as_tuple().digits) <= len(str(MAX_EXACT_INTEGER))
    return type(cell) is int and abs(cell) <= MAX_EXACT_INTEGER


def _check_text_length(text: str, column: str) -> str:
    if len(text) > _MAX_CHARACTERS:
        raise ValueError(f"column {column!r} has text too long for Excel; write .csv or .parquet")
    return text
