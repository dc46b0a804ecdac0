"""The sampled search, which treats the model as a black box and gives lower bounds."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.columns import NumericColumn, as_vector
from lambdafair._data.feature_arrays import RowIndices
from lambdafair._data.feature_checks import take_rows
from lambdafair._data.preprocessing import PreparedTable
from lambdafair._evaluation.model_introspection import get_model_features, unwrap_estimator
from lambdafair._evaluation.probe.bisection import (
    find_steepest_step,
    list_category_swaps,
    step_through_levels,
)
from lambdafair._evaluation.probe.findings import (
    CLIFF_COLUMNS,
    COUNT_COLUMNS,
    MAXIMUM_COLUMNS,
    TOLERANCE,
    Findings,
)
from lambdafair._evaluation.probe.perturbation import (
    Floats,
    PerturbationScorer,
    WorstNeighbors,
)
from lambdafair._stats.output_metric import compute_output_distance
from lambdafair._utils.execution import track_progress


class SampledSearch:
    def __init__(
        self,
        model: Any,
        prepared: PreparedTable,
        rows: RowIndices,
        cutoff: float | None,
        delta: float,
        directions: Mapping[str, int],
    ) -> None:
        self._model, self._prepared, self._rows = model, prepared, rows
        self._cutoff, self._delta, self._directions = cutoff, delta, directions
        self._measure = partial(compute_output_distance, output=prepared.similarity.output)
        self._scorer = scorer = PerturbationScorer(model, prepared.frame)
        table = scorer.take_rows(rows)
        self._base_scores = scorer.predict_scores(table)
        self._base_decisions = scorer.predict_decisions(table, self._base_scores, cutoff)
        repeated = scorer.predict_scores(scorer.take_rows(rows))
        if np.abs(repeated - self._base_scores).max() > TOLERANCE:
            raise ValueError(
                "the model gave different scores when asked twice about the same rows, so a change "
                "cannot be traced to a column. Turn off its randomness, such as dropout"
            )
        self._worst, self._worst_reversals = WorstNeighbors(len(rows)), WorstNeighbors(len(rows))
        # For the current column, each row's largest gap, excess and reversal, and any flip.
        self._maxima: dict[str, Floats] = defaultdict(partial(np.zeros, len(rows)))

    def run(self, step: float, rng: np.random.Generator, verbose: bool | int | None) -> Findings:
        prepared, frame = self._prepared, self._prepared.frame
        columns = dict(zip(prepared.similarity.columns, prepared.table.columns, strict=True))
        scales, weights = prepared.similarity.scales or {}, prepared.similarity.weights or {}
        features = get_model_features(self._model, frame)
        names = dict.fromkeys([*columns, *prepared.protected, *features])
        unread = _find_unread_columns(self._model, names)
        totals, cliffs, untested = {}, [], []
        for name in track_progress(names, "probing", verbose):
            self._maxima.clear()
            if name in unread:
                totals[name] = [0.0] * len(COUNT_COLUMNS + MAXIMUM_COLUMNS)
                continue
            if not isinstance(values := columns.get(name), _core.Labels | None):
                steps = self._vary_number(name, values, scales[name], step)
            elif name in columns or name in prepared.protected:
                steps = self._swap_categories(name, weights.get(name, 0.0))
            else:
                # The column adds 0 to the distance, so the scores must not depend on it.
                donors = rng.integers(frame.n_rows, size=len(self._rows))
                steps = self._substitute_values(name, donors, 0.0).assign(low=None, high=None)
            if steps is None:
                untested.append(name)
                continue
            totals[name] = self._summarize_column(steps)
            cliffs.append(_find_cliffs(steps).assign(column=name))
        return Findings(
            pd.DataFrame(list(totals.values()), list(totals), COUNT_COLUMNS + MAXIMUM_COLUMNS),
            pd.concat(cliffs) if cliffs else pd.DataFrame(columns=CLIFF_COLUMNS, dtype=float),
            self._worst.to_frame(),
            self._worst_reversals.to_frame() if self._directions else None,
            tuple(untested),
            self._cutoff,
        )

    def _vary_number(
        self, name: str, values: NumericColumn, scale: float, step: float
    ) -> pd.DataFrame | None:
        """Take small steps, or else steps between the column's own levels."""
        scorer, position = self._scorer, self._prepared.frame.positions[name]

        def predict(rows: RowIndices, numbers: Floats, table: Any) -> Floats:
            scores, changes = scorer.predict_scores(table), numbers - values[rows]
            indices, distances = np.searchsorted(self._rows, rows), np.abs(changes) / scale
            # A model's rounding may depend on the batch, so a row is not compared with itself.
            gaps = np.where(changes == 0, 0, self._measure(self._base_scores[indices], scores))
            neighbors = name, numbers, np.minimum(distances, 1), gaps
            self._record(indices, *neighbors)
            if direction := self._directions.get(name):
                slopes = changes * (scores - self._base_scores[indices])[:, 0]
                reversals = np.where(direction * slopes < 0, gaps, 0)
                np.maximum.at(self._maxima["reversal"], indices, reversals)
                self._worst_reversals.update(indices, reversals, *neighbors)
            return scores

        def predict_numbers(rows: RowIndices, numbers: Floats) -> Floats:
            return predict(rows, numbers, scorer.substitute_numbers(rows, position, numbers))

        def predict_donors(rows: RowIndices, donors: RowIndices) -> Floats:
            numbers = values[donors].astype(np.float64)
            return predict(rows, numbers, scorer.substitute_values(rows, position, donors))

        arguments = self._measure, self._rows, values, scale
        if not scorer.has_fixed_levels(position):
            # A model that encodes the numbers as categories raises on any number between them.
            with suppress(ValueError):
                codes = self._prepared.similarity.get_missing_values(name)
                return find_steepest_step(predict_numbers, *arguments, step, codes)
        return step_through_levels(predict_donors, *arguments)

    def _swap_categories(self, name: str, distance: float) -> pd.DataFrame | None:
        """Set the column to each of its categories in turn."""
        swaps = list_category_swaps(name, self._prepared.read_protected_column(name), self._rows)
        if len(swaps) < 2:
            return None
        results = [
            self._substitute_values(name, np.full_like(self._rows, donor), distance).assign(**ends)
            for donor, ends in swaps
        ]
        return pd.concat(results, ignore_index=True)

    def _substitute_values(self, name: str, donors: RowIndices, distance: float) -> pd.DataFrame:
        scorer, frame = self._scorer, self._prepared.frame
        # The rows and their order are fixed, so that the model's rounding errors are too.
        table = scorer.substitute_values(self._rows, frame.positions[name], donors)
        scores = scorer.predict_scores(table)
        decisions = scorer.predict_decisions(table, scores, self._cutoff)
        self._maxima["flip"] += (decisions != self._base_decisions).any(axis=1)
        gaps = self._measure(self._base_scores, scores)
        cells = as_vector(name, take_rows(name, frame.column(name), donors))
        values = np.array(cells.tolist() if isinstance(cells, np.ndarray) else list(cells), object)
        self._record(np.arange(len(gaps)), name, values, np.full(len(gaps), distance), gaps)
        return pd.DataFrame({"row": self._rows, "distance": distance, "gap": gaps})

    def _record(
        self,
        indices: NDArray[np.intp],
        name: str,
        values: NDArray[Any],
        distances: Floats,
        gaps: Floats,
    ) -> None:
        np.maximum.at(self._maxima["gap"], indices, gaps)
        np.maximum.at(self._maxima["excess"], indices, gaps - distances)
        self._worst.update(indices, gaps - distances, name, values, distances, gaps)

    def _summarize_column(self, steps: pd.DataFrame) -> list[float]:
        """The values of `COUNT_COLUMNS` and `MAXIMUM_COLUMNS`."""
        gaps, flips, excesses, reversals = (
            self._maxima[key] for key in ("gap", "flip", "excess", "reversal")
        )
        amounts = gaps, flips, excesses - self._delta, reversals
        ratios = (steps["gap"] / steps["distance"]).where(steps["gap"] > TOLERANCE, 0.0)
        max_ratio = ratios.where(_is_cliff(steps), np.minimum(ratios, 1)).max()
        counts = [float(np.count_nonzero(amount > TOLERANCE)) for amount in amounts]
        return [*counts, max_ratio, gaps.max(), reversals.max()]


def _find_unread_columns(model: Any, names: Collection[str]) -> set[str]:
    """The columns that cannot change a score, so that the model need not be asked about them."""
    own = unwrap_estimator(model)
    return set() if own is None else set(names) - set(_core.list_read_features(own._fitted.model))


def _is_cliff(steps: pd.DataFrame) -> pd.Series:
    return steps["gap"] > steps["distance"] + TOLERANCE


def _find_cliffs(steps: pd.DataFrame) -> pd.DataFrame:
    steep = steps[_is_cliff(steps)].sort_values("gap", ascending=False, kind="stable")
    steep = steep.astype({"low": object, "high": object})
    n_rows = steep.groupby(["low", "high"], sort=False, dropna=False)["row"].transform("nunique")
    return steep.assign(n_rows=n_rows).drop_duplicates(["low", "high"])
