"""The search for violations of the Lipschitz condition near the rows of a table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lambdafair._data.frame import ColumnRef, ColumnRefs, read_frame
from lambdafair._data.preprocessing import PreparedTable
from lambdafair._data.similarity import Similarity
from lambdafair._estimators.monotonicity import read_signs_by_column
from lambdafair._evaluation.cutoffs import find_model_threshold, read_threshold
from lambdafair._evaluation.ensembles.compilation import compile_model, import_model
from lambdafair._evaluation.ensembles.trees import UnsupportedModelError
from lambdafair._evaluation.model_introspection import is_certified, is_model, unwrap_estimator
from lambdafair._evaluation.probe.exact import search_exactly
from lambdafair._evaluation.probe.result import Probe
from lambdafair._evaluation.probe.sampled import SampledSearch
from lambdafair._evaluation.score_input import prepare_table_for_model, read_scores
from lambdafair._evaluation.table_editor import take_table_rows
from lambdafair._model.decision import CutoffLike
from lambdafair._utils.execution import create_job
from lambdafair._utils.messages import Term, compose_message
from lambdafair._utils.validation import check_integer, check_number

_DEFAULT_SAMPLE_SIZE = 2000
_MONOTONIC_CST = Term("monotonic_cst", "--monotonic")


def probe(
    model: Any,
    X: Any,
    protected: ColumnRefs = (),
    similarity: Similarity | None = None,
    *,
    delta: float = 0.0,
    monotonic_cst: Mapping[ColumnRef, int] | Sequence[int] | None = None,
    max_rows: int | None = None,
    step: float = 0.01,
    cutoff: CutoffLike = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    verbose: bool | int | None = None,
) -> Probe:
    """Find each row's worst violation of individual fairness among single-feature changes.

    The result is exact for LightGBM, XGBoost, scikit-learn's trees, forests and gradient boosting,
    and lambdafair's hard trees. Any other model is sampled, which gives lower bounds.

    Parameters
    ----------
    model : fitted model or callable
        A model with `predict_proba`, a native booster, or a function from a table like X to
        probabilities. A lambdafair model supplies its frozen distance and protected columns.
    X : table of shape (n_rows, n_columns)
        The rows. Each column that is not protected and not of weight 0 counts in the
        distance. A column that a model is known not to read counts only if `similarity`
        names it.
    protected : column name or sequence of column names, default=()
        Columns that add 0 to the distance, and that define the groups.
    similarity : Similarity, default=None
        The distance. If None, the model's own, or else scales estimated from X.
    delta : float, default=0.0
        The amount by which a score distance may exceed the distance without a violation.
    monotonic_cst : dict or array-like of shape (n_columns,), default=None
        The expected effect (1, -1 or 0) of numeric features on the probability of the second of
        two classes. Changes in the other direction are reported in `Probe.monotonicity`.
    max_rows : int, default=None
        The maximum number of rows to perturb; a longer table is sampled. If None, all rows
        for an exact result, and 2000 otherwise.
    step : float, default=0.01
        The longest step across which a ratio is measured, in scales. An integer column
        changes by at least 1.
    cutoff : float or mapping of one class to float, default=None
        The probability at or above which the second of two classes, or the named class, is
        chosen. If None, the model's `predict` decides, with any cutoff of its own.
    random_state : int or None, default=0
        The seed of the sample.
    n_jobs : int, default=None
        The number of threads of the exact search. If None, all cores.
    verbose : bool or int, default=None
        Whether to show progress. If None, it appears on a terminal after two seconds.

    Returns
    -------
    Probe
        Each row's worst neighbour, and the steepest ratios with their locations.

    Examples
    --------
    >>> import lambdafair as lf
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y = X[:, 0] > 0
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> result = lf.probe(DecisionTreeClassifier().fit(X, y), X)
    >>> result.is_exact, result.violation_rate > 0.5
    (True, True)
    """
    if not is_model(model):
        if not callable(model):
            raise TypeError(
                "probe needs a fitted model with predict_proba, or a function of the table, not "
                f"{type(model).__name__}"
            )
        model = _FunctionModel(model)
    max_rows = None if max_rows is None else check_integer("max_rows", max_rows, 1)
    delta, step = check_number("delta", delta, 0, 1), check_number("step", step, 1e-6, 1)
    threshold = read_threshold(model, cutoff)
    rng = np.random.default_rng(random_state)
    with create_job(n_jobs, verbose) as job:
        prepared, source = prepare_table_for_model(job, read_frame(X), model, protected, similarity)
        directions = _read_directions(monotonic_cst, model, prepared)
        n_rows, sampling_reason = prepared.frame.n_rows, None
        try:
            imported = import_model(model, prepared)
        except UnsupportedModelError as error:
            sampling_reason, max_rows = str(error), max_rows or _DEFAULT_SAMPLE_SIZE
        rows, subset = np.arange(n_rows), None
        if max_rows is not None and max_rows < n_rows:
            rows = subset = np.sort(rng.choice(n_rows, max_rows, replace=False))
        if sampling_reason is None:
            compiled = compile_model(
                job, model, imported, prepared, threshold, subset, step, verbose
            )
            findings = search_exactly(job, compiled, prepared, rows, delta, directions)
    if sampling_reason is not None:
        if threshold is None and unwrap_estimator(model) is not None:
            threshold = find_model_threshold(model)
        search = SampledSearch(model, prepared, rows, threshold, delta, directions)
        findings = search.run(step, rng, verbose)
    is_proven = _is_proven(model, prepared, directions)
    return Probe(findings, rows, prepared, source, delta, directions, sampling_reason, is_proven)


def _is_proven(model: Any, prepared: PreparedTable, directions: Mapping[str, int]) -> bool:
    """Whether the model's certificate covers the distance and every one of `directions`."""
    if not is_certified(model, prepared.similarity):
        return False
    estimator: Any = unwrap_estimator(model)
    proven = estimator.certificate_["direction"]
    return all(
        proven[name] in ("constant", "increasing" if sign > 0 else "decreasing")
        for name, sign in directions.items()
    )


@dataclass(frozen=True)
class _FunctionModel:
    predict_proba: Callable[[Any], Any]


def _read_directions(monotonic_cst: Any, model: Any, prepared: PreparedTable) -> dict[str, int]:
    """The nonzero entries of `monotonic_cst`, by column name."""
    directions = read_signs_by_column(monotonic_cst, prepared.frame, _MONOTONIC_CST)
    for name in directions:
        if name not in (prepared.similarity.scales or {}):
            message = t"{_MONOTONIC_CST} names {name!r}, which is not a numeric feature"
            raise ValueError(compose_message(message))
    first_row = take_table_rows(prepared.frame.source, np.arange(1))
    if directions and (n_classes := read_scores(model, first_row, 1).size) > 2:
        message = t"{_MONOTONIC_CST} needs two classes, but the model has {n_classes}"
        raise ValueError(compose_message(message))
    return directions
