"""One column of any table library, as a numeric or a categorical column."""

import datetime
import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Integral, Real
from string.templatelib import Template
from typing import Any, Literal, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.missing_values import MISSING_VALUES, Code, find_numeric_codes, format_code
from lambdafair._data.text_columns import factorize_text
from lambdafair._utils.messages import CATEGORICAL, compose_message
from lambdafair.exceptions import ColumnError, ColumnIssue

type NumericColumn = NDArray[np.floating[Any]]
type Column = NumericColumn | _core.Labels
# The core scores integers and `(indices, raw categories)` in place.
type ScoredColumn = (
    Column | NDArray[np.int64] | tuple[NDArray[np.integer[Any]], Sequence[str | float]]
)
type ColumnType = Literal["numeric", "categorical"]

_TEMPORAL_TYPES = (
    datetime.date,
    datetime.time,
    datetime.timedelta,
    np.datetime64,
    np.timedelta64,
    pd.Period,
)


class Factorized(NamedTuple):
    """Each row's index in the distinct values, or -1 for a missing one."""

    indices: NDArray[np.integer[Any]]
    distinct: list[Any]


def read_column(
    name: str,
    values: Any,
    kind: ColumnType | None = None,
    rows: NDArray[np.intp] | None = None,
    missing_values: Sequence[Code] = (),
    *,
    has_missing_words: bool = True,
    check_finite: bool = True,
) -> Column:
    """The column, or these rows of it, as `kind`; with None, with the inferred type.

    `missing_values` become missing, as do categories such as "n/a" if `has_missing_words`. A column
    that cannot be read raises `ColumnError`.
    """
    values = as_vector(name, values)
    if kind == "categorical" or (numbers := _to_numeric(values)) is None:
        words = _core.Labels.MISSING_WORDS if has_missing_words else []
        column = _read_values(name, values, kind, rows, [*missing_values, *words])
        if isinstance(column, _core.Labels):
            return column
        numbers = column
    elif rows is not None:
        numbers = numbers[rows]
    if check_finite and np.isinf(numbers).any():
        raise build_column_error(
            name, "infinity", t"holds infinity; replace it with a number, or with a missing value"
        )
    if missing_values:
        return np.where(find_numeric_codes(numbers, missing_values), np.nan, numbers)
    return numbers


def read_scored_column(
    name: str, values: Any, kind: ColumnType, missing_values: Sequence[Code]
) -> ScoredColumn:
    """As `read_column`, but the core checks for infinity and matches categories as it scores."""
    values = as_vector(name, values)
    if kind == "categorical":
        indices, distinct = factorize(name, values)
        dtype = indices.dtype if indices.dtype in (np.int8, np.int16) else np.int32
        return np.ascontiguousarray(indices, dtype), _to_raw_categories(name, distinct, ())
    if isinstance(values, nw.Series):
        if values.dtype == nw.Int64 and not values.null_count():
            values = values.to_numpy()
    elif isinstance(values, pd.Series) and values.dtype in (np.int64, np.float64):
        values = values.values
    is_integer = isinstance(values, np.ndarray) and values.dtype == np.int64
    if is_integer and values.flags.contiguous and values.flags.aligned and not missing_values:
        return values
    return read_column(
        name, values, kind, None, missing_values, has_missing_words=False, check_finite=False
    )


def build_column_error(name: str, code: str, problem: Template) -> ColumnError:
    """The error for one column; `problem` continues the sentence that starts with its name."""
    message = compose_message(t"column {name!r} " + problem)
    return ColumnError([ColumnIssue(name, code, message)])


