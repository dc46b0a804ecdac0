"""Accuracy against the own fairness measure of IGD, iFair, PFR, GLIF and BuDRO, on one thread.

Prints the curves and draws docs/images/related_work.png. For each trade-off weight, every method
takes the setting with the highest validation accuracy + weight × fairness. A point is the mean of
those settings' test results over the folds.
"""

import argparse
import warnings
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Memory
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import lambdafair as lf
from baselines import measures, methods
from baselines.splits import Partition, load_split
from curves import compute_margin, draw_curve, format_margin, save_figure
from harness import print_table


class Comparison(NamedTuple):
    baseline: str
    method: str
    fairness: str
    accuracy: str = "accuracy"


FOLD_COUNTS = {"Adult": 2, "COMPAS": 5, "German": 5, "spouse": 5}
TRADE_OFF_WEIGHTS = np.linspace(0, 2, 101)
# GLIF and `repair` are quadratic in the rows of a batch.
MAX_BATCH_ROWS = 3000
FOREST_GRID = [*product(methods.STRICTNESS, [None]), *product([1, 10], [0.6, 0.8, 0.9])]
BALANCED_GRID = list(product([1, 5], [None, 0.4, 0.5, 0.6, 0.8, 0.9]))
GENERATORS = {
    "IGD": methods.generate_igd,
    "iFair": methods.generate_ifair,
    "PFR": methods.generate_pfr,
    "GLIF": methods.generate_glif,
    "repair": methods.generate_repair,
    "certified forest": partial(methods.generate_forest, grid=FOREST_GRID),
    "balanced certified forest": partial(
        methods.generate_forest, grid=BALANCED_GRID, class_weight="balanced"
    ),
}
COMPARISONS = [
    Comparison("IGD", "balanced certified forest", "p%-rule", "balanced accuracy"),
    Comparison("iFair", "certified forest", "yNN"),
    Comparison("PFR", "certified forest", "yNN"),
    Comparison("PFR", "certified forest", "decile consistency"),
    Comparison("GLIF", "repair", "yNN"),
]
SPOUSE = Comparison("BuDRO", "balanced certified forest", "1 − sex gap", "balanced accuracy")
# Two settings from the tuning notes in its authors' repository.
BUDRO = pd.DataFrame({SPOUSE.fairness: [1 - 0.111, 1 - 0.068], SPOUSE.accuracy: [0.815, 0.790]})


def compute_metrics(scores: np.ndarray, rows: Partition) -> dict[str, float]:
    decisions, labels, groups = scores > 0.5, rows.labels, rows.is_privileged
    return {
        "accuracy": (decisions == labels).mean(),
        "balanced accuracy": (decisions[labels].mean() + (~decisions[~labels]).mean()) / 2,
        "AUC": roc_auc_score(labels, scores),
        "selection rate": decisions.mean(),
        "p%-rule": measures.compute_p_rule(decisions, groups),
        "yNN": measures.compute_ynn(decisions, rows.neighbour_indices),
        "decile consistency": measures.compute_decile_consistency(decisions, rows.deciles, groups),
        "1 − sex gap": 1 - measures.compute_rate_gap(decisions, labels, groups),
    }


