"""How often `p_rule_met_` and `p_rule_low` are wrong, on generated tables with a large hold-out."""

import warnings

import numpy as np
import pandas as pd

import lambdafair as lf
from harness import print_row, print_table

REPEAT_COUNT = 40
HOLD_OUT_ROW_COUNT = 50_000
MIN_P_RULE = 0.8
# The estimator, training rows, group fractions, noise columns, and further parameters.
CASES = {
    "two groups": (lf.CertifiedForestClassifier, 3000, (0.7, 0.3), 2, {}),
    "a 10% group": (lf.CertifiedForestClassifier, 3000, (0.9, 0.1), 2, {"selection_rate": 0.88}),
    "20 noise columns": (lf.CertifiedScorecardClassifier, 2000, (0.8, 0.2), 20, {}),
    "four groups": (lf.CertifiedScorecardClassifier, 8000, (0.4, 0.3, 0.2, 0.1), 2, {}),
    "probabilities": (lf.CertifiedScorecardClassifier, 5000, (0.7, 0.3), 2, {}),
}


def make_table(
    row_count: int, fractions: tuple[float, ...], noise_count: int, seed: int
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
    """Features, outcomes, groups, and calibrated probabilities of the groups."""
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(fractions, row_count)
    groups = (rng.random((row_count, 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
    values = rng.normal(size=(row_count, 3 + noise_count))
    values[:, 0] -= 1.5 * groups / (len(fractions) - 1)
    signal = values[:, 0] + 1.5 * values[:, 1] + 0.5 * values[:, 1] * values[:, 2]
    y = (signal + rng.logistic(size=row_count) > 0).astype(int)
    return pd.DataFrame(values).add_prefix("c"), y, groups, probabilities


def main() -> None:
    warnings.simplefilter("ignore", lf.exceptions.PRuleNotMetWarning)
    print_table(["table", "rows", "met", "met but below 0.8", "bound too high", "estimate", "true"])
    for name, (estimator, row_count, fractions, noise_count, parameters) in CASES.items():
        X_new, _, new_groups, _ = make_table(HOLD_OUT_ROW_COUNT, fractions, noise_count, 10**6)
        results = []
        for seed in range(REPEAT_COUNT):
            X, y, groups, probabilities = make_table(row_count, fractions, noise_count, seed)
            if name != "probabilities":
                probabilities = np.eye(len(fractions))[groups]
            model = estimator(min_p_rule=MIN_P_RULE, pos_label=1, n_jobs=1, **parameters)
            model.fit(X, y, group_probabilities=probabilities)
            true = lf.metrics.p_rule(
                model.predict(X_new), sensitive_features=new_groups, pos_label=1
            )
            results.append([model.p_rule_met_, *model.p_rule_table_.iloc[0, :2], true])
        is_met, estimates, bounds, true = np.array(results).T
        counts = [is_met.sum(), is_met @ (true < MIN_P_RULE), (bounds > true).sum()]
        means = (f"{values.mean():.3f}" for values in (estimates, true))
        print_row(name, f"{row_count:,}", *(f"{count:.0f}" for count in counts), *means)


if __name__ == "__main__":
    main()
