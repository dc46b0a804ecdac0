"""What a certified model saves about its `min_p_rule`. An undefined figure is None."""

from dataclasses import dataclass, fields
from typing import Any, Self, get_args, get_origin


@dataclass(frozen=True)
class GroupCalibration:
    """On the training rows. The baseline is the additive model without the rule."""

    group: str
    count: int
    baseline_bias: float | None
    baseline_calibration_error: float | None
    bias: float | None
    calibration_error: float | None


@dataclass(frozen=True)
class FeatureParity:
    name: str
    unknown_count: int
    uses_probabilities: bool
    # Estimated for new rows.
    p_rule: float | None
    p_rule_low: float | None
    # On the training rows.
    training_p_rule: float | None
    p_rule_at_lower_rate: float | None
    p_rule_at_higher_rate: float | None
    groups: list[GroupCalibration]


@dataclass(frozen=True)
class ParityMetadata:
    min_p_rule: float
    is_met: bool
    # Whether all rows, or nearly all, get one decision.
    is_degenerate: bool
    selection_rate: float
    baseline_selection_rate: float
    auc: float | None
    baseline_auc: float | None
    features: list[FeatureParity]

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        """Raises ValueError unless `stored` has the fields and types that `asdict` writes."""
        result: Self = _decode(stored, cls)
        return result


def _decode(value: Any, expected_type: Any) -> Any:
    if get_origin(expected_type) is list and type(value) is list:
        return [_decode(item, get_args(expected_type)[0]) for item in value]
    if hasattr(expected_type, "__dataclass_fields__") and type(value) is dict:
        return expected_type(*(_decode(value.get(f.name), f.type) for f in fields(expected_type)))
    if get_origin(expected_type) is list or not isinstance(value, expected_type):
        raise ValueError(f"estimator.summaries.parity holds {value!r:.40}, of the wrong type")
    return value