def _read_values(
    name: str,
    values: Any,
    kind: ColumnType | None,
    rows: NDArray[np.intp] | None,
    codes: Sequence[Code],
) -> Column:
    """A column that is not an array of numbers, or whose numbers are categories."""
    indices, distinct = factorize(name, values)
    if rows is not None:
        indices = indices[rows]
    kind = kind or ("categorical" if _is_category(values) else None)
    if kind != "categorical" and all(map(_is_number, distinct)):
        return np.array([*distinct, np.nan], dtype=np.float64)[indices]
    labels = _build_categorical(name, Factorized(indices, distinct), codes)
    if kind == "categorical" or (kind is None and not labels.look_like_numbers()):
        return labels
    numbers = labels.parse_names()
    if None in numbers:
        text = json.dumps(labels.names[numbers.index(None)], ensure_ascii=False)
        raise build_column_error(
            name,
            "not_a_number",
            t"should hold numbers, but {text} is not a plain finite number. Convert the column; "
            t"or, when fitting, list the value in {MISSING_VALUES} if it means that there is no "
            t"value, or name the column in {CATEGORICAL} if its values are categories",
        )
    return np.array([np.nan, *numbers], dtype=np.float64)[labels.codes]


def encode_categories(values: Any, name: str = "labels") -> tuple[NDArray[np.intp], list[Any]]:
    """Each row's index in the sorted labels (-1 if missing), and those labels.

    Text is normalised, so "male " is "Male". Labels that are all numbers or all
    booleans keep their type.
    """
    values = as_vector(name, values)
    indices, distinct = factorize(name, values)
    if all(isinstance(value, Real | np.bool_) for value in distinct):
        used = np.flatnonzero(np.bincount(indices + 1, minlength=len(distinct) + 1)[1:])
        order = sorted(used, key=lambda index: distinct[index])
        new_indices = np.full(len(distinct) + 1, -1, dtype=np.intp)
        new_indices[order] = np.arange(len(order))
        return new_indices[indices], [np.asarray(distinct[index]).item() for index in order]
    labels = _build_categorical(name, Factorized(indices, distinct), _get_nan_strings(values))
    return np.subtract(labels.codes, 1, dtype=np.intp), labels.names


def mask_missing_values(name: str, values: Any, codes: Sequence[Code]) -> Any:
    """The column with a missing value for each of `codes`. Its categories keep their order."""
    if not codes:
        return values
    values = as_vector(name, values)
    try:
        indices, distinct = factorize(name, values)
        raw_categories = _to_raw_categories(name, distinct, [*codes, *_get_nan_strings(values)])
    except ColumnError:
        # Such as dates of birth, which hold no code and may still be protected.
        return values
    is_code = np.array([text == "" for text in raw_categories] + [True])
    if not is_code[:-1].any():
        return values
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.remove_categories(values.dtype.categories[is_code[:-1]])
    masked = np.where(is_code, np.array(None), np.array([*distinct, None], dtype=object))
    if isinstance(values.dtype, nw.Enum):
        categories = [label for label in values.dtype.categories if label in set(masked)]
        return pd.Series(pd.Categorical(masked[indices], categories, ordered=True), name=name)
    return pd.Series(pd.array(masked)[indices], getattr(values, "index", None), name=name)


