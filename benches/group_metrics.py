"""The p%-rule and the group table against fairlearn."""

import fairlearn.metrics as fairlearn
import numpy as np
import pandas as pd
from sklearn.metrics import zero_one_loss

from harness import compare_timings, print_header, time_call
from lambdafair import datasets, metrics

TARGET = 50
N_RESAMPLES = 100
RATES = {
    "selection_rate": fairlearn.selection_rate,
    "error_rate": zero_one_loss,
    "true_positive_rate": fairlearn.true_positive_rate,
    "false_negative_rate": fairlearn.false_negative_rate,
    "false_positive_rate": fairlearn.false_positive_rate,
}


def compute_decisions(loans: datasets.Dataset) -> pd.Series:
    return (loans.X["credit_score"] >= 660).astype(int)


def benchmark_p_rule(kind: str, loans: datasets.Dataset, groups: pd.Series) -> None:
    decisions, results = compute_decisions(loans), {}

    def run_lambdafair() -> None:
        results["lambdafair"] = metrics.p_rule(decisions, sensitive_features=groups, pos_label=1)

    def run_fairlearn() -> None:
        results["peer"] = fairlearn.demographic_parity_ratio(
            loans.y, decisions, sensitive_features=groups
        )

    compare_timings(
        f"p%-rule, 1M rows, {kind}",
        time_call(run_lambdafair),
        {"fairlearn": time_call(run_fairlearn)},
        TARGET,
    )
    np.testing.assert_allclose(results["lambdafair"], results["peer"])


def benchmark_group_table(loans: datasets.Dataset) -> None:
    decisions, groups, tables = compute_decisions(loans), loans.X[list(loans.protected)], {}

    def run_lambdafair() -> None:
        tables["lambdafair"] = metrics.group_table(
            decisions, y_true=loans.y, sensitive_features=groups, pos_label=1
        )

    def run_fairlearn() -> None:
        tables["peer"] = fairlearn.MetricFrame(
            metrics=RATES,
            y_true=loans.y,
            y_pred=decisions,
            sensitive_features=groups,
            n_boot=N_RESAMPLES,
            ci_quantiles=[0.025, 0.975],
            random_state=0,
        ).by_group

    job = f"group table with intervals, {len(decisions):,} rows, 4 groups"
    compare_timings(
        job,
        time_call(run_lambdafair),
        {f"MetricFrame, {N_RESAMPLES} resamples": time_call(run_fairlearn)},
        TARGET,
    )
    expected = tables["peer"].set_axis(tables["peer"].index.map(", ".join))
    np.testing.assert_allclose(tables["lambdafair"].loc[expected.index, list(RATES)], expected)


def main() -> None:
    print_header()
    loans = datasets.make_loans(1_000_000)
    sex = loans.X["sex"]
    benchmark_p_rule("integer groups", loans, sex.cat.codes.astype(int))
    benchmark_p_rule("category groups", loans, sex)
    benchmark_p_rule("text groups", loans, sex.astype(str))
    benchmark_p_rule("Python strings", loans, sex.astype(object))
    benchmark_group_table(datasets.make_loans(20_000))


if __name__ == "__main__":
    main()
