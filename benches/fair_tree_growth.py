"""How the λ-fair tree's time and memory grow. `--full` adds a million rows with scale="range"."""

import functools
import sys
from itertools import product

import numpy as np
import pandas as pd

import lambdafair as lf
from harness import format_duration, print_row, print_table, run_in_subprocess, time_call
from tables import make_gaussian_table


def prepare_fair_fit(loans, scale):
    model = lf.FairTreeClassifier(protected=loans.protected, similarity=lf.Similarity(scale))
    return lambda: model.fit(loans.X, loans.y).n_similar_pairs_


def time_categorical_fit(n_rows, exponent, scale):
    """On 12 numeric features, and 3,000 categories whose frequencies follow a power law."""
    X, y = make_gaussian_table(n_rows, 12)
    rng, frequencies = np.random.default_rng(1), np.arange(1.0, 3001) ** -exponent
    codes = rng.choice(3000, n_rows, p=frequencies / frequencies.sum())
    X["town"] = pd.Categorical.from_codes(codes, [f"t{code}" for code in range(3000)])
    y = y + rng.normal(size=3000)[codes] / 3 > 0.5
    model = lf.FairTreeClassifier(similarity=lf.Similarity(scale), n_jobs=1)
    return time_call(lambda: model.fit(X, y))


if __name__ == "__main__":
    unconstrained = lf.FairTreeClassifier(0, max_depth=8)
    print_table(["fit", "rows", "similar pairs", "time", "memory"])
    for scale, n_rows in [("std", 10**5), ("std", 10**6), ("range", 10**5), ("range", 10**6)]:
        if (scale, n_rows) != ("range", 10**6) or "--full" in sys.argv:
            loans = lf.datasets.make_loans(n_rows)
            elapsed, megabytes, pairs = run_in_subprocess(
                functools.partial(prepare_fair_fit, loans, scale)
            )
            cells = f"{n_rows:,}", f"{pairs:,}", format_duration(elapsed), f"{megabytes:,.0f} MB"
            print_row(f'defaults, scale="{scale}"', *cells)

    X, y = make_gaussian_table(10**6, 20)
    elapsed, megabytes, _ = run_in_subprocess(lambda: lambda: unconstrained.fit(X, y).get_depth())
    name = f"plain tree on 20 columns ({X.memory_usage().sum() / 2**20:.0f} MB)"
    print_row(name, f"{len(X):,}", "", format_duration(elapsed), f"{megabytes:,.0f} MB")

    print_table(["3,000 categories", "scale", "30,000 rows", "300,000 rows", "ratio", "target"])
    for (name, exponent), scale in product([("uniform", 0), ("Zipf", 1)], ["std", "range"]):
        small, large = (time_categorical_fit(n, exponent, scale) for n in (30_000, 300_000))
        print_row(
            name, scale, *map(format_duration, (small, large)), f"{large / small:.1f}x", "15x"
        )
