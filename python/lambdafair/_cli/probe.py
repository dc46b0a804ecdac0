"""`lambdafair probe`."""

import json
from argparse import Namespace

from lambdafair._cli import inputs
from lambdafair._cli.booster_file import load_booster
from lambdafair._cli.booster_inputs import read_booster_inputs
from lambdafair._cli.output import EXIT_BELOW_THRESHOLD, EXIT_SUCCESS, print_output
from lambdafair._evaluation.probe import Probe, probe
from lambdafair._evaluation.probe.thresholds import list_exceeded_limits


def run(options: Namespace) -> int:
    if (booster_file := load_booster(options.model)) is None:
        options.score = []
        own = inputs.read_audit_inputs(options)
        model, X, similarity = own.scores, own.data, own.similarity
    else:
        read = read_booster_inputs(options, booster_file)
        model, X, similarity = read.scores, read.X, read.similarity
    result = probe(
        model,
        X,
        options.protected,
        similarity,
        delta=options.delta,
        monotonic_cst=dict(options.monotonic),
        max_rows=options.max_rows,
        cutoff=options.cutoff,
        **inputs.get_execution_params(options),
    )
    status, reasons = _check_result(result, options.min_fairness)
    if options.json:
        check = {"status": status, "reasons": reasons, "min_fairness": options.min_fairness}
        print(json.dumps(check | result.to_dict(), indent=2, allow_nan=False))
    else:
        headline = f"{status.upper()} at --min-fairness {options.min_fairness:g}"
        print_output("\n".join([headline, *reasons, "", str(result)]))
    return EXIT_SUCCESS if status == "pass" else EXIT_BELOW_THRESHOLD


def _check_result(result: Probe, min_fairness: float) -> tuple[str, list[str]]:
    """The status ("pass", "fail" or "inconclusive") and its reasons."""
    if reasons := list_exceeded_limits(result, min_fairness):
        return "fail", reasons
    if result.is_exact or result.is_proven:
        return "pass", []
    return "inconclusive", [f"The rates are only lower bounds, because {result.sampling_reason}."]
