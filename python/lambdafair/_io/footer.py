"""Finds the notes and totals below a table, by comparing the last rows with those above them."""

import math
import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lambdafair._io.number_parsing import (
    DECIMAL_SEPARATORS,
    DecimalSeparator,
    parse_cell,
    parse_cells,
)
from lambdafair._io.type_conversion import Cells, to_text

MAX_FOOTER_ROWS = 50
_SAMPLE_ROWS = 200
# With fewer rows, one of them can equal the sum of the others.
_MIN_ROWS_FOR_SUM = 5
_MIN_DIGITS = 3
# Totals are often computed from values with more digits than the file shows.
_TOLERANCE = 1e-3
_TOTAL = r"(grand |sub-? ?)?(totals?|totale|totaal|totaux|sum|summe|gesamt(summe)?)"
# The statistics that `_Column.is_statistic` can verify.
_AGGREGATE = rf"({_TOTAL}|average|avg|mean|median|count|mittelwert|std|(std?|standard)\W*dev\w*)"
_STATISTIC = rf"({_AGGREGATE}|min(imum)?|max(imum)?)"
_NOTE_PUNCTUATION = re.compile(r":(\s|$)|^[*#©†]|^\(.*\)$")


class RowKind(Enum):
    RECORD = auto()
    FOOTER = auto()
    # A footer row that ends the table, whatever follows it.
    SUMMARY = auto()
    AMBIGUOUS = auto()


@dataclass(frozen=True)
class _Column:
    """One column, with its last cells as stripped text. `end` counts the rows above a footer."""

    cells: Cells
    missing_tokens: frozenset[str]

    @cached_property
    def _offset(self) -> int:
        return max(0, len(self.cells) - _SAMPLE_ROWS - MAX_FOOTER_ROWS)

    @cached_property
    def _tail(self) -> list[str]:
        cells = ((cell or "").strip() for cell in to_text(self.cells[self._offset :]).to_pylist())
        return ["" if cell.lower() in self.missing_tokens else cell for cell in cells]

    def get_cell(self, row: int) -> str:
        return self._tail[row - self._offset]

    def get_sample(self, end: int) -> list[str]:
        return self._tail[: end - self._offset]

    def is_number(self, row: int) -> bool:
        return any(
            not math.isnan(parse_cell(self.get_cell(row), decimal_mark))
            for decimal_mark in DECIMAL_SEPARATORS
        )

    def is_atypical(self, text: str, end: int) -> bool:
        """Whether `text` is free text among numbers, dates or codes, or is punctuated as a note."""
        sample = list(filter(None, self.get_sample(end)))
        if _NOTE_PUNCTUATION.search(text) and not any(map(_NOTE_PUNCTUATION.search, sample)):
            return True
        is_free_text = not has_digit(text) or self.has_more_words(text, end)
        return is_free_text and bool(sample) and all(map(has_digit, sample))

    def has_more_words(self, text: str, end: int) -> bool:
        return len(text.split()) > max(len(cell.split()) for cell in self.get_sample(end))

    def is_outlying_sum(self, row: int, end: int) -> bool:
        """Whether the cell is the column's sum, and too large to be one record's value."""
        for decimal_mark in DECIMAL_SEPARATORS:
            value = abs(parse_cell(self.get_cell(row), decimal_mark))
            # The sample rejects nearly every record, so that the whole column is seldom parsed.
            if value > 0 and not any(
                2 * abs(parse_cell(cell, decimal_mark)) >= value for cell in self.get_sample(end)
            ):
                numbers = self._parse_numbers(decimal_mark, end)
                is_outlying = len(numbers) > 0 and value > 2 * np.abs(numbers).max()
                if is_outlying and abs(value - abs(numbers.sum())) <= _TOLERANCE * value:
                    return True
        return False

    def is_statistic(self, row: int, end: int) -> bool:
        """Whether the cell is the sum, count, mean, median or standard deviation of the column."""
        for decimal_mark in DECIMAL_SEPARATORS:
            value, numbers = (
                parse_cell(self.get_cell(row), decimal_mark),
                self._parse_numbers(decimal_mark, end),
            )
            # A record may repeat a value above it, or continue a sequence.
            if (
                len(numbers) > 1
                and value not in numbers
                and not _continues_sequence(numbers, value)
            ):
                statistics = [numbers.sum(), len(numbers), numbers.mean(), np.median(numbers)]
                statistics += [numbers.std(), numbers.std(ddof=1)]
                decimals = len(re.sub(r"\D", "", self.get_cell(row).partition(decimal_mark)[2]))
                rounding = 0.5 * 10.0**-decimals
                if np.isclose(value, statistics, rtol=0, atol=rounding).any():
                    return True
        return False

    @cached_property
    def _numbers(self) -> dict[DecimalSeparator, pa.ChunkedArray]:
        return {
            decimal_mark: parse_cells(to_text(self.cells), decimal_mark)
            for decimal_mark in DECIMAL_SEPARATORS
        }

    def _parse_numbers(self, decimal_mark: DecimalSeparator, end: int) -> NDArray[np.float64]:
        return self._numbers[decimal_mark][:end].drop_null().to_numpy()


