"""Dictionary encoding of the text columns of pandas, polars, Arrow and NumPy."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair import _core

type _Factorized = tuple[NDArray[np.integer[Any]], list[str]]


def factorize_text(values: Any) -> _Factorized | None:
    """Each row's index in the distinct strings (-1 if missing), and those; None if not text.

    `values` is a pandas Series, a narwhals Series or a 1-D NumPy array.
    """
    dtype = values.dtype
    if isinstance(values, nw.Series):
        if not isinstance(dtype, nw.String | nw.Categorical | nw.Enum):
            return None
        if values.implementation.is_polars():
            return _factorize_polars(values.to_native())
        is_arrow = values.implementation.is_pyarrow()
        return _factorize_arrow(values.to_native() if is_arrow else values.to_arrow())
    if isinstance(dtype, pd.StringDtype) and dtype.storage == "pyarrow":
        return _factorize_arrow(values.array.__arrow_array__())
    if isinstance(dtype, np.dtypes.ObjectDType | pd.StringDtype):
        array = np.asarray(values)
        return _core.factorize_objects(array) if array.flags.aligned else None
    return None


def _factorize_arrow(column: Any) -> _Factorized:
    import pyarrow as pa

    column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    if pa.types.is_dictionary(column.type):
        array = column.combine_chunks()
        indices, distinct = _factorize_arrow(array.dictionary)
        rows = array.indices.cast(pa.int32()).fill_null(-1).to_numpy()
        return np.append(indices, np.int32(-1)).take(rows), distinct
    chunks = []
    for chunk in column.cast(pa.large_string()).chunks:
        if len(chunk):
            validity, offsets, data = chunk.buffers()
            bounds = np.frombuffer(offsets, np.int64, len(chunk) + 1, 8 * chunk.offset)
            bitmap = np.frombuffer(validity, np.uint8) if chunk.null_count else None
            text = np.frombuffer(data or b"", np.uint8)
            chunks.append((np.require(bounds, requirements="A"), text, bitmap, chunk.offset))
    return _core.factorize_arrow(chunks)


def _factorize_polars(column: Any) -> _Factorized:
    import polars as pl

    if column.dtype == pl.String:
        column = column.cast(pl.Categorical(pl.Categories.random()))
    codes = column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    if isinstance(column.dtype, pl.Enum):
        return codes, column.dtype.categories.to_list()
    # A Categorical's codes index a mapping that unrelated columns share.
    used = np.flatnonzero(np.bincount(codes + 1)[1:])
    indices = np.full(used.max(initial=0) + 2, -1, np.int32)
    indices[used] = np.arange(len(used))
    return indices.take(codes), column.dtype.categories.to_series().gather(used).to_list()
