"""Removes the rows of a sheet that are not records: empty rows, units, notes and totals."""

import re
from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lambdafair._io.footer import RowKind, find_footer, has_digit
from lambdafair._io.number_parsing import PLACEHOLDERS
from lambdafair._io.table import FileTable, ReadOptions
from lambdafair._io.type_conversion import Cells, may_contain, to_text

_UNIT = re.compile(
    r"[(\[].+[)\]]|.*[%$€£¥₹°].*|(in )?(usd|eur|gbp|chf|dollars?|euros?|percent|points?|pts|units?"
    r"|count|ratio|years?|yrs?|months?|weeks?|days?|hours?|h|min|s|[kcm]?m|k?g|lbs?)(/\w+)?",
    re.I,
)
_UNIT_SAMPLE_ROWS = 5


def remove_non_data_rows(table: FileTable, read_options: ReadOptions) -> FileTable:
    """The table's records. Each other row that holds text is reported in `notes`."""
    row_count = len(table.columns[0])
    is_empty = np.zeros(row_count, dtype=np.bool_)
    is_empty[_find_empty_rows(table.columns)] = True
    rows = np.flatnonzero(~is_empty)
    table = _keep_rows(table, ~is_empty)
    if len(rows) == 0:
        return table

    codes = {
        code.strip().lower() for codes in read_options.missing_values.values() for code in codes
    }
    missing_tokens = PLACEHOLDERS | codes
    is_ragged = np.isin(rows, list(table.ragged_rows))
    detached = np.flatnonzero(is_ragged | (np.diff(rows, prepend=rows[0]) > 1))
    kinds = find_footer(table.columns, set(detached.tolist()), missing_tokens)
    end = len(rows) - len(kinds)
    if is_ragged[:end].any():
        raise ValueError(table.ragged_rows[int(rows[is_ragged.argmax()])])
    if RowKind.AMBIGUOUS in kinds:
        row = end + kinds.index(RowKind.AMBIGUOUS)
        advice = "Delete the row, or fill in its other cells"
        if RowKind.SUMMARY in kinds[: row - end]:
            summary = _describe_row(table, end + kinds.index(RowKind.SUMMARY))
            advice = f"It follows the summary row {summary}; delete the rows that are not records"
        raise ValueError(
            f"{_describe_row(table, row)} near the end could be a record, a note or a total. "
            f"{advice}"
        )

    is_kept, notes = np.arange(len(rows)) < end, []
    if _has_units_row(table, end, missing_tokens):
        is_kept[0] = False
        notes.append("the row below the header looks like units, and is left out")
    if kinds:
        extent = "row" if len(kinds) == 1 else f"{len(kinds)} rows"
        notes.append(
            f"left out as notes or totals: the last {extent}, from {_describe_row(table, end)}"
        )
    table = _keep_rows(table, is_kept)
    _reject_subtotals(table)
    return replace(table, notes=[*table.notes, *notes])


def _find_empty_rows(columns: list[Cells]) -> NDArray[np.intp]:
    empty = np.arange(len(columns[0]))
    for index, cells in enumerate(columns):
        if len(empty) == 0:
            break
        if isinstance(cells, list):
            cells = [cells[row] for row in empty]
        elif index:
            cells = cells.take(empty)
        empty = empty[pc.fill_null(pc.utf8_is_space(to_text(cells)), True).to_numpy()]
    return empty


def _has_units_row(table: FileTable, end: int, missing_tokens: frozenset[str]) -> bool:
    """Whether the first row names a unit, and has no digit and no text that could be a category."""
    if end < 2:
        return False
    sample_end = min(end, _UNIT_SAMPLE_ROWS + 1)
    has_unit = has_dash = has_missing_cell = False
    for cells in table.columns:
        first, *below = to_text(cells[:sample_end]).to_pylist()
        first = (first or "").strip()
        has_dash |= first == "-" and first not in below
        has_missing_cell |= not first and all(below)
        if not first or first.lower() in missing_tokens:
            continue
        if has_digit(first) or not all(map(has_digit, filter(None, below))):
            return False
        has_unit |= any(below) and bool(_UNIT.fullmatch(first))
    # A dash is the unit of a ratio, but also a missing value.
    return has_unit or (has_dash and has_missing_cell)


def _reject_subtotals(table: FileTable) -> None:
    first_cells = to_text(table.columns[0])
    if may_contain(first_cells, "bB"):
        is_subtotal = pc.starts_with(first_cells, "subtotal", ignore_case=True)
        if (row := pc.index(is_subtotal, pa.scalar(True)).as_py()) >= 0:
            raise ValueError(f"{_describe_row(table, row)} is a subtotal. Delete the subtotal rows")


def _describe_row(table: FileTable, row: int) -> str:
    cells = (to_text(cells[row : row + 1])[0].as_py() for cells in table.columns)
    return repr(next(cell for cell in cells if cell and cell.strip())[:60])


def _keep_rows(table: FileTable, is_kept: NDArray[np.bool_]) -> FileTable:
    if is_kept.all():
        return table
    columns = [
        list(compress(cells, is_kept)) if isinstance(cells, list) else cells.filter(is_kept)
        for cells in table.columns
    ]
    return replace(table, columns=columns)
