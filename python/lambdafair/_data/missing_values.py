"""The codes that stand for a missing value, such as -9 or "Exempt"."""

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._utils.messages import Term

MISSING_VALUES = Term("`missing_values`", "--missing-values")

type Code = str | int | float
type MissingValues = Mapping[Any, Sequence[Code]] | Sequence[Code] | None


def check_missing_values(missing_values: Any) -> MissingValues:
    """A copy of the `missing_values` parameter that holds only JSON values."""
    if missing_values is None:
        return None
    if not isinstance(missing_values, Mapping):
        return _check_codes("missing_values", missing_values)
    return {
        column: _check_codes(f"missing_values[{column!r}]", codes)
        for column, codes in missing_values.items()
    }


def select_codes(missing_values: MissingValues, name: str) -> Sequence[Code]:
    """The codes of one column. The keys of a mapping must be names, not positions."""
    if isinstance(missing_values, Mapping):
        return missing_values.get(name, ())
    return missing_values or ()


def format_code(code: Code) -> str:
    """A code as text. A number is written as the Rust core writes a numeric category."""
    return np.format_float_positional(code + 0.0, trim="-") if type(code) is float else str(code)


def parse_codes(codes: Sequence[Code]) -> list[float]:
    """Those of `codes` that the Rust core reads as numbers."""
    indices = np.arange(len(codes), dtype=np.int32)
    parsed = _core.Labels("missing_values", indices, list(map(format_code, codes))).parse_names()
    return [number for number in parsed if number is not None and not math.isnan(number)]


def find_numeric_codes(
    numbers: NDArray[np.floating[Any]], codes: Sequence[Code]
) -> NDArray[np.bool_]:
    """Which of `numbers` are among `codes`, compared at the precision of `numbers`."""
    with np.errstate(over="ignore"):
        return np.isin(numbers, np.array(parse_codes(codes), dtype=numbers.dtype))


def _check_codes(parameter: str, codes: Any) -> list[Code]:
    if isinstance(codes, str | bytes) or not isinstance(codes, Iterable):
        codes = [codes]
    checked: list[Code] = []
    for code in sorted(codes, key=str) if isinstance(codes, set | frozenset) else codes:
        if isinstance(code, bool) or not isinstance(code, str | Real | Decimal | None):
            raise TypeError(f"{parameter} must hold numbers or strings, not {code!r}")
        if isinstance(code, str):
            checked.append(str(code))
        elif isinstance(code, Integral):
            checked.append(int(code))
        elif code is not None and not math.isnan(code):
            if math.isinf(code):
                raise ValueError(f"{parameter} must hold finite numbers; replace {code} with NaN")
            checked.append(float(code))
    return checked
