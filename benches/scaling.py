"""Every public job on extreme table shapes, at one size and at ten times it.

    python benches/scaling.py [--shapes tall,wide] [--jobs audit,repair] [--timeout SECONDS]
                              [--size-factor 0.1] [--cpu-time]

Each job runs once, in a forked process. Memory is how far that raised its peak, so it leaves out
the table itself. A job that uses a model needs that model's fit among --jobs. Needs Linux.
"""

import argparse
import contextlib
import functools
import importlib
import io
import os
import pickle
import tempfile
import time
import warnings
from pathlib import Path

import lightgbm
import numpy as np

import lambdafair as lf
from harness import format_duration, print_row, print_table, run_in_subprocess
from lambdafair._cli import main
from tables import make_gaussian_table


class Case:
    """A table with an outcome, a protected column and an unfair model's scores."""

    def __init__(self, X, y, similarity=None, **tree):
        rng = np.random.default_rng(0)
        self.X, self.y, self.tree = X.assign(group=rng.choice(["a", "b"], len(X))), y, tree
        self.columns, self.similarity = list(X), similarity
        self.fairness_params = {"protected": "group", "similarity": similarity}
        self.log_odds_params = {
            "protected": "group",
            "similarity": lf.Similarity(scales=similarity and similarity.scales, output="log_odds"),
        }
        self.monotonic_cst = dict.fromkeys(X.select_dtypes("number").columns[::2], 1)
        logits = 1.5 * np.eye(y.max() + 1)[y] + rng.normal(size=(len(y), y.max() + 1))
        self.scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


def convert_text_to_categories(X):
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def make_loans_case(n_rows):
    data = lf.datasets.make_loans(n_rows, random_state=7)
    return Case(data.X.drop(columns=list(data.protected)), data.y.to_numpy())


def make_many_categories_case(n_categories):
    X, y = make_gaussian_table(10 * n_categories, 3)
    return Case(X.assign(town=[f"t{row % n_categories}" for row in range(len(X))]), y)


