"""A fitted model apart from its estimator, so that scoring a file needs no scikit-learn."""

import json
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.columns import (
    Column,
    ColumnType,
    coerce_scalar,
    read_column,
    read_scored_column,
)
from lambdafair._data.frame import Frame, read_frame
from lambdafair._data.similarity import FrozenSimilarity
from lambdafair._model.decision import Cutoff, decide
from lambdafair._utils.execution import create_job
from lambdafair.exceptions import ColumnError, ColumnIssue, UnseenLabelWarning

type Feature = _core.NumericFeature | _core.CategoricalFeature
type _ColumnReader[C] = Callable[[str, Any, ColumnType, list[str]], C]
type RowCall[T] = Callable[[_core.Job, Sequence[Column]], tuple[T, list[tuple[str, int]]]]


@dataclass(frozen=True)
class FittedModel:
    """A core model with cached, typed views of its parts: an estimator's whole fitted state."""

    model: _core.Model

    @cached_property
    def estimator_record(self) -> dict[str, Any]:
        """The class, parameters and summaries that Python stored; see `metadata_schema`."""
        return json.loads(self.model.estimator_json())

    @cached_property
    def input_names(self) -> list[str]:
        """Every column of the training table, including those that are not features."""
        return self.model.input_names

    @cached_property
    def features(self) -> list[Feature]:
        return self.model.features

    @cached_property
    def predictor(self) -> _core.HardTree | _core.Certified | _core.Network:
        return self.model.predictor

    @property
    def similarity(self) -> FrozenSimilarity:
        origin = self.estimator_record["summaries"]["distance"] | {"output": self.model.output}
        return FrozenSimilarity.from_schema(self.features, self.input_names, origin)

    @cached_property
    def feature_types(self) -> dict[str, ColumnType]:
        return {
            feature.name: "numeric" if isinstance(feature, _core.NumericFeature) else "categorical"
            for feature in self.features
        }

    @cached_property
    def missing_values(self) -> dict[str, list[str]]:
        return {feature.name: feature.missing_values for feature in self.features}

    @cached_property
    def classes(self) -> NDArray[Any]:
        return np.array(self.model.classes)

    @cached_property
    def cutoff(self) -> Cutoff | None:
        """None decides the most probable class."""
        return None if self.model.cutoff is None else Cutoff(*self.model.cutoff)

    @property
    def pos_label(self) -> Any:
        """The favourable class, or None if none was declared."""
        index = self.model.favourable_index
        return None if index is None else self.classes.tolist()[index]

    def decide(self, probabilities: NDArray[np.float64]) -> NDArray[np.intp]:
        """The index in `classes` of each row's decision."""
        return decide(probabilities, self.cutoff)

    @cached_property
    def row_scorer(self) -> _core.RowScorer:
        simplify_cell = partial(coerce_scalar, self.missing_values)
        return _core.RowScorer(self.model, self.classes.tolist(), simplify_cell)

    def run_on_table[T](
        self, X: Any, call: RowCall[T], reader: str, n_jobs: int | None, verbose: bool | int | None
    ) -> T:
        """Call the core on the columns of X that the model reads; errors name the `reader`."""
        read = partial(self._read_column, check_finite=False)
        return self._run(X, read, call, reader, n_jobs, verbose)

    def score_table(
        self, X: Any, reader: str, n_jobs: int | None, verbose: bool | int | None
    ) -> NDArray[np.float64]:
        """The class probabilities of X, whose columns are read in place where possible."""
        return self._run(X, read_scored_column, self.model.score, reader, n_jobs, verbose, 4)

    def _run[C, T](
        self,
        X: Any,
        read: _ColumnReader[C],
        call: Callable[[_core.Job, Sequence[C]], tuple[T, list[tuple[str, int]]]],
        reader: str,
        n_jobs: int | None,
        verbose: bool | int | None,
        caller_stacklevel: int = 5,
    ) -> T:
        frame = read_frame(X).align_columns(self.input_names, self.feature_types, reader)
        try:
            # The core finds infinity at no cost while it scores, but stops at the first column.
            columns = self._read_columns(frame, read)
            with create_job(n_jobs, verbose) as job:
                result, unseen = call(job, columns)
        except ColumnError:
            self._read_columns(frame, self._read_column)
            raise
        if unseen:
            warn_unseen_categories(unseen, stacklevel=caller_stacklevel + 1)
        return result

    @staticmethod
    def _read_column(
        name: str, values: Any, kind: ColumnType, codes: list[str], check_finite: bool = True
    ) -> Column:
        # The schema's `missing_values` include the missing-value words, if the model has them.
        return read_column(
            name, values, kind, None, codes, has_missing_words=False, check_finite=check_finite
        )

    def _read_columns[C](self, frame: Frame, read: _ColumnReader[C]) -> list[C]:
        columns, issues = [], list[ColumnIssue]()
        for name, kind in self.feature_types.items():
            try:
                columns.append(read(name, frame.column(name), kind, self.missing_values[name]))
            except ColumnError as error:
                issues += error.issues
        if issues:
            raise ColumnError(issues) from None
        return columns

    def __reduce__(self) -> tuple[Any, ...]:
        return FittedModel, (self.model,)


def warn_unseen_categories(unseen: list[tuple[str, int]], stacklevel: int) -> None:
    where = ", ".join(f"{name!r} in {count:,} of the rows" for name, count in unseen)
    message = f"labels never seen in training: {where}. They count as no known label"
    warnings.warn(message, UnseenLabelWarning, stacklevel=stacklevel)
