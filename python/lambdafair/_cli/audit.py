"""`lambdafair audit`."""

import json
import warnings
from argparse import Namespace
from typing import Any

import pandas as pd

from lambdafair._cli import inputs
from lambdafair._cli.booster_file import load_booster
from lambdafair._cli.booster_inputs import read_booster_inputs
from lambdafair._cli.output import EXIT_BELOW_THRESHOLD, EXIT_SUCCESS, print_output
from lambdafair._evaluation.audit import Audit, audit
from lambdafair._evaluation.audit.fairness_check import FairnessCheck
from lambdafair._evaluation.audit.formatting import describe_audit
from lambdafair._evaluation.probe import Probe
from lambdafair._evaluation.probe.formatting import describe_probe
from lambdafair._report import api as report_api
from lambdafair._report.assessment import Assessor
from lambdafair._report.formatting import format_affected_rows
from lambdafair._report.group_metrics import ONE_DECISION_ADVICE, Decisions, read_protected_features
from lambdafair._report.group_tables import describe_reference, format_group_table, is_one_decision
from lambdafair._report.proxies import find_excluded_columns
from lambdafair._utils.formatting import format_percent
from lambdafair._utils.text_report import TextReport, as_json_values
from lambdafair.exceptions import FewSimilarPairsWarning


def run(options: Namespace) -> int:
    _check_options(options)
    outcome_columns = {"y_pred": options.decision, "y_true": options.target}
    outcome_columns = {role: name for role, name in outcome_columns.items() if name}
    extra_columns = [*outcome_columns.values(), *options.group_probabilities]
    extra_columns += options.compare_score
    if options.model and not options.score and (booster_file := load_booster(options.model)):
        audit_inputs = read_booster_inputs(options, booster_file, extra_columns)
    else:
        audit_inputs = inputs.read_audit_inputs(options, extra_columns)
    has_groups = audit_inputs.protected or options.group_probabilities
    if options.favourable is not None and not has_groups:
        raise ValueError("--favourable asks for rates by group, so name the groups in --protected")
    model = None if options.score else audit_inputs.scores
    decisions = Decisions.create(
        audit_inputs.scores,
        options.favourable,
        cutoff=options.cutoff,
        pos_outcome=options.favourable_outcome,
        reference=options.reference or None,
        **{
            role: inputs.read_outcomes(audit_inputs.data, name)
            for role, name in outcome_columns.items()
        },
    )
    with warnings.catch_warnings():
        # The printed result includes this warning.
        warnings.simplefilter("ignore", FewSimilarPairsWarning)
        settings = audit_inputs.protected, audit_inputs.similarity, options.delta
        result = audit(
            audit_inputs.X, audit_inputs.scores, *settings, **inputs.get_execution_params(options)
        )

    features = {}
    if options.report or decisions.pos_label is not None:
        names = options.group_probabilities
        probabilities = audit_inputs.data.select(names) if names else None
        features = read_protected_features(result, audit_inputs.X, probabilities)
    findings = None
    if options.report:
        execution_params = inputs.get_execution_params(options)
        report = report_api.build_report(
            Assessor(audit_inputs.X, features, options.min_fairness, execution_params),
            result,
            model,
            _read_comparison(options, audit_inputs),
            find_excluded_columns(audit_inputs.X, result, model, audit_inputs.similarity),
            decisions,
            options.title or report_api.DEFAULT_TITLE,
            options.show_rows,
        )
        report.save(options.report)
        groups, check, findings = report.groups, report.check, report.probe
    else:
        groups = decisions.build_tables(result, features)
        minimum = options.min_fairness
        check = None if minimum is None else result.check_fairness(minimum)
    if options.json:
        print(
            json.dumps(
                _build_json_output(result, decisions, groups, check, findings, options),
                indent=2,
                allow_nan=False,
            )
        )
    else:
        print_output(_format_text_output(result, decisions, groups, check, findings, options))
    return EXIT_SUCCESS if check is None or check.status == "pass" else EXIT_BELOW_THRESHOLD


