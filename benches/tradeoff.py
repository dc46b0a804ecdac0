"""The cost of a 3 x 3 trade-off on Adult, in fits with `min_p_rule=0.8`. One thread."""

import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial

from sklearn.base import clone
from sklearn.model_selection import train_test_split

import lambdafair as lf
from certified_parity import load_adult
from harness import format_duration, print_row, print_table

GRID = {"strictness": [1, 5, 20], "min_p_rule": [None, 0.8, 0.9]}
MAX_RATIO = 4
ROUND_COUNT = 3


def measure_cpu_time(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def main() -> None:
    warnings.simplefilter("ignore", lf.exceptions.FairnessWarning)
    X, X_test, y, y_test = train_test_split(*load_adult(), test_size=0.2, random_state=0)
    print_table(["model", "protected", "trade-off", "one fit", "ratio", "target", "met"])
    for model_class in (lf.CertifiedForestClassifier, lf.CertifiedScorecardClassifier):
        for protected in (["sex"], ["race", "sex"]):
            model = model_class(protected=protected, pos_label=1, n_jobs=1)
            calls = [
                partial(lf.tradeoff, model, X, y, **GRID, test=(X_test, y_test)),
                partial(clone(model).set_params(min_p_rule=0.8).fit, X, y),
            ]
            rounds = [list(map(measure_cpu_time, calls)) for _ in range(ROUND_COUNT)]
            times = list(map(statistics.median, zip(*rounds, strict=True)))
            ratio = times[0] / times[1]
            print_row(
                model_class.__name__,
                ", ".join(protected),
                *map(format_duration, times),
                f"{ratio:.2f}",
                MAX_RATIO,
                "yes" if ratio <= MAX_RATIO else "no",
            )


if __name__ == "__main__":
    main()
