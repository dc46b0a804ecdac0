"""Text formatting of an audit. Rows appear by position, never by value."""

from typing import TYPE_CHECKING

import pandas as pd

from lambdafair._evaluation.distance_summary import describe_distance
from lambdafair._utils.formatting import format_percent, format_percent_up, format_rounded_down
from lambdafair._utils.text_report import TextReport

if TYPE_CHECKING:
    from lambdafair._evaluation.audit.fairness_check import FairnessCheck
    from lambdafair._evaluation.audit.result import Audit

_MAX_SHOWN = 5
_MAX_NAMED_COLUMNS = 3


def describe_audit(
    audit: Audit, check: FairnessCheck | None = None, row_numbering: str = "by position in X"
) -> TextReport:
    """Return the status if `check` is given, then the coverage, then the fairness."""
    parts: list[str | pd.DataFrame] = []
    headline = f"Fairness is undefined: none of the {audit.n_rows:,} people is similar to another"
    if audit.n_similar_pairs:
        headline = describe_coverage(audit)
        caveat = ", too thin to rely on" if audit.caution else ""
        parts.append(
            f"Fairness {_format_fairness(audit.fairness)} among {audit.n_rows:,} people{caveat}"
        )
        margin = f" plus {audit.delta:g}" if audit.delta else ""
        parts.append(
            f"In {audit.n_violations:,} of {audit.n_similar_pairs:,} similar pairs, the scores lie "
            f"further apart than the two people's distance{margin}."
        )
    if audit.caution:
        parts += _describe_low_coverage(audit)
    else:
        parts.append(
            f"Over all pairs, similar or not, it is {_format_fairness(audit.fairness_all_pairs)}."
        )
    if len(audit.worst_pairs):
        parts += [f"Worst pairs, {row_numbering}:", format_worst_pairs(audit, _MAX_SHOWN)]
    parts += describe_distance(audit.similarity, audit.distance_from)
    parts.append(f"Protected: {', '.join(map(repr, audit.protected)) or 'no column'}.")
    if check is None:
        return TextReport(headline, parts)
    status = f"Status: {check.status}, for a minimum fairness of {check.min_fairness:.10g}"
    notes = [*check.reasons, *check._describe_groups_below_minimum()]
    return TextReport(status, [*(f"- {note}" for note in notes), headline, *parts])


def describe_coverage(audit: Audit) -> str:
    # Both fractions are rounded toward the unfavourable side.
    return (
        f"Coverage: {format_percent(audit.coverage, 1)} of the people have a similar person; "
        f"{format_percent_up(audit.violation_rate, 1)} are in at least one violation."
    )


def _format_fairness(value: float) -> str:
    return f"{format_rounded_down(value, 4):.4f}"


def _describe_low_coverage(audit: Audit) -> list[str]:
    if audit.n_rows == 1:
        return []
    columns = audit.separating_columns
    column_list = ", ".join(
        f"{name!r} ({term:.2f})" for name, term in columns.head(_MAX_SHOWN).items() if term
    )
    explanation = (
        f"People are similar below a distance of 1, and the nearest other person is typically "
        f"{columns.sum():.2f} away. The columns that add most are {column_list}."
    )
    advice = (
        "Count fewer columns or give wider scales, or use lambdafair.probe, which makes the "
        "neighbours that this table lacks."
    )
    return [explanation, advice] if column_list else [advice]


def format_worst_pairs(audit: Audit, n_pairs: int) -> pd.DataFrame:
    rows = []
    for a, b, distance, score_distance, _, *terms in audit.worst_pairs.head(n_pairs).itertuples(
        index=False
    ):
        sorted_terms = sorted(zip(terms, audit.similarity.columns, strict=True), reverse=True)
        causes = [f"{name} {term:.3f}" for term, name in sorted_terms[:_MAX_NAMED_COLUMNS] if term]
        rows.append(
            [
                f"{a}, {b}",
                f"{score_distance:.3f}",
                f"{distance:.3f}",
                ", ".join(causes) or "nothing",
            ]
        )
    return pd.DataFrame(rows, columns=["rows", "gap", "distance", "mostly from"])
