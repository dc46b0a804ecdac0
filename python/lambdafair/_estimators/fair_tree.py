"""The λ-fair decision tree."""

import warnings
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from lambdafair import _core
from lambdafair._data.frame import ColumnRefs
from lambdafair._data.preprocessing import PreparedTable
from lambdafair._data.similarity import Similarity
from lambdafair._estimators.fit_warnings import (
    RARE_CLASS_ADVICE,
    explain_balancing,
    warn_if_one_decision,
)
from lambdafair._estimators.target import Target
from lambdafair._estimators.tree_base import BaseHardTreeClassifier
from lambdafair._model.decision import Cutoff, CutoffLike
from lambdafair._stats.output_metric import compute_output_distance
from lambdafair._stats.pair_fairness import compute_fairness, get_low_coverage_warning
from lambdafair._utils.execution import create_job
from lambdafair._utils.formatting import format_percent
from lambdafair._utils.messages import MIN_FAIRNESS, Term, compose_message
from lambdafair._utils.validation import check_cutoff, check_number
from lambdafair.exceptions import FewSimilarPairsWarning

# The χ² that a split needs as the majority class approaches all rows.
_MAX_CHI2 = 7.0
_BALANCING_ADVICE = Term("Lower min_fairness or raise delta", "Lower --min-fairness")


