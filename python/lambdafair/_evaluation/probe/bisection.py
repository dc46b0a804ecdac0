"""The search for the steepest small change in one column."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair._data.columns import encode_categories
from lambdafair._data.feature_arrays import RowIndices
from lambdafair._data.label_lookup import MISSING
from lambdafair._data.missing_values import Code
from lambdafair._evaluation.probe.perturbation import Floats, ScoreDistance
from lambdafair._evaluation.step_grid import StepGrid

# Each row's window, one scale wide, is split into intervals; the steepest are bisected.
_INTERVAL_COUNT = 8
_BISECTED_COUNT = 2
_MAX_CATEGORIES = 12


def find_steepest_step(
    predict: Callable[[RowIndices, Floats], Floats],
    measure: ScoreDistance,
    rows: RowIndices,
    values: NDArray[np.floating[Any]],
    scale: float,
    step: float,
    missing_codes: Sequence[Code],
) -> pd.DataFrame | None:
    """The steepest steps near each row's value; None if the column leaves nothing to try.

    `predict` scores rows with new numbers. Steps stay within the column's range, and whole numbers
    stay whole. They pass over `missing_codes`, which are not numbers.
    """
    present, rows = values[~np.isnan(values)], rows[~np.isnan(values[rows])]
    if not len(rows) or (lowest := present.min()) == (highest := present.max()):
        return None
    grid = StepGrid.from_limit(step * scale, is_whole=bool((present % 1 == 0).all()))
    width = grid.width

    codes = pd.to_numeric(pd.Series(missing_codes, dtype=object), errors="coerce")
    skipped = codes.to_numpy(values.dtype)

    def get_grid_values(grid_indices: Floats) -> Floats:
        exact = grid.get_values(grid_indices).clip(lowest, highest).astype(values.dtype)
        is_code = np.isin(exact, skipped) & (exact < highest)
        return (
            get_grid_values(grid_indices + is_code) if is_code.any() else exact.astype(np.float64)
        )

    def predict_scores(rows: RowIndices, grid_indices: Floats) -> Floats:
        return predict(rows, get_grid_values(grid_indices))

    half_width = max(1, round(min(scale, float(highest - lowest) * 2) / width / 2))
    offsets = np.unique(np.linspace(-half_width, half_width, _INTERVAL_COUNT + 1).round())
    grid_indices = np.round(values[rows].astype(np.float64) / width)[:, None] + offsets
    scores = predict_scores(rows.repeat(len(offsets)), grid_indices.ravel()).reshape(
        *grid_indices.shape, -1
    )
    steepest = np.argsort(-measure(scores[:, 1:], scores[:, :-1]), axis=1, kind="stable")
    row_index, interval = (
        np.arange(len(rows)).repeat(_BISECTED_COUNT),
        steepest[:, :_BISECTED_COUNT].ravel(),
    )
    rows, low, high = (
        rows[row_index],
        grid_indices[row_index, interval],
        grid_indices[row_index, interval + 1],
    )
    low_scores, high_scores = scores[row_index, interval], scores[row_index, interval + 1]

    for _ in range(math.ceil(math.log2(np.diff(offsets).max()))):
        (active,) = np.nonzero((high - low > 1) & (measure(low_scores, high_scores) > 0))
        if not len(active):
            break
        middle = np.floor((low[active] + high[active]) / 2)
        middle_scores = predict_scores(rows[active], middle)
        is_left = measure(low_scores[active], middle_scores) >= measure(
            middle_scores, high_scores[active]
        )
        high[active[is_left]], high_scores[active[is_left]] = (
            middle[is_left],
            middle_scores[is_left],
        )
        low[active[~is_left]], low_scores[active[~is_left]] = (
            middle[~is_left],
            middle_scores[~is_left],
        )

    low, high = get_grid_values(low), get_grid_values(high)
    distance = np.minimum((high - low) / scale, 1)
    steps = {"row": rows, "low": low, "high": high, "distance": distance}
    return pd.DataFrame(
        steps | {"gap": np.where(distance > 0, measure(low_scores, high_scores), 0)}
    )


def step_through_levels(
    predict: Callable[[RowIndices, RowIndices], Floats],
    measure: ScoreDistance,
    rows: RowIndices,
    values: NDArray[np.floating[Any]],
    scale: float,
) -> pd.DataFrame | None:
    """The steps from each row's value to the next lower and higher one in the column.

    It replaces `find_steepest_step` for a column whose type or model accepts only its own levels.
    `predict` scores rows with the values of donor rows.
    """
    (present,) = np.nonzero(~np.isnan(values))
    levels, first = np.unique(values[present].astype(np.float64), return_index=True)
    rows = rows[~np.isnan(values[rows])]
    if not len(rows) or len(levels) < 2:
        return None
    row_codes = np.searchsorted(levels, values[rows])
    rows, lower = (
        np.tile(rows, 2),
        np.concatenate([row_codes - 1, row_codes]).clip(0, len(levels) - 2),
    )
    low_scores, high_scores = (predict(rows, present[first[i]]) for i in (lower, lower + 1))
    low, high = levels[lower], levels[lower + 1]
    distance = np.minimum((high - low) / scale, 1)
    steps = {"row": rows, "low": low, "high": high, "distance": distance}
    return pd.DataFrame(steps | {"gap": measure(low_scores, high_scores)})


def list_category_swaps(name: str, values: Any, rows: RowIndices) -> list[tuple[int, pd.DataFrame]]:
    """For each category to test, return a donor row and the endpoints of each row's swap.

    Beyond `_MAX_CATEGORIES`, it takes the most frequent strings, or evenly spaced quantiles.
    """
    codes, categories = encode_categories(values, name)
    known = codes[codes >= 0]
    selected_codes: NDArray[Any]
    if len(categories) > _MAX_CATEGORIES and not isinstance(categories[0], str):
        selected_codes = np.unique(
            np.quantile(known, np.linspace(0, 1, _MAX_CATEGORIES), method="nearest")
        )
    else:
        selected_codes = np.argsort(-np.bincount(known), kind="stable")[:_MAX_CATEGORIES]
    names, row_codes = np.array([*categories, MISSING], dtype=object), codes[rows]
    return [
        (
            int((codes == code).argmax()),
            pd.DataFrame(
                {
                    "low": names[np.minimum(row_codes, code)],
                    "high": names[np.maximum(row_codes, code)],
                },
                dtype=object,
            ),
        )
        for code in selected_codes
    ]
