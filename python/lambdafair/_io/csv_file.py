"""Delimited text files. Every cell is read as text, so that it is written back unchanged."""

import codecs
import csv
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lambdafair._io.footer import MAX_FOOTER_ROWS
from lambdafair._io.header import MAX_HEADER_SEARCH_ROWS, find_best_header
from lambdafair._io.table import FileTable, ReadOptions
from lambdafair._io.type_conversion import may_contain, to_arrow, to_text

_SEPARATORS = ",;\t|"
_BLOCK_BYTES = 4 << 20
_BATCH_ROWS = 16_384
_FORMULA = r"^\s*[=+@-]"
# A signed number, a lone dash or a phone number such as "+44 20 7946" is not a formula.
_NON_FORMULA = r"^\s*[+-][\d\s.,]*([eE][+-]?\d+)?%?$"


def read_csv(path: Path, read_options: ReadOptions) -> FileTable:
    content = path.read_bytes()
    if path.suffix.lower() == ".gz":
        content = pa.input_stream(pa.py_buffer(content), compression="gzip").read()
    has_byte_order_mark = content.startswith(codecs.BOM_UTF8)
    try:
        is_utf8 = codecs.lookup(read_options.encoding).name == "utf-8"
        if not (is_utf8 and content.isascii()):
            content = content.decode("utf-8-sig" if is_utf8 else read_options.encoding).encode()
    except LookupError:
        raise ValueError(f"--encoding {read_options.encoding} is not an encoding") from None
    except UnicodeError:
        raise ValueError(
            f"it is not {read_options.encoding} text. Save it as CSV UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None

    leading_lines = [
        line.decode() for line in content[:_BLOCK_BYTES].splitlines(True)[:MAX_HEADER_SEARCH_ROWS]
    ]
    separator, n_lines, names = find_best_header(
        _iterate_header_candidates(leading_lines), read_options.required_columns
    )
    start = len("".join(leading_lines[:n_lines]).encode())
    rows, ragged_rows = _parse_rows(
        pa.py_buffer(content).slice(start), separator, len(names), n_lines
    )
    # Arrow lets the end of the file close a quote, which would merge all later rows into one cell.
    last_cell = rows.columns[-1][-1].as_py() if rows.num_rows else None
    if (
        last_cell
        and len(last_cell.splitlines()) > 1
        and not content[-1000:].rstrip(b" \t\r\n`,;|").endswith(b'"')
    ):
        raise ValueError(f"a quote is never closed in row {n_lines + rows.num_rows:,}")
    has_byte_order_mark |= not is_utf8
    return FileTable(
        names, rows.columns, "csv", separator, has_byte_order_mark, ragged_rows=ragged_rows
    )


def _iterate_header_candidates(
    leading_lines: list[str],
) -> Iterator[tuple[tuple[str, int, list[str]], list[str]]]:
    for separator in _SEPARATORS:
        rows = csv.reader(leading_lines, delimiter=separator, skipinitialspace=True)
        try:
            for row in islice(rows, MAX_HEADER_SEARCH_ROWS):
                yield (separator, rows.line_num, row), row
        except csv.Error:
            # With the wrong separator, a wide row is one field that is too long.
            continue


def _parse_rows(
    body: pa.Buffer, separator: str, width: int, n_lines_above: int
) -> tuple[pa.Table, dict[int, str]]:
    """All rows, padded to `width`, and by index the error for each that had another width."""
    names = [str(index) for index in range(width)]
    schema = pa.schema(dict.fromkeys(names, pa.string()))
    if body.size == 0:
        return schema.empty_table(), {}
    invalid_rows: list[Any] = []
    blank_rows: list[Any] = []

    def handle_invalid_row(row: Any) -> str:
        (invalid_rows if row.text.strip(f" \t`{separator}") else blank_rows).append(row)
        return "skip" if len(invalid_rows) <= MAX_FOOTER_ROWS else "error"

    def describe_invalid_row(row: Any) -> str:
        return (
            f"row {n_lines_above + row.number:,} has {row.actual_columns} cells, but the header "
            f"has {width}. Look for a note among the rows, a stray quote or an unquoted "
            f"{separator!r}"
        )

    def parse_body(use_threads: bool) -> pa.Table:
        invalid_rows.clear()
        blank_rows.clear()
        return pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(
                use_threads=use_threads, block_size=_BLOCK_BYTES, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=handle_invalid_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )

    with suppress(pa.ArrowInvalid):
        rows = parse_body(use_threads=True)
        if not (invalid_rows or blank_rows):
            return rows, {}
    try:
        # Arrow reports row numbers only when single-threaded.
        rows = parse_body(use_threads=False)
    except pa.ArrowInvalid:
        cause = "a quote is never closed, or a row is over 4 MB long"
        raise ValueError(describe_invalid_row(invalid_rows[0]) if invalid_rows else cause) from None

    skipped = sorted(invalid_rows + blank_rows, key=lambda row: row.number)
    padded = [
        dict(zip(names, _split_row(row.text, separator, width), strict=False)) for row in skipped
    ]
    positions = [row.number - 1 - index for index, row in enumerate(skipped)]
    order = np.insert(np.arange(len(rows)), positions, len(rows) + np.arange(len(skipped)))
    rows = pa.concat_tables([rows, pa.Table.from_pylist(padded, schema)]).take(order)
    return rows, {row.number - 1: describe_invalid_row(row) for row in invalid_rows}


def _split_row(text: str, separator: str, width: int) -> list[str | None]:
    if not text.strip(f" \t`{separator}"):
        return []
    if "\n" in text.strip() and text.count('"') % 2:
        raise ValueError(f"a quote is never closed in the row that begins with {text[:40]!r}")
    cells = next(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
    if not "".join(cells[:width]).strip():
        # Truncated to `width`, the row would appear empty.
        cells = [cell for cell in cells if cell.strip()]
    return [cell or None for cell in cells]


def write_csv(table: FileTable, file: BinaryIO) -> int:
    """Write the table, and return the number of formula cells that were escaped."""
    escaped_count, columns, needs_quotes = 0, [], False
    for cells in [pa.chunked_array([table.names], pa.string()), *table.columns]:
        column = to_arrow(cells)
        if pa.types.is_floating(column.type) and table.decimal == ",":
            column = pc.replace_substring(to_text(column), ".", ",")
        if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
            column = to_text(column)
            if may_contain(column, "=+@-"):
                column, count = _escape_formulas(column)
                escaped_count += count
            needs_quotes |= may_contain(column, f'"\r\n{table.separator}')
        columns.append(column)

    header = io.StringIO()
    csv.writer(header, delimiter=table.separator).writerow(columns.pop(0).to_pylist())
    line = header.getvalue().removesuffix("\r\n") + "\n"
    file.write(line.encode("utf-8-sig" if table.has_byte_order_mark else "utf-8"))
    # Arrow's "needed" quotes all text, so it is used only if a cell requires quotes.
    options = pyarrow.csv.WriteOptions(
        include_header=False,
        batch_size=_BATCH_ROWS,
        delimiter=table.separator,
        quoting_style="needed" if needs_quotes else "none",
    )
    rows = pa.table(columns, names=table.names)

    def serialize_batch(start: int) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(rows.slice(start, _BATCH_ROWS), sink, options)
        return sink.getvalue()

    # Arrow's writer uses one thread, but releases the GIL.
    with ThreadPoolExecutor(pa.cpu_count()) as executor:
        file.writelines(executor.map(serialize_batch, range(0, len(rows), _BATCH_ROWS)))
    return escaped_count


def _escape_formulas(text: pa.ChunkedArray) -> tuple[pa.ChunkedArray, int]:
    is_formula = pc.match_substring_regex(text, _FORMULA)
    if pc.any(is_formula).as_py():
        is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, _NON_FORMULA))
    count = pc.sum(is_formula).as_py() or 0
    return pc.if_else(
        is_formula, pc.binary_join_element_wise("'", text, ""), text
    ) if count else text, count
