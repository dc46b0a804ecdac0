"""The exact audit of individual fairness."""

import warnings
from dataclasses import dataclass
from typing import Any

from lambdafair._data.dask import is_dask
from lambdafair._data.frame import ColumnRefs
from lambdafair._data.similarity import Similarity
from lambdafair._evaluation.audit.backend import AuditBackend, LocalBackend
from lambdafair._evaluation.audit.result import Audit
from lambdafair._evaluation.score_input import prepare_scored_table
from lambdafair._utils.execution import create_job
from lambdafair._utils.validation import check_integer, check_number
from lambdafair.exceptions import FewSimilarPairsWarning

_MAX_WORST_PAIRS = 1000


def audit(
    X: Any,
    scores: Any,
    protected: ColumnRefs = (),
    similarity: Similarity | None = None,
    delta: float = 0.0,
    *,
    n_worst: int = 10,
    client: Any = None,
    n_jobs: int | None = None,
    verbose: bool | int | None = None,
) -> Audit:
    """Count the violations of individual fairness over all pairs of rows.

    Two rows are similar if their distance is below 1. They violate the Lipschitz condition if the
    distance between their scores, under `similarity.output`, exceeds their distance plus `delta`.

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
    delta : float, default=0.0
        The amount δ by which a score distance may exceed the distance between two rows.
    n_worst : int, default=10
        The maximum length of `worst_pairs`, at most 1,000.
    client : dask.distributed.Client, default=None
        The cluster that searches the pairs. A Dask DataFrame uses the current client by
        default.
    n_jobs : int, default=None
        The number of threads in this process. If None, all cores.
    verbose : bool or int, default=None
        Whether to show progress. If None, it appears on a terminal after two seconds.

    Returns
    -------
    Audit
        The counts, and further statistics on request.

    Examples
    --------
    >>> import lambdafair as lf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"income": range(100), "sex": ["f", "m"] * 50})
    >>> scores = [0.2] * 50 + [0.8] * 50
    >>> similarity = lf.Similarity(scales={"income": 20})
    >>> result = lf.audit(X, scores, "sex", similarity)
    >>> result.n_violations, result.n_similar_pairs
    (66, 1710)
    """
    delta = check_number("delta", delta, 0, 1)
    n_worst = check_integer("n_worst", n_worst, 0, _MAX_WORST_PAIRS)
    backend: AuditBackend
    if is_dask(X):
        from lambdafair._evaluation.audit.distributed.dataframe_backend import DaskDataFrameBackend

        backend = DaskDataFrameBackend(X, scores, protected, similarity, client)
    else:
        with create_job(n_jobs, verbose) as job:
            scored = prepare_scored_table(job, X, scores, protected, similarity)
        if client is None:
            backend = LocalBackend(scored, n_jobs, verbose)
        else:
            from lambdafair._evaluation.audit.distributed.in_memory_backend import (
                DaskInMemoryBackend,
            )

            backend = DaskInMemoryBackend(scored, client)
    result = Audit(backend, delta, n_worst)
    if result.caution:
        advice = "See `separating_columns` for why, and try lambdafair.probe, which needs no pairs"
        warnings.warn(f"{result.caution}. {advice}", FewSimilarPairsWarning, stacklevel=2)
    return result


@dataclass(frozen=True)
class FairnessScorer:
    """A scikit-learn scorer of individual fairness on the held-out rows.

    Parameters
    ----------
    protected : column name or sequence of column names, default=()
        Columns that add 0 to the distance, and that define the groups.
    similarity : Similarity, default=None
        The distance. If None, the model's own, or else scales estimated from X.
    delta : float, default=0.0
        The amount δ by which a score distance may exceed the distance between two rows.
    n_jobs : int, default=None
        The number of threads in this process. If None, all cores.

    Examples
    --------
    >>> import lambdafair as lf
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y = X[:, 0] > 0
    >>> from sklearn.model_selection import cross_val_score
    >>> tree = lf.FairTreeClassifier(max_depth=2)
    >>> cross_val_score(tree, X, y, scoring=lf.FairnessScorer(), cv=2).shape
    (2,)
    """

    __module__ = "lambdafair"

    protected: ColumnRefs = ()
    similarity: Similarity | None = None
    delta: float = 0.0
    n_jobs: int | None = None

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:
        """Return the fairness of `estimator` on X.

        Parameters
        ----------
        estimator : fitted model
            The model to audit.
        X : table of shape (n_rows, n_columns)
            The held-out rows.
        y : array-like of shape (n_rows,), default=None
            Ignored.

        Returns
        -------
        float
            `Audit.fairness`; NaN if no pair is similar.

        Examples
        --------
        >>> import lambdafair as lf
        >>> import numpy as np
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> y = X[:, 0] > 0
        >>> tree = lf.FairTreeClassifier(min_fairness=1.0).fit(X, y)
        >>> lf.FairnessScorer()(tree, X)
        1.0
        """
        settings = self.protected, self.similarity, self.delta
        return audit(X, estimator, *settings, n_worst=0, n_jobs=self.n_jobs, verbose=False).fairness

    def _accept_sample_weight(self) -> bool:
        """scikit-learn calls this on each scorer of a multi-metric search. Pairs are unweighted."""
        return False
