"""The command, from start to exit, beside the script that one would write instead."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
from sklearn.tree import DecisionTreeClassifier

import lambdafair as lf
from harness import compare_timings, print_header, time_call

NUMERIC_COLUMNS = ["income", "loan_amount", "credit_score", "debt_ratio"]
# Narrow enough that the pairs of a million rows fit in the peer's memory.
SCALES = [1000, 500, 5, 0.02]
COLUMNS = f"--columns {','.join(NUMERIC_COLUMNS)} --scales " + ",".join(
    map("{}={}".format, NUMERIC_COLUMNS, SCALES, strict=True)
)

# polars is the fastest reader and writer of CSV that scripts commonly use.
READ = f"import polars as pl\nt = pl.read_csv('in.csv')\nX = t[{NUMERIC_COLUMNS}].to_numpy()\n"
AUDIT = f"""{READ}
from scipy.spatial import cKDTree
X, p = X / {SCALES}, t['score'].to_numpy()
a, b = cKDTree(X).query_pairs(1 - 1e-9, p=1, output_type='ndarray').T
print(len(a), (abs(p[a] - p[b]) > abs(X[a] - X[b]).sum(axis=1) + 1e-9).sum())
"""
FIT = f"""{READ}
import pickle
from sklearn.tree import DecisionTreeClassifier
model = DecisionTreeClassifier(max_depth=12, min_samples_leaf=100).fit(X, t['repaid'])
open('peer.pickle', 'wb').write(pickle.dumps(model))
"""
PREDICT = f"""{READ}
import pickle
p = pickle.loads(open('peer.pickle', 'rb').read()).predict_proba(X)
t.with_columns(prediction=p.argmax(axis=1), p0=p[:, 0], p1=p[:, 1]).write_csv('peer.csv')
"""
# An installed package has its bytecode, so the warm-up may write it.
ENVIRONMENT = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
JOBS = {
    "audit": (f"audit in.csv --score score {COLUMNS} --json", "polars + cKDTree", AUDIT),
    "fit": (f"fit in.csv --target repaid {COLUMNS} -o m.json", "polars + scikit-learn", FIT),
    "predict": ("predict in.csv --model m.json -o out.csv", "polars + scikit-learn", PREDICT),
}


def main() -> None:
    print_header()
    with tempfile.TemporaryDirectory() as directory:

        def time_process(*arguments: str) -> float:
            command = [sys.executable, *arguments]
            run_options = {
                "cwd": directory,
                "check": True,
                "capture_output": True,
                "env": ENVIRONMENT,
            }
            return time_call(
                lambda: subprocess.run(command, **run_options), budget=2.5, max_repeats=5
            )

        for n_rows in (1000, 1_000_000):
            loans = lf.datasets.make_loans(n_rows)
            tree = DecisionTreeClassifier(max_depth=6).fit(
                loans.X[NUMERIC_COLUMNS][:5000], loans.y[:5000]
            )
            table = loans.X.assign(
                repaid=loans.y, score=tree.predict_proba(loans.X[NUMERIC_COLUMNS])[:, 1]
            )
            pl.from_pandas(table).write_csv(Path(directory) / "in.csv")
            for job, (command, peer, script) in JOBS.items():
                elapsed = time_process("-m", "lambdafair", *command.split())
                compare_timings(
                    f"{job}, {n_rows:,} rows", elapsed, {peer: time_process("-c", script)}, 2
                )


if __name__ == "__main__":
    main()