class FairTreeClassifier(BaseHardTreeClassifier):
    """An individually fair decision tree, Lipschitz on a fraction λ of similar training pairs.

    A pair at a distance below 1 is similar. It satisfies the Lipschitz condition if the distance
    between its probabilities (`similarity.output`) is at most its distance plus δ. The fit grows a
    CART, then changes the leaf probabilities as little as possible. The guarantee covers the
    training rows only; `CertifiedTreeClassifier` covers every possible pair.

    Parameters
    ----------
    min_fairness : float, default=0.99
        The rate λ, from 0 to 1. With 0 the tree is plain CART, and no pairs are searched.
    delta : float, default=0.0
        The slack δ in the Lipschitz condition.
    protected : str, int or sequence, default=()
        Columns that are excluded from the distance and never read by the model.
    similarity : Similarity, default=None
        The distance between rows. None uses the default scales and weights.
    max_depth : int or None, default=12
        The maximum number of splits on a path.
    min_samples_leaf : int, float or "auto", default="auto"
        The minimum number of rows in a leaf; a float is a fraction of all rows. "auto" is
        1.25 √n_rows, at most 100 and a tenth of the rows; it also rejects insignificant
        splits, more strictly as the classes are more imbalanced.
    criterion : {"gini", "entropy"}, default="gini"
        The impurity measure.
    max_bins : int or None, default=255
        Numeric columns with more distinct values are binned. None considers every
        threshold.
    categorical_split : {"subsets", "multiway"}, default="subsets"
        Split categories into the best two subsets, or into one branch per category.
    stability_radius : float, default=None
        Grow for decisions that hold while every numeric feature moves by up to this many
        scales. None is 0.3 if another stability parameter is set. See
        `lambdafair.stability`.
    stability_weight : float, default=None
        The cost of an unstable decision, relative to a wrong one. None is 0.25 if another
        stability parameter is set.
    stability_cutoff : float, default=None
        Grow for the stability of the decision `score >= stability_cutoff` for the second of
        two classes, instead of `predict`'s. Pass the same `cutoff` to
        `lambdafair.stability`.
    cutoff : float or dict, default=None
        Decides the second of two classes at this probability or above; ``{"bad": 0.1}`` names
        the class. None decides the most probable class.
    selection_rate : float, default=None
        Instead of `cutoff`, the fraction of training rows that should receive `pos_label`.
    pos_label : class label, default=None
        The favourable class.
    class_weight : dict or "balanced", default=None
        Multiplies `sample_weight`. Weights apply to splits and leaves; pairs and scales
        count rows. Rows of weight 0 are dropped.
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
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's fraction of the impurity decrease.
    fairness_, fairness_before_ : float
        The fraction of similar training pairs that satisfy the condition, after and before
        balancing.
    n_similar_pairs_, n_violations_ : int or None
        The number of similar training pairs, and of those that violate the condition.
    balanced_ : bool
        Whether balancing changed any leaf.

    Examples
    --------
    >>> import lambdafair as lf
    >>> loans = lf.datasets.make_loans(2000)
    >>> model = lf.FairTreeClassifier(protected=loans.protected).fit(loans.X, loans.y)
    >>> model.fairness_ >= 0.99
    True
    """

    __module__ = "lambdafair"

    def __init__(
        self,
        min_fairness: float = 0.99,
        delta: float = 0.0,
        *,
        protected: ColumnRefs = (),
        similarity: Similarity | None = None,
        max_depth: int | None = 12,
        min_samples_leaf: int | float | Literal["auto"] = "auto",
        criterion: Literal["gini", "entropy"] = "gini",
        max_bins: int | None = 255,
        categorical_split: Literal["subsets", "multiway"] = "subsets",
        stability_radius: float | None = None,
        stability_weight: float | None = None,
        stability_cutoff: float | None = None,
        cutoff: CutoffLike = None,
        selection_rate: float | None = None,
        pos_label: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | int | None = None,
    ) -> None:
        self.min_fairness = min_fairness
        self.delta = delta
        self.protected = protected
        self.similarity = similarity
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.criterion = criterion
        self.max_bins = max_bins
        self.categorical_split = categorical_split
        self.stability_radius = stability_radius
        self.stability_weight = stability_weight
        self.stability_cutoff = stability_cutoff
        self.cutoff = cutoff
        self.selection_rate = selection_rate
        self.pos_label = pos_label
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree and balance its leaves.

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
        >>> model = lf.FairTreeClassifier(protected=loans.protected)
        >>> model.fit(loans.X, loans.y).predict_proba(loans.X).shape
        (2000, 2)
        """
        min_fairness = check_number(MIN_FAIRNESS, self.min_fairness, 0, 1)
        delta = check_number("delta", self.delta, 0)
        with create_job(self.n_jobs, self.verbose) as job:
            prepared, target, tree, summaries = self._grow_tree(job, X, y, sample_weight)
            if min_fairness > 0:
                (tree,) = _core.balance_tree(
                    job, prepared.table, tree, [(min_fairness, delta)], prepared.output
                )
        self._set_fitted_state(prepared, target, tree, **summaries)

        leaves, counts = self._hard_tree, self._hard_tree.fairness_counts
        if counts and (reason := get_low_coverage_warning(counts.similar_pairs, len(target.codes))):
            message = f"{reason}. CertifiedTreeClassifier is fair for every possible pair"
            warnings.warn(message, FewSimilarPairsWarning, stacklevel=2)
        scores, before, sizes = leaves.probabilities, leaves.probabilities_before, leaves.sizes
        cutoff, stability = self._fitted.cutoff, self._get_stability_params(target)
        if cutoff is None and stability and stability[2] is not None:
            cutoff = Cutoff(1, stability[2])
        advice = explain_balancing(before, scores, sizes, cutoff) or self._get_decision_advice(
            target
        )
        constant_advice = _BALANCING_ADVICE if self.balanced_ else "No split was possible"
        warn_if_one_decision(
            self.classes_, scores, advice, constant_advice=constant_advice, cutoff=cutoff
        )
        return self

    @property
    def fairness_(self) -> float:
        """The exact fraction of similar training pairs without a violation; NaN if none."""
        counts = self._hard_tree.fairness_counts
        return compute_fairness(counts.violations, counts.similar_pairs) if counts else np.nan

    @property
    def fairness_before_(self) -> float:
        """The value of `fairness_` before balancing."""
        counts = self._hard_tree.fairness_counts
        return (
            compute_fairness(counts.violations_before, counts.similar_pairs) if counts else np.nan
        )

    @property
    def n_similar_pairs_(self) -> int | None:
        """The number of similar training pairs; None with `min_fairness=0`."""
        counts = self._hard_tree.fairness_counts
        return counts.similar_pairs if counts else None

    @property
    def n_violations_(self) -> int | None:
        """The number of similar training pairs with a violation; None with `min_fairness=0`."""
        counts = self._hard_tree.fairness_counts
        return counts.violations if counts else None

    @property
    def balanced_(self) -> bool:
        """Whether any leaf had to change."""
        counts = self._hard_tree.fairness_counts
        return counts is not None and counts.violations != counts.violations_before

    def summary(self) -> str:
        """Describe the tree's size, fairness and distance.

        Returns
        -------
        str
            A few lines of text.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> print(model.summary())
        A tree of 2 leaves, fitted on 40 people. ...
        """
        row_count, counts = sum(self._hard_tree.sizes), self._hard_tree.fairness_counts
        lines = [f"A tree of {self.get_n_leaves():,} leaves, fitted on {row_count:,} people."]
        if not counts:
            return compose_message(
                t"{lines[0]} Fairness was not measured, because {MIN_FAIRNESS} is 0."
            )
        if reason := get_low_coverage_warning(counts.similar_pairs, row_count):
            lines.append(f"Caution: {reason}.")
        if pairs := counts.similar_pairs:
            now, before = format_percent(self.fairness_), format_percent(self.fairness_before_)
            lines.append(
                f"It treats {now} of their {pairs:,} similar pairs alike "
                f"(λ = {counts.min_fairness:g}, δ = {counts.delta:g})."
            )
            balanced = f"Before balancing it treated {before} alike."
            lines.append(balanced if self.balanced_ else "Nothing needed balancing.")
        distance = "".join(f"\n  {line}" for line in str(self.similarity_).splitlines())
        return (
            "\n".join(lines) + f"\nTwo people are similar when these add up to under 1:{distance}"
        )

    def unfair_leaf_pairs(self) -> pd.DataFrame:
        """Tabulate the pairs of leaves that still have violations, most first.

        Returns
        -------
        DataFrame with one row per pair of leaves
            `leaf_a`, `leaf_b`, the minimum `distance` between their rows, the output
            distance `gap` between their probabilities, and `violations`.

        Examples
        --------
        >>> import lambdafair as lf
        >>> loans = lf.datasets.make_loans(2000)
        >>> model = lf.FairTreeClassifier(protected=loans.protected).fit(loans.X, loans.y)
        >>> int(model.unfair_leaf_pairs().violations.sum()) == model.n_violations_
        True
        """
        if not (counts := self._hard_tree.fairness_counts):
            raise ValueError(
                compose_message(t"no pairs were measured, because {MIN_FAIRNESS} is 0")
            )
        dtype = [("leaf_a", np.intp), ("leaf_b", np.intp), ("distance", float), ("violations", int)]
        table = pd.DataFrame(np.array(counts.unfair_pairs, dtype=dtype))
        first, second = self._hard_tree.probabilities[table[["leaf_a", "leaf_b"]].to_numpy().T]
        table.insert(3, "gap", compute_output_distance(first, second, self._fitted.model.output))
        return table

    def _grow_tree(
        self, job: _core.Job, X: Any, y: Any, sample_weight: Any
    ) -> tuple[PreparedTable, Target, _core.Predictor, dict[str, Any]]:
        """The tree before balancing, with the other arguments of `_set_fitted_state`."""
        prepared, target = self._validate_fit_data(
            job, X, y, self.similarity, sample_weight, self.class_weight
        )
        params, stability = (
            self._build_grower_params(len(target.codes)),
            self._get_stability_params(target),
        )
        if self.min_samples_leaf == "auto" and (min_chi2 := _compute_min_chi2(target)) > 0:
            params = params.with_min_chi2(min_chi2)
        if stability:
            params = params.with_stability(*stability)
        tree, gains = _core.grow_tree(job, prepared.table, target.to_core(), params)
        return prepared, target, tree, {"gains": gains}

    def _get_decision_advice(self, target: Target) -> str | Term:
        """The advice for a tree that had one decision before any balancing."""
        if not (stability := self._get_stability_params(target)):
            return RARE_CLASS_ADVICE
        if stability[2] is None and len(self.classes_) == 2:
            return "If you decide at another score than 0.5, pass it as cutoff or stability_cutoff"
        return "It is trivially stable"

    def _get_stability_params(self, target: Target) -> tuple[float, float, float | None] | None:
        """The radius, weight and cutoff of stable growth, or None if it is disabled."""
        radius, weight = self.stability_radius, self.stability_weight
        cutoff = check_cutoff("stability_cutoff", self.stability_cutoff)
        if radius is None and weight is None and cutoff is None:
            return None
        radius = 0.3 if radius is None else check_number("stability_radius", radius, 0)
        weight = 0.25 if weight is None else check_number("stability_weight", weight, 0)
        if not (radius and weight):
            return None
        if cutoff is None and target.decision.cutoff is not None:
            cutoff = target.decision.cutoff.second_class_threshold
        if cutoff is None and target.decision.selection_rate is not None:
            raise ValueError(
                "stable growth needs the cutoff before the fit, which selection_rate gives only "
                "after it. Set cutoff instead, or add stability_cutoff"
            )
        return radius, weight, cutoff


def _compute_min_chi2(target: Target) -> float:
    """The minimum χ² grows with class imbalance, since a leaf has few rows of a rare class."""
    class_fractions = np.bincount(target.codes) / len(target.codes)
    return _MAX_CHI2 * float(2 * class_fractions @ class_fractions - 1)
