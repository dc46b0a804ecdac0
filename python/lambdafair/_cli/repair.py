"""`lambdafair repair`."""

from argparse import Namespace

import numpy as np

from lambdafair._cli import inputs
from lambdafair._cli.output import EXIT_SUCCESS, print_diagnostic
from lambdafair._evaluation.repair import repair
from lambdafair._stats.total_variation import compute_total_variation


def run(options: Namespace) -> int:
    inputs.check_output(options, options.output, is_table=True)
    audit_inputs = inputs.read_audit_inputs(options, read_all_columns=True)
    scores, names = audit_inputs.scores, options.score
    if not names:
        scores = audit_inputs.scores.predict_proba(audit_inputs.X)
        names = [f"probability_{label}" for label in audit_inputs.scores.classes_]
    repaired = repair(
        audit_inputs.X,
        audit_inputs.scores,
        audit_inputs.protected,
        audit_inputs.similarity,
        min_fairness=options.min_fairness,
        delta=options.delta,
        **inputs.get_execution_params(options),
    )
    before, after = (np.reshape(values, (len(scores), -1)) for values in (scores, repaired))
    inputs.write_output_table(options, audit_inputs.table, dict(zip(names, after.T, strict=True)))

    score_distances = compute_total_variation(after, before)
    print_diagnostic(
        "note",
        f"{np.count_nonzero(score_distances > 1e-9):,} of {len(score_distances):,} scores changed, "
        f"by at most {score_distances.max():.3f}; the mean change is {score_distances.mean():.4f}",
    )
    return EXIT_SUCCESS
