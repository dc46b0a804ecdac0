"""Excel and OpenDocument workbooks: one sheet's values, without formulas or formats."""

import io
import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from lambdafair._io.early_dates import restore_early_dates
from lambdafair._io.header import MAX_HEADER_SEARCH_ROWS, find_best_header, find_column_indices
from lambdafair._io.sparse_sheets import compact_workbook
from lambdafair._io.table import FileTable, ReadOptions
from lambdafair._utils.optional_dependencies import import_extra
from lambdafair._utils.validation import suggest_closest_name


def read_excel(path: Path, read_options: ReadOptions) -> FileTable:
    calamine = import_extra("python_calamine", extra="files", purpose="Reading a workbook")
    # calamine reports no merged cells for OpenDocument.
    is_ods = path.suffix.lower() == ".ods"
    try:
        (source := compact_workbook(io.BytesIO(path.read_bytes()))).seek(0)
        with calamine.load_workbook(source) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=not is_ods)
                for name in _get_sheet_names(book, calamine, read_options.sheet)
            }
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"it cannot be read as a workbook: {error}") from None

    sheet, header_index = _find_header(sheets, read_options)
    rows = [
        [c.value if type(c) is calamine.CellError else None if c == "" else c for c in row]
        for row in sheet.to_python(preserve_errors=True, empty_as_none=True)
    ]
    if not is_ods:
        restore_early_dates(rows, source, sheet.name, calamine)
        header_index = _fill_merged_cells(rows, sheet, header_index)
    table = _build_table(_format_names(rows[header_index]), rows[header_index + 1 :])
    if is_ods:
        _reject_merged_ods(path, table, read_options)
    return table


def _find_header(sheets: dict[str, Any], read_options: ReadOptions) -> tuple[Any, int]:
    header_candidates = {
        name: [
            ((name, n), _format_names(row))
            for n, row in enumerate(sheet.to_python(nrows=MAX_HEADER_SEARCH_ROWS))
        ]
        for name, sheet in sheets.items()
    }
    name, index = find_best_header(
        (row for top in header_candidates.values() for row in top), read_options.required_columns
    )
    for other, top in header_candidates.items():
        with suppress(ValueError):
            if other != name and find_best_header(top, read_options.required_columns):
                break
    else:
        return sheets[name], index
    raise ValueError(f"the sheets {name!r} and {other!r} both hold these columns; pass --sheet")


def _fill_merged_cells(rows: list[list[Any]], sheet: Any, header_index: int) -> int:
    """Copy each merged range's value to its other cells, and return the header's last row."""
    (row_offset, column_offset), header_end = sheet.start, header_index
    value_counts = [len(row) - row.count(None) for row in rows] if sheet.merged_cell_ranges else []
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        top, bottom = top - row_offset, min(bottom - row_offset, len(rows) - 1)
        left, right = left - column_offset, min(right - column_offset, len(rows[0]) - 1)
        if not (0 <= top <= bottom and 0 <= left <= right) or rows[top][left] is None:
            continue
        if top <= header_index <= bottom:
            header_end, right = max(header_end, bottom), left
        for index in range(top, bottom + 1):
            # A title or note that spans the table stays one cell.
            if left == right or value_counts[index] > (index == top):
                rows[index][left : right + 1] = [rows[top][left]] * (right + 1 - left)
    for index in range(header_index, header_end):
        pairs = zip(rows[index], rows[index + 1], strict=True)
        rows[index + 1] = [upper if lower is None else lower for upper, lower in pairs]
    return header_end


def _build_table(names: list[str], rows: list[list[Any]]) -> FileTable:
    """The table without stray cells: those right of the header, in rows that hold nothing else."""
    width = max(index for index, name in enumerate(names) if name) + 1
    stray_count = 0
    for row in rows if width < len(names) else ():
        if row[:width].count(None) == width:
            stray_count += len(row) - row.count(None)
            row[:] = [None] * len(row)
    columns = [list(cells) for cells in zip(*rows, strict=True)] or [[] for _ in names]
    while len(columns) > width and columns[-1].count(None) == len(rows):
        columns.pop()
    notes = [f"cells outside the table are left out: {stray_count:,}"] if stray_count else []
    return FileTable(names[: len(columns)], list(columns), "excel", notes=notes)


def _reject_merged_ods(path: Path, table: FileTable, read_options: ReadOptions) -> None:
    used_indices = find_column_indices(
        table.names, [*read_options.required_columns, *read_options.optional_columns], table.columns
    ).values()
    if any(None in table.columns[index] for index in used_indices):
        with zipfile.ZipFile(path) as archive:
            if re.search(rb'number-rows-spanned="(?!1")', archive.read("content.xml")):
                raise ValueError("merged cells cannot be read from .ods; save the file as .xlsx")


def _get_sheet_names(book: Any, calamine: Any, requested_name: str | None) -> list[str]:
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    if requested_name is None:
        return [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets]
    if requested_name not in names:
        raise ValueError(
            f"there is no sheet {requested_name!r}.{suggest_closest_name(requested_name, names)}"
        )
    return [requested_name]


def _format_names(row: list[Any]) -> list[str]:
    return ["" if c is None else f"{c:.15g}" if isinstance(c, float) else str(c) for c in row]
