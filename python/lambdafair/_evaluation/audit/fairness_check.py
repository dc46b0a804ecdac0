"""Whether an audit meets a minimum fairness, and whether it could have found unfairness."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, Literal

from lambdafair._data.groups import MIN_DISCLOSED_SIZE
from lambdafair._evaluation.audit.formatting import describe_audit
from lambdafair._evaluation.audit.pair_counts import MAX_DENSE_FRACTION
from lambdafair._utils.formatting import format_percent, format_value

if TYPE_CHECKING:
    from lambdafair._evaluation.audit.result import Audit

type Status = Literal["pass", "fail", "inconclusive"]

_MIN_COVERAGE = 0.5
# How many times rarer than by chance violations must be, and cross-group pairs may be.
_CHANCE_FACTOR = 10
_WIDEN_ADVICE = (
    "Count fewer features, give wider scales or lower weights, or use lambdafair.probe, which "
    "needs no pairs."
)
_PROOF_REASON = (
    "The model is certified under this policy: its proof covers every pair of people, so the "
    "checks of coverage and of shuffled scores do not apply."
)


@dataclass(frozen=True, repr=False)
class FairnessCheck:
    """The result of `Audit.check_fairness`, which is true only if the status is "pass".

    Attributes
    ----------
    status : {"pass", "fail", "inconclusive"}
        "inconclusive" means that the audit could not have detected unfairness.
    reasons : list of str
        Each cause of the status, with its remedy. A pass has none, unless it rests on a
        proof.
    min_fairness : float
        The minimum that was checked.

    Examples
    --------
    >>> import lambdafair as lf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"income": range(100), "sex": ["f", "m"] * 50})
    >>> scores = [0.2] * 50 + [0.8] * 50
    >>> similarity = lf.Similarity(scales={"income": 20})
    >>> result = lf.audit(X, scores, "sex", similarity)
    >>> bool(result.check_fairness(0.99))
    False
    """

    status: Status
    reasons: list[str]
    min_fairness: float
    _audit: "Audit" = field(compare=False)

    def __bool__(self) -> bool:
        return self.status == "pass"

    def __repr__(self) -> str:
        return describe_audit(self._audit, self).text()

    def _repr_html_(self) -> str:
        return describe_audit(self._audit, self).html()

    def _describe_groups_below_minimum(self) -> list[str]:
        """Name the groups whose own fairness the pooled value hides, the lowest first."""
        if self.status == "fail" or not self._audit.protected:
            return []
        groups = self._audit.per_group.sort_values("fairness", kind="stable")
        descriptions = [
            f"{format_value(group.Index[1])} in {group.Index[0]!r} "
            f"({format_percent(group.fairness)}, {group.n_people:,} people)"
            for group in groups[groups["n_people"] >= MIN_DISCLOSED_SIZE].itertuples()
            if not _meets_minimum(group.n_violations, group.n_similar, self.min_fairness)
        ]
        prefix = "The fairness of these groups is below the minimum: "
        return [f"{prefix}{'; '.join(descriptions)}."] if descriptions else []


def check_fairness(audit: Audit, min_fairness: float) -> FairnessCheck:
    if not _meets_minimum(audit.n_violations, audit.n_similar_pairs, min_fairness):
        reason = (
            f"Fairness is {format_percent(audit.fairness)}, below the minimum of "
            f"{min_fairness:.10g}. "
            "Inspect the worst pairs, then repair the scores or fit a fair or certified model."
        )
        return FairnessCheck("fail", [reason], min_fairness, audit)
    reasons = []
    if not audit.is_certified:
        reasons += _check_coverage(audit) or _check_dense_regions(audit, min_fairness)
        reasons += _check_shuffled_scores(audit, min_fairness)
    reasons += _check_cross_group_pairs(audit)
    status: Status = "inconclusive" if reasons else "pass"
    if audit.is_certified:
        reasons.append(_PROOF_REASON)
    return FairnessCheck(status, reasons, min_fairness, audit)


def _meets_minimum(violation_count: int, pair_count: int, min_fairness: float) -> bool:
    """True if `pair_count` is 0, since an undefined fairness is not below the minimum."""
    if not pair_count:
        return True
    # As floats, 1 - 7/100 is below 0.93.
    exact = 1 - Fraction(violation_count, pair_count)
    return 1 - violation_count / pair_count >= min_fairness or exact >= Fraction(repr(min_fairness))


def _check_coverage(audit: Audit) -> list[str]:
    if audit.caution:
        return [f"Coverage is too low: {audit.caution}. {_WIDEN_ADVICE}"]
    if audit.coverage < _MIN_COVERAGE:
        return [
            f"Coverage is too low: only {format_percent(audit.coverage, 1)} of the rows have a "
            f"similar row, and half are required. {_WIDEN_ADVICE}"
        ]
    return []


def _check_dense_regions(audit: Audit, min_fairness: float) -> list[str]:
    dense = audit._dense_region_counts
    advice = "Remove duplicated and placeholder rows, or audit them separately."
    if dense.coverage < _MIN_COVERAGE:
        return [
            f"Identical rows supply the coverage: it is {format_percent(dense.coverage, 1)}, "
            "and half is required, once exact copies are not compared and no set of identical "
            "rows counts as "
            f"over {MAX_DENSE_FRACTION:.0%} of the table. {advice} {_WIDEN_ADVICE}"
        ]
    other_pair_count = audit.n_similar_pairs - dense.pair_count
    if dense.pair_count > other_pair_count and not _meets_minimum(
        audit.n_violations, other_pair_count, min_fairness
    ):
        return [
            f"Identical rows with equal scores supply {dense.pair_count:,} of the "
            f"{audit.n_similar_pairs:,} similar pairs, and fairness over the other pairs is only "
            f"{format_percent(1 - audit.n_violations / other_pair_count)}. {advice}"
        ]
    return []


def _check_shuffled_scores(audit: Audit, min_fairness: float) -> list[str]:
    counts = audit.n_violations, audit._shuffled_violation_count
    if not _meets_minimum(counts[1], audit.n_similar_pairs, min_fairness):
        return []
    condition = ""
    if not audit.n_violations and counts[1] < _CHANCE_FACTOR:
        # Scores of a narrow range leave too few violations to compare, whatever they depend on.
        span = "0 to 1" if audit.similarity.output == "probability" else "4 in log-odds"
        counts, condition = audit._stretched_violation_counts, f" when stretched to span {span}"
    if _CHANCE_FACTOR * counts[0] <= counts[1]:
        return []
    return [
        f"Shuffled scores meet the minimum too, at {format_percent(audit.fairness_shuffled)}, with "
        f"{counts[1]:,} violations against the real scores' {counts[0]:,}{condition}. The "
        "distance allows almost any gap between these scores: give wider scales, lower weights "
        "or a smaller delta, or raise the minimum."
    ]


def _check_cross_group_pairs(audit: Audit) -> list[str]:
    # Without similar pairs, low coverage is the whole cause.
    counts = audit._cross_group_counts if audit.n_similar_pairs else {}
    return [
        f"Similar pairs almost never cross the groups of {name!r}: {pairs.cross_count:,} of "
        f"{pairs.pair_count:,} do, where chance gives {float(pairs.expected_fraction):.1%}. "
        "Features of the distance separate these groups: leave out its proxies, which the report "
        "lists, or give them wider scales or lower weights."
        for name, pairs in counts.items()
        if _CHANCE_FACTOR * pairs.cross_count < pairs.expected_fraction * max(pairs.pair_count, 1)
    ]
