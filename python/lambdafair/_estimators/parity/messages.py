"""The summary and the warnings of a fit with `min_p_rule`."""

import math
import warnings
from collections.abc import Mapping

from lambdafair._estimators.parity.inputs import MIN_P_RULE
from lambdafair._model.parity_metadata import FeatureParity, ParityMetadata
from lambdafair._utils.formatting import format_rounded_down
from lambdafair._utils.messages import Term, compose_message
from lambdafair.exceptions import FairnessWarning, PRuleNotMetWarning, UnknownGroupWarning

_MIN_INFORMATIVE_AUC = 0.6
_DECISION_RULE = Term("selection_rate or cutoff", "--selection-rate or --cutoff")


def warn_about_parity(parity: ParityMetadata, pos_label: object, stacklevel: int) -> None:
    unknown = {feature.name: feature.unknown_count for feature in parity.features}
    for message, category in [
        (format_unknown_groups(unknown), UnknownGroupWarning),
        (_format_auc_loss(parity), FairnessWarning),
        ("" if parity.is_met else _format_status(parity, pos_label), PRuleNotMetWarning),
    ]:
        if message:
            warnings.warn(message, category, stacklevel=stacklevel)


def format_parity_summary(parity: ParityMetadata, pos_label: object) -> str:
    lines = [
        _format_status(parity, pos_label),
        *map(_format_side_effects, parity.features),
        _format_auc_loss(parity),
        format_unknown_groups({f.name: f.unknown_count for f in parity.features}),
    ]
    return "\n".join(filter(None, lines))


def format_p_rules(bounds: Mapping[str, tuple[float, float]], pos_label: object) -> str:
    """`bounds` holds each protected feature's p%-rule and its lower bound, or NaN."""
    outcome = "the worse of the two outcomes" if pos_label is None else f"the outcome {pos_label!r}"
    per_feature = "; ".join(
        f"{name} undefined, as no row gets that outcome"
        if math.isnan(p_rule)
        else f"{name} {_format_ratio(p_rule)}, with a lower bound of {_format_ratio(low)}"
        for name, (p_rule, low) in bounds.items()
    )
    return f"The p%-rules for {outcome}: {per_feature}."


def format_unknown_groups(unknown_counts: Mapping[str, int]) -> str:
    counts = ", ".join(f"{n:,} in {name!r}" for name, n in unknown_counts.items() if n)
    return counts and (
        f"Rows of unknown group ({counts}) train the classifier, but are excluded from the "
        "p%-rules."
    )


def describe_auc_loss(before: float, after: float) -> str:
    """Uninformative scores satisfy any p%-rule, so a large loss of AUC needs a warning."""
    if not (before > _MIN_INFORMATIVE_AUC and after - 0.5 < (before - 0.5) / 2):
        return ""
    return (
        f"Debiasing removed over half of the AUC above 0.5: the AUC fell from "
        f"{before:.3f} to {after:.3f}."
    )


def to_float(value: float | None) -> float:
    return math.nan if value is None else value


def _format_auc_loss(parity: ParityMetadata) -> str:
    loss = describe_auc_loss(to_float(parity.baseline_auc), to_float(parity.auc))
    return loss and compose_message(t"{loss} Merge small groups, or lower {MIN_P_RULE}.")


def _format_status(parity: ParityMetadata, pos_label: object) -> str:
    bounds = {f.name: (to_float(f.p_rule), to_float(f.p_rule_low)) for f in parity.features}
    details, minimum = format_p_rules(bounds, pos_label), parity.min_p_rule
    if parity.is_met:
        return (
            f"It meets min_p_rule={minimum:g} with a margin for new people, at a selection rate "
            f"of {parity.selection_rate:.1%}. {details}"
        )
    if parity.is_degenerate:
        return compose_message(
            t"{MIN_P_RULE}={minimum:g} is not met: the model selects {parity.selection_rate:.1%} "
            t"of the training rows ({parity.baseline_selection_rate:.1%} without the rule), and "
            t"one decision for everybody is no evidence of parity. Set {_DECISION_RULE}."
        )
    return compose_message(
        t"{MIN_P_RULE}={minimum:g} is not met with a margin for new people. {details} A bound far "
        t"below its estimate means that a group is too small: merge it or add rows. Otherwise "
        t"training found no model that meets the rule within the features' constraints."
    )


def _format_side_effects(feature: FeatureParity) -> str:
    text = (
        f"{feature.name}: on the training rows the p%-rule is "
        f"{_format_ratio(feature.training_p_rule)}; at a selection rate 0.05 lower it is "
        f"{_format_ratio(feature.p_rule_at_lower_rate)}, and 0.05 higher "
        f"{_format_ratio(feature.p_rule_at_higher_rate)}."
    )
    if feature.groups:
        worst = max(feature.groups, key=lambda group: group.calibration_error or 0)
        text += (
            f" The largest calibration error is {to_float(worst.calibration_error):.3f}, for "
            f"{worst.group!r}; without the rule it is "
            f"{to_float(worst.baseline_calibration_error):.3f}."
        )
    if feature.uses_probabilities:
        text += (
            " These figures assume that the group probabilities are calibrated and, within each "
            "group, independent of the decision."
        )
    return text


def _format_ratio(ratio: float | None) -> str:
    return "undefined" if ratio is None else f"{format_rounded_down(ratio, 3):.3f}"
