"""The tables of the probe, the certificate, the performance and the comparison, for display."""

from typing import Any

import numpy as np
import pandas as pd

from lambdafair._evaluation.probe import Probe
from lambdafair._evaluation.probe.formatting import format_endpoints
from lambdafair._evaluation.probe.thresholds import format_probe_rate
from lambdafair._report.assessment import Assessment
from lambdafair._report.group_tables import append_rows, find_headline_ratio, select_shown_groups
from lambdafair._report.performance import Performance
from lambdafair._report.provenance import get_model_name
from lambdafair._utils.formatting import format_number, format_percent

_MAX_PROBE_COLUMNS = 15
_DIRECTIONS = {
    "constant": "has no effect",
    "increasing": "never lowers it",
    "decreasing": "never raises it",
    "none": "not proven",
}


def format_probe_columns(probe: Probe) -> pd.DataFrame:
    counts = probe.by_column.sort_values("n_violations", ascending=False, kind="stable")
    # The endpoints of a categorical cliff could name a tiny group.
    cliffs = probe.cliffs[probe.cliffs["column"].isin(list(probe.similarity.scales or {}))]
    steepest = {
        cliff.column: f"{cliff.gap:.3g}, between {format_endpoints(cliff.low, cliff.high)}"
        for cliff in cliffs.drop_duplicates("column").itertuples()
    }
    rows = [
        [row.Index, format_probe_rate(probe, row.violation_rate), steepest.get(row.Index, "-")]
        for row in counts[counts["n_violations"] > 0].head(_MAX_PROBE_COLUMNS).itertuples()
    ]
    names = ["column changed", "people with a violating neighbour", "gap at the steepest jump"]
    return pd.DataFrame(rows, columns=names)


def format_probe_flips(probe: Probe) -> pd.DataFrame:
    rows = [
        [
            row.Index,
            format_probe_rate(probe, row.n_changed / probe.n_rows),
            format_probe_rate(probe, row.flip_rate),
        ]
        for row in probe.flips.drop(index=list(probe.untested), errors="ignore").itertuples()
    ]
    names = ["people whose score changes", "people whose decision changes"]
    return pd.DataFrame(rows, columns=["protected column changed", *names])


def format_certificate(certificate: pd.DataFrame) -> pd.DataFrame:
    unit = "log-odds" if (certificate["output"] == "log_odds").any() else "probability"
    rows = [
        [
            row.Index,
            format_number(row.scale) if row.type == "numeric" else "another label",
            "any" if np.isinf(row.allowed_change) else f"{row.allowed_change:.3g}",
            f"{row.proven_change:.3g}",
            _DIRECTIONS[row.direction] if row.type == "numeric" else "-",
        ]
        for row in certificate.itertuples()
    ]
    names = [f"allowed change in {unit}", f"proven largest change in {unit}"]
    direction = "effect of a higher value on the score"
    return pd.DataFrame(rows, columns=["column", "for a difference of", *names, direction])


def format_model_p_rules(model: Any) -> pd.DataFrame:
    names = {
        "feature": "protected feature",
        "p_rule": "p%-rule, new people",
        "p_rule_low": "its lower bound (95%)",
        "training_p_rule": "p%-rule, training people",
        "p_rule_at_lower_rate": "with 5 in 100 fewer selected",
        "p_rule_at_higher_rate": "with 5 in 100 more selected",
    }
    table = model.p_rule_table_.map(lambda ratio: format_percent(ratio, 1))
    return table.reset_index().rename(columns=names)


def format_model_calibration(model: Any) -> pd.DataFrame:
    rows = [
        [*row.Index, *map(_format_rate, (row.calibration_error, row.baseline_calibration_error))]
        for row in model.group_calibration_.itertuples()
    ]
    names = ["calibration error with the rule", "calibration error without it"]
    return pd.DataFrame(rows, columns=["protected feature", "group", *names])


def format_performance(performance: Performance) -> pd.DataFrame:
    tables = []
    for name, groups in performance.table.groupby("column", sort=False):
        groups = groups.droplevel("column")
        is_shown, pooled = select_shown_groups(groups["count"])
        rows = [
            [
                row.Index,
                f"{row.count:,}",
                _format_auc(row.auc),
                _format_rate(row.predicted_rate),
                _format_interval(row.observed_rate, row.observed_rate_low, row.observed_rate_high),
                _format_rate(row.calibration_error),
            ]
            for row in groups[is_shown].itertuples()
        ]
        names = ["group", "people", "AUC", "predicted rate", "observed rate (95% interval)"]
        table = pd.DataFrame(rows, columns=[*names, "calibration error"])
        tables.append(append_rows(table, pooled))
        tables[-1].insert(0, "protected column", name)
    return pd.concat(tables)


def format_comparison(first: Assessment, second: Assessment) -> pd.DataFrame:
    columns = [_summarize_assessment(assessment) for assessment in (first, second)]
    rows = [
        [measure, *(column.get(measure, "-") for column in columns)]
        for measure in dict.fromkeys([*columns[0], *columns[1]])
    ]
    return pd.DataFrame(rows, columns=["measure", "this model", "second model"])


def _summarize_assessment(assessment: Assessment) -> dict[str, str]:
    audit, probe = assessment.audit, assessment.probe
    summary = {"kind": get_model_name(assessment)}
    if assessment.check is not None:
        summary["verdict"] = assessment.check.status
    summary["proven for all people"] = "yes" if audit.is_certified else "no"
    if audit.is_certified:
        summary["people with a violating neighbour"] = "none, by proof"
    elif assessment.model is not None:
        summary["people with a violating neighbour"] = (
            "not probed" if probe is None else format_probe_rate(probe, probe.violation_rate)
        )
    summary["similar pairs treated alike"] = (
        "too few pairs" if audit.caution else format_percent(audit.fairness)
    )
    if assessment.groups:
        is_given = assessment.decisions.y_pred is not None
        summary["decision"] = "as given" if is_given else assessment.decisions.format_cutoff(audit)
        rate = next(iter(assessment.groups.values())).attrs["selection_rate"]
        summary["people with the favourable decision"] = _format_rate(rate)
    for name, table in assessment.groups.items():
        if headline := find_headline_ratio({name: table}):
            summary[f"p%-rule by {name}"] = format_percent(headline.ratio, 1)
    if assessment.performance is not None:
        overall = assessment.performance.table.iloc[0]
        summary["AUC"] = _format_auc(overall["auc"])
        summary["calibration error"] = _format_rate(overall["calibration_error"])
    return summary


def _format_auc(auc: float) -> str:
    return "-" if np.isnan(auc) else f"{auc:.3f}"


def _format_rate(rate: float) -> str:
    return "-" if np.isnan(rate) else f"{rate:.2%}"


def _format_interval(rate: float, low: float, high: float) -> str:
    return "-" if np.isnan(rate) else f"{rate:.2%} ({low:.2%} to {high:.2%})"
