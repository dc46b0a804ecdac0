"""Selects, types, checks and scales the features of a table for a fit, an audit or a repair."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.columns import (
    Column,
    ColumnType,
    build_column_error,
    mask_missing_values,
    read_column,
)
from lambdafair._data.feature_checks import ScoreContext, find_feature_issues, take_rows
from lambdafair._data.frame import ColumnRefs, Frame, read_frame
from lambdafair._data.missing_values import Code, MissingValues, format_code, select_codes
from lambdafair._data.similarity import (
    FrozenSimilarity,
    Similarity,
    resolve_missing_values,
    resolve_similarity,
)
from lambdafair._utils.messages import CATEGORICAL, Term, compose_message
from lambdafair.exceptions import ColumnError, ColumnIssue

_TABLE = Term("X", "--columns")


@dataclass(frozen=True)
class PreparedTable:
    """The validated features of a table, with a scale or weight for each."""

    frame: Frame
    table: _core.Table
    protected: list[str]
    # The scale rule, the strictness, the source of each scale or weight, and the missing values.
    origin: dict[str, Any]
    output: str

    @cached_property
    def similarity(self) -> FrozenSimilarity:
        origin = self.origin | {"output": self.output}
        return FrozenSimilarity.from_schema(self.table.features, self.frame.names, origin)

    def read_protected_column(self, name: str) -> Any:
        """The raw column `name`, in which the distance's `missing_values` are missing."""
        codes = self.similarity.get_missing_values(name)
        return mask_missing_values(name, self.frame.column(name), codes)

    def prepare_for_fit(self) -> PreparedTable:
        """The table for a learner: rare categories are pooled, and the schema, which becomes the
        model's, lists each column's missing values."""
        similarity, missing_values = self.similarity, []
        missing_words = _core.Labels.MISSING_WORDS if similarity.has_missing_words else []
        for name, column in zip(similarity.columns, self.table.columns, strict=True):
            codes = list(map(format_code, similarity.get_missing_values(name)))
            # In a numeric column, the core reads the words as missing by itself.
            missing_values.append(
                codes + missing_words if isinstance(column, _core.Labels) else codes
            )
        return replace(self, table=self.table.prepare_for_fit(missing_values))


class _ColumnSpec(NamedTuple):
    """The settings of `Similarity` for one column."""

    name: str
    column_type: ColumnType | None
    scale: float | None
    weight: float | None
    missing_values: Sequence[Code]


def prepare_table(
    job: _core.Job,
    X: Any,
    protected: ColumnRefs,
    similarity: Similarity | None,
    rows: NDArray[np.intp] | None = None,
    score_context: ScoreContext | None = None,
    outcomes: NDArray[np.uint32] | None = None,
) -> PreparedTable:
    """Read X, or only `rows` of it, without protected columns and those of weight 0.

    `score_context` and `outcomes`, the class indices in a fit, are for the feature checks.
    """
    similarity = resolve_similarity(similarity)
    frame = read_frame(X)
    names, sources, has_missing_words = frame.names, {}, True
    if isinstance(similarity, FrozenSimilarity):
        frame = frame.align_columns(similarity.inputs, similarity.columns, "the frozen distance")
        names, sources = list(similarity.columns), dict(similarity.sources)
        has_missing_words = similarity.has_missing_words
    protected_columns = frame.resolve_columns(protected, "protected")
    missing_values = resolve_missing_values(frame, similarity)
    specs = _build_column_specs(frame, names, protected_columns, similarity, missing_values)
    if not specs:
        message = t"every column of {_TABLE} is protected or has weight 0, so none is left to use"
        raise ValueError(compose_message(message))

    features, issues = {}, list[ColumnIssue]()
    for spec in specs:
        try:
            features[spec.name] = _read_feature(
                spec, frame.column(spec.name), rows, has_missing_words
            )
        except ColumnError as error:
            issues += error.issues
    weighted = [spec.name for spec in specs if (spec.scale, spec.weight) != (None, None)]
    categorical = [spec.name for spec in specs if spec.column_type == "categorical"]
    groups = {
        name: mask_missing_values(name, frame.column(name), select_codes(missing_values, name))
        for name in protected_columns
    }
    if rows is not None:
        groups = {name: take_rows(name, values, rows) for name, values in groups.items()}
    issues += find_feature_issues(features, weighted, categorical, groups, score_context, outcomes)
    if issues:
        raise ColumnError(sorted(issues, key=lambda issue: frame.positions[issue.column]))
    columns = list(features.values())
    declared = []
    for spec, column in zip(specs, columns, strict=True):
        scale_or_weight = spec.weight if isinstance(column, _core.Labels) else spec.scale
        declared.append((spec.name, scale_or_weight))
        fallback = "default" if isinstance(column, _core.Labels) else similarity.scale
        sources.setdefault(spec.name, fallback if scale_or_weight is None else "given")
    table = _core.Table(job, tuple(columns), declared, similarity.scale, similarity.strictness)
    origin = {
        "scale": similarity.scale,
        "strictness": similarity.strictness,
        "sources": sources,
        "missing_values": missing_values,
        "has_missing_words": has_missing_words,
    }
    return PreparedTable(frame, table, protected_columns, origin, similarity.output)


def _build_column_specs(
    frame: Frame,
    names: list[str],
    protected_columns: list[str],
    similarity: Similarity,
    missing_values: MissingValues,
) -> list[_ColumnSpec]:
    scales = {
        frame.resolve_column(c, "scales"): value for c, value in (similarity.scales or {}).items()
    }
    weights = {
        frame.resolve_column(c, "weights"): value for c, value in (similarity.weights or {}).items()
    }
    column_types: dict[str, ColumnType] = dict.fromkeys(scales, "numeric")
    column_types |= dict.fromkeys(
        frame.resolve_columns(similarity.categorical, "categorical"), "categorical"
    )
    return [
        _ColumnSpec(
            name,
            column_types.get(name),
            scales.get(name),
            weights.get(name),
            select_codes(missing_values, name),
        )
        for name in names
        if name not in protected_columns and weights.get(name) != 0
    ]


def _read_feature(
    spec: _ColumnSpec, values: Any, rows: NDArray[np.intp] | None, has_missing_words: bool
) -> Column:
    name, column_type, scale, weight, codes = spec
    if scale is not None and column_type == "categorical":
        problem = t"is categorical, so it takes a weight, not a scale"
        raise build_column_error(name, "scale", problem)
    if scale is not None and not sys.float_info.min <= scale < math.inf:
        problem = t"has the scale {scale:g}, which is too large or too small to work with"
        raise build_column_error(name, "scale", problem)
    read = partial(read_column, name, values, has_missing_words=has_missing_words)
    column = read(column_type, rows, codes)
    if weight is None or isinstance(column, _core.Labels):
        return column
    if column_type is None and np.isnan(column).all():
        # An all-missing column has no type, but only a categorical one takes a weight.
        return read("categorical", rows, codes)
    raise build_column_error(
        name,
        "weight",
        t"is numeric, so it takes a scale, or weight 0, but not weight {weight:g}. If its numbers "
        t"are categories, name it in {CATEGORICAL}",
    )
