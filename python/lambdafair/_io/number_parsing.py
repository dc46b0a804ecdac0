"""Numbers written with a decimal comma, thousands separators, a percent sign or a currency.

Table validation parses any remaining text, or raises an error that names the column and value.
"""

import math
import re
from functools import lru_cache
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from lambdafair import _core

type DecimalSeparator = Literal[".", ","]

DECIMAL_SEPARATORS: tuple[DecimalSeparator, ...] = (".", ",")
SAMPLE_ROWS = 10_000
# Ignored by type inference. Table validation decides whether they are missing values.
PLACEHOLDERS = frozenset({"-", "--", "–", "—", "?", *map(str.lower, _core.Labels.MISSING_WORDS)})
_SPACES = " \xa0\u202f"
_GROUPING: dict[DecimalSeparator, str] = {".": f"[,'’{_SPACES}]", ",": f"[.'’{_SPACES}]"}
_CURRENCY = (
    "[A-Z]{0,2}[$]|[€£¥₹₩₽₺₪₫₱₦฿]|kr[.]?|zł|Kč"
    "|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|ZAR|SGD|HKD"
)
_UNIT = re.compile(f"%|{_CURRENCY}")


def remove_unit(text: pa.ChunkedArray) -> tuple[pa.ChunkedArray, str]:
    """The cells without the percent sign or currency that every number has, and that unit."""
    first = next((c for c in _take_sample(text)[:100].to_pylist() if re.search(r"\d", c)), "")
    if not (match := _UNIT.search(first)):
        return text, ""
    unit, space = re.escape(match[0]), f"[{_SPACES}]*"
    amount = rf"[\d.,][\d.,'’{_SPACES}]*?"
    # Accountants write a negative amount in parentheses.
    cells = pc.replace_substring_regex(pc.utf8_trim_whitespace(text), r"^\((.*)\)$", r"-\1")
    pattern = f"^([+-]?)(?:{unit}{space}([+-]?{amount})|({amount}){space}{unit})$"
    has_unit = pc.match_substring_regex(cells, pattern)
    if pc.any(pc.and_not(pc.match_substring_regex(cells, r"\d"), has_unit)).as_py():
        return text, ""
    amounts = pc.if_else(has_unit, pc.replace_substring_regex(cells, pattern, r"\1\2\3"), text)
    is_missing = pc.is_in(pc.utf8_lower(cells), pa.array(sorted(PLACEHOLDERS)))
    # A few amounts among categories are categories too.
    if not is_numeric_column(amounts.filter(pc.invert(is_missing)), *DECIMAL_SEPARATORS):
        return text, ""
    return amounts, match[0]


def read_numbers(
    text: pa.ChunkedArray, decimal_mark: DecimalSeparator, unit: str = ""
) -> pa.ChunkedArray:
    """The column as numbers if all of it is; else as text, with its numbers normalized."""
    if decimal_mark == "." and unit != "%" and (numbers := _cast_numbers(text)) is not None:
        return numbers
    if not unit and not is_numeric_column(text, decimal_mark):
        return text
    text = pc.utf8_trim_whitespace(text)
    normalized = _remove_grouping(text, decimal_mark)
    if unit == "%":
        # Dividing by 100 would round twice.
        normalized = pc.binary_join_element_wise(normalized, "e-2", "")
    # Any other cell keeps its unit, so that no later step reads "1.5%" as 1.5.
    others = pc.replace_substring_regex(text, r"^(.*\d.*)$", rf"\1{unit}") if unit else text
    text = pc.if_else(is_number(text, decimal_mark), normalized, others)
    numbers = _cast_numbers(text)
    return text if numbers is None else numbers


def parse_cells(text: pa.ChunkedArray, decimal_mark: DecimalSeparator) -> pa.ChunkedArray:
    """Each cell's number, whatever its unit, or null."""
    text = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, _UNIT.pattern, ""))
    return pc.if_else(
        is_number(text, decimal_mark), _remove_grouping(text, decimal_mark), None
    ).cast(pa.float64())


@lru_cache(maxsize=4096)
def parse_cell(cell: str, decimal_mark: DecimalSeparator) -> float:
    """`parse_cells` for one cell, with NaN for null."""
    cell = _UNIT.sub("", cell).strip()
    if not re.match(_get_pattern(decimal_mark), cell):
        return math.nan
    return float(re.sub(_GROUPING[decimal_mark], "", cell).replace(",", "."))


def is_number(text: pa.ChunkedArray, decimal_mark: DecimalSeparator) -> pa.ChunkedArray:
    return pc.match_substring_regex(text, _get_pattern(decimal_mark))


def is_numeric_column(text: pa.ChunkedArray, *decimal_marks: DecimalSeparator) -> bool:
    """Whether most of the first cells that are not empty are numbers."""
    sample = pc.utf8_trim_whitespace(_take_sample(text))
    return any(
        2 * (pc.sum(is_number(sample, decimal_mark)).as_py() or 0) > len(sample)
        for decimal_mark in decimal_marks
    )


def starts_with_plain_numbers(text: pa.ChunkedArray) -> bool:
    return _cast_numbers(_take_sample(text)[:100]) is not None


def _get_pattern(decimal_mark: DecimalSeparator) -> str:
    grouped = rf"[1-9]\d{{0,2}}({_GROUPING[decimal_mark]}\d{{3}})+"
    digits = rf"(\d+|{grouped})([{decimal_mark}]\d+)?|[{decimal_mark}]\d+"
    return rf"^[+-]?({digits})([eE][+-]?\d+)?$"


def _remove_grouping(text: pa.ChunkedArray, decimal_mark: DecimalSeparator) -> pa.ChunkedArray:
    return pc.replace_substring(
        pc.replace_substring_regex(text, _GROUPING[decimal_mark], ""), ",", "."
    )


def _take_sample(text: pa.ChunkedArray) -> pa.ChunkedArray:
    leading_cells = text[:SAMPLE_ROWS].drop_null()
    return leading_cells if len(leading_cells) else text.drop_null()[:SAMPLE_ROWS]


def _cast_numbers(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    try:
        # A failing cast still visits every cell, so test a short prefix first.
        text[:100].cast(pa.float64())
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