def as_vector(name: str, values: Any) -> Any:
    """A pandas Series, a narwhals Series or a 1-D NumPy array."""
    if isinstance(values, pd.Series | nw.Series):
        return values
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    if not isinstance(values, np.ndarray):
        series = nw.from_native(values, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            return series
    array = as_array(values)
    if array.ndim != 1:
        raise ValueError(f"{name} must be one column of values, but has the shape {array.shape}")
    return array


def as_array(values: Any) -> NDArray[Any]:
    """A NumPy array, without NumPy's conversion of mixed lists to text, or its loss of masks."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    array = np.asarray(values)
    is_text = array.dtype.kind in "US" and isinstance(values, list | tuple)
    return np.asarray(values, dtype=object) if is_text else array


def factorize(name: str, values: Any) -> Factorized:
    if (text := factorize_text(values)) is not None:
        return Factorized(*text)
    if isinstance(values, nw.Series):
        if values.dtype.is_integer() and values.null_count():
            # With a null, NumPy would get floats, which merge integers past 2**53.
            filled = factorize(name, values.fill_null(0).to_numpy())
            filled.indices[values.is_null().to_numpy()] = -1
            return filled
        values = values.to_numpy()
    if _is_category(values):
        return Factorized(values.array.codes, np.asarray(values.dtype.categories, object).tolist())
    if values.dtype.kind in "mM":
        raise _build_dates_error(name)
    try:
        indices, uniques = pd.factorize(values)
    except TypeError as error:
        raise _build_type_error(name, str(error)) from None
    return Factorized(indices, uniques.tolist())


def _to_numeric(values: Any) -> NumericColumn | None:
    if isinstance(values, nw.Series):
        if not values.dtype.is_numeric():
            return None
        if values.dtype == nw.Decimal:
            # The direct cast is not correctly rounded: it makes 0.35 into 0.35000000000000003.
            values = values.cast(nw.String)
        values = (values if values.dtype.is_float() else values.cast(nw.Float64)).to_numpy()
    if values.dtype.kind not in "iuf":
        return None
    if not isinstance(values.dtype, np.dtype):
        is_float32 = values.dtype.kind == "f" and values.dtype.itemsize == 4
        return values.to_numpy(dtype=np.float32 if is_float32 else np.float64, na_value=np.nan)
    array = values.to_numpy() if isinstance(values, pd.Series) else values
    is_zero_copy = array.dtype in (np.float64, np.float32) and array.flags.aligned
    return array if is_zero_copy else array.astype(np.float64)


def _is_category(values: Any) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype | nw.Categorical | nw.Enum)


def _get_nan_strings(values: Any) -> list[str]:
    """NumPy writes NaN as "nan" when it builds an array of strings."""
    return ["nan"] if isinstance(values, np.ndarray) and values.dtype.kind in "UT" else []


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def coerce_scalar(
    missing_values: Mapping[str, Sequence[Code]], name: str, value: Any
) -> str | float | None:
    """One cell as text or a float that a column of either kind reads as it would the cell."""
    is_missing = pd.isna(value) is True and not isinstance(value, _TEMPORAL_TYPES)
    if isinstance(value, np.float32) and missing_values[name]:
        is_missing = is_missing or bool(
            find_numeric_codes(np.array([value]), missing_values[name]).any()
        )
    return None if is_missing else _to_raw_category(name, value)


def _build_categorical(name: str, column: Factorized, codes: Sequence[Code]) -> _core.Labels:
    raw_categories = _to_raw_categories(name, column.distinct, codes)
    return _core.Labels(name, np.ascontiguousarray(column.indices, dtype=np.int32), raw_categories)


def _to_raw_categories(name: str, values: list[Any], codes: Sequence[Code]) -> list[str | float]:
    """Each value as text or a float; empty text for those among `codes`."""
    raw_categories = [
        value if type(value) is str else _to_raw_category(name, value) for value in values
    ]
    if not codes:
        return raw_categories
    keys = {_core.label_key(format_code(code)) for code in codes}
    return ["" if _core.label_key(format_code(text)) in keys else text for text in raw_categories]


def _to_raw_category(name: str, value: Any) -> str | float:
    if isinstance(value, _TEMPORAL_TYPES):
        raise _build_dates_error(name)
    if isinstance(value, str | Integral | np.bool_ | pd.Interval):
        return str(value)
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return str(int(value))
    if _is_number(value):
        return float(value)
    if isinstance(value, complex):
        raise build_column_error(
            name, "complex", t"holds complex numbers. Complex data not supported"
        )
    raise _build_type_error(name, type(value).__name__)


def _build_dates_error(name: str) -> ColumnError:
    return build_column_error(
        name,
        "dates",
        t"holds dates or times. Turn them into a number, such as an age in days, or drop it",
    )


def _build_type_error(name: str, found: str) -> TypeError:
    return TypeError(f"column {name!r}: each argument must be a string or a number ({found})")
