"""The finitely many values of a feature that decide a query about all of its values."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.columns import as_vector, factorize, read_column
from lambdafair._data.feature_arrays import RowIndices
from lambdafair._data.feature_checks import take_rows
from lambdafair._data.missing_values import parse_codes
from lambdafair._data.preprocessing import PreparedTable
from lambdafair._evaluation.ensembles.trees import Encoder, Floats, round_down_to_float32
from lambdafair._evaluation.step_grid import StepGrid
from lambdafair._evaluation.table_editor import TableEditor

# The libraries separate missing values from all numbers with a threshold beyond this.
_MAX_THRESHOLD = float(np.finfo(np.float32).max) / 2


@dataclass(frozen=True)
class Candidates:
    """Ascending numbers, and then categories. Missing values are categories."""

    # Each candidate as a cell of the column, and as the model reads it.
    cells: NDArray[np.object_]
    inputs: Floats
    numbers: Floats
    is_step_end: NDArray[np.bool_]
    # Categories of one group are at distance 0.
    groups: NDArray[np.uint32]
    # Infinite if the numbers are at distance 0.
    scale: float
    # The distance between two groups, and between a category and a number.
    weight: float
    # For each row, a candidate that the model cannot tell from its value, and its own number.
    row_indices: NDArray[np.uint32]
    row_numbers: Floats
    # Whether `numbers` stand for the intervals between thresholds, or are the only levels.
    is_continuous: bool


@dataclass(frozen=True)
class _NumberSet:
    """The numbers that a column can hold."""

    is_whole: bool
    is_float32: bool
    missing_codes: Floats

    def round_down(self, numbers: Floats, sign: int = 1) -> Floats:
        """The largest members up to `numbers`; with a `sign` of -1, the smallest from them on."""
        rounded = np.floor(sign * numbers) if self.is_whole else sign * numbers
        if self.is_float32:
            rounded = round_down_to_float32(rounded).astype(np.float64)
        rounded = sign * rounded + 0.0
        if (is_code := np.isin(rounded, self.missing_codes)).any():
            rounded[is_code] = self.round_down(np.nextafter(rounded[is_code], -sign * np.inf), sign)
        return rounded

    def list_adjacent(self, thresholds: Floats) -> Floats:
        """The nearest member on either side of each threshold."""
        above = self.round_down(np.nextafter(thresholds, np.inf), -1)
        return np.concatenate([self.round_down(thresholds), above])


@dataclass(frozen=True)
class CandidateBuilder:
    prepared: PreparedTable
    editor: TableEditor
    rows: RowIndices | slice
    # As in `probe`. None asks only for one candidate between each two thresholds.
    step: float | None

    def build(
        self, name: str, encoder: Encoder, thresholds: Floats, split_codes: NDArray[np.uint32]
    ) -> Candidates:
        frame, similarity = self.prepared.frame, self.prepared.similarity
        scale = (similarity.scales or {}).get(name, math.inf)
        weight = (similarity.weights or {}).get(name, float(scale < math.inf))
        values, categories = as_vector(name, frame.column(name)), encoder.categories
        if categories is None and len(split_codes):
            categories = np.unique(split_codes).tolist()
        if not (
            categories is not None
            or name in (similarity.weights or {})
            or self.editor.has_fixed_levels(frame.positions[name])
            or isinstance(numbers := self._read(name, values, None), _core.Labels)
        ):
            thresholds = np.unique(thresholds[np.abs(thresholds) < _MAX_THRESHOLD])
            return self._build_continuous(name, values, numbers, encoder, thresholds, scale, weight)

        indices, cells = _list_cells(name, values)
        known = set(encoder.encode(cells).tolist())
        pairs = zip(categories or [], encoder.encode(categories or []).tolist(), strict=True)
        cells += [category for category, code in pairs if code not in known]
        array = np.array(cells, dtype=object)
        positions, groups = np.full(len(cells), np.nan), np.zeros(len(cells), np.uint32)
        if scale < math.inf:
            positions = self._read(name, array, "numeric").astype(np.float64)
        elif weight > 0:
            groups = self._read(name, array, "categorical").codes
        order, indices = np.argsort(positions, kind="stable"), indices[self.rows]
        count = np.count_nonzero(~np.isnan(positions))
        return Candidates(
            cells=array[order],
            inputs=encoder.encode(cells)[order].astype(np.float64),
            numbers=positions[order[:count]],
            is_step_end=np.ones(count, np.bool_),
            groups=groups[order[count:]],
            scale=scale,
            weight=weight,
            row_indices=np.argsort(order).astype(np.uint32)[indices],
            row_numbers=positions[indices] if count else np.empty(0),
            is_continuous=False,
        )

    def _read(self, name: str, values: Any, kind: Any) -> Any:
        similarity = self.prepared.similarity
        codes, has_words = similarity.get_missing_values(name), similarity.has_missing_words
        return read_column(
            name, values, kind, None, codes, has_missing_words=has_words, check_finite=False
        )

    def _build_continuous(
        self,
        name: str,
        values: Any,
        column: NDArray[np.floating[Any]],
        encoder: Encoder,
        thresholds: Floats,
        scale: float,
        weight: float,
    ) -> Candidates:
        is_missing = np.isnan(column)
        present = column[~is_missing]
        codes = parse_codes(self.prepared.similarity.get_missing_values(name))
        members = _NumberSet(
            bool((present == np.floor(present)).all()),
            column.dtype == np.float32,
            np.array(codes, dtype=column.dtype).astype(np.float64),
        )
        dtype = (values if isinstance(values, np.ndarray) else values.head(0).to_numpy()).dtype
        limits = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (None, None)
        row_numbers = column[self.rows].astype(np.float64, copy=False)

        step_ends = None
        if weight == 0:
            # One number per interval, which is one of the column's own where possible.
            pool = np.append(np.unique(present), members.list_adjacent(thresholds).clip(*limits))
            intervals, first = np.unique(np.searchsorted(thresholds, pool), return_index=True)
            numbers = pool[first]
            indices = np.searchsorted(intervals, np.searchsorted(thresholds, row_numbers))
        else:
            if not len(thresholds):
                numbers = np.zeros(1)
            elif self.step is None:
                numbers = np.append(thresholds, np.nextafter(thresholds[-1], np.inf))
            else:
                grid = StepGrid.from_limit(self.step * scale, members.is_whole)
                nearby = np.floor(thresholds / grid.width)[:, None] + np.arange(-1, 3)
                ends = grid.get_values(np.unique(nearby))
                with np.errstate(over="ignore"):
                    ends = ends.astype(column.dtype).astype(np.float64)
                ends = np.append(members.round_down(ends), members.round_down(ends, -1))
                step_ends = ends.clip(*limits)
                numbers = np.union1d(step_ends, members.list_adjacent(thresholds).clip(*limits))
            indices = np.searchsorted(numbers, row_numbers).clip(max=len(numbers) - 1)

        # To the policy, NaN and the missing-value codes are one value; to the model they differ.
        missing_rows = np.flatnonzero(is_missing)
        selected = as_vector(name, take_rows(name, values, missing_rows))
        missing_indices, missing_cells = _list_cells(name, selected)
        by_row = np.zeros(len(column), np.uint32)
        by_row[missing_rows] = len(numbers) + missing_indices
        indices = np.where(is_missing[self.rows], by_row[self.rows], indices)
        cells = numbers.tolist()
        if dtype.kind in "iu":
            cells = list(map(int, cells))
        return Candidates(
            cells=np.array(cells + missing_cells, dtype=object),
            inputs=np.append(numbers, encoder.encode(missing_cells)),
            numbers=numbers,
            is_step_end=np.isin(numbers, numbers if step_ends is None else step_ends),
            groups=np.zeros(len(missing_cells), np.uint32),
            scale=scale,
            weight=weight,
            row_indices=indices.astype(np.uint32),
            row_numbers=row_numbers,
            is_continuous=True,
        )


def _list_cells(name: str, values: Any) -> tuple[NDArray[np.intp], list[Any]]:
    """Each row's index into the distinct cells, of which the last is None if any is missing."""
    indices, distinct = factorize(name, values)
    is_missing = indices < 0
    indices = np.where(is_missing, len(distinct), indices.astype(np.intp))
    return indices, [*distinct, None] if is_missing.any() else list(distinct)
