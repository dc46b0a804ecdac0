"""Converts the requested columns of a file from cells to data."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lambdafair._data.columns import mask_missing_values, read_column
from lambdafair._io import decimal_separator
from lambdafair._io.header import find_column_indices
from lambdafair._io.near_duplicates import find_near_duplicates
from lambdafair._io.number_parsing import (
    DecimalSeparator,
    parse_cells,
    read_numbers,
    remove_unit,
    starts_with_plain_numbers,
)
from lambdafair._io.table import FileTable, ReadOptions
from lambdafair._io.type_conversion import Cells, to_arrow, to_text
from lambdafair._utils.formatting import format_number
from lambdafair._utils.messages import get_command_wording
from lambdafair.exceptions import ColumnError, ColumnIssue

_OTHER_SAMPLE_ROWS = 1000
# No number with one thousands point, read as a decimal, reaches this.
_MIN_GROUPED_SCALE = 1000
# A scale this many times 100%, and the largest percentage, is in another unit.
_MAX_PERCENT_SCALE_RATIO = 10


class Selection(NamedTuple):
    data: pa.Table
    # The detected or specified decimal separator, if any.
    decimal_separator: DecimalSeparator | None
    # The file's indices of the columns that were read as numbers.
    numeric_indices: frozenset[int]


class _TextColumn(NamedTuple):
    """A column's text without its unit, and any cells that a workbook stores as numbers."""

    text: pa.ChunkedArray
    unit: str
    typed: pa.ChunkedArray | None
    original: pa.ChunkedArray

    def convert(self, decimal_mark: DecimalSeparator) -> pa.ChunkedArray:
        column = read_numbers(self.text, decimal_mark, self.unit)
        if self.typed is None:
            return column
        return pc.coalesce(self.typed.cast(column.type), column)


def select_columns(table: FileTable, read_options: ReadOptions) -> Selection:
    """The requested columns, under the requested names. One error names all that are invalid."""
    indices = find_column_indices(
        table.names, [*read_options.required_columns, *read_options.optional_columns], table.columns
    )
    columns = {name: to_arrow(table.columns[index]) for name, index in indices.items()}
    texts = {
        name: _split_column(table.columns[indices[name]], read_options.missing_values.get(name, ()))
        for name, column in columns.items()
        if pa.types.is_string(column.type) and name not in read_options.categorical_columns
    }
    decimal_mark, issues = read_options.decimal, list[ColumnIssue]()
    if decimal_mark is None:
        decimal_mark, issues = _detect_decimal_separator(
            table, texts, set(indices.values()), read_options.scales
        )
    with ThreadPoolExecutor(pa.cpu_count()) as executor:
        converted = executor.map(lambda column: column.convert(decimal_mark or "."), texts.values())
        columns |= dict(zip(texts, converted, strict=True))
    for name, column in texts.items():
        # Text that was not converted is categorical.
        if columns[name] is column.text and (issue := find_near_duplicates(name, column.text)):
            issues.append(issue)
        if column.unit == "%" and name in read_options.scales:
            issues += _find_percent_issues(
                name, column.text, decimal_mark or ".", read_options.scales[name]
            )
    if issues:
        reported = {issue.column for issue in issues}.union(read_options.categorical_columns)
        for name in columns.keys() - reported:
            issues += _find_validation_issues(
                name, columns[name], read_options.missing_values.get(name, ())
            )
        raise ColumnError(sorted(issues, key=lambda issue: indices[issue.column]))
    numeric = (indices[name] for name in texts if pa.types.is_floating(columns[name].type))
    return Selection(pa.table(columns), decimal_mark, frozenset(numeric))


def _split_column(cells: Cells, missing_values: Collection[str]) -> _TextColumn:
    typed = None
    if isinstance(cells, list) and any(type(cell) in (int, float) for cell in cells):
        typed = to_text([cell if type(cell) in (int, float) else None for cell in cells])
        cells = [None if type(cell) in (int, float) else cell for cell in cells]
    text = to_text(cells)
    # Table validation masks codes among plain numbers. Elsewhere they prevent format detection.
    if missing_values and not starts_with_plain_numbers(text):
        codes = [code.strip() for code in missing_values]
        keys = pc.utf8_lower(pc.utf8_trim_whitespace(text))
        text = pc.if_else(pc.is_in(keys, pc.utf8_lower(pa.array(codes))), None, text)
    amounts, unit = remove_unit(text) if typed is None else (text, "")
    return _TextColumn(amounts, unit, typed, text)


def _detect_decimal_separator(
    table: FileTable,
    columns: Mapping[str, _TextColumn],
    used_indices: set[int],
    scales: Mapping[str, float],
) -> tuple[DecimalSeparator | None, list[ColumnIssue]]:
    evidence = decimal_separator.find_separator_evidence({n: c.text for n, c in columns.items()})
    if len(evidence) == 2:
        return None, [decimal_separator.describe_conflict(evidence)]
    if "," in evidence:
        return ",", []
    # Programs and locales that separate cells by commas write decimal points.
    expects_points = table.kind == "parquet" or (table.kind == "csv" and table.separator == ",")
    other_marks = (
        set()
        if evidence or expects_points
        else _detect_unused_column_separators(table, used_indices)
    )
    expects_points |= other_marks == {"."} and table.separator != ";"
    issues = []
    for name, (text, unit, _, original) in columns.items():
        is_point_ambiguous = scales.get(name, 0) >= _MIN_GROUPED_SCALE or not (
            evidence or (expects_points and not decimal_separator.mixes_padded_and_integer(text))
        )
        is_comma_ambiguous = not evidence and not (
            unit and "," not in other_marks and decimal_separator.has_leading_currency(original)
        )
        separators = "." * is_point_ambiguous + "," * is_comma_ambiguous
        if issue := decimal_separator.find_ambiguity(name, text, original, separators):
            issues.append(issue)
    return "." if evidence else "," if other_marks == {","} else None, issues


def _detect_unused_column_separators(
    table: FileTable, used_indices: set[int]
) -> set[DecimalSeparator]:
    """The decimal separators detected in the unused columns of a CSV file."""
    samples = {
        str(index): cells[:_OTHER_SAMPLE_ROWS]
        for index, cells in enumerate(table.columns)
        if index not in used_indices and not isinstance(cells, list)
    }
    return set(decimal_separator.find_separator_evidence(samples))


def _find_percent_issues(
    name: str, text: pa.ChunkedArray, decimal_mark: DecimalSeparator, scale: float
) -> list[ColumnIssue]:
    max_percentage = pc.max(pc.abs(parse_cells(text, decimal_mark))).as_py() or 0
    if scale <= _MAX_PERCENT_SCALE_RATIO * max(1, max_percentage / 100):
        return []
    message = (
        f"column {name!r} holds percentages, which are read as fractions, but its scale in the "
        f"model is {format_number(scale)}. Write plain numbers in the unit of the training data"
    )
    return [ColumnIssue(name, "unit_mismatch", message)]


def _find_validation_issues(name: str, column: Any, codes: Collection[str]) -> list[ColumnIssue]:
    try:
        read_column(name, mask_missing_values(name, column, list(codes)))
    except ColumnError as error:
        return list(error.issues)
    except ValueError as error:
        return [ColumnIssue(name, "invalid_value", get_command_wording(error))]
    return []
