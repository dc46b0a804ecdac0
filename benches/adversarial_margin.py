"""Whether a p%-rule that AdversarialClassifier calls met holds on 200,000 new loan applicants."""

import warnings

import numpy as np

import lambdafair as lf
from harness import print_row, print_table

MIN_P_RULE = 0.9
N_SEEDS = 20


def main() -> None:
    test_data = lf.datasets.make_loans(200_000, random_state=N_SEEDS)
    warnings.simplefilter("ignore", lf.exceptions.FairnessWarning)
    print_table(["rows", "fits", "called met", "of those, held", "estimate", "true", "accuracy"])
    for n_rows in (300, 1_000, 5_000):
        results = []
        for seed in range(N_SEEDS):
            loans = lf.datasets.make_loans(n_rows, random_state=seed)
            model = lf.AdversarialClassifier(MIN_P_RULE, protected="ethnicity", pos_label=1)
            decisions = model.fit(loans.X, loans.y).predict(test_data.X)
            true = lf.metrics.p_rule(
                decisions, sensitive_features=test_data.X["ethnicity"], pos_label=1
            )
            accuracy = np.mean(decisions == test_data.y)
            results.append((model.p_rule_met_, model.p_rule_["ethnicity"], true, accuracy))
        met, _, true, _ = np.transpose(results)
        means = (f"{mean:.3f}" for mean in np.mean(results, axis=0)[1:])
        print_row(f"{n_rows:,}", N_SEEDS, int(met.sum()), int(met @ (true >= MIN_P_RULE)), *means)


if __name__ == "__main__":
    main()
