"""Finds features that would hide unfairness by separating rows that should be compared.

The checks against the protected columns and the scores screen a sample first, and confirm each
candidate on all rows.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.columns import Column, as_vector, read_column
from lambdafair._utils.messages import Message, Term, compose_message
from lambdafair.exceptions import ColumnIssue

# Enough rows to hold a group of 1%.
_GROUP_SAMPLE_SIZE = 1024
_SCORE_SAMPLE_SIZE = 256
# `categorical` exempts a feature with more categories, such as postal codes.
_MAX_RECODING_CATEGORIES = 50

_DECLARE_CATEGORICAL = Term("name it in Similarity(categorical=...)", "name it in --categorical")
_DECLARE_SCALE = Term("give it a scale", "name it in --scales")
_DECLARE_WEIGHT = Term("give it weight 1", "name it in --weights, with 1")


@dataclass(frozen=True)
class ScoreContext:
    """The scores under audit, and the columns that the model is known to read.

    `feature_count` is the number of features in the distance, if only some are checked at a time.
    """

    scores: NDArray[np.float64]
    model_features: Collection[str]
    feature_count: int | None = None


def find_feature_issues(
    features: Mapping[str, Column],
    declared: Collection[str],
    categorical: Collection[str],
    protected: Mapping[str, Any],
    score_context: ScoreContext | None,
    outcomes: NDArray[np.uint32] | None,
) -> list[ColumnIssue]:
    """One issue for each feature that would hide unfairness.

    `declared` names the features that the user gave a scale or a weight; they are not checked.
    `categorical` names those that the user gave only a type, which says nothing about their
    relation to other columns. `protected` holds the raw protected columns, for the same rows,
    and `outcomes` the class indices in a fit.
    """
    declared, categorical = set(declared), set(categorical)
    checked = {name: column for name, column in features.items() if name not in declared}
    if not checked:
        return []
    value_issues = _find_value_issues(features, checked.keys() - categorical, outcomes)
    issues = {issue.column: issue for issue in value_issues}
    candidates = {
        name: column
        for name, column in checked.items()
        if name not in issues
        and not (name in categorical and _count_categories(column) > _MAX_RECODING_CATEGORIES)
    }
    if protected and candidates:
        issues |= {issue.column: issue for issue in _find_protected_issues(candidates, protected)}
    if score_context is not None:
        names = checked.keys() - set(score_context.model_features)
        for issue in _find_score_issues(features, names, protected, score_context):
            issues.setdefault(issue.column, issue)
    return [issues[name] for name in features if name in issues]


def _find_value_issues(
    features: Mapping[str, Column], checked: Collection[str], outcomes: NDArray[np.uint32] | None
) -> Iterator[ColumnIssue]:
    names = list(features)
    indexed = [(index, name) for index, name in enumerate(names) if name in checked]
    for index, code, evidence in _core.find_value_issues([*features.values()], indexed, outcomes):
        name = names[index]
        if code == "identifier":
            is_text = isinstance(features[name], _core.Labels)
            advice = _compose_advice(name, _DECLARE_CATEGORICAL if is_text else _DECLARE_SCALE)
            message = compose_message(
                t"column {name!r} {evidence}. It would separate similar rows and make any model "
                t"look fair. {advice}"
            )
        else:
            kind = "dates" if code == "date_as_text" else "quantities"
            unit = "an age in days" if code == "date_as_text" else "an amount or a midpoint"
            message = compose_message(
                t"column {name!r} holds {kind} as text, such as {evidence!r}. As categories, "
                t"adjacent values would never be compared. Convert them to a number, such as "
                t"{unit}, or drop the column; if they are categories, {_DECLARE_CATEGORICAL}"
            )
        yield ColumnIssue(name, code, message)


def _find_protected_issues(
    features: Mapping[str, Column], protected: Mapping[str, Any]
) -> Iterator[ColumnIssue]:
    names = list(features)
    row_count = _count_rows(features[names[0]])
    if row_count > _GROUP_SAMPLE_SIZE:
        sample = _sample_rows(row_count, _GROUP_SAMPLE_SIZE)
        groups = [_read_protected(n, take_rows(n, raw, sample)) for n, raw in protected.items()]
        found = _core.find_determined_protected([*features.values()], groups, sample)
        names = [names[index] for index in sorted({index for index, _ in found})]
        if not names:
            return
    groups = [_read_protected(name, values) for name, values in protected.items()]
    columns = [features[name] for name in names]
    for index, position in _core.find_determined_protected(columns, groups, None):
        name = names[index]
        target = ", ".join(map(repr, protected if position is None else [[*protected][position]]))
        advice = _compose_advice(name, _get_declaration(features[name]))
        message = compose_message(
            t"column {name!r} determines a protected group of {target}, alone or with other "
            t"dummies. That group would almost never be compared with the others, so a model "
            t"that treats it differently would look fair. Name the column as protected too. "
            t"Alternatively: {advice}"
        )
        yield ColumnIssue(name, "determines_protected", message)


def _read_protected(name: str, values: Any) -> Column:
    try:
        return read_column(name, values)
    except TypeError, ValueError:
        # A protected column may hold values that no feature may, such as dates.
        cells = pd.Series(np.asarray(values))
        if cells.dtype.kind in "mM":
            return cells.rank(method="dense").to_numpy()
        return read_column(name, cells.astype(str), "categorical")


def take_rows(name: str, values: Any, rows: NDArray[np.integer[Any]]) -> Any:
    """These rows of a raw column, in its own type."""
    vector = as_vector(name, values)
    return (vector.array if isinstance(vector, pd.Series) else vector)[rows.astype(np.intp)]


def _find_score_issues(
    features: Mapping[str, Column],
    checked: Collection[str],
    protected: Mapping[str, Any],
    context: ScoreContext,
) -> Iterator[ColumnIssue]:
    names, columns = list(features), list(features.values())
    is_only_feature = (context.feature_count or len(features)) == 1
    for score in context.scores.reshape(len(context.scores), -1).T if checked else ():
        indices = [index for index, name in enumerate(names) if name in checked]
        if len(score) > _SCORE_SAMPLE_SIZE:
            # With the extremes, a rare decision varies in the sample too.
            extremes = np.array([score.argmin(), score.argmax()], dtype=np.uintp)
            rows = np.concatenate([_sample_rows(len(score), _SCORE_SAMPLE_SIZE), extremes])
            order = rows[score[rows].argsort()]
            indices = _core.find_score_copies(columns, indices, score, order, True, False)
            if not indices:
                continue
        # The protected columns, like the other features, may explain the score.
        inputs = [*columns, *(_read_protected(name, raw) for name, raw in protected.items())]
        order = score.argsort().astype(np.uintp)
        for index in _core.find_score_copies(inputs, indices, score, order, False, is_only_feature):
            name = names[index]
            message = compose_message(
                t"column {name!r} looks like a copy of the score, or a grade or decision made "
                t"from it. It would separate similar rows and make any model look fair. "
                t"{_compose_advice(name, _get_declaration(features[name]))}"
            )
            yield ColumnIssue(name, "score_copy", message)


@lru_cache(maxsize=8)
def _sample_rows(row_count: int, sample_size: int) -> NDArray[np.uintp]:
    """Random rather than evenly spaced, because a table may be periodic."""
    rows = np.random.default_rng(0).choice(row_count, sample_size, replace=False)
    return np.sort(rows).astype(np.uintp)


def _count_rows(column: Column) -> int:
    return len(column.codes if isinstance(column, _core.Labels) else column)


def _count_categories(column: Column) -> int:
    return len(column.names) if isinstance(column, _core.Labels) else 0


def _get_declaration(column: Column) -> Term:
    return _DECLARE_WEIGHT if isinstance(column, _core.Labels) else _DECLARE_SCALE


def _compose_advice(name: str, declaration: Term) -> Message:
    exclusion = Term(
        f"Drop it, or pass Similarity(weights={{{name!r}: 0}})", "Leave it out of --columns"
    )
    return compose_message(t"{exclusion}; if it is a real input, {declaration}")
