"""A decision tree with a proven Lipschitz bound."""

import math
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.frame import ColumnRefs
from lambdafair._data.similarity import Similarity
from lambdafair._estimators.certified_base import BaseCertifiedClassifier
from lambdafair._estimators.fit_warnings import is_one_decision
from lambdafair._model import export_text, export_text_soft
from lambdafair._model.decision import CutoffLike
from lambdafair._model.metadata_schema import CertifiedTreeMetadata
from lambdafair._utils.execution import create_job


class CertifiedTreeClassifier(BaseCertifiedClassifier):
    """An individually fair decision tree with a proven Lipschitz bound for every two inputs.

    The total variation distance between two rows' probabilities is at most their distance. Each
    threshold is a linear ramp that divides a row between two children, so a score is a weighted
    mean of leaf values. The bound is proved from the finished tree, at fit and at every load.

    Under a strict policy or monotonic constraints, the tree may be a decision list, in which every
    branch has a leaf as one child. Under ``output="log_odds"``, the leaves hold log-odds.

    Parameters
    ----------
    protected : str, int or sequence, default=()
        Columns that are excluded from the distance and never read by the model.
    similarity : Similarity, default=None
        The distance between rows. None uses the default scales and weights.
    monotonic_cst : dict or array-like of shape (n_columns,), default=None
        Per numeric feature, 1 if the second of two classes' probability may only rise with it,
        -1 if it may only fall, and 0 for no constraint.
    max_depth : int or None, default=16
        The maximum number of splits on a path.
    max_leaf_nodes : int or "auto", default="auto"
        The maximum number of leaves, up to 4,096. Growth is best-first and stops early at
        insignificant splits. "auto" is 3 √n_rows, clipped to 8 to 512.
    min_samples_leaf : int, float or "auto", default="auto"
        The minimum number of rows in a leaf; a float is a fraction of all rows. "auto" is
        √n_rows / 8. In a decision list, it applies to each side of a split among all rows.
    criterion : {"gini", "entropy"}, default="gini"
        The impurity measure.
    max_bins : int or None, default=255
        Numeric columns with more distinct values are binned. None considers every
        threshold.
    categorical_split : {"subsets", "multiway"}, default="subsets"
        Split categories into the best two subsets, or one category against the rest.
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
    random_state : object, default=None
        Unused, since the fit is deterministic.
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
    certificate_ : DataFrame
        What is proved of each feature.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's fraction of the impurity decrease.

    Examples
    --------
    >>> import lambdafair as lf
    >>> loans = lf.datasets.make_loans(2000)
    >>> model = lf.CertifiedTreeClassifier(protected=loans.protected)
    >>> model.fit(loans.X, loans.y).predict_proba(loans.X).shape
    (2000, 2)
    """

    __module__ = "lambdafair"

    def __init__(
        self,
        *,
        protected: ColumnRefs = (),
        similarity: Similarity | None = None,
        monotonic_cst: Any = None,
        max_depth: int | None = 16,
        max_leaf_nodes: int | Literal["auto"] = "auto",
        min_samples_leaf: int | float | Literal["auto"] = "auto",
        criterion: Literal["gini", "entropy"] = "gini",
        max_bins: int | None = 255,
        categorical_split: Literal["subsets", "multiway"] = "subsets",
        cutoff: CutoffLike = None,
        selection_rate: float | None = None,
        pos_label: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | int | None = None,
    ) -> None:
        self.protected = protected
        self.similarity = similarity
        self.monotonic_cst = monotonic_cst
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.criterion = criterion
        self.max_bins = max_bins
        self.categorical_split = categorical_split
        self.cutoff = cutoff
        self.selection_rate = selection_rate
        self.pos_label = pos_label
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree, then fit its ramps and leaf values.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The training rows, with raw numeric and categorical columns.
        y : array-like of shape (n_rows,)
            The class labels.
        sample_weight : array-like of shape (n_rows,), default=None
            Non-negative row weights.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import lambdafair as lf
        >>> loans = lf.datasets.make_loans(2000)
        >>> model = lf.CertifiedTreeClassifier(protected=loans.protected)
        >>> model.fit(loans.X, loans.y).predict_proba(loans.X).shape
        (2000, 2)
        """
        with create_job(self.n_jobs, self.verbose) as job:
            prepared, target = self._validate_fit_data(
                job, X, y, self.similarity, sample_weight, self.class_weight
            )
            n_rows = len(target.codes)
            max_leaves = self._resolve_max_leaves(min(max(8, 3 * math.sqrt(n_rows)), 512))
            (tree, gains), sizes, means = _core.fit_certified_tree(
                job,
                prepared.table,
                target.to_core(),
                (self._build_grower_params(n_rows), max_leaves),
                self._read_monotonic_signs(prepared, target),
                prepared.output == "log_odds",
            )
            self._set_fitted_state(
                prepared, target, tree, gains=gains, sizes=sizes, mean_scores=means
            )
            # Means over rows of one decision would have that decision too.
            if is_one_decision(self._get_mean_scores(), self._fitted.cutoff):
                self._check_decisions(job, prepared)
        return self

    def get_n_leaves(self) -> int:
        """Return the number of leaves.

        Returns
        -------
        int
            At least 1.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.CertifiedTreeClassifier(max_leaf_nodes=2).fit(X, y)
        >>> model.get_n_leaves()
        2
        """
        return len(self._soft_tree.values)

    def get_depth(self) -> int:
        """Return the depth of the tree.

        Returns
        -------
        int
            The maximum number of splits on a path.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.CertifiedTreeClassifier(max_leaf_nodes=2).fit(X, y)
        >>> model.get_depth()
        1
        """
        return self._soft_tree.tree.depth

    def rules(self) -> str:
        """Format the tree as indented text.

        "income: from 38,000 to 52,000, high side" gives weight 0 to a row with 38,000 or less, 0.5
        to one with 45,000, and 1 to one with 52,000 or more. The low side gets the remainder. A
        score is thus a weighted mean of leaf values. Each leaf also shows the mean score of the
        training rows that hard splits would route to it; if there are none, of all rows by their
        weight in it. Leaves that hold log-odds are averaged first, and then pass through a softmax.

        Returns
        -------
        str
            One line per branch.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.CertifiedTreeClassifier(max_leaf_nodes=2).fit(X, y)
        >>> print(model.rules())
        income: from ... low side  ->  ...
        income: from ... high side  ->  ...
        """
        classes, sizes = self.classes_.tolist(), self._metadata.sizes
        values, means = self._soft_tree.values, self._get_mean_scores()
        branches = export_text_soft.format_branches(self._fitted, self._soft_tree.tree)
        format_values = (
            export_text.format_probabilities
            if self._certified.link == "identity"
            else export_text_soft.format_log_odds
        )

        def format_leaf(leaf: int) -> str:
            mean = export_text.format_probabilities(classes, means[leaf])
            value = format_values(classes, values[leaf])
            return f"mean {mean}  (leaf {leaf}, {sizes[leaf]:,} people; value to blend {value})"

        return export_text.format_tree(self._soft_tree.tree, branches, format_leaf)

    def leaf_table(self) -> pd.DataFrame:
        """Tabulate the leaves. A row counts in the leaf to which hard splits would route it.

        Returns
        -------
        DataFrame with one row per leaf
            `constraints`, `size`, the leaf values `probability_<class>` (`log_odds_<class>` under
            ``output="log_odds"``), and `mean_score_<class>` over the training rows.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.CertifiedTreeClassifier(max_leaf_nodes=2).fit(X, y)
        >>> model.leaf_table()["size"].tolist()
        [20, 20]
        """
        columns: dict[str, Any] = {
            "constraints": export_text_soft.format_leaf_paths(self._fitted, self._soft_tree.tree),
            "size": self._metadata.sizes,
        }
        unit = "probability" if self._certified.link == "identity" else "log_odds"
        parts = {unit: self._soft_tree.values, "mean_score": self._get_mean_scores()}
        for name, part in parts.items():
            for label, values in zip(self.classes_, part.T, strict=True):
                columns[f"{name}_{label}"] = values
        return pd.DataFrame(columns).rename_axis("leaf")

    def _compute_auto_leaf_size(self, n_rows: int) -> int:
        return max(1, round(math.sqrt(n_rows) / 8))

    @property
    def _soft_tree(self) -> _core.SoftTree:
        return self._certified.trees[0]

    @property
    def _metadata(self) -> CertifiedTreeMetadata:
        return CertifiedTreeMetadata.read(self._fitted)

    def _get_mean_scores(self) -> NDArray[np.float64]:
        return np.reshape(self._metadata.mean_scores, (-1, len(self.classes_)))
