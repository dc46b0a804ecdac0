"""An additive model with a proven Lipschitz bound, read as a table of points."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Tags

from lambdafair import _core
from lambdafair._data.frame import ColumnRefs, as_refs
from lambdafair._data.similarity import Similarity
from lambdafair._estimators.certified_base import BaseCertifiedEnsemble
from lambdafair._estimators.target import Target
from lambdafair._model.decision import CutoffLike
from lambdafair._model.points import BASE_FEATURE, PointsScale, build_points_table
from lambdafair._utils.validation import suggest_closest_name
from lambdafair.plots._shape_functions import plot_shape_functions

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class CertifiedScorecardClassifier(BaseCertifiedEnsemble):
    """An individually fair scorecard: an additive model with a proven Lipschitz bound.

    The margin is an intercept plus one shape function per feature: piecewise linear in a number,
    and one coefficient per category. The scores of any two inputs differ by no more than their
    distance. The fit is convex, and its regularisation is estimated from the data. Two classes.

    Parameters
    ----------
    protected : column or list of columns, default=()
        Columns that add nothing to the distance, and that the model never reads.
    similarity : Similarity, default=None
        The distance and the output metric. None is ``Similarity()``.
    monotonic_cst : dict or array-like of shape (n_columns,), default=None
        Per numeric feature, 1 if the second class's probability may only rise with it, -1 if it
        may only fall, and 0 for no constraint.
    link : {"auto", "logistic"}, default="auto"
        "auto" may cap the logistic function's slope, which fits better under a strict policy or
        with a rare class. Under ``output="log_odds"`` the link is always logistic.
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
        The favourable class. More points favour it, or with None the second class.
    class_weight : dict or "balanced", default=None
        Multiplies `sample_weight`. Rows of weight 0 are left out of everything.
    n_jobs : int, default=None
        The number of threads; None is all cores, or OMP_NUM_THREADS. It never changes the result.
    random_state : int, default=None
        Unused, since the fit is deterministic.
    verbose : bool, default=None
        Whether to show progress. None shows it for long calls on a terminal.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    cutoff_ : float, dict or None
        The cutoff that `predict` applies.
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
    similarity_ : FrozenSimilarity
        The distance, with every scale and weight as it was at fit.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's fraction of the variance of the shape functions.

    Examples
    --------
    >>> import lambdafair as lf
    >>> loans = lf.datasets.make_loans(1000)
    >>> model = lf.CertifiedScorecardClassifier(
    ...     protected=loans.protected,
    ...     similarity=lf.Similarity(output="log_odds"),
    ...     monotonic_cst={"income": 1},
    ... ).fit(loans.X, loans.y)
    >>> model.certificate_.loc["income", "direction"]
    'increasing'
    """

    __module__ = "lambdafair"

    def __init__(
        self,
        protected: ColumnRefs = (),
        similarity: Similarity | None = None,
        monotonic_cst: Mapping[Any, int] | Any = None,
        *,
        link: Literal["auto", "logistic"] = "auto",
        min_p_rule: float | None = None,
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
        self.link = link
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
        """Fit the shape functions within the certificate's bounds.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Raw features and protected columns.
        y : array-like of shape (n_rows,)
            Class labels, of at most two classes.
        sample_weight : array-like of shape (n_rows,), default=None
            Non-negative row weights. Only their ratios matter.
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
        >>> loans = lf.datasets.make_loans(500)
        >>> lf.CertifiedScorecardClassifier(loans.protected).fit(loans.X, loans.y).classes_
        array([0, 1])
        """
        return self._fit_ensemble(X, y, sample_weight, group_probabilities)

    def points_table(
        self, pdo: float = 20, base_points: float = 600, base_odds: float = 50
    ) -> pd.DataFrame:
        """List the points of every knot and category.

        A row's points are those of "(base)" plus one entry per feature. They are linear between
        knots and constant beyond the outer two. "(other)" is any rare or unseen category.

        Parameters
        ----------
        pdo : float, default=20
            The points that double the odds of `pos_label`. Under a capped link that holds in its
            logistic tails alone; ``link="logistic"`` makes it hold everywhere.
        base_points : float, default=600
            The points at odds of `base_odds`.
        base_odds : float, default=50
            Odds in favour of `pos_label`.

        Returns
        -------
        DataFrame
            The columns feature, knot, category, points and link.

        Examples
        --------
        >>> import lambdafair as lf
        >>> loans = lf.datasets.make_loans(500)
        >>> model = lf.CertifiedScorecardClassifier(loans.protected).fit(loans.X, loans.y)
        >>> model.points_table().query("feature == 'prior_default'")["category"].tolist()
        ['False', 'True', '(other)', '(missing)']
        """
        scale = self._create_points_scale(pdo, base_points, base_odds)
        return build_points_table(self._fitted, self._certified, scale)

    def predict_points(
        self, X: Any, pdo: float = 20, base_points: float = 600, base_odds: float = 50
    ) -> NDArray[np.float64]:
        """Compute each row's total points.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Raw rows, matched to the features by name.
        pdo : float, default=20
            As in `points_table`.
        base_points : float, default=600
            As in `points_table`.
        base_odds : float, default=50
            As in `points_table`.

        Returns
        -------
        ndarray of shape (n_rows,)
            More points mean better odds of `pos_label`.

        Examples
        --------
        >>> import lambdafair as lf
        >>> loans = lf.datasets.make_loans(500)
        >>> model = lf.CertifiedScorecardClassifier(loans.protected).fit(loans.X, loans.y)
        >>> model.predict_points(loans.X).shape
        (500,)
        """
        return self.predict_contributions(X, pdo, base_points, base_odds).to_numpy().sum(axis=1)

    def predict_contributions(
        self, X: Any, pdo: float = 20, base_points: float = 600, base_odds: float = 50
    ) -> pd.DataFrame:
        """Compute the points that each feature gives each row.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Raw rows, matched to the features by name.
        pdo : float, default=20
            As in `points_table`.
        base_points : float, default=600
            As in `points_table`.
        base_odds : float, default=50
            As in `points_table`.

        Returns
        -------
        DataFrame of shape (n_rows, 1 + n_features)
            "(base)", then each feature's points, whose training mean is 0. Rows add up to
            `predict_points`.

        Examples
        --------
        >>> import lambdafair as lf
        >>> loans = lf.datasets.make_loans(500)
        >>> model = lf.CertifiedScorecardClassifier(loans.protected).fit(loans.X, loans.y)
        >>> model.predict_contributions(loans.X).columns[0]
        '(base)'
        """
        scale = self._create_points_scale(pdo, base_points, base_odds)
        terms = self._run_on_table(X, partial(_core.evaluate_terms, self._fitted.model))
        points = np.column_stack([np.full(len(terms), scale.base), scale.factor * terms])
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(points, index, [BASE_FEATURE, *self._fitted.feature_types])

    def plot_features(self, features: ColumnRefs = None, pdo: float = 20) -> "Figure":
        """Plot each feature's shape function, in points.

        Parameters
        ----------
        features : str or list of str, default=None
            None plots up to 60, those with the widest range of points first.
        pdo : float, default=20
            As in `points_table`.

        Returns
        -------
        matplotlib.figure.Figure
            One panel per feature, all on one scale.

        Examples
        --------
        >>> import lambdafair as lf
        >>> loans = lf.datasets.make_loans(500)
        >>> model = lf.CertifiedScorecardClassifier(loans.protected).fit(loans.X, loans.y)
        >>> len(model.plot_features(["income", "housing"]).axes)
        2
        """
        names, known = list(map(str, as_refs(features))), self._fitted.feature_types
        for name in names:
            if name not in known:
                hint = suggest_closest_name(name, known)
                raise ValueError(f"features names {name!r}, which the model does not read.{hint}")
        return plot_shape_functions(self.points_table(pdo), names or None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _build_boosting_params(self, target: Target) -> None:
        if len(target.classes) > 2:
            raise ValueError(
                f"Only binary classification is supported, but y has {len(target.classes)} "
                "classes. CertifiedForestClassifier takes any number"
            )

    def _create_points_scale(self, pdo: float, base_points: float, base_odds: float) -> PointsScale:
        index = self._fitted.model.favourable_index
        index = 1 if index is None else index
        return PointsScale.create(self._fitted, self._certified, index, pdo, base_points, base_odds)
