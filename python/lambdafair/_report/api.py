"""One HTML page about a model's fairness, for readers who do not write code."""

import html
import os
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lambdafair._data.frame import ColumnRefs, Frame, as_refs, read_frame
from lambdafair._data.label_lookup import is_recoding
from lambdafair._data.similarity import (
    FrozenSimilarity,
    Similarity,
    exclude_columns,
    find_unconfigured_columns,
    resolve_similarity,
)
from lambdafair._evaluation.audit import Audit, audit
from lambdafair._evaluation.audit.fairness_check import FairnessCheck
from lambdafair._evaluation.model_introspection import is_model
from lambdafair._evaluation.probe import Probe
from lambdafair._model.decision import CutoffLike
from lambdafair._report.assessment import Assessor
from lambdafair._report.group_metrics import Decisions, read_protected_features
from lambdafair._report.proxies import find_excluded_columns, find_proxies, read_inputs
from lambdafair._utils.atomic_write import atomic_write
from lambdafair._utils.optional_dependencies import import_extra
from lambdafair._utils.validation import check_number

DEFAULT_TITLE = "Are similar people treated alike?"


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The result of `report`.

    Attributes
    ----------
    html : str
        The page. It embeds its styles and images, runs no script and fetches nothing.
    audit : Audit
        The audit that the page describes.
    groups : dict of DataFrame
        `metrics.group_table` for each protected column and for their intersection; empty
        without `pos_label`. A group of under 10 rows has only its count.
    proxies : DataFrame
        Each `input` and `protected` column with their `association`, from 0 to 1.
    check : FairnessCheck or None
        The verdict, if `min_fairness` was given: that of `audit.check_fairness`, except that it
        is "fail" if the probe's violation rate is above 1 - `min_fairness`, and at best
        "inconclusive" if an uncertified model could not be probed.
    probe : Probe or None
        The probe of the model; None for scores without a model.
    performance : DataFrame or None
        With `y_true`, for all rows and each protected group: count, auc, predicted_rate,
        observed_rate with its 95% interval, and calibration_error. The rates are of the rarer
        outcome, which `attrs["outcome"]` names. A group of under 10 rows has only its count.

    Examples
    --------
    >>> import lambdafair as lf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"income": range(100), "sex": ["f", "m"] * 50})
    >>> scores = [0.2] * 50 + [0.8] * 50
    >>> similarity = lf.Similarity(scales={"income": 20})
    >>> result = lf.report(X, scores, "sex", similarity, min_fairness=0.99)
    >>> result.audit.n_rows
    100
    """

    html: str
    audit: Audit
    groups: dict[str, pd.DataFrame]
    proxies: pd.DataFrame
    check: FairnessCheck | None = None
    probe: Probe | None = None
    performance: pd.DataFrame | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page atomically.

        Parameters
        ----------
        path : str or path-like
            The file to write.

        Examples
        --------
        >>> import lambdafair as lf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"income": range(100), "sex": ["f", "m"] * 50})
        >>> scores = [0.2] * 50 + [0.8] * 50
        >>> similarity = lf.Similarity(scales={"income": 20})
        >>> result = lf.report(X, scores, "sex", similarity, min_fairness=0.99)
        >>> result.save("report.html")
        """
        with atomic_write(path) as temporary_path:
            temporary_path.write_text(self.html, encoding="utf-8", errors="backslashreplace")

    def __repr__(self) -> str:
        return f"Report on {self.audit.n_rows:,} people; write it with .save('report.html')"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles away from the notebook's.
        size = "width: 100%; height: 40rem; border: 0"
        return f'<iframe sandbox style="{size}" srcdoc="{html.escape(self.html)}"></iframe>'


