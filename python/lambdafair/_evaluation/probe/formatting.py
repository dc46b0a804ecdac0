"""The printed summary of a probe."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from lambdafair._evaluation.distance_summary import describe_distance
from lambdafair._utils.formatting import format_percent
from lambdafair._utils.text_report import TextReport

if TYPE_CHECKING:
    from lambdafair._evaluation.probe.result import Probe

_MAX_SHOWN = 10


def describe_probe(result: Probe) -> TextReport:
    count = f"{'' if result.is_exact or result.is_proven else 'At least '}{result.n_violations:,}"
    headline = (
        f"{count} of {result.n_rows:,} rows ({format_percent(result.violation_rate)}) have a "
        "violating neighbour one feature away"
    )
    parts: list[str | pd.DataFrame] = [
        "Exact: every value of each feature is covered. Changing several at once may violate more."
        if result.is_exact
        else "The model is certified: its proof covers all inputs. The ratios are from a sample."
        if result.is_proven
        else f"The model was sampled, because {result.sampling_reason}. A search is no proof: "
        "these are lower bounds."
    ]
    if result.n_violations:
        by_count = result.by_column.sort_values("n_violations", ascending=False, kind="stable")
        counts = [
            [row.Index, f"{row.n_violations:,}", format_percent(row.violation_rate)]
            for row in by_count[by_count["n_violations"] > 0].head(_MAX_SHOWN).itertuples()
        ]
        parts += [
            f"A violation is a score that moves further than the distance plus {result.delta:g}:",
            pd.DataFrame(counts, columns=["column", "rows", "rate"]),
        ]
    parts += _describe_cliffs(result)
    at_cutoff = "" if result.cutoff is None else f" at the cutoff {result.cutoff:.6g}"
    parts += [
        f"Changing only {row.Index!r} changes the score of {row.n_changed:,} rows, and flips "
        f"the decision of {row.n_flips:,} ({row.flip_rate:.1%}){at_cutoff}."
        for row in result.flips.drop(index=list(result.untested), errors="ignore").itertuples()
    ]
    if result.cutoff is not None and not result.protected:
        parts.append(f"The decision is the second class from the cutoff {result.cutoff:.6g} up.")
    parts += [
        f"The score should never {'fall' if row.direction > 0 else 'rise'} with {row.Index!r}. It "
        f"does for {row.n_reversals:,} rows ({row.reversal_rate:.1%})"
        + (f", by up to {row.max_gap:.3g}." if row.n_reversals else ".")
        for row in result.monotonicity.itertuples()
    ]
    if result.untested:
        parts.append(f"No second value to try: {', '.join(map(repr, result.untested))}.")
    return TextReport(headline, parts + describe_distance(result.similarity, result.distance_from))


def _describe_cliffs(result: Probe) -> list[str | pd.DataFrame]:
    if result.cliffs.empty:
        return [f"No cliff found. The steepest ratio is {result.max_ratio:.3g}."]
    steepest = [
        [
            cliff.column,
            format_endpoints(cliff.low, cliff.high),
            *(f"{number:.3g}" for number in (cliff.gap, cliff.distance, cliff.ratio)),
        ]
        for cliff in result.cliffs.drop_duplicates("column").head(_MAX_SHOWN).itertuples()
    ]
    return [
        f"Cliffs, where the score jumps: {len(result.cliffs):,}. The steepest by column:",
        pd.DataFrame(steepest, columns=["column", "between", "gap", "distance", "ratio"]),
    ]


def format_endpoints(low: Any, high: Any) -> str:
    if low is None:
        return "two values"
    return " and ".join(
        f"{end:,.7g}" if isinstance(end, float) else str(end) for end in (low, high)
    )