def make_many_classes_case(n_rows):
    X, _ = make_gaussian_table(n_rows, 5)
    return Case(X, (X.sum(axis=1).rank().to_numpy(dtype=int) - 1) * 20 // n_rows)


def make_identical_case(n_rows):
    X, y = make_gaussian_table(n_rows, 5)
    return Case(X * 0, y)


def make_all_similar_case(n_rows):
    X, y = make_gaussian_table(n_rows, 4)
    return Case(X, y, lf.Similarity(scales=dict.fromkeys(X, 25)))


def make_half_missing_case(n_rows):
    X, y = make_gaussian_table(n_rows, 10)
    return Case(X.mask(np.random.default_rng(1).random(X.shape) < 0.5), y)


def make_many_leaves_case(n_leaves):
    return Case(*make_gaussian_table(13 * n_leaves, 6), max_depth=None, min_samples_leaf=5)


# Each shape's table, what its size counts, and the smaller size.
SHAPES = {
    "tiny": (make_loans_case, "rows", 200),
    "tall": (make_loans_case, "rows", 100_000),
    "wide": (lambda n_columns: Case(*make_gaussian_table(2000, n_columns)), "columns", 100),
    "labels": (make_many_categories_case, "labels in a column", 1000),
    "classes": (make_many_classes_case, "rows in 20 classes", 2000),
    "identical": (make_identical_case, "identical rows", 10_000),
    "similar": (make_all_similar_case, "rows, all similar", 2000),
    "missing": (make_half_missing_case, "rows, half missing", 10_000),
    "leaves": (make_many_leaves_case, "leaves or so", 1000),
}

MODELS = {
    "fair tree": lambda c: lf.FairTreeClassifier(**c.fairness_params, **c.tree),
    "certified tree": lambda c: lf.CertifiedTreeClassifier(**c.fairness_params, **c.tree),
    "certified forest": lambda c: lf.CertifiedForestClassifier(**c.fairness_params),
    "scorecard": lambda c: lf.CertifiedScorecardClassifier(**c.fairness_params, pos_label=1),
    "log-odds scorecard": lambda c: lf.CertifiedScorecardClassifier(**c.log_odds_params),
    "monotonic forest": lambda c: lf.CertifiedForestClassifier(
        **c.fairness_params, monotonic_cst=c.monotonic_cst
    ),
    "min_p_rule forest": lambda c: lf.CertifiedForestClassifier(
        **c.fairness_params, min_p_rule=0.99, pos_label=1
    ),
    "selection_rate forest": lambda c: lf.CertifiedForestClassifier(
        **c.fairness_params, selection_rate=0.85, pos_label=1
    ),
    "adversarial": lambda c: lf.AdversarialClassifier(protected="group", pos_label=1),
    "FCART": lambda c: lf.published.FCARTClassifier(0.5, 0.2, protected="group"),
}
USES = {
    "predict": lambda c, model: model.predict_proba(c.X),
    "explain": lambda c, model: model.explain(c.X).top(),
    "reasons": lambda c, model: model.explain(c.X, label=1).reasons(pos_label=1),
    "certificate_": lambda c, model: model.certificate_,
    "points": lambda c, model: (model.points_table(), model.predict_points(c.X)),
    "stability": lambda c, model: lf.stability(model, c.X),
    "probe": lambda c, model: lf.probe(model, c.X),
    "rules": lambda c, model: (model.rules(), model.leaf_table()),
    "plot": lambda c, model: lf.plots.tree(model),
    "to_onnx": lambda c, model: model.to_onnx("model.onnx"),
    "to_sql": lambda c, model: model.to_sql("applicants", "postgresql"),
    "save and load": lambda c, model: (model.save("copy.json"), lf.load("copy.json")),
}
COMMON_USES = ["predict", "explain", "reasons", "stability", "to_onnx", "to_sql", "save and load"]
# The models that are not listed are only fitted.
USED_BY = {
    "fair tree": [*COMMON_USES, "probe", "rules", "plot"],
    "certified tree": [*COMMON_USES, "probe", "rules", "plot", "certificate_"],
    "certified forest": [*COMMON_USES, "certificate_"],
    "scorecard": [*COMMON_USES, "certificate_", "points"],
    "adversarial": ["predict", "to_onnx"],
}
LIGHTGBM_USES = {"exact probe": lf.probe, "stability": lf.stability}


def run_command(*arguments):
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as log,
    ):
        status = main(list(arguments))
    if status == 2:
        raise ValueError(log.getvalue())


def run_table_command(case, name, *options):
    distance = ["--columns", ",".join(case.columns), "--protected", "group"]
    if case.similarity:
        distance += ["--scales", ",".join(f"{c}={s}" for c, s in case.similarity.scales.items())]
    run_command(name, "table.csv", *options, *([] if name == "predict" else distance))


def plan_group_checks(case):
    groups = case.X.group.mask(np.arange(len(case.X)) % 5 == 0)
    return lf.imputation.which_to_check(case.y, sensitive_features=groups, pos_label=1, n_checks=20)


CALLS = {
    "audit": lambda c: str(lf.audit(c.X, c.scores, **c.fairness_params)),
    "repair": lambda c: lf.repair(c.X, c.scores, **c.fairness_params),
    "repair to 0.99": lambda c: lf.repair(c.X, c.scores, **c.fairness_params, min_fairness=0.99),
    "log-odds audit": lambda c: str(lf.audit(c.X, c.scores, **c.log_odds_params)),
    "log-odds repair": lambda c: lf.repair(c.X, c.scores, **c.log_odds_params),
    "certified tradeoff": lambda c: lf.tradeoff(MODELS["certified forest"](c), c.X, c.y),
    "tradeoff": lambda c: lf.tradeoff(MODELS["fair tree"](c), c.X, c.y),
    "report": lambda c: lf.report(c.X, c.scores, **c.fairness_params, pos_label=1),
    "group table": lambda c: lf.metrics.group_table(c.y, sensitive_features=c.X.group, pos_label=1),
    "imputation": plan_group_checks,
}
# Each command's options, after the table and the distance.
COMMANDS = {
    "fit": "fit --target y -o command.json",
    "fit forest": "fit --kind certified-forest --target y -o forest.json",
    "predict": "predict --model command.json -o out.csv",
    "predict --reasons": "predict --model forest.json --reasons --favourable 1 -o out.csv",
    "audit": "audit --score score --json",
    "repair": "repair --score score -o out.csv",
    "probe": "probe --model lightgbm.txt --json",
    "tradeoff": "tradeoff --target y --json",
}
CALLS |= {
    f"command {name}": lambda c, line=line: run_table_command(c, *line.split())
    for name, line in COMMANDS.items()
}
CALLS["command export"] = lambda c: run_command(
    "export", "--model", "forest.json", "--dialect", "duckdb", "--table", "applicants"
)


