"""The λ-fair tree of Silva's 2022 dissertation, chapters 4 to 6."""

import math
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from lambdafair import _core
from lambdafair._data.frame import ColumnRefs
from lambdafair._data.preprocessing import PreparedTable
from lambdafair._data.similarity import Similarity
from lambdafair._estimators.fit_warnings import explain_balancing, warn_if_one_decision
from lambdafair._estimators.tree_base import BaseHardTreeClassifier
from lambdafair._model.metadata_schema import FCARTMetadata
from lambdafair._utils.execution import create_job
from lambdafair._utils.formatting import format_rounded_down
from lambdafair._utils.messages import Term
from lambdafair._utils.validation import check_number

_BALANCING_ADVICE = Term("Lower min_fairness or raise delta", "Lower --min-fairness")
_CUTOFF_ADVICE = "If one class is rare, apply your own cutoff to the probabilities"


class UnreachableFairnessError(ValueError):
    """Moving integer counts between leaves cannot reach λ.

    Parameters
    ----------
    min_fairness : float
        The requested λ.
    fairness : float
        The fairness at which balancing stopped.
    delta : float
        A δ with which the same fit succeeds.

    Examples
    --------
    >>> import lambdafair as lf
    >>> lf.published.UnreachableFairnessError(1.0, 0.9, 0.01).delta
    0.01
    """

    def __init__(self, min_fairness: float, fairness: float, delta: float) -> None:
        super().__init__(min_fairness, fairness, delta)
        self.min_fairness, self.fairness, self.delta = min_fairness, fairness, delta

    def __str__(self) -> str:
        return (
            f"min_fairness={self.min_fairness:g} is out of reach: balancing stopped at a fairness "
            f"of {format_rounded_down(self.fairness, 4):g}, because only whole people can move "
            f"between leaves. delta={self.delta:g} would do"
        )