def evaluate_settings(data: str, fold: int, method: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The validation and the test metrics, with one row per setting."""
    training, validation, test = load_split(data, fold)
    is_batch_method = method in ("GLIF", "repair")
    if is_batch_method:
        validation, test = validation.take_rows(MAX_BATCH_ROWS), test.take_rows(MAX_BATCH_ROWS)
    flipped, validation_metrics, test_metrics = test.flip_groups(), {}, {}
    for setting, predict_scores in GENERATORS[method](training, validation):
        validation_metrics[setting] = compute_metrics(predict_scores(validation), validation)
        scores = predict_scores(test)
        test_metrics[setting] = compute_metrics(scores, test)
        if not is_batch_method:
            is_flipped = (predict_scores(flipped) > 0.5) != (scores > 0.5)
            test_metrics[setting]["flip rate"] = is_flipped.mean()
    return pd.DataFrame(validation_metrics).T, pd.DataFrame(test_metrics).T


def build_curve(memory: Memory, data: str, method: str, comparison: Comparison) -> pd.DataFrame:
    """The mean test metrics of the settings that each trade-off weight selects on validation."""
    selected = []
    for fold in range(FOLD_COUNTS[data]):
        validation, test = memory.cache(evaluate_settings)(data, fold, method)
        accuracy, fairness = validation[comparison.accuracy], validation[comparison.fairness]
        settings = [(accuracy + weight * fairness).idxmax() for weight in TRADE_OFF_WEIGHTS]
        selected.append(test.loc[settings].set_axis(TRADE_OFF_WEIGHTS))
    return (sum(selected) / len(selected)).drop_duplicates()


def report_comparison(
    ax: Axes, data: str, comparison: Comparison, ours: pd.DataFrame, theirs: pd.DataFrame
) -> str:
    """Print and draw both curves; return a summary of the margins at the baseline's points."""
    axes = [comparison.fairness, comparison.accuracy]
    curve, points = ours[axes].to_numpy(), theirs[axes].to_numpy()
    margins = np.array([compute_margin(curve, point) for point in points])
    table = pd.concat({comparison.baseline: theirs, comparison.method: ours})
    table = table.reindex(columns=[*axes, "AUC", "selection rate", "flip rate"])
    cells = table.map(lambda value: "" if np.isnan(value) else f"{value:.4f}")
    cells["margin"] = [*map(format_margin, margins), *[""] * len(ours)]
    print_table([data, *cells], ([name, *row] for (name, _), row in cells.iterrows()))

    draw_curve(ax, curve, comparison.method.removeprefix("balanced "))
    ax.plot(*points.T, "X", color="C1", label=comparison.baseline)
    ax.set(title=data, xlabel=comparison.fairness, ylabel=comparison.accuracy)
    ax.legend(fontsize="small")

    # A constant decision is perfectly consistent, so such a point is not counted.
    margins = margins[~((table["selection rate"][comparison.baseline] - 0.5).abs() > 0.49)]
    reached = margins[~np.isnan(margins)]
    parts = [f"{(margins >= 0).sum()} of {len(margins)}"]
    if len(reached):
        parts.append(f"{format_margin(reached.min())} to {format_margin(reached.max())}")
    if len(reached) < len(margins):
        parts.append(f"{len(margins) - len(reached)} not reached")
    return "; ".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", help="a directory for results; clear it when a method changes")
    memory = Memory(parser.parse_args().cache, verbose=0)
    warnings.simplefilter("ignore", lf.exceptions.FairnessWarning)
    figure = Figure((16, 12), layout="constrained")
    grid = figure.add_gridspec(4, len(COMPARISONS))
    summary = [[f"{c.baseline}, {c.fairness}"] for c in COMPARISONS]
    tables = ["Adult", "COMPAS", "German"]
    for (row, data), (column, comparison) in product(enumerate(tables), enumerate(COMPARISONS)):
        ours, theirs = (
            build_curve(memory, data, method, comparison)
            for method in (comparison.method, comparison.baseline)
        )
        ax = figure.add_subplot(grid[row, column])
        summary[column].append(report_comparison(ax, data, comparison, ours, theirs))
    ours = build_curve(memory, "spouse", SPOUSE.method, SPOUSE)
    ax = figure.add_subplot(grid[-1, 0])
    cell = report_comparison(ax, "Adult, spouse protocol", SPOUSE, ours, BUDRO)
    summary.append([f"{SPOUSE.baseline}, {SPOUSE.fairness}", cell, "", ""])
    print("\nThe baseline's points on or below our curve; our margin in points of accuracy")
    print_table(["baseline, measure", *tables], summary)
    save_figure(figure, "related_work.png")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