def _read_comparison(options: Namespace, audit_inputs: inputs.AuditInputs) -> Any:
    """The second model's scores, or None."""
    names = options.compare_score
    return inputs.read_score_columns(audit_inputs.data, names) if names else None


def _check_options(options: Namespace) -> None:
    inputs.check_not_in_features(options, "--compare-score", options.compare_score)
    inputs.check_not_in_features(options, "--group-probabilities", options.group_probabilities)
    if options.compare_score and not options.report:
        raise ValueError("--compare-score needs --report, which shows the comparison")
    inputs.check_not_in_features(options, "--decision", [options.decision])
    inputs.check_not_in_features(options, "--target", [options.target])
    for option in ("decision", "target"):
        # A model may supply the label.
        if getattr(options, option) and options.favourable is None and options.score:
            raise ValueError(f"--{option} needs --favourable, the favourable class label")
    inputs.check_output(options, options.report)
    if options.report:
        report_api.require_extra()


def _build_json_output(
    result: Audit,
    decisions: Decisions,
    groups: dict[str, pd.DataFrame],
    check: FairnessCheck | None,
    findings: Probe | None,
    options: Namespace,
) -> dict[str, Any]:
    output: dict[str, Any] = {}
    if check is not None:
        output |= {
            "status": check.status,
            "reasons": check.reasons,
            "min_fairness": check.min_fairness,
            "passed": check.status == "pass",
        }
    output |= result.to_dict(details=options.details, rows=options.show_rows)
    if findings is not None:
        output["probe"] = findings.to_dict()
    if decisions.has_cutoff:
        output["decision"] = decisions.format_cutoff(result)
        output["same_decision"] = result.same_decision(decisions.resolve_cutoff(result))
    if groups:
        output["groups"] = {
            name: table.reset_index().to_dict("records") for name, table in groups.items()
        }
        output["references"] = {name: table.attrs["reference"] for name, table in groups.items()}
        output["warnings"] = [ONE_DECISION_ADVICE.command] if is_one_decision(groups) else []
    return as_json_values(output)


def _format_text_output(
    result: Audit,
    decisions: Decisions,
    groups: dict[str, pd.DataFrame],
    check: FairnessCheck | None,
    findings: Probe | None,
    options: Namespace,
) -> str:
    blocks = [describe_audit(result, check, "by row, counted from 0 below the header").text()]
    if findings is not None:
        blocks.append(f"{describe_probe(findings).headline}.")
    elif options.model and not (options.score or options.report or result.is_certified):
        blocks.append("Only the file's pairs were checked. --report also probes the model.")
    if options.details and not result.caution:
        low, high = map(format_percent, result.interval())
        blocks.append(
            f"The 95% interval, for all people like these, is {low} to {high}.\n"
            "The same scores shuffled at random would reach "
            f"{format_percent(result.fairness_shuffled)}."
        )
    if decisions.has_cutoff and result.n_similar_pairs:
        percentage = format_percent(result.same_decision(decisions.resolve_cutoff(result)))
        blocks.append(
            f"{percentage} get the same decision, which is {decisions.format_cutoff(result)}."
        )
    if options.show_rows and len(result.worst_pairs):
        blocks.append(
            TextReport("The people in the worst pairs:", [format_affected_rows(result)]).text()
        )
    for name, table in groups.items():
        headline = f"Decisions by {name}, where {str(decisions.pos_label)!r} is favourable:"
        blocks.append(
            TextReport(headline, [format_group_table(table), describe_reference(table)]).text()
        )
    if is_one_decision(groups):
        blocks.append(ONE_DECISION_ADVICE.command)
    if result.protected and not groups:
        blocks.append("For each group's rate of favourable decisions, add --favourable.")
    return "\n\n".join(blocks)