def find_footer(
    columns: list[Cells], detached_rows: set[int], missing_tokens: frozenset[str]
) -> list[RowKind]:
    """The kind of each row in the longest suffix that starts with a summary or has no record.

    `detached_rows` follow an empty row or have the wrong number of cells.
    """
    row_count = len(columns[0])
    profiles = [_Column(cells, missing_tokens) for cells in columns]
    for end in range(max(1, row_count - MAX_FOOTER_ROWS), row_count):
        kinds: list[RowKind] = []
        for row in range(end, row_count):
            is_detached = not detached_rows.isdisjoint(range(end, row + 1))
            follows_summary = RowKind.SUMMARY in kinds
            kind = _classify_row(profiles, row, end, is_detached, follows_summary)
            if kind is RowKind.RECORD and not follows_summary:
                break
            kinds.append(RowKind.AMBIGUOUS if kind is RowKind.RECORD else kind)
        else:
            return kinds
    return []


def has_digit(text: str) -> bool:
    return any(map(str.isdecimal, text))


def _continues_sequence(numbers: NDArray[np.float64], value: float) -> bool:
    return bool(value - numbers[-1] == numbers[-1] - numbers[-2] == 1)


def _is_precise(cell: str) -> bool:
    """A number with few digits often equals a statistic by chance."""
    return len(re.sub(r"\D", "", cell).lstrip("0")) >= _MIN_DIGITS


def _classify_row(
    columns: list[_Column], row: int, end: int, is_detached: bool, follows_summary: bool
) -> RowKind:
    non_empty = [column for column in columns if column.get_cell(row)]
    numeric = [column for column in non_empty if column.is_number(row)]
    texts = [(column, column.get_cell(row)) for column in non_empty if not column.is_number(row)]
    labels = [(column, text) for column, text in texts if text not in column.get_sample(end)]
    has_category = len(labels) < len(texts)
    column, label = labels[0] if labels else (columns[0], "")
    is_total = bool(re.fullmatch(rf"\W*{_TOTAL}\W*", label, re.I))
    names_aggregate = bool(re.search(rf"\b{_AGGREGATE}\b", label, re.I))
    has_missing_cell = any(not c.get_cell(row) and all(c.get_sample(end)) for c in columns)
    if end >= _MIN_ROWS_FOR_SUM:
        sums = [c.get_cell(row) for c in numeric if c.is_outlying_sum(row, end)]
        if sums and len(sums) + bool(label) + has_missing_cell + is_detached >= 2:
            is_precise = any(map(_is_precise, sums))
            if is_total or (
                is_precise and (names_aggregate or (has_missing_cell and not has_category))
            ):
                return RowKind.SUMMARY
            if not has_category:
                return RowKind.FOOTER
            if is_precise:
                return RowKind.AMBIGUOUS
    # Any other footer begins with its label.
    if not label or has_category or not (column is non_empty[0] or is_total):
        return RowKind.RECORD

    is_atypical = column.is_atypical(label, end)
    is_statistic = bool(re.fullmatch(rf"\W*{_STATISTIC}\W*", label, re.I))
    is_marked = has_missing_cell and (is_detached or bool(_NOTE_PUNCTUATION.search(label)))
    is_sparse = has_missing_cell and len(non_empty) <= max(2, len(columns) // 2)
    if is_statistic and (is_atypical or follows_summary):
        return RowKind.SUMMARY if has_missing_cell else RowKind.FOOTER
    if is_marked and (is_statistic or (is_atypical and is_sparse)):
        return RowKind.FOOTER
    if follows_summary and is_atypical and has_missing_cell:
        return RowKind.FOOTER
    matches = [c.get_cell(row) for c in numeric if names_aggregate and c.is_statistic(row, end)]
    is_precise = any(map(_is_precise, matches))
    if matches and (is_atypical or is_total or (is_statistic and is_precise)):
        return RowKind.SUMMARY if is_precise else RowKind.FOOTER
    if is_precise or (matches and is_statistic):
        return RowKind.AMBIGUOUS
    if is_total:
        return RowKind.AMBIGUOUS if column is non_empty[0] else RowKind.RECORD
    if len(non_empty) > 1:
        is_free_text = not numeric and is_sparse and column.has_more_words(label, end)
        if is_free_text and is_detached:
            return RowKind.FOOTER
        is_ambiguous = is_atypical and has_missing_cell and not has_digit(label)
        return RowKind.AMBIGUOUS if is_ambiguous else RowKind.RECORD
    if not (is_atypical or is_detached or column is columns[0]):
        return RowKind.RECORD
    return _classify_lone_cell(column, label, end, is_detached, has_missing_cell)


def _classify_lone_cell(
    column: _Column, text: str, end: int, is_detached: bool, has_missing_cell: bool
) -> RowKind:
    """A row with one new text is a note, or a record of which only a name or code is known."""
    is_atypical, has_more_words = column.is_atypical(text, end), column.has_more_words(text, end)
    if not has_missing_cell:
        is_note = is_atypical and has_more_words and (is_detached or _NOTE_PUNCTUATION.search(text))
        return RowKind.FOOTER if is_note else RowKind.RECORD
    if is_atypical or (is_detached and has_more_words):
        return RowKind.FOOTER
    if has_more_words or (is_detached and not has_digit(text)):
        return RowKind.AMBIGUOUS
    return RowKind.RECORD
