"""Post-processing of any model's scores for individual fairness on a batch."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.frame import ColumnRefs
from lambdafair._data.similarity import Similarity
from lambdafair._evaluation.score_input import prepare_scored_table
from lambdafair._stats.pair_fairness import get_low_coverage_warning
from lambdafair._utils.execution import create_job
from lambdafair._utils.messages import MIN_FAIRNESS
from lambdafair._utils.validation import check_number
from lambdafair.exceptions import FewSimilarPairsWarning


def repair(
    X: Any,
    scores: Any,
    protected: ColumnRefs = (),
    similarity: Similarity | None = None,
    min_fairness: float = 1.0,
    delta: float = 0.0,
    *,
    n_jobs: int | None = None,
    verbose: bool | int | None = None,
) -> NDArray[np.float64]:
    """Adjust scores so that a fraction λ of the similar pairs meet the Lipschitz condition.

    At λ = 1 the result minimizes the squared change, or with `output="log_odds"` the
    Kullback-Leibler divergence. Scores that already meet λ are returned unchanged. The guarantee
    holds within this batch only, and each new score depends on the other rows of the batch.

    Parameters
    ----------
    X : table of shape (n_rows, n_columns)
        The rows. Each column that is not protected and not of weight 0 counts in the
        distance. A column that a model is known not to read counts only if `similarity`
        names it.
    scores : array-like of shape (n_rows,) or (n_rows, n_classes), str or fitted model
        Class probabilities, the name of the column of X that has them, or a model that
        predicts them. A lambdafair model supplies its frozen distance and protected
        columns.
    protected : column name or sequence of column names, default=()
        Columns that add 0 to the distance, and that define the groups.
    similarity : Similarity, default=None
        The distance. If None, the model's own, or else scales estimated from X.
    min_fairness : float, default=1.0
        The required fraction λ of similar pairs that do not violate.
    delta : float, default=0.0
        The amount δ by which a score distance may exceed the distance between two rows.
    n_jobs : int, default=None
        The number of threads in this process. If None, all cores.
    verbose : bool or int, default=None
        Whether to show progress. If None, it appears on a terminal after two seconds.

    Returns
    -------
    ndarray of shape (n_rows,) or (n_rows, n_classes)
        The repaired scores, in the shape of the input scores.

    Examples
    --------
    >>> import lambdafair as lf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"income": range(100), "sex": ["f", "m"] * 50})
    >>> scores = [0.2] * 50 + [0.8] * 50
    >>> similarity = lf.Similarity(scales={"income": 20})
    >>> repaired = lf.repair(X, scores, "sex", similarity)
    >>> lf.audit(X, repaired, "sex", similarity).n_violations
    0
    """
    constraint = check_number(MIN_FAIRNESS, min_fairness, 0, 1), check_number("delta", delta, 0)
    with create_job(n_jobs, verbose) as job:
        scored = prepare_scored_table(job, X, scores, protected, similarity, with_decisions=False)
        rows = scored.scores.reshape(len(scored.scores), -1)
        if rows.shape[1] > 1:
            # Rounded or float32 rows miss 1 by more than the tolerance of a violation.
            sums = rows.sum(axis=1, keepdims=True)
            rows = np.where(np.abs(sums - 1) > 1e-12, rows / sums, rows)
        table = scored.prepared.table
        repaired, n_similar = _core.repair_scores(
            job, table, rows.ravel(), rows.shape[1], constraint, scored.prepared.output
        )
    if reason := get_low_coverage_warning(n_similar, len(rows)):
        message = f"{reason}. A repair changes little here; probe finds cliffs without pairs"
        warnings.warn(message, FewSimilarPairsWarning, stacklevel=2)
    return repaired.reshape(scored.scores.shape)
