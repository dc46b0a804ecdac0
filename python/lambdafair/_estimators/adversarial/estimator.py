"""A neural network classifier with adversarial debiasing for demographic parity."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from lambdafair import _core
from lambdafair._data.columns import mask_missing_values
from lambdafair._data.frame import ColumnRefs, read_frame
from lambdafair._data.missing_values import select_codes
from lambdafair._data.similarity import Similarity, resolve_missing_values
from lambdafair._estimators.adversarial import messages, validation
from lambdafair._estimators.base import BaseClassifier
from lambdafair._estimators.decision_settings import SELECTION_RATE
from lambdafair._estimators.fit_warnings import warn_if_one_decision
from lambdafair._estimators.parity.inputs import MIN_P_RULE, read_limited_groups
from lambdafair._estimators.parity.messages import format_unknown_groups
from lambdafair._model.decision import CutoffLike
from lambdafair._model.metadata_schema import NetworkMetadata
from lambdafair._utils.execution import create_job
from lambdafair._utils.messages import CUTOFF, Term, compose_message
from lambdafair.exceptions import (
    FairnessWarning,
    PRuleNotMetWarning,
    UnknownGroupWarning,
)
from lambdafair.plots import _adversarial as adversarial_plots

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The metrics of each protected column, in the core's order.
_ATTRIBUTE_METRICS = ("p_rule", "p_rule_low", "adversary_auc", "weight")
_BALANCED_CLASSES = Term("class_weight='balanced'", "--set class_weight=balanced")


class AdversarialClassifier(BaseClassifier):
    """A binary neural network classifier with adversarial debiasing for demographic parity.

    An adversary learns to predict the protected attributes from the classifier's score, and the
    classifier is penalised for its success. By default the penalty weights are adaptive, and the
    most accurate round whose lower confidence bounds reach `min_p_rule` is selected. Prediction
    does not read the protected columns. The model has no individual fairness guarantee.

    Parameters
    ----------
    min_p_rule : float or None, default=0.8
        The minimum ratio of the lowest to the highest selection rate, in [0, 1], for each
        protected column, at the model's cutoff. With None the penalty weights are fixed and the
        last round is selected.
    protected : str, int or sequence of them, default=()
        One or more columns of 2 to 50 groups each. Rows whose group is missing, or is a
        non-response such as "Unknown", still train the classifier.
    cutoff : float or dict, default=None
        Decides the second of two classes at this probability or above; ``{"bad": 0.1}`` names
        the class. None decides the most probable class.
    selection_rate : float, default=None
        Instead of `cutoff`, the fraction of training rows that should receive `pos_label`.
    pos_label : int, bool or str, default=None
        The favourable class. With None, `min_p_rule` must hold for both classes.
    categorical : str, int or sequence of them, default=()
        Numeric columns to treat as categorical, such as postal codes.
    missing_values : list or dict of column to list, default=None
        Sentinel values to treat as missing, as in `Similarity`.
    adversary_weights : float or dict of column to float, default=1.0
        The weight of the adversary's loss; 1 for a column that a dict omits. With
        `min_p_rule`, the initial weight.
    hidden_layer_sizes : sequence of int, default=(32, 32, 32)
        The widths of the classifier's hidden layers.
    adversary_layer_sizes : sequence of int, default=(32, 32, 32)
        The widths of the adversary's hidden layers.
    dropout : float, default=0.2
        The classifier's dropout probability.
    weight_decay : float, default=0.003
        The classifier's weight decay.
    learning_rate : float, default=0.001
        The classifier's Adam step size.
    adversary_learning_rate : float, default=0.003
        The adversary's Adam step size.
    momentum : float, default=0.5
        Adam's β₁, for both networks.
    batch_size : int or "auto", default="auto"
        The number of rows in a minibatch. "auto" is `n_samples // 30`, clipped to [8, 512].
    schedule : {"joint", "alternating"}, default="joint"
        A "joint" round is one epoch of both networks. An "alternating" round is one epoch of
        the adversary, then one minibatch of the classifier.
    pretrain_epochs : tuple of (int, int), default=(5, 5)
        The epochs of the classifier alone, then of the adversary alone.
    n_rounds : int, default=60
        The number of rounds after pretraining.
    balance_groups : bool, default=True
        Whether all groups have equal total weight in the adversary's loss.
    cv : int or None, default=4
        The number of folds. One network is trained per held-out fold; the first is retained,
        and its metrics are corrected by the generalisation gap of all of them. With None one
        network trains on all rows and its metrics are in-sample, so `min_p_rule` must be None
        too.
    class_weight : dict or "balanced", default=None
        Multiplies `sample_weight`. Weights apply to the classifier's loss and to accuracy;
        p%-rules are unweighted. Rows of weight 0 are excluded.
    n_jobs : int, default=None
        The number of threads. None uses OMP_NUM_THREADS or all cores. The result does not
        depend on it.
    random_state : int, RandomState or None, default=0
        The same seed gives the same model on the same processor type.
    verbose : bool, default=None
        Whether to show a progress bar. None shows it for long calls on a terminal.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The class labels.
    cutoff_ : float, dict or None
        The cutoff that `predict` applies.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`, if X had any.
    protected_ : tuple of str
        The names of the protected columns.
    history_ : pandas.DataFrame
        The metrics of each round, in `n_rounds + 1` rows.
    best_round_ : int
        The index of the selected round.
    p_rule_ : dict of str to float
        Each protected column's p%-rule in the selected round.
    p_rule_met_ : bool or None
        Whether every lower confidence bound reaches `min_p_rule`; None if that is None.
    n_unknown_ : dict of str to int
        The number of training rows of unknown group, per protected column.

    Examples
    --------
    >>> import lambdafair as lf
    >>> loans = lf.datasets.make_loans(1000)
    >>> model = lf.AdversarialClassifier(0.5, protected="sex", pos_label=1, n_rounds=5)
    >>> model = model.fit(loans.X, loans.y)
    >>> model.p_rule_met_
    True
    """

    __module__ = "lambdafair"

    def __init__(
        self,
        min_p_rule: float | None = 0.8,
        *,
        protected: ColumnRefs = (),
        cutoff: CutoffLike = None,
        selection_rate: float | None = None,
        pos_label: Any = None,
        categorical: ColumnRefs = (),
        missing_values: Any = None,
        adversary_weights: float | Mapping[Any, float] = 1.0,
        hidden_layer_sizes: Sequence[int] = (32, 32, 32),
        adversary_layer_sizes: Sequence[int] = (32, 32, 32),
        dropout: float = 0.2,
        weight_decay: float = 3e-3,
        learning_rate: float = 1e-3,
        adversary_learning_rate: float = 3e-3,
        momentum: float = 0.5,
        batch_size: int | Literal["auto"] = "auto",
        schedule: Literal["joint", "alternating"] = "joint",
        pretrain_epochs: tuple[int, int] = (5, 5),
        n_rounds: int = 60,
        balance_groups: bool = True,
        cv: int | None = 4,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.min_p_rule = min_p_rule
        self.protected = protected
        self.cutoff = cutoff
        self.selection_rate = selection_rate
        self.pos_label = pos_label
        self.categorical = categorical
        self.missing_values = missing_values
        self.adversary_weights = adversary_weights
        self.hidden_layer_sizes = hidden_layer_sizes
        self.adversary_layer_sizes = adversary_layer_sizes
        self.dropout = dropout
        self.weight_decay = weight_decay
        self.learning_rate = learning_rate
        self.adversary_learning_rate = adversary_learning_rate
        self.momentum = momentum
        self.batch_size = batch_size
        self.schedule = schedule
        self.pretrain_epochs = pretrain_epochs
        self.n_rounds = n_rounds
        self.balance_groups = balance_groups
        self.cv = cv
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the classifier and the adversary.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The input table, including the protected columns.
        y : array-like of shape (n_samples,)
            Binary class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. Rows of weight 0 are excluded.

        Returns
        -------
        self : AdversarialClassifier
            The fitted estimator.

        Examples
        --------
        >>> import lambdafair as lf
        >>> loans = lf.datasets.make_loans(1000)
        >>> model = lf.AdversarialClassifier(0.5, protected="sex", pos_label=1, n_rounds=5)
        >>> model = model.fit(loans.X, loans.y)
        >>> len(model.history_)
        6
        """
        similarity = Similarity(categorical=self.categorical, missing_values=self.missing_values)
        with create_job(self.n_jobs, self.verbose) as job:
            prepared, target = self._validate_fit_data(
                job, X, y, similarity, sample_weight, self.class_weight
            )
            training = validation.build_training_params(self, target)
            groups = validation.encode_protected_attributes(self, prepared, target)
            network, history, best_round, met = _core.train_network(
                job, prepared.table, target.to_core(), groups, training, target.decision
            )
            self._set_fitted_state(
                prepared,
                target,
                network,
                history=[[None if math.isnan(x) else x for x in row] for row in history],
                kept=best_round,
                goal=training["min_p_rule"],
                met=met,
                favourable=target.decision.favourable_index,
                people=len(target.codes),
                unknown=[int(np.count_nonzero(codes < 0)) for codes, _, _ in groups],
            )
            scores, _ = self._fitted.model.score(job, prepared.table.columns)

        if unknown := format_unknown_groups(self.n_unknown_):
            warnings.warn(unknown, UnknownGroupWarning, stacklevel=2)
        advice = compose_message(
            t"If one class is rare, set {CUTOFF}, {SELECTION_RATE} or {_BALANCED_CLASSES}; "
            t"otherwise lower {MIN_P_RULE}"
        )
        is_one_decision = warn_if_one_decision(
            self.classes_, scores, advice, cutoff=self._fitted.cutoff
        )
        if not is_one_decision and (loss := messages.format_auc_loss_warning(self)):
            warnings.warn(loss, FairnessWarning, stacklevel=2)
        if met is False:
            warnings.warn(messages.format_p_rule_status(self), PRuleNotMetWarning, stacklevel=2)
        return self

    @property
    def history_(self) -> pd.DataFrame:
        """The metrics of each round; round 0 is the pretrained network.

        `accuracy` and `p_rule[column]` are out-of-sample estimates, and `p_rule_low[column]` is
        the bound that must reach `min_p_rule`. `auc` and `adversary_auc[column]` are measured on
        the held-out fold. With `cv=None` all describe the training rows.
        """
        columns = [f"{metric}[{name}]" for name in self.protected_ for metric in _ATTRIBUTE_METRICS]
        values = np.array(self._metadata.history, dtype=np.float64)
        return pd.DataFrame(values, columns=["accuracy", "auc", *columns]).rename_axis("round")

    @property
    def best_round_(self) -> int:
        """The index of the selected round."""
        return self._metadata.best_round

    @property
    def p_rule_(self) -> dict[str, float]:
        """Each protected column's p%-rule, as `history_` gives it for the selected round."""
        return self._get_best_round_metrics("p_rule")

    @property
    def p_rule_met_(self) -> bool | None:
        """Whether every lower confidence bound reaches `min_p_rule`; None if that is None."""
        return self._metadata.is_p_rule_met

    @property
    def n_unknown_(self) -> dict[str, int]:
        """The number of training rows of unknown group, per protected column."""
        return dict(zip(self.protected_, self._metadata.unknown_counts, strict=True))

    def summary(self) -> str:
        """Describe the selected round's accuracy, AUC and p%-rules.

        Returns
        -------
        str
            A plain-text summary.

        Examples
        --------
        >>> import lambdafair as lf
        >>> loans = lf.datasets.make_loans(1000)
        >>> model = lf.AdversarialClassifier(0.5, protected="sex", pos_label=1, n_rounds=5)
        >>> model = model.fit(loans.X, loans.y)
        >>> "meets min_p_rule=0.5" in model.summary()
        True
        """
        return messages.format_summary(self)

    def plot_history(self) -> "Figure":
        """Plot the accuracy, AUC, p%-rules and adversary's AUC of each round.

        Returns
        -------
        matplotlib.figure.Figure
            A figure with three subplots.

        Examples
        --------
        >>> import lambdafair as lf
        >>> loans = lf.datasets.make_loans(1000)
        >>> model = lf.AdversarialClassifier(0.5, protected="sex", pos_label=1, n_rounds=5)
        >>> model = model.fit(loans.X, loans.y)
        >>> len(model.plot_history().axes)
        3
        """
        return adversarial_plots.plot_history(
            self.history_, self.protected_, self.best_round_, self._metadata.min_p_rule
        )

    def plot_scores(self, X: Any) -> "Figure":
        """Plot a histogram of the predicted probabilities of each group.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The input table, including the protected columns.

        Returns
        -------
        matplotlib.figure.Figure
            A figure with one subplot per protected column.

        Examples
        --------
        >>> import lambdafair as lf
        >>> loans = lf.datasets.make_loans(1000)
        >>> model = lf.AdversarialClassifier(0.5, protected="sex", pos_label=1, n_rounds=5)
        >>> model = model.fit(loans.X, loans.y)
        >>> model.plot_scores(loans.X).axes[0].get_title()
        'sex'
        """
        inputs, caller = self._fitted.input_names, "plot_scores"
        frame = read_frame(X).align_columns(
            inputs, [*self.protected_, *self._fitted.feature_types], caller
        )
        codes = resolve_missing_values(frame, Similarity(missing_values=self.missing_values))
        groups = {}
        for name in self.protected_:
            values = mask_missing_values(name, frame.column(name), select_codes(codes, name))
            groups[name] = read_limited_groups(name, values)
        pos_index = self._metadata.favourable_index
        class_index = -1 if pos_index is None else pos_index
        cutoff = self._fitted.cutoff
        threshold = 0.5 if cutoff is None else cutoff.second_class_threshold
        return adversarial_plots.plot_scores(
            self.predict_proba(X)[:, class_index],
            self.classes_[class_index],
            groups,
            1 - threshold if class_index == 0 else threshold,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    @property
    def _metadata(self) -> NetworkMetadata:
        return NetworkMetadata.read(self._fitted)

    def _get_best_round_metrics(self, metric: str) -> dict[str, float]:
        best = self.history_.loc[self.best_round_]
        return {name: float(best[f"{metric}[{name}]"]) for name in self.protected_}
