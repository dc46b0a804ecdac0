"""The p%-rule when the protected attribute is missing in some rows, or is imputed with errors."""

from lambdafair.imputation._bounds import Bounds, bounds
from lambdafair.imputation._counts import Counts
from lambdafair.imputation._plot import plot
from lambdafair.imputation._probabilities import p_rule_from_probabilities
from lambdafair.imputation._recovery import recover, recover_from_labels
from lambdafair.imputation._results import Checks, ErrorLimit, ProbabilityEstimate, Shift
from lambdafair.imputation._sample_selection import CheckPlan, which_to_check
from lambdafair.imputation._sensitivity import after_imputation, max_error, min_checks

__all__ = [
    "Bounds",
    "CheckPlan",
    "Checks",
    "Counts",
    "ErrorLimit",
    "ProbabilityEstimate",
    "Shift",
    "after_imputation",
    "bounds",
    "max_error",
    "min_checks",
    "p_rule_from_probabilities",
    "plot",
    "recover",
    "recover_from_labels",
    "which_to_check",
]
