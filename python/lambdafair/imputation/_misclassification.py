"""How imputation errors mix two groups' selection rates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lambdafair._utils.validation import check_number
from lambdafair.imputation._bounds import bounds
from lambdafair.imputation._counts import (
    Counts,
    PerGroup,
    compute_min_max_ratio,
    describe_small_groups,
    read_group_fractions,
    read_group_values,
    require_counts,
)
from lambdafair.metrics._confusion import Floats, divide

ROUNDING_TOLERANCE = 1e-12
# A two-sided test at the 0.1% level.
_CRITICAL_Z = 3.29

INDEPENDENT_MISSINGNESS = "within each group, being unknown is independent of the decision"
NO_SAMPLING_ERROR = "the counts are large enough to ignore sampling error"


@dataclass(frozen=True)
class MisclassificationModel:
    """Two groups, and their true fractions of the unknown rows."""

    counts: Counts
    mix: Floats

    @classmethod
    def from_counts(cls, counts: Counts, mix: PerGroup | None) -> Self:
        require_counts(counts)
        require_two_groups(counts)
        if mix is not None:
            return cls(counts, read_group_fractions(counts.groups, mix, "mix"))
        if not any(counts.known):
            raise ValueError("no row has a known group, so mix must give the groups' fractions")
        return cls(counts, np.array(counts.known) / sum(counts.known))

    @property
    def true_p_rule(self) -> float:
        return compute_min_max_ratio(self.counts.rates)

    def compute_mixing_matrix(self, errors: Floats) -> Floats:
        """Row s: the distribution of the true group among the rows labelled s."""
        row_counts = (
            np.diag(self.counts.known)
            + build_confusion_matrix(errors) * self.counts.unknown * self.mix
        )
        return divide(row_counts, row_counts.sum(axis=1, keepdims=True))

    def compute_observed_p_rule(self, errors: Floats) -> float:
        return compute_min_max_ratio(self.compute_mixing_matrix(errors) @ self.counts.rates)

    def explain_undefined(self) -> tuple[str, ...]:
        """The reason why the p%-rule of the known rows is undefined, if it is."""
        for group, n_known in zip(self.counts.groups, self.counts.known, strict=True):
            if n_known < 2:
                return (f"undefined: group {group!r} has fewer than two known people",)
        if not any(self.counts.known_selected):
            return ("undefined: nobody of known group was selected",)
        return ()

    def build_result_fields(
        self, *notes: str, extra_assumptions: tuple[str, ...] = ()
    ) -> dict[str, Any]:
        """The fields that every result has."""
        fractions = zip(self.mix, self.counts.groups, strict=True)
        return {
            "bounds": bounds(self.counts),
            "notes": (
                *notes,
                *self._describe_contradiction(),
                *describe_small_groups(self.counts.groups, self.counts.known),
            ),
            "assumptions": (
                INDEPENDENT_MISSINGNESS,
                "within each group, imputation errors are independent of the decision",
                "the unknown people are " + " and ".join(f"{s:.1%} {g!r}" for s, g in fractions),
                *extra_assumptions,
                NO_SAMPLING_ERROR,
            ),
        }

    def _describe_contradiction(self) -> tuple[str, ...]:
        """A z-test of the unknown rows' selection rate against the rate that the model implies."""
        counts, rates = self.counts, self.counts.rates
        if counts.unknown == 0 or np.isnan(rates).any():
            return ()
        expected, actual = self.mix @ rates, counts.unknown_selected / counts.unknown
        pooled = (sum(counts.known_selected) + counts.unknown_selected) / (
            sum(counts.known) + counts.unknown
        )
        variance = (
            pooled
            * (1 - pooled)
            * (1 / counts.unknown + self.mix**2 @ (1 / np.array(counts.known)))
        )
        if abs(actual - expected) <= _CRITICAL_Z * np.sqrt(variance) + ROUNDING_TOLERANCE:
            return ()
        return (
            f"the data contradict the assumptions: {actual:.1%} of the unknown people were "
            f"selected, where {expected:.1%} is expected. Revise the mix, or rely on the bounds",
        )


def build_confusion_matrix(errors: Floats) -> Floats:
    """Column s: the distribution of the imputed label in true group s."""
    return np.array([[1 - errors[0], errors[1]], [errors[0], 1 - errors[1]]])


def require_two_groups(counts: Counts) -> None:
    if len(counts.groups) != 2:
        raise ValueError(
            f"error rates are modelled for two groups, not {len(counts.groups)}. Merge groups, or "
            "use bounds or p_rule_from_probabilities, which take any number"
        )


def read_errors(counts: Counts, total_error: float | None, error_rates: PerGroup | None) -> Floats:
    """Each group's error rate, from exactly one of `total_error` and `error_rates`."""
    if total_error is not None and error_rates is None:
        return np.full(2, check_number("total_error", total_error, 0, 1) / 2)
    if error_rates is not None and total_error is None:
        errors = read_group_values(counts.groups, error_rates, "error_rates")
        if errors.sum() > 1 + ROUNDING_TOLERANCE:
            raise ValueError("error_rates sum to more than 1, which is worse than random labels")
        return errors
    raise TypeError("give either error_rates (one per group) or total_error (their sum)")


def read_split(counts: Counts, error_split: PerGroup | None) -> Floats:
    """Each group's fraction of the total error."""
    if error_split is None:
        return np.full(2, 0.5)
    return read_group_fractions(counts.groups, error_split, "error_split")


def solve_bounded(matrix: Floats, target: Floats, *, limit: float) -> Floats | None:
    """The unique solution of a linear system, or None if there is none within [0, limit]."""
    tolerance = 1e-9
    if np.isnan(matrix).any() or np.linalg.matrix_rank(matrix, rtol=tolerance) < len(target):
        return None
    solution = np.linalg.solve(matrix, target)
    if solution.min() < -tolerance or solution.max() > limit + tolerance:
        return None
    return np.clip(solution, 0, limit)
