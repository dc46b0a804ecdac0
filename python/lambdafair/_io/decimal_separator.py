"""Detects a file's decimal separator: "0,5" determines it, but "1,200" is ambiguous."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lambdafair._io.number_parsing import (
    SAMPLE_ROWS,
    DecimalSeparator,
    is_number,
    is_numeric_column,
)
from lambdafair._io.type_conversion import may_contain
from lambdafair.exceptions import ColumnIssue

_GROUPED = r"^\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*$"


class SeparatorEvidence(NamedTuple):
    column: str
    cell: str

    def __str__(self) -> str:
        return f"{self.cell!r} in column {self.column!r}"


def find_separator_evidence(
    columns: Mapping[str, pa.ChunkedArray],
) -> dict[DecimalSeparator, SeparatorEvidence]:
    """For each decimal separator, a cell that is a number only with that separator."""
    is_numeric = cache(lambda name: is_numeric_column(columns[name], ".", ","))
    evidence: dict[DecimalSeparator, SeparatorEvidence] = {}
    for start in range(0, max(map(len, columns.values()), default=0), SAMPLE_ROWS):
        for name, column in columns.items():
            cells = column[start : start + SAMPLE_ROWS]
            # Only a comma can contradict a proven point.
            if not may_contain(cells, "," if "." in evidence else ".,") or not is_numeric(name):
                continue
            cells = pc.utf8_trim_whitespace(cells)
            point, comma = is_number(cells, "."), is_number(cells, ",")
            if example := _find_example(name, cells, pc.and_not(point, comma)):
                evidence.setdefault(".", example)
            if example := _find_example(name, cells, pc.and_not(comma, point)):
                evidence.setdefault(",", example)
        if evidence:
            break
    return evidence


def describe_conflict(evidence: Mapping[DecimalSeparator, SeparatorEvidence]) -> ColumnIssue:
    message = (
        f"{evidence['.']} has a decimal point, but {evidence[',']} has a decimal comma. Use one "
        "separator or, if one is a category, name its column in --categorical"
    )
    return ColumnIssue(evidence[","].column, "mixed_decimal_marks", message)


def find_ambiguity(
    name: str, text: pa.ChunkedArray, original: pa.ChunkedArray, separators: str
) -> ColumnIssue | None:
    """An issue if one of `separators` occurs, and could separate thousands wherever it does.

    `text` is `original` without its unit.
    """
    for separator in separators:
        # Nearly every column of decimals is shown to be unambiguous by its first cells.
        if not may_contain(text, separator) or not _is_always_grouped(text[:100], separator):
            continue
        example = _find_example(name, original, pc.match_substring(text, separator))
        if example and _is_always_grouped(text, separator) and is_numeric_column(text, ".", ","):
            message = f"{example} can be read in two ways; pass --decimal . or --decimal ,"
            return ColumnIssue(name, "ambiguous_number", message)
    return None


def has_leading_currency(original: pa.ChunkedArray) -> bool:
    """Whether amounts are like "$79,965" or "£1,200", in which a comma separates thousands."""
    pattern = r"^[\s(+-]*((US|CA?|AU?|NZ|HK|S)?[$]|£)"
    return bool(pc.any(pc.match_substring_regex(original, pattern)).as_py())


def mixes_padded_and_integer(text: pa.ChunkedArray) -> bool:
    """Whether there are cells like "950" and "1.200", which no decimal format mixes."""
    sample = text[:SAMPLE_ROWS]
    patterns = r"^[1-9]\d{0,2}\.\d\d0$", r"^[1-9]\d\d$"
    return all(pc.any(pc.match_substring_regex(sample, pattern)).as_py() for pattern in patterns)


def _is_always_grouped(text: pa.ChunkedArray, separator: str) -> bool:
    cells = text.filter(pc.match_substring_regex(text, rf"[{separator}]\d"))
    return pc.all(pc.match_substring_regex(cells, _GROUPED), min_count=0).as_py()


def _find_example(
    name: str, text: pa.ChunkedArray, mask: pa.ChunkedArray
) -> SeparatorEvidence | None:
    matches = text.filter(mask)
    return SeparatorEvidence(name, matches[0].as_py()) if len(matches) else None