class FCARTClassifier(BaseHardTreeClassifier):
    """The individually fair tree of Silva's dissertation, with a Lipschitz condition on leaves.

    For reproduction; for real decisions use `FairTreeClassifier`. It grows a multiway CART, and
    moves integer class counts between leaves until a fraction λ of the pairs of *leaves* is fair.
    That measure ignores which class is which, so a high `fairness_` here does not mean that
    similar rows get similar scores.

    Parameters
    ----------
    min_fairness : float, default=0.8
        The rate λ, from 0 to 1. `fit` raises `UnreachableFairnessError` if integer counts cannot
        reach it.
    delta : float, default=0.0
        The slack δ in the condition on each pair of leaves.
    max_depth : int or None, default=3
        The maximum number of splits on a path.
    protected : str, int or sequence, default=()
        Columns to exclude from the tree and the distance. The dissertation excludes none.
    similarity : Similarity, default=None
        Its `scales`, `weights`, `categorical` and `missing_values` apply, but not its
        `scale` rule: any other numeric column is divided by its largest absolute value.
        Differences are not clipped.
    min_samples_leaf : int, float or "auto", default=1
        As in `FairTreeClassifier`.
    criterion : {"gini", "entropy"}, default="gini"
        The impurity measure.
    max_bins : int or None, default=None
        Numeric columns with more distinct values are binned. None considers every
        threshold.
    categorical_split : {"subsets", "multiway"}, default="multiway"
        Split categories into the best two subsets, or into one branch per category.
    n_jobs : int, default=None
        The number of threads. None is all cores, or OMP_NUM_THREADS. The result does not
        depend on it.
    random_state : object, default=None
        Unused, since the fit is deterministic.
    verbose : bool, default=None
        None shows the progress of long calls on a terminal. True always shows it, and False
        never.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    n_features_in_ : int
        The number of columns of the training table.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.
    protected_ : tuple of str
        The names of the protected columns.
    similarity_ : FrozenSimilarity
        The distance, with the scales and weights of the fit.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's fraction of the impurity decrease.
    fairness_, fairness_before_, strict_fairness_ : float
        The fraction of fair pairs of leaves: after balancing, before it, and after it with
        δ = 0.
    largest_emd_ : float
        The largest earth mover's distance between two leaves before balancing.
    leaf_distances_ : ndarray of shape (n_leaves,)
        Each leaf's normalized distance to the nearest other leaf.
    leaf_counts_, leaf_counts_before_ : ndarray of shape (n_leaves, n_classes)
        The class counts after and before balancing.
    balanced_ : bool
        Whether balancing changed any count.

    Examples
    --------
    >>> import lambdafair as lf
    >>> loans = lf.datasets.make_loans(2000)
    >>> model = lf.published.FCARTClassifier(0.5, protected=loans.protected)
    >>> model.fit(loans.X, loans.y).predict_proba(loans.X).shape
    (2000, 2)
    """

    __module__ = "lambdafair.published"

    def __init__(
        self,
        min_fairness: float = 0.8,
        delta: float = 0.0,
        max_depth: int | None = 3,
        *,
        protected: ColumnRefs = (),
        similarity: Similarity | None = None,
        min_samples_leaf: int | float | Literal["auto"] = 1,
        criterion: Literal["gini", "entropy"] = "gini",
        max_bins: int | None = None,
        categorical_split: Literal["subsets", "multiway"] = "multiway",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | int | None = None,
    ) -> None:
        self.min_fairness = min_fairness
        self.delta = delta
        self.max_depth = max_depth
        self.protected = protected
        self.similarity = similarity
        self.min_samples_leaf = min_samples_leaf
        self.criterion = criterion
        self.max_bins = max_bins
        self.categorical_split = categorical_split
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Grow the tree and balance its leaves. Row weights are not supported.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The training rows, with raw numeric and categorical columns.
        y : array-like of shape (n_rows,)
            The class labels.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import lambdafair as lf
        >>> loans = lf.datasets.make_loans(2000)
        >>> model = lf.published.FCARTClassifier(0.5, protected=loans.protected)
        >>> model.fit(loans.X, loans.y).predict_proba(loans.X).shape
        (2000, 2)
        """
        min_fairness = check_number("min_fairness", self.min_fairness, 0, 1)
        delta = check_number("delta", self.delta, 0)
        with create_job(self.n_jobs, self.verbose) as job:
            prepared, target = self._validate_fit_data(job, X, y, self.similarity)
            prepared = _scale_by_max_abs(prepared)
            params = self._build_grower_params(len(target.codes))
            grown, gains = _core.grow_tree(job, prepared.table, target.to_core(), params)
            tree, distances, summary = _core.balance_fcart(
                job, prepared.table, grown, min_fairness, delta
            )
        if summary["sufficient_delta"] is not None:
            raise UnreachableFairnessError(
                min_fairness, summary["fairness"], summary["sufficient_delta"]
            )

        self._set_fitted_state(
            prepared, target, tree, gains=gains, distances=distances, balancing=summary
        )
        advice = _BALANCING_ADVICE if self.balanced_ else "No split was possible"
        scores, before = self._hard_tree.probabilities, self._hard_tree.probabilities_before
        cause = explain_balancing(before, scores, self._hard_tree.sizes)
        warn_if_one_decision(self.classes_, scores, cause or _CUTOFF_ADVICE, constant_advice=advice)
        return self

    @property
    def fairness_(self) -> float:
        """The fraction of pairs of leaves that are fair with the slack δ; NaN for one leaf."""
        return _none_to_nan(self._metadata.fairness)

    @property
    def fairness_before_(self) -> float:
        """The value of `fairness_` before balancing."""
        return _none_to_nan(self._metadata.fairness_before)

    @property
    def strict_fairness_(self) -> float:
        """The value of `fairness_` without the slack, which the dissertation plots against δ."""
        return _none_to_nan(self._metadata.strict_fairness)

    @property
    def largest_emd_(self) -> float:
        """The largest earth mover's distance between two leaves before balancing."""
        return _none_to_nan(self._metadata.largest_emd)

    @property
    def leaf_distances_(self) -> NDArray[np.float64]:
        """Each leaf's smallest distance to a row in another leaf, divided by the largest."""
        return np.array(self._metadata.distances)

    @property
    def leaf_counts_(self) -> NDArray[np.int64]:
        """The number of rows of each class in each leaf, after balancing."""
        return np.reshape(self._metadata.counts, (-1, len(self.classes_)))

    @property
    def leaf_counts_before_(self) -> NDArray[np.int64]:
        """The value of `leaf_counts_` before balancing."""
        tree = self._hard_tree
        return np.rint(tree.probabilities_before * np.array(tree.sizes)[:, None]).astype(np.int64)

    @property
    def balanced_(self) -> bool:
        """Whether balancing changed any count."""
        return not np.array_equal(self.leaf_counts_, self.leaf_counts_before_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # People moved from a large leaf can outvote all of a small one.
        tags.classifier_tags.poor_score = self.min_fairness != 0
        return tags

    @property
    def _metadata(self) -> FCARTMetadata:
        return FCARTMetadata.read(self._fitted)


def _none_to_nan(value: float | None) -> float:
    return math.nan if value is None else value


def _scale_by_max_abs(prepared: PreparedTable) -> PreparedTable:
    """Eq. 4.5, for the numeric columns to which the user gave no scale."""
    frozen, columns = prepared.similarity, prepared.table.columns
    scales, sources = {}, dict(frozen.sources)
    for name, column in zip(frozen.columns, columns, strict=True):
        if isinstance(column, np.ndarray) and sources[name] == frozen.scale:
            scales[name] = frozen.strictness * (float(np.nanmax(np.abs(column), initial=0)) or 1.0)
            sources[name] = "its largest absolute value"
    table = prepared.table.replace_scales(scales)
    return replace(prepared, table=table, origin={**prepared.origin, "sources": sources})