def jobs(case):
    """Each job's name, and a function that prepares it and returns the call to time."""

    def fit(kind):
        return lambda: MODELS[kind](case).fit(case.X, case.y).save(kind)

    def use(kind, name):
        return functools.partial(USES[name], case, lf.load(kind))

    def fit_lightgbm():
        model = lightgbm.LGBMClassifier(verbose=-1).fit(convert_text_to_categories(case.X), case.y)
        model.booster_.save_model("lightgbm.txt")
        Path("lightgbm.pickle").write_bytes(pickle.dumps(model))

    def use_lightgbm(function):
        model = pickle.loads(Path("lightgbm.pickle").read_bytes())
        X = convert_text_to_categories(case.X)
        return functools.partial(function, model, X, **case.fairness_params)

    for kind in MODELS:
        yield f"{kind}: fit", functools.partial(fit, kind)
        for name in USED_BY.get(kind, []):
            yield f"{kind}: {name}", functools.partial(use, kind, name)
    yield "LightGBM: fit", lambda: fit_lightgbm
    for name, function in LIGHTGBM_USES.items():
        yield f"LightGBM: {name}", functools.partial(use_lightgbm, function)
    yield from ((name, lambda c=call: functools.partial(c, case)) for name, call in CALLS.items())


def measure(prepare, timeout, clock):
    """Seconds and megabytes, or the reason why there are none."""

    def without_result():
        call = prepare()
        return lambda: call() is None

    try:
        return run_in_subprocess(without_result, timeout, clock)
    except FileNotFoundError:
        return "no model"
    except TimeoutError as error:
        return str(error)
    except ValueError as error:
        return f"ValueError: {str(error).strip()[:60]}"


def run(case, patterns, timeout, clock):
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        selected = [(name, job) for name, job in jobs(case) if any(w in name for w in patterns)]
        if any(name.startswith("command") for name, _ in selected):
            case.X.assign(y=case.y, score=case.scores[:, 1]).to_csv("table.csv", index=False)
        return {name: measure(prepare, timeout, clock) for name, prepare in selected}


def format_cell(result):
    return (
        result if isinstance(result, str) else f"{format_duration(result[0])}, {result[1]:,.0f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", default=",".join(SHAPES))
    parser.add_argument("--jobs", default="", help="parts of their names")
    parser.add_argument("--timeout", type=float, default=60)
    parser.add_argument("--size-factor", type=float, default=1, help="multiplies every size")
    parser.add_argument("--cpu-time", action="store_true", help="instead of wall-clock time")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    warnings.simplefilter("ignore")
    os.environ["MPLBACKEND"] = "Agg"
    # Imported here, so that no job's time includes it.
    for name in lf.__all__:
        getattr(lf, name)
    for module in ["matplotlib.pyplot", "onnx", "pyarrow.csv"]:
        importlib.import_module(module)

    for shape in options.shapes.split(","):
        make, unit, size = SHAPES[shape]
        size = round(size * options.size_factor)
        small, large = (
            run(make(n), options.jobs.split(","), options.timeout, clock) for n in (size, 10 * size)
        )
        print_table([shape, f"{size:,} {unit}", f"{10 * size:,}", "growth"])
        for name in small:
            timed = not isinstance(small[name], str) and not isinstance(large[name], str)
            growth = f"{large[name][0] / small[name][0]:.1f}x" if timed else ""
            print_row(name, format_cell(small[name]), format_cell(large[name]), growth)
