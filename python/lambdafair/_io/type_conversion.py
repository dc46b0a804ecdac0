"""Lossless conversion of a file's columns between types."""

import datetime
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

# A spreadsheet's column is a list, because each of its cells has a type of its own.
type Cells = "pa.ChunkedArray | list[Any]"

# Spreadsheets keep 15 digits of a number.
MAX_EXACT_INTEGER = 10**15 - 1
_INTEGER_PATTERN = r"0|-?[1-9]\d{0,14}"


def to_arrow(cells: Cells) -> pa.ChunkedArray:
    """A column of one type: text, if its cells are of several."""
    if not isinstance(cells, list):
        is_text = pa.types.is_large_string(cells.type) or pa.types.is_string_view(cells.type)
        return cells.cast(pa.string()) if is_text else cells
    types = set(map(type, cells)) - {type(None)}
    if types == {datetime.date, datetime.datetime}:
        # A spreadsheet cannot tell midnight from a date.
        midnight = datetime.time()
        cells = [
            datetime.datetime.combine(cell, midnight) if type(cell) is datetime.date else cell
            for cell in cells
        ]
    elif len(types) != 1 and types != {int, float}:
        return pa.chunked_array(
            [[None if c is None else _format_cell(c) for c in cells]], pa.string()
        )
    column = pa.chunked_array([pa.array(cells)])
    if float in types and _is_all_true(pc.and_(_is_integer(column), _is_in_exact_range(column))):
        return column.cast(pa.int64())
    return column


def to_text(cells: Cells) -> pa.ChunkedArray:
    """Each cell as text, losslessly. Bytes that are not UTF-8 become hexadecimal."""
    column = to_arrow(cells)
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    # Arrow would write a duration without its unit, and a UUID as raw bytes.
    if not (pa.types.is_duration(column.type) or isinstance(column.type, pa.BaseExtensionType)):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return column.cast(pa.string())
    values = [None if value is None else _format_cell(value) for value in column.to_pylist()]
    return pa.chunked_array([values], pa.string())


def convert_numeric_text(
    text: pa.ChunkedArray, decimal_mark: str, is_quantity: bool
) -> pa.ChunkedArray:
    """Text as numbers, if each can be written back as it was: "007" and "250.10" cannot.

    Where the column `is_quantity`, zeros at the end of a fraction need not be preserved.
    """
    if _all_match(text, _INTEGER_PATTERN):
        return text.cast(pa.int64())
    if not _all_match(
        text, rf"{_INTEGER_PATTERN}|-?(0|[1-9]\d{{0,14}})([{decimal_mark}]\d+(e-\d+)?|e-\d+)"
    ):
        return text
    normalized = pc.replace_substring(text, ",", ".") if decimal_mark == "," else text
    numbers = normalized.cast(pa.float64())
    if is_quantity:
        normalized = pc.replace_substring_regex(normalized, r"(\.\d*[1-9])0+$|\.0+$", r"\1")
    shortest = numbers.cast(pa.string())
    # Python, and so pandas, writes 5.0 and 1e-05 where Arrow writes 5 and 0.00001.
    differs = pc.not_equal(shortest, normalized)
    cells = normalized.filter(
        pc.and_not(differs, pc.match_substring_regex(normalized, r"^-?\d+\.0$"))
    )
    has_both_forms = pc.any(pc.is_in(shortest.filter(differs), normalized.combine_chunks())).as_py()
    is_exact = all(repr(float(cell)) == cell for cell in cells.to_pylist())
    return numbers if is_exact and (is_quantity or not has_both_forms) else text


def may_contain(text: pa.ChunkedArray, characters: str) -> bool:
    """A search of the column's bytes, which is much faster than a search per cell."""
    contents = (bytes(chunk.buffers()[2] or b"") for chunk in text.chunks)
    return any(byte in content for content in contents for byte in characters.encode())


def _all_match(text: pa.ChunkedArray, pattern: str) -> bool:
    parts = (text.drop_null()[:100], text)
    return all(_is_all_true(pc.match_substring_regex(part, f"^({pattern})$")) for part in parts)


def _format_cell(cell: Any) -> str:
    if isinstance(cell, bytes):
        return f"0x{cell.hex()}"
    is_integer = isinstance(cell, float) and cell.is_integer() and abs(cell) <= MAX_EXACT_INTEGER
    return str(int(cell) if is_integer else cell)


def _is_integer(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.equal(pc.floor(numbers), numbers)


def _is_in_exact_range(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.less_equal(pc.abs(numbers), float(MAX_EXACT_INTEGER))


def _is_all_true(mask: pa.ChunkedArray) -> bool:
    return bool(pc.all(mask).as_py())
