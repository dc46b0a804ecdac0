"""The outcome column and the rows' weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from lambdafair._data.columns import as_array, as_vector, encode_categories, factorize
from lambdafair._data.label_lookup import find_labels
from lambdafair._estimators.decision_settings import DecisionSettings
from lambdafair._utils.messages import Term, Y, compose_message
from lambdafair._utils.validation import check_number

_SAMPLE_WEIGHT = Term("sample_weight", "--sample-weight")


@dataclass(frozen=True)
class Target:
    """The outcomes of the rows that count: those in `rows`, or all if that is None."""

    classes: list[Any]
    codes: NDArray[np.uint32]
    weights: NDArray[np.float64] | None
    rows: NDArray[np.intp] | None
    # `weights` before `class_weight` is applied.
    sample_weights: NDArray[np.float64] | None = None
    decision: DecisionSettings = field(default_factory=DecisionSettings)

    def to_core(self) -> tuple[NDArray[np.uint32], int, NDArray[np.float64] | None]:
        return self.codes, len(self.classes), self.weights


def read_target(y: Any, n_rows: int, sample_weight: Any = None, class_weight: Any = None) -> Target:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    if isinstance(y, str):
        raise TypeError(f"y must hold the outcomes, not name them: take {y!r} out of X and pass it")
    if getattr(y, "ndim", None) != 1 and as_array(y).ndim != 1:
        y = column_or_1d(as_array(y), warn=True)
    codes, classes = _encode_classes(y)
    if len(codes) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(codes)}")
    if codes.min() < 0:
        missing = np.flatnonzero(codes < 0)
        raise ValueError(
            compose_message(
                t"{Y} is missing (NaN) in {len(missing)} rows, from row {missing[0]}; drop them"
            )
        )
    for label in classes:
        if isinstance(label, float) and not label.is_integer():
            raise ValueError(
                compose_message(
                    t"Unknown label type: {Y} is continuous, with {label}; it needs classes"
                )
            )

    weights = None if sample_weight is None else _read_sample_weights(sample_weight, n_rows)
    sample_weights = weights
    if class_weight is not None:
        totals = np.bincount(codes, weights, len(classes))
        by_class = _resolve_class_weights(class_weight, classes, totals)[codes]
        weights = by_class if weights is None else weights * by_class
    rows = None
    if weights is not None and not weights.all():
        rows = np.flatnonzero(weights)
        if len(rows) == 0:
            raise ValueError("all weights are zero, so no row is left to fit")
        codes, weights = codes[rows], weights[rows]
        sample_weights = None if sample_weights is None else sample_weights[rows]
    return Target(classes, codes.astype(np.uint32), weights, rows, sample_weights)


def _encode_classes(y: Any) -> tuple[NDArray[np.intp], list[Any]]:
    """Each row's class index (-1 if missing), and the classes as `np.unique(y)` gives them.

    scikit-learn's metrics rely on those values and that order, so text is not normalized.
    """
    indices, distinct = factorize("y", as_vector("y", y))
    used = np.flatnonzero(np.bincount(indices + 1, minlength=len(distinct) + 1)[1:])
    values = [distinct[index] for index in used]
    if any(isinstance(value, bytes) for value in values):
        raise TypeError("y holds bytes, which scikit-learn's metrics refuse; decode them to str")
    if not values or not all(isinstance(value, str) for value in values):
        return encode_categories(y, "y")
    class_indices = np.full(len(distinct) + 1, -1, dtype=np.intp)
    classes: dict[int, str] = {}
    for value, index, key in sorted(
        zip(values, used, encode_categories(values, "y")[0], strict=True)
    ):
        if key in classes:
            # Merged, they would differ from np.unique(y); apart, pos_label could mean either.
            raise ValueError(
                compose_message(
                    t"{Y} spells one class in two ways, {classes[key]!r} and {str(value)!r}. Use "
                    t"one spelling, or names that differ by more than case and spaces"
                )
            )
        if key >= 0:
            class_indices[index], classes[key] = len(classes), str(value)
    return class_indices[indices], list(classes.values())


def _read_sample_weights(given: Any, n_rows: int) -> NDArray[np.float64]:
    weights = np.array(np.asarray(given), dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but X has {n_rows} rows")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(compose_message(t"{_SAMPLE_WEIGHT} must be finite and not negative"))
    return weights


def _resolve_class_weights(
    given: Any, classes: list[Any], totals: NDArray[Any]
) -> NDArray[np.float64]:
    if isinstance(given, str) and given == "balanced":
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    if not isinstance(given, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {given!r}")
    # A fold of a cross-validation may lack a class, so extra keys alone are no mistake.
    keys_by_index = dict(zip(find_labels(classes, list(given)), given, strict=True))
    if -1 in keys_by_index and len(keys_by_index) <= len(classes):
        raise ValueError(f"class_weight names {keys_by_index[-1]!r}, but the classes are {classes}")
    weights = [
        given[keys_by_index[class_index]] if class_index in keys_by_index else 1
        for class_index in range(len(classes))
    ]
    named = zip(classes, weights, strict=True)
    return np.array([check_number(f"class_weight[{c!r}]", weight, 0) for c, weight in named])
