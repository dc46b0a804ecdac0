"""Measures a fitted model's p%-rules, and what meeting them has cost."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.groups import MIN_DISCLOSED_SIZE
from lambdafair._estimators.decision_settings import DecisionSettings
from lambdafair._estimators.target import Target
from lambdafair._model.decision import Cutoff, decide
from lambdafair._model.parity_metadata import FeatureParity, GroupCalibration, ParityMetadata
from lambdafair._stats.ranking import compute_auc
from lambdafair.metrics._confusion import Floats
from lambdafair.metrics._memberships import Memberships

# The p%-rule is also measured at selection rates this far from the model's.
_RATE_OFFSET = 0.05
_CALIBRATION_BIN_COUNT = 10
# Nearly one decision for all rows meets any p%-rule. So the rarer decision must keep this
# fraction of the rows that it has without the rule.
_MIN_RARER_DECISION_FRACTION = 0.1


def verify_parity(
    min_p_rule: float,
    features: dict[str, Memberships],
    target: Target,
    probabilities: Floats,
    class_indices: NDArray[np.intp],
    baseline_scores: Floats,
    decision_corrections: Floats,
) -> ParityMetadata:
    """`probabilities` and `class_indices` are the model's output for the training rows."""
    settings, scores = target.decision, probabilities[:, 1]
    class_index = 1 if settings.favourable_index is None else settings.favourable_index
    decisions, baseline_decisions = (
        class_indices.astype(np.float64),
        _decide(baseline_scores, settings),
    )
    rate, baseline_rate = (
        float(np.mean(d == class_index)) for d in (decisions, baseline_decisions)
    )
    offset_settings = replace(settings, favourable_index=class_index, cutoff=None, row_weights=None)
    offset_decisions = [
        _decide(scores, replace(offset_settings, selection_rate=r)) if 0 < r < 1 else None
        for r in (rate - _RATE_OFFSET, rate + _RATE_OFFSET)
    ]
    is_degenerate = min(rate, 1 - rate) <= _MIN_RARER_DECISION_FRACTION * min(
        baseline_rate, 1 - baseline_rate
    )

    results = []
    for name, memberships in features.items():
        estimates = [
            (np.nan, np.nan)
            if values is None
            else _core.estimate_p_rule(memberships.to_core(), values, settings.favourable_index)
            for values in (decisions + decision_corrections, decisions, *offset_decisions)
        ]
        p_rule, p_rule_low = map(_to_optional, estimates[0])
        training, lower, higher = (_to_optional(value) for value, _ in estimates[1:])
        results.append(
            FeatureParity(
                name,
                int(np.count_nonzero(memberships.find_unknown_rows())),
                memberships.probabilities is not None,
                p_rule,
                p_rule_low,
                training,
                lower,
                higher,
                groups=_measure_calibration(
                    memberships, target, class_index, baseline_scores, scores
                ),
            )
        )
    reaches_bound = all(r.p_rule_low is not None and r.p_rule_low >= min_p_rule for r in results)
    return ParityMetadata(
        min_p_rule=min_p_rule,
        is_met=reaches_bound and not is_degenerate,
        is_degenerate=is_degenerate,
        selection_rate=rate,
        baseline_selection_rate=baseline_rate,
        auc=_to_optional(compute_auc(scores, target.codes == 1)),
        baseline_auc=_to_optional(compute_auc(baseline_scores, target.codes == 1)),
        features=results,
    )


def _decide(scores: Floats, settings: DecisionSettings) -> Floats:
    """1 where the second class is decided, and otherwise 0."""
    cutoff = _core.resolve_cutoff(settings, scores)
    probabilities = np.column_stack([1 - scores, scores])
    return decide(probabilities, cutoff and Cutoff(*cutoff)).astype(np.float64)


def _measure_calibration(
    memberships: Memberships, target: Target, class_index: int, *models: Floats
) -> list[GroupCalibration]:
    """Each group's mean error and expected calibration error, under each of `models`."""
    columns = []
    for scores in models:
        errors = (scores - target.codes) * (1 if class_index == 1 else -1)
        edges = np.quantile(scores, np.linspace(0, 1, _CALIBRATION_BIN_COUNT + 1)[1:-1])
        bins = np.searchsorted(edges, scores)
        by_bin = [
            memberships.estimate_rates(errors * (bins == index), target.sample_weights).rates
            for index in range(_CALIBRATION_BIN_COUNT)
        ]
        columns += [np.sum(by_bin, axis=0), np.abs(by_bin).sum(axis=0)]
    rows = zip(memberships.groups.names, memberships.count_rows(), *columns, strict=True)
    return [
        GroupCalibration(label, round(size), *map(_to_optional, errors))
        for label, size, *errors in rows
        if size >= MIN_DISCLOSED_SIZE
    ]


def _to_optional(value: float) -> float | None:
    """JSON has no NaN."""
    return None if np.isnan(value) else float(value)
