"""Robustness of decisions to small changes of the numeric features."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.frame import ColumnRefs, as_refs, read_frame
from lambdafair._data.similarity import Similarity
from lambdafair._estimators.tree_base import BaseTreeClassifier
from lambdafair._evaluation.cutoffs import find_model_threshold, read_threshold
from lambdafair._evaluation.ensembles.candidates import Candidates
from lambdafair._evaluation.ensembles.compilation import compile_model, import_model
from lambdafair._evaluation.ensembles.trees import UnsupportedModelError
from lambdafair._evaluation.ensembles.wrappers import find_estimator
from lambdafair._evaluation.model_introspection import get_classes, is_model
from lambdafair._evaluation.score_input import prepare_table_for_model
from lambdafair._model.decision import CutoffLike
from lambdafair._stats.decisions import threshold_scores
from lambdafair._utils.execution import create_job
from lambdafair._utils.validation import check_number
from lambdafair.exceptions import OneDecisionWarning

_UNSTABLE = -1
# A cutoff must differ from 0 and 1 by more than a rounding error.
_CUTOFF_MARGIN = 1e-6
# With fewer rows, a constant decision is likely by chance.
_MIN_ROWS_TO_WARN = 100


def stability(
    model: Any,
    X: Any,
    radius: float = 0.3,
    *,
    protected: ColumnRefs = (),
    similarity: Similarity | None = None,
    cutoff: CutoffLike = None,
    undecided: bool = False,
) -> NDArray[np.bool_]:
    """Test whether each row's decision is constant in a neighbourhood of the row.

    In the neighbourhood, all numeric features vary at once by up to `radius` scales, and protected
    columns take any value. Categories and missing values are fixed.

    The result is exact for a lambdafair hard tree. For other models True is proven, and False is a
    decision that flips or, rarely, one that the bounded search could not decide.

    Parameters
    ----------
    model : fitted model
        A lambdafair tree, forest or scorecard, or a tree ensemble for which `probe` is exact.
        It may be inside a threshold wrapper or a parameter search.
    X : table of shape (n_rows, n_columns)
        The rows.
    radius : float, default=0.3
        The maximum change of each numeric feature in either direction, in scales.
    protected : column name or sequence of column names, default=()
        Columns that take any value, as do those of weight 0.
    similarity : Similarity, default=None
        The scales. If None, the model's own, or else scales estimated from X. A certified
        model takes only its own.
    cutoff : float or mapping of one class to float, default=None
        The probability at or above which the second of two classes, or the named class, is
        chosen. If None, the model's `predict` decides, with any cutoff of its own.
    undecided : bool, default=False
        The value for rows that the search could not decide. With True, False is proven
        instead, so the means of the two results bracket the true fraction of stable
        decisions.

    Returns
    -------
    ndarray of bool of shape (n_rows,)
        Whether each decision is stable.

    Examples
    --------
    >>> import lambdafair as lf
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y = X[:, 0] > 0
    >>> tree = lf.FairTreeClassifier(max_depth=1).fit(X, y)
    >>> lf.stability(tree, [[0.0, 0.0], [2.0, 0.0]]).tolist()
    [False, True]
    """
    radius = check_number("radius", radius, 0)
    threshold = read_threshold(model, cutoff, margin=_CUTOFF_MARGIN)
    inner = model
    # `_verify_ensemble` reports why a wrapper is unsupported.
    with suppress(UnsupportedModelError):
        inner = find_estimator(model)
    if isinstance(inner, BaseTreeClassifier) and _is_own_policy(inner, protected, similarity):
        core = inner._fitted.model
        threshold = find_model_threshold(model) if threshold is None else threshold
        decisions = inner._run_on_table(
            X, lambda job, columns: _core.stable_decisions(core, job, columns, radius, threshold)
        )
    else:
        decisions, threshold = _verify_ensemble(model, X, radius, protected, similarity, threshold)
    stable = decisions >= 0
    counts = np.bincount(decisions[stable], minlength=1)
    if len(decisions) >= _MIN_ROWS_TO_WARN and counts.max() >= 0.99 * len(decisions):
        classes = np.asarray(get_classes(model)).tolist()
        # A single column of scores is read as the second class's, even if there is only one class.
        label = classes[min(counts.argmax(), len(classes) - 1)]
        message = (
            f"the decision is {label!r} for "
            f"{counts.max():,} of {len(decisions):,} rows, so their stability says little"
        )
        if threshold is None and len(classes) == 2:
            message += ". If you decide at another score than 0.5, pass it as cutoff"
        warnings.warn(message, OneDecisionWarning, stacklevel=2)
    return decisions != _UNSTABLE if undecided else stable


def _is_own_policy(
    model: BaseTreeClassifier, protected: ColumnRefs, similarity: Similarity | None
) -> bool:
    is_own = similarity in (None, model.similarity_) and all(
        name in model.protected_ for name in as_refs(protected)
    )
    if not is_own and isinstance(model._fitted.predictor, _core.Certified):
        raise ValueError(
            "a certified model is verified under its own `similarity` and `protected`; omit both"
        )
    return is_own


def _verify_ensemble(
    model: Any,
    X: Any,
    radius: float,
    protected: ColumnRefs,
    similarity: Similarity | None,
    cutoff: float | None,
) -> tuple[NDArray[np.int32], float | None]:
    """Each row's status, as from `_core.stable_decisions`, and the cutoff that was used."""
    with create_job(None, None) as job:
        try:
            if not is_model(model):
                raise UnsupportedModelError("it is not a fitted model")
            prepared, _ = prepare_table_for_model(job, read_frame(X), model, protected, similarity)
            imported = import_model(model, prepared)
        except UnsupportedModelError as error:
            raise TypeError(
                f"stability needs trees or forests, and cannot verify this {type(model).__name__}, "
                f"because {error}; lambdafair.probe looks for cliffs in any model"
            ) from None
        compiled = compile_model(job, model, imported, prepared, cutoff)
        decided = threshold_scores(compiled.scores, compiled.cutoff)
        classes = decided[:, 0] if decided.shape[1] == 1 else decided.argmax(axis=1)
        spans = [_find_spans(feature, radius) for feature in compiled.candidates.values()]
        statuses = compiled.core.verify_stability(
            job, spans, classes.astype(np.uint32), compiled.cutoff, compiled.tolerance
        )
    return statuses, compiled.cutoff


def _find_spans(feature: Candidates, radius: float) -> list[NDArray[np.uint32]]:
    """The first and the last candidate in each row's box."""
    own, numbers = feature.row_indices, feature.numbers
    if feature.weight == 0:
        return [np.zeros_like(own), np.full_like(own, len(feature.cells) - 1)]
    if not len(numbers):
        return [own, own]
    low, high = (feature.row_numbers + sign * radius * feature.scale for sign in (-1, 1))
    first = np.searchsorted(numbers, low)
    # A continuous feature's candidate is the upper end of its interval.
    last = (
        np.searchsorted(numbers, high)
        if feature.is_continuous
        else (np.searchsorted(numbers, high, side="right") - 1)
    )
    return [
        np.where(own < len(numbers), ends.clip(max=len(numbers) - 1), own).astype(np.uint32)
        for ends in (first, last)
    ]