def report(
    X: Any,
    scores: Any,
    protected: ColumnRefs = (),
    similarity: Similarity | None = None,
    delta: float = 0.0,
    *,
    min_fairness: float | None = None,
    pos_label: Any = None,
    cutoff: CutoffLike = None,
    y_pred: Any = None,
    y_true: Any = None,
    pos_outcome: Any = None,
    reference: Any = None,
    group_probabilities: Any = None,
    compare_with: Any = None,
    title: str = DEFAULT_TITLE,
    show_rows: bool = False,
    n_jobs: int | None = None,
    verbose: bool | int | None = None,
) -> Report:
    """Audit individual fairness, and describe the result in a self-contained HTML page.

    Parameters
    ----------
    X : table of shape (n_rows, n_columns)
        The rows. Each column that is not protected and not of weight 0 counts in the
        distance. A column that a model is known not to read counts only if `similarity`
        names it.
    scores : array-like of shape (n_rows,) or (n_rows, n_classes), str or fitted model
        Class probabilities, the name of the column of X that has them, or a model that
        predicts them. A lambdafair model supplies its frozen distance and protected
        columns. A model is also probed. A certified model adds its certificate, and a
        lambdafair tree its rules.
    protected : column name or sequence of column names, default=()
        Columns that add 0 to the distance, and that define the groups.
    similarity : Similarity, default=None
        The distance. If None, the model's own, or else scales estimated from X.
    delta : float, default=0.0
        The amount δ by which a score distance may exceed the distance between two rows.
    min_fairness : float, default=None
        If given, the page begins with the status and the reasons of `Report.check`.
    pos_label : label, default=None
        The favourable decision, which adds each group's selection rate. For scores without
        a model, 1 means that a high score is favourable and 0 that a low one is.
        If None, a lambdafair model's own.
    cutoff : float or dict, default=None
        The probability of the second class at or above which it is decided; `{"bad": 0.1}`
        names the class. The name is required if the first class is favourable, unless the
        classes are 0 and 1. If None, a model's `predict` decides, and other scores are
        thresholded at 0.5.
    y_pred : array-like of shape (n_rows,) or str, default=None
        The actual decisions, for the rates by group, or the name of their column in X.
    y_true : array-like of shape (n_rows,) or str, default=None
        The true outcomes, which add each group's error rates, AUC and calibration, or the name
        of their column in X. A column that holds `y_pred` or `y_true` does not count in the
        distance.
    pos_outcome : label, default=None
        The favourable label of `y_true`, if it is not `pos_label`.
    reference : label or mapping of protected column to label, default=None
        The group that impact ratios divide by. If None, the group of at least 30 rows with
        the highest selection rate.
    group_probabilities : table of shape (n_rows, n_groups) or dict of tables, default=None
        One column per group, as in `metrics.group_table`, for a feature named "group"; or such
        a table per feature. For a protected column, it applies to the rows of unknown group.
    compare_with : array-like, str or fitted model, default=None
        A second model or its scores, measured under the same distance, `pos_label` and
        `cutoff`, and shown beside the first. Bare scores are read as probabilities of the first
        model's classes, at its cutoff. It does not change the verdict.
    title : str, default="Are similar people treated alike?"
        The title of the page.
    show_rows : bool, default=False
        Whether to show the distance's and the protected columns for the rows of the worst
        pairs. Otherwise the page has only their positions.
    n_jobs : int, default=None
        The number of threads in this process. If None, all cores.
    verbose : bool or int, default=None
        Whether to show progress. If None, it appears on a terminal after two seconds.

    Returns
    -------
    Report
        The page, with its tables.

    Examples
    --------
    >>> import lambdafair as lf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"income": range(100), "sex": ["f", "m"] * 50})
    >>> scores = [0.2] * 50 + [0.8] * 50
    >>> similarity = lf.Similarity(scales={"income": 20})
    >>> result = lf.report(X, scores, "sex", similarity, min_fairness=0.99)
    >>> result.check.status
    'fail'
    """
    # Imported late, since the command's plain audit comes through this module and needs no SciPy.
    from lambdafair.metrics._inputs import check_same_rows

    require_extra()
    if min_fairness is not None:
        min_fairness = check_number("min_fairness", min_fairness, 0, 1)
    frame, protected = read_frame(X), as_refs(protected)
    y_pred, y_true = (
        frame.column(frame.resolve_column(given, parameter)) if isinstance(given, str) else given
        for parameter, given in [("y_pred", y_pred), ("y_true", y_true)]
    )
    check_same_rows(
        X=X if isinstance(X, pd.DataFrame) else range(frame.n_rows), y_pred=y_pred, y_true=y_true
    )
    given_similarity = similarity
    if not is_model(scores) and not isinstance(similarity, FrozenSimilarity):
        if isinstance(compare_with, str):
            name = frame.resolve_column(compare_with, "compare_with")
            similarity = exclude_columns([name], similarity)
        similarity = _exclude_outcome_columns(
            frame, protected, resolve_similarity(similarity), [y_pred, y_true]
        )
    model = scores if is_model(scores) else None
    decisions = Decisions.create(
        scores,
        pos_label,
        cutoff=cutoff,
        y_pred=y_pred,
        y_true=y_true,
        pos_outcome=pos_outcome,
        reference=reference,
    )
    result = audit(frame, scores, protected, similarity, delta, n_jobs=n_jobs, verbose=verbose)
    excluded_columns = find_excluded_columns(frame, result, model, given_similarity)
    features = read_protected_features(result, X, group_probabilities)
    assessor = Assessor(frame, features, min_fairness, {"n_jobs": n_jobs, "verbose": verbose})
    return build_report(
        assessor, result, model, compare_with, excluded_columns, decisions, title, show_rows
    )


def _exclude_outcome_columns(
    frame: Frame, protected: ColumnRefs, similarity: Similarity, outcomes: list[Any]
) -> Similarity:
    """An outcome column in the distance would separate the pairs that must be compared."""
    from lambdafair.metrics._inputs import read_columns

    given = [read_columns(y, name="outcomes")[0][1] for y in outcomes if y is not None]
    protected_columns = frame.resolve_columns(protected, "protected")
    names = [
        name
        for name in find_unconfigured_columns(frame, similarity)
        if name not in protected_columns
    ]
    copies = [name for name in names for y in given if is_recoding(name, frame.column(name), y)]
    return exclude_columns(copies, similarity)


def require_extra() -> None:
    for module in ("jinja2", "matplotlib"):
        import_extra(module, extra="plots", purpose="A report")


def build_report(
    assessor: Assessor,
    result: Audit,
    model: Any,
    compare_with: Any,
    excluded_columns: list[str],
    decisions: Decisions,
    title: str,
    show_rows: bool,
) -> Report:
    from lambdafair._report.page import Page

    first = assessor.assess_scores(result, model, decisions)
    second = None if compare_with is None else assessor.assess_comparison(first, compare_with)
    proxies = find_proxies(read_inputs(assessor.X, result, excluded_columns), result._groups)
    page = Page(title, first, second, excluded_columns, proxies, show_rows)
    performance = None if first.performance is None else first.performance.table
    return Report(
        page.render(), result, first.groups, proxies, first.check, first.probe, performance
    )
