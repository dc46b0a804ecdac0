"""Boosted trees with a proven Lipschitz bound."""

import math
from collections.abc import Mapping
from typing import Any, Literal, Self

from sklearn.utils import check_random_state

from lambdafair._data.frame import ColumnRefs
from lambdafair._data.similarity import Similarity
from lambdafair._estimators.certified_base import BaseCertifiedEnsemble, BoostingParams
from lambdafair._estimators.target import Target
from lambdafair._model.decision import CutoffLike
from lambdafair._utils.validation import check_integer, check_number

_MAX_TREES = 10_000


class CertifiedForestClassifier(BaseCertifiedEnsemble):
    """Individually fair boosted trees with a proven Lipschitz bound for every two inputs.

    An additive model, as in `CertifiedScorecardClassifier`, plus boosted trees for interactions.
    The trees have ramps for thresholds, as in `CertifiedTreeClassifier`. The bound is proved
    from the finished forest, at fit and at every load.

    Parameters
    ----------
    n_estimators : int, default=100
        The maximum number of trees, up to 10,000. Boosting stops early when more do not help.
    protected : str, int or sequence, default=()
        Columns that are excluded from the distance and never read by the model.
    similarity : Similarity, default=None
        The distance between rows. None uses the default scales and weights.
    monotonic_cst : dict or array-like of shape (n_columns,), default=None
        Per numeric feature, 1 if the second of two classes' probability may only rise with it,
        -1 if it may only fall, and 0 for no constraint.
    link : {"auto", "logistic"}, default="auto"
        "auto" may cap the logistic function's slope, which fits better under a strict policy or
        with a rare class. It never does under ``output="log_odds"``, or with over two classes.
    learning_rate : float or "auto", default="auto"
        The shrinkage of each tree. "auto" is 40 / `n_estimators`, at most 0.6.
    max_depth : int or None, default=10
        The maximum number of splits on a path.
    max_leaf_nodes : int or "auto", default="auto"
        The maximum number of leaves per tree, up to 4,096. "auto" is √n_rows / 3, clipped
        to 4 to 64.
    min_samples_leaf : int, float or "auto", default="auto"
        The minimum number of sampled rows in a leaf; a float is a fraction of all rows.
        "auto" is the smaller of 10 and n_rows / 40.
    criterion : {"gini", "entropy"}, default="entropy"
        Splits minimise the log loss ("entropy"), or the squared error of its gradient ("gini").
    max_bins : int or None, default=255
        Numeric columns with more distinct values are binned. None considers every
        threshold.
    categorical_split : {"subsets", "multiway"}, default="subsets"
        Split categories into the best two subsets, or one category against the rest.
    min_p_rule : float, default=None
        The minimum ratio of the lowest to the highest selection rate, in [0, 1], for each
        protected column, at the model's cutoff and on new rows. It holds for `pos_label`, or for
        both classes if that is None. Rates count rows, not weights.
    cutoff : float or dict, default=None
        Decides the second of two classes at this probability or above; ``{"bad": 0.1}`` names
        the class. None decides the most probable class.
    selection_rate : float, default=None
        Instead of `cutoff`, the fraction of training rows that should receive `pos_label`.
    pos_label : class label, default=None
        The favourable class.
    class_weight : dict or "balanced", default=None
        Multiplies `sample_weight`. Weights apply to splits and leaves; scales count rows.
        Rows of weight 0 are dropped.
    n_jobs : int, default=None
        The number of threads. None is all cores, or OMP_NUM_THREADS. The result does not
        depend on it.
    random_state : int, RandomState or None, default=0
        Seeds each tree's sample of rows.
    verbose : bool, default=None
        None shows the progress of long calls on a terminal. True always shows it, and False
        never.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    cutoff_ : float, dict or None
        The cutoff that `predict` applies.
    n_features_in_ : int
        The number of columns of the training table.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had any.
    protected_ : tuple of str
        The names of the protected columns.
    similarity_ : FrozenSimilarity
        The distance, with the scales and weights of the fit.
    p_rule_ : dict of str to float
        With `min_p_rule`, each protected feature's p%-rule, estimated for new rows.
    p_rule_met_ : bool or None
        Whether every lower confidence bound reaches `min_p_rule`; None if that is None.
    p_rule_table_ : DataFrame
        The p%-rules with their bounds, and at selection rates 0.05 either side.
    group_calibration_ : DataFrame
        Each group's calibration, with and without `min_p_rule`.
    certificate_ : DataFrame
        What is proved of each feature.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's fraction of the impurity decrease.

    Examples
    --------
    >>> import lambdafair as lf
    >>> loans = lf.datasets.make_loans(2000)
    >>> model = lf.CertifiedForestClassifier(10, protected=loans.protected)
    >>> model.fit(loans.X, loans.y).predict_proba(loans.X).shape
    (2000, 2)
    """

    __module__ = "lambdafair"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        protected: ColumnRefs = (),
        similarity: Similarity | None = None,
        monotonic_cst: Mapping[Any, int] | Any = None,
        link: Literal["auto", "logistic"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        max_depth: int | None = 10,
        max_leaf_nodes: int | Literal["auto"] = "auto",
        min_samples_leaf: int | float | Literal["auto"] = "auto",
        criterion: Literal["gini", "entropy"] = "entropy",
        max_bins: int | None = 255,
        categorical_split: Literal["subsets", "multiway"] = "subsets",
        min_p_rule: float | None = None,
        cutoff: CutoffLike = None,
        selection_rate: float | None = None,
        pos_label: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.protected = protected
        self.similarity = similarity
        self.monotonic_cst = monotonic_cst
        self.link = link
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.criterion = criterion
        self.max_bins = max_bins
        self.categorical_split = categorical_split
        self.min_p_rule = min_p_rule
        self.cutoff = cutoff
        self.selection_rate = selection_rate
        self.pos_label = pos_label
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, group_probabilities: Any = None
    ) -> Self:
        """Fit the additive model, then boost the trees.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The training rows, with raw numeric and categorical columns.
        y : array-like of shape (n_rows,)
            The class labels.
        sample_weight : array-like of shape (n_rows,), default=None
            Non-negative row weights.
        group_probabilities : table of shape (n_rows, n_groups) or dict of them, default=None
            For `min_p_rule`: a column of probabilities per group, as from BISG. A dict names each
            table's feature; for a protected column, the table applies where the group is unknown.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import lambdafair as lf
        >>> loans = lf.datasets.make_loans(2000)
        >>> model = lf.CertifiedForestClassifier(10, protected=loans.protected)
        >>> model.fit(loans.X, loans.y).predict_proba(loans.X).shape
        (2000, 2)
        """
        return self._fit_ensemble(X, y, sample_weight, group_probabilities)

    def _build_boosting_params(self, target: Target) -> BoostingParams:
        n_trees = check_integer("n_estimators", self.n_estimators, 1, _MAX_TREES)
        n_rows = len(target.codes)
        max_leaves = self._resolve_max_leaves(min(max(4, math.sqrt(n_rows) / 3), 64))
        learning_rate = min(0.6, 40 / n_trees)
        if self.learning_rate != "auto":
            learning_rate = check_number("learning_rate", self.learning_rate, 0, 1)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        return self._build_grower_params(n_rows), n_trees, max_leaves, learning_rate, seed

    def _compute_auto_leaf_size(self, n_rows: int) -> int:
        return max(1, min(n_rows // 40, 10))
