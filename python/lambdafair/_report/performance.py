"""AUC and calibration, for all rows and by protected group."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair._data.groups import MIN_DISCLOSED_SIZE
from lambdafair._stats.intervals import Floats, compute_wilson_interval

if TYPE_CHECKING:
    from lambdafair.metrics._memberships import Memberships

ALL_ROWS = "(everybody)"
_MAX_BIN_COUNT = 10
# Each bin of a calibration curve has at least this many rows.
_MIN_BIN_SIZE = 100
_MAX_CURVES = 6


@dataclass(frozen=True)
class Performance:
    """Rates are of the rarer outcome, so that one of a few per cent keeps its digits."""

    is_favourable_outcome: bool
    # Indexed by (column, group). The first row is ("", ALL_ROWS).
    table: pd.DataFrame
    # By column, then by group: the predicted and the observed rate in each bin of the scores.
    curves: dict[str, dict[str, Floats]]


def measure_performance(
    probabilities: Floats, outcomes: NDArray[np.bool_], features: Mapping[str, Memberships]
) -> Performance:
    """`probabilities` are of the favourable outcome, which `outcomes` marks."""
    is_favourable = bool(outcomes.mean() < 0.5)
    if not is_favourable:
        probabilities, outcomes = 1 - probabilities, ~outcomes
    rows = {("", ALL_ROWS): _measure_rows(probabilities, outcomes)}
    curves: dict[str, dict[str, Floats]] = {}
    for name, memberships in features.items():
        labels = memberships.groups.names
        if memberships.probabilities is not None:
            estimates = _estimate_groups(probabilities, outcomes, memberships)
            rows |= {(name, label): row for label, row in zip(labels, estimates, strict=True)}
            continue
        codes = memberships.groups.codes
        indices = pd.Series(codes).groupby(codes).indices
        largest = np.argsort(-memberships.count_rows(), kind="stable")[:_MAX_CURVES]
        for code, label in enumerate(labels):
            group = probabilities[indices[code]], outcomes[indices[code]]
            rows[name, label] = _measure_rows(*group)
            if code in largest and len(indices[code]) >= _MIN_BIN_SIZE:
                curves.setdefault(name, {})[label] = _compute_curve(*group)[:2]
    columns = ["count", "auc", "predicted_rate", "observed_rate"]
    columns += ["observed_rate_low", "observed_rate_high", "calibration_error"]
    index = pd.MultiIndex.from_tuples(list(rows), names=["column", "group"])
    table = pd.DataFrame(list(rows.values()), index, columns)
    table.attrs["outcome"] = "favourable" if is_favourable else "unfavourable"
    return Performance(is_favourable, table, curves)


def _measure_rows(probabilities: Floats, outcomes: NDArray[np.bool_]) -> dict[str, float]:
    from sklearn.metrics import roc_auc_score

    if (count := len(outcomes)) < MIN_DISCLOSED_SIZE:
        return {"count": count}
    predicted, observed, sizes = _compute_curve(probabilities, outcomes)
    rate = float(outcomes.mean())
    return _describe_rates(count, float(probabilities.mean()), rate, count) | {
        "auc": roc_auc_score(outcomes, probabilities) if 0 < rate < 1 else np.nan,
        "calibration_error": float(np.abs(predicted - observed) @ sizes / count),
    }


def _estimate_groups(
    probabilities: Floats, outcomes: NDArray[np.bool_], memberships: Memberships
) -> list[dict[str, float]]:
    """Group probabilities identify each group's means, but not its AUC."""
    predicted, observed = (
        memberships.estimate_rates(values).clip_rates() for values in (probabilities, outcomes)
    )
    counts = np.rint(memberships.count_rows()).astype(np.int64).tolist()
    return [
        {"count": count} if count < MIN_DISCLOSED_SIZE else _describe_rates(count, *estimates)
        for count, *estimates in zip(
            counts, predicted.rates, observed.rates, observed.effective_sizes, strict=True
        )
    ]


def _describe_rates(
    count: int, predicted: float, observed: float, effective_size: float
) -> dict[str, float]:
    low, high = compute_wilson_interval(np.array(observed), np.array(effective_size), 0.95)
    return {
        "count": count,
        "predicted_rate": predicted,
        "observed_rate": observed,
        "observed_rate_low": float(low),
        "observed_rate_high": float(high),
    }


def _compute_curve(probabilities: Floats, outcomes: NDArray[np.bool_]) -> Floats:
    """Three rows: the predicted rate, the observed rate and the size of each quantile bin."""
    count = len(outcomes)
    bin_count = min(max(count // _MIN_BIN_SIZE, 1), _MAX_BIN_COUNT)
    ordered = np.sort(probabilities)
    # Tied scores stay in one bin, so an edge is dropped if it would leave too few rows beside it.
    starts = [0]
    for start in np.searchsorted(ordered, ordered[np.arange(1, bin_count) * count // bin_count]):
        if start - starts[-1] >= _MIN_BIN_SIZE:
            starts.append(int(start))
    bins = np.searchsorted(ordered[starts[1:]], probabilities, side="right")
    sizes = np.bincount(bins)
    return np.array(
        [np.bincount(bins, probabilities) / sizes, np.bincount(bins, outcomes) / sizes, sizes]
    )
