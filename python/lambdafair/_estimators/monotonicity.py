"""Reads `monotonic_cst`."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lambdafair import _core
from lambdafair._data.frame import Frame
from lambdafair._utils.messages import Term, compose_message
from lambdafair.exceptions import FairnessWarning

# `target` loads scikit-learn, which the commands that audit do not need.
if TYPE_CHECKING:
    from lambdafair._estimators.target import Target

MONOTONIC_CST = Term("monotonic_cst", "--increasing or --decreasing")
# The z-score from which a correlation with the outcome is not taken for chance.
_MIN_Z_SCORE = 5.0
_PACKAGE_PREFIXES = (str(Path(__file__).parents[1]),)


def read_signs_by_column(
    monotonic_cst: Any, frame: Frame, term: Term = MONOTONIC_CST
) -> dict[str, int]:
    """The non-zero signs, from a mapping or, as in scikit-learn, one sign per column."""
    if monotonic_cst is None:
        return {}
    if isinstance(monotonic_cst, Mapping) or hasattr(monotonic_cst, "items"):
        pairs = [(frame.resolve_column(c, "monotonic_cst"), s) for c, s in monotonic_cst.items()]
    elif np.shape(monotonic_cst) == (len(frame.names),):
        pairs = list(zip(frame.names, monotonic_cst, strict=True))
    else:
        raise ValueError(
            f"monotonic_cst must map columns to 1, -1 or 0, or have one of these for each of the "
            f"{len(frame.names)} columns, not be {monotonic_cst!r:.80}"
        )
    signs: dict[str, int] = {}
    for name, sign in pairs:
        if isinstance(sign, bool | np.bool_) or np.ndim(sign) or sign not in (-1, 0, 1):
            raise ValueError(
                compose_message(t"{term} of column {name!r} must be 1, -1 or 0, not {sign!r}")
            )
        if signs.setdefault(name, int(sign)) != sign:
            raise ValueError(f"monotonic_cst has two different signs for column {name!r}")
    return {name: sign for name, sign in signs.items() if sign}


def read_monotonic_signs(
    monotonic_cst: Any, frame: Frame, table: _core.Table, n_classes: int
) -> list[int]:
    """One sign per feature of `table`, or none if no feature is constrained."""
    signs = read_signs_by_column(monotonic_cst, frame)
    if not signs:
        return []
    if n_classes > 2:
        raise ValueError(compose_message(t"{MONOTONIC_CST} needs two classes, not {n_classes}"))
    for feature in table.features:
        if feature.name in signs and not isinstance(feature, _core.NumericFeature):
            raise ValueError(
                compose_message(
                    t"{MONOTONIC_CST} names column {feature.name!r}, which is categorical and so "
                    t"has no order. Encode it as numbers, or drop the constraint"
                )
            )
    # A column that the model never reads has a constant effect, which meets either sign.
    return [signs.get(feature.name, 0) for feature in table.features]


def warn_if_signs_reversed(signs: list[int], table: _core.Table, target: Target) -> None:
    """Warn if the outcome opposes some constraints and supports none.

    That is the result of giving the signs for the first class, such as a favourable class 0.
    """
    z_scores = {
        feature.name: sign * _compute_correlation_z_score(column, target.codes)
        for feature, column, sign in zip(table.features, table.columns, signs, strict=False)
        if sign
    }
    opposed = [name for name, z_score in z_scores.items() if z_score < -_MIN_Z_SCORE]
    if opposed and max(z_scores.values()) <= _MIN_Z_SCORE:
        names, label = ", ".join(map(repr, opposed)), list(target.classes)[1]
        message = compose_message(
            t"{MONOTONIC_CST} applies to the probability of the second class, {str(label)!r}, "
            t"which in the training rows moves in the opposite direction with {names}. If you "
            t"meant the other class, reverse each direction"
        )
        warnings.warn(message, FairnessWarning, skip_file_prefixes=_PACKAGE_PREFIXES)


def _compute_correlation_z_score(column: Any, codes: Any) -> float:
    """Pearson's r times the root of the count of non-missing rows; 0 if r is undefined."""
    is_present = ~np.isnan(column)
    if (row_count := is_present.sum()) < 2:
        return 0.0
    with np.errstate(all="ignore"):
        correlation = np.corrcoef(column[is_present], codes[is_present])[0, 1]
    return float(np.nan_to_num(correlation) * np.sqrt(row_count))
