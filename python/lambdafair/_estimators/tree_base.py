"""The base classes of the tree classifiers."""

import math
from functools import partial
from numbers import Integral
from typing import Any, Literal, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.label_lookup import get_class_index
from lambdafair._data.similarity import FrozenSimilarity, Similarity, replace_similarity_fields
from lambdafair._estimators.base import BaseClassifier
from lambdafair._model import export_text
from lambdafair._model.explanation import Explanation, compute_explanation
from lambdafair._model.metadata_schema import TreeMetadata
from lambdafair._utils.validation import check_integer, check_number

_MAX_AUTO_LEAF_SIZE = 100


class BaseTreeClassifier(BaseClassifier):
    """A classifier made of trees, with a frozen distance."""

    similarity: Similarity | None
    max_depth: int | None
    min_samples_leaf: int | float | Literal["auto"]
    criterion: Literal["gini", "entropy"]
    max_bins: int | None
    categorical_split: Literal["subsets", "multiway"]

    @property
    def similarity_(self) -> FrozenSimilarity:
        """The distance, with every scale and weight as it was at fit."""
        return self._fitted.similarity

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each input's fraction of the impurity decrease; 0 for protected and ignored columns."""
        gains = dict(
            zip(self._fitted.feature_types, TreeMetadata.read(self._fitted).gains, strict=True)
        )
        by_input = np.array([gains.get(name, 0.0) for name in self._fitted.input_names])
        return by_input / (by_input.sum() or 1)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, including fields of `similarity` such as `similarity__strictness`.

        Parameters
        ----------
        **params : dict
            Values by name. A field of `similarity` is set on a copy of it.

        Returns
        -------
        self
            The estimator. The parameters take effect at the next `fit`.

        Examples
        --------
        >>> import lambdafair as lf
        >>> model = lf.CertifiedForestClassifier().set_params(similarity__output="log_odds")
        >>> model.similarity.output
        'log_odds'
        """
        prefix = "similarity__"
        nested_names = [name for name in params if name.startswith(prefix)]
        if changes := {name.removeprefix(prefix): params.pop(name) for name in nested_names}:
            similarity = params.get("similarity", self.similarity)
            params["similarity"] = replace_similarity_fields(similarity, changes)
        return super().set_params(**params)

    def explain(self, X: Any, label: Any = None) -> Explanation:
        """Attribute each row's probability of one class to its features, by Shapley values.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), or dict
            The rows to explain.
        label : class, default=None
            The class to explain. None is the second of two classes; with more, each row's
            predicted class.

        Returns
        -------
        Explanation
            The contributions. Its `reasons` method gives adverse action reasons.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> model.explain({"income": 35}).contributions
           income
        0     0.5
        """
        classes = self.classes_.tolist()
        position = None if label is None else get_class_index(classes, label, "label")
        if position is None and len(classes) == 2:
            position = 1
        index = X.index if isinstance(X, pd.DataFrame) else None
        return self._run_on_table(X, partial(compute_explanation, self._fitted, position, index))

    def _build_grower_params(self, n_rows: int) -> _core.GrowerParams:
        return _core.GrowerParams(
            None if self.max_depth is None else check_integer("max_depth", self.max_depth, 1),
            self._resolve_leaf_size(n_rows),
            str(self.criterion),
            None if self.max_bins is None else check_integer("max_bins", self.max_bins, 2),
            str(self.categorical_split),
        )

    def _resolve_leaf_size(self, n_rows: int) -> int:
        size = self.min_samples_leaf
        if size == "auto":
            return self._compute_auto_leaf_size(n_rows)
        if isinstance(size, Integral):
            return check_integer("min_samples_leaf", size, 1)
        return max(1, math.ceil(check_number("a fractional min_samples_leaf", size, 0, 1) * n_rows))

    def _compute_auto_leaf_size(self, n_rows: int) -> int:
        return max(1, min(round(1.25 * math.sqrt(n_rows)), n_rows // 10, _MAX_AUTO_LEAF_SIZE))


class BaseHardTreeClassifier(BaseTreeClassifier):
    """One tree in which each row reaches one leaf. Leaves are numbered as `rules` lists them."""

    def apply(self, X: Any) -> NDArray[np.intp]:
        """Find the leaf that each row reaches.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            A DataFrame, an array or a list of dicts. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_rows,)
            Leaf indices, as in `rules` and `leaf_table`.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> model.apply([{"income": 5}, {"income": 35}])
        array([0, 1])
        """
        return self._run_on_table(X, self._fitted.model.apply).astype(np.intp)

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
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> model.get_n_leaves()
        2
        """
        return len(self._hard_tree.probabilities)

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
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> model.get_depth()
        1
        """
        return self._hard_tree.tree.depth

    def rules(self) -> str:
        """Format the tree as indented text.

        Returns
        -------
        str
            One line per branch.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> print(model.rules())
        income <= ...  ->  P(1) = 0.000  (leaf 0, 20 people)
        income > ...  ->  P(1) = 1.000  (leaf 1, 20 people)
        """
        classes, hard_tree = self.classes_.tolist(), self._hard_tree
        sizes = hard_tree.sizes

        def format_leaf(leaf: int) -> str:
            after = export_text.format_probabilities(classes, hard_tree.probabilities[leaf])
            before = export_text.format_probabilities(classes, hard_tree.probabilities_before[leaf])
            change = "" if after == before else f"; before balancing {before}"
            return f"{after}  (leaf {leaf}, {sizes[leaf]:,} people{change})"

        branches = export_text.format_branches(self._fitted, hard_tree.tree)
        return export_text.format_tree(hard_tree.tree, branches, format_leaf)

    def leaf_table(self) -> pd.DataFrame:
        """Tabulate the leaves.

        Returns
        -------
        DataFrame with one row per leaf
            `constraints`, `size`, `weight`, and the probabilities `before_<class>` and
            `after_<class>` balancing.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> model.leaf_table()["size"].tolist()
        [20, 20]
        """
        tree = self._hard_tree
        columns: dict[str, Any] = {
            "constraints": export_text.format_leaf_conditions(self._fitted),
            "size": tree.sizes,
            "weight": tree.weights,
        }
        for prefix, matrix in [
            ("before", tree.probabilities_before),
            ("after", tree.probabilities),
        ]:
            columns |= {f"{prefix}_{label}": matrix[:, i] for i, label in enumerate(self.classes_)}
        return pd.DataFrame(columns).rename_axis("leaf")

    @property
    def _hard_tree(self) -> _core.HardTree:
        return cast("_core.HardTree", self._fitted.predictor)
