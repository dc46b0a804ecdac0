"""Finds a label's index after normalisation, and detects a recoded column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lambdafair._data.columns import as_vector, encode_categories
from lambdafair._utils.messages import Term, compose_message

# The display name of a missing label.
MISSING = "(missing)"
# Nearly any two columns differ within this many rows.
_SCREEN_ROW_COUNT = 200


def find_labels(labels: Sequence[Any], queries: Sequence[Any]) -> list[int]:
    """The position in `labels` of each of `queries`, or -1."""
    for value in queries:
        if pd.api.types.is_list_like(value):
            raise ValueError(f"expected one label, such as one of {labels[:5]}, not {value!r}")
    codes, _ = encode_categories([*labels, *queries])
    positions = {code: position for position, code in enumerate(codes[: len(labels)].tolist())}
    return [positions.get(code, -1) for code in codes[len(labels) :].tolist()]


def get_class_index(classes: Sequence[Any], label: Any, parameter: str | Term) -> int:
    """The position of the class that the user gave in `parameter`."""
    (position,) = find_labels(classes, [label])
    if position < 0:
        raise ValueError(
            compose_message(t"{parameter} is {label!r}, but the classes are {classes[:20]}")
        )
    return position


def is_recoding(name: str, column: Any, labels: Any) -> bool:
    """Whether `column` and `labels` partition the rows identically."""
    vectors = as_vector(name, column), as_vector(name, labels)
    for rows in (slice(_SCREEN_ROW_COUNT), slice(None)):
        first, second = (
            pd.factorize(encode_categories(values[rows], name)[0])[0] for values in vectors
        )
        if not np.array_equal(first, second):
            return False
    return bool(first.any())
