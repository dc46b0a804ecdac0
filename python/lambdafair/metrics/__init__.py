"""Group fairness: the p%-rule, parity measures with fairlearn's names, and a per-group table."""

from lambdafair.metrics._parity import (
    demographic_parity_difference,
    demographic_parity_ratio,
    equal_opportunity_difference,
    equal_opportunity_ratio,
    equalized_odds_difference,
    equalized_odds_ratio,
    p_rule,
)
from lambdafair.metrics._table import group_table

__all__ = [
    "demographic_parity_difference",
    "demographic_parity_ratio",
    "equal_opportunity_difference",
    "equal_opportunity_ratio",
    "equalized_odds_difference",
    "equalized_odds_ratio",
    "group_table",
    "p_rule",
]
